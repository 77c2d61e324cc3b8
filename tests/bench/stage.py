"""The proxies to compare. Each gets one core, and nginx and the clients share another."""
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple, Union

from support.certificates import issue
from support.databases import running
from support.nginx import Nginx
from support.squall import SQUALL, Server, free_port, wait_until

OWN_CORE, OTHER_CORE = sorted(os.sched_getaffinity(0))[:2]
CONNECTIONS = 6000
HAPROXY, NGHTTPD = (shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or name
                    for name in ("haproxy", "nghttpd"))

# nghttpd takes the media type from the extension.
GRPC_METHOD, GRPC_MESSAGE = "/bench.Greeter/Say.grpc", b"\0\0\0\0\5hello"

HAPROXY_CONFIG = """
global
    nbthread 1
    maxconn {connections}
defaults
    mode {mode}
    timeout connect 5s
    timeout client 30s
    timeout server 30s
    {reuse}
listen bench
    bind 127.0.0.1:{port} {front}
    server nginx {upstream} {back}
"""


class Nghttpd(NamedTuple):
    address: str
    prefix: Path


Upstream = Union[Nginx, Nghttpd]


class Proxy(NamedTuple):
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    def resident_kib(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 1024


def pinned(pid: int, port: int) -> Proxy:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {OWN_CORE})
    return Proxy(pid, port)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def backend(flags: str = "", config: str = "") -> Iterator[Nginx]:
    """It answers "hello" at /, and 1 MiB at /large. From now on this process shares its core.

    `flags` are for its `listen`, and `config` for its `server`.
    """
    os.sched_setaffinity(0, {OTHER_CORE})
    config += 'access_log off; sendfile on; location = / { return 200 "hello"; }'
    with Nginx(config, connections=CONNECTIONS, flags=flags) as server:
        (server.root / "large").write_bytes(os.urandom(1 << 20))
        yield server


@contextmanager
def tls_backend() -> Iterator[tuple[Nginx, Path]]:
    """With a file of a certificate and its key, which the proxies serve too."""
    with tempfile.TemporaryDirectory() as folder:
        issue(folder, "bench", "IP:127.0.0.1")
        identity = Path(folder, "bench.pem")
        identity.write_text(identity.read_text() + Path(folder, "bench.key").read_text())
        config = f"""ssl_protocols TLSv1.3;
            ssl_certificate {identity}; ssl_certificate_key {identity};"""
        with backend("ssl", config) as server:
            yield server, identity


@contextmanager
def grpc_backend() -> Iterator[Nghttpd]:
    """It answers GRPC_METHOD. grpcio is too slow to keep a proxy busy."""
    with tempfile.TemporaryDirectory() as folder:
        port, reply, types = free_port(), Path(folder + GRPC_METHOD), Path(folder, "types")
        reply.parent.mkdir()
        reply.write_bytes(GRPC_MESSAGE)
        types.write_text("application/grpc grpc\n")
        with running([NGHTTPD, "--no-tls", "-a", "127.0.0.1", "-d", folder, "--mime-types-file",
                      types, "--trailer", "grpc-status: 0", str(port)], lambda: is_listening(port)):
            yield Nghttpd(f"127.0.0.1:{port}", Path(folder))


@contextmanager
def haproxy(upstream: Upstream, mode: str, front: str = "", back: str = "") -> Iterator[Proxy]:
    """`front` and `back` are options for its `bind` and its `server`."""
    port, config = free_port(), upstream.prefix / "haproxy.cfg"
    config.write_text(HAPROXY_CONFIG.format(
        connections=CONNECTIONS, mode=mode, port=port, upstream=upstream.address, front=front,
        back=back, reuse="http-reuse always" if mode == "http" else ""))
    with subprocess.Popen([HAPROXY, "-db", "-f", config]) as process:
        try:
            wait_until(lambda: is_listening(port), "HAProxy")
            yield pinned(process.pid, port)
        finally:
            process.kill()


@contextmanager
def nginx(upstream: Nginx) -> Iterator[Proxy]:
    pool = f"upstream pool {{ server {upstream.address}; keepalive 64; keepalive_requests 99999; }}"
    config = """access_log off; location / {
        proxy_pass http://pool; proxy_http_version 1.1; proxy_set_header Connection ""; }"""
    with Nginx(config, http=pool) as server:
        yield pinned(server.process.pid, server.port)


@contextmanager
def squall(upstream: Upstream, scheme: str, **params: object) -> Iterator[Proxy]:
    """`params` are those of proxy.lua."""
    arguments: list[object] = [Path(__file__).with_name("proxy.lua")]
    for name, value in {"scheme": scheme, "address": upstream.address, **params}.items():
        arguments += ["--set", f"{name}={str(value).lower() if isinstance(value, bool) else value}"]
    with closing(Server(upstream.prefix, arguments, SQUALL)) as server:
        server.await_ready()
        yield pinned(server.process.pid, server.port)
