"""A sweep that drops settings chooses what one that runs them all does."""
import json
import random

from support.squall import SQUALL_RELEASE
from support.sweeps import SweepTest

# Each setting fails each scenario with a chance of its own, on draws of its own.
LOTTERY = """
    local id, risks = param("id", 1), {RISKS}
    for number = 1, 3 do
      scenario("draw " .. number, function()
        local draw
        for _ = 1, 3 * id + number do draw = math.random() end
        record("cost", risks[id][4] + draw)
        expect(draw):at_least(risks[id][number])
      end)
    end
    local ids = {}
    for i = 1, #risks do ids[i] = i end
    tune({ vary = { id = ids }, seeds = 3, minimize = "cost" })
"""

CONFIG = """
    resilience4j.circuitbreaker.instances.payments:
      slidingWindowSize: 20
      slowCallDurationThreshold: 1s
      slowCallRateThreshold: 50
    resilience4j.retry.instances.payments.maxAttempts: 2
"""


class DroppingTest(SweepTest):
    def tune(self, *arguments):
        return self.result("tune", *arguments, program=SQUALL_RELEASE, status=(0, 1))

    def lottery(self, seed, risks):
        chance = random.Random(seed)
        rows = (", ".join(str(chance.choice(risks)) for _ in range(3)) + f", {chance.randrange(3)}"
                for _ in range(16))
        return self.write("lottery.lua", LOTTERY.replace("RISKS", ", ".join(
            "{" + row + "}" for row in rows)))

    def assert_same_choice(self, quick, whole):
        """Also checks that each setting has either its true figures or none."""
        def figures(setting):
            return setting and {key: value for key, value in setting.items()
                                if key not in ("rank", "on_front", "failure")}

        for key in ("passed", "yaml"):
            self.assertEqual(quick.get(key), whole.get(key))
        for key in ("best", "nearest", "today"):
            self.assertEqual(figures(quick.get(key)), figures(whole.get(key)), key)
        for ours, full in zip(quick["settings"], whole["settings"], strict=True):
            self.assertNotIn("dropped", full)
            if "dropped" not in ours:
                self.assertEqual(figures(ours), figures(full))
                continue
            self.assertEqual({each["mean"] for each in ours["records"].values()}, {None})
            self.assertLess(ours["pass_rate"], 1)
            if ours["dropped"] == "failed":
                self.assertIn(ours["failure"]["scenario"], full["failures"])
                self.assertIn(ours["failure"]["seed"], full["failed_seeds"])
            for name, bound in ours.get("at_least", {}).items():
                self.assertLessEqual(bound, full["records"][name]["mean"])

    def assert_any_split_agrees(self, quick, *arguments):
        self.assertEqual(self.tune(*arguments, "--jobs", 7), quick)
        for part in (1, 2):
            self.squall("tune", *arguments, "--shard", f"{part}/2", "--json", f"{part}.json",
                        program=SQUALL_RELEASE)
        joined = self.result("report", "1.json", "2.json", status=(0, 1))
        self.assertEqual(joined, quick)
        self.write("whole.json", json.dumps(quick))
        self.assertEqual(self.result("report", "whole.json", status=(0, 1)), quick)

    def test_random_sweeps_of_a_scenario(self):
        kinds = set()
        for seed, risks in enumerate([(0, 0, 0.05, 0.5)] * 2 + [(0.04, 0.1, 0.5), (0.7, 0.9)]):
            with self.subTest(seed):
                file = self.lottery(seed, risks)
                quick = self.tune(file, "--jobs", 1)
                self.assert_same_choice(quick, self.tune(file, "--exhaustive"))
                self.assert_any_split_agrees(quick, file)
                kinds.add((quick["passed"], any("dropped" in each for each in quick["settings"]),
                           "fresh" in (quick["nearest"] or {})))
        self.assertEqual(kinds, {(True, True, False), (False, False, True), (False, False, False)})

    def test_a_config(self):
        arguments = (self.write("application.yml", CONFIG), "--rate", 0.05, "--seeds", 1, "--vary",
                     "failureRateThreshold=5,50,80", "--vary", "slidingWindowSize=10,20,1000",
                     "--vary", "maxAttempts=2")
        quick = self.tune(*arguments, "--jobs", 1, "--markdown", "a.md")
        self.assertRegex(self.read("a.md"),
                         r"failureRateThreshold=5\b.* \| failed .* expected 0, got")
        self.assertIn("| dropped: outranked after the short trials |", self.read("a.md"))
        self.assertEqual({each.get("dropped") for each in quick["settings"]},
                         {None, "failed", "outranked"})
        self.assertNotIn("dropped", quick["today"])
        self.assert_same_choice(quick, self.tune(*arguments, "--exhaustive"))
        self.assert_any_split_agrees(quick, *arguments)

    def test_nothing_runs_after_a_failure(self):
        file = self.write("stop.lua", """
            local n = param("n", 1)
            scenario("first", function()
              expect(n):equals(1)
              assert(n == 1, "the rest of the run")
            end)
            scenario("second", function()
              assert(n == 1, "the next scenario")
              expect(n):equals(1)
            end)
            tune({ vary = { n = { 1, 2 } }, seeds = 5 })
        """)
        dropped = self.result("tune", file)["settings"][1]
        self.assertEqual([dropped[key] for key in ("dropped", "seeds", "passes", "failures")],
                         ["failed", 1, 0, {"first": 1}])
        self.assertIn("the rest of the run",
                      self.squall("tune", file, "--exhaustive", status=2).stderr)

    def test_the_scenario_that_fails_most_runs_first(self):
        file = self.write("order.lua", """
            local n = param("n", 1)
            scenario("seldom", function() expect(n ~= 2):equals(true) end)
            scenario("often", function() expect(n):equals(1) end)
        """)
        values = ",".join(map(str, range(1, 33)))
        settings = self.tune(file, "--seeds", 1, "--vary", f"n={values}")["settings"]
        self.assertEqual(settings[1]["failures"], {"often": 1})
