"""Faults as the engine meets them, across a real socket."""
import re

from support.curl import curl
from support.proxy import ProxyTest, stats_of
from support.squall import wait_until
from support.wire import answer, request

QUICK_RETRY = 'retry = { attempts = 3, backoff = { base = "1ms" } }'


class OneAttempt(ProxyTest):
    resilience = '{ timeout = { connect = "500ms", attempt = "1s" } }'

    def test_each_fault_is_counted_as_its_kind_and_never_as_real(self):
        nginx = self.nginx()
        for fault, status, kind in (("reset()", 502, "reset"),
                                    ('reset({ at = "response" })', 502, "reset"),
                                    ('reset({ at = "body" })', 502, "reset"),
                                    ("truncate(2)", 502, "truncated"),
                                    ("corrupt()", 502, "protocol"),
                                    ("refuse()", 502, "refused"),
                                    ("connect_timeout()", 504, "timeout"),
                                    ("hang()", 504, "timeout"),
                                    ('latency("1m")', 504, "timeout")):
            with self.subTest(fault):
                proxy = self.proxy(nginx.url, script=f"api:inject(fault.{fault})")
                self.assertEqual(curl(proxy.url).status, status)
                result = proxy.stop()
                self.assertEqual(stats_of(result)["errors"], {kind: 1})
                self.assertEqual(stats_of(result)["injected"], 1)
                self.assertEqual(result["dependencies"][0]["real_errors"], [])


class Retries(ProxyTest):
    resilience = f"{{ {QUICK_RETRY} }}"

    def test_the_third_attempt_succeeds_after_two_faults(self):
        for fault in ("status(503)", 'reset({ at = "body" })', "refuse()"):
            with self.subTest(fault):
                seen = curl(self.proxy(self.nginx().url,
                                       script=f"api:inject(fault.{fault}, {{ first = 2 }})").url)
                self.assertEqual((seen.body, seen.headers["squall-attempts"]), (b"hello\n", "3"))

    def test_keyed_posts_on_one_connection_each_keep_their_key_when_retried(self):
        upstream = self.upstream()
        caller = self.connect(self.proxy(upstream.url, script="".join(
            f'api:inject(fault.reset({{ at = "response" }}),'
            f' {{ first = 1, match = {{ path = "/{key}" }} }})\n' for key in "ab")))
        for key in "ab":
            caller.send(request(f"POST /{key}", f"Idempotency-Key: {key}", body=key.encode()))
            for _ in range(2):
                peer = upstream.accept()
                seen = peer.read_message()
                self.assertEqual((seen.headers["idempotency-key"], seen.body), (key, key.encode()))
                peer.send(answer("200 OK", "Connection: close"))
            self.assertEqual(caller.read_message().headers["squall-attempts"], "2")


class Probes(ProxyTest):
    resilience = """{
      timeout = { attempt = "2s" }, breaker = { min_calls = 1, open_for = "100ms", probes = 2 },
    }"""

    def test_a_probe_that_leaves_gives_its_place_back_and_one_that_hangs_reopens(self):
        upstream = self.upstream()
        proxy = self.proxy(upstream.url, script="api:inject(fault.status(503), { first = 1 })")
        self.connect(proxy).ask()
        wait_until(lambda: re.search("half.open", proxy.output()), "the half-open state")

        def probe():
            caller = self.connect(proxy)
            caller.send(request())
            return caller, upstream.accept()

        (leaving, its_call), (hanging, _) = probe(), probe()
        self.assertEqual(self.connect(proxy).ask().status, 503)
        leaving.close()
        its_call.read()
        probe()
        self.assertEqual(hanging.read_message().status, 504)
        self.assertEqual(stats_of(proxy.stop())["transitions"][:3], ["open", "half_open", "open"])


class Storm(ProxyTest):
    def test_all_faults_at_once_under_load_never_pass_for_a_real_error(self):
        nginx = self.nginx()
        for resilience in ("nil", f'{{ timeout = {{ attempt = "200ms" }}, {QUICK_RETRY} }}'):
            with self.subTest(resilience=resilience):
                result = self.scenario(f'upstream = "{nginx.url}", resilience = {resilience}', """
                    api:load({ rate = 300 })
                    local refusals = api:inject(fault.refuse(),
                      { burst = { on = "20ms", off = "310ms" } })
                    local drops = api:inject(fault.connect_timeout(),
                      { burst = { on = "30ms", off = "230ms" } })
                    for _, each in ipairs({
                      fault.dns("slow", { delay = "50ms" }), fault.dns("servfail"), fault.hang(),
                      fault.reset(), fault.reset({ at = "response" }), fault.truncate(1),
                      fault.corrupt(), fault.latency("100ms"), fault.bandwidth(100),
                    }) do
                      api:inject(each, { chance = "10%", optional = true })
                    end
                    sleep("2s")
                    -- A busy machine can sleep through every burst so far. With no engine, the
                    -- kernel decides these two faults, and they have no count of hits.
                    wait_until(function()
                      local stats = api:stats()
                      return refusals:hits() ~= 0 and drops:hits() ~= 0
                        and stats.injected > 0 and stats.ok > 0
                    end, "1m")
                """)
                self.assertEqual(result["dependencies"][0]["real_errors"], [])
                self.assertGreater(stats_of(result)["ok"], 0)
