"""Squall's descriptors and resident memory, while it has nothing to do."""
import asyncio
import signal
import time
from statistics import median
from typing import Callable, Sequence

from soak.findings import Findings
from soak.stage import Stage
from support.control import descriptors, memory_mib

LIMIT_MIB = 25
# Between the third quarter of a soak and the last. The median of each makes light of one reading.
LEVEL_WITHIN_MIB = 0.25
# Squall's history is full after a quarter of an hour, so a shorter soak would not yet be level.
LEVEL_FROM_SECONDS = 1800

LINGER_SECONDS = 10  # Twice what Squall may give a connection that is closing.
QUIET_SECONDS = 1.2  # By when Squall has given memory back.
RELEASE_SECONDS = 10


async def wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    """Returns whether the condition came to hold."""
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    return holds


async def least_at_rest(read: Callable[[], float], count: int) -> float:
    """The least of some readings, since a scrape holds a descriptor and memory for a moment."""
    await asyncio.sleep(QUIET_SECONDS)
    readings = []
    for _ in range(count):
        await asyncio.sleep(0.05)
        readings.append(read())
    return min(readings)


async def own_memory_mib(stage: Stage) -> float:
    """Without the pages of files, which the kernel maps and takes back as it likes."""
    return await least_at_rest(lambda: memory_mib(stage.squall, "RssAnon"), 40)


def check_level(findings: Findings, readings: Sequence[float]) -> None:
    """`readings` are spread evenly over the soak."""
    quarter = len(readings) // 4
    rise = median(readings[-quarter:]) - median(readings[-2 * quarter:-quarter])
    text = f"{rise:+.2f} MiB from the third quarter to the last, of {LEVEL_WITHIN_MIB} allowed"
    findings.figures["Level in the second half"] = text
    if rise > LEVEL_WITHIN_MIB:
        findings.violate("memory", text)


async def empty_pools(stage: Stage) -> None:
    """The engine has a pool of its own, to the faults. A DNS fault closes what is idle in it."""
    await stage.restart_nginx(signal.SIGTERM)
    await stage.control("POST", "/v1/dependencies/engine/faults", {"spec": "dns=servfail"})
    await stage.control("POST", "/v1/heal")


async def count_idle_descriptors(stage: Stage, findings: Findings) -> int:
    await empty_pools(stage)
    count = int(await least_at_rest(lambda: descriptors(stage.squall), 6))
    findings.figures["At rest after the warm-up"] = (
        f"{count} descriptors, {memory_mib(stage.squall, 'VmRSS'):.1f} MiB")
    return count


async def check_return(stage: Stage, findings: Findings, idle_descriptors: int, when: str) -> None:
    await empty_pools(stage)
    count = 0

    def are_closed() -> bool:
        nonlocal count
        return (count := descriptors(stage.squall)) <= idle_descriptors

    if not await wait_for(are_closed, LINGER_SECONDS):
        findings.violate("descriptors", f"{count} {when}, from {idle_descriptors}")
    await wait_for(lambda: memory_mib(stage.squall, "VmRSS") < LIMIT_MIB, RELEASE_SECONDS)
    resident = memory_mib(stage.squall, "VmRSS")
    memory = f"{resident:.1f} MiB, of {LIMIT_MIB} allowed"
    findings.figures[f"At rest {when}"] = f"{count} descriptors, {memory}"
    if resident >= LIMIT_MIB:
        findings.violate("memory", f"{memory}, {when}")
