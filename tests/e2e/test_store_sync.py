"""What kill -9 cannot show: that a write is on the disk before it is acknowledged."""
import re

from support.squall import SQUALL_RELEASE, wait_until
from support.store import StoreTest, call, post, post_all

SYNC = r"f(data)?sync\(\d+<.*-wal>"


class SyncTest(StoreTest):
    def start_traced(self, calls, sync_fault="delay_enter=1"):
        """Starts Squall under strace, on a store that exists already."""
        self.start().stop()
        wrapper = self.folder / self.write("traced", f"""
            #!/bin/sh
            # The leak checker cannot work under a tracer.
            export ASAN_OPTIONS=detect_leaks=0
            exec strace -D -f -y -z -s 5000 -o trace -e trace=fsync,fdatasync{calls} \\
                -e inject=fsync,fdatasync:{sync_fault} "{SQUALL_RELEASE}" "$@"
        """)
        wrapper.chmod(0o700)
        return self.start(program=wrapper)

    def trace(self, server):
        """Stops Squall. Returns (thread, call) for each system call, in the order they ended."""
        server.stop()
        path = self.folder / "trace"
        wait_until(lambda: re.search(rf"^{server.process.pid} +\+\+\+", path.read_text(), re.M),
                   "the end of the trace")
        return [(int(thread), text)
                for thread, text in re.findall(r"^(\d+) +(.*)", path.read_text(), re.M)]

    def assert_synced_before_answer(self, status, stored_text):
        server = self.start_traced(",recvfrom,sendto,pwrite64")
        post(server, "first")
        answer = post(server, "watched")
        self.assertEqual(answer.status, status)
        calls, text = self.trace(server), stored_text(answer)

        def find(pattern, start):
            return next(i for i in range(start, len(calls)) if re.match(pattern, calls[i][1]))

        arrived = find(r"recvfrom\(.*POST /watched", 0)
        written = find(rf"pwrite64\(\d+<.*-wal>.*{text}", arrived)
        synced = find(SYNC, written)
        # Of the hops that an answer takes, only the last has the engine's own headers.
        answered = find(rf"sendto.*HTTP/1.1 {status}.*Squall-Outcome", arrived)
        self.assertLess(synced, answered)
        self.assertNotEqual(calls[synced][0], calls[answered][0], "the loop's thread synced")

    def test_an_answer_is_synced_before_it_is_sent(self):
        self.assert_synced_before_answer(201, lambda answer: answer.body)

    def test_a_queued_write_is_synced_before_its_202(self):
        self.ledger.stop()
        self.assert_synced_before_answer(202, lambda answer: answer.headers["Location"][-32:])

    def test_concurrent_writes_share_their_syncs(self):
        server = self.start_traced("", "delay_enter=50ms")
        answers = post_all(server, [str(number) for number in range(300)], at_once=100)
        self.assertEqual({answer.status for answer in answers}, {201}, server.output())
        syncs = sum(bool(re.match(SYNC, text)) for _, text in self.trace(server))
        # One at a time they would take 600: one for each claim, and one for each answer.
        self.assertIn(syncs, range(2, 150))

    def test_a_write_whose_sync_fails_is_neither_sent_nor_acknowledged(self):
        server = self.start_traced("", "error=EIO")
        self.assertEqual(post(server, "keyed").status, 503)
        self.assertEqual(self.ledger.targets(), [])
        self.assertEqual(call(server, "POST", "/keyless").status, 503)
