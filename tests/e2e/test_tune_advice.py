"""What `squall tune` recommends for a Spring Boot config, and what it says against the rest."""
import html
import re

from support.squall import ROOT, SQUALL_RELEASE, SquallTest

GUIDE = (ROOT / "docs/guides/thresholds.md").read_text()
BLIP, ORDINARY = "a blip of one second opens nothing", "an ordinary day opens nothing"

# It is quick to open, which costs good calls when errors are mild or traffic is heavy.
EAGER = """
    resilience4j.circuitbreaker.instances.payments:
      slidingWindowSize: 50
      minimumNumberOfCalls: 50
      failureRateThreshold: 35
      slowCallDurationThreshold: 1200ms
      slowCallRateThreshold: 50
      waitDurationInOpenState: 30s
"""
BULKHEAD = "    resilience4j.bulkhead.instances.payments.maxConcurrentCalls: %d\n"


class AdviceTest(SquallTest):
    def tune(self, config, *flags, status=0):
        """Returns the result, and keeps the text of each rendering, without its layout."""
        done = self.squall("tune", self.write("application.yml", config), "--seeds", 1, *flags,
                           "--json", "a.json", "--markdown", "a.md", "--html", "a.html",
                           program=SQUALL_RELEASE, status=status)
        page = re.sub(r"(?s)<(script|style)\b.*?</\1>|<[^>]*>", " ",
                      (self.folder / "a.html").read_text())
        markdown = re.sub(r"\\", "", (self.folder / "a.md").read_text()).replace("|", " ")
        self.pages = [" ".join(html.unescape(text).split())
                      for text in (done.stdout, markdown, page)]
        return self.saved("a.json")

    def assert_said(self, pattern):
        for page in self.pages:
            self.assertRegex(page, pattern)

    def at(self, setting, rate):
        [trials] = [each for each in setting["rates"] if each["rate"] == rate]
        return trials

    def test_the_guides_example_gets_a_setting_that_keeps_good_calls_under_any_of_the_loads(self):
        config = re.search(r"(?s)```yaml\n(.*?)```", GUIDE)[1]
        flags = re.search(r"squall tune application.yml (--rate .*)", GUIDE)[1].split()
        result = self.tune(config, *flags)
        best = result["best"]
        self.assertGreater(best["records"]["success_at_30_percent_errors"]["mean"], 0.6)
        self.assertEqual(best["holds"], [10, 100])
        self.assert_said("The best setting holds at 10 to 100 requests a second.")
        self.write("application.yml", f"{config}---\n{result['yaml']}")
        findings = self.result("check", "application.yml", "--rate", "20..100", "--replicas", 4)
        self.assertEqual({finding["verdict"] for finding in findings["findings"]}, {"pass"})

    def test_good_calls_refused_outweigh_opening_a_little_sooner(self):
        result = self.tune(EAGER, "--rate", 20, "--replicas", 4,
                           "--vary", "failureRateThreshold=50")
        today, best = ({name: figures["mean"] for name, figures in result[key]["records"].items()}
                       for key in ("today", "best"))
        self.assertEqual((result["today"]["pass_rate"], result["best"]["number"]), (1, 1))
        self.assertLess(today["time_to_open"], best["time_to_open"])
        self.assertGreater(today["good_calls_refused"], 2 * best["good_calls_refused"])
        self.assertAlmostEqual(best["misjudged_calls"],
                               best["good_calls_refused"] + best["bad_calls_admitted"], places=2)
        self.assert_said(f"good calls refused, in all trials {today['good_calls_refused']:.0f} ")

        # Both open on a blip at five times the rate, and then refuse 100 a second for 30 s.
        self.assertEqual(result["today"]["holds"], [10, 20])
        refused = self.at(result["today"], 100)["good_calls_refused_by_a_blip"]
        self.assertAlmostEqual(refused, 3000, delta=400)
        self.assert_said(f"Today's setting holds at 10 to 20 requests a second. At 100 a second it "
                         f'failed "{BLIP}". A blip made it refuse {refused:.0f} good calls.')

    def test_a_setting_that_holds_under_the_wider_load_beats_one_that_misjudges_less(self):
        result = self.tune(EAGER.replace("35", "50"), "--rate", 20, "--replicas", 4,
                           "--vary", "slidingWindowSize=150")
        today, best = result["today"], result["best"]
        self.assertEqual((today["holds"], best["holds"]), ([10, 20], [10, 100]))
        self.assertLess(*(each["records"]["misjudged_calls"]["mean"] for each in (today, best)))

    def test_the_whole_of_a_range_must_hold(self):
        result = self.tune(EAGER, "--rate", "20..100", "--replicas", 4,
                           "--vary", "failureRateThreshold=40", status=1)
        self.assertEqual(result["today"]["pass_rate"], 0)
        self.assertEqual([(each["rate"], each["failures"]) for each in result["today"]["rates"]],
                         [(20, {}), (100, {BLIP: 1})])
        self.assert_said("payments at 20 to 100 requests a second")

    def test_no_false_open_means_that_the_ordinary_day_passed(self):
        result = self.tune(EAGER, "--rate", "0.2..0.2", "--error-rate", "11%",
                           "--vary", "failureRateThreshold=26,90", "--exhaustive", status=(0, 1))
        for setting in result["settings"]:
            self.assertEqual(setting["records"]["false_opens_per_day"]["estimate"] > 0,
                             ORDINARY in self.at(setting, 0.2)["failures"])
        self.assertEqual(list(result["today"]["failures"]),
                         ["twice the ordinary errors open nothing"])
        self.assert_said(r"opens at twice the ordinary errors [1-9]")

    def test_a_false_open_on_a_fresh_seed_is_counted_and_named(self):
        # Four slow calls in ten come on about one ordinary day in nine.
        config = """
            resilience4j.circuitbreaker.instances.payments:
              slidingWindowSize: 10
              slowCallRateThreshold: 40
              slowCallDurationThreshold: 150ms
        """
        for seed in range(23, 300, 11):
            today = self.tune(config, "--rate", "0.1..0.1", "--seed", seed, "--vary",
                              "slowCallDurationThreshold=1m", status=(0, 1))["today"]
            if ORDINARY in today.get("fresh", {}).get("failures", {}):
                break
        opens = today["records"]["false_opens_per_day"]
        self.assertEqual((opens["mean"], today["holds"]), (0, None))
        self.assertGreater(opens["estimate"], 0)
        self.assert_said(rf"\(95% interval\) {opens['estimate']:.3g} \(")
        self.assert_said(f'failed "{ORDINARY}" on the fresh seed {today["fresh"]["failed_seed"]}')

    def test_a_bulkhead_that_opens_the_breaker_is_named(self):
        # Erlang's loss formula gives 61.5% for 4 calls at once on 2 places.
        flags = ("--rate", "1..20", "--latency", "200ms", "--vary", "failureRateThreshold=50")
        result = self.tune(EAGER + BULKHEAD % 2, *flags, status=1)
        self.assertEqual([each["opened_by_bulkhead"] for each in result["today"]["rates"]],
                         [False, True])
        self.assertAlmostEqual(self.at(result["today"], 20)["bulkhead_refusals"], 0.615, delta=0.03)
        self.assert_said(r"At 20 a second the bulkhead refuses 6[\d.]+% of ordinary calls, and "
                         "that is what opens the breaker.* Raise maxConcurrentCalls from 2.")

    def test_a_bulkhead_is_not_blamed_for_openings_that_come_without_it(self):
        result = self.tune(EAGER + BULKHEAD % 1, "--rate", "0.2..0.2", "--error-rate", "60%",
                           "--latency", "200ms", "--vary", "failureRateThreshold=40", status=1)
        self.assertIn(ORDINARY, result["today"]["failures"])
        self.assert_said(r"the bulkhead refuses [\d.]+% of ordinary calls\. Raise")
