"""What a check reports."""

from __future__ import annotations

from dataclasses import dataclass
from math import log

FALSE_ALARMS = 1e-3  # The most for each family of tests, however many tests it holds.


@dataclass(frozen=True)
class Finding:
    """An alarm says that the log is wrong. A note says what a log, right as it may be, cannot answer."""

    check: str
    level: str  # "alarm" or "note"
    message: str
    advice: str


@dataclass(frozen=True)
class Check:
    name: str
    findings: tuple[Finding, ...] = ()
    skipped: str | None = None  # Why it was not run.

    @property
    def status(self) -> str:
        levels = {finding.level for finding in self.findings}
        return "not run" if self.skipped else min(levels, default="passed")


def needed(tests: int) -> float:
    """The evidence, as a log of odds, at which one of that many tests may speak."""
    return log(max(tests, 1) / FALSE_ALARMS)
