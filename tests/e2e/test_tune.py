"""`squall tune` on a scenario: its figures, its choice, and its refusals."""
import shlex
import signal
from statistics import NormalDist, mean
from xml.etree import ElementTree

from support.squall import ROOT, SQUALL_RELEASE
from support.sweeps import GAMBLE, SweepTest


def set_flags(params):
    return [f"--set={name}={value}" for name, value in params.items()]


def score_interval(hits, trials):
    """The chances that a score test at 5% does not reject, found by trying each."""
    z = NormalDist().inv_cdf(0.975)
    kept = [p for p in (step / 10000 for step in range(10001))
            if (hits - trials * p) ** 2 <= z * z * trials * p * (1 - p)]
    return kept[0], kept[-1]


def means_of(setting):
    return tuple(setting["records"][name]["mean"] for name in ("cost", "delay"))


class FiguresTest(SweepTest):
    def draws(self, seeds):
        """The gamble's draw on each of the first seeds, by `sim`."""
        results = [self.result("sim", self.gamble, "--seed", seed, program=SQUALL_RELEASE)
                   for seed in range(1, seeds + 1)]
        return [each["scenarios"][0]["records"]["draw"] for each in results]

    def test_rates_intervals_and_means_are_those_of_the_seeds_run_one_by_one(self):
        draws = self.draws(8)
        settings = self.result("tune", self.gamble, "--seeds", len(draws), "--exhaustive",
                               program=SQUALL_RELEASE)["settings"]
        self.assertEqual([each["params"] for each in settings],
                         [{"size": size, "risk": risk}
                          for risk in (0, 0.1, 0.6) for size in (1, 2, 3, 4)])
        self.assertGreater(len({each["pass_rate"] for each in settings}), 1)
        for setting in settings:
            size, risk = setting["params"]["size"], setting["params"]["risk"]
            failed = [seed for seed, draw in enumerate(draws, 1) if draw < risk]
            passes = len(draws) - len(failed)
            self.assertEqual((setting["failed_seeds"], setting["pass_rate"]),
                             (failed, passes / len(draws)))
            for ours, theirs in zip(setting["pass_interval"], score_interval(passes, len(draws))):
                self.assertAlmostEqual(ours, theirs, delta=0.0002)
            self.assertAlmostEqual(means_of(setting)[0], size * (1 - risk) + mean(draws) / 100)

    def test_the_front_holds_each_setting_that_no_other_beats(self):
        settings = self.result("tune", self.gamble, "--vary", "label=a,b", "--set", "risk=0",
                               "--exhaustive")["settings"]
        points = [means_of(each) for each in settings]
        unbeaten = [not any(other != point and other[0] <= point[0] and other[1] <= point[1]
                            for other in points) for point in points]
        self.assertEqual([each["on_front"] for each in settings], unbeaten)
        self.assertEqual(set(unbeaten), {True, False})

    def test_a_setting_that_failed_is_on_the_front_only_if_none_holds(self):
        def front(*flags, status=0):
            settings = self.result("tune", self.gamble, *flags, status=status)["settings"]
            return [(each["params"]["risk"], each["params"]["size"])
                    for each in settings if each["on_front"]]

        for flags in ((), ("--exhaustive",)):
            self.assertEqual(front("--vary", "risk=0,1", *flags), [(0, 1), (0, 2), (0, 3)])
        self.assertEqual(front("--vary", "risk=1", status=1), [(1, 3)])

    def test_a_lucky_setting_is_passed_over(self):
        draws = self.draws(11)
        risk = (draws[0] + min(draws)) / 2
        self.assertLess(min(draws), risk)
        result = self.result("tune", self.gamble, "--seeds", 1, "--set", "size=1",
                             "--vary", f"risk=0,{risk}")
        safe, lucky = result["settings"]
        self.assertEqual((lucky["rank"], lucky["pass_rate"]), (1, 1))
        self.assertEqual(lucky["fresh"]["failed_seed"],
                         next(seed for seed, draw in enumerate(draws, 1) if draw < risk))
        self.assertEqual(result["best"], safe)
        self.assertEqual(safe["fresh"], {"passed": True, "passes": 10})

    def test_a_mean_of_some_seeds_says_so(self):
        file = self.write("some.lua", GAMBLE.replace('"delay", (size - 3) ^ 2',
                                                     '"delay", draw < 0.5 and 7 or nil'))
        count = sum(draw < 0.5 for draw in self.draws(8))
        done = self.squall("tune", file, "--seeds", 8, program=SQUALL_RELEASE)
        self.assertIn(f" 7 on {count} of 8", done.stdout)

    def test_jobs_change_nothing(self):
        outputs = {self.squall("tune", self.gamble, "--seeds", 8, "--jobs", jobs, "--json", "-",
                               program=SQUALL_RELEASE).stdout for jobs in (1, 2, 7)}
        self.assertEqual(len(outputs), 1)

    def test_the_thresholds_example_tunes_and_its_best_holds(self):
        file = ROOT / "scenarios/thresholds.lua"
        result = self.result("tune", file, "--seeds", 2, program=SQUALL_RELEASE)
        self.assertEqual(len(result["settings"]), 36)
        self.assertEqual(min(each["pass_rate"] for each in result["settings"]), 0)
        self.squall("sim", file, "--seeds", 22, *set_flags(result["best"]["params"]),
                    program=SQUALL_RELEASE)


class VerdictTest(SweepTest):
    def test_if_no_setting_holds_there_is_no_best(self):
        done = self.squall("tune", self.gamble, "--vary", "risk=0.9,1", "--junit", "a.xml",
                           status=1)
        self.assertIn("No setting held", done.stdout)
        self.assertEqual(ElementTree.fromstring(self.read("a.xml")).get("failures"), "1")
        result = self.result("tune", self.gamble, "--vary", "risk=0.9,1", status=1)
        self.assertEqual((result["best"], result["passed"]), (None, False))

    def test_the_printed_command_runs_the_best_with_what_was_fixed(self):
        flags = ("--set", "label=two words", "--set", "size=2")
        best = self.result("tune", self.gamble, *flags)["best"]["params"]
        command = shlex.split(self.squall("tune", self.gamble, *flags).stdout.splitlines()[-1])
        self.assertEqual(self.result(*command[1:])["scenarios"][0]["params"],
                         {"label": "two words", "size": 2, **best})
        self.assertEqual(list(best), ["risk"])

    def test_markdown_and_junit_hold_the_table_and_the_best(self):
        self.squall("tune", self.gamble, "--markdown", "a.md", "--junit", "a.xml")
        junit = ElementTree.fromstring(self.read("a.xml"))
        self.assertEqual([junit.get(key) for key in ("tests", "failures", "errors")],
                         ["1", "0", "0"])
        self.assertIn("| risk | size | passed (95% interval) | cost | delay |", self.read("a.md"))
        for text in (self.read("a.md"), junit.findtext(".//system-out")):
            self.assertIn("squall sim gamble.lua --set risk=0 --set size=1", text)

    def test_an_interrupt_writes_the_settings_that_were_complete(self):
        result = self.interrupted_sweep(signal.SIGINT, "--junit", "a.xml")
        self.assertEqual([each["params"]["size"] for each in result["settings"]], [1, 2])
        self.assertEqual((result["interrupted"], result["passed"], result["best"]),
                         (True, False, None))
        self.assertEqual(ElementTree.fromstring(self.read("a.xml")).get("errors"), "1")
        self.assertIn("interrupted", self.squall("report", "cut.json", status=2).stderr)


class RefusalTest(SweepTest):
    def refusal(self, *arguments):
        return self.squall("tune", *arguments, status=2, timeout=10).stderr

    def test_too_large_a_sweep_is_refused_with_its_size(self):
        self.assertIn("1200000 runs", self.refusal(self.gamble, "--seeds", 100000))
        values = ",".join(map(str, range(1000)))
        self.assertIn("2000000000 runs", self.refusal(
            self.gamble, *(f"--vary={name}={values}" for name in ("size", "risk", "label"))))

    def test_a_mistake_in_tune_names_its_line(self):
        for old, new, words in (
            ("seeds = 2", "sedes = 2", '"seeds"'),
            ("seeds = 2", "seeds = 0", "tune.seeds"),
            ("{ size = {", "{ szie = {", '"size"'),
            ("{ 1, 2, 3, 4 }", "{}", "at least one value"),
            ("{ 1, 2, 3, 4 }", "3", "tune.vary.size"),
            ('"cost", "delay" }', '"cost", 5 }', "tune.minimize"),
            ('"cost", "delay" }', '"cots" }', '"cost"'),
        ):
            with self.subTest(new):
                message = self.refusal(self.write("bad.lua", GAMBLE.replace(old, new)))
                self.assertIn("bad.lua:9: ", message)
                self.assertIn(words, message)

    def test_an_error_in_a_scenario_names_its_setting_and_seed(self):
        text = GAMBLE.replace("local draw", 'assert(size < 4, "too big") local draw')
        self.assertIn('bad.lua:3: too big (on seed 5, with {"risk": 0, "size": 4})',
                      self.refusal(self.write("bad.lua", text), "--seed", 5))

    def test_a_value_that_no_setting_can_take_is_refused(self):
        self.assertIn("window", self.refusal(ROOT / "scenarios/thresholds.lua",
                                             "--vary", "window=10s,soon"))

    def test_bad_flags_are_refused(self):
        for flags, words in (
            ("--vary szie=1,2", '"size"'), ("--vary size=1,,2", "name=a,b,c"),
            ("--set szie=1", '"size"'), ("--set size=1 --vary size=2", "both"),
            ("--shard 3/2", "i/n"), ("--rate 5", "library's config"), ("--jobs 0", "--jobs"),
            ("--filter nothing", "no scenario's name"),
        ):
            with self.subTest(flags):
                self.assertIn(words, self.refusal(self.gamble, *flags.split()))
        self.assertIn("nothing to vary", self.refusal(self.write_scenario("")))
