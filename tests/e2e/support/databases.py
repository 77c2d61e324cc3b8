"""A real PostgreSQL and a real Redis, each on a free loopback port."""
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob

from .squall import NOT_AS_ROOT, free_port, wait_until

# Debian keeps the server's programs off the PATH.
POSTGRES_PATH = os.pathsep.join([*glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])


def postgres_program(name):
    return shutil.which(name, path=POSTGRES_PATH) or name


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


@contextmanager
def running(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                          **options) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_ready(), command[0], limit=60)
            assert process.poll() is None, f"{command[0]} did not start"
            yield
        finally:
            # For PostgreSQL this is the signal that does not wait for its clients.
            process.send_signal(2)


@contextmanager
def postgres():
    """Yields its port. The user and the database are `postgres`."""
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        # It refuses to run as root.
        if NOT_AS_ROOT:
            shutil.chown(folder, "nobody")
        subprocess.run([*NOT_AS_ROOT, postgres_program("initdb"), "-D", "data", "-U", "postgres",
                        "-A", "trust", "--no-sync", "--no-locale"],
                       check=True, capture_output=True, cwd=folder)
        command = [*NOT_AS_ROOT, postgres_program("postgres"), "-D", "data", "-F", "-h",
                   "127.0.0.1", "-p", port, "-k", ""]
        with running(command, lambda: succeeds(postgres_program("pg_isready"), "-h", "127.0.0.1",
                                               "-p", port, "-U", "postgres"), cwd=folder):
            yield port


@contextmanager
def redis(*options, port=None):
    """Yields its port."""
    port = port or str(free_port())
    with running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options],
                 lambda: succeeds("redis-cli", "-p", port, "ping")):
        yield port
