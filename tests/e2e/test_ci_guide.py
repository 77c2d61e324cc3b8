"""Runs the shell lines of the CI guide's jobs, as each service would."""
import functools
import hashlib
import http.server
import os
import re
import subprocess
import threading
from xml.etree import ElementTree

import yaml

from support.squall import ROOT, SQUALL, SquallTest

GITHUB, GITLAB = map(yaml.safe_load, re.findall(
    r"^```yaml\n(.*?)^```", (ROOT / "docs/guides/ci.md").read_text(), re.M | re.S))

PASSES = 'scenario("sound", function() expect(1):equals(1) end)'
FAILS = 'scenario("wrong", function() expect(1):equals(2) end)'
# A simulation calls a mock. The real server has no such page.
FAILS_LIVE = """local api = dependency("api", { upstream = "%s", mock = {} })
scenario("found", function() expect(api:request({ path = "/none" }).status):equals(200) end)"""


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class JobTest(SquallTest):
    def setUp(self):
        super().setUp()
        program = f'#!/bin/sh\n: >"{self.folder}/started"\nexec "{SQUALL}" "$@"\n'.encode()
        self.write("site/squall", program)
        site = self.enterContext(http.server.HTTPServer(
            ("127.0.0.1", 0), functools.partial(QuietFiles, directory=self.folder / "site")))
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        self.addCleanup(site.shutdown)
        self.site = f"http://127.0.0.1:{site.server_port}"
        self.variables = {
            **{name: os.environ[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")},
            "PATH": "/usr/bin:/bin", "TMPDIR": str(self.folder),
            "SQUALL_DOWNLOAD": f"{self.site}/squall",
            "SQUALL_SHA256": hashlib.sha256(program).hexdigest()}

    def shell(self, script, variables):
        return subprocess.run(["bash", "-ec", script], cwd=self.folder, env=variables,
                              capture_output=True, timeout=60).returncode

    def job(self, scenario):
        """Returns the job's exit status."""
        self.write("resilience/a.lua", scenario)
        return self.run_job()


class Installs:
    def test_a_file_with_another_checksum_is_never_started(self):
        for checksum in ("0" * 64, ""):
            self.variables["SQUALL_SHA256"] = checksum
            self.assertNotEqual(self.job(PASSES), 0)
            self.assertFalse((self.folder / "started").exists())

    def test_a_missing_file_fails_the_job(self):
        self.variables["SQUALL_DOWNLOAD"] += "-gone"
        self.assertNotEqual(self.job(PASSES), 0)


class GitHub(Installs, JobTest):
    def run_job(self):
        job = GITHUB["jobs"]["resilience"]
        paths = self.folder / self.write("paths", "")
        for step in (step for step in job["steps"] if "run" in step):
            given = {name: self.variables[re.fullmatch(r"\$\{\{ vars\.(\w+) }}", value)[1]]
                     for name, value in step.get("env", {}).items()}
            status = self.shell(step["run"], {
                **{name: value for name, value in self.variables.items() if "SQUALL" not in name},
                **given, "RUNNER_TEMP": str(self.folder), "GITHUB_PATH": str(paths),
                "GITHUB_STEP_SUMMARY": str(self.folder / "summary"),
                "PATH": ":".join([*paths.read_text().splitlines(), self.variables["PATH"]])})
            if status:
                return status
        return 0

    def test_it_passes_and_leaves_its_reports(self):
        self.assertEqual(self.job(PASSES), 0)
        self.assertIn("sound", (self.folder / "summary").read_text())
        artifact = GITHUB["jobs"]["resilience"]["steps"][-1]["with"]["path"]
        self.assertIn("sound", (self.folder / artifact).read_text())

    def test_it_fails_with_a_scenario(self):
        self.assertEqual(self.job(FAILS), 1)


class GitLab(Installs, JobTest):
    def run_job(self):
        job = GITLAB["resilience"]
        return self.shell("\n".join(job["before_script"] + job["script"]), self.variables)

    def problems(self):
        """The messages in each JUnit file that GitLab would collect."""
        artifacts = GITLAB["resilience"]["artifacts"]
        self.assertEqual(artifacts["when"], "always")
        return {path.stem: " ".join(node.get("message") for node in ElementTree.parse(path).iter()
                                    if node.tag in ("failure", "error"))
                for path in self.folder.glob(artifacts["reports"]["junit"])}

    def test_it_passes_and_leaves_its_reports(self):
        self.assertEqual(self.job(PASSES), 0)
        self.assertEqual(self.problems(), {"check": "", "sim": "", "run": ""})

    def test_junit_says_why_check_failed(self):
        self.assertEqual(self.job('dependency("api", { mokc = {} })'), 2)
        self.assertIn("mokc: unknown key", self.problems()["check"])

    def test_junit_says_that_there_was_nothing_to_check(self):
        self.assertEqual(self.run_job(), 2)
        self.assertIn("resilience/", self.problems()["check"])

    def test_junit_says_why_sim_failed(self):
        self.assertEqual(self.job(FAILS), 1)
        self.assertIn("expect(1):equals(2)", self.problems()["sim"])

    def test_junit_says_why_run_failed(self):
        self.assertEqual(self.job(FAILS_LIVE % self.site), 1)
        self.assertEqual([name for name, text in self.problems().items() if text], ["run"])
