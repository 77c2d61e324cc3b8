"""What it costs to replay a million lines of an access log."""
import gzip
import io
import json
import random
import tempfile
from datetime import datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import Callable, Iterator

from bench.generators import Cost, timed
from support.log_lines import iso, istio
from support.squall import SQUALL

LINES = 1_000_000
START = datetime(2026, 3, 10, tzinfo=timezone.utc)


def istio_json(at: datetime, status: int, ms: int, host: str) -> str:
    return json.dumps({
        "start_time": iso(at), "method": "GET", "path": "/pay?id=1", "protocol": "HTTP/1.1",
        "response_code": status, "response_flags": "-", "response_code_details": "via_upstream",
        "connection_termination_details": None, "upstream_transport_failure_reason": None,
        "bytes_received": 0, "bytes_sent": 91, "duration": ms, "upstream_service_time": "3",
        "x_forwarded_for": None, "user_agent": "Java/21.0.2 (Linux; amd64)",
        "request_id": "0b7e6f1c-52d4-4c39-9d0a-3f4e8a61c2b7", "authority": "payments",
        "upstream_host": host, "upstream_cluster": "outbound|80||payments",
        "upstream_local_address": "10.0.0.1:51112", "downstream_local_address": "10.96.0.9:80",
        "downstream_remote_address": "10.0.0.1:40012", "requested_server_name": None,
        "route_name": "default"}, separators=(",", ":"))


def lines_of(line: Callable[..., str]) -> Iterator[str]:
    """Fifty calls a second, in the order of their ends, with 1% errors and an outage each hour."""
    chance = random.Random(1)
    for i in range(LINES):
        ms = int(chance.lognormvariate(3.4, 1))
        fails = chance.random() < 0.01 or 90000 <= i % 180000 < 96000
        yield line(START + timedelta(milliseconds=20 * i - ms), 503 if fails else 200, ms,
                   f"10.0.0.{i % 8}:80") + "\n"


FORMATS: dict[str, Callable[..., str]] = {"text": istio, "JSON": istio_json}


@cache
def log_of(format_name: str) -> bytes:
    """Making one takes longer than replaying it, so every round has the same."""
    packed = io.BytesIO()
    with gzip.open(packed, "wt", compresslevel=1) as file:
        file.writelines(lines_of(FORMATS[format_name]))
    return packed.getvalue()


def replay(format_name: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        log, config = Path(folder, "access.log.gz"), Path(folder, "breaker.json")
        config.write_text('{"like": "resilience4j"}')
        log.write_bytes(log_of(format_name))
        result, *cost = timed(SQUALL, "replay", log, "--config", config, "--quiet", "--json", "-")
    assert result["summary"]["calls"] == LINES and result["summary"]["opens"], result["summary"]
    return Cost(LINES, *cost)
