"""HTTP/2 on both sides of the proxy, against curl, nghttp, nghttpd, nginx and Python's h2."""
import os
import resource
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from h2.errors import ErrorCodes
from h2.events import (DataReceived, InformationalResponseReceived, RemoteSettingsChanged,
                       ResponseReceived, StreamEnded, StreamReset, TrailersReceived)
from h2.settings import SettingCodes
from hyperframe.frame import (DataFrame, GoAwayFrame, HeadersFrame, PingFrame, PriorityFrame,
                              RstStreamFrame, SettingsFrame)

from support.certificates import issue
from support.control import ask, memory_mib
from support.curl import COMMAND, curl
from support.http2 import Peer, nghttpd
from support.proxy import BARE_ENGINE, KIB, MIB, WHOLE_ENGINE, ProxyTest, stats_of
from support.squall import SQUALL_RELEASE, free_port, wait_until
from support.wire import PATIENCE

H2C = "--http2-prior-knowledge"
FAULTS = "/v1/dependencies/api/faults"
ECHO = """location /echo {
    add_header X-Mixed-Case yes;
    return 200 "$server_protocol $http_host $http_cookie $http_upgrade"; }"""


class Http2Test(ProxyTest):
    def client(self):
        connection = socket.create_connection((self.server.host, self.server.port), PATIENCE)
        return self.enterContext(closing(Peer(connection, is_client=True)))

    def scripted_upstream(self):
        """Starts a proxy whose upstream the test plays."""
        self.listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(PATIENCE)
        self.server = self.proxy("h2c://%s:%d" % self.listener.getsockname())

    def accept(self):
        return self.enterContext(closing(Peer(self.listener.accept()[0], is_client=False)))

    def both_versions(self, extra="", flags="", **options):
        """An nginx with a second port for HTTP/2, whose address is in `second`."""
        second = f"127.0.0.1:{free_port()}"
        nginx = self.nginx(f"listen {second} http2 {flags}; {ECHO} {extra}", **options)
        nginx.second = second
        return nginx

    def inject(self, spec):
        ask(self.server.admin, "DELETE", FAULTS)
        answer = ask(self.server.admin, "POST", FAULTS, {"spec": spec})
        self.assertEqual(answer.status, 201, answer.text)

    def hits(self):
        return ask(self.server.admin, "GET", FAULTS).json["faults"][-1]["hits"]


class VersionsTest(Http2Test):
    @classmethod
    def setUpClass(cls):
        cls.keys = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        issue(cls.keys, "server", "DNS:localhost")
        cls.key, cls.cert = cls.keys / "server.key", cls.keys / "server.pem"
        cls.trust = f'upstream_tls = {{ ca = "{cls.cert}" }}'
        cls.pair = f"ssl_certificate {cls.cert}; ssl_certificate_key {cls.key};"

    def test_either_side_may_be_either_version(self):
        body = os.urandom(MIB)
        self.write("large", body)
        nginx = self.nginx("client_max_body_size 0; dav_methods PUT;")
        for upstream, options in (
                (nginx.url, ""),
                (self.enterContext(nghttpd(self.folder, "--echo-upload")), ""),
                (self.enterContext(nghttpd(self.folder, "--echo-upload",
                                           pair=[self.key, self.cert])), self.trust)):
            server = self.proxy(upstream, options)
            for version in ("--http1.1", H2C):
                with self.subTest(upstream=upstream, version=version):
                    put = curl(server.url + "/large", version, "-T", "-", stdin=body)
                    self.assertEqual((put.exit, put.status // 100), (0, 2), put.error)
                    self.assertTrue(upstream == nginx.url or put.body == body)
                    self.assertTrue(curl(server.url + "/large", version).body == body)
                    head = curl(server.url + "/large", version, "--head")
                    self.assertEqual((head.exit, head.headers["content-length"]), (0, str(MIB)))
            self.assertEqual(stats_of(server.stop())["ok"], 6)

    def test_a_tls_listener_offers_both_and_an_https_upstream_gets_the_callers_own(self):
        nginx = self.both_versions(self.pair, "ssl")
        host = nginx.second.replace("127.0.0.1", "localhost")
        for self.resilience in ("nil", WHOLE_ENGINE):
            server = self.proxy(f"https://{host}", f"tls = true, {self.trust}")

            def fetch(*flags):
                return curl(server.url + "/echo", "--cacert", server.ca_file, "--include", *flags,
                            "--cookie", "a=1").body.decode()

            for _ in range(2):
                self.assertRegex(fetch("--http1.1"),
                                 rf"(?s)^HTTP/1.1 200 OK.*X-Mixed-Case.*HTTP/1.1 {host} a=1 $")
                self.assertRegex(fetch(), rf"(?s)^HTTP/2 200.*x-mixed-case.*HTTP/2.0 {host} a=1 $")
                self.assertRegex(fetch("--http1.1", "-H", "Connection: Upgrade", "-H",
                                       "Upgrade: websocket"), "HTTP/1.1 .* websocket$")

    def test_an_https_upstream_without_http2_gets_http1(self):
        port = free_port()
        self.nginx(f"listen 127.0.0.1:{port} ssl; {self.pair} {ECHO}")
        self.server = self.proxy(f"https://localhost:{port}",
                                 f'host_header = "preserve", {self.trust}')
        client = self.client()
        cookies = [("cookie", "a=1"), ("cookie", "b=2")]
        for stream in [client.request("/echo", headers=cookies) for _ in range(3)]:
            self.assertEqual(client.body(stream), b"HTTP/1.1 api.test a=1; b=2 ")

    def test_the_wrong_scheme_is_named(self):
        # Since 1.25, nginx takes both versions on a port that has HTTP/2.
        only_http2 = self.enterContext(nghttpd(self.folder)).replace("h2c:", "http:")
        for upstream, words in ((f"grpc://{self.nginx().address}", b"does not speak HTTP/2"),
                                (only_http2, b"h2c:// or grpc://")):
            reply = curl(self.proxy(upstream).url)
            self.assertEqual(reply.status, 502)
            self.assertIn(words, reply.body)

    def test_tcp_names_the_scheme_for_a_caller_that_speaks_http2(self):
        nginx = self.both_versions()
        server = self.proxy(f"tcp://{nginx.second}")
        self.assertEqual(curl(f"http://{server.host}:{server.port}", H2C).body, b"hello\n")
        server.await_output(f"h2c://{nginx.second}")
        result = self.scenario(f'upstream = "tcp://{nginx.second}"', """
            app("client", { command = { "nghttp", (api.url:gsub("^tcp", "http")) } }):run()
            expect(api:stats().requests):equals(1)""")
        self.assertIn(f"grpc://{nginx.second}", result["warnings"][0]["message"])

    def test_a_preface_may_come_in_pieces(self):
        self.server = self.proxy()
        client = self.client()
        stream = client.request()
        data = client.data_to_send()
        for piece in (data[:1], data[1:13], data[13:20], data[20:]):
            client.socket.sendall(piece)
            time.sleep(0.01)
        self.assertEqual(client.status(stream), 200)

    def test_calls_share_connections_and_none_is_lost_to_the_upstreams_goaway(self):
        nginx = self.both_versions("keepalive_requests 100; http2_max_concurrent_streams 20;")
        server = self.proxy(f"h2c://{nginx.second}")
        self.write("body", "x")
        report = subprocess.check_output(["h2load", "-n1000", "-c2", "-m30", "-dbody",
                                          server.url + "/echo"], cwd=self.folder, text=True)
        self.assertIn("1000 2xx", report)
        connections = nginx.logged("connection", 1000)
        self.assertEqual(len(connections), 1000)
        self.assertLess(len(set(connections)), 30)


class StreamsTest(Http2Test):
    def open_stream(self, **options):
        self.scripted_upstream()
        client = self.client()
        stream = client.request(method="POST", end=False, **options)
        client.send_data(stream, b"first")
        client.flush()
        upstream = self.accept()
        served, self.headers = upstream.next_request()
        self.assertEqual(upstream.take(DataReceived, served).data, b"first")
        return client, stream, upstream, served

    def start_response(self, client, stream, upstream, served):
        upstream.send_headers(served, [(":status", "200"), ("content-type", "text/event-stream")])
        upstream.flush()
        self.assertEqual(client.status(stream), 200)

    def test_both_bodies_flow_at_once_and_end_with_their_trailers(self):
        client, stream, upstream, served = ends = self.open_stream(headers=[("te", "trailers")])
        self.assertEqual(self.headers["te"], "trailers")
        self.start_response(*ends)
        for sender, sent, receiver, received in (ends, (upstream, served, client, stream)) * 2:
            sender.send_data(sent, b"more")
            sender.flush()
            self.assertEqual(receiver.take(DataReceived, received).data, b"more")
        for sender, sent, receiver, received in (ends, (upstream, served, client, stream)):
            sender.send_headers(sent, [("checksum", "7")], end_stream=True)
            sender.flush()
            self.assertEqual(receiver.take(TrailersReceived, received).headers, [("checksum", "7")])

    def test_a_cancelled_call_is_cancelled_upstream_and_both_connections_go_on(self):
        client, stream, upstream, served = self.open_stream()
        client.reset_stream(stream, ErrorCodes.CANCEL)
        client.flush()
        self.assertEqual(upstream.take(StreamReset, served).error_code, ErrorCodes.CANCEL)
        stream = client.request()
        client.flush()
        upstream.respond(upstream.next_request()[0], b"next")
        self.assertEqual(client.body(stream), b"next")

    def test_the_upstreams_reset_arrives_with_its_code_after_the_bytes_before_it(self):
        client, stream, upstream, served = ends = self.open_stream()
        self.start_response(*ends)
        upstream.send_data(served, b"last")
        upstream.reset_stream(served, ErrorCodes.ENHANCE_YOUR_CALM)
        upstream.flush()
        self.assertEqual(client.take(DataReceived, stream).data, b"last")
        self.assertEqual(client.take(StreamReset, stream).error_code, ErrorCodes.ENHANCE_YOUR_CALM)

    def test_a_lost_upstream_connection_never_passes_for_the_end_of_a_body(self):
        client, stream, upstream, served = ends = self.open_stream()
        self.start_response(*ends)
        upstream.close()
        self.assertIsInstance(client.take((StreamReset, StreamEnded), stream), StreamReset)

    def test_an_endless_upload_is_stopped_once_it_has_its_response(self):
        client, stream, upstream, served = self.open_stream()
        upstream.send_headers(served, [(":status", "103")])
        upstream.respond(served, b"enough")
        client.take(InformationalResponseReceived, stream)
        self.assertEqual(client.body(stream), b"enough")
        self.assertEqual(client.take(StreamReset, stream).error_code, ErrorCodes.NO_ERROR)

    def test_nghttp_gets_the_trailers_of_nghttpd(self):
        self.write("index.html", "hello")
        server = self.proxy(self.enterContext(nghttpd(self.folder, "--trailer=checksum: 7")))
        log = subprocess.check_output(["nghttp", "-v", server.url], text=True, timeout=PATIENCE)
        self.assertRegex(log, r"(?s)hello.*checksum: 7.*END_STREAM")


class StreamsThroughTheEngineTest(StreamsTest):
    resilience = BARE_ENGINE


class StalledStreamsTest(Http2Test):
    def check_a_thousand(self, size, limit_mib):
        # nginx inherits it, and opens the file once for each stream.
        resource.setrlimit(resource.RLIMIT_NOFILE,
                           (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        nginx = self.both_versions(connections=2000)
        (nginx.root / "large").write_bytes(bytes(size))
        for upstream in (f"h2c://{nginx.second}", nginx.url):
            with self.subTest(upstream):
                self.server = self.proxy(upstream, program=SQUALL_RELEASE)
                client = self.client()
                client.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
                stalled = [client.request("/large") for _ in range(1000)]
                for _ in stalled:
                    client.take(ResponseReceived)
                for path, length in (("/", 6), ("/large", size)):
                    stream = client.request(path)
                    client.increment_flow_control_window(size, stream)
                    self.assertEqual(len(client.body(stream)), length)
                client.increment_flow_control_window(size, stalled[0])
                self.assertEqual(len(client.body(stalled[0])), size)
                self.assertLess(memory_mib(self.server), limit_mib)
                client.close()

    def test_a_thousand_hold_little_memory_and_delay_no_other(self):
        self.check_a_thousand(MIB, 100)

    def test_they_do_not_fill_the_engines_channels(self):
        self.resilience = WHOLE_ENGINE
        self.check_a_thousand(2 * MIB, 100)

    def test_nor_its_buffers_for_a_retry(self):
        self.resilience = WHOLE_ENGINE
        self.check_a_thousand(MIB, 100)

    def test_the_engine_stops_holding_whole_responses_for_them(self):
        self.resilience = WHOLE_ENGINE
        nginx = self.nginx()
        (nginx.root / "large").write_bytes(bytes(MIB))
        self.server = self.proxy(nginx.url, program=SQUALL_RELEASE)
        client = self.client()
        client.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
        for _ in range(150):
            client.status(client.request("/large"))
        self.assertLess(memory_mib(self.server), 75)

    def test_the_engines_timeouts_stop_during_a_stall_and_then_run_again(self):
        self.resilience = '{ timeout = { read = "1s", attempt = "2s", total = "2s" } }'
        self.scripted_upstream()
        client = self.client()
        client.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
        stream = client.request()
        client.flush()
        upstream = self.accept()
        served, _ = upstream.next_request()
        upstream.send_headers(served, [(":status", "200"), ("content-length", str(2 * MIB))])
        upstream.send_data(served, b"first")
        upstream.flush()
        self.assertEqual(client.status(stream), 200)
        time.sleep(2.5)
        upstream.send_data(served, b"more")
        upstream.flush()
        client.increment_flow_control_window(MIB, stream)
        client.take(StreamReset, stream)
        self.assertEqual(b"".join(event.data for event in client.events
                                  if isinstance(event, DataReceived)), b"firstmore")


class FaultsTest(Http2Test):
    def setUp(self):
        super().setUp()
        self.server = self.proxy(options='mock = { latency = "0ms", body = "0123456789" }')

    def test_a_fault_resets_one_stream_and_its_connection_goes_on(self):
        client = self.client()
        for spec, data, code in (
                ("reset", b"", ErrorCodes.INTERNAL_ERROR),
                ("reset=response", b"", ErrorCodes.INTERNAL_ERROR),
                ("reset=body,bytes=4", b"0123", ErrorCodes.INTERNAL_ERROR),
                ("corrupt", b"", ErrorCodes.PROTOCOL_ERROR),
                ("reset_stream=REFUSED_STREAM", b"", ErrorCodes.REFUSED_STREAM),
                ("reset_stream=cancel,bytes=2", b"01", ErrorCodes.CANCEL)):
            with self.subTest(spec):
                self.inject(spec + ",match.path=/hit")
                hit, spared = client.request("/hit"), client.request()
                self.assertEqual(client.take(StreamReset, hit).error_code, code)
                self.assertEqual(b"".join(event.data for event in client.events if isinstance(
                    event, DataReceived) and event.stream_id == hit), data)
                self.assertEqual(client.body(spared), b"0123456789")

    def test_curl_fails_on_each_fault_that_breaks_a_response(self):
        for spec in ("reset", "reset=body", "truncate=4", "corrupt", "reset_stream=CANCEL",
                     "goaway=abrupt"):
            with self.subTest(spec):
                self.inject(spec)
                self.assertNotEqual(curl(self.server.url, H2C).exit, 0)

    def test_a_hung_stream_delays_no_other(self):
        self.inject("hang,first=1")
        client = self.client()
        hung, other = client.request(), client.request()
        self.assertEqual(client.status(other), 200)
        ask(self.server.admin, "DELETE", FAULTS)
        client.take(StreamReset, hung)

    def test_refuse_resets_the_connection(self):
        client = self.client()
        client.body(client.request())
        self.inject("refuse")
        self.assertRaises(ConnectionResetError, list, client.frames())

    def test_a_graceful_goaway_warns_and_finishes_the_streams_that_it_has(self):
        self.inject("goaway")
        client = self.client()
        client.request()
        seen = []
        for frame in client.frames():
            if isinstance(frame, PingFrame):
                late = client.request()
                client.flush()
                frame.flags.add("ACK")
                client.socket.sendall(frame.serialize())
            seen.append(frame)
        self.assertEqual([(frame.last_stream_id, frame.error_code) for frame in seen
                          if isinstance(frame, GoAwayFrame)], [(2**31 - 1, 0), (late, 0)])
        self.assertEqual({frame.stream_id for frame in seen if isinstance(frame, DataFrame)
                          and "END_STREAM" in frame.flags}, {1, late})
        self.assertEqual(self.hits(), 1)

    def test_curl_loses_nothing_to_a_graceful_goaway(self):
        self.server = self.proxy(options="tls = true")
        self.inject("goaway,every=2")
        lines = subprocess.check_output(
            [*COMMAND, "--cacert", self.server.ca_file, *["-o/dev/null", self.server.url] * 6,
             "-w%{http_version} %{response_code} %{num_connects}\n"], text=True).splitlines()
        self.assertEqual(lines, ["2 200 1", "2 200 0"] * 3)

    def test_an_abrupt_goaway_ends_every_stream(self):
        self.inject("goaway=abrupt,code=ENHANCE_YOUR_CALM,nth=2")
        client = self.client()
        client.request(), client.request()
        frames = [frame for frame in client.frames() if not isinstance(frame, SettingsFrame)]
        self.assertNotIn(HeadersFrame, map(type, frames))
        self.assertEqual((frames[-1].last_stream_id, frames[-1].error_code),
                         (3, ErrorCodes.ENHANCE_YOUR_CALM))

    def test_a_stream_that_a_goaway_cut_off_is_not_a_caller_that_gave_up(self):
        self.scenario('mock = { latency = "1m" }', """
            api:inject(fault.goaway("abrupt"), { nth = 3 })
            app("client", { command = { "nghttp", "-m3", api.url } }):run()
            expect(api:stats().requests):equals(3)
            expect(api:stats().timeouts):equals(0)""")

    def test_max_streams_is_told_to_open_and_new_connections_and_then_lifted(self):
        def limit(client):
            changes = client.take(RemoteSettingsChanged).changed_settings
            return changes[SettingCodes.MAX_CONCURRENT_STREAMS].new_value

        earlier = self.client()
        self.assertEqual(limit(earlier), 1024)
        self.inject("max_streams=2")
        self.assertEqual(limit(earlier), 2)
        self.assertEqual((earlier.status(earlier.request()), self.hits()), (200, 0))
        later = self.client()
        streams = [later.request() for _ in range(3)]
        self.assertEqual(later.take(StreamReset, streams[2]).error_code, ErrorCodes.REFUSED_STREAM)
        self.assertEqual((later.status(streams[1]), limit(later)), (200, 2))
        self.assertGreater(self.hits(), 0)
        ask(self.server.admin, "DELETE", FAULTS)
        self.assertEqual((limit(earlier), limit(later)), (1024, 1024))

    def test_the_engine_tells_a_refused_stream_from_a_reset_one_for_either_caller(self):
        self.resilience = '{ retry = { on = { "refused" }, backoff = { base = "1ms" } } }'
        self.server = self.proxy()
        for code, status in (("REFUSED_STREAM", 200), ("INTERNAL_ERROR", 502)):
            for version in ("--http1.1", H2C):
                self.inject(f"reset_stream={code},first=1")
                self.assertEqual(curl(self.server.url, version).status, status)

    def test_a_scenario_whose_caller_speaks_http1_does_not_pass(self):
        for fault in ('reset_stream("CANCEL")', "goaway()", "max_streams(1)"):
            for version, status in (("--http1.1", 1), (H2C, 0)):
                with self.subTest(fault=fault, version=version):
                    done = self.squall("run", self.write("test.lua", f"""
                        local api = dependency("api")
                        local client = app("client", {{
                          command = {{ "curl", "-qs", "--noproxy", "*", "{version}", api.url }} }})
                        scenario("test", function()
                          api:inject(fault.{fault})
                          client:run()
                          expect(api:stats().requests):equals(1)
                        end)"""), status=status)
                    self.assertEqual("spoke HTTP/1.1" in done.stdout, status == 1)

    def test_a_shutdown_finishes_the_streams_that_it_has(self):
        self.inject("latency=300ms")
        client = self.client()
        client.request()
        client.flush()
        wait_until(self.hits, "the request")
        self.server.process.terminate()
        kinds = [type(frame) for frame in client.frames()]
        self.assertLess(kinds.index(GoAwayFrame), kinds.index(DataFrame))
        client.close()
        self.assertEqual(stats_of(self.server.finish(143))["ok"], 1)


class LimitsTest(Http2Test):
    def setUp(self):
        super().setUp()
        self.server = self.proxy(options='mock = { latency = "1m" }')

    def goaway_after(self, client, data=b""):
        client.socket.sendall(client.data_to_send() + data)
        return next(frame for frame in client.frames() if isinstance(frame, GoAwayFrame))

    def test_too_many_streams(self):
        client = self.client()
        client.take(RemoteSettingsChanged)
        client.remote_settings.max_concurrent_streams = 2000
        client.remote_settings.acknowledge()
        streams = [client.request() for _ in range(1025)]
        self.assertEqual(self.goaway_after(client).last_stream_id, streams[-2])

    def test_a_header_list_that_is_too_large(self):
        client = self.client()
        client.request(headers=[("padding", "x" * KIB)] * 64)
        self.assertIn(b"64 KiB", self.goaway_after(client).additional_data)

    def test_floods(self):
        def resets(count):
            get = b"\x82\x86\x84\x01\x01a"
            return b"".join(HeadersFrame(id, get, flags=["END_HEADERS", "END_STREAM"]).serialize()
                            + RstStreamFrame(id, 8).serialize() for id in range(1, 2 * count, 2))

        for name, data in (("resets", resets(25000)), ("pings", PingFrame().serialize() * 25000),
                           ("settings", SettingsFrame().serialize() * 25000),
                           ("priorities", PriorityFrame(1).serialize() * 25000)):
            with self.subTest(name):
                goaway = self.goaway_after(self.client(), data)
                self.assertEqual(goaway.error_code, ErrorCodes.ENHANCE_YOUR_CALM)

        client = self.client()
        client.socket.sendall(client.data_to_send() + resets(5000) + PingFrame().serialize())
        answer = next(f for f in client.frames() if isinstance(f, (GoAwayFrame, PingFrame)))
        self.assertIsInstance(answer, PingFrame)

    def test_a_request_that_http1_could_misread_is_reset_and_reaches_no_stage(self):
        client = self.client()
        for options in ({"headers": [("a", "b\r\nc: d")]}, {"headers": [("a b", "c")]},
                        {"headers": [("transfer-encoding", "chunked")]}, {"path": "/a b"},
                        {"headers": [("content-length", "5")]}, {"method": "GET /"},
                        {"path": "http://other.test/"}):
            with self.subTest(options):
                reset = client.take(StreamReset, client.request(**options))
                self.assertEqual(reset.error_code, ErrorCodes.PROTOCOL_ERROR)
        ntlm = client.request(headers=[("authorization", "NTLM TlRMTVNTUAAB")])
        self.assertEqual(client.take(StreamReset, ntlm).error_code, ErrorCodes.HTTP_1_1_REQUIRED)
        client.close()
        self.assertEqual(stats_of(self.server.stop())["requests"], 0)
