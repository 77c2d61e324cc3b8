"""Real clients meet faults by statement, and what they are told is true of a real PostgreSQL."""
import json
import os
import select
import shutil
import socket
import struct
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from io import StringIO
from pathlib import Path
from unittest import enterModuleContext

import psycopg2
from support import pgbench
from support.control import ControlTest
from support.databases import postgres, postgres_program
from support.squall import ROOT, free_port, wait_until
from support.wire import PATIENCE

FAULTS = "/v1/dependencies/upstream/faults"
PASSWORD = "hunter2-password"


def setUpModule():
    global PORT, DIRECT
    PORT = enterModuleContext(postgres())
    DIRECT = enterModuleContext(closing(connect(PORT)))
    DIRECT.autocommit = True
    direct(f"CREATE TABLE stock (item text); CREATE USER shop SUPERUSER PASSWORD '{PASSWORD}'")
    rules = Path(direct("SHOW hba_file")[0])
    rules.write_text("host all shop 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    direct("SELECT pg_reload_conf()")


def connect(port, **options):
    return psycopg2.connect(**{"host": "127.0.0.1", "port": port, "user": "postgres",
                               "dbname": "postgres", "connect_timeout": PATIENCE, **options})


def execute(connection, sql, values=None):
    """Returns the first column."""
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return [row[0] for row in cursor] if cursor.description else None


def direct(sql):
    return execute(DIRECT, sql)


def stock():
    return direct("SELECT item FROM stock ORDER BY item")


def message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


def simple(sql):
    return message(b"Q", sql.encode() + b"\0")


def parse(sql, name=b""):
    return message(b"P", name + b"\0" + sql.encode() + b"\0\0\0")


def run_prepared(name=b""):
    return message(b"B", b"\0" + name + b"\0" + bytes(6)) + message(b"E", bytes(5))


def extended(sql):
    return parse(sql) + run_prepared()


SYNC = message(b"S")


class Wire:
    """A client that sends any messages at once."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", int(port)), PATIENCE)
        self.file = self.socket.makefile("rb")
        self.ask(message(b"", struct.pack("!hh", 3, 0) + b"user\0postgres\0\0"))

    def close(self):
        self.file.close()
        self.socket.close()

    def ask(self, data, ready=1):
        """Returns a word for each message, up to that many of ReadyForQuery."""
        self.socket.sendall(data)
        words = []
        while ready:
            try:
                head = self.file.read(5)
            except ConnectionResetError:
                return " ".join([*words, "reset"])
            if not head:
                return " ".join([*words, "closed"])
            kind, body = head[:1].decode(), self.file.read(struct.unpack("!i", head[1:])[0] - 4)
            detail = {"Z": body, "C": body.split()[0].strip(b"\0") if kind == "C" else b"",
                      "E": body.partition(b"\0C")[2][:5]}.get(kind)
            words.append(f"{kind}:{detail.decode()}" if detail else kind)
            ready -= kind == "Z"
        return " ".join(words)


class PostgresTest(ControlTest):
    def setUp(self):
        super().setUp()
        direct("TRUNCATE stock")

    def start(self, *flags):
        self.server = self.serve("--upstream", f"postgres://127.0.0.1:{PORT}", *flags)

    def client(self, **options):
        return self.enterContext(closing(connect(self.server.port, **options)))

    def wire(self, port=None):
        return self.enterContext(closing(Wire(port or self.server.port)))

    @contextmanager
    def fault(self, *specs):
        for spec in specs:
            self.api("POST", FAULTS, {"spec": spec}, status=201)
        yield
        self.api("DELETE", FAULTS)

    def stats(self):
        return self.api("GET", "/v1/dependencies/upstream/stats").json

    def assert_fails(self, code, action, *arguments):
        with self.assertRaises(psycopg2.Error) as caught:
            action(*arguments)
        self.assertEqual(caught.exception.pgcode, code, caught.exception)
        return caught.exception

    def psql(self, *arguments):
        return [postgres_program("psql"), "-XAt", "-h", "127.0.0.1", "-U", "postgres", *arguments]


class RelayTest(PostgresTest):
    def test_the_reply_to_an_extended_query_takes_one_write(self):
        def segments_received():
            """tcpi_data_segs_in"""
            info = wire.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 156)
            return struct.unpack_from("I", info, 152)[0]

        self.start()
        wire = self.wire()
        before = segments_received()
        self.assertEqual(wire.ask(extended("SELECT 1") + SYNC), "1 2 D C:SELECT Z:I")
        self.assertEqual(segments_received() - before, 1)


class ErrorTest(PostgresTest):
    def test_an_error_aborts_the_real_transaction(self):
        self.start("--fault", "sql=serialization_failure,match.statement=update STOCK*,first=1")
        client = self.client()
        execute(client, "INSERT INTO stock VALUES ('a')")
        self.assert_fails("40001", execute, client, "/* why */ UPDATE\n  stock SET item = 'b'")
        self.assertEqual(
            direct(f"SELECT state FROM pg_stat_activity WHERE pid = {client.get_backend_pid()}"),
            ["idle in transaction (aborted)"])
        self.assert_fails("25P02", execute, client, "SELECT 1")
        client.commit()
        self.assertEqual(stock(), [])
        stats = self.stats()
        self.assertEqual([stats[key] for key in ("requests", "ok", "injected", "real_errors")],
                         [5, 2, 1, 0])

    def test_a_savepoint_survives_and_a_failed_commit_does_not_commit(self):
        self.start("--fault", "sql=23505,match.statement=*'taken'*", "--fault",
                   "sql=40P01,match.statement=COMMIT,nth=1")
        client = self.client()
        for item in ("lost", "kept"):
            execute(client, "INSERT INTO stock VALUES (%s); SAVEPOINT s", [item])
            self.assert_fails("23505", execute, client, "INSERT INTO stock VALUES (%s)", ["taken"])
            execute(client, "ROLLBACK TO s")
            if item == "lost":
                self.assert_fails("40P01", client.commit)
                self.assertEqual(client.get_transaction_status(), 0)
        client.commit()
        self.assertEqual(stock(), ["kept"])

    def test_an_injected_error_looks_as_the_servers_own_does_in_any_pipeline(self):
        """The server raises the error for real in a trigger: at the statement, or at COMMIT."""
        direct("""CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS
                      $$ BEGIN RAISE SQLSTATE '40001'; END $$""")
        self.addCleanup(direct, "DROP FUNCTION fail CASCADE")
        self.start()
        good, bad = "INSERT INTO stock VALUES ('good')", "INSERT INTO stock VALUES ('bad')"
        at_statement = [
            (simple(good) + simple(bad) + simple(good), 3),
            (simple("BEGIN") + simple(good) + simple(bad) + simple(good) + simple("COMMIT"), 5),
            (extended(good) + extended(bad) + extended(good) + SYNC + extended(good) + SYNC, 2),
            (extended("BEGIN") + extended(bad) + SYNC + extended("COMMIT") + SYNC, 2),
            (extended(bad) + simple(good) + SYNC + run_prepared() + SYNC, 2),
            (parse(bad, b"x") + SYNC + extended(good) + SYNC + run_prepared(b"x") + SYNC, 3),
            (extended("nonsense") + extended(bad) + SYNC + extended(good) + SYNC, 2),
        ]
        at_commit = [
            (simple("BEGIN") + simple(bad) + simple("commit;") + simple(good), 4),
            (extended("BEGIN") + extended(bad) + extended("COMMIT") + extended(good) + SYNC
             + extended("BEGIN") + extended(bad) + extended("COMMIT AND CHAIN") + SYNC, 2),
        ]

        def outcomes(cases, port):
            for data, ready in cases:
                direct("TRUNCATE stock")
                with closing(Wire(port)) as wire:
                    yield wire.ask(data, ready), stock()

        for cases, timing, glob in ((at_statement, "", "*'bad'*"),
                                    (at_commit, "INITIALLY DEFERRED", "COMMIT")):
            direct(f"""CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON stock {timing}
                       FOR EACH ROW WHEN (NEW.item = 'bad') EXECUTE FUNCTION fail()""")
            real = list(outcomes(cases, PORT))
            self.assertEqual(list(outcomes(cases, self.server.port)), real)
            direct("DROP TRIGGER fail ON stock")
            with self.fault(f"sql=40001,match.statement={glob}"):
                self.assertEqual(list(outcomes(cases, self.server.port)), real)
            self.assertIn("E:40001", real[0][0])
        self.assertNotIn("lost track", self.server.output())

    def test_an_error_behind_a_begin_in_one_query_leaves_an_aborted_block(self):
        self.start("--fault", "sql=40001,match.statement=INSERT*", "--fault",
                   "sql=40P01,match.statement=COMMIT", "--fault", "sql=25006")
        wire, insert = self.wire(), "insert into stock values ('a')"
        for query, answer in ((f"begin; {insert}", "C:BEGIN E:40001 Z:E"), (insert, "E:25P02 Z:E"),
                              ("commit", "C:ROLLBACK Z:I"), ("begin", "C:BEGIN Z:T"),
                              ("select", "T D C:SELECT Z:T"), ("end", "E:40P01 Z:I"),
                              ("delete from stock", "E:25006 Z:I")):
            self.assertEqual(wire.ask(simple(query)), answer)

    def test_a_parse_that_fails_defines_nothing(self):
        self.start("--fault", "sql=40001,match.statement=SELECT 1")
        wire, one = self.wire(), parse("SELECT 1", b"x") + SYNC
        wire.ask(one + parse("SELECT 2", b"x") + SYNC, 2)
        wire.ask(parse("nonsense") + SYNC + parse("SELECT 1") + SYNC, 2)
        self.assertEqual(wire.ask(run_prepared(b"x") + SYNC + run_prepared() + SYNC, 2),
                         "2 E:40001 Z:I 2 E:40001 Z:I")
        self.assertNotIn("lost track", self.server.output())
        wire.ask(parse("SELECT 2", b"x") + SYNC + run_prepared(b"x") + SYNC, 2)
        self.server.await_output("two statements under one name")

    def test_a_fatal_error_ends_the_session_and_nothing_after_it_runs(self):
        self.start("--fault", "sql=admin_shutdown,match.statement=SELECT")
        insert = simple("INSERT INTO stock VALUES ('a')")
        self.assertEqual(self.wire().ask(insert + simple("SELECT 1") + insert, 3),
                         "C:INSERT Z:I E:57P01 closed")
        self.assertEqual(stock(), ["a"])

    def test_an_error_of_login_spares_open_sessions(self):
        self.start()
        client = self.client()
        with self.fault("sql=53300,first=1"):
            self.assertRaisesRegex(psycopg2.OperationalError, "too many clients", self.client)
            self.assertEqual(execute(client, "SELECT 1"), execute(self.client(), "SELECT 1"))

    def test_with_no_match_an_error_spares_begin_and_rollback(self):
        self.start("--fault", "sql=08P01,message=boom")
        self.assertEqual(
            self.wire().ask(simple("BEGIN") + simple("SELECT 1") + simple("ROLLBACK"), 3),
            "C:BEGIN Z:T E:08P01 Z:E C:ROLLBACK Z:I")

    def test_node_postgres_meets_errors_in_prepared_statements(self):
        self.start("--fault", "sql=40001,match.statement=INSERT INTO stock VALUES ($1),nth=2")
        program = """
            const client = new (require('pg').Client)();
            const text = 'insert into stock values ($1)';
            client.connect().then(async () => {
              for (const item of ['a', 'b', 'c'])
                console.log(await client.query({ name: 'add', text, values: [item] })
                  .then((result) => result.command, (error) => error.code));
              await client.end();
            });"""
        done = subprocess.run(
            ["node", "--input-type=commonjs", "-e", program], capture_output=True, text=True,
            timeout=60, cwd=ROOT / "tests/npm",
            env={**os.environ, "PGHOST": "127.0.0.1", "PGPORT": str(self.server.port),
                 "PGUSER": "shop", "PGPASSWORD": PASSWORD, "PGDATABASE": "postgres"})
        self.assertEqual((done.stdout.split(), done.stderr), (["INSERT", "40001", "INSERT"], ""))
        self.assertEqual(stock(), ["a", "c"])

    def test_pgbench_keeps_its_books_under_random_errors(self):
        pgbench.prepare(PORT)
        self.start()
        for mode in pgbench.MODES:
            with self.subTest(mode):
                specs = pgbench.ERRORS + (pgbench.CUTS if mode == "prepared" else ())
                counts = pgbench.bench(self.server, PORT, self.folder, mode, 40, specs)
                self.assertGreater(counts["injected"], 0)


class TimingTest(PostgresTest):
    def test_a_write_whose_reply_is_lost_has_landed_and_one_that_is_reset_has_not(self):
        self.start()
        for spec, item in (("reset", "never"), ("reset=response", "landed")):
            insert = f"INSERT INTO stock VALUES ('{item}')"
            with self.fault(f"{spec},match.statement=COMMIT"):
                block = simple("BEGIN") + simple(insert) + simple("COMMIT")
                self.assertEqual(self.wire().ask(block, 3), "C:BEGIN Z:T C:INSERT Z:T reset")
            with self.fault(spec):
                self.assertNotIn("C:INSERT", self.wire().ask(extended(insert) + SYNC))
        self.assertEqual(stock(), ["landed", "landed"])

    def test_replies_keep_their_order_behind_a_slow_one(self):
        self.start("--fault", "latency=300ms,direction=response,match.statement=SELECT",
                   "--fault", "sql=57014,match.statement=DELETE")
        wire, started = self.wire(), time.monotonic()
        self.assertEqual(
            wire.ask(simple("SELECT 1") + simple("DELETE FROM stock") + simple("SHOW port"), 3),
            "T D C:SELECT Z:I E:57014 Z:I T D C:SHOW Z:I")
        self.assertGreaterEqual(time.monotonic() - started, 0.3)
        self.assertGreaterEqual(self.stats()["max"], 300)

    def test_a_client_that_gives_up_on_a_hang_frees_the_server(self):
        self.start("--fault", "hang,match.statement=COMMIT")
        wire = self.wire()
        wire.ask(simple("BEGIN; INSERT INTO stock VALUES ('a')") + simple("COMMIT"))
        wait_until(lambda: self.stats()["in_flight"] == 1, "the hang")
        wire.close()
        wait_until(lambda: self.stats()["in_flight"] == 0, "the call's end")
        direct("SET lock_timeout = '20s'; BEGIN; LOCK stock; COMMIT")
        self.assertEqual(stock(), [])

    def test_a_refusal_breaks_open_sessions_and_new_ones(self):
        self.start()
        client = self.client()
        with self.fault("refuse"):
            self.assertRaises(psycopg2.OperationalError, execute, client, "SELECT 1")
            self.assertRaisesRegex(psycopg2.OperationalError, "refused", self.client)

    def test_the_servers_own_failures_are_real_errors(self):
        self.start()
        client = self.client()
        self.assert_fails("22012", execute, client,
                          "SELECT 1 / (20000 - n) FROM generate_series(1, 20000) n")
        client.rollback()
        self.assertRaises(psycopg2.Error, execute, client,
                          "SELECT pg_terminate_backend(pg_backend_pid())")
        self.assertEqual((self.stats()["failed"], self.stats()["real_errors"]), (2, 1))
        self.server = self.serve("--upstream", f"postgres://127.0.0.1:{free_port()}")
        self.assertRaises(psycopg2.OperationalError, self.client)
        self.assertEqual(self.stats()["real_errors"], 1)


class PassageTest(PostgresTest):
    def test_scram_copy_listen_and_cancellation_pass_and_no_value_is_shown(self):
        self.start("--trace", "--log", "events.jsonl")
        self.assertRaisesRegex(psycopg2.OperationalError, "password authentication failed",
                               self.client, user="shop", password="hunter2-wrong")
        client = self.client(user="shop", password=PASSWORD)
        client.autocommit = True
        rows, back = "".join(f"hunter2-{n:06}\n" for n in range(50000)), StringIO()
        with client.cursor() as cursor:
            cursor.copy_expert("COPY stock FROM STDIN", StringIO(rows))
            cursor.copy_expert("COPY (SELECT * FROM stock ORDER BY 1) TO STDOUT", back)
        self.assertEqual(back.getvalue(), rows)

        execute(client, "LISTEN news")
        direct("NOTIFY news, 'hunter2'")
        select.select([client], [], [], PATIENCE)
        client.poll()
        self.assertEqual([note.payload for note in client.notifies], ["hunter2"])

        def cancel():
            sleepers = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            wait_until(lambda: direct(sleepers), "the statement")
            client.cancel()

        threading.Thread(target=cancel).start()
        self.assert_fails("57014", execute, client, "SELECT pg_sleep(60)")
        execute(client, "SELECT %s, $x$hunter2$x$, 424242 -- hunter2", ["it's \\ hunter2"])
        execute(client, "SET standard_conforming_strings = off")
        execute(client, r"SELECT 'a\' hunter2'")
        shown = json.dumps(self.server.stop()) + self.server.output()
        shown += (self.folder / "events.jsonl").read_text()
        self.assertIn("start SELECT ?, ?, ?\n", shown)
        self.assertNotRegex(shown, r"hunter2|\b424242\b|lost track")

    def test_copy_in_an_extended_query_keeps_track_and_can_lose_its_reply(self):
        self.start()
        wire = self.wire()
        start = extended("COPY stock FROM STDIN") + SYNC
        rest = message(b"d", b"a\n") + message(b"c") + SYNC

        def copy():
            wire.socket.sendall(start)
            self.assertEqual(wire.file.read(20)[10:11], b"G")
            return wire.ask(rest)

        self.assertEqual(wire.ask(start + rest), "1 2 G C:COPY Z:I")
        self.assertEqual(copy(), "C:COPY Z:I")
        with self.fault("reset=response"):
            self.assertEqual(copy(), "reset")
        self.assertEqual(stock(), ["a", "a", "a"])
        self.assertNotIn("lost track", self.server.output())


class TlsTest(PostgresTest):
    def setUp(self):
        super().setUp()
        self.data = Path(direct("SHOW data_directory")[0])
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                       "-subj /CN=db.test -keyout server.key -out server.crt".split(),
                       cwd=self.data, check=True, capture_output=True)
        shutil.chown(self.data / "server.key", self.data.owner())
        self.set_tls("on")
        self.addCleanup(self.set_tls, "off")

    def set_tls(self, value):
        direct(f"ALTER SYSTEM SET ssl = {value}")
        direct("SELECT pg_reload_conf()")
        wait_until(lambda: direct("SHOW ssl") == [value], "the reload")

    def legs(self, **options):
        """Whether the client has TLS, and whether the server has."""
        client = self.client(user="shop", password=PASSWORD, **options)
        return client.info.ssl_in_use, *execute(
            client, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")

    def test_either_leg_may_have_tls(self):
        self.start("--tls")
        self.assertEqual(self.legs(sslmode="require"), (True, False))
        self.assertEqual(self.legs(sslmode="disable"), (False, False))
        with self.fault("sql=40001"):
            self.assert_fails("40001", execute, self.client(sslmode="require"), "SELECT 1")
        self.start("--insecure")
        self.assertEqual(self.legs(), (False, True))
        self.assertRaises(psycopg2.OperationalError, self.legs, sslmode="require")
        self.server.await_output("give the dependency tls = true")

    def test_with_tls_on_both_legs_the_error_names_channel_binding(self):
        self.start("--tls", "--insecure")
        self.assertRaisesRegex(psycopg2.OperationalError, "set channel_binding=disable", self.legs,
                               sslmode="require")
        self.server.await_output("PGCHANNELBINDING=disable")
        self.assertEqual(self.legs(sslmode="require", channel_binding="disable"), (True, True))

    def test_exec_leaves_a_session_with_tls_alone_and_says_so(self):
        done = self.squall("exec", "--fault", "sql=40001", "--", *self.psql(
            "-p", PORT, "-c", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"),
            status=(1, 3))
        self.assertEqual(done.stdout, "t\n")
        self.assertIn("set sslmode=disable", done.stderr)


class ScenarioTest(PostgresTest):
    def scenario(self, body, command="run", options="", **expected):
        self.write("db.lua", f"""
            local db = dependency("db", {{ upstream = "postgresql://127.0.0.1:{PORT}", {options} }})
            local program = "{postgres_program("psql")}"
            local function psql(name, ...)
              return app(name, {{ command = {{ program, "-X", db.url, "-Upostgres", ... }} }})
            end
            scenario("it", function() {body} end)""")
        done = self.squall(command, "db.lua", **expected)
        return done.stdout + done.stderr

    def test_psql_meets_a_fault_and_a_route_picks_statements(self):
        self.scenario("""
            db:inject(fault.sql("25006"), { match = { statement = "insert * stock*" }, every = 2 })
            local add = "INSERT INTO stock VALUES ('a')"
            expect(psql("p", "-c", "SELECT 1", "-c", add, "-c", add):run().exit_code):equals(1)
            expect(db:stats().requests):equals(3)
            expect(db:stats({ route = "INSERT" }).failed):equals(1)
            expect(db:stats({ route = "select ?" }).failed):equals(0)""")
        self.assertEqual(stock(), ["a"])

    def test_a_fault_that_a_lost_session_may_have_passed_is_no_pass(self):
        self.write("long.sql",
                   f"SELECT 1;\nSELECT '{'x' * 2**24}' = '';\nINSERT INTO stock VALUES ('a');")
        output = self.scenario("""
            db:inject(fault.sql("40001"), { first = 1 })
            expect(psql("p", "-f", "long.sql"):run().exit_code):equals(0)""", status=1)
        self.assertIn("lost track of, because a statement was over 16 MiB long", output)
        self.assertEqual(stock(), ["a"])

    def test_explore_finds_a_transaction_that_is_repeated_after_its_commit_landed(self):
        """scripts/explore-corpus has the other findings, and the mended twins."""
        psql = " ".join(self.psql("-p", PORT, "-v", "ON_ERROR_STOP=1"))
        self.write("job.sh", f"""
            id=$$
            pay() {{ timeout 2 {psql} -1 -c "INSERT INTO stock VALUES ($id)"; }}
            pay || pay""")
        result = json.loads(self.squall("explore", "--patience", "6s", "--json", "-", "--", "sh",
                                        "job.sh", status=1).stdout)
        self.assertEqual([(each["id"], each["route"]) for each in result["findings"]],
                         [("unsafe-retry", "COMMIT")])

    def test_check_rehearses_it_with_no_server(self):
        body = 'db:inject(fault.sql("40001")) expect(psql("p"):run().exit_code):equals(0)'
        self.scenario(body, "check", "tls = true, upstream_tls = { verify = false }")

    def test_what_a_database_cannot_take_is_refused(self):
        for words, body, more in (
            ("status is a fault of HTTP", "db:inject(fault.status(503))", {}),
            ("serialization_failure", 'fault.sql("serialisation_failure")', {}),
            ("takes only statement", 'db:inject(fault.hang(), { match = { path = "/" } })', {}),
            ("at login", 'db:inject(fault.sql(53300), { match = { statement = "*" } })', {}),
            ("sends HTTP", "db:load({ rate = 1 })", {}),
            ("observe reads HTTP", "db:observe()", {}),
            ("there is no engine", "", {"options": "resilience = {}"}),
            ("cannot be simulated", "", {"command": "sim"}),
        ):
            with self.subTest(words):
                self.assertIn(words, self.scenario(body, status=2, **more))
        for words, *flags in (
            ("a host and a port alone", "postgres://shop:hunter2@127.0.0.1/shop"),
            ("fault of postgres://", "http://127.0.0.1:1", "--fault", "sql=40001"),
            ("needs a postgres://", "http://127.0.0.1:1", "--fault", "hang,match.statement=x"),
        ):
            done = self.squall("serve", "--upstream", *flags, status=2)
            self.assertIn(words, done.stderr)
            self.assertNotIn("hunter2", done.stderr)

    def test_exec_recognises_it_and_keeps_http_faults_from_it(self):
        done = self.squall(
            "exec", "--json", "result.json", "--fault", "status=503,optional", "--fault",
            f"sql=53100,match.host=127.0.0.1:{PORT},match.statement=INSERT,nth=2", "--",
            *self.psql("-p", PORT, *("-c", "INSERT INTO stock VALUES ('hunter2')") * 2), status=1)
        self.assertIn("No space left on device", done.stderr)
        self.assertEqual(stock(), ["hunter2"])
        self.assertRegex(done.stderr, r"INSERT INTO stock VALUES \(\?\) +2 +1 +1")
