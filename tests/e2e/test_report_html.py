"""--html, opened in the real Chromium."""
import json

from support.browser import HOSTILE, browse, step
from support.scenario import ScenarioTest
from support.squall import ROOT, SQUALL_RELEASE

GAME_DAY = ROOT / "scenarios/game-day.lua"
AMBER = "rgb(255, 194, 51)"


class HtmlReport(ScenarioTest):
    def open(self, name, *arguments):
        return browse("report", (self.folder / name).as_uri(), *arguments)

    def test_a_drill_has_its_figures_faults_and_breaker_on_one_timeline(self):
        self.squall("drill", GAME_DAY, "--yes", "--once", "--admin", "127.0.0.1:0",
                    "--html", "drill.html", "--json", "drill.json")
        page = self.open("drill.html")
        self.assertTrue(page["text"].startswith("PASS"))
        self.assertGreaterEqual(page["peaks"]["p99"], 300)
        for line in ("ok", "fallbacks", "timeouts"):
            self.assertGreater(page["peaks"][line], 0)
        self.assertLessEqual({"Healing", "baseline", "hang,duration=30s", "open", "half-open"},
                             set(page["bands"]))
        self.squall("report", "drill.json", "--html", "again.html")
        self.assertEqual((self.folder / "again.html").read_text(),
                         (self.folder / "drill.html").read_text())

    def test_failures_come_first_and_text_stays_text(self):
        self.write("two.lua", """
            local text = param("text", "")
            local api = dependency(text, {})
            scenario("fine", function() expect(1):equals(1) end)
            scenario(text, function()
              api:load({ rate = 50 })
              api:inject(fault.status(503), { name = text, burst = { on = "1s", off = "1s" } })
              note(text)
              record(text, text)
              expect(api:stats(phase(text, "6s")).error_rate, "errors " .. text):below("1%")
            end)
        """)
        self.squall("sim", "two.lua", "--set", f"text={HOSTILE}", "--html", "failed.html", status=1)
        page = self.open("failed.html", HOSTILE)
        self.assertTrue(page["text"].startswith("FAIL"))
        places = [page["text"].index(text) for text in ("expected below 1%", "Latency", "fine")]
        self.assertEqual(places, sorted(places))
        self.assertEqual(page["peaks"]["failed"], 50)
        self.assertEqual(len([band for band in page["bands"] if band.startswith("status=503")]), 3)
        # As on the dashboard, where red is for trouble that is real.
        self.assertEqual(set(page["faultColours"]), {AMBER})

    def test_a_failed_expectation_is_marked_over_the_time_that_it_measured(self):
        self.write("marks.lua", """
            local api = dependency("api", { mock = { latency = "10ms" } })
            local db = dependency("db", {
              mock = { latency = "5ms" },
              resilience = { breaker = { min_calls = 5, open_for = "1s" } } })
            scenario("marks", function()
              api:load({ rate = 100 })
              db:load({ rate = 100 })
              local calm = phase("calm", "2s")
              api:inject(fault.latency("200ms"))
              local slow = phase("slow", "3s")
              api:heal()
              sleep("3s")
              expect(api:stats(calm).p99, "fast when calm"):below("50ms")
              expect(api:stats(slow).p99, "fast when slow"):below("50ms")
              expect(db:stats({ last = "1s" }).requests, "busy"):above(500)
              expect(1 + 1, "sum"):equals(3)
              db:wait_for("open", "2s")
            end)
        """)
        self.squall("sim", "marks.lua", "--html", "marks.html", status=1)
        slow, busy = "fast when slow: expected below 50ms", "busy: expected above 500"
        total = "sum: expected 3, got 2"
        wait = 'db:wait_for("open", "2s"): expected open within 2s, got closed for the whole 2s'
        expected = [(slow, 20, 30), (total, 80, 0), (busy, 70, 10), (total, 80, 0), (wait, 80, 20)]
        marks = self.open("marks.html")["failures"]
        self.assertEqual(len(marks), len(expected))
        for mark, (text, left, width) in zip(marks, expected):
            self.assertIn(text, mark["text"])
            self.assertAlmostEqual(mark["left"], left, delta=1)
            self.assertAlmostEqual(mark["width"], width, delta=1)

    def test_a_sweep_has_a_trade_off_plot_and_a_heat_map(self):
        self.write("sweep.lua", """
            local a, b = param("a", 1), param("b", "1s")
            tune({ vary = { a = { 1, 2, 10 }, b = { "500ms", "2s" } }, seeds = 2,
                   minimize = { "cost", "delay" } })
            scenario("s", function()
              record("cost", a)
              record("delay", ms(b) / a)
              expect(a):above(1)
            end)
        """)
        self.squall("tune", "sweep.lua", "--html", "quick.html")
        page = self.open("quick.html")
        self.assertEqual(page["heat"], ["dropped ✗", "100", "100"] * 2)
        self.assertEqual(page["peaks"], {"points": 1000})
        self.squall("tune", "sweep.lua", "--exhaustive", "--html", "sweep.html")
        page = self.open("sweep.html")
        self.assertEqual(page["heat"], ["0 ✗", "100", "100"] * 2)
        self.assertEqual(page["peaks"], {"points": 2000})

    def test_a_replay_has_a_timeline_at_its_true_rate_and_no_verdict(self):
        self.write("breaker.json", '{"min_calls": 5, "open_for": "5s"}')
        self.write("calls.jsonl", "\n".join(
            json.dumps({"start_time": 1.7e9 + i / 2, "duration": 20,
                        "response_code": 503 if 20 <= i < 60 else 200}) for i in range(80)))
        self.squall("replay", "calls.jsonl", "--config", "breaker.json", "--html", "replay.html")
        page = self.open("replay.html")
        self.assertIn("open", page["bands"])
        self.assertGreater(page["peaks"]["rejected"], 0)
        self.assertAlmostEqual(page["peaks"]["started"], 2, delta=0.7)
        self.assertLess(step("tallestRow"), 120)
        self.assertNotIn("PASS", page["text"])

    def test_an_audit_has_its_card(self):
        self.squall("audit", "--patience", "1s", "--html", "audit.html", "--",
                    "curl", "-sf", "{url}", status=1)
        self.assertRegex(self.open("audit.html")["text"], r"(?s)^FAIL.*curl.*FAIL\s+timeout")
        self.assertLess(step("tallestRow"), 120)

    def test_eight_hours_of_flapping_and_notes_make_a_small_report(self):
        self.write("long.lua", """
            local deps = {}
            for i = 1, 5 do
              deps[i] = dependency("service " .. i, {
                mock = { latency = { p50 = "9ms", p99 = "1s" } },
                resilience = { retry = false, breaker = { min_calls = 2, open_for = "2s" } } })
            end
            scenario("long", function()
              for _, dep in ipairs(deps) do dep:load({ rate = 2 }) end
              for minute = 1, 480 do
                deps[minute % 5 + 1]:inject(fault.status(503), { chance = "50%", duration = "4m" })
                for _ = 1, 20 do note(("<&>"):rep(400)) end
                phase("minute " .. minute, "1m")
              end
              expect(now()):equals("8h")
            end)
        """)
        self.squall("sim", "long.lua", "--html", "long.html", "--json", "long.json",
                    program=SQUALL_RELEASE)
        self.assertGreater(len(self.saved("long.json")["scenarios"][0]["transitions"]), 20000)
        self.assertLess((self.folder / "long.html").stat().st_size, 2 << 20)
        self.assertIn("open", self.open("long.html")["bands"])
