"""Proxies that forward to each other."""
import resource
import socket
from contextlib import ExitStack, closing, suppress

from support.control import ControlTest, descriptors
from support.curl import curl
from support.squall import wait_until

# Squall takes it for a name, and c-ares finds 127.0.0.1 for it with no DNS server to ask.
NAME = "127.0.0.01"


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


class Loops(ControlTest):
    def setUp(self):
        super().setUp()
        with ExitStack() as stack:
            holders = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "abc"]
            self.a, self.b, self.c = (holder.getsockname()[1] for holder in holders)

    def declare(self, name, upstream, listen="127.0.0.1", options=""):
        return (f'local {name} = dependency("{name}", {{ upstream = {upstream}, '
                f'listen = "{listen}:{getattr(self, name)}", {options} }})\n')

    def start(self, *lines):
        self.server = self.serve(self.write("loop.lua", "".join(lines)), preexec_fn=few_descriptors)

    def assert_refused(self, loop, *lines):
        done = self.squall("serve", self.write("loop.lua", "".join(lines)), "--admin", "0",
                           status=2, timeout=20)
        self.assertIn(f"in the loop {loop}", done.stdout + done.stderr)

    def assert_cut(self, port):
        """A raw connection ends, and leaves nothing open."""
        before = descriptors(self.server)
        # The reset may come before `connect` has returned.
        with suppress(ConnectionResetError), closing(self.connect(f"127.0.0.1:{port}")) as caller:
            self.assertEqual(caller.read(), b"")
        self.server.await_output("leads back to the proxy itself")
        wait_until(lambda: descriptors(self.server) <= before + 1, "the sockets to close")
        self.assertNotIn("descriptors", self.server.output())

    def test_a_loop_is_refused_however_it_is_spelt(self):
        for scheme, host, listen in (
            ("http", "127.0.0.1", "127.0.0.1"), ("tcp", "localhost", "127.0.0.1"),
            ("http", "0.0.0.0", "127.0.0.1"), ("tcp", "[::ffff:127.0.0.1]", "127.0.0.1"),
            ("http", "127.0.0.2", "0.0.0.0"),
        ):
            with self.subTest(host):
                self.assert_refused("b -> a -> b",
                                    self.declare("a", f'"{scheme}://{host}:{self.b}"', listen),
                                    self.declare("b", f'"{scheme}://{host}:{self.a}"', listen))

    def test_a_loop_through_a_layer_or_an_alternate_is_refused(self):
        start = (self.declare("a", f'"tcp://localhost:{self.c}"'),
                 self.declare("b", f'"http://localhost:{self.a}"'))
        self.assert_refused("c -> b -> a -> c", *start, self.declare("c", "b"))
        self.assert_refused("c -> b -> a -> c", *start, self.declare(
            "c", "nil", options="resilience = { fallback = { alternate = b } }"))

    def test_a_chain_is_no_loop(self):
        self.start(self.declare("a", f'"http://{NAME}:{self.b}"'),
                   self.declare("b", f'"tcp://localhost:{self.c}"'), self.declare("c", "nil"))
        self.assertEqual(curl(self.server.url).status, 200)

    def test_a_loop_through_a_name_is_refused_when_it_is_dialled(self):
        self.start(self.declare("a", f'"http://{NAME}:{self.b}"'),
                   self.declare("b", f'"http://{NAME}:{self.a}"'),
                   self.declare("c", f'"tcp://{NAME}:{self.c}"'))
        for _ in range(2):
            reply = curl(self.server.url)
            self.assertEqual(reply.status, 502)
            self.assertIn(b"leads back to the proxy itself", reply.body)
        self.assert_cut(self.c)

    def create(self, name, upstream, status=201, **more):
        proxy = {"name": name, "listen": f"127.0.0.1:{getattr(self, name)}", "upstream": upstream}
        return self.api("POST", "/proxies", {**proxy, **more}, status=status)

    def test_toxiproxys_api_refuses_a_loop_and_changes_nothing(self):
        self.start(self.declare("a", f'"tcp://localhost:{self.b}"'))
        self.create("b", f"localhost:{self.c}")
        refusal = self.create("c", f"localhost:{self.a}", status=400)
        self.assertIn("c -> a -> b -> c", refusal.json["error"])
        self.create("c", f"localhost:{self.a}", enabled=False)
        self.api("PATCH", "/proxies/c", {"enabled": True}, status=400)

        origin = self.upstream()
        self.api("PATCH", "/proxies/c", {"enabled": True, "upstream": origin.address})
        caller, served = self.connect(self.server.url), origin.accept()
        for port in (self.b, self.c):
            self.api("PATCH", "/proxies/c", {"upstream": f":{port}"}, status=400)
        self.assert_carries(caller, served)

        self.api("DELETE", "/proxies/b", status=204)
        self.api("PATCH", "/proxies/c", {"upstream": f"localhost:{self.a}"})

    def test_toxiproxys_proxies_never_dial_into_a_loop(self):
        self.server = self.serve(preexec_fn=few_descriptors)
        self.create("a", f"{NAME}:{self.b}")
        self.create("b", f"{NAME}:{self.a}")
        self.assert_cut(self.a)
