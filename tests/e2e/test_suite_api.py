"""What a test suite uses of /v1, and the fixtures of its guide."""
import json
import re

from support.control import ControlTest
from support.curl import curl
from support.intercepted import InterceptedTest
from support.openapi import ApiTest
from support.squall import ROOT, wait_until

API = "/v1/dependencies/api"
GET = b"GET /a HTTP/1.1\r\nHost: x\r\n\r\n"


class SuiteTest(ApiTest):
    def start(self, options="", script=""):
        self.server = self.serve(self.write(
            "api.lua", f'local api = dependency("api", {{ {options} }})\n{script}'))
        self.reset()

    def reset(self):
        return self.api("POST", "/v1/reset").json

    def inject(self, spec):
        return self.api("POST", f"{API}/faults", {"spec": spec}, 201).json

    def get(self, part):
        return self.api("GET", f"{API}/{part}").json

    def call(self, *options, path="/"):
        return curl(self.server.url + path, *options)

    def raw_caller(self):
        return self.connect(f"{self.server.host}:{self.server.port}")


class Observing(SuiteTest):
    def test_a_server_follows_attempts_only_from_its_first_reset(self):
        self.server = self.serve(self.write("api.lua", 'dependency("api", {})'))
        self.call()
        for part in ("observe", "attempts"):
            self.assertIn("reset", self.api("GET", f"{API}/{part}", status=409).json["detail"])
        self.reset()
        self.assertEqual(self.get("observe")["attempts"], 0)
        self.call()
        self.assertEqual((self.get("stats")["requests"], self.get("stats")["retries"]), (1, 0))
        totals = self.server.stop()["dependencies"][0]["stats"]
        self.assertEqual((totals["requests"], totals["retries"]), (2, None))

    def test_the_log_shows_the_fate_of_each_attempt_and_no_credentials(self):
        self.start()
        self.inject("status=503,nth=1")
        lost = self.inject("reset=response,nth=2")
        for key in ("secret1", "secret1", "secret2"):
            self.call("--data", "secret", "--user", "me:secret", "--cookie", "a=secret",
                      "--header", f"X-Client-Token: {key}", path="/pay;id=secret?token=secret")
        log = self.get("attempts")
        self.assertNotIn("secret", json.dumps(log))
        fields = ("path", "status", "error", "fault", "forwarded", "upstream_status", "key_id",
                  "body_id")
        self.assertEqual([tuple(map(each.get, fields)) for each in log["attempts"]], [
            ("/pay", 503, None, "status", False, None, 1, 1),
            ("/pay", None, "reset", "reset", True, 200, 1, 1),
            ("/pay", 200, None, None, True, 200, 2, 1)])
        self.assertEqual((log["attempts"][1]["fault_id"], log["dropped"]), (lost["id"], 0))

    def test_a_route_picks_attempts_and_what_is_unknown_is_absent(self):
        self.start()
        self.inject("status=503,first=1")
        for path in ("/a/1", "/a/1", "/b"):
            self.call(path=path)
        seen = self.get("observe?route=GET+%2Fa%2F*")
        self.assertEqual((seen["attempts"], seen["calls"], seen["max_attempts"]), (2, 1, 2))
        self.assertNotIn("early_retries", seen)
        self.assertEqual([each["path"] for each in self.get("attempts?route=/b")["attempts"]],
                         ["/b"])
        for query in ("route=b", "route=", "route", "last=1s", "route=/a&route=/b", "route=%ff"):
            self.api("GET", f"{API}/observe?{query}", status=400)
        self.inject("refuse")
        self.assertNotIn("attempts", self.get("observe"))
        self.assertIn("not seen", self.get("attempts")["doubt"])

    def test_the_log_says_how_many_it_dropped(self):
        self.start('mock = { latency = "0ms" }')
        self.inject("status=503")
        caller = self.raw_caller()
        for _ in range(101):
            caller.send(GET * 100)
            received = b""
            while received.count(b"HTTP/1.1 503") < 100:
                received += caller.socket.recv(1 << 16)
        log = ControlTest.api(self, "GET", f"{API}/attempts").json
        self.assertEqual((len(log["attempts"]), log["dropped"]), (10000, 100))
        self.assertEqual(self.get("observe")["attempts"], 10100)
        self.api("GET", f"{API}/observe?route=/a", status=409)
        self.reset()
        self.assertEqual(self.get("attempts"), {"attempts": [], "dropped": 0})


class Resetting(SuiteTest):
    def test_the_next_test_sees_nothing_of_the_last(self):
        self.start(script='api:inject(fault.latency("1ms"))')
        self.inject("status=503")
        self.call()
        self.assertEqual(self.reset(), {"stopped": 1, "cancelled": 0, "never_fired": []})
        self.assertEqual([each["name"] for each in self.get("faults")["faults"]], ["latency"])
        self.assertEqual(self.call().status, 200)
        self.assertEqual(self.get("observe")["max_attempts"], 1)
        for query in ("", "?last=1h"):
            self.assertEqual(self.get(f"stats{query}")["failed"], 0)

    def test_a_fault_that_never_fired_is_named_once_even_if_it_has_ended(self):
        self.start()
        self.inject("hang,match.path=/other")
        self.inject("reset,match.path=/other,optional")
        self.inject("status=503")
        self.call()
        self.api("POST", "/v1/heal")
        [message] = self.reset()["never_fired"]
        self.assertRegex(message, "the fault hang,.* never fired on api")
        self.assertEqual(self.reset()["never_fired"], [])
        self.inject("refuse")
        self.assertEqual(len(self.reset()["never_fired"]), 1)
        self.inject("refuse")
        self.call()
        self.assertEqual(self.reset()["never_fired"], [])

    def test_waiting_calls_are_cancelled_and_never_reach_the_upstream(self):
        for engine in ("nil", '{ timeout = { attempt = "1m", total = "1m" } }'):
            for spec in ("hang", "latency=1m,direction=request"):
                with self.subTest(spec, engine=engine):
                    self.start(f"resilience = {engine}")
                    self.inject(spec)
                    caller = self.raw_caller()
                    caller.send(GET)
                    [held] = wait_until(lambda: self.get("attempts")["attempts"], "the attempt")
                    self.assertEqual(held["fault"], spec.split("=")[0])
                    self.assertEqual(self.reset()["cancelled"], 1)
                    self.assertRaises(ConnectionResetError, caller.socket.recv, 1)
                    self.assertEqual(self.get("stats")["in_flight"], 0)
                    self.assertNotIn("timeout", self.get("observe"))
                    self.assertEqual(self.server.stop()["dependencies"][0]["stats"]["forwarded"], 0)

    def test_a_sound_stream_goes_on(self):
        upstream = self.upstream()
        self.start(f'upstream = "{upstream.url}"')
        caller = self.raw_caller()
        caller.send(GET)
        origin = upstream.accept()
        origin.send(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        caller.socket.recv(1 << 16)
        self.assertEqual(self.reset()["cancelled"], 0)
        origin.send(b"data: on\n\n")
        self.assertIn(b"data: on", caller.socket.recv(1 << 16))

    def test_the_engine_starts_afresh(self):
        self.start('resilience = { breaker = { min_calls = 2, open_for = "1h" }, idempotency = {},'
                   ' fallback = { stale = "1h" } }')
        write = ("--data", "a", "--header", "Idempotency-Key: k")
        self.call(*write)
        self.call()
        self.inject("status=503")
        self.assertEqual(self.call().status, 200)
        self.assertEqual(self.api("GET", API).json["breaker"], "open")
        self.reset()
        self.call(*write)
        stats = self.get("stats")
        self.assertEqual([stats[name] for name in ("forwarded", "duplicates", "transitions")],
                         [1, 0, []])
        self.inject("status=503")
        self.assertEqual(self.call().status, 503)

    def test_a_queued_write_is_delivered_first(self):
        self.start('resilience = { fallback = { queue = true }, breaker = { min_calls = 1, '
                   'open_for = "1h" }, retry = { attempts = 1, backoff = { base = "1h" } } }')
        self.inject("refuse")
        self.assertEqual(self.call("--request", "PUT").status, 202)
        self.reset()
        self.assertEqual((self.get("queue")["queued"], self.get("observe")["attempts"]), (0, 0))
        self.assertEqual(self.server.stop()["dependencies"][0]["stats"]["delivered"], 1)

    def test_a_write_that_cannot_be_delivered_is_kept_and_fails_the_reset(self):
        self.start("resilience = { fallback = { queue = true }, retry = { attempts = 1 } }",
                   "api:inject(fault.refuse())")
        self.assertEqual(self.call("--request", "PUT").status, 202)
        self.assertIn("still has a write", self.api("POST", "/v1/reset", status=409).json["detail"])
        self.assertEqual(self.get("queue")["queued"], 1)

    def test_the_retry_budget_is_refilled(self):
        self.start('resilience = { retry = { attempts = 2, backoff = { base = "1ms" }, budget = '
                   '{ ratio = "1%", min_per_second = 0, window = "1h" } } }',
                   "api:inject(fault.status(503))")
        self.assertEqual([self.call().headers["squall-attempts"] for _ in range(2)], ["2", "1"])
        self.reset()
        self.assertEqual(self.call().headers["squall-attempts"], "2")

    def test_a_drill_is_not_reset(self):
        self.server = self.drill(self.write("drill.lua", """
            dependency("api", {})
            scenario("waits", function() sleep("1h") end)
        """))
        self.assertIn("drill", self.api("POST", "/v1/reset", status=409).json["detail"])

    def test_ctl_shows_attempts_and_fails_for_a_fault_that_never_fired(self):
        def ctl(*words, status=0):
            return self.squall("ctl", *words, "--admin", self.server.admin, status=status).stdout

        self.start()
        self.inject("status=503,first=1")
        self.inject("hang,match.path=/other")
        self.call()
        self.call()
        self.assertRegex(ctl("attempts", "api"),
                         r"GET / +503 +status +not reached.*\n +GET / +200")
        self.assertRegex(ctl("observe", "api"), r"max_attempts +2\n")
        self.assertIn("FAIL: the fault hang", ctl("reset", status=1))
        self.assertIn("Stopped 0 faults", ctl("reset"))


GUIDE = (ROOT / "docs/guides/test-suites.md").read_text()

# Each retries once. KEY=new makes that a bug.
SHOPS = {
    "shop.py": """
        import os, urllib.request, uuid

        def charge(cents):
            key = uuid.uuid4()
            for _ in range(2):
                key = uuid.uuid4() if os.environ["KEY"] == "new" else key
                try:
                    return urllib.request.urlopen(urllib.request.Request(
                        "https://payments.test/charges", str(cents).encode(),
                        {"Idempotency-Key": str(key)}))
                except OSError:
                    pass
    """,
    "shop.mjs": """
        import crypto from "node:crypto";
        export async function charge(cents) {
          const key = crypto.randomUUID();
          const nextKey = () => (process.env.KEY === "new" ? crypto.randomUUID() : key);
          const send = () => fetch("https://payments.test/charges", {
            method: "POST", body: String(cents), headers: { "Idempotency-Key": nextKey() } });
          await send().catch(send);
        }
    """,
}

# A test whose fault never fires.
IDLE = {
    "test_idle.py": """
        def test_idle(squall):
            squall.inject("payments.test", "hang")
    """,
    "idle.test.mjs": """
        import { test } from "node:test";
        import { inject } from "./squall.mjs";
        test("idle", () => inject("payments.test", "hang"));
    """,
}


class Guide(InterceptedTest):
    def follow(self, language, names, shop, idle, runner):
        """Returns the output of a second run, with a bug in the shop and an idle fault."""
        blocks = re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.M | re.S)
        for name, text in zip(names, blocks, strict=True):
            self.assertIn(f"`{name}`", GUIDE)
            self.write(name, text)
        self.write(shop, SHOPS[shop])
        [command] = re.findall(rf"^squall exec -- ({runner}.*)", GUIDE, re.M)

        def run(key, status):
            done = self.exec("--upstream", f"payments.test={self.plain.url}", run=command.split(),
                             env={"KEY": key}, status=status)
            self.assertEqual(done.result["exit_code"], status)
            return done.stdout

        run("same", 0)
        self.assertEqual([path for _, path in self.plain.seen], ["/charges"] * 2)
        self.write(idle, IDLE[idle])
        return run("new", 1)

    def test_pytest(self):
        output = self.follow("python", ("conftest.py", "test_charge.py"), "shop.py", "test_idle.py",
                             "pytest")
        self.assertIn("1 failed, 1 passed, 1 error", output)
        self.assertIn("never fired", output)

    def test_node(self):
        output = self.follow("js", ("squall.mjs", "charge.test.mjs"), "shop.mjs", "idle.test.mjs",
                             "node")
        self.assertIn("fail 2", output)
        self.assertIn("never fired", output)

    def test_a_reset_frees_a_hung_call_and_a_refused_host(self):
        self.write("suite.sh", f"""
            ask() {{ curl --silent --request "$1" "$SQUALL_URL/v1/$2" ${{3:+--data "$3"}}; }}
            ask POST dependencies/shop.test/faults '{{"spec": "hang"}}' >/dev/null
            curl --silent {self.at("shop.test")} &
            until ask GET dependencies/shop.test/attempts | grep -q hang; do sleep 0.02; done
            ask POST reset
            wait
            ask POST dependencies/shop.test/faults '{{"spec": "refuse"}}' >/dev/null
            curl --silent {self.at("shop.test")}
            ask GET dependencies/shop.test/observe
            ask POST reset
            curl --silent --output /dev/null {self.at("shop.test")}
            ask GET dependencies/shop.test/observe
        """)
        hung, barred, refused, seen = map(
            json.loads, self.exec(run=["sh", "suite.sh"]).stdout.splitlines())
        self.assertEqual((hung["cancelled"], refused["never_fired"]), (1, []))
        self.assertNotIn("attempts", barred)
        self.assertEqual((seen["attempts"], seen["max_attempts"]), (1, 1))
