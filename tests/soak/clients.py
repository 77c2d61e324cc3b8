"""The kinds of client. Each function is one turn of one of them."""
import asyncio
from random import Random
from typing import Awaitable, Callable, Optional, Sequence

from soak.accounts import Ending, Weather
from soak.caller import Caller, Leaving, Route
from soak.messages import Request, download, upload

Client = Callable[[Caller, Random], Awaitable[None]]
BURST = 40
ABORTS = {False: "aborts by close", True: "aborts by reset"}


def some_download(caller: Caller, random: Random, among: Optional[Sequence[int]] = None) -> Request:
    files = caller.route.stage.files
    among = among or random.choice((files.small, files.small, files.all))
    return download(files, random.choice(among), random)


def some_upload(caller: Caller, random: Random) -> Request:
    files = caller.route.stage.files
    return upload(files, random.choice(files.all), random)


async def reader(caller: Caller, random: Random) -> None:
    await caller.ask(some_download(caller, random))


async def uploader(caller: Caller, random: Random) -> None:
    await caller.ask(some_upload(caller, random))
    await asyncio.sleep(0.02)


async def pipeliner(caller: Caller, random: Random) -> None:
    requests = [some_download(caller, random) for _ in range(random.randint(2, 8))]
    caller.route.note("whole pipelines", await caller.ask(*requests))


async def staller(caller: Caller, random: Random) -> None:
    """Stops reading within a large answer, and then reads on."""
    stalls = []

    async def stall() -> None:
        stalls.append(random.uniform(0.05, 0.8))
        await asyncio.sleep(stalls[-1])

    request = some_download(caller, random, caller.route.stage.files.large)
    async with caller.asking(request):
        await caller.send(request.data)
        await caller.read_answer(stall)
        caller.route.note("whole answers after a stall", len(stalls))


async def dripper(caller: Caller, random: Random) -> None:
    """Sends its head a byte at a time."""
    request = some_download(caller, random)
    async with caller.asking(request):
        for byte in request.data:
            await caller.send(bytes([byte]))
            await asyncio.sleep(0.001)
        await caller.read_answer()
        caller.route.note("answers to heads sent by the byte")


async def burster(caller: Caller, random: Random) -> None:
    """Makes more requests at once than the bulkhead holds."""
    callers = [Caller(caller.route) for _ in range(BURST)]
    await asyncio.gather(*(reader(each, random) for each in callers))
    for each in callers:
        each.hang_up()
    await asyncio.sleep(random.uniform(0.2, 1))


async def leave_in_head(caller: Caller, request: Request, random: Random) -> None:
    await caller.send(request.data[:random.randrange(request.data.index(b"\r\n\r\n") + 4)])
    raise Leaving(Ending.UNSENT)


async def leave_in_upload(caller: Caller, request: Request, random: Random) -> None:
    await caller.send(request.data[:random.randrange(len(request.data))])
    raise Leaving(Ending.LEFT_EARLY)


async def leave_before_answer(caller: Caller, request: Request, random: Random) -> None:
    await caller.send(request.data)
    await asyncio.sleep(random.choice((0, 0.001, 0.03)))
    raise Leaving(Ending.LEFT_EARLY)


async def leave_in_answer(caller: Caller, request: Request, random: Random) -> None:
    async def leave() -> None:
        await asyncio.sleep(random.choice((0, 0.001, 0.03)))
        raise Leaving(Ending.LEFT_MIDWAY)

    await caller.send(request.data)
    await caller.read_answer(leave)


async def leave_after_answer(caller: Caller, request: Request, _: Random) -> None:
    await caller.send(request.data)
    await caller.read_answer()
    caller.route.note("aborts after the answer")


async def aborter(caller: Caller, random: Random) -> None:
    leave = random.choice((leave_in_head, leave_in_upload, leave_before_answer, leave_in_answer,
                           leave_after_answer))
    request = (some_upload if leave is leave_in_upload else some_download)(caller, random)
    reset = random.choice(list(ABORTS))
    async with caller.asking(request, reset=reset):
        await leave(caller, request, random)
    caller.hang_up(reset)
    caller.route.note(ABORTS[reset])


STEADY = (*[reader] * 4, *[uploader] * 2, pipeliner, *[staller] * 2, *[dripper] * 3)
CLIENTS: dict[Weather, Sequence[Client]] = {
    Weather.CALM: STEADY,
    Weather.STRICT: (*STEADY, burster),
    Weather.WILD: (*STEADY, burster, aborter, aborter),
}


async def keep_calling(client: Client, route: Route, rest: float, random: Random,
                       over: asyncio.Event) -> None:
    caller = Caller(route)
    while not over.is_set():
        await client(caller, random)
        if random.random() < 0.02:
            caller.hang_up()
        await asyncio.sleep(random.uniform(0, 2 * rest))
    caller.hang_up()
