"""A mistake in a script is exit 2, with its place and a way out. Odd files just work."""
from support.scenario import BODY_LINE, HOLDS, ScenarioTest


class MistakeTest(ScenarioTest):
    def test_a_misspelt_name_is_answered_with_the_nearest(self):
        self.assert_mistakes({body: f'did you mean "{name}"?' for body, name in {
            'slep("1s")': "sleep",
            "local outage = 1 print(outgae)": "outage",
            "api:injcet(fault.hang())": "inject",
            "api:inject(fault.latancy('1s'))": "latency",
            "api:inject(fault.hang(), { chanse = 0.5 })": "chance",
            "fault.status(503, { retryAfter = '1s' })": "retry_after",
            "fault.dns('nxdomian')": "nxdomain",
            "api:load({ rate = 1, hedaers = {} })": "headers",
            "api:load({ rate = 1 }):setrate(2)": "set_rate",
            "api:request({ mehtod = 'POST' })": "method",
            "print(api:request().stauts)": "status",
            "print(api:stats().errorRate)": "error_rate",
            "api:stats({ lsat = '1s' })": "last",
            "api:stats().latency(99, 'okay')": "ok",
            "guarded:wait_for('half-open', '1s')": "half_open",
            "json.decdoe('1')": "decode",
        }.items()})

    def test_a_wrong_value_is_answered_with_a_hint(self):
        self.assert_mistakes({
            "sleep(5)": 'write "5ms" or "5s"',
            "phase('a')": "expected a duration",
            "wait_until(function() return true end)": "limit: expected a duration",
            "wait_until(true, '1s')": "expected a function",
            "parallel({ print })": "expected a function",
            "api:inject(fault.hang(), { chance = 30 })": 'write "30%"',
            "api:inject(fault.hang)": "inject takes a fault",
            "api:load({ rate = 0 / 0 })": "rate: ",
            "api:request({ idempotency_key = 'a\\nb' })": "line ends",
            "api.request()": "needs a colon",
            "api.url = 'x'": "cannot be changed",
            "param('late', 1)": "top level",
            "record('f', print)": "not a function",
            "expect(1, 2):equals(1)": "label",
            "local t = {} t.t = t record('t', t)": "holds itself",
            "json.decode('{')": "not JSON",
            "require('absent')": "cannot find absent.lua",
            "require('../outside')": "each folder above it",
            "os.exit(0)": "scripts have no os",
            "io.write('x')": "scripts have no io",
            "error('my own words')": "my own words",
            "local t = nil; print(t.x)": "attempt to index a nil value",
        })

    def test_a_nested_setting_is_named_in_full_at_its_own_line(self):
        self.write("test.lua", """
            dependency("api", {
              resilience = {
                retry = { attempts = 2 },
                breaker = {
                  min_cals = 5,
                },
              },
            })
        """)
        for command in ("run", "sim"):
            with self.subTest(command):
                self.assertIn('test.lua:5: resilience.breaker.min_cals: unknown key; did you mean '
                              '"min_calls"?', self.squall(command, "test.lua", status=2).stderr)

    def test_a_syntax_error_in_one_file_stops_the_run_before_it_starts(self):
        self.write_scenario(f'print("started") {HOLDS}', file="a.lua")
        self.write_scenario("if 1 != 2 then end", file="b.lua")
        done = self.squall("sim", "a.lua", "b.lua", status=2)
        self.assertIn(f"b.lua:{BODY_LINE}: ", done.stderr)
        self.assertNotIn("started", done.stdout)

    def test_a_mistake_in_a_required_file_is_placed_there(self):
        for line in ("slep('1s')", "local x = = 1", "error('no')", "require('helper')"):
            with self.subTest(line):
                self.write("helper.lua", f"-- A helper.\n{line}")
                error = self.sim("require('helper')", status=2)["error"]
                self.assertEqual((error["file"], error["line"]), ("helper.lua", 2))

    def test_sim_refuses_an_upstream_with_no_mock(self):
        top = 'dependency("api", { upstream = "http://127.0.0.1:9" })'
        self.assertIn("mock", self.sim(HOLDS, top=top, status=2)["error"]["message"])


class FileTest(ScenarioTest):
    SOURCE = '-- 주석\nscenario("결제 장애", function()\n  expect(#[[a\nb]]):equals(4)\nend)\n'

    def assert_is_read(self, path, contents):
        [scenario] = self.result("sim", self.write(path, contents), status=1)["scenarios"]
        [expectation] = scenario["expectations"]
        self.assertEqual((scenario["file"], scenario["name"], scenario["line"]),
                         (path, "결제 장애", 2))
        self.assertEqual((expectation["line"], expectation["actual"], expectation["label"]),
                         (3, 3, "expect(#[[a"))

    def test_a_file_is_read_however_an_editor_saved_it(self):
        for form, text in {
            "byte-order mark": "\ufeff" + self.SOURCE,
            "CRLF": self.SOURCE.replace("\n", "\r\n"),
            "both": "\ufeff" + self.SOURCE.replace("\n", "\r\n"),
            "CR": self.SOURCE.replace("\n", "\r"),
            "no last line end": self.SOURCE.rstrip(),
            "tabs": self.SOURCE.replace("  ", "\t"),
            "shebang": self.SOURCE.replace("-- 주석", "#!/usr/bin/env -S squall run"),
        }.items():
            with self.subTest(form):
                self.assert_is_read("test.lua", text.encode())

    def test_any_path_works_and_is_shown_whole(self):
        for path in ("my tests/a b.lua", "시나리오/장애.lua", "100%s [x].lua",
                     "/".join(["long" * 50] * 12) + ".lua"):
            with self.subTest(path[:20]):
                self.assert_is_read(path, self.SOURCE.encode())
                for mistake in ("slep()", "error('no')", "x = = 1"):
                    self.write(path, f"-- A mistake.\n{mistake}")
                    self.assertIn(f"{path}:2: ", self.squall("sim", path, status=2).stderr)

    def test_a_file_that_is_not_lua_text_is_refused_with_the_cause(self):
        for contents, words in {
            self.SOURCE.encode("utf-16"): "save it as UTF-8",
            self.SOURCE.encode("utf-16-le"): "save it as UTF-8",
            b"\x1bLuaT\x00": "test.lua",
            "print(“hello”)".encode(): "U+201C",
            "local\u00a0x = 1".encode(): "U+00A0",
        }.items():
            with self.subTest(contents[:12]):
                self.write("test.lua", contents)
                self.assertIn(words, self.squall("sim", "test.lua", status=2).stderr)
