"""A client's socket, which reads HTTP strictly, and loses no byte that came before a reset."""
import asyncio
import re
import socket
import struct
from contextlib import suppress
from typing import AsyncIterator, NamedTuple

from soak.files import KIB
from soak.findings import Violation

HEAD = re.compile(rb"HTTP/1\.1 (\d{3}) [ -~]*((?:\r\n[\w-]+: [ -~]*)*)")
LONGEST_LINE = 8 * KIB


class Broken(Exception):
    """The connection was closed or reset."""


class Head(NamedTuple):
    status: int
    headers: dict[str, str]  # The names are in lower case.

    @property
    def is_chunked(self) -> bool:
        return self.headers.get("transfer-encoding") == "chunked"


class Connection:
    def __init__(self) -> None:
        self.socket = socket.socket()
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Left to grow, it would take in a whole answer, and a stall would never reach Squall.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * KIB)
        self.loop = asyncio.get_running_loop()
        self.unread = b""
        self.received = 0

    async def connect(self, address: tuple[str, int]) -> None:
        await self.loop.sock_connect(self.socket, address)

    def close(self, reset: bool = False) -> None:
        if reset:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    async def send(self, data: bytes) -> None:
        """A failure is left for the next read to find, since an answer may have come first."""
        with suppress(ConnectionError):
            await self.loop.sock_sendall(self.socket, data)

    async def receive(self) -> None:
        try:
            data = await self.loop.sock_recv(self.socket, 64 * KIB)
        except ConnectionError as error:
            raise Broken from error
        if not data:
            raise Broken
        self.received += len(data)
        self.unread += data

    async def read_until(self, end: bytes) -> bytes:
        while end not in self.unread:
            if len(self.unread) > LONGEST_LINE:
                raise Violation("malformed answer", f"no end to {self.unread[:80]!r}")
            await self.receive()
        text, self.unread = self.unread.split(end, 1)
        return text

    async def read_head(self) -> Head:
        text = await self.read_until(b"\r\n\r\n")
        if not (match := HEAD.fullmatch(text)):
            raise Violation("malformed answer", f"the head {text[:200]!r}")
        fields = (line.split(": ", 1) for line in match[2].decode().split("\r\n")[1:])
        return Head(int(match[1]), {name.lower(): value for name, value in fields})

    async def read_sized(self, size: int) -> AsyncIterator[bytes]:
        while size:
            if not self.unread:
                await self.receive()
            part, self.unread = self.unread[:size], self.unread[size:]
            size -= len(part)
            yield part

    async def read_chunked(self) -> AsyncIterator[bytes]:
        size = None
        while size != 0:
            line = await self.read_until(b"\r\n")
            if not re.fullmatch(rb"[0-9a-fA-F]+", line):
                raise Violation("malformed answer", f"the chunk size {line[:80]!r}")
            async for part in self.read_sized(size := int(line, 16)):
                yield part
            if surplus := await self.read_until(b"\r\n"):
                raise Violation("malformed answer", f"{surplus[:80]!r} after a chunk")

    def read_body(self, head: Head) -> AsyncIterator[bytes]:
        """Yields each part as it comes, and raises Broken unless the framing ends the body."""
        if head.status == 204:
            return self.read_sized(0)
        if head.is_chunked == ("content-length" in head.headers):
            raise Violation("malformed answer", f"not exactly one framing in {head}")
        if head.is_chunked:
            return self.read_chunked()
        return self.read_sized(int(head.headers["content-length"]))
