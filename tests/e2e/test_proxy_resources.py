"""Memory, descriptors and ports: what the proxy needs, and what it does when they run out."""
import random
import resource
import zlib
from concurrent.futures import ThreadPoolExecutor

from support.control import descriptors, memory_mib
from support.proxy import GIB, MIB, WHOLE_ENGINE, ProxyTest
from support.squall import SQUALL_RELEASE, wait_until
from support.wire import CHUNKED, chunk, head, request


def send_gibibyte(peer):
    """Returns its checksum. Each block is numbered, so that no two are alike."""
    block, checksum = bytearray(random.Random(1).randbytes(MIB)), 0
    for number in range(GIB // MIB):
        block[:4] = number.to_bytes(4, "big")
        checksum = zlib.crc32(block, checksum)
        peer.send(block)
    return checksum


def receive_gibibyte(peer):
    peer.read_head()
    checksum = 0
    for _ in range(GIB // MIB):
        checksum = zlib.crc32(peer.read(MIB), checksum)
    return checksum


class Footprint(ProxyTest):
    def assert_gibibyte_passes(self, sender, receiver):
        with ThreadPoolExecutor() as pool:
            sent = pool.submit(send_gibibyte, sender)
            self.assertEqual(receive_gibibyte(receiver), sent.result())

    def test_a_gibibyte_passes_each_way_in_under_32_mib(self):
        length = f"Content-Length: {GIB}"
        caller, upstream = self.open_call(request("PUT /", length), program=SQUALL_RELEASE)
        self.assert_gibibyte_passes(caller, upstream)
        upstream.send(head("HTTP/1.1 200 OK", length))
        self.assert_gibibyte_passes(upstream, caller)
        peak = memory_mib(self.server)
        print(f"peak memory: {peak:.1f} MiB")
        self.assertLess(peak, 32)

    def test_descriptors_return_to_their_baseline_after_aborted_calls(self):
        listener = self.upstream()
        proxy = self.proxy(listener.url)
        baseline = descriptors(proxy)
        beginnings = (request(), request("PUT /", CHUNKED) + chunk(b"abc"),
                      request("GET /", "Connection: Upgrade", "Upgrade: example"))
        for data in beginnings * 25:
            for leave in ("close", "reset"):
                caller, mute = self.connect(proxy), self.connect(proxy)
                mute.send(data[:10])
                caller.send(data)
                listener.accept().read_head()
                getattr(caller, leave)()
                getattr(mute, leave)()
        wait_until(lambda: descriptors(proxy) == baseline, "the descriptors to be closed")


class FootprintThroughEngine(Footprint):
    resilience = WHOLE_ENGINE


class Shortages(ProxyTest):
    def test_a_taken_port_gives_no_verdict(self):
        taken = self.upstream()
        script = self.write("taken.lua", f"""
            dependency("api", {{ listen = "{taken.address}" }})
            scenario("test", function() expect(1):equals(1) end)
        """)
        for command in ("run", "serve"):
            done = self.squall(command, script, status=3)
            self.assertIn(f"{taken.address}: the port is already in use", done.stdout + done.stderr)

    def test_running_out_of_descriptors_gives_no_verdict_though_all_else_holds(self):
        # Limits in a row, so that the last descriptor is missed by each kind of socket in turn.
        # The TLS fault makes the engine's own connections need sockets too.
        for limit in range(40, 46):
            with self.subTest(limit=limit):
                options = f'resilience = {{}}, tls = true, upstream = "{self.upstream().url}"'
                result = self.scenario(options, """
                    api:inject(fault.tls("expired"), { nth = 1000, optional = true })
                    api:load({ rate = 200 })
                    sleep("500ms")
                    expect(1):equals(1)
                """, status=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE,
                                                                     (limit, limit)))
                self.assertIn("ran out of file descriptors", result["error"]["message"])

    def test_serve_recovers_from_running_out_of_descriptors(self):
        proxy = self.proxy(script="api:inject(fault.status(503))")
        limit = descriptors(proxy) + 5
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        *crowd, last = [self.connect(proxy) for _ in range(20)]
        wait_until(lambda: descriptors(proxy) == limit, "the descriptors to run out")
        for caller in crowd:
            caller.close()
        self.assertEqual(last.ask().status, 503)
