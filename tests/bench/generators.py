"""What it costs to make requests on a schedule, for the whole process."""
import json
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench.stage import OWN_CORE
from support.nginx import Nginx
from support.squall import SQUALL

HERE = Path(__file__).parent
SECONDS = 5


class Cost(NamedTuple):
    requests: int
    cpu_seconds: float
    peak_mib: float
    is_on_schedule: bool = True

    @property
    def microseconds(self) -> float:
        return 1e6 * self.cpu_seconds / self.requests


def timed(*command: object) -> tuple[dict, float, float]:
    """The JSON that it prints, its CPU seconds and its peak MiB."""
    run = subprocess.run(
        ["taskset", "-c", str(OWN_CORE), "/usr/bin/time", "-f", "%U %S %M", *map(str, command)],
        capture_output=True, text=True)
    assert run.stdout, run.stderr
    user, system, peak_kib = map(float, run.stderr.splitlines()[-1].split())
    return json.loads(run.stdout), user + system, peak_kib / 1024


def simulate(rate: int, length: str) -> Cost:
    result, *cost = timed(SQUALL, "sim", HERE / "load.lua", "--quiet", "--json", "-", "--set",
                          f"rate={rate}", "--set", f"length={length}")
    assert result["passed"], result["verdict"]
    return Cost(result["scenarios"][0]["records"]["requests"], *cost)


def tune_seconds(program: str) -> float:
    """On one core, where its CPU time is the time that it takes."""
    result, seconds, _ = timed(program, "tune", HERE / "application.yml", "--rate", 50, "--quiet",
                               "--json", "-")
    assert result["passed"], result
    return seconds


@cache
def baseline_tune_seconds() -> float:
    """It is slow, so it is taken only in the first round."""
    return tune_seconds(os.environ["SQUALL_BASELINE"])


def squall_load(upstream: Nginx, rate: int, takes_socket: bool = False) -> Cost:
    """With `takes_socket`, a fault that never strikes is on, so the scenario does not pass."""
    result, *cost = timed(SQUALL, "run", HERE / "generate.lua", "--quiet", "--json", "-", "--set",
                          f"rate={rate}", "--set", f"length={SECONDS}s", "--set",
                          f"takes_socket={json.dumps(takes_socket)}", "--upstream",
                          f"api={upstream.url}")
    records = result["scenarios"][0]["records"]
    assert not records["failed"], result["verdict"]
    return Cost(records["requests"], *cost, result["passed"])


def k6_load(upstream: Nginx, rate: int) -> Cost:
    result, *cost = timed("k6", "run", "--quiet", "--no-usage-report", "--address", "127.0.0.1:0",
                          "-e", f"URL={upstream.url}/", "-e", f"RATE={rate}", "-e",
                          f"SECONDS={SECONDS}", HERE / "generate.k6.js")
    return Cost(result["http_reqs"]["values"]["count"], *cost, "dropped_iterations" not in result)
