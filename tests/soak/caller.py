"""Makes requests on one connection, checks the answers, and books how each request ended."""
import asyncio
from collections import deque
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import AsyncIterator, Awaitable, Callable, Optional

from soak.accounts import Account, Ending, Weather
from soak.connection import Broken, Connection, Head
from soak.findings import Findings, Violation
from soak.messages import BodyCheck, Request, check_stored
from soak.stage import Stage

DEADLINE = 30
SYN_RESENT_AFTER = 1


class Leaving(Exception):
    """The client gives up its connection, and its requests end as the argument says."""


@dataclass
class Route:
    """A dependency, and the books that its clients keep."""

    name: str
    stage: Stage
    account: Account
    findings: Findings

    def note(self, event: str, count: int = 1) -> None:
        self.findings.seen[self.name, event] += count

    def book(self, ending: Ending, what: str, count: int = 1) -> None:
        self.account.requests[ending] += count
        self.note(f"ended: {ending.value}", count)
        if self.account.weather is Weather.CALM and ending is not Ending.OK:
            self.findings.violate("failure in a calm", f"{self.name}: {what}: {ending.value}")


class Caller:
    """It connects when it must, and keeps its connection alive."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.connection: Optional[Connection] = None
        self.waiting: deque[Request] = deque()
        self.if_broken = Ending.UNANSWERED

    async def connect(self) -> None:
        connection = Connection()
        start = connection.loop.time()
        try:
            await connection.connect(self.route.stage.address(self.route.name))
        except ConnectionRefusedError:
            raise Leaving(Ending.REFUSED) from None
        except ConnectionResetError:
            self.connection = connection
            raise Broken from None
        else:
            self.connection = connection
        finally:
            if not self.connection:
                connection.close()
        self.route.note("connects that took a second",
                        connection.loop.time() - start >= SYN_RESENT_AFTER)

    def hang_up(self, reset: bool = False) -> None:
        if self.connection:
            ending = Ending.USED if self.connection.received else Ending.UNUSED
            self.route.account.connections[ending] += 1
            self.connection.close(reset)
            self.connection = None

    def end_next(self, ending: Ending) -> None:
        self.route.book(ending, self.waiting.popleft().target)

    def end_all(self, ending: Ending, reset: bool = False) -> None:
        self.hang_up(reset)
        while self.waiting:
            self.end_next(ending)

    def condemn(self, kind: str, detail: str) -> None:
        self.route.findings.violate(kind, f"{self.route.name}: {detail}")
        self.end_all(Ending.VIOLATED)

    @asynccontextmanager
    async def asking(self, *requests: Request, reset: bool = False) -> AsyncIterator[None]:
        """Whatever happens within, each request has ended after it. `reset` is how to leave."""
        self.waiting.extend(requests)
        self.route.account.begun += len(requests)
        self.if_broken = Ending.UNANSWERED
        try:
            async with asyncio.timeout(DEADLINE):
                yield
        except Broken:
            self.end_next(self.if_broken)
            self.end_all(Ending.STRANDED)
        except Leaving as leaving:
            self.end_all(leaving.args[0], reset)
        except Violation as violation:
            self.condemn(*violation.args)
        except TimeoutError:
            self.condemn("overdue", f"{self.waiting[0].target} took more than {DEADLINE} s")

    async def send(self, data: bytes) -> None:
        if not self.connection:
            await self.connect()
        await self.connection.send(data)

    async def read_answer(self, interrupt: Optional[Callable[[], Awaitable[None]]] = None) -> None:
        """`interrupt` is awaited after the first part of a successful answer's body."""
        head = await self.connection.read_head()
        self.if_broken = Ending.CUT
        check = BodyCheck(self.waiting[0], head)
        async with aclosing(self.connection.read_body(head)) as parts:
            async for part in parts:
                check.feed(part)
                self.route.note("body bytes compared", len(part))
                if interrupt and head.status == 200 and check.length == len(part):
                    await interrupt()
        check.finish()
        self.if_broken = Ending.UNANSWERED
        self.accept(head, check.problem)

    def accept(self, head: Head, problem: bytes) -> None:
        if self.connection.unread and len(self.waiting) == 1:
            raise Violation("malformed answer", f"{self.connection.unread[:80]!r} after the last")
        if head.status < 400:
            self.accept_success(head)
        elif head.headers.get("squall-outcome") == "rejected":
            self.route.note("rejections by the bulkhead", b"bulkhead" in problem)
            self.end_next(Ending.REJECTED)
        else:
            self.end_next(Ending.FAILED)
        if head.headers.get("connection") == "close":
            raise Leaving(Ending.STRANDED)

    def accept_success(self, head: Head) -> None:
        request, stage = self.waiting[0], self.route.stage
        if request.is_upload:
            check_stored(stage.files, stage.nginx.root / request.target[1:])
            self.route.note("whole uploads")
        else:
            self.route.note("whole chunked answers" if head.is_chunked else "whole sized answers")
        self.end_next(Ending.OK)

    async def ask(self, *requests: Request) -> bool:
        """Sends them all at once. Returns whether each got a whole answer."""
        async with self.asking(*requests):
            await self.send(b"".join(request.data for request in requests))
            for _ in requests:
                await self.read_answer()
            return True
        return False
