"""The breaker signal: its rules in virtual time, and its trip through a real Redis."""
import time

from support.control import ask
from support.fleet import RedisTest
from support.scenario import ScenarioTest
from support.squall import ROOT, SQUALL_RELEASE, wait_until

BREAKERS = {
    "native": 'min_calls = 5, open_for = "2s"',
    "resilience4j": 'like = "resilience4j", slidingWindowSize = 5, waitDurationInOpenState = "2s"',
    "polly": 'like = "polly", MinimumThroughput = 5, BreakDuration = "2s"',
    "gobreaker": 'like = "gobreaker", Timeout = "2s"',
    "opossum": 'like = "opossum", volumeThreshold = 5, resetTimeout = 2000',
    "cockatiel": 'like = "cockatiel", breaker = "ConsecutiveBreaker", threshold = 5, '
                 'halfOpenAfter = "2s"',
}


def members(breaker=BREAKERS["native"]):
    """`a`, `b` and `c` are a group, of which two are a quorum."""
    return " ".join(f'local {name} = dependency("{name}", {{ resilience = {{ breaker = '
                    f'{{ {breaker}, signal = {{ group = "g" }} }} }} }})' for name in "abc")


class Rules(ScenarioTest):
    OUTAGE = """
        local loads = {}
        for i, dep in ipairs({ a, b }) do
          loads[i] = dep:load({ rate = 50 })
          dep:inject(fault.status(503))
        end
        c:wait_for("open", "1s")
    """

    def test_each_kind_of_breaker_is_opened_and_a_healthy_one_only_once(self):
        for name, breaker in BREAKERS.items():
            with self.subTest(name):
                scenario = self.sim(self.OUTAGE + """
                    c:load({ rate = 20 })
                    expect(c:wait_for("closed", "5s")):above("2s")
                    sleep("1m")
                    expect(c:stats().opens):equals(1)
                    a:heal() b:heal() sleep("10s")
                    local calm = phase("calm", "1m")
                    for _, dep in ipairs({ a, b, c }) do
                      expect(dep:stats(calm).open_time):equals(0)
                    end
                    a:inject(fault.hang()) b:inject(fault.hang())
                    c:wait_for("open", "20s")
                """, top=members(breaker))
                self.assertIn("the signal: 2 of 3 members are open",
                              [entry["reason"] for entry in scenario["transitions"]])

    def test_a_breaker_that_the_signal_opened_has_no_vote(self):
        self.sim(self.OUTAGE + """
            a:heal() a:wait_for("closed", "5s")
            local d = dependency("d", { resilience = { breaker = { signal = { group = "g" } } } })
            expect(c:state() ~= "closed"):equals(true)
            expect(d:stats(phase("b and c are open", "1s")).opens):equals(0)
        """, top=members())

    def test_the_votes_of_members_that_fell_idle_lapse(self):
        self.sim(self.OUTAGE + """
            loads[1]:stop() loads[2]:stop() sleep("6s")
            local d = dependency("d", { resilience = { breaker = { signal = { group = "g" } } } })
            expect(a:state()):equals("half_open")
            expect(d:stats(phase("idle", "10s")).opens):equals(0)
        """, top=members())

    def test_mistakes(self):
        def declare(options):
            return f'dependency("x", {{ resilience = {{ breaker = {{ signal = {options} }} }} }})'

        self.assert_mistakes({declare('{ quorum = "0%" }'): "above 0%",
                              declare("{ quorum = 2 }"): "quorum",
                              declare('{ store = "sqlite:x" }'): "redis://",
                              declare('{ store = "redis:/x" }'): "redis://HOST",
                              declare('{ grup = "g" }'): '"group"'})


class ThroughRedis(RedisTest):
    def join(self, rate=0):
        return self.serve(self.write("api.lua", f"""
            local api = dependency("api", {{ resilience = {{ breaker = {{ min_calls = 5,
              open_for = "500ms", signal = {{ store = "{self.url}", quorum = "60%" }} }} }} }})
            api:load({{ rate = {rate} }})"""))

    @staticmethod
    def fail_calls(member):
        ask(member.admin, "POST", "/v1/dependencies/api/faults", {"spec": "status=503"})
        member.await_output("became open")

    def test_the_catalogues_scenario_passes(self):
        result = self.result("run", ROOT / "scenarios/breakers/signal.lua", "--filter", "sooner",
                             "--set", f"store={self.url}", "--set", "settle=4s",
                             program=SQUALL_RELEASE)
        self.assertEqual(result["scenarios"][0]["notes"], [])

    def test_a_member_that_dies_drops_out(self):
        busy, quiet, doomed = [self.join(50), self.join(50)], self.join(), self.join()
        for member in busy:
            self.fail_calls(member)
        time.sleep(4)
        self.assertNotIn("became", quiet.output())
        doomed.kill()
        quiet.await_output("the signal: 2 of 3 members are open")

    def test_a_stop_closes_a_breaker_that_the_signal_opened(self):
        busy, quiet = [self.join(50), self.join(50)], self.join()
        for member in busy:
            self.fail_calls(member)
        quiet.await_output("the signal: 2 of 3 members are open")
        self.assertEqual(ask(quiet.admin, "POST", "/v1/stop").status, 200)
        quiet.await_output("became closed")

    def test_without_redis_each_judges_alone_and_its_return_opens_nobody(self):
        busy, quiet = self.join(50), self.join(50)
        self.break_redis("hang")
        self.fail_calls(busy)
        quiet.await_output("judge alone")
        self.restart_redis()
        self.redis("zadd", "squall:1:signal:open:api", "inf", "junk")
        self.mend_redis()
        wait_until(lambda: self.redis("zcard", "squall:1:signal:members:api") == "2", "both")
        time.sleep(4)
        result = quiet.stop()
        self.assertEqual(result["transitions"], [])
        self.assertEqual(result["dependencies"][0]["stats"]["failed"], 0, result["notes"])
