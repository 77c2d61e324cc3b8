"""The README's tour, followed in an empty folder with only `squall` and curl."""
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

from support.manual import assert_shows
from support.squall import ROOT, SQUALL_RELEASE, SquallTest, free_port, wait_until

STATUSES = {"explore": 1, "check": 1}


class Readme(SquallTest):
    def shell(self, command):
        return subprocess.Popen(["bash", "-c", command], cwd=self.folder, env=self.environment,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, text=True)

    def start(self, command):
        process = self.enterContext(self.shell(f"exec {command}"))
        self.addCleanup(process.kill)
        return process

    def follow(self, command):
        """Returns what it printed."""
        name = shlex.split(command)[1]
        self.followed.append(name)
        if name == "serve":
            self.stand_in = self.start(command.removesuffix("&"))
            log = self.folder / "stand-in.log"
            return wait_until(lambda: log.exists() and "\nready" in log.read_text(), "the stand-in")
        if name == "drill":
            return self.hold_drill(command)
        process = self.start(f"nice {command}" if name == "tune" else command)
        printed = process.communicate(timeout=300)[0]
        self.assertEqual(process.returncode, STATUSES.get(name, 0), printed)
        return printed

    def hold_drill(self, command):
        admin = f"127.0.0.1:{free_port()}"
        drill = self.start(f"{command} --admin {admin}")
        next(line for line in drill.stdout if "pause: " in line)
        with urlopen(f"http://{admin}/dashboard") as page:
            self.assertEqual(page.headers.get_content_type(), "text/html")
        self.squall("ctl", "next", "--admin", admin)
        self.assertIn("PASS", next(line for line in drill.stdout if "verdict: " in line))
        next(line for line in drill.stdout if "keeps serving" in line)
        self.assertIn("Ctrl-C twice to exit", (ROOT / "README.md").read_text())
        drill.send_signal(signal.SIGINT)
        next(line for line in drill.stdout if "Ctrl-C again" in line)
        time.sleep(0.1)  # Two signals within 50 ms count as one.
        drill.send_signal(signal.SIGINT)
        self.assertEqual(drill.wait(60), 0)

    def test_every_command_does_what_it_shows(self):
        (self.folder / "bin").mkdir()
        (self.folder / "bin/squall").symlink_to(Path(SQUALL_RELEASE).resolve())
        self.environment = {**os.environ, "PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        self.followed = []
        text = (ROOT / "README.md").read_text().split("\n## Install\n")[1].split("\n## ", 1)[1]
        for port in ("9000", "9001"):
            text = text.replace(port, str(free_port()))

        for name, language, block in re.findall(r"(?:as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", text,
                                                re.M | re.S):
            if name:
                self.write(name, block)
            elif language == "sh":
                for command in block.splitlines():
                    self.follow(command)
            else:
                for session in re.split(r"^\$ ", block, flags=re.M)[1:]:
                    command, shown = session.split("\n", 1)
                    assert_shows(self, self.follow(command), shown)
        self.stand_in.wait(60)
        self.assertLessEqual({"explore", "exec", "run", "sim", "drill", "check", "tune"},
                             set(self.followed))
