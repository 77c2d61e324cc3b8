"""Real clients of HTTP/2, gRPC, PostgreSQL and Redis. They block, so each turn runs in a thread."""
import asyncio
import socket
from random import Random
from typing import Iterator

import psycopg2
import redis
from h2.events import ConnectionTerminated, DataReceived, ResponseReceived, StreamEnded, StreamReset

from soak.accounts import Ending, Weather
from soak.caller import DEADLINE, Route
from soak.connection import Broken, Head
from soak.findings import Violation
from soak.messages import INJECTED_BODY, BodyCheck, download, serials
from support import rpc
from support.http2 import Peer
from support.redis_options import PLAIN

STREAMS, CALLS, TRANSACTIONS, COMMANDS = 12, 4, 8, 350  # In one turn.
LEAST_REST = 0.2  # In seconds. Busier threads would starve the other clients.


def need(actual: object, expected: object) -> None:
    if actual != expected:
        raise Violation("wrong answer", f"{actual!r:.200}, and not {expected!r:.200}")


class Session:
    """One connection. A turn adds to `begun` as it sends, and yields how each request ended."""

    def __init__(self, route: Route) -> None:
        self.route, self.address = route, route.stage.address(route.name)
        self.begun = 0
        # A database counts the writes under this key, and must agree with the acknowledgements.
        self.key, self.writes = next(serials), 0
        self.connection = None

    def turn(self, random: Random) -> Iterator[Ending]:
        raise NotImplementedError

    def close(self) -> None:
        if self.connection:
            self.connection.close()


class Http2Session(Session):
    """Downloads on many streams at once, and in the wild cancels one."""

    def turn(self, random: Random) -> Iterator[Ending]:
        self.connection = self.connection or Peer(socket.create_connection(self.address), True)
        self.connection.socket.settimeout(None)
        files = self.route.stage.files
        names = [random.choice(files.all), *random.choices(files.small, k=STREAMS - 1)]
        requests = [download(files, name, random) for name in names]
        waiting = {self.connection.request(request.target): request for request in requests}
        self.begun += STREAMS
        self.connection.flush()
        if self.route.account.weather is Weather.WILD:
            self.connection.reset_stream(waiting.popitem()[0])
            yield Ending.LEFT_EARLY
        checks = {}
        while waiting:
            for event in self.receive():
                if (stream := getattr(event, "stream_id", None)) not in waiting:
                    continue
                if isinstance(event, ResponseReceived):
                    headers = dict(event.headers)
                    checks[stream] = BodyCheck(waiting[stream],
                                               Head(int(headers[":status"]), headers))
                elif isinstance(event, DataReceived):
                    checks[stream].feed(event.data)
                    self.connection.acknowledge_received_data(event.flow_controlled_length, stream)
                elif isinstance(event, StreamEnded):
                    del waiting[stream]
                    checks[stream].finish()
                    yield Ending.OK if checks[stream].head.status == 200 else Ending.FAILED
                elif isinstance(event, StreamReset):
                    del waiting[stream]
                    yield Ending.UNANSWERED

    def receive(self) -> list[object]:
        self.connection.flush()
        data = self.connection.socket.recv(1 << 18)
        events = self.connection.receive_data(data)
        if not data or any(isinstance(event, ConnectionTerminated) for event in events):
            raise Broken
        return events


class GrpcSession(Session):
    """The service sends back each word of a request as a message."""

    def turn(self, random: Random) -> Iterator[Ending]:
        self.connection = self.connection or rpc.connect(self.route.stage.squall.urls["grpc"],
                                                         options=[("grpc.enable_retries", 0)])
        self.route.stage.service.calls.clear()
        for _ in range(CALLS):
            words = [random.randbytes(1 << random.randrange(15)).hex().encode()
                     for _ in range(random.randint(1, 4))]
            self.begun += 1
            call = self.connection.unary_stream("/soak/Down")(b" ".join(words))
            messages, code = rpc.drain(call)
            need(messages, words if code == "OK" else words[:len(messages)])
            if code == "OK":
                yield Ending.OK
            elif call.details() == INJECTED_BODY:
                yield Ending.FAILED
            elif code == "INTERNAL":
                yield Ending.UNANSWERED
            else:
                raise Broken(code)


class PostgresSession(Session):
    """A transaction that met an injected error must have left no trace."""

    WRITE = ("INSERT INTO counts VALUES (%s, 1) ON CONFLICT (key) "
             "DO UPDATE SET writes = counts.writes + 1 RETURNING writes, %s")

    def execute(self, statement: str, *values: object) -> Ending:
        self.begun += 1
        try:
            self.cursor.execute(statement, values or None)
        except psycopg2.Error as error:
            if self.connection.closed:
                raise Broken from error
            need(error.diag.message_primary, INJECTED_BODY)
            return Ending.FAILED
        return Ending.OK

    def turn(self, random: Random) -> Iterator[Ending]:
        if not self.connection:
            self.connection = psycopg2.connect(host=self.address[0], port=self.address[1],
                                               user="postgres", gssencmode="disable")
            self.connection.autocommit = True
            self.cursor = self.connection.cursor()
        for _ in range(TRANSACTIONS):
            text = random.randbytes(1 << random.randrange(14)).hex()
            yield self.execute("BEGIN")
            yield (ending := self.execute(self.WRITE, self.key, text))
            if ending is Ending.FAILED:
                yield self.execute("ROLLBACK")
                continue
            need(self.cursor.fetchall(), [(self.writes + 1, text)])
            yield (ending := self.execute("COMMIT"))
            self.writes += ending is Ending.OK


class RedisSession(Session):
    """A pipeline, in which each reply must keep its place and a refused write must not run."""

    def turn(self, random: Random) -> Iterator[Ending]:
        self.connection = self.connection or redis.Connection(*self.address, **PLAIN)
        echoes = {random.randrange(COMMANDS): random.randbytes(1 << random.randrange(17))
                  for _ in range(10)}
        self.begun += COMMANDS
        self.connection.send_packed_command(self.connection.pack_commands(
            ("ECHO", echoes[place]) if place in echoes else ("INCR", self.key)
            for place in range(COMMANDS)))
        for place in range(COMMANDS):
            try:
                reply = self.connection.read_response()
            except redis.ResponseError as error:
                need(str(error).removeprefix("OOM "), INJECTED_BODY)
                yield Ending.FAILED
            else:
                self.writes += place not in echoes
                need(reply, echoes.get(place, self.writes))
                yield Ending.OK

    def close(self) -> None:
        if self.connection:
            self.connection.disconnect()


SESSIONS = {"http2": Http2Session, "grpc": GrpcSession, "postgres": PostgresSession,
            "redis": RedisSession}
BREAKS = (Broken, ConnectionError, psycopg2.OperationalError, redis.ConnectionError)


async def take_turn(session: Session, random: Random) -> bool:
    """Books its requests, and returns whether the session can go on."""
    route, endings, rest = session.route, [], None
    try:
        await asyncio.wait_for(asyncio.to_thread(endings.extend, session.turn(random)), DEADLINE)
    except TimeoutError:
        route.findings.violate("overdue", f"{route.name}: a turn took more than {DEADLINE} s")
        route.stage.squall.kill()  # Nothing else would free the thread.
        raise
    except Violation as violation:
        route.findings.violate(violation.args[0], f"{route.name}: {violation.args[1]}")
        rest = Ending.VIOLATED
    except BREAKS as error:
        if route.account.weather is not Weather.WILD:
            route.findings.violate("broken session", f"{route.name}: {error!r}")
        rest = Ending.LOST
    endings += [rest] * (session.begun - len(endings))
    route.account.begun += session.begun
    session.begun = 0
    for ending in set(endings):
        route.book(ending, "a session's request", endings.count(ending))
    return rest is None


async def keep_talking(route: Route, rest: float, random: Random, over: asyncio.Event) -> None:
    while not over.is_set():
        session = SESSIONS[route.name](route)
        goes_on = True
        while goes_on and not over.is_set():
            goes_on = await take_turn(session, random) and random.random() > 0.05
            await asyncio.sleep(random.uniform(0, 2 * max(rest, LEAST_REST)))
        await asyncio.to_thread(session.close)
