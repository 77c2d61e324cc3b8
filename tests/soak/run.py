"""The periods of a soak, in order."""
import asyncio
import resource
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from random import Random
from typing import AsyncIterator

from soak import coverage, footprint
from soak.accounts import Account, Ending, Weather
from soak.caller import DEADLINE, Caller, Route
from soak.clients import CLIENTS, keep_calling, reader
from soak.crowd import descriptors_needed, gather_crowd
from soak.files import Files
from soak.findings import Findings, Violation
from soak.messages import check_stored
from soak.metrics import Scrape, Scraper
from soak.sessions import keep_talking
from soak.stage import DEPENDENCIES, PROTOCOLS, Stage, staged
from soak.trouble import FAULTS, keep_injecting, keep_restarting
from support.control import memory_mib

FAULTS_AT_ONCE = 2
SESSIONS_AT_ONCE = 2
ROUND_SECONDS = 150  # A strict storm and a wild one.
REST_SECONDS = 0.5  # A client's mean wait between turns.
THREADS = 40
OVERTIME = 30  # For a short storm in which something has yet to happen.
BREAKER_WINDOW = 30


class Soak:
    def __init__(self, stage: Stage, findings: Findings, random: Random,
                 rest: float = REST_SECONDS) -> None:
        self.stage, self.findings, self.random, self.rest = stage, findings, random, rest
        self.requests = 0
        self.scraper = Scraper(stage, findings)

    def own_random(self) -> Random:
        return Random(self.random.getrandbits(64))

    @asynccontextmanager
    async def period(self, title: str, weather: Weather) -> AsyncIterator[list[Route]]:
        """Opens an account for each dependency, and settles them when all requests have ended."""
        routes = [Route(name, self.stage, Account(weather, name == "tcp"), self.findings)
                  for name in self.stage.squall.urls]
        before = await self.scraper.scrape()
        yield routes
        after = await self.await_quiet(title)
        self.requests += sum(route.account.begun for route in routes)
        self.findings.figures[f"Counted in {title}"] = "; ".join(
            self.settle(title, route, before, after) for route in routes)
        self.check_unacknowledged_uploads()

    async def await_quiet(self, title: str) -> Scrape:
        """It takes two scrapes, since Squall may have yet to accept a client that has left."""
        deadline, previous = time.monotonic() + footprint.LINGER_SECONDS, None
        while time.monotonic() < deadline:
            scrape = await self.scraper.scrape()
            outcomes = [scrape.outcomes(name) for name in self.stage.squall.urls]
            if not scrape.in_flight() and outcomes == previous:
                return scrape
            previous = outcomes
            await asyncio.sleep(0.1)
        self.findings.violate("accounting", f"{scrape.in_flight()} in flight after {title}")
        return scrape

    def settle(self, title: str, route: Route, before: Scrape, after: Scrape) -> str:
        counted = {outcome: count - before.outcomes(route.name)[outcome]
                   for outcome, count in after.outcomes(route.name).items()}
        for disagreement in route.account.disagreements(counted):
            self.findings.violate("accounting", f"{route.name} in {title}: {disagreement}")
        least, most = route.account.total_bounds()
        expected = f"= {least}" if least == most else f"in {least}..{most}"
        return f"{route.name} {sum(counted.values())} {expected}"

    def check_unacknowledged_uploads(self) -> None:
        for path in self.stage.uploads.iterdir():
            try:
                check_stored(self.stage.files, path)
            except Violation as violation:
                self.findings.violate(*violation.args)

    @asynccontextmanager
    async def load(self, title: str, weather: Weather, seconds: float) -> AsyncIterator[None]:
        """The block begins after `seconds`, and the load goes on until it ends."""
        over = asyncio.Event()
        async with self.period(title, weather) as routes, asyncio.TaskGroup() as group:
            for route in routes:
                for client in CLIENTS[weather] if route.name in DEPENDENCIES else ():
                    group.create_task(
                        keep_calling(client, route, self.rest, self.own_random(), over))
                for _ in range(SESSIONS_AT_ONCE if route.name in PROTOCOLS else 0):
                    group.create_task(keep_talking(route, self.rest, self.own_random(), over))
                for _ in range(0 if weather is Weather.CALM else FAULTS_AT_ONCE):
                    group.create_task(keep_injecting(route, self.own_random(), over))
            if weather is not Weather.CALM:
                group.create_task(keep_restarting(self.stage, self.findings, min(seconds / 3, 10),
                                                  self.own_random(), over))
            await asyncio.sleep(seconds)
            yield
            over.set()

    async def run_load(self, title: str, weather: Weather, seconds: float) -> None:
        async with self.load(title, weather, seconds):
            pass

    def is_covered(self) -> bool:
        coverage.note_engine(self.findings, self.scraper.latest)
        return not coverage.missing(self.findings)

    async def recover(self) -> None:
        """Closes the breaker as a service would, by succeeding until its window has no failure."""
        async with self.period("the recovery", Weather.STRICT) as routes, asyncio.timeout(DEADLINE):
            route = routes[DEPENDENCIES.index("engine")]
            caller = Caller(route)
            while route.account.requests[Ending.OK] < BREAKER_WINDOW:
                await reader(caller, self.random)
                await asyncio.sleep(0.002)
            caller.hang_up()

    async def run_storms(self, seconds: float) -> None:
        """In a long soak, each storm is followed by a reading of memory at rest."""
        rounds, readings = max(int(seconds // ROUND_SECONDS), 1), []
        for number in range(1, rounds + 1):
            for weather, share in ((Weather.STRICT, 1 / 5), (Weather.WILD, 4 / 5)):
                title = f"{weather.value} storm {number}"
                async with self.load(title, weather, share * seconds / rounds):
                    if weather is Weather.WILD and number == rounds:
                        await footprint.wait_for(self.is_covered, OVERTIME)
                if rounds > 1:
                    readings.append(await footprint.own_memory_mib(self.stage))
                    print(f"After {title}: {readings[-1]:.2f} MiB of its own, and "
                          f"{self.findings.violations.total()} violations", flush=True)
        if seconds >= footprint.LEVEL_FROM_SECONDS:
            footprint.check_level(self.findings, readings)
        else:
            self.findings.figures["Level in the second half"] = (
                f"not judged in a soak of under {footprint.LEVEL_FROM_SECONDS} s")

    async def endure(self, seconds: float, connections: int) -> None:
        await self.run_load("the warm-up", Weather.WILD, min(seconds / 5, 10))
        idle_descriptors = await footprint.count_idle_descriptors(self.stage, self.findings)
        await self.run_storms(seconds)
        await self.recover()
        await footprint.check_return(self.stage, self.findings, idle_descriptors,
                                     "after the storms")
        async with self.period("the crowd", Weather.CALM) as routes:
            await gather_crowd(routes[:len(DEPENDENCIES)], connections, self.random)
        await self.run_load("the calm", Weather.CALM, min(seconds / 5, 10))
        if seconds > ROUND_SECONDS:
            self.findings.figures["Of its own at the end"] = (
                f"{await footprint.own_memory_mib(self.stage):.2f} MiB")
        await footprint.check_return(self.stage, self.findings, idle_descriptors, "at the end")

    async def run(self, seconds: float, connections: int) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        async with asyncio.TaskGroup() as group:
            scraping = group.create_task(self.scraper.keep_scraping(max(2 * self.rest, 0.2)))
            await self.endure(seconds, connections)
            scraping.cancel()
        coverage.note_engine(self.findings, self.scraper.latest)
        for event in coverage.missing(self.findings):
            self.findings.violate("never happened", event)
        faults = sum(self.findings.seen[name, "faults injected"] for name in FAULTS)
        self.findings.figures["In all"] = f"{self.requests:,} requests and {faults:,} faults"
        self.findings.figures["Peak memory"] = f"{memory_mib(self.stage.squall):.1f} MiB"
        self.findings.figures["Scrapes of /metrics"] = (
            f"{self.scraper.count:,}, the slowest in {self.scraper.slowest:.2f} s")
        await self.stage.control("POST", "/v1/exit")
        if status := self.stage.squall.process.wait(DEADLINE):
            self.findings.violate("exit", f"status {status}, after\n{last_words(self.stage)}")


def last_words(stage: Stage) -> str:
    return stage.squall.output()[-3000:]


def raise_descriptor_limit(connections: int) -> None:
    limit, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[1], descriptors_needed(connections)
    if limit < needed:
        raise SystemExit(f"{connections} connections need {needed} descriptors, "
                         f"but `ulimit -Hn` is {limit}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def soak(program: str, seconds: float, connections: int, seed: int,
         rest: float = REST_SECONDS) -> Findings:
    raise_descriptor_limit(connections)
    findings, random = Findings(), Random(seed)
    with staged(program, Files(random), connections) as stage:
        try:
            asyncio.run(Soak(stage, findings, random, rest).run(seconds, connections))
        except Exception:
            findings.violate("cut short", f"{traceback.format_exc()}Squall's exit status is "
                             f"{stage.squall.process.poll()}, after\n{last_words(stage)}")
    return findings
