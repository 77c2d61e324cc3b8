"""DNS faults, as dig sees them at Squall's DNS server and as Squall's own callers do."""
import time

from support.curl import curl
from support.dns import ANSWER, NAME, DnsTest
from support.proxy import BARE_ENGINE, ProxyTest, stats_of
from support.squall import wait_until


class Dig(DnsTest):
    def test_it_answers_for_its_own_names_in_any_case_and_for_no_others(self):
        server = self.proxy(options='hosts = { "Pay.Example" }')
        for name in (NAME, NAME.upper(), "pay.example"):
            self.assertEqual(self.dig(server, name), ANSWER)
        self.assertEqual(self.dig(server, "other.example"), ("REFUSED", []))

    def test_letter_case_is_echoed_as_sent(self):
        output = self.dig_output(self.proxy(), "aPi.SquALL.tesT")
        self.assertRegex(output, r"(?m)^;aPi\.SquALL\.tesT\.\s+IN\s+A$")
        self.assertRegex(output, r"(?m)^aPi\.SquALL\.tesT\.\s+0\s+IN\s+A\s+127\.0\.0\.1$")

    def test_each_failure_is_a_real_reply(self):
        for kind, status in (("nxdomain", "NXDOMAIN"), ("servfail", "SERVFAIL"),
                             ("refused", "REFUSED"), ("empty", "NOERROR")):
            with self.subTest(kind):
                self.assertEqual(self.dig(self.faulty(f'"{kind}"')), (status, []))

    def test_timeout_is_silence(self):
        server = self.faulty('"timeout"', "{ first = 1 }")
        self.assertIn("timed out", self.dig_output(server, NAME, "+timeout=1"))
        self.assertEqual(self.dig(server), ANSWER)

    def test_slow_answers_late(self):
        server = self.faulty('"slow", { delay = "400ms" }')
        started = time.monotonic()
        self.assertEqual(self.dig(server), ANSWER)
        self.assertGreaterEqual(time.monotonic() - started, 0.4)

    def test_only_a_queries_count_as_lookups(self):
        server = self.faulty('"servfail"', "{ first = 1 }")
        self.assertEqual(self.dig(server, NAME, "AAAA"), ("NOERROR", []))
        self.assertEqual([self.dig(server), self.dig(server)], [("SERVFAIL", []), ANSWER])

    def test_for_an_ipv6_listener_the_lookup_is_the_aaaa_query(self):
        server = self.serve("--upstream", "http://127.0.0.1:1", "--listen", "[::1]:0",
                            "--fault", "dns=nxdomain")
        self.assertEqual(self.dig(server, "upstream.squall.test", "AAAA"), ("NXDOMAIN", []))

    def test_stopping_with_a_query_held_is_clean(self):
        server = self.faulty('"slow", { delay = "1m" }')
        self.assertIsNone(self.dig(server, NAME, "+timeout=1"))
        self.assertEqual(server.stop()["faults"][0]["hits"], 1)

    def test_edns_is_used_only_if_the_query_uses_it(self):
        server = self.proxy()
        self.assertIn("EDNS: version: 0, flags: do; udp: 1232",
                      self.dig_output(server, NAME, "+dnssec"))
        self.assertIn("ANSWER: 1, AUTHORITY: 0, ADDITIONAL: 0",
                      self.dig_output(server, NAME, "+noedns"))
        self.assertEqual(self.dig(server, NAME, "+ednsopt=65001:ff", "+ednsflags=0x40"), ANSWER)

    def test_a_later_version_of_edns_is_negotiated_down(self):
        server = self.proxy()
        self.assertEqual(self.dig(server, NAME, "+edns=1", "+noednsnegotiation"), ("BADVERS", []))
        self.assertIn("status: NOERROR", self.dig_output(server, NAME, "+edns=1"))

    def test_what_it_cannot_answer_gets_an_error(self):
        server = self.proxy()
        for options, status in ((["+opcode=status"], "NOTIMP"), (["+header-only"], "FORMERR"),
                                (["A", "CH"], "REFUSED")):
            with self.subTest(options):
                self.assertEqual(self.dig(server, NAME, *options), (status, []))

    def test_a_wildcard_replies_from_the_address_that_was_asked(self):
        for wildcard, asked in (("0.0.0.0", "127.0.0.2"), ("[::]", "127.0.0.2"), ("[::]", "::1")):
            with self.subTest(wildcard=wildcard, asked=asked):
                server = self.serve_api("--dns", f"{wildcard}:0")
                self.assertEqual(self.dig(server, at=asked), ANSWER)


class DigOverTcp(Dig):
    transport = "+tcp"


class Engine(ProxyTest):
    resilience = '{ timeout = { connect = "500ms" }, retry = { backoff = { base = "1ms" } } }'

    def test_only_temporary_failures_are_retried(self):
        for kind, attempts in (("nxdomain", 1), ("empty", 1), ("servfail", 3), ("refused", 3)):
            with self.subTest(kind):
                proxy = self.proxy(script=f'api:inject(fault.dns("{kind}"))')
                self.assertEqual(curl(proxy.url).status, 502)
                stats = stats_of(proxy.stop())
                self.assertEqual((stats["errors"], stats["injected"], stats["forwarded"]),
                                 ({"dns": attempts}, attempts, 0))

    def test_the_connect_timeout_covers_the_lookup(self):
        for fault in ('"timeout"', '"slow", { delay = "1m" }'):
            with self.subTest(fault):
                seen = curl(self.proxy(
                    script=f"api:inject(fault.dns({fault}), {{ first = 1 }})").url)
                self.assertEqual((seen.status, seen.headers["squall-attempts"]), (200, "2"))
                self.assertGreaterEqual(seen.total, 0.5)

    def test_a_slow_lookup_is_waited_for_however_quick_the_earlier_ones_were(self):
        self.scenario(f"resilience = {BARE_ENGINE}", """
            api:inject(fault.dns("nxdomain"), { first = 4 })
            for _ = 1, 4 do expect(api:request({}).error):equals("dns") end
            api:inject(fault.dns("slow", { delay = "1s" }))
            expect(api:request({}).status):equals(200)
        """)

    def test_lookups_work_again_once_the_fault_is_over(self):
        proxy = self.proxy(script='api:inject(fault.dns("nxdomain"), { duration = "1s" })')
        self.assertIn(b"NXDOMAIN", curl(proxy.url).body)
        wait_until(lambda: curl(proxy.url).status == 200, "healing")

    def test_a_warm_pool_meets_the_fault_unless_connections_are_kept(self):
        for resilience in ("nil", BARE_ENGINE):
            with self.subTest(resilience=resilience):
                self.scenario(f"resilience = {resilience}", """
                    expect(api:request({}).status):equals(200)
                    api:inject(fault.dns("servfail", { keep_connections = true }),
                               { optional = true })
                    expect(api:request({}).status):equals(200)
                    api:heal()
                    api:inject(fault.dns("servfail"))
                    api:request({})
                    expect(api:stats().errors.dns):equals(1)
                """)
