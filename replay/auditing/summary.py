"""What an audit found."""

from dataclasses import dataclass

import polars as pl

from replay.checks.findings import Finding
from replay.estimators.dominance import WeightHistogram
from replay.logs.tally import Tally
from replay.render.document import Table


@dataclass(frozen=True)
class Check:
    name: str
    findings: tuple[Finding, ...] = ()
    skipped: str | None = None  # Why it was not run.

    @property
    def status(self) -> str:
        levels = {finding.level for finding in self.findings}
        return "not run" if self.skipped else min(levels, default="passed")


@dataclass(frozen=True, eq=False, repr=False)
class AuditSummary:
    """In its tables, `mean_weight` is how often actions were shown, as a multiple of what the propensities claim."""

    checks: tuple[Check, ...]
    source: list[tuple[str, str]]
    tally: Tally
    events: float
    outcome: str
    higher_is_better: bool
    mean_outcome: float
    estimated: bool  # The propensities come from a model.
    smallest_propensity: float | None  # None unless the log has a column of them.
    mean_weight: float  # This and the next two are a uniform policy's.
    ess: float
    histogram: WeightHistogram
    actions: pl.DataFrame  # The most shown first.
    stretches: pl.DataFrame
    segments: pl.DataFrame
    columns: Table  # How each was read.

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def findings(self) -> list[Finding]:
        """Alarms, then notes."""
        return sorted((each for check in self.checks for each in check.findings), key=lambda each: each.level)

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "alarm"]

    @property
    def sound(self) -> bool:
        """No check that was run raised an alarm."""
        return not self.alarms
