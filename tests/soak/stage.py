"""One Squall in front of nginx, a gRPC service, PostgreSQL and Redis."""
import asyncio
import socket
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional
from urllib.parse import urlsplit

import psycopg2

from soak.files import Files
from support import databases, rpc
from support.control import Answer, ask
from support.nginx import Nginx
from support.squall import Server, free_port

DEPENDENCIES = ("plain", "engine", "tcp")  # Of HTTP/1 clients.
PROTOCOLS = ("http2", "grpc", "postgres", "redis")

# A filter that might change the body makes nginx drop the length, though this one never matches.
NGINX_CONFIG = """
access_log off;
add_header Echo $request_uri always;
location /chunked/ {
    alias www/sized/;
    sub_filter_types *;
    sub_filter "no file holds this text, since each is random" "";
}
location /uploads/ {
    dav_methods PUT;
    client_max_body_size 0;
}
"""


@dataclass
class Stage:
    nginx: Nginx
    squall: Server
    files: Files
    service: Optional[rpc.Service]

    @property
    def uploads(self) -> Path:
        return self.nginx.root / "uploads"

    def address(self, dependency: str) -> tuple[str, int]:
        url = urlsplit(self.squall.urls[dependency])
        return url.hostname, url.port

    async def control(self, method: str, path: str, body: Optional[dict] = None) -> Answer:
        answer = await asyncio.to_thread(ask, self.squall.admin, method, path, body)
        assert answer.status < 300, f"{method} {path} {body}: {answer.text}"
        return answer

    async def restart_nginx(self, how: int, seconds_down: float = 0) -> None:
        await asyncio.to_thread(self.nginx.stop, how)
        for partial_upload in (self.nginx.prefix / "temp").iterdir():
            partial_upload.unlink()
        await asyncio.sleep(seconds_down)
        await asyncio.to_thread(self.nginx.start)


def reserve(port: int) -> socket.socket:
    """Keeps the port from being given to another program while nginx is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    return holder


@contextmanager
def postgres_with_table() -> Iterator[str]:
    with databases.postgres() as port:
        with closing(psycopg2.connect(host="127.0.0.1", port=port, user="postgres")) as connection:
            connection.cursor().execute(
                "CREATE UNLOGGED TABLE counts (key bigint PRIMARY KEY, writes int)")
            connection.commit()
        yield port


@contextmanager
def staged(program: str, files: Files, connections: int,
           with_protocols: bool = True) -> Iterator[Stage]:
    with ExitStack() as stack:
        http2_port = free_port()
        stack.enter_context(reserve(http2_port))
        nginx = Nginx(f"listen 127.0.0.1:{http2_port} http2; {NGINX_CONFIG}",
                      connections=connections + 1000)
        stack.enter_context(reserve(nginx.port))
        stack.enter_context(nginx)
        files.write(nginx.root / "sized")
        settings, service = {"address": nginx.address}, None
        if with_protocols:
            service = stack.enter_context(closing(rpc.Service()))
            settings.update(
                http2=f"h2c://127.0.0.1:{http2_port}", grpc=service.url,
                postgres=f"postgres://127.0.0.1:{stack.enter_context(postgres_with_table())}",
                redis=f"redis://127.0.0.1:{stack.enter_context(databases.redis())}")
        flags = [word for setting in settings.items() for word in ("--set", "=".join(setting))]
        squall = Server(nginx.prefix, [Path(__file__).with_name("proxy.lua"), *flags], program)
        stack.callback(squall.kill)
        squall.await_ready()
        stage = Stage(nginx, squall, files, service)
        stage.uploads.mkdir()
        yield stage
