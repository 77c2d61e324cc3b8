"""Runs the program under test, which the environment names."""
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import textwrap
import time
import unittest
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[3]
SQUALL = os.environ.get("SQUALL", str(ROOT / "build/squall"))
SQUALL_RELEASE = os.environ.get("SQUALL_RELEASE", SQUALL)

# What to put before a command. To change user itself, Python would call `fork` and not `vfork`, and
# there grpcio 1.51 can wait for ever for its threads.
NOT_AS_ROOT = [] if os.getuid() else "setpriv --reuid nobody --regid nogroup --clear-groups".split()

# A sanitizer's usual status of 1 could pass for a failed expectation.
SANITIZER_STATUS = 99
for sanitizer in ("ASAN", "UBSAN"):
    os.environ[f"{sanitizer}_OPTIONS"] = f"exitcode={SANITIZER_STATUS}"


def wait_until(condition, what, limit=20):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + limit
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {limit} s for {what}")
        time.sleep(0.01)
    return value


def free_port():
    """A closed connection holds it for a minute, in TIME_WAIT. Until then the kernel gives it to
    nobody, but a server can ask for it, with the usual SO_REUSEADDR."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
        return address[1]


class Server:
    """A running `serve` or `drill`. `url`, `host` and `port` are those of its first dependency."""

    def __init__(self, folder, arguments, program, command="serve", **options):
        handle, log = tempfile.mkstemp(dir=folder, suffix=".log")
        self.log, self.result_path = Path(log), Path(log + ".json")
        admin = [] if "--admin" in arguments else ["--admin", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [program, command, *map(str, arguments), *admin, "--json", self.result_path],
            stdout=handle, stderr=handle, cwd=folder, **options)
        os.close(handle)

    def await_ready(self):
        wait_until(lambda: "\nready" in self.output() or self.process.poll() is not None, "serve")
        assert self.process.poll() is None, self.output()
        self.urls = dict(re.findall(r"^(.+): (\w+://\S+) -> ", self.output(), re.M))
        if self.urls:
            self.url = next(iter(self.urls.values()))
            self.host, self.port = urlsplit(self.url).hostname, urlsplit(self.url).port
        self.admin = re.search(r"^admin: http://(\S+)$", self.output(), re.M)[1]
        self.ca_file = next(iter(re.findall(r"^ca: (.+)$", self.output(), re.M)), None)
        self.dns_port = int(re.search(r"^dns: \S+:(\d+)$", self.output(), re.M)[1])

    def output(self):
        return self.log.read_text()

    def await_output(self, text):
        wait_until(lambda: text in self.output() or self.process.poll() is not None, repr(text))
        assert text in self.output(), self.output()

    def stop(self, status=128 + signal.SIGTERM):
        """Stops it, checks that it ended cleanly, and returns its result."""
        self.process.terminate()
        return self.finish(status)

    def finish(self, status):
        """Waits for it to exit, and returns its result."""
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        assert self.process.returncode == status, f"{self.process.returncode}\n{self.output()}"
        return json.loads(self.result_path.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        """Stops it as `stop` does, but does not sit through a long drain."""
        if self.process.returncode is not None:
            return None
        self.process.terminate()
        try:
            self.process.wait(0.3)
        except subprocess.TimeoutExpired:
            self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        has_lost = "serve" in self.process.args and "lost with the memory queue" in self.output()
        return self.finish(1 if has_lost else 128 + signal.SIGTERM)


class SquallTest(unittest.TestCase):
    """Each test has a folder of its own, in which Squall runs."""

    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, text):
        """Writes a file, without the text's indentation or its first line end."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(text, str):
            text = textwrap.dedent(text).removeprefix("\n").encode()
        path.write_bytes(text)
        return name

    def squall(self, *arguments, status=0, timeout=120, program=SQUALL, **options):
        """Runs a command to its end, and checks its exit status, which may be one of a tuple."""
        done = subprocess.run([program, *map(str, arguments)], cwd=self.folder, timeout=timeout,
                              capture_output=True, text=True, **options)
        self.assertIn(done.returncode, status if isinstance(status, tuple) else (status,),
                      f"\n{done.stdout}{done.stderr}")
        return done

    def result(self, *arguments, **options):
        """Runs a command, and returns its JSON result."""
        return json.loads(self.squall(*arguments, "--json", "-", **options).stdout)

    def saved(self, name):
        return json.loads((self.folder / name).read_text())

    def serve(self, *arguments, program=SQUALL, **options):
        server = Server(self.folder, arguments, program, **options)
        self.addCleanup(server.close)
        server.await_ready()
        return server

    def drill(self, *arguments, **options):
        """Its exit status is a verdict, so the test must `stop` or `finish` it."""
        server = Server(self.folder, arguments, SQUALL, "drill", stdin=subprocess.DEVNULL,
                        **options)
        self.addCleanup(server.kill)
        server.await_ready()
        return server
