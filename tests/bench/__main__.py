"""Takes the measurements in turns, so that each ratio is of two that met the same noise."""
import argparse
import os
import resource
import sys
from collections import defaultdict
from statistics import median
from typing import Callable, Iterator, Optional

from bench import databases, generators, interception, logs, multiplexing, stage
from bench.delays import latencies_ms
from bench.relaying import (in_turns, kib_per_idle_connection, microseconds_in_turns,
                            microseconds_over_tls)
from support.nginx import Nginx
from support.squall import SQUALL

# A title, a value, and the most that the median may be.
Rows = Iterator[tuple[str, float, Optional[float]]]


def http_rows(upstream: Nginx) -> Rows:
    with (stage.haproxy(upstream, "http") as haproxy, stage.squall(upstream, "http") as plain,
          stage.squall(upstream, "http", engine=True) as engine, stage.nginx(upstream) as nginx):
        yardstick, *others = microseconds_in_turns([haproxy, plain, engine, nginx])
    yield "HTTP: HAProxy, us a request", yardstick, None
    for title, own, target in zip(("Squall", "the whole engine", "nginx"), others,
                                  (0.85, 1.2, None)):
        yield f"  {title}, of that", own / yardstick, target


def tls_rows(_: Nginx) -> Rows:
    with (stage.tls_backend() as (upstream, identity),
          stage.haproxy(upstream, "http", f"ssl crt {identity}", "ssl verify none") as haproxy,
          stage.squall(upstream, "https", identity=identity) as squall,
          stage.squall(upstream, "https", identity=identity, engine=True) as engine):
        yardstick, own, hopping = in_turns([haproxy, squall, engine], microseconds_over_tls)
    yield "TLS: HAProxy, us a request", yardstick, None
    yield "  Squall, of that", own / yardstick, 1
    yield "  the engine under a tls fault, of that", hopping / yardstick, None


def http2_rows(_: Nginx) -> Rows:
    with stage.backend("http2") as upstream:
        for streams in (16, 1):
            with (stage.haproxy(upstream, "http", "proto h2", "proto h2") as haproxy,
                  stage.squall(upstream, "h2c") as squall):
                yardstick, own = multiplexing.microseconds_in_turns([haproxy, squall], streams)
            yield f"HTTP/2, {streams} at a time: HAProxy, us a request", yardstick, None
            yield f"  Squall, of that ({streams} at a time)", own / yardstick, 1


def grpc_rows(_: Nginx) -> Rows:
    with (stage.grpc_backend() as upstream,
          stage.haproxy(upstream, "http", "proto h2", "proto h2") as haproxy,
          stage.squall(upstream, "grpc") as squall):
        yardstick, own = multiplexing.microseconds_in_turns(
            [haproxy, squall], 16, stage.GRPC_METHOD, multiplexing.grpc_flags(upstream))
    yield "gRPC: HAProxy, us a call", yardstick, None
    yield "  Squall, of that", own / yardstick, 1


def stalled_rows(_: Nginx) -> Rows:
    with stage.backend("http2") as upstream:
        for title, engine in (("1,000 stalled streams", False), ("  through the engine", True)):
            with stage.squall(upstream, "h2c", engine=engine) as squall:
                yield f"{title}, MiB", multiplexing.mib_when_stalled(squall), 100


def tcp_rows(upstream: Nginx) -> Rows:
    for title, path, connections, target in (("small messages", "/", 64, 0.99),
                                             ("1 MiB bodies", "/large", 8, 0.44)):
        with stage.haproxy(upstream, "tcp") as haproxy, stage.squall(upstream, "tcp") as squall:
            yardstick, own = microseconds_in_turns([haproxy, squall], path, connections)
        yield f"TCP, {title}: HAProxy, us each", yardstick, None
        yield f"  Squall, of that ({title})", own / yardstick, target
    with stage.haproxy(upstream, "tcp") as proxy:
        yield "An idle TCP connection: HAProxy, KiB", kib_per_idle_connection(proxy), None
    with stage.squall(upstream, "tcp") as proxy:
        yield "  Squall, KiB", kib_per_idle_connection(proxy), 2.5


def postgres_rows(_: Nginx) -> Rows:
    modes = ("simple", "extended", "prepared")
    for mode, (raw, own) in zip(modes, databases.pgbench_microseconds(modes)):
        yield f"pgbench, {mode}: tcp://, us a statement", raw, None
        yield f"  postgres://, of that ({mode})", own / raw, 1.3


def redis_rows(_: Nginx) -> Rows:
    for pipeline in (1, 16):
        raw, own = databases.redis_microseconds(pipeline)
        yield f"redis-benchmark -P {pipeline}: tcp://, us a command", raw, None
        yield f"  redis://, of that (-P {pipeline})", own / raw, 1.3


def delay_rows(upstream: Nginx) -> Rows:
    direct = median(latencies_ms(upstream.port))
    with stage.squall(upstream, "http") as proxy:
        added = median(latencies_ms(proxy.port)) - direct
    yield "Delays: what Squall adds with none, us", 1000 * added, None
    early = 0
    for delay in (1, 10, 100):
        with stage.squall(upstream, "http", delay=delay) as proxy:
            latencies = latencies_ms(proxy.port)
        early += sum(each < delay for each in latencies)
        yield f"  error at {delay} ms, of that", (median(latencies) - delay - direct) / added, 1.25
    assert not early, f"{early} answers came early"
    yield "  answers that came early", early, 0


def load_rows(upstream: Nginx) -> Rows:
    k6, own = generators.k6_load(upstream, 4000), generators.squall_load(upstream, 4000)
    yield "Load at 4,000 a second: k6, us a request", k6.microseconds, None
    yield "  dep:load, of that", own.microseconds / k6.microseconds, 0.3
    hopping = generators.squall_load(upstream, 4000, takes_socket=True)
    yield "  dep:load under a tls fault, of that", hopping.microseconds / k6.microseconds, None
    fast = generators.squall_load(upstream, 20000)
    yield "  dep:load at 20,000 a second, of that", fast.microseconds / k6.microseconds, 0.3
    yield "  fell behind at 20,000 a second (1 is yes)", not fast.is_on_schedule, 0


def sim_rows(upstream: Nginx) -> Rows:
    with stage.haproxy(upstream, "http") as haproxy:
        before, = microseconds_in_turns([haproxy], turns=2)
        hour, tenth = generators.simulate(1000, "1h"), generators.simulate(1000, "6m")
        after, = microseconds_in_turns([haproxy], turns=2)
    yield "Simulation: an hour at 1,000 a second, s", hour.cpu_seconds, None
    yield "  a request, of HAProxy's", hour.microseconds / ((before + after) / 2), 0.05
    yield "  of six minutes", hour.cpu_seconds / tenth.cpu_seconds, 11
    yield "  peak MiB", hour.peak_mib, None


def tune_rows(_: Nginx) -> Rows:
    own = generators.tune_seconds(SQUALL)
    yield "tune application.yml --rate 50, s", own, None
    if "SQUALL_BASELINE" in os.environ:
        yield "  of the baseline's", own / generators.baseline_tune_seconds(), 0.4
    else:
        print("tune is not judged, since SQUALL_BASELINE is not set", file=sys.stderr)


def interception_rows(upstream: Nginx) -> Rows:
    direct, taken = (interception.connect_microseconds(upstream.port, way) for way in (False, True))
    yield "Interception: a direct connect, us", direct, None
    yield "  added by squall exec, us", taken - direct, 200
    direct, taken = (interception.start_milliseconds(way) for way in (False, True))
    yield "  added to a program's start, ms", taken - direct, 50


def log_rows(_: Nginx) -> Rows:
    for title in logs.FORMATS:
        cost = logs.replay(title)
        yield f"Replay: a million lines of Istio's {title}, s", cost.cpu_seconds, 5
        yield f"  peak MiB ({title})", cost.peak_mib, 100


GROUPS: dict[str, Callable[[Nginx], Rows]] = {
    "http": http_rows, "tls": tls_rows, "http2": http2_rows, "grpc": grpc_rows,
    "stalled": stalled_rows, "tcp": tcp_rows, "postgres": postgres_rows, "redis": redis_rows,
    "delays": delay_rows, "load": load_rows, "sim": sim_rows, "tune": tune_rows,
    "exec": interception_rows, "replay": log_rows,
}


def read_arguments() -> tuple[int, list[str]]:
    parser = argparse.ArgumentParser("scripts/bench", "%(prog)s [ROUNDS] [GROUP...]")
    parser.add_argument("words", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    words = parser.parse_args().words
    rounds = int(words.pop(0)) if words and words[0].isdecimal() else 5
    if not rounds or not set(words) <= set(GROUPS):
        parser.error(f"ROUNDS is at least 1, and the groups are {', '.join(GROUPS)}")
    return rounds, list(dict.fromkeys(words or GROUPS))


def main() -> None:
    rounds, groups = read_arguments()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    rows = defaultdict(list)
    with stage.backend() as upstream:
        for number in range(1, rounds + 1):
            for group in groups:
                print(f"round {number} of {rounds}: {group}", file=sys.stderr)
                for title, value, target in GROUPS[group](upstream):
                    rows[group, title, target].append(float(value))

    print(f"Medians for {SQUALL}, with the range:")
    for (_, title, target), values in rows.items():
        verdict = "" if target is None else (
            f"at most {target:.3g}: {'met' if median(values) <= target else 'MISSED'}")
        spread = f"({min(values):.4g} to {max(values):.4g})"
        print(f"{title:<46} {median(values):8.4g}  {spread:<22} {verdict}".rstrip())
    if "sim" in groups:
        day = generators.simulate(100, "24h")
        print(f"A day at 100 a second: {day.cpu_seconds:.1f} s, and at most {day.peak_mib:.0f} MiB")


main()
