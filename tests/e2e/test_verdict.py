"""A scenario that tests nothing does not pass."""
from support.scenario import BODY_LINE, DEPENDENCIES, HOLDS, ScenarioTest


def failures(scenario):
    return [(failure["id"], failure["line"]) for failure in scenario["failures"]]


class NothingTestedTest(ScenarioTest):
    def test_a_scenario_with_no_expectation_fails(self):
        for body in ("", "api:request()", "assert(true)", f"if false then {HOLDS} end"):
            with self.subTest(body):
                self.assertEqual(failures(self.sim(body, status=1)), [("no-expectation", 2)])

    def test_a_fault_that_never_fired_fails(self):
        for body in (
            "api:inject(fault.status(503))",
            "api:inject(fault.status(503)) guarded:request()",
            "api:inject(fault.status(503)):stop() api:request()",
            "api:inject(fault.status(503)) api:heal() api:request()",
            'api:inject(fault.status(503), { match = { path = "/other" } }) api:request()',
            'api:inject(fault.status(503), { after = "1s" }) api:request()',
            "api:inject(fault.status(503), { every = 2, optional = false }) api:request()",
            "api:inject(fault.status(503)) api:inject(fault.hang()) api:request()",
            "api:inject(fault.rate_limit({ limit = 5 })) api:request()",
            "guarded:inject(fault.refuse())",
            "api:inject(fault.refuse())",
            "api:inject(fault.connect_timeout())",
            'api:inject(fault.refuse(), { after = "1m" }) api:request()',
        ):
            with self.subTest(body):
                scenario = self.sim(f"{body} {HOLDS}", status=1)
                self.assertEqual(failures(scenario), [("never-fired", BODY_LINE)])

    def test_a_fault_injected_at_the_top_level_must_fire_too(self):
        scenario = self.sim(HOLDS, top=DEPENDENCIES + " api:inject(fault.hang())", status=1)
        self.assertEqual(failures(scenario), [("never-fired", 1)])

    def test_an_optional_fault_need_not_fire(self):
        self.assertEqual(self.value("return api:inject(fault.hang(), { optional = true }):hits()"),
                         0)

    def test_a_fault_that_the_kernel_applies_has_no_count_of_hits(self):
        self.assertIsNone(self.value("local f = api:inject(fault.refuse()) api:request() "
                                     "return f:hits()"))

    def test_a_percentile_of_no_traffic_fails_and_says_why(self):
        for figure in ("p99", "latency(50)", "error_rate", "success_rate", "amplification"):
            with self.subTest(figure):
                scenario = self.sim(f'expect(api:stats(phase("idle", "1s")).{figure}):at_least(0)',
                                    status=1)
                self.assertIsNone(scenario["expectations"][0]["actual"])
                self.assertIn("no samples", scenario["expectations"][0]["got"])

    def test_a_breaker_that_never_opened_has_no_time_to_open(self):
        scenario = self.sim('guarded:request() expect(guarded:stats().time_to_open):below("1s")',
                            status=1)
        self.assertIn("did not open", scenario["expectations"][0]["got"])

    def test_nor_has_one_that_was_open_before(self):
        stats = self.value("""
            guarded:inject(fault.status(503)) guarded:load({ rate = 50 }) sleep("500ms")
            return guarded:stats(phase("outage", "3s"))
        """)
        self.assertGreater(stats["opens"], 0)
        self.assertIsNone(stats.get("time_to_open"))

    def test_choosing_one_of_several_faults_is_fine(self):
        scenario = self.sim("""
            local faults = { fault.status(503), fault.hang() }
            api:inject(faults[1])
            expect(api:request().status):equals(503)
        """)
        self.assertEqual(scenario["warnings"], [])

    def test_what_would_be_silently_ignored_is_refused(self):
        self.assert_mistakes({
            'phase("a", "1s", function() expect(1):equals(2) end)': "phase takes at most 2",
            'sleep("1s", function() expect(1):equals(2) end)': "sleep takes at most 1",
            'guarded:state("open")': "state takes no arguments",
            'api:stats(phase("a", "1s"), phase("b", "1s"))': "stats takes what phase(...) returned",
            'api:load({ rate = 1 }, "1s")': "load takes at most 1",
            "api:heal(api:inject(fault.hang()))": "heal takes no arguments",
            'dependency("b", {}, { resilience = true })': "dependency takes at most 2",
            'scenario("inner", function() expect(1):equals(2) end)': "top level",
            "expect(1):above(0, 2)": "above takes at most 1",
            'api:request() wait_until(function() return api:stats().success_rate end, "1s")':
                "return a comparison",
            "api:stats(nil)": "what phase(...) returned",
            'api:stats("outage")': "what phase(...) returned",
            "expect(#api:stats().errors):equals(0)": "no length",
            "expect(#api:stats().statuses):equals(0)": "no length",
            'expect(api:stats().statuses["5xx"]):equals(0)': "statuses[503]",
            "expect(api:stats().errors.timeouts):equals(0)": 'did you mean "timeout"',
            "api:stats().latency(0.99)": "write 99",
        })

    def test_an_expectation_outside_any_scenario_is_refused(self):
        scenario = self.sim(HOLDS, top="expect(1):equals(2)", status=2)
        self.assertIn("belongs inside a scenario", scenario["error"]["message"])


class WaitTest(ScenarioTest):
    WAITS = ('guarded:wait_for("open", "2s")', 'wait_until(function() return false end, "2s")')

    def test_a_wait_that_runs_out_fails_and_ends_the_scenario(self):
        for frame in ("%s", "pcall(function() %s end)", "xpcall(function() %s end, print)",
                      'phase("p", function() %s end)',
                      'parallel(function() sleep("1h") end, function() %s end)',
                      "pcall(parallel, function() pcall(function() %s end) end)"):
            for wait in self.WAITS:
                with self.subTest(frame % wait):
                    scenario = self.sim(f'{HOLDS} {frame % wait} record("after", true)', status=1)
                    self.assertEqual([each["passed"] for each in scenario["expectations"]],
                                     [True, False])
                    self.assertEqual((scenario["records"], scenario["duration_ms"]), ({}, 2000))

    def test_a_wait_that_runs_out_says_what_it_saw(self):
        flapping = """
            guarded:inject(fault.status(503))
            guarded:load({ rate = 10 })
            guarded:wait_for("open", "1s")
            guarded:wait_for("closed", "1500ms")
        """
        for body, got in (
            (self.WAITS[0], "closed for the whole 2s"),
            (self.WAITS[1], "false for the whole 2s"),
            (flapping, "never closed: it changed state 2 times, and was open after 1.5s"),
        ):
            with self.subTest(got):
                self.assertEqual(self.sim(body, status=1)["expectations"][-1]["got"], got)

    def test_a_wait_that_ends_in_time_is_an_expectation(self):
        for wait in ('guarded:request() guarded:wait_for("closed", "1s")',
                     'wait_until(function() return now() >= 1000 end, "1s")'):
            with self.subTest(wait):
                self.assertEqual([each["passed"] for each in self.sim(wait)["expectations"]],
                                 [True])

    def test_a_condition_that_comes_true_too_late_fails(self):
        self.sim('wait_until(function() sleep("1001ms") return true end, "1s")', status=1)

    def test_a_condition_that_only_lua_takes_as_true_is_refused(self):
        self.assert_mistakes({
            f'wait_until(function() return {answer} end, "1s")': "Lua takes as true"
            for answer in ("guarded:stats().opens", "guarded:stats().transitions", "guarded.state",
                           "guarded:state()")})


class SuiteTest(ScenarioTest):
    def test_a_run_that_finds_no_scenario_is_a_mistake(self):
        self.write_scenario(HOLDS)
        self.write("empty.lua", "")
        self.write("helpers/shared.lua", "return {}")
        self.write("notes/read.txt", "")
        for arguments, words in {
            ("empty.lua",): "empty.lua declares no scenario",
            ("test.lua", "empty.lua"): "empty.lua declares no scenario",
            ("helpers",): "found no scenario in helpers",
            ("test.lua", "notes"): "found no .lua file in notes",
            ("test.lua", "missing.lua"): "cannot read missing.lua",
            ("test.lua", "--filter", "tset"): 'did you mean "test"',
        }.items():
            with self.subTest(arguments):
                self.assertIn(words, self.squall("sim", *arguments, status=2).stderr)
                self.assertFalse(self.result("run", *arguments, status=2)["passed"])

    def test_one_bad_scenario_decides_the_run_and_the_rest_still_run(self):
        for body, verdict, status in (("expect(1):equals(2)", "failed", 1),
                                      (f'{HOLDS} error("broken")', "error", 2),
                                      (f'{HOLDS} pcall(parallel, error)', "error", 2)):
            with self.subTest(body):
                for name, each in zip("abc", (HOLDS, body, HOLDS)):
                    self.write_scenario(each, file=f"{name}.lua")
                result = self.result("sim", ".", status=status)
                self.assertEqual([scenario["verdict"] for scenario in result["scenarios"]],
                                 ["passed", verdict, "passed"])
                self.assertFalse(result["passed"])

    def test_a_second_scenario_cannot_hide_the_first_by_taking_its_name(self):
        scenario = self.sim(HOLDS, top='scenario("test", function() end)', status=2)
        self.assertIn('line 1 has a scenario named "test"', scenario["error"]["message"])
