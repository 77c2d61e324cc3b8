"""Latencies as a caller sees them, at 5,000 requests a second over 1,000 connections."""
import select
import socket
from collections import deque
from contextlib import ExitStack
from time import perf_counter

from bench.relaying import REQUEST

RATE, CONNECTIONS, SECONDS = 5000, 1000, 3


def latencies_ms(port: int) -> list[float]:
    """Those of the first second are left out, since the proxy's pool is then still growing."""
    with select.epoll() as poller, ExitStack() as held:
        opened = [held.enter_context(socket.create_connection(("127.0.0.1", port)))
                  for _ in range(CONNECTIONS)]
        sockets = {each.fileno(): each for each in opened}
        for number in sockets:
            poller.register(number, select.EPOLLIN)
        idle, sent_at, latencies = deque(sockets), {}, []
        start, sent, total = perf_counter(), 0, RATE * SECONDS
        while len(latencies) < total:
            assert perf_counter() < start + SECONDS + 10, "answers are missing"
            wait = start + sent / RATE - perf_counter() if idle and sent < total else 1
            if wait <= 0:
                number = idle.popleft()
                sent_at[number], sent = perf_counter(), sent + 1
                sockets[number].send(REQUEST)
            else:
                # epoll's own timeout is in whole milliseconds.
                select.select([poller], [], [], wait)
            for number, _ in poller.poll(0):
                part = sockets[number].recv(4096)
                assert part, "a connection was closed"
                if part.endswith(b"hello"):
                    latencies.append(1000 * (perf_counter() - sent_at[number]))
                    idle.append(number)
    return latencies[RATE:]
