"""Holds many connections open at once, and completes a request on each."""
import asyncio
from random import Random
from typing import Awaitable, Callable

from soak.caller import DEADLINE, Caller, Route
from soak.clients import some_download
from support.control import descriptors

OPENED_AT_ONCE = 500
BULKHEAD = 16


def descriptors_needed(connections: int) -> int:
    """In Squall. Two connections in three have one of their own to nginx."""
    return connections * 5 // 3 + 1000


async def in_batches(callers: list[Caller], size: int,
                     act: Callable[[Caller], Awaitable[object]]) -> None:
    for start in range(0, len(callers), size):
        await asyncio.gather(*map(act, callers[start:start + size]))


async def gather_crowd(routes: list[Route], count: int, random: Random) -> None:
    stage, findings = routes[0].stage, routes[0].findings

    async def ask(caller: Caller) -> None:
        await caller.ask(some_download(caller, random, stage.files.small))

    callers = [Caller(routes[number % len(routes)]) for number in range(count)]
    async with asyncio.timeout(DEADLINE):
        await in_batches(callers, OPENED_AT_ONCE, Caller.connect)
    await in_batches([each for each in callers if each.route.name == "engine"], BULKHEAD, ask)
    await asyncio.gather(*(ask(each) for each in callers if each.route.name != "engine"))
    kept, held = sum(each.connection is not None for each in callers), descriptors(stage.squall)
    findings.figures["Connections at once"] = f"{kept:,}, with {held:,} descriptors in Squall"
    if min(kept, held) < count:
        findings.violate("crowd", f"{kept} of {count} stayed open, on {held} descriptors")
    for caller in callers:
        caller.hang_up()
