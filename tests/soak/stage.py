"""One Squall in front of one nginx."""
import asyncio
import socket
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional
from urllib.parse import urlsplit

from soak.files import Files
from support.control import Answer, ask
from support.nginx import Nginx
from support.squall import Server

DEPENDENCIES = ("plain", "engine", "tcp")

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
def staged(program: str, files: Files, connections: int) -> Iterator[Stage]:
    with ExitStack() as stack:
        nginx = Nginx(NGINX_CONFIG, connections=connections + 1000)
        stack.enter_context(reserve(nginx.port))
        stack.enter_context(nginx)
        files.write(nginx.root / "sized")
        script = Path(__file__).with_name("proxy.lua")
        squall = Server(nginx.prefix, [script, "--set", f"address={nginx.address}"], program)
        stack.callback(squall.kill)
        squall.await_ready()
        stage = Stage(nginx, squall, files)
        stage.uploads.mkdir()
        yield stage
