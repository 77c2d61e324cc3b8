"""A real nginx that logs every request in full, and can go down and come back on its port."""
import json
import signal
import socket
import subprocess
from contextlib import contextmanager

from support.nginx import NGINX
from support.squall import wait_until

# nginx reads a body, and so can log it, only if it passes the request on: here, to itself.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 1000; }
http {
    log_format fields escape=json
        '{"id": "$request_id", "method": "$request_method", "target": "$request_uri",'
        ' "key": "$http_idempotency_key", "user": "$http_authorization", "body": "$request_body",'
        ' "status": $status}';
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    access_log off;
    # Once told to stop, nginx would linger on a request that it has answered, and never log it.
    lingering_close off;
    server {
        listen 127.0.0.1:%(port)d backlog=1000;
        access_log access.log fields;
        location / {
            proxy_set_header Id $request_id;
            proxy_pass http://unix:inner.sock;
        }
    }
    server {
        listen unix:inner.sock backlog=1000;
        if ($request_method = GET) { return 200 $http_id; }
        return 201 $http_id;
    }
}
"""


class Ledger:
    """Runs within `with`. Each answer's body is the `id` of its request in the log."""

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        # This keeps the port from other programs while nginx is down.
        self.holder = socket.socket()
        self.holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.holder.bind(("127.0.0.1", 0))
        self.port = self.holder.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        (self.folder / "nginx.conf").write_text(CONFIG % vars(self))
        self.process = None
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.holder.close()

    def start(self):
        if self.process:
            return
        self.process = subprocess.Popen(
            [NGINX, "-p", self.folder, "-c", "nginx.conf", "-e", "error.log"], cwd=self.folder)
        pid_file = self.folder / "nginx.pid"
        wait_until(lambda: pid_file.exists() or self.process.poll() is not None, "nginx")
        assert self.process.poll() is None, (self.folder / "error.log").read_text()

    def stop(self):
        """It ends between events, so every request that it answered is in the log."""
        while self.process:
            # nginx misses a signal that comes just before it waits for events.
            self.process.terminate()
            try:
                self.process.wait(0.2)
                self.process = None
            except subprocess.TimeoutExpired:
                pass

    @contextmanager
    def paused(self):
        """Meanwhile, requests wait for their answers."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def log(self, at_least=0):
        """A line is written just after its answer is sent, so this waits for `at_least` lines."""
        def lines():
            return (self.folder / "access.log").read_text().split("\n")[:-1]

        wait_until(lambda: len(lines()) >= at_least, f"{at_least} lines in nginx's log")
        return [json.loads(line) for line in lines()]

    def targets(self):
        """Stops it, so that the log is complete, and returns what was asked for."""
        self.stop()
        return [entry["target"] for entry in self.log()]
