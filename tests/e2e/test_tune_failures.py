"""What `squall tune` says about the settings that fail."""
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

from support.squall import SQUALL, SQUALL_RELEASE
from support.sweeps import SweepTest

AWKWARD = r"""
    local label, shape = param("label", "x"), param("shape", {})
    local code, third = param("code", "1"), param("third", 0)
    local limit = param("limit", 1)
    scenario("fine", function() expect(1):equals(1) end)
    scenario("-it's \"$HOME\" & `more`", function()
      sleep("50h")
      local draw = math.random(99)
      local text = ("%s %s %s %.17g %s"):format(label, shape.p50, type(code), third, draw)
      expect(text):equals(limit)
    end)
    tune({ seeds = 1, settings = { { label = "a b'c $(d) é\t*", shape = { p50 = "1ms" },
                                     code = "503", third = 1 / 3 } } })
"""

SPRING = "resilience4j.circuitbreaker.instances[it's].slidingWindowSize: 20\n" \
         "resilience4j.circuitbreaker.instances.other.slidingWindowSize: 30\n"
ISTIO = """
    apiVersion: networking.istio.io/v1
    kind: DestinationRule
    metadata: { name: reviews }
    spec: { host: reviews, trafficPolicy: { outlierDetection: { consecutive5xxErrors: 5 } } }
"""
GRPC = '{"methodConfig": [{"name": [{"service": "a.B"}], "timeout": "0.05s"}]}'


def failure_of(setting):
    return setting.get("fresh", setting)["failure"]


class FailureTest(SweepTest):
    def shell(self, command):
        path = f"{os.path.dirname(SQUALL_RELEASE)}:{os.environ['PATH']}"
        return subprocess.run(["sh", "-c", command], cwd=self.folder, capture_output=True,
                              text=True, env={**os.environ, "PATH": path}, timeout=60, check=False)

    def assert_repeats(self, failure, command):
        done = self.shell(command + " --json again.json")
        self.assertEqual(done.returncode, 1, f"{command}\n{done.stderr}")
        [run] = self.saved("again.json")["scenarios"]
        again = next(each for each in run["expectations"] if not each["passed"])
        self.assertEqual((run["name"], run["seed"], again["expected"], again["got"]),
                         tuple(failure[key] for key in ("scenario", "seed", "expected", "got")))

    def test_the_printed_command_repeats_the_failure_whatever_the_names(self):
        self.write("-it's a $file.lua", AWKWARD)
        page = self.squall("tune", "./-it's a $file.lua", "--set", "limit=two words", "--seed", 9,
                           "--time-limit", "3d", "--json", "a.json", "--markdown", "a.md",
                           status=1).stdout
        failure = self.saved("a.json")["nearest"]["failure"]
        self.assertIn("1ms string 0.33333333333333331", failure["got"])
        self.assertIn("FAIL  -it's \"$HOME\" & `more`  (seed 9)", page)
        self.assertIn(f"expected \"two words\", got {failure['got']}", page)
        for text in (page, self.read("a.md")):
            self.assert_repeats(failure, re.search(r"repeat: (.*)", text)[1])

    def test_each_failure_of_a_config_repeats(self):
        for name, text, flags in (
            ("my app.yml", SPRING, ("--rate", "0.05..0.06", "--instance", "it's", "--error-rate",
                                    "70%", "--latency", "p50=5ms,p99=9ms", "--replicas", 2)),
            ("istio.yaml", ISTIO, ("--rate", 0.02, "--endpoints", 2, "--error-rate", "90%")),
            ("grpc.json", GRPC, ("--rate", 0.01)),
        ):
            with self.subTest(name):
                page = self.squall("tune", self.write(name, text), *flags, "--seeds", 1, "--json",
                                   "a.json", program=SQUALL_RELEASE, status=1).stdout
                result = self.saved("a.json")
                failure = failure_of(result["nearest"])
                self.assertIn("{label}: expected {expected}, got {got}".format(**failure), page)
                self.assert_repeats(failure, re.findall(r"repeat: (.*)", page)[-1])
                for setting in (result["settings"][0], result["settings"][-1]):
                    self.assert_repeats(failure_of(setting), failure_of(setting)["repeat"])

    def test_a_trial_takes_only_flags_that_fit_one_run(self):
        start = ("tune", self.write("a.yml", SPRING), "--instance", "other", "--rate", 1)
        for flags, words in ((("--filter", "flood"), "an outage opens it"),
                             (("--filter", "outage", "--seeds", 2), "--seeds goes with a search"),
                             (("--filter", "outage", "--set", "size=1"), "--set: resilience4j")):
            with self.subTest(flags):
                self.assertIn(words, self.squall(*start, *flags, status=2).stderr)

    def nearest(self, body, values, seeds=2):
        """The cheapest setting is the first, which is never the nearest."""
        file = self.write("near.lua", f"""
            local n = param("n", 1)
            {body}
            tune({{ vary = {{ n = {{ {values} }} }}, seeds = {seeds}, minimize = "cost" }})
        """)
        self.page = self.squall("tune", file, "--json", "a.json", status=1,
                                program=SQUALL_RELEASE).stdout
        return self.saved("a.json")["nearest"]

    def test_the_nearest_fails_the_fewest_scenarios_and_then_by_the_least(self):
        nearest = self.nearest("""
            scenario("a", function() record("cost", -n) expect(n):below(3) end)
            scenario("b", function() expect(n):below(20) end)
        """, "30, 9, 4, 5")
        self.assertEqual(nearest["params"], {"n": 4})
        self.assertIn("The nearest is n=4. It passed 0 of 2 seeds.", self.page)
        for outcome in ('"a" on seed 1: expected below 3, got 30; also "b"', "got 9\n", "got 5\n"):
            self.assertIn(outcome, self.page)

    def test_the_nearest_fails_the_fewest_fresh_seeds_and_not_the_latest(self):
        draws = [self.result("sim", self.gamble, "--seed", seed, program=SQUALL_RELEASE)
                 ["scenarios"][0]["records"]["draw"] for seed in (2, 9, 10, 11)]
        failing = ", ".join("{" + ", ".join(map(str, each)) + "}"
                            for each in (draws[1:], draws[:1], draws[2:]))
        nearest = self.nearest(f"""
            scenario("a", function()
              local draw, is_bad = math.random(), false
              for _, bad in ipairs(({{ {failing} }})[n]) do
                is_bad = is_bad or math.abs(draw - bad) < 1e-9
              end
              record("cost", n)
              expect(is_bad):equals(false)
            end)
        """, "1, 2, 3", seeds=1)
        self.assertEqual((nearest["params"], nearest["fresh"]["failed_seed"]), ({"n": 2}, 2))
        self.assertIn("It passed seed 1, but failed 1 of 10 fresh ones.", self.page)
        self.assertIn('failed "a" on fresh seed 9: expected false, got true', self.page)

    def test_a_time_has_its_unit_under_any_name(self):
        file = self.write("time.lua", """
            local api = dependency("api", { mock = { latency = param("latency", "1s") } })
            scenario("a", function()
              api:load({ rate = 10 })
              local stats = api:stats(phase("load", "10s"))
              record("typical", stats.p50)
              record("calls", stats.requests)
              expect(stats.ok):above(0)
            end)
        """)
        page = self.squall("tune", file, "--seeds", 1, "--vary", "latency=20ms,2s").stdout
        self.assertRegex(page, r"20ms .*%\) +\d+ +20(\.\d)?ms")
        self.assertRegex(page, r"2s .*%\) +\d+ +[\d.]+s")


class WidthTest(SweepTest):
    NAMES = [f"a_param_with_a_long_name_{number}" for number in range(8)]

    def wide(self):
        params = "".join(f'param("{name}", 0)\n' for name in self.NAMES)
        settings = ", ".join("{" + ", ".join(f"{name} = {base + number}"
                                             for number, name in enumerate(self.NAMES)) + "}"
                             for base in (7000, 8000))
        return self.write("wide.lua", params + f"""
            scenario("{'a long name ' * 9}ends", function() expect(1):equals(2) end)
            tune({{ settings = {{ {settings} }}, seeds = 1 }})
        """)

    def on_terminal(self, width, *arguments):
        ours, theirs = pty.openpty()
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
        output = b""
        with subprocess.Popen([SQUALL, *arguments], cwd=self.folder, stdout=theirs,
                              env={**os.environ, "TERM": "xterm"}), open(ours, "rb", 0) as screen:
            os.close(theirs)
            try:
                while chunk := screen.read(4096):
                    output += chunk
            except OSError:  # Linux says EIO once the program has ended.
                pass
        return re.sub(r".*\r\x1b\[K", "", output.decode().replace("\r\n", "\n"))

    def assert_fits(self, text, width):
        """A failure and its command are not wrapped, so that they can be copied."""
        self.assertEqual([line for line in text.partition("FAIL  ")[0].splitlines()
                          if len(line) > width], [])

    def test_a_wide_table_fits_the_terminal_and_loses_nothing(self):
        for width in (60, 80):
            page = self.on_terminal(width, "tune", self.wide())
            self.assert_fits(page, width)
            table = page.partition("No setting held")[0].split()
            for word in (*self.NAMES, *map(str, range(8000, 8008)), 'ends"'):
                self.assertIn(word, table)

    def test_a_part_of_a_configs_sweep_fits_too(self):
        page = self.on_terminal(80, "tune", self.write("a.yml", SPRING), "--instance", "other",
                                "--rate", "0.01", "--seeds", "1", "--shard", "1/1000")
        self.assert_fits(page[page.index("other at"):], 80)
        self.assertRegex(page, r"time to open in an outage +[\d.]+[hms]")
        self.assertIn("This shard has 1 of", page)
