"""Squall's own lookups of real names, which must go the same way with every version of c-ares."""
import os
import re
import resource
import socketserver
import struct
import subprocess
import threading
import time

from support.control import descriptors
from support.curl import curl
from support.dns import A, NOERROR, NXDOMAIN
from support.origin import Handler, origin
from support.squall import SQUALL, SquallTest, wait_until

HOUR = 3600


class NameServer(socketserver.BaseRequestHandler):
    """Gives 127.0.0.1 for the server's `names`, each after its delay, and for an hour."""

    def handle(self):
        packet, port = self.request
        labels, at = [], 12
        while packet[at]:
            labels.append(packet[at + 1:at + 1 + packet[at]].decode())
            at += 1 + packet[at]
        name, is_a = ".".join(labels), int.from_bytes(packet[at + 1:at + 3], "big") == A
        if is_a:
            self.server.asked.append(name)
        if name in self.server.lost:
            return
        is_known = name in self.server.names
        time.sleep(self.server.names.get(name, 0))
        flags, count = 0x8180 | (NOERROR if is_known else NXDOMAIN), int(is_known and is_a)
        record = struct.pack("!3HIH4B", 0xc00c, A, 1, HOUR, 4, 127, 0, 0, 1)
        port.sendto(packet[:2] + struct.pack("!5H", flags, 1, count, 0, 0) + packet[12:at + 5]
                    + record * count, self.client_address)


class Hello(Handler):
    def do_GET(self):
        self.reply(200)


class Lookups(SquallTest):
    def start(self, names, program=SQUALL):
        """Starts a forward proxy, which asks only a NameServer."""
        self.origin = self.enterContext(origin(Hello))
        self.dns = self.enterContext(socketserver.ThreadingUDPServer(("127.0.0.1", 0), NameServer))
        self.dns.names, self.dns.lost, self.dns.asked = names, set(), []
        threading.Thread(target=self.dns.serve_forever, args=[0.01]).start()
        self.addCleanup(self.dns.shutdown)
        self.proxy = self.serve("--forward", "127.0.0.1:0", "--dns-forward",
                                "%s:%d" % self.dns.server_address, program=program,
                                env={**os.environ, "RES_OPTIONS": "ndots:1"})
        self.port = re.search(r"(?m)^forward proxy: \S+:(\d+)$", self.proxy.output())[1]

    def status_of(self, name, *options):
        return curl(f"http://{name}:{self.origin.server_port}", "--noproxy", "", "--proxy",
                    f"http://127.0.0.1:{self.port}", *options).status

    def test_a_server_that_turns_slow_is_asked_once_and_waited_for(self):
        self.start({"a.test": 0, "b.test": 0, "c.test": 0, "slow.test": 2.2})
        self.assertEqual([self.status_of(name) for name in self.dns.names], [200] * 4)
        self.assertEqual(self.dns.asked, list(self.dns.names))

    def test_so_is_one_that_has_been_quick_to_deny_the_search_domains(self):
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            self.skipTest("a resolv.conf of its own needs a user namespace")
        self.write("resolv.conf", "nameserver 127.0.0.1\nsearch a.test b.test c.test\n")
        program = self.folder / self.write("squall", f"""
            #!/bin/sh
            exec unshare -rm sh -c 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"' \\
                sh "{SQUALL}" "$@"
        """)
        program.chmod(0o755)
        self.start({"slow.c.test": 1}, program)
        self.assertEqual(self.status_of("slow"), 200)
        self.assertEqual(self.dns.asked, ["slow.a.test", "slow.b.test", "slow.c.test"])

    def test_no_answer_is_kept_for_its_time_to_live(self):
        self.start({"a.test": 0})
        self.assertEqual(self.status_of("a.test"), 200)
        self.dns.names.clear()
        wait_until(lambda: self.status_of("a.test") == 502, "the name to be gone")

    def test_a_lost_query_is_sent_again_and_holds_up_no_other(self):
        self.start({"a.test": 0, "lost.test": 0})
        self.dns.lost.add("lost.test")
        statuses = []
        caller = threading.Thread(target=lambda: statuses.append(self.status_of("lost.test")))
        caller.start()
        wait_until(lambda: self.dns.asked, "the query")
        self.assertEqual((self.status_of("a.test"), statuses), (200, []))
        self.dns.lost.clear()
        caller.join()
        self.assertEqual((statuses, self.dns.asked), ([200], ["lost.test", "a.test", "lost.test"]))

    def test_no_socket_outlasts_the_lookups(self):
        self.start({})
        baseline = descriptors(self.proxy)
        self.dns.lost.add("lost.test")
        self.assertEqual(self.status_of("missing.test"), 502)
        self.assertEqual(self.status_of("lost.test", "--max-time", "0.3"), 0)
        wait_until(lambda: descriptors(self.proxy) == baseline, "the sockets to be closed")

    def test_a_lookup_with_no_descriptor_is_blamed_on_squall(self):
        self.start({"a.test": 0})
        room_for_the_caller = descriptors(self.proxy) + 1
        resource.prlimit(self.proxy.process.pid, resource.RLIMIT_NOFILE, (room_for_the_caller,) * 2)
        self.assertEqual((self.status_of("a.test"), self.dns.asked), (502, []))
        self.proxy.await_output("ran out of file descriptors")
