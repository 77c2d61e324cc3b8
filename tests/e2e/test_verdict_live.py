"""What only a real process meets: being frozen, being interrupted, and a port that is taken."""
import json
import signal
import socket
import time
from xml.etree import ElementTree

from support.scenario import HOLDS, ScenarioTest

FREEZE_SECONDS = 1.5
WARNING = "only because Squall itself lagged"


def freeze(process, seconds):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


class LagTest(ScenarioTest):
    def run_frozen(self, checks, status, before=""):
        """Freezes Squall during a phase of load. Returns what it prints."""
        process = self.start("run", self.write_scenario(f"""
            {before}
            api:load({{ rate = 20 }})
            local stats = api:stats(phase("load", function() print("loaded") sleep("2s") end))
            {checks}
        """))
        self.await_line(process, "loaded")
        freeze(process, FREEZE_SECONDS)
        return self.finish(process, status)

    def test_a_latency_bound_missed_through_lag_gives_no_verdict(self):
        output = self.run_frozen('expect(stats.max):below("1s")', status=3)
        for words in ("NO VERDICT", "own lag was large enough to explain this", "fell behind"):
            self.assertIn(words, output)

    def test_lag_does_not_excuse_a_bound_that_the_dependency_misses_anyway(self):
        output = self.run_frozen('expect(stats.max):below("200ms")', status=1,
                                 before='api:inject(fault.latency("2s"))')
        self.assertNotIn("large enough to explain", output)

    def test_lag_does_not_excuse_another_failure_beside_the_one_it_explains(self):
        self.run_frozen('expect("a"):equals("b")\nexpect(stats.max):below("1s")', status=1)

    def test_lag_does_not_excuse_a_fault_that_never_fired(self):
        self.run_frozen('expect(stats.max):below("1s")', status=1,
                        before="guarded:inject(fault.hang())")

    def test_lag_drops_no_request_and_does_not_spoil_a_pass(self):
        self.assertIn("fell behind", self.run_frozen("expect(stats.ok):equals(40)", status=0))

    def test_a_bound_met_only_through_lag_gives_no_verdict(self):
        self.assertIn(WARNING, self.run_frozen('expect(stats.max):above("1s")', status=3))

    def test_nor_does_a_silence_that_lag_made_or_a_sum_of_lagged_times(self):
        self.assertIn(WARNING, self.run_frozen('expect(api:observe().quiet_for):above("1s")', 3))
        self.assertIn("pass it straight to expect",
                      self.run_frozen("expect(stats.max - stats.p50):above(1000)", status=3))


class BreakerLagTest(ScenarioTest):
    def run_frozen(self, before, status, check='expect(stats.error_rate):below("5%")'):
        """Freezes Squall past the timeout of the calls in flight. Returns the phase's figures.

        The responses come over a socket, which is read after the timeouts have fired.
        """
        top = """local server = dependency("server", { mock = { latency = "400ms" } })
            local api = dependency("api", { upstream = server.url, resilience = {
              timeout = { attempt = "1s" },
              breaker = { min_calls = 2, error_rate = "5%", open_for = "1m" } } })"""
        process = self.start("run", self.write_scenario(f"""
            {before}
            api:load({{ rate = 20 }})
            local stats = api:stats(phase("load", function()
              sleep("300ms") print("loaded") sleep("4s")
            end))
            {check}
        """, top), "--json", "out.json")
        self.await_line(process, "loaded")
        freeze(process, FREEZE_SECONDS)
        self.finish(process, status)
        return self.saved("out.json")["scenarios"][0]["dependencies"][1]["stats"]

    def test_a_mocks_response_that_was_due_before_the_timeout_comes_before_it(self):
        """The freeze comes once the mock has the request. One that was on its way times out."""
        top = """local api = dependency("api", { mock = { latency = "3s" },
            resilience = { retry = false, timeout = { attempt = "3100ms" } } })"""
        process = self.start("run", self.write_scenario("""
            parallel(function() expect(api:request().status):equals(200) end,
                     function() sleep("10ms") sleep("10ms") print("sent") end)
        """, top), "--json", "out.json")
        self.await_line(process, "sent")
        freeze(process, 3.2)
        self.finish(process, 0)
        [scenario] = self.saved("out.json")["scenarios"]
        self.assertGreater(scenario["duration_ms"], 3100)

    def test_rejections_that_follow_timeouts_made_by_lag_give_no_verdict(self):
        self.assertGreater(self.run_frozen("", status=3)["rejected"], 0)

    def test_an_opening_that_lag_made_is_no_pass(self):
        self.run_frozen("", 3, "expect(stats.opens):above(0)")

    def test_lag_does_not_excuse_rejections_that_follow_errors(self):
        self.assertGreater(self.run_frozen("api:inject(fault.status(503))", status=1)["lagged"], 0)


class BriefLagTest(ScenarioTest):
    """Squall is frozen for a small part of one call of 4 s."""

    def doubted(self, frozen_at, seconds, bound):
        """Which of three ways to time the call get no verdict."""
        process = self.start("run", self.write_scenario(f"""
            api:inject(fault.latency("4s"))
            local done = false
            local reply, waited = parallel(
              function() local reply = api:request() done = true return reply end,
              function() return wait_until(function() return done end, "1m") end,
              function() sleep("{frozen_at}") print("now") end)
            expect(reply.latency, "reply"):between("{bound}", "1m")
            expect(api:stats().max, "stats"):between("{bound}", "1m")
            expect(waited, "wait"):between("{bound}", "1m")
        """), "--json", "out.json")
        self.await_line(process, "now")
        freeze(process, seconds)
        self.assertIn("fell behind", self.finish(process, 3))
        [scenario] = json.loads((self.folder / "out.json").read_text())["scenarios"]
        return [each["label"] for each in scenario["expectations"] if WARNING in each["got"]]

    def test_lag_while_a_call_is_waiting_anyway_casts_no_doubt_on_its_latency(self):
        self.assertEqual(self.doubted(frozen_at="200ms", seconds=0.2, bound="3.95s"), ["wait"])

    def test_lag_that_carries_a_call_past_its_bound_gives_no_verdict(self):
        self.assertEqual(self.doubted(frozen_at="3.3s", seconds=0.9, bound="4.15s"),
                         ["reply", "stats", "wait"])


class InterruptTest(ScenarioTest):
    def interrupt(self, command, line, number=signal.SIGINT):
        """Signals a run once it has printed `line`. Returns its scenarios."""
        process = self.start(command, "test.lua", "--json", "out.json", "--junit", "out.xml")
        self.await_line(process, line)
        process.send_signal(number)
        self.assertIn("1 interrupted", self.finish(process, 128 + number))
        self.assertEqual(ElementTree.parse(self.folder / "out.xml").getroot().get("errors"), "1")
        result = json.loads((self.folder / "out.json").read_text())
        self.assertFalse(result["passed"])
        return result["scenarios"]

    def test_a_signal_ends_the_run_with_the_results_so_far(self):
        self.write("test.lua", f"""
            local api = dependency("api")
            scenario("first", function() {HOLDS} end)
            scenario("second", function()
              expect(api:request().status):equals(200)
              api:inject(fault.hang(), {{ first = 5 }})
              api:load({{ rate = 100 }})
              phase("long", function() sleep("100ms") print("waiting") sleep("24h") end)
            end)
            scenario("third", function() {HOLDS} end)
        """)
        for command in ("run", "sim"):
            for number in (signal.SIGINT, signal.SIGTERM):
                with self.subTest(command=command, signal=number):
                    first, second = self.interrupt(command, "waiting", number)
                    self.assertEqual((first["passed"], second["passed"]), (True, False))
                    self.assertEqual(second["expectations"][0]["actual"], 200)
                    self.assertEqual(second["phases"][0]["name"], "long")

    def test_a_signal_between_scenarios_does_not_leave_a_green_report(self):
        # Its report is too long for a pipe, so Squall is still writing it when the signal comes.
        self.write("test.lua", f"""
            scenario("first", function() {HOLDS} end)
            scenario(("long"):rep(100000), function() {HOLDS} end)
            scenario("last", function() {HOLDS} end)
        """)
        process = self.start("sim", "test.lua", "--junit", "out.xml")
        while process.stdout.read(1) not in ("g", ""):
            pass
        process.send_signal(signal.SIGINT)
        self.finish(process, 130)
        report = ElementTree.parse(self.folder / "out.xml").getroot()
        self.assertEqual((report.get("tests"), report.get("errors")), ("3", "1"))


class EnvironmentTest(ScenarioTest):
    def test_a_port_that_is_taken_gives_no_verdict(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            address = "127.0.0.1:%d" % taken.getsockname()[1]
            file = self.write_scenario(HOLDS, f'dependency("api", {{ listen = "{address}" }})')
            output = self.squall("run", file, status=3).stdout
        self.assertIn("NO VERDICT", output)
        self.assertIn(address, output)
