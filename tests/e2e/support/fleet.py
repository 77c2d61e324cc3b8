"""A real Redis, behind another Squall that injects its failures."""
import subprocess
from contextlib import ExitStack

from .control import ControlTest, ask
from .databases import redis
from .squall import SQUALL_RELEASE


class RedisTest(ControlTest):
    """`self.url` leads through `self.gate`, and `self.direct_url` does not."""

    def setUp(self):
        super().setUp()
        self.running, self.port = self.enterContext(ExitStack()), None
        self.restart_redis()
        self.direct_url = f"redis://127.0.0.1:{self.port}"
        self.gate = self.serve("--upstream", f"tcp://127.0.0.1:{self.port}", program=SQUALL_RELEASE)
        self.url = f"redis://{self.gate.host}:{self.gate.port}"

    def restart_redis(self, *options):
        """It comes back empty."""
        self.running.close()
        self.port = self.running.enter_context(redis(*options, port=self.port))

    def redis(self, *words):
        return subprocess.run(["redis-cli", "-p", self.port, *map(str, words)], check=True,
                              capture_output=True, text=True).stdout.strip()

    def break_redis(self, spec):
        answer = ask(self.gate.admin, "POST", "/v1/dependencies/upstream/faults", {"spec": spec})
        self.assertEqual(answer.status, 201, answer.text)

    def mend_redis(self):
        ask(self.gate.admin, "POST", "/v1/heal")
