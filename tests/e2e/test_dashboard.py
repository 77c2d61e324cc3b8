"""The dashboard in the real Chromium, and the stream of events behind it."""
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import psycopg2
import redis as redis_client
from support import rpc
from support.browser import HOSTILE, browse, step
from support.control import ControlTest, ask, memory_mib
from support.databases import postgres, redis
from support.redis_options import PLAIN
from support.nginx import Nginx
from support.origin import Handler, origin
from support.squall import SQUALL, SQUALL_RELEASE, free_port, wait_until

# Left to itself, the breaker would stay open for longer than the test waits.
LOADED = """
    local api = dependency("api", { resilience = {
      retry = { attempts = 2, backoff = { base = "10ms" } },
      breaker = { min_calls = 10, window = "3s", open_for = "10m" },
    } })
    api:load({ rate = 40 })
"""

# Calls each URL that its input has named, over and over, until that ends.
CALLER = """
import contextlib, sys, threading, time, urllib.request
urls = []
def call():
    while True:
        for url in list(urls):
            with contextlib.suppress(OSError):
                urllib.request.urlopen(url).close()
        time.sleep(1)
threading.Thread(target=call, daemon=True).start()
for line in sys.stdin:
    urls.extend(line.split())
"""


class Service(Handler):
    """It is down at /down, and everywhere while `is_down` is set on its server."""

    def do_GET(self):
        self.reply(503 if self.path == "/down" or getattr(self.server, "is_down", False) else 200)


@contextmanager
def repeating(*calls):
    """Makes each call ten times a second, whether or not it fails."""
    done = threading.Event()

    def repeat(call):
        while not done.wait(0.1):
            with suppress(Exception):
                call()

    threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


class BrowserTest(ControlTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(step, "close")

    def look_at(self, script, *flags):
        self.server = self.serve(self.write("served.lua", script), *flags)
        browse("load", f"http://{self.server.admin}/")


class Health(BrowserTest):
    def test_a_room_sees_at_once_what_is_broken_and_whether_we_caused_it(self):
        service, mute, pooled = self.enterContext(origin(Service)), self.upstream(), self.upstream()
        self.look_at(f"""
            local function loaded(name, options, load)
              local made = dependency(name, options)
              made:load(load or {{ rate = 5, path = "/items/17" }})
              return made
            end
            local function at(url) return {{ upstream = url }} end
            loaded("catalogue", {{ resilience = {{ breaker = {{}} }} }})
              :inject(fault.status(500), {{ match = {{ path = "/unused" }} }})
            dependency("search", {{}}):inject(fault.reset())
            dependency("queue", at("tcp://{pooled.address}"))
            loaded("stock", {{}}):inject(fault.latency("200ms"))
            dependency("email", {{}}):inject(fault.refuse())
            loaded("reviews", {{}}, {{ rate = 1, timeout = "1h" }}):inject(fault.hang())
            loaded("tax", at("http://{mute.address}"), {{ rate = 0.4, timeout = "1h" }})
            loaded("payments", at("{service.url}"), {{ rate = 0.4, path = "/down" }})
        """)
        client, server = self.connect(self.server.urls["queue"]), pooled.accept()
        self.enterContext(repeating(lambda: (self.assert_carries(client, server),
                                             self.assert_carries(server, client, b"x" * 2000))))
        shapes = step("tiles", {
            "catalogue": "Healthy1 fault +breaker closed", "search": "Idle1 fault",
            "queue": "Healthy", "stock": "Degraded: injected", "email": "Failing: injected",
            "reviews": "Failing: injected", "tax": "Failing: real", "payments": "Failing: real"})
        self.assertEqual(len(set(shapes.values())), 4)
        self.assertEqual(step("texts", "#status > *"), [
            "Real outage: tax, payments", "Injected outage: email, reviews", "5 faults on"])
        step("see", "#faults", "on catalogue, no endNo hits: none of the [0-9]+ calls has matched")
        step("see", "#faults", "on search, no endNo hits: no call has reached it")
        step("layout", "tax")

        step("pick", "tax")
        step("see", "#diagnosis", "We did not cause this. Failing: .* had no answer")
        step("see", "#figures", "100% failed or hanging")
        step("pick", "email")
        step("see", "#diagnosis", "We caused this. Failing: no connection gets through")
        step("pick", "payments")
        step("see", "#diagnosis", "We did not cause this. Failing: it answered 503")
        step("see", "#figures", "100% errors")
        step("see", "#routes", r"GET /down(\d+)\1")
        step("picture", "room")
        step("accessible")
        step("focusIsNeverHidden")

        step("pick", "queue")
        step("see", "#figures", r"^1 connection[\d.]+B/s sent[\d.]+kB/s received$")
        peaks = step("peaks")
        self.assertEqual(peaks["open"], 1)
        self.assertGreater(peaks["received"], 100 * peaks["sent"])
        step("picture", "tcp")

    def test_each_real_outage_is_shown_and_logged_apart_from_an_injected_one(self):
        service = self.enterContext(origin(Service))
        self.look_at(LOADED + f"""
            dependency("shop", {{ upstream = "{service.url}" }}):load({{ rate = 20 }})
        """, "--log", "events.jsonl")
        step("see", "#status", "^Nothing is broken$")
        step("picture", "healthy")
        service.is_down = True
        step("see", "#status", "^Real outage: shop$")
        step("see", "#name", "shop")
        service.is_down = False

        step("pick", "api")
        step("submitFault", "status=503")
        step("tiles", {"api": "Failing: injected1 fault +breaker open"})
        step("see", ".band.open", "")
        step("see", ".band.fault", "status=503")
        step("see", "#figures", "100% errors")
        step("see", "#log", "shop is over its real trouble")
        service.is_down = True
        step("see", "#status", "^Real outage: shopInjected outage: api1 fault on$")
        step("picture", "both")
        step("stopByKeyboard")
        step("tiles", {"api": "breaker closed"})
        peaks = step("peaks")
        self.assertTrue(all(peaks[line] for line in ("ok", "failed", "rejected", "retries", "p99")))
        outage = "shop is failing, and no fault is the cause: it answered 503"
        self.assertEqual(step("texts", "#log .outage.real").count(outage), 2)

        result = self.server.stop()
        step("see", "#status", "^Squall has exited$")
        self.assertEqual([entry["to"] for entry in result["transitions"]], ["open", "closed"])
        self.assertEqual(self.server.output().count(outage), 2)
        log = map(json.loads, (self.folder / "events.jsonl").read_text().splitlines())
        self.assertEqual(
            [(each["event"], each["cause"]) for each in log
             if each.get("dependency") == "shop" and each.get("state") in ("failing", "healthy")],
            [("outage", "real"), ("recovery", "real"), ("outage", "real")])

    def test_thirty_hosts_appear_as_a_program_calls_them(self):
        service, admin = self.enterContext(origin(Service)), f"127.0.0.1:{free_port()}"
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        refusing = f"localhost:{closed.getsockname()[1]}"
        program = self.enterContext(subprocess.Popen(
            [SQUALL, "exec", "--admin", admin, "--upstream", f"*.test={service.url}", "--",
             sys.executable, "-I", "-S", "-c", CALLER], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if "proxy" not in name.lower()}))

        def is_listening():
            with suppress(ConnectionRefusedError):
                return ask(admin, "GET", "/metrics")

        wait_until(is_listening, "exec")
        browse("load", f"http://{admin}/dashboard")
        step("see", "#nothing", "Nothing has been called yet")
        step("picture", "empty")
        long = "orders-db.cluster-c9akciq32.eu-west-1.a-rather-long-internal-zone.example.test"
        print(*(f"http://service-{i}.test/items/{i}" for i in range(28)), f"http://{long}/down",
              f"http://127.0.0.1:{closed.getsockname()[1]}/", file=program.stdin, flush=True)
        step("tiles", {f"{long}:80": "Failing: real", refusing: "Failing: real",
                       "service-27.test:80": "Healthy"})
        self.assertEqual(len(step("texts", ".tile")), 30)
        step("injectPreset", "service-3.test:80", "503 answers")
        step("tiles", {"service-3.test:80": "Failing: injected1 fault"})
        step("injectPreset", "every host", "Latency spikes")
        step("tiles", {"service-3.test:80": "2 faults", "service-4.test:80": "1 fault"})
        step("see", "#faults", "on service-3.test:80.*on every host")
        step("pick", refusing)
        step("see", "#diagnosis", "We did not cause this. Failing: the connection was refused")
        step("pick", f"{long}:80")
        step("see", "#routes", "GET /down")
        step("layout", f"{long}:80")
        step("picture", "thirty")

    def test_grpc_postgresql_and_redis_are_offered_faults_that_hit_them(self):
        service = self.enterContext(closing(rpc.Service()))
        database = self.enterContext(postgres())
        self.look_at(f"""
            dependency("orders", {{ upstream = "{service.url}" }})
            dependency("db", {{ upstream = "postgres://127.0.0.1:{database}" }})
            dependency("cache", {{ upstream = "redis://127.0.0.1:{self.enterContext(redis())}" }})
            dependency("frozen", {{ upstream = "postgres://{self.upstream().address}" }})
            dependency("gone", {{ upstream = "redis://127.0.0.1:{free_port()}" }})
        """)
        port = {name: urlsplit(url).port for name, url in self.server.urls.items()}
        channel = self.enterContext(rpc.connect(self.server.urls["orders"]))

        def query(name, count):
            with closing(psycopg2.connect(host="127.0.0.1", port=port[name], user="postgres",
                                          connect_timeout=3, gssencmode="disable")) as connection:
                connection.cursor().execute("SELECT 1")
                for _ in range(count):
                    connection.commit()
                    connection.cursor().execute("SELECT 2")

        def store(name):
            with redis_client.Redis("127.0.0.1", port[name], **PLAIN) as client:
                client.set("key", "value")

        self.enterContext(repeating(lambda: rpc.unary(channel, "shop.Orders"),
                                    lambda: query("db", 3), lambda: query("frozen", 0),
                                    lambda: store("cache"), lambda: store("gone")))
        step("tiles", {"orders": "Healthy", "db": "Healthy", "cache": "Healthy"})
        for presets in (("gRPC UNAVAILABLE", "PostgreSQL serialization failures", "Redis READONLY"),
                        (None, "PostgreSQL shutdown", "Redis LOADING")):
            self.api("POST", "/v1/heal")
            step("see", "#no-faults", "No fault")
            for name, preset in zip(("orders", "db", "cache"), presets):
                if preset:
                    offered = step("injectPreset", name, preset)
                    self.assertEqual({each.split()[0] for each in offered}
                                     & {"gRPC", "PostgreSQL", "Redis"}, {preset.split()[0]})
                    step("see", "#faults li", rf"on {name}, \d+ hit")
                    step("tiles", {name: ": injected"})
        step("tiles", {"cache": "Failing: injected", "frozen": "Failing: real",
                       "gone": "Failing: real"})
        step("pick", "db")
        step("see", "#routes", "SELECT")
        step("picture", "databases")


class Operating(BrowserTest):
    def test_a_form_names_the_real_mistake_beside_itself(self):
        self.look_at('dependency("api", {})')
        cases = {("hang", "0"): "Duration must be above zero",
                 ("hang", "1,5m"): "Duration takes a point, not a comma; write 1.5m",
                 ("hang", "5"): "Duration needs a unit; write 5s or 5m",
                 ("hang,duration=0", ""): "expected a duration above zero",
                 ("latency=1,5s", "1m"): "write a fraction with a point",
                 ("latncy=1s", "1m"): 'did you mean "latency"'}
        for said, wanted in zip(step("mistakes", list(cases)), cases.values(), strict=True):
            self.assertIn(wanted, said)
        self.assertEqual(self.server.stop()["faults"], [])

    def test_a_server_that_freezes_dies_and_restarts_is_never_misreported(self):
        self.look_at(LOADED)
        step("see", "#status", "Nothing is broken")
        self.server.process.send_signal(signal.SIGSTOP)
        try:
            step("injectIntoSilence")
        finally:
            self.server.process.send_signal(signal.SIGCONT)
        step("see", "#inject-message", "Squall did inject the fault")
        step("see", "#faults li", "latency=1ms")
        step("tiles", {"api": "Degraded: injected"})
        self.assertNotIn("no fault is the cause", self.server.output())

        self.server.kill()
        step("stopADeadServer")
        step("typeAndChooseTheme")
        self.serve(self.write("other.lua", 'dependency("other", {})'), "--admin", self.server.admin)
        step("see", "#problem", "Squall has restarted")
        self.assertEqual(step("texts", "#inject-message"), [""])
        self.assertEqual(step("texts", ".tile .name, #faults li, #target option"), ["other"] * 2)
        step("draftAndThemeAreKept")

    def test_connections_that_are_cut_mid_stream_lose_and_repeat_nothing(self):
        self.server = self.serve(self.write("api.lua", LOADED))
        browse("cutConnections", f"http://{self.server.admin}/")
        self.assertEqual(self.server.stop()["faults"], [])

    def test_a_drill_is_led_by_keyboard_from_a_token_to_its_report_and_text_stays_text(self):
        self.server = self.drill(self.write("drill.lua", """
            local text = param("text", "")
            local api, gate = dependency(text, {}), dependency("gate", {})
            scenario(text, function()
              api:load({ rate = 20 })
              api:inject(fault.latency("1ms"))
              phase(text, function() pause(text) end)
              phase("between", function()
                repeat sleep("50ms") until gate:stats().requests > 0
              end)
              pause("the second pause")
              expect(api:request({}).status):equals(200)
            end)
        """), "--set", f"text={HOSTILE}", env={**os.environ, "SQUALL_TOKEN": "sesame"})
        self.api("GET", "/dashboard/report", status=404, headers={"Authorization": "Bearer sesame"})
        browse("signIn", f"http://{self.server.admin}/dashboard", "sesame")
        report = urlsplit(step("leadDrill", HOSTILE, self.server.urls["gate"]))
        for query in ("", report.query[:-1], "sesame"):
            self.api("GET", f"{report.path}?{query}", status=401)
        self.api("GET", "/v1/dependencies", status=401,
                 headers={"Authorization": f"Bearer {report.query}"})
        [scenario] = self.server.stop(0)["scenarios"]
        self.assertEqual([fault["by_hand"] for fault in scenario["faults"]], [False])

    def test_an_operator_who_has_been_warned_may_spend_the_verdict(self):
        self.server = self.drill(self.write("drill.lua", """
            local api = dependency("api", {})
            scenario("spoilt", function()
              api:load({ rate = 20 })
              api:inject(fault.status(503), { every = 2 })
              pause("look")
              expect(1):equals(1)
            end)
        """))
        browse("load", f"http://{self.server.admin}/dashboard")
        step("spoilDrill")
        self.server.stop(3)

    def test_a_slip_of_the_hand_injects_and_ends_nothing_more(self):
        self.server = self.serve(self.write("two.lua", """
            dependency("first", {})
            local second = dependency("second", {})
            for status = 501, 505 do second:inject(fault.status(status)) end
        """))
        browse("accidents", f"http://{self.server.admin}/dashboard")
        result = self.server.stop()
        self.assertEqual([fault["spec"] for fault in result["faults"] if fault["by_hand"]],
                         ["status=503,duration=1m", "hang,duration=1m", "status=506,duration=10m",
                          "status=507,duration=1h", "status=508,duration=1h"])
        self.assertEqual([mark["event"] for mark in result["marks"]], ["note", "stop"])

    def test_a_slip_of_the_hand_passes_no_pause_unread(self):
        self.server = self.drill(self.write("drill.lua", """
            dependency("api", {})
            scenario("pauses", function() for i = 1, 4 do pause("pause " .. i) end end)
        """))
        browse("pauses", f"http://{self.server.admin}/dashboard")
        self.assertEqual(self.api("GET", "/v1/dependencies").json["drill"]["pause"]["number"], 4)

    def test_a_page_of_another_origin_can_neither_act_nor_read(self):
        self.server = self.serve(self.write("api.lua", 'dependency("api", {})'))
        with Nginx("default_type text/html;") as nginx:
            browse("stranger", nginx.url + "/", f"http://{self.server.admin}")
        self.assertEqual(self.api("GET", "/proxies").json, {})
        self.assertEqual(self.server.stop()["faults"], [])


class Events(ControlTest):
    def viewer(self):
        viewer = self.enterContext(socket.socket())
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        viewer.settimeout(20)
        host, port = self.server.admin.split(":")
        viewer.connect((host, int(port)))
        viewer.sendall(b"GET /v1/events HTTP/1.0\r\nHost: localhost\r\n\r\n")
        return self.enterContext(viewer.makefile("rb"))

    @staticmethod
    def frames(viewer):
        return (json.loads(line[6:]) for line in viewer if line.startswith(b"data: "))

    def test_each_second_and_each_event_is_sent_once(self):
        self.server = self.serve(self.write("api.lua", LOADED))
        viewer, started, notes = self.viewer(), [], []
        for frame in self.frames(viewer):
            samples = frame["dependencies"][0]["samples"]
            self.assertEqual(samples["first"], len(started))
            started += samples.get("started", [])
            notes += [entry["text"] for entry in frame["events"]]
            if not notes:
                self.api("POST", "/v1/notes", {"text": f"note {frame['now_ms']}"}, status=201)
            if len(started) >= 3:
                break
        self.assertEqual(len(notes), len(set(notes)))
        self.assertTrue(notes)
        self.assertAlmostEqual(sum(started), 40 * len(started), delta=40)

    def test_the_log_of_a_run_has_its_outages_too(self):
        self.squall("run", self.write("down.lua", f"""
            local api = dependency("api", {{ upstream = "http://127.0.0.1:{free_port()}" }})
            scenario("down", function()
              expect(api:request({{}}).status):equals(502)
              sleep("1500ms")
            end)
        """), "--log", "log")
        self.assertIn("api is failing, and no fault is the cause: the connection was refused",
                      (self.folder / "log").read_text())

    def test_viewers_that_stall_cost_no_more_memory(self):
        many = 'for i = 1, 200 do dependency(("d"):rep(190) .. i, {}) end'
        self.server = self.serve(self.write("many.lua", many), program=SQUALL_RELEASE)
        for _ in range(4):
            for index in range(1, 201):
                self.api("POST", f"/v1/dependencies/{'d' * 190}{index}/faults",
                         {"spec": "hang,name=" + "n" * 1000}, status=201)
        viewers = [self.viewer() for _ in range(3)]

        def memory_after_frames():
            """Each note asks for a frame of over 1 MiB for each viewer."""
            for _ in range(20):
                self.api("POST", "/v1/notes", {"text": "more"}, status=201)
                time.sleep(0.11)
            return memory_mib(self.server)

        full = memory_after_frames()
        self.assertLess(memory_after_frames() - full, 15)
        self.api("POST", "/v1/notes", {"text": "last"}, status=201)
        self.assertTrue(any(entry["text"] == "last" for frame in self.frames(viewers[0])
                            for entry in frame["events"]))

    def test_viewers_are_limited_and_one_that_leaves_makes_room(self):
        self.server = self.serve()
        viewers = []
        for _ in range(64):
            viewers.append(self.connect(self.server.admin))
            viewers[-1].send(b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            self.assertEqual(viewers[-1].read(12), b"HTTP/1.1 200")
        self.api("GET", "/v1/events", status=503)
        self.api("POST", "/v1/stop")
        viewers[0].close()
        wait_until(lambda: b" 200 " in self.viewer().readline(), "room for a viewer")

    def test_a_name_that_was_pointed_at_loopback_gets_nothing(self):
        self.server = self.serve()
        for path in ("/dashboard", "/v1/events", "/metrics"):
            self.api("GET", path, status=403, headers={"Host": "rebound.example"})
        self.api("POST", "/reset", status=403, headers={"Origin": "http://rebound.example"})
        self.api("GET", "/dashboard/missing.js", status=404)
