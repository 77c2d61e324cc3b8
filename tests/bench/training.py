"""Shows an instrumented build what usual work is, for profile-guided optimisation.

All traffic goes to servers on loopback, and is bounded by its count. The compiler takes for hot
what has most of the counts, so no part may be much larger than the rest.
"""
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Iterator

from support.databases import redis
from support.nginx import Nginx
from support.squall import ROOT, SQUALL, Server

HERE = Path(__file__).parent
PATIENCE_S = 300
HEADERS = ("accept: application/json", "accept-encoding: gzip, deflate",
           "authorization: Bearer 0123456789abcdef0123456789abcdef")
SITE = """access_log off;
    location /items/ { add_header Cache-Control max-age=60; return 200 '{"id": 7}'; }
    location /orders { return 201 "created"; }
    location /chunks { ssi on; ssi_types *; return 200 "a body of no stated length"; }"""


def run(*command: object, statuses: tuple[int, ...] = (0,)) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                          timeout=PATIENCE_S)
    assert done.returncode in statuses, f"{command}\n{done.stdout}{done.stderr}"


@contextmanager
def proxy(folder: Path, scheme: str, address: str, engine: str = "false") -> Iterator[int]:
    arguments = [HERE / "training.lua", "--set", f"scheme={scheme}", "--set", f"address={address}",
                 "--set", f"engine={engine}"]
    with closing(Server(folder, arguments, SQUALL)) as server:
        server.await_ready()
        yield server.port


def send_requests(port: int, upstream: Nginx, *flags: str) -> None:
    url = f"http://127.0.0.1:{port}"
    h2load = ["h2load", "-c16", *flags, *(part for line in HEADERS for part in ("-H", line))]
    run(*h2load, "-n12000", f"{url}/", f"{url}/items/7?full=1", f"{url}/items/8", f"{url}/chunks")
    run(*h2load, "-n2000", "-d", upstream.root / "index.html", f"{url}/orders")
    run(*h2load, "-n64", f"{url}/large")


def train_proxy() -> None:
    for scheme, listen, flag in (("http", "", "--h1"), ("h2c", "http2", "-m4")):
        with Nginx(SITE, flags=listen) as upstream:
            (upstream.root / "large").write_bytes(bytes(1 << 19))
            for kind, engine in ((scheme, "false"), (scheme, "true"), ("tcp", "false")):
                with proxy(upstream.prefix, kind, upstream.address, engine) as port:
                    send_requests(port, upstream, flag)


def train_load_and_sessions() -> None:
    with Nginx(SITE) as upstream, redis() as redis_port:
        # On a busy machine it may miss its schedule, which does no harm here.
        run(SQUALL, "run", HERE / "generate.lua", "--set", "rate=4000", "--set", "length=3s",
            "--upstream", f"api={upstream.url}", statuses=(0, 1, 3))
        with proxy(upstream.prefix, "redis", f"127.0.0.1:{redis_port}") as port:
            for pipeline, count in ((1, 2000), (8, 10000)):
                run("redis-benchmark", "-p", port, "-t", "set,get,incr,hset,lpush,lpop", "-r", 1000,
                    "-P", pipeline, "-n", count)


def train_simulation() -> None:
    run(SQUALL, "sim", ROOT / "scenarios", "--seed", 1, "--jobs", 1)
    run(SQUALL, "sim", HERE / "load.lua", "--seed", 1, "--set", "length=2m")


if __name__ == "__main__":
    train_simulation()
    train_proxy()
    train_load_and_sessions()
