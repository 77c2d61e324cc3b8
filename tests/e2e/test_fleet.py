"""`serve --fleet` and `ctl --fleet`, on a real Redis."""
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import yaml

from support.fleet import RedisTest
from support.squall import ROOT, SQUALL, SQUALL_RELEASE, wait_until
from support.store import call, post


class Fleet(RedisTest):
    def join(self, *flags, program=SQUALL):
        script = self.write("api.lua", """
            dependency(param("name", "api"), { mock = { latency = param("latency", "1ms") } })""")
        member = self.serve(script, "--fleet", self.url, *flags, program=program)
        member.await_output("joined as")
        return member

    def ctl(self, *arguments, status=0):
        return self.squall("ctl", "--fleet", self.direct_url, *arguments, status=status)

    def order(self, *arguments, status=0):
        return json.loads(self.ctl(*arguments, "--json", "-", status=status).stdout)

    def statuses(self, members):
        return [call(member, "GET", "/").status for member in members]

    def test_an_inject_and_a_heal_each_reach_twenty_members_within_a_second(self):
        members = [self.join(program=SQUALL_RELEASE) for _ in range(20)]
        for order, status in ((("inject", "api", "status=503"), 503), (("heal",), 200)):
            answers = self.order(*order)["members"]
            self.assertEqual([each["acknowledged"] for each in answers], [True] * 20)
            self.assertLess(max(each["answered_ms"] for each in answers), 1000)
            self.assertEqual(self.statuses(members), [status] * 20)

    def test_labels_pick_members(self):
        members = [self.join("--label", labels) for labels in
                   ("region=eu,tier=a", "region = eu, tier = b", "region=us")]
        done = self.ctl("inject", "api", "status=503", "--select", "region=eu")
        self.assertIn("2 of 2", done.stdout)
        self.assertEqual(self.statuses(members), [503, 503, 200])
        self.ctl("heal", "api", "--select", "region=eu", "--select", "tier=b")
        self.assertEqual(self.statuses(members), [503, 200, 200])
        self.assertEqual(self.statuses([self.join("--label", "region=eu")]), [200])
        self.assertEqual(sum(each["stopped"] for each in self.order("stop")["members"]), 1)

    def test_status_merges_histograms(self):
        quick, slow = self.join(), self.join("--set", "latency=400ms")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda member: call(member, "GET", "/"), [slow] * 3 + [quick] * 97))
        self.ctl("inject", "api", "reset,chance=1%")
        [api] = self.order("status")["dependencies"]
        self.assertEqual((api["members"], api["requests"], api["faults"][0]["members"]),
                         (2, 100, 2))
        # A mean of the two members' figures would be near 200 for each.
        self.assertLess(api["p95"], 100)
        self.assertGreaterEqual(api["p99"], 400)
        self.assertRegex(self.ctl("status").stdout, r"api +2 +- +100 +0%")

    def test_a_member_that_loses_redis_clears_the_fleets_faults_and_no_others(self):
        self.server = member = self.join()
        self.api("POST", "/v1/dependencies/api/faults", {"spec": "latency=1ms"}, status=201)
        losses = {spec: lambda spec=spec: self.break_redis(spec) for spec in ("refuse", "hang")}
        for name, lose in {**losses, "restart": self.restart_redis}.items():
            with self.subTest(name):
                self.ctl("inject", "api", "status=503")
                began = time.monotonic()
                lose()
                wait_until(lambda: self.statuses([member]) == [200], "the fault to end")
                self.assertLess(time.monotonic() - began, 5)
                joins = member.output().count("joined as")
                self.mend_redis()
                wait_until(lambda: name == "restart" or member.output().count("joined as") > joins,
                           "its return")
                self.assertEqual([fault["spec"] for fault in
                                  self.order("status")["dependencies"][0]["faults"]],
                                 ["latency=1ms,duration=10m"])

    def test_a_heal_that_is_given_during_a_blip_is_not_lost(self):
        member = self.join()
        self.ctl("inject", "api", "status=503")
        self.break_redis("reset=response,duration=1s")
        self.ctl("heal")
        self.assertEqual(self.statuses([member]), [200])

    def test_a_silent_member_is_named_and_does_not_start_the_fault_late(self):
        members = [self.join(), self.join()]
        members[1].process.send_signal(signal.SIGSTOP)
        try:
            said = self.ctl("inject", "api", "status=503", status=3).stdout
            self.assertRegex(said, rf":{members[1].process.pid} +- +no answer")
            wait_until(lambda: self.redis("zcard", "squall:1:fleet:roll") == "1", "it to drop out")
        finally:
            members[1].process.send_signal(signal.SIGCONT)
        wait_until(lambda: self.redis("zcard", "squall:1:fleet:roll") == "2", "its return")
        self.order("status")
        self.assertEqual(self.statuses(members), [503, 200])

    def test_a_full_redis_is_told_once_for_each_part_and_nobody_joins_it(self):
        member = self.serve(self.write("all.lua", f"""
            local store = "{self.url}"
            dependency("api", {{ resilience = {{ idempotency = {{ store = store }},
              breaker = {{ signal = {{ store = store }} }} }} }})"""), "--fleet", self.url)
        member.await_output("joined as")
        self.redis("config", "set", "maxmemory", 1)
        member.await_output("breakers judge alone")
        self.assertEqual(post(member, "a").status, 503)
        member.await_output("keyed writes get 503")
        wait_until(lambda: self.redis("exists", "squall:1:fleet:roll") == "0", "its lapse")
        time.sleep(0.5)
        self.assertEqual((member.output().count("joined as"), member.output().count("fleet at")),
                         (1, 1))
        self.assertNotIn("user_script", member.output())

    def test_malformed_data_is_reported_and_skipped(self):
        member = self.join()
        number = self.redis("zrange", "squall:1:fleet:roll", 0, 0)
        stale = {"id": "1", "verb": "inject", "dependency": "api", "spec": "hang", "sent_ms": 1}
        self.redis("rpush", f"squall:1:fleet:inbox:{number}", "{", "[]",
                   '{"id": "1", "verb": "fly"}', json.dumps(stale))
        self.redis("zadd", "squall:1:fleet:roll", "inf", "junk", "inf", "7")
        self.redis("set", "squall:1:fleet:member:7", "text")
        result = self.order("status")
        self.assertEqual((len(result["members"]), len(result["warnings"])), (1, 2))
        self.assertEqual(result["dependencies"][0]["faults"], [])
        member.await_output("malformed order")
        self.assertIn("squall:1:fleet:member:7", self.ctl("heal", status=3).stdout)

    def test_the_sidecar_manifest_starts_a_member(self):
        config, deployment = yaml.safe_load_all((ROOT / "scripts/deploy/sidecar.yaml").read_text())
        script = config["data"]["proxy.lua"].replace(":8081", ":0")
        words = " ".join(deployment["spec"]["template"]["spec"]["initContainers"][0]["args"][1:])
        for old, new in (("/etc/squall/proxy.lua", self.write("proxy.lua", script)),
                         ("0.0.0.0:8474", "127.0.0.1:0"), ("$(SQUALL_REDIS)", self.url),
                         ("$(REGION)", "eu")):
            words = words.replace(old, new)
        self.server = self.serve(*words.split(), env={**os.environ, "SQUALL_REDIS": self.url})
        self.server.await_output("joined as")
        self.ctl("inject", "payments", "status=503", "--select", "region=eu")
        self.api("GET", "/proxies", status=403)
        self.api("GET", "/metrics")

    def test_the_sidecar_manifest_confines_squall_and_not_the_service(self):
        _, deployment = yaml.safe_load_all((ROOT / "scripts/deploy/sidecar.yaml").read_text())
        pod = deployment["spec"]["template"]["spec"]
        [squall], [service] = pod["initContainers"], pod["containers"]
        self.assertNotIn("securityContext", pod)
        self.assertNotIn("securityContext", service)
        self.assertEqual(squall["securityContext"], {
            "runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"},
            "allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]}})

    def test_mistakes(self):
        self.assertIn("no live member", self.ctl("heal", status=3).stderr)
        member = self.join("--label", "region=eu")
        for arguments, words in {("inject", "apy", "hang"): 'did you mean "api"',
                                 ("inject", "api", "hung"): 'did you mean "hang"',
                                 ("inject", "api", "tls=expired"): "refused: a tls fault",
                                 ("heal", "--select", "region=EU"): "picks none",
                                 ("heal", "--select", "eu"): "name=value",
                                 ("next",): "a fleet takes"}.items():
            done = self.ctl(*arguments, status=2)
            self.assertIn(words, done.stdout + done.stderr)
        self.squall("ctl", "heal", "--select", "a=b", status=2)
        self.squall("serve", "--label", "a=b", status=2)
        member.stop()
        self.assertEqual(self.redis("zcard", "squall:1:fleet:roll"), "0")
        self.break_redis("hang")
        self.assertIn("no answer in time",
                      self.squall("ctl", "status", "--fleet", self.url, status=3).stderr)
