"""`squall tune` on Spring Boot's settings."""
import math

from support.squall import SQUALL, SQUALL_RELEASE, SquallTest

# The instance inherits a growing wait, which a block that sets its own wait loses.
CONFIG = """
    resilience4j:
      circuitbreaker:
        configs:
          default:
            slidingWindowSize: 20
            waitDurationInOpenState: 5s
            enableExponentialBackoff: true
            exponentialBackoffMultiplier: 2
            exponentialMaxWaitDurationInOpenState: 40s
        instances:
          payments:
            baseConfig: default
"""
# So thin that an ordinary day has few requests.
THIN = ("--rate", 0.05, "--seeds", 1)
ONLY_TODAY = ("--shard", "0/1000")


class BatteryTest(SquallTest):
    def setUp(self):
        super().setUp()
        self.config = self.write("application.yml", CONFIG)

    def tune(self, *flags, **options):
        return self.result("tune", self.config, *flags, program=SQUALL_RELEASE, **options)

    def means(self, setting):
        return {name: figures["mean"] for name, figures in setting["records"].items()}

    def test_the_yaml_imported_again_gives_the_figures_of_the_best(self):
        result = self.tune(*THIN)
        self.assertIn("a slowdown opens it", result["today"]["failures"])
        self.write(self.config, (self.folder / self.config).read_text() + "---\n" + result["yaml"])
        again = self.tune(*THIN, *ONLY_TODAY)["today"]
        self.assertEqual(again["params"], result["best"]["params"])
        self.assertEqual(self.means(again), self.means(result["best"]))

    def test_a_properties_file_gets_properties_that_mean_the_same(self):
        def breaker_of(name, text):
            trace = '{"calls": [{"at_ms": 0, "duration_ms": 1, "ok": true}]}'
            return self.result("replay", "-", "--config", self.write(name, text),
                               "--instance", "a b.c", input=trace)["breaker"]

        key = r"resilience4j.circuitbreaker.instances[a\ b.c].slidingWindowSize"
        result = self.result("tune", self.write("a.properties", f"{key}=20"), *THIN, "--vary",
                             "slowCallDurationThreshold=1s", program=SQUALL_RELEASE)
        self.assertEqual(breaker_of("b.properties", result["properties"]),
                         breaker_of("c.yml", result["yaml"]))

    def test_shards_give_the_same_bytes_as_the_whole(self):
        flags = (self.config, *THIN, "--vary", "slow-call-duration-threshold=1s,1m", "--quiet")
        for part in (1, 2):
            self.squall("tune", *flags, "--shard", f"{part}/2", "--json", f"{part}.json",
                        program=SQUALL_RELEASE)
        whole = self.squall("tune", *flags, "--json", "-", program=SQUALL_RELEASE)
        joined = self.squall("report", "1.json", "2.json", "--json", "-", "--quiet")
        # A command to repeat starts with the program that printed it.
        self.assertEqual((joined.stdout, joined.stderr.replace(SQUALL, SQUALL_RELEASE)),
                         (whole.stdout, whole.stderr))
        self.assertIn("slowCallDurationThreshold: 1s", whole.stderr)

    def test_a_long_window_is_full_before_the_outage(self):
        # Half of 400 calls must fail. In a window that is still filling, fewer would do.
        [setting] = self.tune("--rate", 5, "--seeds", 1, "--vary", "slidingWindowSize=400",
                              "--shard", "1/2")["settings"]
        self.assertAlmostEqual(self.means(setting)["time_to_open"], 200 / 5 * 1000, delta=8000)

    def test_no_false_open_gives_the_poisson_bound(self):
        opens = self.tune(*THIN, *ONLY_TODAY)["today"]["records"]["false_opens_per_day"]
        self.assertEqual((opens["mean"], opens["interval"][0]), (0, 0))
        self.assertAlmostEqual(opens["interval"][1] * opens["hours"] / 24, -math.log(0.025),
                               delta=0.05)

    def test_hopeless_traffic_gets_no_advice(self):
        result = self.tune(*THIN, "--error-rate", "70%", status=1)
        opens = result["today"]["records"]["false_opens_per_day"]
        self.assertTrue(0 < opens["interval"][0] < opens["mean"] < opens["interval"][1])
        self.assertIsNone(result["best"])
        self.assertNotIn("yaml", result)

    def test_the_table_says_how_long_it_waited_and_warns_of_a_tight_time_limiter(self):
        self.write(self.config, """
            resilience4j.circuitbreaker.instances.payments.minimumNumberOfCalls: 5000
            resilience4j.circuitbreaker.instances.payments.slidingWindowType: TIME_BASED
            resilience4j.timelimiter.instances.payments.timeoutDuration: 100ms
        """)
        page = self.squall("tune", self.config, *THIN, "--vary", "failureRateThreshold=60",
                           program=SQUALL_RELEASE, status=1).stdout
        self.assertRegex(page, r"time to open in an outage +not in 1h6m\b")
        self.assertRegex(page, r"time to close after recovery +- ")
        self.assertRegex(page, r"the timeout cuts off [\d.]+% of ordinary calls")

    def test_bad_flags_are_refused(self):
        for flags, words in (
            ("", "needs --rate"), ("--rate 0", "--rate"), ("--rate 5 --set a=1", "--vary"),
            ("--rate 100..20", "from low to high"), ("--rate 20..", "--rate"),
            ("--rate ..20", "--rate"),
            ("--rate 5 --vary failureRateThreshold=0.5", "write 50"),
            ("--rate 5 --vary waitDurationInOpenState=30", "write 30s"),
            ("--rate 5 --vary slidingWindowSzie=5", "slidingWindowSize"),
            ("--rate 5 --vary failureRateThreshold=150", "failureRateThreshold"),
            ("--rate 5 --latency p50=1s", "p99"), ("--rate 5 --instance paymnets", "payments"),
        ):
            with self.subTest(flags):
                self.assertIn(words,
                              self.squall("tune", self.config, *flags.split(), status=2).stderr)
