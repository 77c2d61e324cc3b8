"""The short form of scripts/soak, and proof that its checks can fail."""
import asyncio
import sys
import unittest
from collections import Counter
from random import Random

from support.squall import ROOT, SQUALL_RELEASE

sys.path.append(str(ROOT / "tests"))

from soak.accounts import Account, Ending, Weather  # noqa: E402
from soak.caller import Caller, Route  # noqa: E402
from soak.files import Files  # noqa: E402
from soak.findings import Findings  # noqa: E402
from soak.footprint import check_level  # noqa: E402
from soak.messages import download, upload  # noqa: E402
from soak.metrics import Scrape  # noqa: E402
from soak.run import Soak, soak  # noqa: E402
from soak.stage import staged  # noqa: E402


class ShortSoak(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.findings = soak(SQUALL_RELEASE, seconds=5, connections=2000, seed=1, rest=0.03)
        print(cls.findings.report())

    def test_every_byte_is_right_and_every_descriptor_comes_back(self):
        self.assertEqual(set(self.findings.violations) - {"accounting", "memory"}, set())

    def test_every_request_is_accounted_for(self):
        self.assertNotIn("accounting", self.findings.violations)

    def test_memory_comes_back(self):
        self.assertNotIn("memory", self.findings.violations)


class ChecksCanFail(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stage = cls.enterClassContext(staged(SQUALL_RELEASE, Files(Random(1)), 1, False))
        cls.name = cls.stage.files.large[0]
        cls.content = cls.stage.files.contents[cls.name]

    def setUp(self):
        self.serve(self.content)

    def serve(self, content):
        (self.stage.nginx.root / "sized" / str(self.name)).write_bytes(content)

    def download(self):
        return download(self.stage.files, self.name, Random(1))

    def violations(self, request, is_booked=True, fault=None):
        """Those of a calm period with this one request in it."""
        async def run():
            soaking = Soak(self.stage, findings, Random(1))
            async with soaking.period("a test", Weather.CALM) as (route, *_):
                apart = Route(route.name, self.stage, Account(Weather.CALM, False), findings)
                if fault:
                    await self.stage.control("POST", "/v1/dependencies/plain/faults",
                                             {"spec": f"{fault},first=1"})
                caller = Caller(route if is_booked else apart)
                await caller.ask(request)
                caller.hang_up()

        findings = Findings()
        asyncio.run(run())
        return findings.violations

    def test_a_sound_request_passes(self):
        self.assertEqual(self.violations(self.download()), {})

    def test_a_changed_byte_shows_even_in_a_cut_body(self):
        self.serve(self.content[:999] + bytes([self.content[999] ^ 1]) + self.content[1000:])
        for fault in (None, "truncate=1000B"):
            self.assertIn("wrong byte", self.violations(self.download(), fault=fault))

    def test_a_short_body_that_looks_whole(self):
        self.serve(self.content[:-1])
        self.assertIn("cut body looks whole", self.violations(self.download()))

    def test_the_answer_to_another_request(self):
        self.assertIn("another's answer", self.violations(self.download()._replace(target="/0")))

    def test_a_changed_upload(self):
        request = upload(self.stage.files, self.name, Random(1))
        data = request.data.replace(self.content[:16], bytes(16))
        self.assertIn("wrong upload", self.violations(request._replace(data=data)))

    def test_a_failure_in_a_calm(self):
        self.assertEqual(self.violations(self.download(), fault="reset"), {"failure in a calm": 1})

    def test_a_request_that_no_client_owns(self):
        self.assertIn("accounting", self.violations(self.download(), is_booked=False))

    def test_a_request_that_squall_did_not_count(self):
        account = Account(Weather.WILD, is_raw=False)
        account.begun = 2
        account.requests.update([Ending.OK, Ending.CUT])
        self.assertFalse(list(account.disagreements(Counter(ok=1, failed=1))))
        self.assertTrue(list(account.disagreements(Counter(ok=1))))

    def test_memory_that_creeps_up_in_the_second_half(self):
        filling = [4, 6, 8, 9, 10, 10, 10, 10, 10, 10, 10, 10]
        for per_reading, violations in ((0, {}), (0.06, {"memory": 1})):
            findings = Findings()
            noise = [0, 0.1, 2, -0.1, 0, 0] * 2
            check_level(findings, filling + [10 + number * per_reading + each
                                             for number, each in enumerate(noise)])
            self.assertEqual(findings.violations, violations)

    def test_a_counter_that_falls(self):
        text = "# TYPE level gauge\nlevel{{}} {0}\n# TYPE count counter\ncount{{}} {0}\n"
        self.assertEqual(Scrape(text.format(1)).fallen_since(Scrape(text.format(2))), ["count{}"])
