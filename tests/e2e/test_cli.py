"""The command line, and the commands that run no traffic."""
import json
import re
import shlex
import socket
import subprocess
from pathlib import Path

from support.scenario import BODY_LINE, HOLDS, ScenarioTest
from support.squall import ROOT, SQUALL

COMMANDS = ("run", "sim", "tune", "check", "replay", "serve", "ctl", "report", "init")


class UsageTest(ScenarioTest):
    def test_the_overview_lists_every_command(self):
        for word in ("--help", "-h", "help"):
            with self.subTest(word):
                listed = re.findall(r"^  (\w+) ", self.squall(word).stdout, re.M)
                self.assertLessEqual(set(COMMANDS), set(listed))

    def test_no_command_is_a_mistake_that_shows_the_overview(self):
        self.assertEqual(self.squall(status=2).stderr, self.squall("--help").stdout)

    def test_every_command_has_help_and_does_nothing_else(self):
        for command in COMMANDS:
            for arguments in ((command, "--help"), (command, "x", "-h"), ("help", command)):
                with self.subTest(arguments):
                    self.assertIn(f"Usage: squall {command} ", self.squall(*arguments).stdout)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_help_describes_the_shared_flags(self):
        described = re.findall(r"^  (--[\w-]+) .*\w", self.squall("run", "--help").stdout, re.M)
        self.assertLessEqual({"--seed", "--set", "--upstream", "--filter", "--json", "--junit",
                              "--markdown", "--quiet"}, set(described))

    def test_version(self):
        self.assertRegex(self.squall("--version").stdout, r"\Asquall \d+\.\d+\.\d+\n\Z")

    def test_a_bad_command_line_is_refused_with_a_hint_before_anything_runs(self):
        self.write_scenario(HOLDS)
        for line, words in {
            "rnu test.lua": 'did you mean "run"',
            "test.lua": "squall run test.lua",
            "run": "needs a scenario file",
            "run test.lua --sede 1": 'did you mean "--seed"',
            "run test.lua --seed": "--seed needs a value",
            "run test.lua --seed abc": "--seed",
            "run test.lua --seed -1": "--seed",
            "run test.lua --seed 1 --seed 2": "given twice",
            "run test.lua --set rate": "name=value",
            "run test.lua --filter ''": "--filter needs a value",
            "run test.lua --time-limit 5": '"5s"',
            "run test.lua --quiet=no": "takes no value",
            "run test.lua --upstream http://127.0.0.1:9": "needs a dependency's name",
            "run test.lua --upstream api=127.0.0.1:9": "http://",
            "run test.lua --upstream apj=http://127.0.0.1:9": 'did you mean "api"',
            "run test.lua --json --quiet": "--json needs a value",
            "run test.lua --json - --junit -": "another report",
            "run test.lua --json test.lua/out.json": "cannot write",
            "run --json test.lua": "looks like a scenario",
            "sim test.lua --upstream api=http://127.0.0.1:9": "sim has no flag --upstream",
            "init a b": "one folder",
        }.items():
            with self.subTest(line):
                done = self.squall(*shlex.split(line), status=2)
                self.assertIn(words, done.stderr)
                self.assertEqual(done.stdout, "")


class SelectionTest(ScenarioTest):
    def names(self, *arguments):
        return [scenario["name"] for scenario in self.result("sim", *arguments)["scenarios"]]

    def test_a_folder_stands_for_the_visible_scenarios_below_it_in_order(self):
        for name in ("b", "a", "deep/c", ".hidden/d"):
            self.write_scenario(HOLDS, name=f'"{name}"', file=f"suite/{name}.lua")
        self.write("suite/helper.lua", "return {}")
        self.assertEqual(self.names("suite"), ["a", "b", "deep/c"])

    def test_a_filter_is_plain_text_anywhere_in_the_name(self):
        for index, name in enumerate(("a 5.3 burst", "a 503 burst", "slow")):
            self.write_scenario(HOLDS, name=f'"{name}"', file=f"{index}.lua")
        self.assertEqual(self.names(".", "--filter", "burst"), ["a 5.3 burst", "a 503 burst"])
        self.assertEqual(self.names(".", "--filter=5.3"), ["a 5.3 burst"])


class InitTest(ScenarioTest):
    def advice(self, title):
        """The arguments of a command in the starter's opening comment."""
        starter = (self.folder / "outage.lua").read_text()
        return re.search(rf"^-- {title}: +squall (.*)", starter, re.M)[1].split()

    def test_the_starter_passes_as_its_comment_says(self):
        self.squall("init")
        self.assertIn("1 passed", self.squall(*self.advice("Try it as it is")).stdout)

    def test_the_starter_fails_as_its_comment_says(self):
        self.squall("init")
        _, *arguments = self.advice("See it fail")
        self.assertIn("the breaker did not open", self.squall("sim", *arguments, status=1).stdout)

    def test_the_next_step_that_it_prints_names_a_sound_scenario(self):
        *_, path = shlex.split(self.squall("init", "my tests/new").stdout.partition("next: ")[2])
        self.assertIn("1 scenario in 1 file: 0 mistakes, 0 warnings",
                      self.squall("check", path).stdout)

    def test_it_keeps_the_users_files_and_renews_the_definitions(self):
        names = ("outage.lua", ".luarc.json", ".squall/squall.lua")
        for name in names:
            self.write(name, "mine")
        self.squall("init")
        self.assertEqual([(self.folder / name).read_text() == "mine" for name in names],
                         [True, True, False])

    def test_it_writes_every_example_when_asked_and_keeps_one_that_was_edited(self):
        def examples(root):
            return {path.relative_to(root): path.read_bytes()
                    for path in (root / "scenarios").rglob("[!.]*.*")
                    if "node_modules" not in path.relative_to(root).parts}

        self.squall("init")
        self.assertEqual(examples(self.folder), {})
        self.squall("init", "--examples", "new")
        self.assertEqual(examples(self.folder / "new"), examples(ROOT))
        edited = self.write("new/scenarios/503-burst.lua", "mine")
        self.assertIn(f"kept  {edited}", self.squall("init", "new", "--examples").stdout)
        self.assertEqual((self.folder / edited).read_text(), "mine")

    def test_the_editors_settings_lead_to_the_definitions(self):
        self.squall("init")
        [library] = json.loads((self.folder / ".luarc.json").read_text())["workspace.library"]
        self.assertIn("---@meta", (self.folder / library / "squall.lua").read_text())


class DefinitionsTest(ScenarioTest):
    """The definitions for editors name what exists, and nothing else."""

    TEXT = (ROOT / "src/cli/starter/squall.lua").read_text()
    ON_TCP = {"bytes_in", "bytes_out", "connections_open", "lifetime"}
    LUAS_OWN = set("""_G _VERSION assert error getmetatable ipairs math next pairs pcall print
        rawequal rawget rawlen rawset require select setmetatable string table tonumber tostring
        type utf8 xpcall""".split())

    def fields(self, name):
        block = re.search(rf"^---@class squall\.{name}\n((?:---@field.*\n)+)", self.TEXT, re.M)[1]
        return set(re.findall(r"@field (\w+)", block))

    def test_globals(self):
        defined = set(re.findall(r"^(?:function )?(\w+)(?:\(| = )", self.TEXT, re.M))
        names = self.value("local all = {} for name in pairs(_G) do all[name] = 1 end return all")
        self.assertEqual(defined, set(names) - self.LUAS_OWN)

    def test_statistics(self):
        self.assertEqual(self.fields("Stats"), set(self.sim(HOLDS)["dependencies"][0]["stats"])
                         | {"latency", "grpc"} | self.ON_TCP)

    def test_every_member_can_be_read(self):
        for name, value in {
            "Stats": "api:stats()", "Dependency": "api", "Reply": "api:request()",
            "Load": "api:load({ rate = 1 })", "Phase": 'phase("p", "1s")', "Faults": "fault",
            "Injection": "api:inject(fault.hang(), { optional = true })", "Json": "json",
            "Expectation": "expect(1)",
        }.items():
            with self.subTest(name):
                reads = " ".join(f"local _ = it.{field}"
                                 for field in self.fields(name) - self.ON_TCP)
                error = self.sim(f"local it = {value} {reads} error('all read')", status=2)["error"]
                self.assertEqual(error["message"], "all read")


class CheckTest(ScenarioTest):
    def findings(self, body, status, **options):
        result = self.result("check", self.write_scenario(body, **options), status=status)
        self.assertEqual((result["format"], result["mode"]), (1, "check"))
        return [(finding["verdict"], finding["line"]) for finding in result["findings"]]

    def test_it_finds_a_mistake_late_in_a_long_scenario(self):
        body = f'sleep("10h")\nexpect(api:stats().p98):below(1) {HOLDS}'
        self.assertEqual(self.findings(body, status=2), [("fail", BODY_LINE + 1)])

    def test_it_finds_a_scenario_with_no_expectation(self):
        self.assertEqual(self.findings("api:request()", status=1), [("fail", 2)])

    def test_it_does_not_judge_expectations(self):
        self.assertEqual(self.findings("expect(1):equals(2)", status=0), [])

    def test_it_warns_of_what_it_could_not_reach(self):
        self.assertEqual(self.findings('guarded:wait_for("open", "1s") slep()', status=0),
                         [("warn", 2)])

    def test_it_sends_nothing_to_a_real_upstream(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = "http://127.0.0.1:%d" % server.getsockname()[1]
            self.findings("expect(api:request().status):equals(200)", status=0,
                          top=f'local api = dependency("api", {{ upstream = "{url}" }})')
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)

    def test_it_reports_the_mistakes_of_every_file(self):
        self.write("a.lua", "dependncy('api')")
        self.write_scenario("slep('1s')", file="b.lua")
        output = self.squall("check", ".", status=2).stdout
        for words in ('a.lua:1: unknown global "dependncy"', "b.lua:3: ", "2 mistakes"):
            self.assertIn(words, output)


class InstallTest(ScenarioTest):
    def setUp(self):
        super().setUp()
        # Only this part is installed, as the whole would leave its manifest in the build folder.
        subprocess.run(["cmake", "--install", Path(SQUALL).parent / "src", "--prefix", self.folder],
                       check=True, capture_output=True)

    def test_every_link_in_the_installed_manual_leads_to_a_file(self):
        links = [page.parent / target for page in (self.folder / "share/doc").rglob("*.md")
                 for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
        self.assertGreater(len(links), 100)
        self.assertEqual([link for link in links if not link.exists()], [])

    def test_the_installed_program_works_away_from_the_checkout(self):
        program = self.folder / "bin/squall"
        self.squall("init", "new", program=program)
        self.assertIn("1 passed", self.squall("sim", "new", "--seed", 1, program=program).stdout)
