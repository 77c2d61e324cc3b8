"""`squall drill`: its steps, and what it does to keep real traffic safe."""
import fcntl
import json
import os
import pty
import signal
import socket
import subprocess
import time
from datetime import datetime

from support.control import ControlTest, ask
from support.scenario import HOLDS, ScenarioTest
from support.squall import ROOT, free_port, wait_until
from support.traffic import Traffic

PLAIN = 'local api = dependency("api", {})'
GUARDED = ('local api = dependency("api", { resilience = '
           '{ breaker = { min_calls = 5, window = "1s", open_for = "10m" } } })')
HARM = f'api:inject(fault.status(503)) pause("look") {HOLDS}'


class DrillTest(ScenarioTest, ControlTest):
    def begin(self, body, *arguments, top=PLAIN):
        self.server = self.drill(self.write_scenario(body, top), *arguments)
        return self.server

    def ctl(self, *arguments, **options):
        return self.squall("ctl", *arguments, "--admin", self.server.admin, **options)

    def status(self):
        return ask(self.server.url.removeprefix("http://"), "GET", "/").status

    def logged(self):
        return [json.loads(line) for line in (self.folder / "log").read_text().splitlines()]


class Steps(DrillTest):
    def test_the_example_passes(self):
        result = self.result("drill", ROOT / "scenarios/game-day.lua", "--yes", "--once",
                             "--admin", "127.0.0.1:0", "--log", "log")
        self.assertEqual((result["mode"], result["passed"]), ("drill", True))
        self.assertEqual([each["cause"] for each in self.logged() if each["event"] == "outage"],
                         ["injected"])
        events = [entry["event"] for entry in self.logged()
                  if entry["event"] not in ("transition", "outage", "recovery")]
        self.assertEqual(events, ["phase", "steady", "pause", "fault", "phase", "note", "fault_end",
                                  "stop", "verdict"])

    def test_it_waits_at_each_pause_and_serves_on_after_the_end(self):
        drill = self.begin(f'pause("first") {HARM}', "--html", "report.html")
        drill.await_output("pause: first")
        self.assertEqual(self.status(), 200)
        self.assertIn("paused: first", self.ctl("status").stdout)
        self.ctl("next")
        drill.await_output("pause: look")
        self.assertEqual(self.status(), 503)
        self.api("POST", "/v1/next", {"pause": 1}, status=409)
        self.ctl("note", "alarm", "\x1b[2J")
        self.ctl("next")
        drill.await_output("keeps serving")
        self.assertEqual(self.status(), 200)
        self.assertIn("alarm \\x1B[2J", (self.folder / "report.html").read_text())
        self.assertNotIn("\x1b", drill.output())
        self.assertIn("is over", self.ctl("next", status=2).stderr)

        self.ctl("note", "afterwards")
        self.ctl("exit")
        self.assertEqual(drill.finish(0)["scenarios"][0]["marks"][-1]["text"], "afterwards")

    def test_enter_goes_on_but_not_if_it_was_pressed_too_early(self):
        terminal, child = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, child)
        os.write(terminal, b"\n\n")
        name = self.write_scenario(f'sleep("1s") pause("a") sleep("1s") pause("b") {HOLDS}')
        process = self.start(
            "drill", name, "--once", "--admin", "127.0.0.1:0", "--log", "log",
            preexec_fn=lambda: os.login_tty(os.dup(child)))

        def events():
            return [entry["event"] for entry in self.logged()]

        wait_until(lambda: (self.folder / "log").exists() and events() == ["pause"], "a pause")
        os.write(terminal, b"\n\n")
        wait_until(lambda: events() == ["pause", "next", "pause"], "the second pause")
        time.sleep(0.2)
        self.assertIsNone(process.poll())
        os.write(terminal, b"\n")
        self.finish(process, 0)

    def test_an_enter_that_is_held_down_passes_one_pause(self):
        terminal, child = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, child)
        name = self.write_scenario(f'pause("a") pause("b") {HOLDS}')
        self.start("drill", name, "--admin", "127.0.0.1:0", "--log", "log",
                   preexec_fn=lambda: os.login_tty(os.dup(child)))
        wait_until(lambda: (self.folder / "log").exists() and self.logged(), "a pause")
        for _ in range(10):
            os.write(terminal, b"\n")
            time.sleep(0.04)
        wait_until(lambda: len(self.logged()) >= 3, "the second pause")
        self.assertEqual([entry["event"] for entry in self.logged()], ["pause", "next", "pause"])

    def test_one_scenario_must_be_picked(self):
        self.write("two.lua", f"""
            {PLAIN}
            scenario("outage", function() {HOLDS} end)
            scenario("long outage", function() expect(1):equals(2) end)
        """)
        self.assertIn("--filter", self.squall("drill", "two.lua", status=2).stderr)
        self.squall("drill", "two.lua", "--filter", "outage", "--once", "--admin", "127.0.0.1:0")

    def test_writing_the_reports_leaves_the_scenario_its_name(self):
        self.write("named.lua", f'{PLAIN} scenario("outage: one", function() {HOLDS} end)')
        self.server = self.drill("named.lua")
        self.server.await_output("keeps serving")
        self.assertIn('"outage: one" is over: passed', self.ctl("status").stdout)
        self.server.stop(0)

    def test_bad_notes_and_toxics_are_refused(self):
        drill = self.begin(f'pause("p") {HOLDS}')
        for body in ({}, {"text": " "}, {"text": "x" * 501}, {"text": 1}, {"txt": "x"}, "{"):
            self.api("POST", "/v1/notes", body, status=400)
        self.api("GET", "/proxies", status=403)
        self.assertEqual([mark["event"] for mark in drill.stop()["scenarios"][0]["marks"]],
                         ["pause"])


class Safety(DrillTest):
    def test_no_request_fails_after_an_error_in_the_script(self):
        cases = {"an open breaker": (GUARDED, 'fault.status(503)) api:wait_for("open", "20s")'),
                 "a closed port": (PLAIN, 'fault.refuse()) sleep("300ms")'),
                 "a hang": (PLAIN, 'fault.hang()) sleep("300ms")')}
        for case, (top, harm) in cases.items():
            with self.subTest(case):
                body = f'pause("p") api:inject({harm} pause("q") error("oops")'
                drill = self.begin(body, "--log", "log", top=top)
                with Traffic(drill.url) as traffic:
                    self.assertEqual(traffic.since(0, 5), {200})
                    self.ctl("next")
                    drill.await_output("pause: q")
                    self.ctl("next")
                    drill.await_output("oops")
                    stop, end = [entry for entry in self.logged()
                                 if entry["event"] in ("stop", "fault_end")][-2:]
                    self.assertEqual((stop["event"], stop["at_ms"]), ("stop", end["at_ms"]))
                    moment = datetime.fromisoformat(end["time"]).timestamp() + 0.001
                    self.assertEqual(traffic.since(moment, 50), {200})
                self.assertGreater(len(traffic.since(0)), 1)
                self.assertEqual(drill.stop(2)["scenarios"][0]["verdict"], "error")

    def test_abort_if_watches_during_a_pause(self):
        drill = self.begin(f"""
            abort_if("errors", function() return api:stats({{ last = "1s" }}).failed > 0 end)
            {HARM}""")
        drill.await_output("pause: look")
        self.assertEqual(self.status(), 503)
        drill.await_output("aborted: errors")
        self.assertEqual(self.status(), 200)
        drill.stop(1)

    def test_stop_aborts_and_never_ends_the_proxy(self):
        drill = self.begin(f"api:load({{ rate = 100 }}) {HARM} api:inject(fault.hang())")
        drill.await_output("pause: look")
        self.assertIn("Stopped 1 fault, and aborted", self.ctl("stop").stdout)
        self.ctl("stop")
        requests = self.api("GET", "/v1/dependencies/api/stats").json["requests"]
        self.assertEqual(self.status(), 200)
        [scenario] = drill.stop(1)["scenarios"]
        self.assertEqual((scenario["failures"][0]["id"], len(scenario["faults"])), ("aborted", 1))
        self.assertLessEqual(scenario["dependencies"][0]["stats"]["requests"], requests + 1)

    def test_a_fault_that_is_healed_by_hand_cannot_give_a_pass(self):
        drill = self.begin(HARM, "--once")
        drill.await_output("pause: look")
        self.assertEqual(self.status(), 503)
        self.ctl("heal")
        self.ctl("next")
        self.assertIn("stopped by hand", drill.finish(3)["scenarios"][0]["error"]["message"])

    def test_a_fault_that_is_made_by_hand_cannot_earn_the_script_a_pass(self):
        drill = self.begin('api:load({ rate = 100 }) api:wait_for("open", "20s")', "--once",
                           top=GUARDED)
        self.ctl("inject", "api", "status=503")
        [scenario] = drill.finish(3)["scenarios"]
        self.assertTrue(scenario["expectations"][0]["passed"])
        self.assertIn("injected 1 more fault", scenario["error"]["message"])

    def test_one_that_hit_nothing_leaves_the_verdict_alone(self):
        drill = self.begin(f'pause("look") api:request({{}}) {HOLDS}', "--once")
        drill.await_output("pause: look")
        self.ctl("inject", "api", "status=503,match.path=/other")
        self.ctl("next")
        drill.finish(0)

    def test_a_fault_that_expires_during_a_pause_cannot_give_a_pass(self):
        drill = self.begin(f"""api:inject(fault.status(503), {{ duration = "1s" }})
                               api:request({{}}) pause("look") {HOLDS}""", "--once")
        drill.await_output("which expired")
        self.ctl("next")
        self.assertIn("during a pause", drill.finish(3)["scenarios"][0]["error"]["message"])

    def test_a_guard_that_cannot_see_the_callers_cannot_give_a_pass(self):
        drill = self.begin(f"""
            abort_if("errors", function() return api:stats({{ last = "1s" }}).failed > 0 end)
            pause("look") api:inject(fault.refuse(), {{ optional = true }}) sleep("50ms")
            {HOLDS}""", "--once")
        drill.await_output("pause: look")
        self.assertEqual(self.status(), 200)
        self.ctl("next")
        self.assertIn("blind", drill.finish(3)["scenarios"][0]["error"]["message"])

    def test_the_drain_delivers_the_writes_that_were_queued(self):
        top = 'local api = dependency("api", { resilience = { fallback = { queue = true } } })'
        name = self.write_scenario("""
            api:inject(fault.status(503))
            for _ = 1, 6 do
              expect(api:request({ method = "POST", idempotency_key = true }).status):equals(202)
            end""", top)
        result = self.result("drill", name, "--once", "--admin", "127.0.0.1:0")
        self.assertEqual(result["scenarios"][0]["dependencies"][0]["stats"]["delivered"], 6)

    def test_a_second_sigterm_ends_the_drain_and_writes_that_are_lost_fail_the_drill(self):
        top = """local api = dependency("api", { mock = { status = 503 },
            resilience = { fallback = { queue = true } } })"""
        drill = self.drill(self.write_scenario("""
            expect(api:request({ method = "POST", idempotency_key = true }).status):equals(202)
            """, top))
        drill.await_output("keeps serving")
        drill.process.terminate()
        drill.await_output("draining")
        time.sleep(0.2)
        began = time.monotonic()
        result = drill.stop(1)
        self.assertLess(time.monotonic() - began, 8)
        self.assertFalse(result["passed"])
        self.assertEqual([failure["id"] for failure in result["scenarios"][0]["failures"]],
                         ["lost-writes"])

    def test_every_fault_expires(self):
        drill = self.begin('api:inject(fault.reset(), { duration = "1h" }) ' + HARM,
                           top=PLAIN + " api:inject(fault.hang())")
        drill.await_output("pause: look")
        faults = self.api("GET", "/v1/dependencies/api/faults").json["faults"]
        self.assertEqual([round(fault["expires_in_ms"] / 60000) for fault in faults], [10, 60, 10])
        drill.stop()

    def test_the_first_ctrl_c_heals_and_the_second_drains(self):
        origin = self.upstream()
        drill = self.begin(HARM, "--upstream", f"api=http://{origin.address}")
        drill.await_output("pause: look")
        drill.process.send_signal(signal.SIGINT)
        drill.await_output("keeps serving")
        caller = self.connect(f"{drill.host}:{drill.port}")
        caller.send(b"GET / HTTP/1.1\r\nHost: api\r\n\r\n")
        served = origin.accept()
        time.sleep(0.1)
        drill.process.send_signal(signal.SIGINT)
        drill.await_output("draining")

        def is_refused():
            with socket.socket() as late:
                return late.connect_ex((drill.host, drill.port)) != 0

        wait_until(is_refused, "the port to close")
        served.send(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        self.assertEqual(caller.read(12), b"HTTP/1.1 200")
        caller.close()
        self.assertEqual(drill.finish(130)["scenarios"][0]["verdict"], "interrupted")

    def test_a_terminal_that_hangs_up_or_suspends_leaves_the_proxy_serving(self):
        drill = self.begin(HARM)
        drill.await_output("pause: look")
        drill.process.send_signal(signal.SIGTSTP)
        self.assertEqual(self.status(), 503)
        drill.process.send_signal(signal.SIGHUP)
        drill.await_output("keeps serving")
        self.assertEqual(self.status(), 200)
        drill.stop(130)

    def test_output_that_nobody_reads_holds_up_nothing(self):
        admin, port = f"127.0.0.1:{free_port()}", free_port()
        name = self.write_scenario(f'for _ = 1, 5000 do note(("x"):rep(500)) end {HARM}',
                                   f'local api = dependency("api", {{ listen = {port} }})')
        process = self.start("drill", name, "--admin", admin, "--log", "-", "--json", "out.json",
                             stderr=subprocess.PIPE)
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
        self.assertIn(b"127.0.0.1", os.read(process.stderr.fileno(), 100))
        wait_until(lambda: ask(f"127.0.0.1:{port}", "GET", "/").status == 503, "the fault")
        self.assertEqual(ask(admin, "POST", "/v1/stop").json, {"stopped": 1, "aborted": True})
        self.assertEqual(ask(f"127.0.0.1:{port}", "GET", "/").status, 200)
        with open(f"/proc/{process.pid}/fd/2", "wb", buffering=0) as errors:
            os.set_blocking(errors.fileno(), False)
            while errors.write(b"."):  # No room is left for the word that the log lost lines.
                pass
        process.terminate()
        wait_until(lambda: process.poll() is not None, "the exit")
        self.assertEqual(process.returncode, 2)
        self.assertEqual(len(self.saved("out.json")["scenarios"][0]["faults"]), 1)


class DryRun(DrillTest):
    def test_each_fault_is_counted_and_none_is_felt(self):
        drill = self.begin("""
            for _, harm in ipairs({ fault.hang(), fault.refuse(), fault.connect_timeout(),
                fault.dns("servfail"), fault.rate_limit({ limit = 4, per = "1h" }) }) do
              api:inject(harm)
            end
            api:inject(fault.status(503), { every = 5 })
            api:wait_for("open", "10ms")
            pause("look")
            expect(1):equals(1)
        """, "--dry-run", "--once")
        drill.await_output("pause: look")
        self.ctl("inject", "api", "reset")
        self.assertEqual({self.status() for _ in range(10)}, {200})
        self.ctl("next")
        result = drill.finish(3)
        [scenario] = result["scenarios"]
        self.assertEqual([fault["hits"] for fault in scenario["faults"]],
                         [10, 10, 10, 10, 6, 2, 10])
        self.assertEqual((result["passed"], scenario["expectations"]), (False, []))

    def test_a_raw_connection_is_counted_and_left_alone(self):
        origin = self.upstream()
        drill = self.begin(
            'pause("p") api:inject(fault.reset()) api:inject(fault.refuse()) pause("q")',
            "--dry-run", "--upstream", f"api=tcp://{origin.address}")
        drill.await_output("pause: p")
        caller, served = self.connect(drill.url), origin.accept()
        self.ctl("next")
        drill.await_output("pause: q")
        self.assert_carries(caller, served)
        self.assert_carries(served, caller)
        self.assertEqual([fault["hits"] for fault in drill.stop()["scenarios"][0]["faults"]],
                         [1, 1])


class Unattended(ScenarioTest):
    def test_a_system_that_is_not_steady_gets_no_verdict_and_no_harm(self):
        scenario = self.sim(f'{HOLDS} steady("calm", function() return false end) {HARM}', status=3)
        self.assertEqual((scenario["error"]["message"], scenario["faults"]),
                         ("not steady: calm", []))
        self.sim('expect(1):equals(2) steady("calm", function() end)', status=1)

    def test_abort_if_is_checked_four_times_a_second_and_stops_the_faults(self):
        scenario = self.sim(f"""
            api:load({{ rate = 100 }})
            abort_if("slow", function() return api:stats().unfinished > 10 end)
            sleep("1.1s")
            api:inject(fault.hang())
            sleep("1m") {HOLDS}""", status=1)
        self.assertEqual(scenario["faults"][0]["end_ms"], 1250)
        self.assertEqual(scenario["failures"][0]["message"], "aborted: slow")

    def test_abort_if_is_checked_at_the_end_too(self):
        self.sim(f'abort_if("late", function() return now() > 0 end) sleep("1ms") {HOLDS}',
                 status=1)

    def test_a_guard_is_no_expectation_and_leaves_no_warning(self):
        scenario = self.sim('abort_if("x", function() return api:stats().p99 ~= nil end)', status=1)
        self.assertEqual((scenario["failures"][0]["id"], scenario["warnings"]),
                         ("no-expectation", []))

    def test_an_error_that_is_caught_leaves_the_guard_on_and_the_scenario_as_it_was(self):
        scenario = self.sim("""
            pcall(abort_if, "late", function() assert(now() > 0) return now() > 2000 end)
            api:load({ rate = 100, duration = "100ms" })
            api:inject(fault.latency("1s"))
            expect(api:stats(phase("slow", "100ms")).unfinished):equals(0)
            sleep("1m")""", status=1)
        self.assertEqual([each["message"] for each in scenario["failures"]], ["aborted: late"])
        self.assertLess(scenario["duration_ms"], 3000)

    def test_run_logs_its_events(self):
        self.squall("run", self.write_scenario('note("a\\nb") expect(1):equals(2)'), "--log", "log",
                    status=1)
        entries = [json.loads(line) for line in (self.folder / "log").read_text().splitlines()]
        self.assertEqual([entry["event"] for entry in entries],
                         ["scenario", "note", "failure", "verdict"])
        self.assertEqual((entries[1]["text"], entries[3]["verdict"]), ("a\nb", "failed"))

    def test_mistakes(self):
        self.assert_mistakes({
            'steady("s", true)': "expected a function",
            'steady("s", function() return 0 end)': "return a comparison",
            'abort_if("a", function() return guarded:state() end)': "return a comparison",
            'abort_if("a", function() end)': "returned nothing",
            "abort_if(function() end)": "expected a function",
            'pause("a", "5s")': "at most 1 argument",
            "note()": "note's text",
            'for _ = 1, 10001 do note("n") end': "at most 10000 notes",
        })
