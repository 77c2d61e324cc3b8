"""Steady traffic from outside."""
import http.client
import threading
import time
from contextlib import closing
from urllib.parse import urlsplit

from .squall import wait_until


class Traffic:
    """Within `with`, sends a GET about every 10 ms, for at most a minute.

    `results` has the wall time at which each began, and its status or its exception.
    """

    def __init__(self, url):
        self.address = urlsplit(url).netloc
        self.results = []
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.send)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()

    def send(self):
        deadline = time.monotonic() + 60
        while not self.done.wait(0.01) and time.monotonic() < deadline:
            began = time.time()
            with closing(http.client.HTTPConnection(self.address, timeout=10)) as connection:
                try:
                    connection.request("GET", "/")
                    self.results.append((began, connection.getresponse().status))
                except (OSError, http.client.HTTPException) as error:
                    self.results.append((began, error))

    def since(self, moment, count=20):
        """The distinct results of the requests that began after it, once there are enough."""
        def later():
            return [status for began, status in self.results if began > moment]

        wait_until(lambda: len(later()) >= count, f"{count} requests")
        return set(later())
