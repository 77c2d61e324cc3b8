"""Requests, and what a right answer to each is."""
import itertools
import json
from pathlib import Path
from random import Random
from typing import NamedTuple, Optional

from soak.connection import Head
from soak.files import KIB, Files
from soak.findings import Violation

INJECTED_BODY = "This answer was injected."
serials = itertools.count()


class Request(NamedTuple):
    target: str
    data: bytes
    answer: bytes  # The body of a successful one.
    is_upload: bool = False


def download(files: Files, name: int, random: Random) -> Request:
    """Half are unique. The rest repeat, so that whatever Squall remembers of a head is used."""
    query = random.choice(("", f"?{next(serials)}"))
    target = f"/{random.choice(('sized', 'chunked'))}/{name}{query}"
    data = f"GET {target} HTTP/1.1\r\nHost: soak\r\n\r\n".encode()
    return Request(target, data, files.contents[name])


def in_chunks(body: bytes, size: int) -> bytes:
    parts = [body[start:start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])


def upload(files: Files, name: int, random: Random) -> Request:
    target, body = f"/uploads/{next(serials)}.{name}", files.contents[name]
    framing = f"Content-Length: {len(body)}"
    if random.random() < 0.5:
        framing, body = "Transfer-Encoding: chunked", in_chunks(body, random.randint(99, 99 * KIB))
    head = f"PUT {target} HTTP/1.1\r\nHost: soak\r\n{framing}\r\n\r\n"
    return Request(target, head.encode() + body, b"", is_upload=True)


def check_stored(files: Files, path: Path) -> None:
    """Checks an upload, and removes it. One that was cut must never have been stored."""
    if not path.exists():
        raise Violation("lost upload", f"{path.name} was acknowledged")
    stored, sent = path.read_bytes(), files.contents[int(path.suffix[1:])]
    path.unlink()
    if stored != sent:
        raise Violation("wrong upload", f"{path.name} has {len(stored)} bytes, of {len(sent)}")


def expected_body(request: Request, head: Head) -> Optional[bytes]:
    """None stands for a problem in Squall's own words."""
    if head.status in ((201, 204) if request.is_upload else (200,)):
        if head.headers.get("echo") != request.target:
            raise Violation("another's answer", f"{request.target} got {head}")
        return request.answer
    if head.status in (500, 503) and head.headers.get("squall-fault") == "status":
        return INJECTED_BODY.encode()
    if head.status == 429 and head.headers.get("squall-fault") == "rate_limit":
        return None
    is_problem = head.headers.get("content-type") == "application/problem+json"
    if head.status in (502, 503, 504) and is_problem:
        return None
    raise Violation("unknown answer", f"{request.target} got {head}")


class BodyCheck:
    """Compares a body as it comes, so that the prefix of a cut one is checked too."""

    def __init__(self, request: Request, head: Head) -> None:
        self.target, self.head = request.target, head
        self.expected = expected_body(request, head)
        self.length, self.problem = 0, b""

    def feed(self, part: bytes) -> None:
        if self.expected is None:
            self.problem += part
        elif not self.expected.startswith(part, self.length):
            pairs = zip(part, self.expected[self.length:])
            same = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            raise Violation("wrong byte", f"{self.target} at offset {self.length + same}")
        self.length += len(part)

    def finish(self) -> None:
        """The framing says that the body is whole."""
        if self.expected is not None and self.length != len(self.expected):
            raise Violation("cut body looks whole",
                            f"{self.target} has {self.length} bytes of {len(self.expected)}")
        if self.expected is None and not self.is_sound_problem():
            raise Violation("unknown answer", f"{self.head} with {self.problem[:200]!r}")

    def is_sound_problem(self) -> bool:
        try:
            return json.loads(self.problem)["status"] == self.head.status
        except (ValueError, LookupError, TypeError):
            return False
