"""The short form of scripts/crash-test."""
import socket
import tempfile
import unittest
from pathlib import Path

from support.crash import BREACHES, CrashProof, prove
from support.ledger import Ledger
from support.wire import request


class CrashTest(unittest.TestCase):
    def test_no_promise_is_broken_by_kill_9(self):
        counts = prove(rounds=6)
        self.assertEqual([name for name in BREACHES if counts[name]], [], counts)
        self.assertGreater(counts["queued in HTTP/2"], 0)
        self.assertGreater(counts["queued"], counts["queued in HTTP/2"])
        self.assertGreater(counts["acknowledged"], counts["queued"])

    def test_the_proof_fails_for_a_store_in_memory(self):
        counts = prove(rounds=1, store="memory")
        self.assertGreater(counts["lost"], 0)
        self.assertGreater(counts["forgotten"], 0)


class JudgementTest(unittest.TestCase):
    def breaches_after(self, *deliveries):
        """Each of `deliveries` turns the request of an acknowledged write into what nginx gets."""
        with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
            proof = CrashProof(Path(folder), ledger, "memory")
            write = next(write for write in proof.new_writes() if write.key)
            whole = request(f"POST {write.target}", f"Idempotency-Key: {write.key}",
                            body=write.body.encode())
            for count, deliver in enumerate(deliveries, 1):
                with socket.create_connection(("127.0.0.1", ledger.port)) as connection:
                    connection.sendall(deliver(whole))
                ledger.log(at_least=count)
            proof.check_arrivals([write], proof.read_arrivals())
        return [name for name in BREACHES if proof.counts[name]]

    def test_a_write_that_is_cut_short_and_then_repeated_breaks_no_promise(self):
        self.assertEqual(self.breaches_after(without_body, bytes), [])

    def test_a_write_that_is_only_cut_short_is_lost(self):
        self.assertEqual(self.breaches_after(without_body), ["lost"])

    def test_a_write_with_another_body_is_altered(self):
        self.assertEqual(self.breaches_after(lambda whole: whole[:-1] + b"!"), ["altered"])


def without_body(whole):
    return whole[:whole.index(b"\r\n\r\n") + 4]
