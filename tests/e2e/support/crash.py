"""Kills Squall at random moments under load, and then checks every promise that it had made.

Its upstream goes down in one round and comes back in the next, so the kills fall among direct
writes, writes being queued, and deliveries. Every third write is made in HTTP/2.
"""
import argparse
import http.client
import itertools
import random
import socket
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from h2.events import ResponseReceived

from support.http2 import Peer
from support.ledger import Ledger
from support.squall import SQUALL, Server, wait_until
from support.store import Answer, await_settled, call, script_for

WRITERS = 8
BREACHES = ("lost", "forgotten", "altered", "under two keys", "out of order")


def post_in_http2(server, target, body, headers):
    with closing(socket.create_connection((server.host, server.port))) as connection:
        peer = Peer(connection, is_client=True)
        stream = peer.request(target, "POST", [(name.lower(), value)
                                               for name, value in headers.items()], end=False)
        peer.send_data(stream, body.encode(), end_stream=True)
        fields = http.client.HTTPMessage()
        try:
            for name, value in peer.take(ResponseReceived, stream).headers:
                fields[name.lstrip(":")] = value
            return Answer(int(fields["status"]), fields, peer.body(stream).decode())
        except AssertionError as error:
            raise ConnectionError from error


@dataclass
class Write:
    target: str
    key: str | None
    is_http2: bool
    sent_at: float = field(default_factory=time.monotonic)
    answered_at: float | None = None
    answer: Answer | None = None

    @property
    def body(self):
        return f"pay {self.target} " * 20

    @property
    def status(self):
        return self.answer and self.answer.status

    def send(self, server):
        headers = {"Idempotency-Key": self.key} if self.key else {}
        if self.is_http2:
            return post_in_http2(server, self.target, self.body, headers)
        return call(server, "POST", self.target, self.body, headers)


class CrashProof:
    def __init__(self, folder, ledger, store):
        self.folder, self.ledger = folder, ledger
        self.writes, self.numbers, self.counts = [], itertools.count(), Counter()
        (folder / "crash.lua").write_text(
            script_for(ledger.url, store, keys='lease = "200ms"', queue="limit = 1000000"))

    def launch(self):
        return Server(self.folder, ["crash.lua"], SQUALL)

    def new_writes(self):
        """One in four has no key."""
        while True:
            number = next(self.numbers)
            write = Write(f"/{number}", f"key-{number}" if number % 4 else None, number % 3 == 0)
            self.writes.append(write)
            yield write

    def write_until_cut_off(self, server, unanswered):
        """As a good client does, it starts by repeating the write that it got no answer to."""
        for write in itertools.chain(unanswered, self.new_writes()):
            try:
                write.answer = write.send(server)
            except (OSError, http.client.HTTPException):
                return [write] if write.key else []
            write.answered_at = time.monotonic()
            time.sleep(0.005)

    def let_some_through(self, status):
        start = len(self.writes)
        wait_until(lambda: any(write.status == status for write in self.writes[start:]),
                   f"a write to get {status}")
        time.sleep(random.uniform(0, 0.25))

    def kill_at_start(self):
        server = self.launch()
        time.sleep(random.uniform(0, 0.03))
        server.kill()
        self.counts["kills at start"] += 1

    def kill_under_load(self, unanswered):
        """Takes and returns each writer's unanswered write."""
        was_up = self.ledger.process is not None
        server = self.launch()
        with ThreadPoolExecutor(WRITERS) as pool:
            try:
                server.await_ready()
                writers = [pool.submit(self.write_until_cut_off, server, own) for own in unanswered]
                self.let_some_through(201 if was_up else 202)
                (self.ledger.stop if was_up else self.ledger.start)()
                self.let_some_through(202 if was_up else 201)
                assert server.process.poll() is None, server.output()
            finally:
                server.kill()
        self.counts["kills under load"] += 1
        return [writer.result() for writer in writers]

    def read_arrivals(self):
        """A kill can fall between a request's head and its body. nginx refuses it with 400."""
        arrivals = defaultdict(list)
        for position, entry in enumerate(self.ledger.log()):
            if entry["status"] == 400:
                self.counts["cut short"] += 1
            else:
                arrivals[entry["target"]].append({**entry, "position": position})
        return arrivals

    def check_arrivals(self, acknowledged, arrivals):
        for write in acknowledged:
            self.counts["lost"] += not arrivals[write.target]
        for write in self.writes:
            own = arrivals[write.target]
            keys = {entry["key"] for entry in own} | ({write.key} if write.key else set())
            self.counts["repeat deliveries"] += len(own[1:])
            self.counts["under two keys"] += len(keys) > 1 or (len(own) > 1 and "" in keys)
            # A 400 that Squall lived to relay is no kill's doing.
            self.counts["altered"] += (write.status == 400
                                       or any(entry["body"] != write.body for entry in own))

    def check_order(self, queued, arrivals):
        """No write may be delivered after one that was made when it already had its receipt."""
        latest_sent_at = 0
        for write in sorted((write for write in queued if arrivals[write.target]),
                            key=lambda write: arrivals[write.target][-1]["position"]):
            self.counts["out of order"] += write.answered_at < latest_sent_at
            latest_sent_at = max(latest_sent_at, write.sent_at)

    def check_answers(self, server, acknowledged, arrivals):
        for write in (write for write in acknowledged if write.key):
            repeat = write.send(server)
            real = ([write.answer.body] if write.status == 201
                    else [entry["id"] for entry in arrivals[write.target]])
            self.counts["answers checked"] += 1
            self.counts["forgotten"] += not (repeat.is_replay and repeat.body in real)

    def check(self, server):
        acknowledged = [write for write in self.writes if write.status in (201, 202)]
        queued = [write for write in acknowledged if write.status == 202]
        self.counts.update({"writes": len(self.writes), "acknowledged": len(acknowledged),
                            "queued": len(queued),
                            "queued in HTTP/2": sum(write.is_http2 for write in queued)})
        self.ledger.start()
        for write in queued:
            await_settled(server, write.answer.headers["Location"])
        self.ledger.stop()
        arrivals = self.read_arrivals()
        self.check_arrivals(acknowledged, arrivals)
        self.check_order(queued, arrivals)
        self.check_answers(server, acknowledged, arrivals)

    def run(self, rounds):
        unanswered = [[]] * WRITERS
        for number in range(rounds):
            if number % 5 == 0:
                self.kill_at_start()
            unanswered = self.kill_under_load(unanswered)
        server = self.launch()
        try:
            server.await_ready()
            self.check(server)
        finally:
            server.close()
        return self.counts


def prove(rounds, store="sqlite:store.db"):
    """Returns the counts, among which are those that BREACHES names."""
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
        return CrashProof(Path(folder), ledger, store).run(rounds)


def main():
    parser = argparse.ArgumentParser(prog="scripts/crash-test", description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=60)
    parser.add_argument("--store", default="sqlite:store.db", help='try "memory" to see it fail')
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("there must be at least one round")
    counts = prove(options.rounds, options.store)
    for name in [*(name for name in counts if name not in BREACHES), *BREACHES]:
        print(f"{counts[name]:8} {name}")
    return any(counts[name] for name in BREACHES)


if __name__ == "__main__":
    sys.exit(main())
