"""Another program connects to the ports that Squall opens for its own use."""
import os
import socket
from pathlib import Path

from support.curl import curl
from support.proxy import WHOLE_ENGINE, ProxyTest, stats_of
from support.wire import PATIENCE, request

LISTENING = "0A"


def private_ports(server):
    """The TCP ports on which that process listens, less those that it has announced."""
    process = Path(f"/proc/{server.process.pid}")
    sockets = {os.readlink(link) for link in (process / "fd").iterdir()}
    rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()[1:]]
    ports = {int(row[1].split(":")[1], 16) for row in rows
             if row[3] == LISTENING and f"socket:[{row[9]}]" in sockets}
    return ports - {server.port, server.dns_port, int(server.admin.split(":")[1])}


class Strangers(ProxyTest):
    resilience = WHOLE_ENGINE

    def assert_turned_away(self, server, count, data=request()):
        ports = private_ports(server)
        self.assertEqual(len(ports), count)
        for port in ports:
            with self.assertRaises(ConnectionError):
                with socket.create_connection(("127.0.0.1", port), PATIENCE) as stranger:
                    stranger.sendall(data)
                    stranger.recv(1)

    def test_the_engines_listener_and_the_mocks_take_only_squalls_own_calls(self):
        proxy = self.proxy(script="api:inject(fault.status(418), { first = 1 })")
        self.assert_turned_away(proxy, 2)
        self.assertEqual([curl(proxy.url).status for _ in range(2)], [418, 200])
        stats = stats_of(proxy.stop())
        self.assertEqual((stats["requests"], stats["injected"], stats["forwarded"]), (2, 1, 1))

    def test_a_stranger_does_not_reach_the_upstream(self):
        upstream = self.upstream()
        self.assert_turned_away(self.proxy(upstream.url), 1)
        self.assertFalse(upstream.has_caller())

    def test_nor_a_raw_one(self):
        self.resilience = "{ breaker = {} }"
        upstream = self.upstream()
        proxy = self.proxy(f"tcp://{upstream.address}")
        self.assert_turned_away(proxy, 1)
        self.assertFalse(upstream.has_caller())
        self.connect(proxy).send(b"ping")
        self.assertEqual(upstream.accept().read(4), b"ping")

    def test_a_strangers_handshake_does_not_use_up_a_fault(self):
        proxy = self.proxy(options="tls = true",
                           script='api:inject(fault.tls("expired"), { first = 1 })')
        for port in private_ports(proxy):
            self.assertEqual(curl(f"https://127.0.0.1:{port}", "--insecure").status, 0)
        self.assertEqual([curl(proxy.url, "--insecure").status for _ in range(2)], [502, 200])
