"""What a soak saw, and which of its checks failed."""
from collections import Counter
from dataclasses import dataclass, field

EXAMPLES = 5


class Violation(Exception):
    """Its arguments are a kind and a detail. The connection that it came from is of no more use."""


@dataclass
class Findings:
    seen: Counter[tuple[str, str]] = field(default_factory=Counter)  # By dependency and event.
    figures: dict[str, str] = field(default_factory=dict)
    violations: Counter[str] = field(default_factory=Counter)
    examples: list[tuple[str, str]] = field(default_factory=list)

    def violate(self, kind: str, detail: str) -> None:
        self.violations[kind] += 1
        if self.violations[kind] <= EXAMPLES:
            self.examples.append((kind, detail))

    def table(self) -> list[str]:
        names = sorted({name for name, _ in self.seen})
        rows = [("", *names)]
        for event in sorted({event for _, event in self.seen}):
            rows.append((event, *(f"{self.seen[name, event]:,}" for name in names)))
        return [f"{title:<40}" + "".join(f"{cell:>15}" for cell in cells) for title, *cells in rows]

    def report(self) -> str:
        totals = ", ".join(f"{kind} ({count})" for kind, count in self.violations.items())
        return "\n".join([*self.table(), "",
                          *(f"{title:<40}{text}" for title, text in self.figures.items()), "",
                          *(f"{kind}: {detail}" for kind, detail in self.examples),
                          f"FAILED: {totals}" if totals else "Every check held."])
