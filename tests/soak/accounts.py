"""Compares how the clients' requests ended with what Squall counted.

Each ending allows Squall some outcomes. Where it allows one, the totals must be equal. Where it
allows several, they must lie between the endings that force an outcome and those that allow it.
"""
from collections import Counter
from enum import Enum
from typing import Iterator

from soak.metrics import OUTCOMES


class Weather(Enum):
    CALM = "calm"  # Nothing may fail.
    STRICT = "strict"  # No client leaves, and no fault drops connections that are not in use.
    WILD = "wild"


class Ending(Enum):
    OK = "whole answer"
    FAILED = "error status"
    REJECTED = "rejected by the engine"
    CUT = "cut in the body"
    UNANSWERED = "broken with no answer"
    STRANDED = "pipelined behind a break"
    REFUSED = "not connected"
    UNSENT = "left within its head"
    LEFT_EARLY = "left before the answer"
    LEFT_MIDWAY = "left during the answer"
    LOST = "under way as its session broke"
    VIOLATED = "in a violation"
    # Squall counts connections in place of requests on tcp://.
    USED = "connection that got bytes"
    UNUSED = "connection that got none"


UNCOUNTED = "uncounted"
COUNTED = {"ok", "failed"}
UNKNOWN = {"ok", "failed", "rejected", UNCOUNTED}

# Bytes do not show whether a connection that ended was still wanted, so tcp:// has a known outcome
# only in a calm. Its total is known unless the port may have closed with a connection unaccepted.
STRICT = {
    Ending.OK: {"ok"}, Ending.FAILED: {"failed"}, Ending.REJECTED: {"rejected"},
    Ending.CUT: {"failed"}, Ending.UNANSWERED: {"failed"}, Ending.STRANDED: {UNCOUNTED},
    Ending.REFUSED: {UNCOUNTED}, Ending.LOST: UNKNOWN, Ending.VIOLATED: UNKNOWN,
    Ending.USED: COUNTED, Ending.UNUSED: COUNTED,
}
# A client that leaves, or that `refuse` resets, cannot know how far Squall had got with it.
WILD = STRICT | {
    Ending.CUT: COUNTED, Ending.UNANSWERED: UNKNOWN, Ending.STRANDED: UNKNOWN,
    Ending.UNSENT: {UNCOUNTED}, Ending.LEFT_EARLY: UNKNOWN, Ending.LEFT_MIDWAY: COUNTED,
    Ending.UNUSED: COUNTED | {UNCOUNTED},
}
ALLOWED = {Weather.CALM: STRICT | {Ending.USED: {"ok"}}, Weather.STRICT: STRICT, Weather.WILD: WILD}


def bounds(endings: Counter[Ending], weather: Weather, outcomes: set[str]) -> tuple[int, int]:
    allowed = ALLOWED[weather]
    return (sum(count for ending, count in endings.items() if allowed[ending] <= outcomes),
            sum(count for ending, count in endings.items() if allowed[ending] & outcomes))


class Account:
    """The requests to one dependency, between two moments at which none was under way."""

    def __init__(self, weather: Weather, is_raw: bool) -> None:
        self.weather = weather
        self.begun = 0
        self.requests: Counter[Ending] = Counter()
        self.connections: Counter[Ending] = Counter()
        self.metered = self.connections if is_raw else self.requests

    def total_bounds(self) -> tuple[int, int]:
        return bounds(self.metered, self.weather, set(OUTCOMES))

    def disagreements(self, counted: dict[str, int]) -> Iterator[str]:
        if self.begun != self.requests.total():
            yield f"{self.begun} requests began, and {self.requests.total()} ended"
        for outcomes in (*([outcome] for outcome in OUTCOMES), OUTCOMES):
            least, most = bounds(self.metered, self.weather, set(outcomes))
            count = sum(counted[outcome] for outcome in outcomes)
            if not least <= count <= most:
                yield f"Squall counts {count} {'+'.join(outcomes)}, the clients {least} to {most}"
