"""What a proxy spends on traffic that it only passes on."""
import re
import socket
import subprocess
from contextlib import ExitStack
from statistics import mean
from typing import Callable

from bench.stage import Proxy

REQUEST = b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n"
TURNS = 4


def microseconds_per_request(proxy: Proxy, path: str, connections: int) -> float:
    before = proxy.cpu_seconds()
    report = subprocess.check_output(
        ["wrk", "-t1", f"-c{connections}", "-d1s", f"http://127.0.0.1:{proxy.port}{path}"],
        text=True)
    spent = proxy.cpu_seconds() - before
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return 1e6 * spent / int(re.findall(r"(\d+) requests in", report)[0])


def microseconds_over_tls(proxy: Proxy, count: int = 16000) -> float:
    """A set count keeps the handshakes' share the same, however fast the machine is."""
    before = proxy.cpu_seconds()
    report = subprocess.check_output(
        ["h2load", "--h1", "-c16", f"-n{count}", f"https://127.0.0.1:{proxy.port}/"], text=True)
    assert f" {count} 2xx" in report, report
    return 1e6 * (proxy.cpu_seconds() - before) / count


def in_turns(proxies: list[Proxy], measure: Callable[[Proxy], float],
             turns: int = TURNS) -> list[float]:
    """A shared machine's speed changes within seconds, so each has several short turns."""
    taken = [[measure(proxy) for proxy in proxies] for _ in range(turns)]
    return [mean(own) for own in zip(*taken)]


def microseconds_in_turns(proxies: list[Proxy], path: str = "/", connections: int = 64,
                          turns: int = TURNS) -> list[float]:
    return in_turns(proxies, lambda each: microseconds_per_request(each, path, connections), turns)


def used_connection(port: int) -> socket.socket:
    """One that has carried a request, and so reaches the upstream."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=10)
    connection.sendall(REQUEST)
    answer = b""
    while not answer.endswith(b"hello"):
        part = connection.recv(4096)
        assert part, answer
        answer += part
    return connection


def kib_per_idle_connection(proxy: Proxy, count: int = 5000) -> float:
    used_connection(proxy.port).close()
    before = proxy.resident_kib()
    with ExitStack() as held:
        for _ in range(count):
            held.enter_context(used_connection(proxy.port))
        return (proxy.resident_kib() - before) / count
