"""Toxiproxy's routes, config file and flags."""
import json
import random
import re
import socket
import subprocess
from pathlib import Path

from support.control import ControlTest, ToxiproxyTest, ask
from support.squall import ROOT, SQUALL, free_port, wait_until
from support.wire import CHUNKED, chunk, request

MIB = 1 << 20
ATTRIBUTES = {"latency": ["latency", "jitter"], "bandwidth": ["rate"], "slow_close": ["delay"],
              "timeout": ["timeout"], "reset_peer": ["timeout"], "limit_data": ["bytes"],
              "slicer": ["average_size", "size_variation", "delay"], "noop": []}


class TranscriptTest(ControlTest):
    def reserve_port(self):
        """Squall can bind it, but the kernel gives it to nobody else."""
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return str(holder.getsockname()[1])

    def test_it_gives_the_answers_of_toxiproxy_2_12(self):
        text = (ROOT / "tests/data/toxiproxy-transcript.json").read_text()
        ports = {port: self.reserve_port() for port in set(re.findall(r"\b23\d\d\d\b", text))}
        self.server = self.serve()
        for step in json.loads(re.sub(r"\b23\d\d\d\b", lambda port: ports[port[0]], text)):
            with self.subTest(f"{step['method']} {step['path']} {step.get('body', '')}"):
                answer = self.api(step["method"], step["path"], step.get("body"), step["status"],
                                  step.get("headers", {}))
                is_text = isinstance(step["answer"], str)
                self.assertEqual(answer.text if is_text else answer.json, step["answer"])


class RouteTest(ToxiproxyTest):
    def setUp(self):
        super().setUp()
        self.start("-proxy-metrics")
        self.db = {"name": "db", "listen": self.listen, "upstream": self.origin.address}

    def test_version_and_headers(self):
        version, missing = self.api("GET", "/version"), self.api("GET", "/proxies/no", status=404)
        self.assertEqual(version.text, '{"version": "2.12.0"}\n')
        self.assertEqual([each.headers["Content-Type"] for each in (version, missing)],
                         ["application/json;charset=utf-8", "text/plain; charset=utf-8"])
        self.assertTrue(missing.headers["X-Toxiproxy-Request-Id"])
        self.api("GET", "/proxies/", status=404)

    def test_how_listen_reads_back(self):
        for number, (listen, pattern) in enumerate((
            (None, r"127\.0\.0\.1"), ("localhost:0", r"127\.0\.0\.1"),
            ("0.0.0.0:0", r"\[::\]|0\.0\.0\.0"), (":0", r"\[::\]|0\.0\.0\.0"),
        )):
            proxy = {**self.db, "name": str(number), "listen": listen}
            bound = self.api("POST", "/proxies", proxy, status=201).json["listen"]
            self.assertRegex(bound, rf"^({pattern}):[1-9]\d*$")
            self.assert_carries(self.connect("127.0.0.1:" + bound.rsplit(":")[-1]),
                                self.origin.accept())
            self.remove(f"/proxies/{number}")

    def test_a_name_to_listen_on_is_looked_up(self):
        # Neither this name nor an onion one makes the resolver ask a server.
        names = re.findall(r"^(?:127\S+|::1)\s.*?(\S+)\s*$", Path("/etc/hosts").read_text(), re.M)
        proxy = {**self.db, "name": "named"}
        for name in names[-1:]:
            bound = self.api("POST", "/proxies", {**proxy, "listen": f"{name}:0"},
                             201).json["listen"]
            self.assertRegex(bound, r"^(127\.|\[::1\])")
        for listen, words in (("db.onion:0", "lookup db.onion"), ("3310", "missing port")):
            self.assertIn(words, self.api("POST", "/proxies",
                                          {**proxy, "name": "bad", "listen": listen},
                                          status=500).json["error"])

    def test_disabling_closes_connections_and_keeps_toxics(self):
        toxic = self.add("noop")
        client, server = self.pair()
        self.api("POST", "/proxies/db", {"enabled": False})
        self.assertEqual((client.read(), server.read()), (b"", b""))
        self.assertRaises(ConnectionRefusedError, self.connect, self.listen)
        self.api("PATCH", "/proxies/db", {"enabled": True})
        self.api("GET", toxic)
        self.assert_carries(*self.pair())

    def test_a_rejected_update_changes_nothing(self):
        toxic, before = self.add("latency", latency=1), self.api("GET", "/proxies").json
        client, server = self.pair()
        self.api("POST", toxic, {"toxicity": 0, "attributes": {"latency": 5, "jitter": 1.5}}, 400)
        self.api("POST", "/proxies/db", {"listen": self.origin.address, "upstream": "x:1"}, 500)
        self.assertEqual(self.api("GET", "/proxies").json, before)
        self.assert_carries(client, server)

    def test_populate_keeps_what_is_the_same_and_replaces_the_rest(self):
        self.add("noop")
        client, server = self.pair()
        [kept] = self.api("POST", "/populate", [{**self.db, "enabled": False}], 201).json["proxies"]
        self.assertEqual((kept["enabled"], len(kept["toxics"])), (True, 1))
        self.assert_carries(client, server)

        other = self.upstream()
        answer = self.api("POST", "/populate", [
            {**self.db, "upstream": other.address, "toxics": [{"type": "latency"}]},
            {**self.db, "name": "clash"}], status=500).json
        self.assertEqual([each["type"] for each in answer["proxies"][0]["toxics"]], ["latency"])
        self.assertEqual(client.read(), b"")
        self.assert_carries(self.connect(self.listen), other.accept())

    def test_a_caller_is_closed_if_the_upstream_cannot_be_dialled(self):
        self.origin.close()
        for upstream in (self.origin.address, "not an address"):
            self.api("POST", "/proxies/db", {"upstream": upstream})
            self.assertEqual(self.connect(self.listen).read(), b"")

    def test_the_metrics_count_while_a_connection_is_open(self):
        self.add("timeout")
        client, server = self.pair()
        self.assert_carries(client, server, b"12345")
        server.send(b"123")
        labels = f'listener="{self.listen}",proxy="db",upstream="{self.origin.address}"'
        wanted = {f'toxiproxy_proxy_{verb}_bytes_total{{direction="{way}",{labels}}} {count}'
                  for verb, way, count in (("received", "upstream", 5), ("sent", "upstream", 5),
                                           ("received", "downstream", 3),
                                           ("sent", "downstream", 0))}
        wait_until(lambda: wanted <= set(self.api("GET", "/metrics").text.split("\n")), wanted)

    def test_a_body_past_a_mebibyte_gets_413(self):
        self.api("POST", "/populate", "[]".ljust(MIB), status=201)
        self.api("POST", "/populate", "[]".ljust(MIB + 1), status=413)
        caller = self.connect(self.server.admin)
        caller.send(request("POST /proxies", CHUNKED) + chunk(b" " * (MIB + 1)))
        self.assertEqual(caller.read_message().status, 413)

    def test_no_attribute_brings_it_down(self):
        chance = random.Random(1)
        values = [0, 1, -1, 7, 2**31, 2**63 - 1, -2**63]
        for kind, names in list(ATTRIBUTES.items()) * 8:
            client, server = self.pair()
            toxic = self.add(kind, toxicity=chance.choice([1, 1e300, 2]),
                             **{name: chance.choice(values) for name in names})
            server.send(bytes(1000))
            self.api("GET", toxic)
            self.remove(toxic)
            client.close()
        self.assert_carries(*self.pair())

    def test_no_body_brings_it_down(self):
        bodies = [b"null", b"5", b"[null]", b"[[]]", b"[" * 100000, b'{"name": "\xff"}', b"\0",
                  b'{"name": "a\\u0000", "upstream": 5}', b'{"attributes": []}',
                  b'{"toxicity": 1e999}', b'{"listen": "' + "é".encode() * 500 + b'"}',
                  b'[{"name": "a", "upstream": "b", "toxics": [5]}]']
        toxic = self.add("latency")
        for path in ("/proxies", "/populate", "/proxies/db", "/proxies/db/toxics", toxic):
            for body in bodies:
                self.assertIn(ask(self.server.admin, "POST", path, body).status,
                              (200, 201, 400, 500))
        self.assert_carries(*self.pair())


class SafetyTest(ControlTest):
    def test_its_routes_neither_show_nor_change_a_dependency(self):
        self.server = self.serve("--upstream", f"tcp://{self.upstream().address}",
                                 "--fault", "latency=1ms")
        self.assertEqual(self.api("GET", "/proxies").json, {})
        self.api("DELETE", "/proxies/upstream", status=404)
        self.api("POST", "/reset", status=204)
        self.assertEqual(len(self.api("GET", "/v1/dependencies/upstream").json["faults"]), 1)
        self.assertNotIn("toxiproxy_", self.api("GET", "/metrics").text)

    def test_off_loopback_it_warns(self):
        self.assertNotIn("no authentication", self.serve().output())
        self.assertIn("no authentication", self.serve("--admin", "0.0.0.0:0").output())


class CommandLineTest(ControlTest):
    def setUp(self):
        super().setUp()
        self.link = self.folder / "toxiproxy-server"
        self.link.symlink_to(SQUALL)
        self.proxy = {"name": "db", "listen": "127.0.0.1:0", "upstream": self.upstream().address}

    def test_under_toxiproxys_name_it_takes_toxiproxys_flags(self):
        self.assertEqual(self.squall("--version", program=self.link).stdout,
                         "toxiproxy-server version 2.12.0\n")
        config, port = self.write("a.json", json.dumps([self.proxy])), free_port()
        process = self.enterContext(subprocess.Popen(
            [self.link, "-host", "localhost", f"-port={port}", "--config", config, "-seed", "-5",
             "--runtime-metrics=true"], cwd=self.folder, stdout=subprocess.PIPE, text=True))
        self.addCleanup(process.kill)
        self.assertTrue(any(line.startswith("ready") for line in process.stdout))
        self.assertEqual(list(ask(f"localhost:{port}", "GET", "/proxies").json), ["db"])
        self.assertEqual(ask(f"localhost:{port}", "GET", "/metrics").status, 200)
        process.terminate()
        self.assertEqual(process.wait(20), 0)

    def test_a_configs_toxics_apply_and_a_misspelt_key_is_warned_of(self):
        config = [{**self.proxy, "toxics": [{"type": "latency", "attributes": {"latancy": 5}}]},
                  {**self.proxy, "name": "other", "enabeld": False}]
        text = "\ufeff" + json.dumps(config, indent=2).replace("\n", "\r\n")
        self.server = self.serve("-config", self.write("a.json", text.encode()))
        self.api("GET", "/proxies/db/toxics/latency_downstream")
        self.assertRegex(self.server.output(), 'a.json: proxy 1, toxic 1: .*"latancy".*"latency"')
        self.assertRegex(self.server.output(), 'a.json: proxy 2: .*"enabeld".*"enabled"')

    def test_a_bad_config_or_a_busy_port_ends_it(self):
        busy = self.upstream().address
        for text, status, words in (
            ("[\n{,}]", 2, "a.json:2: "), ("{}", 2, "list of proxies"),
            (json.dumps([self.proxy, {"name": "b"}]), 2, "upstream at proxy 2"),
            (json.dumps([{**self.proxy, "toxics": [{"type": "x"}]}]), 2, "toxic 1: invalid toxic"),
            (json.dumps([{**self.proxy, "listen": busy}]), 3, "address already in use"),
        ):
            done = self.squall("serve", "-port", 0, "-config", self.write("a.json", text),
                               status=status, timeout=20)
            self.assertIn(words, done.stderr)
        self.assertIn("already in use", self.squall("serve", "--admin", busy, status=3).stderr)


class SeedTest(ToxiproxyTest):
    def fates(self, seed):
        self.start("-seed", seed)
        self.add("limit_data", toxicity=0.5)
        pairs = [self.pair() for _ in range(40)]
        for _, server in pairs:
            server.send(b"x")
        return [client.read(1) for client, _ in pairs]

    def test_a_seed_fixes_which_connections_are_struck(self):
        first = self.fates(1)
        self.assertTrue(8 <= first.count(b"") <= 32)
        self.assertEqual(self.fates(1), first)
        self.assertNotEqual(self.fates(2), first)
