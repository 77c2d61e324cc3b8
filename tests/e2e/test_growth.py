"""Time and memory grow no faster than the job needs, and past a limit input is refused at once.

The bounds are on CPU time and peak memory, with wide margins, so a busy machine does not matter.
"""
import http.client
import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from support.control import ControlTest, memory_mib
from support.scenario import HOLDS, ScenarioTest
from support.squall import SQUALL_RELEASE, wait_until

LIMIT_MIB = 256
MANY = 'local deps = {} for i = 1, 200 do deps[i] = dependency("d" .. i, {}) end'


class Cost(NamedTuple):
    seconds: float
    mib: float
    output: str


class GrowthTest(ScenarioTest):
    def cost(self, *arguments, status=0):
        """Runs a command of the build with no sanitizer."""
        with subprocess.Popen([SQUALL_RELEASE, *arguments], cwd=self.folder, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            output = process.stdout.read()
            _, ending, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ending)
        self.assertEqual(process.returncode, status, output[-2000:])
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


class PhasesTest(GrowthTest):
    def test_200_dependencies_with_1000_phases(self):
        file = self.write_scenario(f"""
            deps[200]:load({{ rate = 10 }})
            for i = 1, 1000 do phase("p" .. i, "100ms") end {HOLDS}""", top=MANY)
        reports = ["--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"]
        self.assertLess(self.cost("sim", file, *reports).mib, 100)
        saving = self.cost("sim", file, "--json", "r.json")
        saved_mib = (self.folder / "r.json").stat().st_size / 2**20
        self.assertLess(saving.mib, 100 + 1.5 * saved_mib)
        self.assertLess(self.cost("report", "r.json", *reports).mib, 100 + 1.5 * saved_mib)

    def test_each_phase_keeps_its_own_figures_through_a_saved_result(self):
        file = self.write_scenario(f"""
            phase("idle", "1s")
            phase("busy", function() api:request() end)
            guarded:inject(fault.status(503))
            for _ = 1, 5 do guarded:request() end
            phase("open", "500ms")
            phase("idle again", "100ms")
            record("phases", {{ {{ stats = {{ api = "mine" }} }} }}) {HOLDS}""")
        result = self.result("sim", file)
        [scenario] = result["scenarios"]
        self.assertEqual([(each["stats"]["api"]["requests"], each["stats"]["guarded"]["open_time"])
                          for each in scenario["phases"]], [(0, 0), (1, 0), (0, 500), (0, 100)])
        self.assertEqual(scenario["records"], {"phases": [{"stats": {"api": "mine"}}]})
        for indent in (None, 2):
            self.write("r.json", json.dumps(result, indent=indent))
            self.assertEqual(self.result("report", "r.json")["scenarios"], [scenario])

    def test_a_phase_that_hid_its_callers_is_not_taken_for_an_idle_one(self):
        file = self.write_scenario(f"""
            app("curl", {{ command = {{ "curl", "--silent", api.url }} }}):run()
            phase("idle", "1ms")
            local refusal = api:inject(fault.refuse(), {{ optional = true }})
            phase("refusing", "1ms")
            refusal:stop()
            phase("idle again", "1ms") {HOLDS}""")
        phases = self.result("run", file)["scenarios"][0]["phases"]
        self.assertEqual([each["stats"]["api"]["timeouts"] for each in phases], [0, None, 0])

    def test_a_damaged_result_is_refused_at_its_line(self):
        for text, words in (('{"scenarios": [{"phases": [{"stats":\n{"a": {"ok": 1', "r.json:2"),
                            ('{"scenarios": [{}\n\n{}]}', "r.json:3"),
                            ('{"passed": false,\n"passed": true}', "duplicate"),
                            ('{"format" 1}', "r.json:1"), ("{}\n{}", "r.json:2")):
            with self.subTest(text):
                self.assertIn(words,
                              self.squall("report", self.write("r.json", text), status=2).stderr)

    def test_more_pairs_than_the_limit_are_refused(self):
        phases = 'for i = 1, 1251 do phase("p", "1ms") end'
        for top, body in ((MANY, phases), ("", f"{phases} {MANY}")):
            file = self.write_scenario(body, top)
            self.assertIn("200 dependencies may have at most 1250 phases",
                          self.cost("sim", file, status=2).output)


class ScenariosTest(GrowthTest):
    def write_many(self, count):
        return self.write(f"{count}.lua", 'local api = dependency("api", {})\n' + "".join(
            f'scenario("number {i}", function()\n  local sum = {i} + 1\n'
            f"  expect(sum):above({i})\nend)\n" for i in range(count)))

    def seconds(self, *arguments):
        """On one core, to which it binds the calling thread."""
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        return self.cost(*arguments).seconds

    def test_a_scenario_costs_about_the_same_in_a_long_file(self):
        for command in ("sim", "run", "check"):
            with self.subTest(command):
                # A neighbour on the core can double the CPU time for a while, so both run at once.
                files = ([self.write_many(100)] * 10, [self.write_many(1000)])
                with ThreadPoolExecutor() as pool:
                    short, long = pool.map(lambda each: self.seconds(command, *each), files)
                self.assertLess(long, 2.5 * short)

    def test_a_scenario_sees_nothing_of_the_one_before(self):
        self.write("counter.lua", "return { runs = 0 }")
        file = self.write("test.lua", """
            local counter, runs = require("counter"), 0
            for i = 1, 3 do
              scenario("number " .. i, function()
                local strings, lists = getmetatable("").__index, getmetatable(json.decode("[]"))
                local seen = { rawget(_G, "mark"), string.mark, strings.mark, lists.mark }
                expect(next(seen) == nil and counter.runs + runs):equals(0)
                mark, string.mark, strings.mark, lists.mark, counter.runs, runs = 1, 1, 1, 1, 1, 1
                record("number", i)
              end)
            end""")
        for command in ("sim", "run"):
            self.assertEqual([(each["name"], each["records"]["number"])
                              for each in self.result(command, file)["scenarios"]],
                             [(f"number {i}", i) for i in (1, 2, 3)])


class MemoryLimitTest(GrowthTest):
    def test_what_leaves_lua_counts_against_the_limit(self):
        top = ('local api = dependency("api", {}) local text, list = ("x"):rep(1 << 20), {} '
               "for i = 1, 600 do list[i] = text end")
        each = "for i = 1, 600 do %s end"
        for before, body in (
                ("", 'record("r", list)'), ("", each % 'record("r" .. i, text)'),
                ("", 'record("r", ("\\0"):rep(1 << 26))'), ("", "json.encode(list)"),
                ("", 'json.decode("[" .. ("{},"):rep(1 << 22) .. "{}]")'),
                ("", each % "expect(1, text):equals(1)"), ("", "expect(list):equals(list)"),
                ("", each % 'phase(text, "1ms")'), ("", 'print(("\\1"):rep(100 << 20))'),
                ("", each % 'api:load({ rate = 1, method = "POST", body = text })'),
                ("", each % "api:inject(fault.status(503, { body = text }))"),
                ("", "api:request({ body = list })"),
                ("", each % 'list[i] = function() api:request({ method = "PUT", body = text }) end'
                 + " parallel(table.unpack(list))"),
                (each % 'param("p" .. i, text)', ""), ("tune({ vary = { p = list } })", "")):
            with self.subTest(before + body):
                file = self.write_scenario(f"{body} {HOLDS}", top=f"{top} {before}")
                cost = self.cost("sim", file, "--json", "r.json", status=2)
                self.assertIn(f"more than its {LIMIT_MIB} MiB", cost.output)
                self.assertLess(cost.mib, 1.25 * LIMIT_MIB)

    def test_the_samples_behind_statistics_count_too(self):
        file = self.write_scenario(f"""
            api:load({{ rate = 1000 }})
            local all, kept = phase("all", "10s"), {{}}
            for i = 1, 10000 do kept[i] = api:stats(all) end {HOLDS}""",
                                   'local api = dependency("api", '
                                   '{ mock = { latency = { p50 = "1ms", p99 = "5s" } } })')
        self.assertLess(self.cost("sim", file, status=2).mib, 1.25 * LIMIT_MIB)

    def test_memory_that_is_given_back_can_be_used_again(self):
        file = self.write_scenario(f"""
            local text = ("x"):rep(1 << 20)
            for _ = 1, 100 do record("r", text) end
            for _ = 1, 300 do api:request({{ method = "PUT", body = text }}) end {HOLDS}""")
        self.cost("sim", file)


class ServerTest(ControlTest):
    def test_a_server_takes_faults_for_ever_in_bounded_memory(self):
        self.server = self.serve(self.write("proxy.lua", 'dependency("api", {})'),
                                 program=SQUALL_RELEASE)
        faults = "/v1/dependencies/api/faults"
        connection = self.enterContext(closing(http.client.HTTPConnection(self.server.admin)))

        def inject(count):
            for _ in range(count):
                connection.request("POST", faults, '{"spec": "status=503,duration=1ms"}')
                answer = connection.getresponse()
                self.assertEqual(answer.status, 201, answer.read())
            return memory_mib(self.server, "VmRSS")

        early_mib = inject(2000)
        self.assertLess(inject(8001), early_mib + 3)
        latest = self.api("POST", faults, {"spec": "status=503"}, status=201).json["id"]
        self.assertEqual(latest, 10002)
        self.assertEqual([self.api("DELETE", f"{faults}/{number}").json["stopped"]
                          for number in (1, latest)], [0, 1])
        self.api("DELETE", f"{faults}/{latest + 1}", status=404)
        self.assertIn("api was given 10002 faults", self.server.stop()["notes"][0])

    def test_the_memory_of_a_burst_goes_back_while_traffic_goes_on(self):
        server = self.serve(self.write("proxy.lua", 'dependency("api", {})'),
                            program=SQUALL_RELEASE)
        idle_mib = memory_mib(server, "VmRSS")
        burst = [self.enterContext(socket.create_connection((server.host, server.port)))
                 for _ in range(700)]
        for each in burst:
            each.sendall(b"GET / HTTP/1.1\r\nUnfinished: " + b"x" * 30000)
        wait_until(lambda: memory_mib(server, "VmRSS") > idle_mib + 20, "the burst")
        steady = self.enterContext(closing(http.client.HTTPConnection(server.host, server.port)))

        def resident_after_request():
            steady.request("GET", "/")
            steady.getresponse().read()
            return memory_mib(server, "VmRSS")

        resident_after_request()
        # The two that stay keep the allocator from simply cutting off the end of its heap.
        for each in burst[1:-1]:
            each.close()
        wait_until(lambda: resident_after_request() < idle_mib + 8, "the memory to go back")
