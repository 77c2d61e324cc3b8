"""A report of many seeds shows no pass for what failed on any of them."""
import html
import json
import re

from support.browser import browse
from support.squall import ROOT
from support.sweeps import SweepTest

FIXTURES = ROOT / "tests/fixtures/results-format-1"

# The first seed to fail fails only "often". "reached" is judged on few seeds, and fails on those.
DRAWS = """
    local draw = math.random()
    record("draw", draw)
    expect(draw, "often"):above(0.4)
    expect(draw, "seldom"):below(0.88)
    expect(draw, "never"):below(2)
    for _, limit in ipairs({ 2, 0.7 }) do expect(draw, "in a loop"):below(limit) end
    if draw > 0.9 then expect(draw, "reached"):below(0) api:inject(fault.hang()) end
"""
FAILS = [("often", lambda draw: draw <= 0.4), ("seldom", lambda draw: draw >= 0.88),
         ("never", lambda draw: False), ("in a loop", lambda draw: False),
         ("in a loop", lambda draw: draw >= 0.7), ("reached", lambda draw: draw > 0.9)]


def rows_of(page):
    """The cells of each row of the expectations."""
    return [re.findall(r"<td[^>]*>([^<\n]*)", row)
            for row in re.findall(r'<tr><td class="[A-Z]+">.*', page)]


class SeedsReportTest(SweepTest):
    def test_every_rendering_counts_the_seeds_on_which_each_expectation_failed(self):
        file = self.write_scenario(DRAWS)
        draws = {seed: self.result("sim", file, "--seed", seed, status=(0, 1))
                 ["scenarios"][0]["records"]["draw"] for seed in range(4, 20)}
        failed = [(label, [seed for seed in draws if fails(draws[seed])]) for label, fails in FAILS]
        self.assertEqual([4 in seeds for _, seeds in failed], [True] + [False] * 5)
        self.assertEqual(sum(bool(seeds) for _, seeds in failed), 4)

        console = self.squall("sim", file, "--seed", 4, "--seeds", 16, "--json", "a.json",
                              "--junit", "a.xml", "--markdown", "a.md", "--html", "a.html",
                              status=1).stdout
        [scenario] = self.saved("a.json")["scenarios"]
        self.assertEqual([(item["label"], item["passed"]) for item in scenario["expectations"]],
                         [(label, not seeds) for label, seeds in failed])
        for item, (_, seeds) in zip(scenario["expectations"], failed):
            self.assertEqual((item["seeds_failed"], item.get("seed")),
                             (len(seeds), min(seeds, default=None)))
            self.assertEqual(item["actual"], draws[min(seeds, default=4)])
        self.assertEqual([(item["id"], item["seeds_failed"]) for item in scenario["failures"]],
                         [("never-fired", len(failed[-1][1]))])
        self.assertEqual([(row[0], row[1], row[-1]) for row in rows_of(self.read("a.html"))],
                         [("FAIL" if seeds else "PASS", label, f"{len(seeds)} of 16 seeds")
                          for label, seeds in failed])
        for text in (console, self.read("a.md"), *(html.unescape(self.read(name))
                                                   for name in ("a.xml", "a.html"))):
            for label, seeds in failed:
                if seeds:
                    self.assertRegex(text, rf": {label}\n(.*\n){{3}} +failed on {len(seeds)} of 16 "
                                           rf"seeds; this is seed {seeds[0]}\n")

    def test_labels_that_differ_by_seed_are_bounded_whatever_the_threads(self):
        file = self.write_scenario("""
            local draw = math.random()
            for i = 1, 30 do expect(1, i .. " " .. draw):equals(2) end
            expect(draw, "the last"):below(0.99)""")
        first, second = (self.result("sim", file, "--seeds", 200, "--jobs", jobs, status=1)
                         for jobs in (1, 8))
        self.assertEqual(first, second)
        expectations = first["scenarios"][0]["expectations"]
        self.assertEqual(len(expectations), 1000)
        self.assertEqual((expectations[30]["label"], expectations[30]["passed"]),
                         ("the last", False))
        self.assertGreater(expectations[30]["seed"], 1000 / 30)

    def test_the_figures_of_a_pass_name_their_seed(self):
        self.squall("sim", self.write_scenario("expect(1):equals(1)"), "--seeds", 3,
                    "--junit", "a.xml", "--markdown", "a.md", "--html", "a.html")
        for name in ("a.xml", "a.md", "a.html"):
            self.assertIn("the figures shown are of seed 1", self.read(name))

    def test_the_timeline_marks_only_what_failed_on_its_own_seed(self):
        file = self.write_scenario("api:request() " + DRAWS)
        page = self.squall("sim", file, "--seed", 4, "--seeds", 16, "--html", "-", status=1).stdout
        [chart] = json.loads(re.search(r'class="timelines">(.*)</script>', page)[1])
        self.assertEqual([failure["label"] for failure in chart["failures"]], ["often"])

    def test_a_result_with_no_counts_shows_no_pass(self):
        page = self.squall("report", FIXTURES / "sim-seeds.json", "--html", "-", status=1).stdout
        self.assertEqual([row[:2] for row in rows_of(page)],
                         [["FAIL", "the first draw"], ["UNKNOWN", "the second draw"]])

    def test_a_heat_map_rounds_no_failure_up_to_100(self):
        sweep = json.loads((FIXTURES / "tune-scenario.json").read_text())
        sweep["settings"][2].update(seeds=5000, passes=4999, pass_rate=0.9998)
        self.squall("report", self.write("a.json", json.dumps(sweep)), "--html", "a.html")
        self.assertEqual(browse("report", (self.folder / "a.html").as_uri())["heat"],
                         ["100", "100", "99.9 ✗"])
