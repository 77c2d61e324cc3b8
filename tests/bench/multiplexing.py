"""What a proxy spends on HTTP/2 and gRPC."""
import re
import socket
import subprocess
from contextlib import closing
from typing import Sequence

from h2.events import DataReceived

from bench.relaying import in_turns
from bench.stage import GRPC_MESSAGE, GRPC_METHOD, Proxy, Upstream
from support.http2 import Peer

CONNECTIONS = 16


def grpc_flags(upstream: Upstream) -> list[str]:
    """They make h2load's requests unary calls, with the message that the upstream answers."""
    return ["-d", f"{upstream.prefix}{GRPC_METHOD}", "-H", "content-type: application/grpc",
            "-H", "te: trailers"]


def microseconds_in_turns(proxies: list[Proxy], streams: int, path: str = "/",
                          flags: Sequence[str] = ()) -> list[float]:
    size = len(GRPC_MESSAGE if path == GRPC_METHOD else b"hello")

    def measure(proxy: Proxy) -> float:
        before = proxy.cpu_seconds()
        report = subprocess.check_output(
            ["h2load", f"-c{CONNECTIONS}", f"-m{streams}", "-D1", *flags,
             f"http://127.0.0.1:{proxy.port}{path}"], text=True)
        spent = proxy.cpu_seconds() - before
        assert " 0 failed" in report and " 0 4xx, 0 5xx" in report, report
        succeeded = int(re.findall(r"(\d+) succeeded", report)[0])
        # A gRPC error has the status 200 too, but no message.
        assert int(re.findall(r"\((\d+)\) data", report)[0]) >= size * succeeded, report
        return 1e6 * spent / succeeded

    return in_turns(proxies, measure)


def mib_when_stalled(proxy: Proxy, count: int = 1000) -> float:
    """Each stream takes its first window of a large body, and asks for no more."""
    with closing(Peer(socket.create_connection(("127.0.0.1", proxy.port)), True)) as client:
        for _ in range(count):
            client.request("/large")
        unread = count * client.local_settings.initial_window_size
        while unread:
            unread -= len(client.take(DataReceived).data)
        last = client.request("/large")
        client.body(last)
        return proxy.resident_kib() / 1024
