"""redis-cli, redis-py, redis-benchmark and bare sockets, through redis:// to a real server."""
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager

import redis as redis_py

from support import databases
from support.certificates import issue
from support.control import ControlTest, memory_mib
from support.redis_options import PLAIN
from support.squall import ROOT, free_port, wait_until

FAULTS = "/v1/dependencies/upstream/faults"
STATS = "/v1/dependencies/upstream/stats"
LOST = "lost track"


def resp(*commands):
    return "".join(f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
                   for words in map(str.split, commands)).encode()


class RedisTest(ControlTest):
    @classmethod
    def setUpClass(cls):
        cls.port = int(cls.enterClassContext(databases.redis("--enable-debug-command", "yes")))
        cls.direct = cls.enterClassContext(redis_py.Redis("127.0.0.1", cls.port))
        cls.url = f"redis://127.0.0.1:{cls.port}"

    def setUp(self):
        super().setUp()
        self.direct.flushall()

    def start(self, *flags, **options):
        self.server = self.serve("--upstream", self.url, *flags, **options)
        self.client = self.new_client()

    def new_client(self, **options):
        return self.enterContext(redis_py.Redis("127.0.0.1", self.server.port, **PLAIN, **options))

    @contextmanager
    def fault(self, spec):
        self.api("POST", FAULTS, {"spec": spec}, status=201)
        yield
        self.api("DELETE", FAULTS)

    def peer(self, port=None):
        return self.connect(f"127.0.0.1:{port or self.server.port}")

    def talk(self, script, port=None, piece=None):
        """All that a new connection gets for `script`, which is sent in pieces of that size."""
        self.direct.flushall()
        peer, script = self.peer(port), script + resp("QUIT")
        for at in range(0, len(script), piece or len(script)):
            peer.send(script[at:at + (piece or len(script))])
            time.sleep(0.0003)
        return peer.read()

    def cli(self, *words, **options):
        return subprocess.run(["redis-cli", "-p", str(self.server.port), *words], text=True,
                              capture_output=True, timeout=60, **options)


class Relaying(RedisTest):
    SUBSCRIPTIONS = ["SUBSCRIBE a b a", "PSUBSCRIBE p* q*", "SSUBSCRIBE s", "PING", "GET k",
                     "SUBSCRIBE", "UNSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE p* x", "SUNSUBSCRIBE",
                     "PUNSUBSCRIBE", "RPUSH l message a b", "LRANGE l 0 -1", "SUBSCRIBE a", "RESET",
                     "LRANGE l 0 -1"]
    TYPES = [f"DEBUG PROTOCOL {name}" for name in
             "string integer double bignum null array set map attrib push verbatim true".split()]

    def test_every_byte_is_the_servers_and_every_command_is_one_call(self):
        self.start()
        pushes = ["CLIENT TRACKING on", "GET k", "SET k 1", "SUBSCRIBE c", "PUBLISH c x",
                  "RPUSH m message", "LRANGE m 0 -1", "UNSUBSCRIBE"]
        inline = b"set 'a b' \"c\\\" d\"\r\n\r\n  \n*0\r\n*-1\r\n\"get\" 'a b'\nping\r\n"
        scripts = [(resp(*commands), len(commands)) for commands in (
            self.SUBSCRIPTIONS, ["HELLO 3", *self.SUBSCRIPTIONS], self.TYPES,
            ["HELLO 3", *self.TYPES, *pushes],
            ["MULTI", "INCR n", "LPOP n", "GET x", "EXEC", "EXEC", "NONSENSE", "BLPOP x 0.01"])]
        for script, count in (*scripts, (inline, 3)):
            for piece in (None, 3):
                with self.subTest(script[:60], piece=piece):
                    before = self.api("GET", STATS).json["requests"]
                    # HELLO's reply has the connection's number, before this word.
                    self.assertEqual(self.talk(script, piece=piece).split(b"mode")[-1],
                                     self.talk(script, self.port).split(b"mode")[-1])
                    self.assertEqual(self.api("GET", STATS).json["requests"] - before, count + 1)
                    # A miscounted reply would put this error in the wrong place.
                    with self.fault("redis=BUSY,match.command=ECHO"):
                        self.assertRegex(self.talk(script + resp("ECHO x"), piece=piece),
                                         rb"\r\n-BUSY [^\r]*\r\n\+OK\r\n$")
        self.assertNotIn(LOST, self.server.output())

    def test_messages_monitor_lines_and_a_blocked_pop_arrive_when_the_server_sends_them(self):
        self.start()
        subscriber, monitor, blocked = self.client.pubsub(), self.peer(), self.peer()
        subscriber.subscribe("news")
        self.assertEqual(subscriber.get_message(timeout=20)["type"], "subscribe")
        monitor.send(resp("MONITOR"))
        self.assertEqual(monitor.read_line(), "+OK")
        blocked.send(resp("BLPOP jobs 0"))
        self.assertIn('"BLPOP" "jobs"', monitor.read_line())
        with self.fault("hang"):
            self.direct.publish("news", "hello")
            self.direct.rpush("jobs", "one")
            self.assertEqual(subscriber.get_message(timeout=20)["data"], b"hello")
            self.assertIn('"PUBLISH"', monitor.read_line())
            self.assertEqual([blocked.read_line() for _ in range(5)][-1], "one")
        self.assertNotIn(LOST, self.server.output())

    def test_a_client_that_leaves_while_it_is_blocked_takes_nothing(self):
        self.start()
        peer = self.peer()
        peer.send(resp("BLPOP jobs 0"))
        wait_until(lambda: self.direct.info()["blocked_clients"], "the pop")
        peer.close()
        wait_until(lambda: not self.direct.info()["blocked_clients"], "its end")

    def test_a_large_value_is_streamed_in_bounded_memory(self):
        options = os.environ["ASAN_OPTIONS"] + ":quarantine_size_mb=0"
        self.start(env={**os.environ, "ASAN_OPTIONS": options})
        before, value = memory_mib(self.server), random.randbytes(1 << 20) * 40
        self.client.set("big", value)
        unread = self.peer()
        unread.send(resp("GET big"))
        self.assertEqual(unread.read_line(), f"${len(value)}")
        self.assertTrue(self.client.get("big") == value)
        with self.fault("redis=OOM"):
            # Newer versions of redis-py turn the code into the exception's class.
            with self.assertRaises(redis_py.ResponseError) as refusal:
                self.client.set("other", value)
            self.assertRegex(repr(refusal.exception),
                             r"^(ResponseError..OOM |OutOfMemoryError..)command not allowed")
            self.assertEqual(self.client.keys(), [b"big"])
        self.assertLess(memory_mib(self.server) - before, 20)

    def test_redis_benchmark_runs_and_each_increment_that_was_not_refused_counts(self):
        self.start()
        subprocess.run(["redis-benchmark", "-p", str(self.server.port), "-n", "480", "-c", "3",
                        "-P", "16", "-t", "ping,incr,mset"], check=True, capture_output=True)
        self.assertEqual(self.direct.get("counter:__rand_int__"), b"480")
        with self.fault("redis=LOADING,every=4"):
            done = self.cli("--pipe", input="INCR n\r\n" * 1000)
        self.assertIn("errors: 250, replies: 1000", done.stdout)
        self.assertEqual(self.direct.get("n"), b"750")


class Errors(RedisTest):
    def test_an_injected_error_reads_as_that_of_a_server_that_is_really_in_that_state(self):
        self.start()
        script = resp("GET k", "SET k 1", "PING", "DEL k", "MULTI", "GET k", "INCR n", "EXEC",
                      "EXEC", "GET n", "MULTI", "GET k", "EXEC")
        primary = self.upstream().address.replace(":", " ")
        for code, script, enter, leave in (
                ("READONLY", script, f"REPLICAOF {primary}", "REPLICAOF NO ONE"),
                ("NOREPLICAS", script, "CONFIG SET min-replicas-to-write 1",
                 "CONFIG SET min-replicas-to-write 0"),
                ("OOM", resp("GET k", "SET k 1", "DEL k"), "CONFIG SET maxmemory 1",
                 "CONFIG SET maxmemory 0")):
            with self.subTest(code), self.fault(f"redis={code.lower()}"):
                injected, peer = self.talk(script), self.peer(self.port)
                peer.send(resp(enter) + script + resp(leave))
                self.assertEqual(peer.read_line(), "+OK")
                self.assertEqual(peer.read(len(injected)), injected)
                self.assertIn(f"-{code}".encode(), injected)

    def test_a_refused_exec_runs_nothing_and_leaves_no_transaction_and_no_watch(self):
        self.start()
        with self.fault("redis=OOM,match.command=exec,first=1"):
            lines = self.talk(resp("WATCH w", "MULTI", "INCR n", "EXEC", "SET w 1", "GET n",
                                   "MULTI", "INCR m", "EXEC")).decode().split("\r\n")
        self.assertRegex(lines[3], "^-EXECABORT Transaction discarded because of: OOM command")
        self.assertEqual(lines[4:10], ["+OK", "$-1", "+OK", "+QUEUED", "*1", ":1"])

    def test_redis_py_raises_its_own_classes(self):
        self.start()
        for code, kind in (("READONLY", redis_py.ReadOnlyError),
                           ("LOADING", redis_py.BusyLoadingError)):
            with self.fault(f"redis={code}"):
                self.assertRaises(kind, self.client.set, "k", 1)
        with self.fault("redis=READONLY,match.command=SET session:*"):
            self.assertRaises(redis_py.ReadOnlyError, self.client.set, "session:1", 1)
            self.assertTrue(self.client.set("cart:1", 1))
            self.assertIn("READONLY You can't write", self.cli("set", "session:2", "1").stdout)

    def test_a_fault_strikes_only_the_commands_that_it_is_for(self):
        self.start()
        commands = ["SET k 1", "EVALSHA 00 0", "AUTH x", "json.set k", "NEWER k", "UNSUBSCRIBE b"]
        for index, spec in enumerate(("NOSCRIPT", "WRONGPASS", "BUSY,match.command=JSON.* k",
                                      "BUSY,match.command=newer",
                                      "BUSY,match.command=UNSUBSCRIBE b"), 1):
            with self.subTest(spec), self.fault(f"redis={spec},message=injected"):
                struck = [each for each in commands if b"injected" in self.talk(resp(each))]
                self.assertEqual(struck, [commands[index]])

    def test_under_random_faults_the_server_holds_exactly_what_clients_were_told(self):
        self.start("--fault", "redis=TRYAGAIN,chance=10%", "--fault", "reset,chance=2%", "--fault",
                   "latency=1ms,direction=response,chance=10%")
        count, errors = 0, 0
        for number in range(150):
            batch = self.client.pipeline().incr("a").incr("b")
            try:
                self.assertEqual(batch.execute(), [count + 1] * 2, number)
                count += 1
            except redis_py.RedisError:
                errors += 1
        self.assertEqual(self.direct.mget("a", "b"), [b"%d" % count] * 2)
        self.assertGreater(min(count, errors), 10)

    def test_a_mistaken_fault_is_refused(self):
        self.start()
        for spec, words in {"redis=READONY": "READONLY", "redis=ERR,message=a\r\nb": "one line",
                            "status=503": "redis://", "redis=OOM,match.path=/": "command"}.items():
            self.assertIn(words, self.api("POST", FAULTS, {"spec": spec}, status=400).text)
        with self.fault("redis=MOVED,message=1 127.0.0.1:1"):
            self.assertEqual(self.talk(resp("GET k")), b"-MOVED 1 127.0.0.1:1\r\n+OK\r\n")


class Timing(RedisTest):
    def test_a_held_reply_keeps_its_place_in_a_pipeline(self):
        self.start()
        for direction in ("request", "response"):
            with (self.fault(f"latency=200ms,direction={direction},match.command=GET"),
                  self.subTest(direction)):
                self.api("POST", FAULTS, {"spec": "redis=BUSY,match.command=DEL"}, status=201)
                started = time.monotonic()
                self.assertRegex(self.talk(resp("INCR n", "GET n", "DEL n", "INCR n")),
                                 rb"^:1\r\n\$1\r\n1\r\n-BUSY .*\r\n:2\r\n\+OK\r\n$")
                self.assertGreaterEqual(time.monotonic() - started, 0.2)

    def test_a_write_has_landed_only_if_the_fault_struck_its_reply(self):
        self.start()
        client = self.new_client(socket_timeout=0.5)
        for spec in ("reset", "reset=response", "hang", "hang=response"):
            with self.fault(f"{spec},match.command=RPUSH,nth=2"):
                client.rpush("other", 1)
                self.assertRaises((redis_py.ConnectionError, redis_py.TimeoutError), client.rpush,
                                  "writes", spec)
        with self.fault("refuse"):
            self.assertIn("refused", self.cli("ping").stderr)
        self.assertEqual(client.lrange("writes", 0, -1), [b"reset=response", b"hang=response"])


class Verdicts(RedisTest):
    def scenario(self, fault, lines, *flags, status=0):
        self.write("commands", "".join(f"{line}\n" for line in lines))
        self.write("test.lua", f"""
            local cache = dependency("cache", {{ upstream = "{self.url}" }})
            local job = app("job", {{ command = {{ "sh", "-c",
              "redis-cli -u " .. cache.url .. " <commands >output" }} }})
            scenario("test", function()
              cache:inject({fault})
              job:run()
              expect(cache:stats({{ route = "SET" }}).failed):equals(1)
            end)""")
        return self.squall("run", "test.lua", *flags, status=status)

    def test_no_password_key_or_value_is_in_any_output(self):
        done = self.scenario(
            'fault.redis("READONLY"), { match = { command = "set" } }',
            ["AUTH hunter2", "HELLO 3 AUTH default hunter2", "CONFIG GET hunter2", "hunter2 x",
             "SET hunter2 hunter2", "EVAL hunter2 0", "hunter", "CLIENT hunter", "hunter.x"],
            "--trace", "--json", "r.json", "--html", "r.html", "--junit", "r.xml")
        self.assertIn("READONLY", (self.folder / "output").read_text())
        texts = [done.stdout, done.stderr, *(path.read_text() for path in self.folder.glob("r.*"))]
        self.assertIn("CONFIG GET", "".join(texts))
        self.assertNotIn("hunter", "".join(texts).lower())

    def test_a_session_that_cannot_be_followed_is_relayed_and_is_no_pass(self):
        self.start()
        for script in (resp("CLIENT REPLY OFF", "INCR n", "CLIENT REPLY ON", "CLIENT REPLY SKIP",
                            "INCR n", "GET n"),
                       resp("MULTI", "SUBSCRIBE a b", "EXEC"), b"PING\r\n*1\r\n$x\r\n"):
            self.assertEqual(self.talk(script), self.talk(script, self.port))
        self.server.await_output("CLIENT REPLY turned replies off")
        done = self.scenario('fault.redis("OOM"), { match = { command = "SET" } }',
                             ["SET a 1", "MULTI", "HELLO 2", "EXEC", "SET a 2"], status=(1, 3))
        self.assertIn(LOST, done.stdout)

    def test_exec_recognises_it(self):
        program = f"import redis; redis.Redis('127.0.0.1', {self.port}).incr('k')"
        done = self.squall("exec", "--fault", "redis=READONLY", "--", sys.executable, "-c", program,
                           status=1)
        self.assertIn("ReadOnlyError", done.stderr)
        self.assertIsNone(self.direct.get("k"))


class Tls(RedisTest):
    def test_either_side_may_have_it(self):
        issue(self.folder, "server", "IP:127.0.0.1,DNS:localhost")
        port, certificate = free_port(), str(self.folder / "server.pem")
        self.enterContext(databases.redis(
            "--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file",
            str(self.folder / "server.key"), "--tls-auth-clients", "no"))
        for upstream in ([self.url], [f"rediss://127.0.0.1:{port}", "--ca", certificate]):
            self.server = self.serve("--upstream", *upstream, "--tls", "--fault", "redis=OOM")
            self.assertRegex(self.server.url, "^rediss://")
            done = self.cli("--tls", "--cacert", self.server.ca_file, input="PING\nSET k 1\n")
            self.assertRegex(done.stdout, "^PONG\nOOM command")
        self.server = self.serve("--upstream", f"rediss://127.0.0.1:{port}")
        self.assertNotEqual(self.cli("ping").returncode, 0)
        self.server.await_output("certificate")

        done = self.squall("exec", "--ca", certificate, "--fault", "redis=OOM", "--", "sh", "-c",
                           f'redis-cli -p {port} --tls --cacert "$SSL_CERT_FILE" set k 1')
        self.assertIn("OOM command", done.stdout)


class Explore(RedisTest):
    """scripts/explore-corpus has the other findings, and searches the twins."""

    def test_a_transaction_that_runs_twice_is_found_and_its_scenario_passes_once_mended(self):
        variables = {**os.environ, "REDIS_PORT": str(self.port)}
        self.squall("explore", "--patience", "2s", "--save", "found", "--shard", "4/4", "--json",
                    "r.json", "--", sys.executable, ROOT / "tests/corpus/sighted/redis_credit.py",
                    status=1, env=variables)
        [finding] = self.saved("r.json")["findings"]
        self.assertRegex(finding["key"], r"^unsafe-retry localhost\S* EXEC$")
        self.assertEqual([(each["request"], each["result"]) for each in finding["attempts"]],
                         [("EXEC", "reset, after the server ran it"), ("EXEC", "ok")])
        self.squall("run", "found", status=1, env=variables)
        self.squall("run", "found", env={**variables, "MENDED": "1"})

    def test_a_session_that_cannot_be_followed_leaves_no_verdict(self):
        self.write("job.sh", f"printf 'GET k\\nMULTI\\nHELLO 2\\n' | redis-cli -p {self.port}")
        done = self.squall("explore", "--", "sh", "job.sh", status=3)
        self.assertIn(LOST, done.stdout + done.stderr)
