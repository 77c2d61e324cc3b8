"""/metrics, against the real promtool and Prometheus."""
import json
import math
import re
import subprocess
from urllib.parse import urlencode

from support.browser import HOSTILE
from support.control import ControlTest, ask
from support.squall import ROOT, free_port, wait_until

SERVED = """
    local api = dependency(param("name", "api"), { resilience = {
      timeout = { attempt = "2s" },
      retry = { attempts = 2, backoff = { base = "1ms" }, budget = {} },
      breaker = { min_calls = 1000 },
      fallback = { default = {} },
    } })
    api:inject(fault.status(503), { match = { path = "/bad" } })
    api:inject(fault.latency("300ms"), { match = { path = "/slow" } })
    api:load({ rate = param("rate", 0), path = "/bad" })
"""


class Metrics(ControlTest):
    def start(self, *flags):
        self.server = self.serve(self.write("api.lua", SERVED), *flags)

    def scrape(self):
        text = self.api("GET", "/metrics").text
        return {name: float(value) for name, value in
                re.findall(r"^squall_(\S+) (\S+)$", text.replace('dependency="api"', ""), re.M)}

    def test_the_figures_are_those_of_the_traffic_and_it_adds_no_series(self):
        self.start()
        before = self.scrape()
        for path in ("/1", "/2", "/slow", "/bad"):
            ask(f"{self.server.host}:{self.server.port}", "GET", path)
        after = self.scrape()
        self.assertEqual(before.keys(), after.keys())
        wanted = {'requests_total{,outcome="ok"}': 3, 'requests_total{,outcome="fallback"}': 1,
                  "attempts_total{}": 5, "retries_total{}": 1, "fallbacks_total{}": 1,
                  'faults_injected_total{,fault="status"}': 2, "faults_active{}": 2,
                  'faults_injected_total{,fault="latency"}': 1, 'breaker_state{,state="closed"}': 1,
                  'request_duration_seconds_bucket{,le="0.25"}': 3,
                  'request_duration_seconds_bucket{,le="10"}': 4}
        self.assertEqual({name: after[name] for name in wanted}, wanted)
        self.assertGreater(after["request_duration_seconds_sum{}"], 0.3)

    def test_promtool_finds_nothing_and_prometheus_answers_the_grafana_queries(self):
        self.start("--set", f"name={HOSTILE}", "--set", "rate=20", "-proxy-metrics")
        self.api("POST", "/proxies", {"name": 'a"\n', "upstream": "127.0.0.1:1"}, status=201)
        lint = subprocess.run(["promtool", "check", "metrics"], capture_output=True, text=True,
                              input=self.api("GET", "/metrics").text)
        self.assertEqual((lint.returncode, lint.stdout + lint.stderr), (0, ""))

        address = f"127.0.0.1:{free_port()}"
        self.write("prometheus.yml", json.dumps({"scrape_configs": [{
            "job_name": "squall", "scrape_interval": "1s",
            "static_configs": [{"targets": [self.server.admin]}]}]}))
        prometheus = self.enterContext(subprocess.Popen(
            ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
             f"--web.listen-address={address}"], cwd=self.folder, stderr=subprocess.DEVNULL))
        self.addCleanup(prometheus.kill)

        def answer(query):
            query = query.replace("$dependency", ".*").replace("$__rate_interval", "1m")
            try:
                reply = ask(address, "GET", "/api/v1/query?" + urlencode({"query": query}))
            except ConnectionError:
                return []
            self.assertIn(reply.status, (200, 503), reply.text)
            series = reply.json["data"]["result"] if reply.status == 200 else []
            return [each for each in series if not math.isnan(float(each["value"][1]))]

        board = json.loads((ROOT / "docs/grafana.json").read_text())
        targets = [target for panel in board["panels"] for target in panel["targets"]]
        for target in targets + board["annotations"]["list"]:
            series = wait_until(lambda: answer(target["expr"]), target["expr"], limit=60)
            self.assertEqual({each["metric"]["dependency"] for each in series}, {HOSTILE})
