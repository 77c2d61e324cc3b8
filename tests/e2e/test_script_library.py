"""The scenario library does what the reference says."""
import os
from unittest import mock

from support.scenario import HOLDS, ScenarioTest


class TimeTest(ScenarioTest):
    def test_now_counts_milliseconds_of_sleep(self):
        self.assertEqual(self.value('local start = now() sleep("1m30s") return { start, now() }'),
                         [0, 90000])

    def test_ms_reads_a_duration(self):
        self.assertEqual(self.value('return { ms("250ms"), ms("1.5s"), ms("1m30s"), ms("2h") }'),
                         [250, 1500, 90000, 7200000])

    def test_a_phase_lasts_its_duration_or_as_long_as_its_function(self):
        phases = self.sim(f"""
            phase("first", "1s")
            phase("outer", function() sleep("250ms") phase("inner", "2s") end)
            {HOLDS}
        """)["phases"]
        self.assertEqual([(each["name"], each["start_ms"], each["end_ms"]) for each in phases],
                         [("first", 0, 1000), ("outer", 1000, 3250), ("inner", 1250, 3250)])

    def test_a_phase_includes_its_start_and_not_its_end(self):
        self.assertEqual(self.value("""
            api:load({ rate = 1 })
            local phases = { phase("a", "1s"), phase("b", "1ms"), phase("c", "999ms") }
            sleep("1s")
            for i, each in ipairs(phases) do phases[i] = api:stats(each).requests end
            return phases
        """), [1, 1, 0])

    def test_a_request_belongs_to_the_phase_whose_function_made_it(self):
        self.assertEqual(self.value("""
            api:inject(fault.status(503))
            api:request()
            local inside = phase("inside", function() api:request() api:request() end)
            api:request()
            return api:stats(inside).requests
        """), 2)

    def test_parallel_overlaps_functions_and_returns_their_first_results_in_order(self):
        self.assertEqual(self.value("""
            local slow, none, quick = parallel(
              function() sleep("2s") return "slow", "extra" end,
              function() end,
              function() sleep("1s") return now() end)
            return { slow, none == nil, quick, now() }
        """), ["slow", True, 1000, 2000])

    def test_wait_until_returns_the_time_taken(self):
        self.assertAlmostEqual(self.value("""
            sleep("1s")
            return wait_until(function() return now() >= 1500 end, "5s")
        """), 500, delta=10)

    def test_wait_for_sees_a_state_however_brief(self):
        self.assertEqual(self.value("""
            guarded:inject(fault.status(503))
            guarded:load({ rate = 10 })
            local to_open = guarded:wait_for("open", "1s")
            local again = guarded:wait_for("open", "1s")
            return { to_open, again, guarded:wait_for("half_open", "2s") }
        """), [400, 0, 1000])


class TrafficTest(ScenarioTest):
    def test_load_runs_until_it_is_stopped_or_its_time_is_up(self):
        for body, requests in {
            'api:load({ rate = 10 })': 30,
            'api:load({ rate = 10, duration = "2s" })': 20,
            'local load = api:load({ rate = 10 }) sleep("950ms") load:stop() load:stop()': 10,
        }.items():
            with self.subTest(body):
                self.assertEqual(self.value(f"""
                    return api:stats(phase("all", function()
                      {body} sleep(3000 - now() .. "ms")
                    end)).requests
                """), requests)

    def test_set_rate_changes_a_running_load(self):
        self.assertEqual(self.value("""
            local load, counts = api:load({ rate = 10 }), {}
            for i, rate in ipairs({ 100, 0, 20 }) do
              load:set_rate(rate)
              sleep("1s")
              counts[i] = api:stats(phase("steady", "1s")).requests
            end
            return counts
        """), [100, 0, 20])

    def test_a_reply_describes_the_call(self):
        top = """local api = dependency("api", { resilience = { retry = { backoff = {
            base = "100ms", jitter = "none" } } }, mock = { latency = "10ms", status = 201,
            headers = { ["X-Order"] = "7" }, body = "a\\0b" } })"""
        reply = self.value("api:inject(fault.status(503), { first = 1 }) return api:request()",
                           top=top)
        self.assertEqual(reply.pop("headers")["x-order"], "7")
        self.assertEqual(reply, {"status": 201, "body": "a\0b", "outcome": "ok", "attempts": 2,
                                 "latency": 110})

    def test_a_reply_that_never_came_has_an_error_and_no_status(self):
        self.assertEqual(self.value("""
            api:inject(fault.reset())
            local reply = api:request()
            return { reply.status == nil, reply.outcome, reply.error }
        """), [True, "failed", "reset"])

    def test_stats_cover_a_phase_the_whole_run_or_the_last_stretch(self):
        self.assertEqual(self.value("""
            api:load({ rate = 10 })
            sleep("1s")
            local middle = phase("middle", "2s")
            sleep("1050ms")
            return { api:stats(middle).requests, api:stats().requests,
                     api:stats({ last = "3s" }).requests }
        """), [20, 41, 30])

    def test_stats_wait_for_the_requests_of_a_phase(self):
        scenario = self.sim("""
            api:inject(fault.latency("5s"))
            api:load({ rate = 1 })
            local stats = api:stats(phase("slow", "1s"))
            expect({ stats.ok, now() }):equals({ 1, 5010 })
        """)
        self.assert_warns(scenario, "stats waited 4.01s")

    def test_requests_that_outlast_the_wait_are_unfinished_errors_at_their_age(self):
        stats = self.value("""
            api:inject(fault.hang())
            api:load({ rate = 1, duration = "1s" })
            return api:stats(phase("hung", "1s"))
        """)
        self.assertEqual([stats[key] for key in ("requests", "unfinished", "error_rate")],
                         [1, 1, 1])
        self.assertAlmostEqual(stats["p50"], 31000, delta=310)

    def test_the_last_stretch_reaches_back_however_many_requests_it_has(self):
        for ask in ("%s", "select(2, pcall(function() return %s end))",
                    "parallel(function() return %s end)"):
            with self.subTest(ask):
                long = ask % 'api:stats({ last = "6s" }).requests'
                counts = self.value(f"""
                    api:load({{ rate = 2000 }})
                    sleep("7s")
                    return {{ api:stats({{ last = "1s" }}).requests, ({long}) }}
                """)
                self.assertAlmostEqual(counts[0], 2000, delta=1)
                self.assertAlmostEqual(counts[1], 12000, delta=240)

    def test_stats_of_the_last_stretch_do_not_wait(self):
        self.assertEqual(self.value("""
            api:inject(fault.hang())
            api:load({ rate = 1 })
            sleep("2500ms")
            local stats = api:stats({ last = "1s" })
            return { now(), stats.unfinished, stats.in_flight, stats.oldest_in_flight }
        """), [2500, 2, 3, 2500])

    def test_absent_statuses_and_errors_read_zero(self):
        self.assertEqual(self.value("""
            api:inject(fault.reset(), { first = 1 })
            api:request()
            api:request()
            local s = api:stats()
            return { s.statuses[200], s.statuses[503], s.errors.reset, s.errors.dns }
        """), [1, 0, 1, 0])

    def test_latency_can_leave_out_fast_failures(self):
        self.assertEqual(self.value("""
            api:inject(fault.status(503), { first = 9 })
            for _ = 1, 10 do api:request() end
            local s = api:stats()
            return { s.latency(50), s.latency(50, "ok"), s.latency(50, "rejected") == nil }
        """), [0, 10, True])


class HelperTest(ScenarioTest):
    def test_set_changes_a_param_and_reads_numbers_and_booleans(self):
        top = 'local x = param("x", "default")'
        self.assertEqual(self.value("return x", top=top), "default")
        for text, wanted in {"7": 7, "-0.5": -0.5, "true": True, "false": False, "2s": "2s",
                             "a=b": "a=b", "": "", "null": "null"}.items():
            with self.subTest(text):
                value = self.value("return x", "--set", f"x={text}", top=top)
                self.assertEqual((value, type(value)), (wanted, type(wanted)))

    def test_a_switch_is_not_turned_on_by_another_word_for_false(self):
        for text in ("False", "no", "off", "0"):
            with self.subTest(text):
                scenario = self.sim(HOLDS, "--set", f"x={text}", top='param("x", true)', status=2)
                self.assertIn("--set x=false", scenario["error"]["message"])

    def test_setting_an_undeclared_param_is_a_mistake(self):
        file = self.write_scenario(HOLDS, top='param("rate", 1)')
        self.assertIn('did you mean "rate"',
                      self.squall("sim", file, "--set", "rte=2", status=2).stderr)

    def test_record_keeps_a_copy_of_each_kind_of_value(self):
        self.assertEqual(self.sim(f"""
            local nested = {{ list = {{ 1, "two" }}, [503] = 2 }}
            record("table", nested) record("number", 0.1) record("off", false) record("none", nil)
            nested.list = nil
            {HOLDS}
        """)["records"], {"table": {"list": [1, "two"], "503": 2}, "number": 0.1, "off": False,
                          "none": None})

    def test_json_survives_a_round_trip(self):
        for text in ('{"a":[1,2.5,{"b":true}],"c":"한\\n"}', "[]", "{}", "false", "null",
                     "[1,null,3]", "9007199254740993"):
            with self.subTest(text):
                self.assertEqual(self.value(f"return json.encode(json.decode([=[{text}]=]))"), text)

    def test_env_reads_the_environment(self):
        with mock.patch.dict(os.environ, REGION="서울"):
            self.assertEqual(self.value('return { env("REGION"), env("NO_SUCH_NAME") == nil }'),
                             ["서울", True])

    def test_require_loads_a_file_beside_the_scenario_once(self):
        self.write("suite/lib/checks.lua", "return { run = function() expect(1):equals(2) end }")
        file = self.write_scenario("""
            expect(require("lib.checks") == require("lib/checks.lua")):equals(true)
            require("lib.checks").run()
        """, file="suite/test.lua")
        expectations = self.result("sim", file, status=1)["scenarios"][0]["expectations"]
        self.assertEqual([(each["file"], each["line"], each["passed"]) for each in expectations],
                         [(file, 3, True), ("suite/lib/checks.lua", 1, False)])

    def test_print_writes_each_line_once(self):
        file = self.write_scenario(f'print("a", 1, nil) print("b\\0c\\nd") {HOLDS}', 'print("top")')
        self.assertEqual(self.squall("sim", file).stdout.splitlines()[1:5],
                         ["top", "a 1 nil", "b\\x00c", "d"])

    def test_xpcall_gives_the_error_to_its_handler(self):
        self.assertEqual(self.value("""
            local function late(text) sleep("1s") error(text, 0) end
            return { { xpcall(late, string.upper, "oops") }, { xpcall(math.max, print, 1, 2) } }
        """), [[False, "OOPS"], [True, 2]])

    def test_each_scenario_gets_a_fresh_top_level(self):
        self.write("shared.lua", "return {}")
        self.write("test.lua", """
            local api, shared = dependency("api"), require("shared")
            runs = 0
            for _, name in ipairs({ "first", "second" }) do
              scenario(name, function()
                expect({ runs, shared, string.mark, now(), api:stats().requests })
                  :equals({ 0, {}, nil, 0, 0 })
                expect(api:request().status):equals(200)
                runs, shared.mark, string.mark = 1, true, true
                api:inject(fault.hang())
                api:load({ rate = 10 })
                sleep("1s")
              end)
            end
        """)
        self.assertEqual(len(self.result("sim", "test.lua")["scenarios"]), 2)


class RepeatabilityTest(ScenarioTest):
    def test_pairs_and_next_go_in_the_order_of_the_keys(self):
        for walk in ("pairs(t)", "next, t"):
            with self.subTest(walk):
                self.assertEqual(self.value(f"""
                    local t, keys = {{ 0, 0, pear = 0, apple = 0, fig = 0, [503] = 0 }}, {{}}
                    for key in {walk} do keys[#keys + 1], t[key] = key, nil end
                    return keys
                """), [1, 2, 503, "apple", "fig", "pear"])

    def test_sort_keeps_ties_in_order(self):
        self.assertEqual(self.value("""
            local list = {}
            for i = 1, 500 do list[i] = i end
            table.sort(list, function(a, b) return a % 3 < b % 3 end)
            return list
        """), sorted(range(1, 501), key=lambda number: number % 3))

    def test_random_numbers_follow_the_seed(self):
        for start in ("", "math.randomseed()"):
            with self.subTest(start):
                first, again, other = (self.value(f"{start} return math.random(1 << 40)",
                                                  "--seed", seed) for seed in (1, 1, 2))
                self.assertEqual(first, again)
                self.assertNotEqual(first, other)

    def test_the_same_seed_gives_the_same_bytes(self):
        file = self.write_scenario("""
            api:inject(fault.status(503), { chance = "30%" })
            api:load({ rate = 100, arrivals = "poisson", idempotency_key = true })
            record("stats", api:stats(phase("load", "5s")))
            expect(api.url):equals("")
        """, top="""local api = dependency("api", { replicas = 2, resilience = true,
                      mock = { latency = { p50 = "10ms", p99 = "90ms" } } })""")
        for report in ("--json", "--junit", "--markdown"):
            with self.subTest(report):
                first, again, other = (self.squall("sim", file, "--seed", seed, report, "-",
                                                   status=1) for seed in (7, 7, 8))
                self.assertEqual((first.stdout, first.stderr), (again.stdout, again.stderr))
                self.assertNotEqual(first.stdout, other.stdout.replace("seed 8", "seed 7"))
