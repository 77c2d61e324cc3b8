"""What must really have happened, for a run with no violation to prove anything."""
from soak.accounts import Ending
from soak.clients import ABORTS
from soak.findings import Findings
from soak.metrics import Scrape
from soak.stage import DEPENDENCIES, PROTOCOLS
from soak.trouble import FAULTS, STOPS

EVERYWHERE = (
    "whole sized answers", "whole chunked answers", "whole uploads", "whole pipelines",
    "whole answers after a stall", "answers to heads sent by the byte", "aborts after the answer",
    *ABORTS.values(),
    *(f"ended: {ending.value}"
      for ending in (Ending.CUT, Ending.UNSENT, Ending.LEFT_EARLY, Ending.LEFT_MIDWAY)))
WITHOUT_ENGINE = (f"ended: {Ending.REFUSED.value}", "connects that took a second")
WITH_ENGINE = ("retries", "timeouts", "openings of the breaker", "rejections by the bulkhead")

REQUIRED = [
    *((name, event) for name in DEPENDENCIES for event in EVERYWHERE),
    *((name, event) for name in ("plain", "tcp") for event in WITHOUT_ENGINE),
    *(("engine", event) for event in WITH_ENGINE),
    *((name, f"ended: {ending.value}") for name in PROTOCOLS
      for ending in (Ending.OK, Ending.FAILED, Ending.LOST)),
    *((name, f"fault: {fault}") for name in FAULTS for fault in FAULTS[name]),
    *(("nginx", f"restarts by {how.name}") for how in STOPS),
]


def note_engine(findings: Findings, scrape: Scrape) -> None:
    findings.seen["engine", "retries"] = scrape.of("engine", "retries_total")
    findings.seen["engine", "timeouts"] = scrape.of("engine", "timeouts_total")
    findings.seen["engine", "openings of the breaker"] = scrape.of(
        "engine", "breaker_transitions_total", to="open")


def missing(findings: Findings) -> list[str]:
    return [f"{name}: {event}" for name, event in REQUIRED if not findings.seen[name, event]]
