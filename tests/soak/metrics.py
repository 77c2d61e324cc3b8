"""Scrapes /metrics, and checks each scrape against the one before."""
import asyncio
import re
import time

from soak.findings import Findings
from soak.stage import Stage

OUTCOMES = ("ok", "failed", "rejected", "fallback")


class Scrape:
    def __init__(self, text: str) -> None:
        self.gauges = set(re.findall(r"^# TYPE (\w+) gauge$", text, re.M))
        lines = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
        self.values = {series: float(value) for series, value in lines}

    def of(self, dependency: str, name: str, **labels: str) -> int:
        more = "".join(f',{label}="{value}"' for label, value in labels.items())
        return int(self.values[f'squall_{name}{{dependency="{dependency}"{more}}}'])

    def outcomes(self, dependency: str) -> dict[str, int]:
        return {each: self.of(dependency, "requests_total", outcome=each) for each in OUTCOMES}

    def in_flight(self) -> int:
        return sum(int(value) for series, value in self.values.items()
                   if series.startswith("squall_requests_in_flight{"))

    def fallen_since(self, earlier: "Scrape") -> list[str]:
        """The counters that are lower, or gone."""
        return [series for series, value in earlier.values.items()
                if series.split("{")[0] not in self.gauges and self.values.get(series, -1) < value]


class Scraper:
    def __init__(self, stage: Stage, findings: Findings) -> None:
        self.stage, self.findings = stage, findings
        self.latest = Scrape("")
        self.count, self.slowest = 0, 0.0
        self.turn = asyncio.Lock()  # Two scrapes at once would have no order.

    async def scrape(self) -> Scrape:
        async with self.turn:
            start = time.monotonic()
            scrape = Scrape((await self.stage.control("GET", "/metrics")).text)
            self.count, self.slowest = self.count + 1, max(self.slowest, time.monotonic() - start)
            self.check(scrape)
            self.latest = scrape
            return scrape

    def check(self, scrape: Scrape) -> None:
        for series in scrape.fallen_since(self.latest):
            self.findings.violate("counter fell", f"{series} from {self.latest.values[series]}")
        for name in set(self.stage.squall.urls) - {"tcp"}:  # A raw connection has no latency.
            timed = scrape.of(name, "request_duration_seconds_count")
            if timed != sum(scrape.outcomes(name).values()):
                self.findings.violate("accounting", f"{name}: {timed} in the latency histogram, "
                                                    f"but {scrape.outcomes(name)}")

    async def keep_scraping(self, every: float) -> None:
        while True:
            await self.scrape()
            await asyncio.sleep(every)
