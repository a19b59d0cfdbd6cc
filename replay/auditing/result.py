"""What an audit found."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from replay.checks.findings import Finding
from replay.estimators.dominance import WeightHistogram
from replay.logs.tally import Tally
from replay.report.document import Document
from replay.report.result import Result

MOST_ACTIONS = 1000  # In `to_dict`.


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
class Audit(Result):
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

    def to_dict(self) -> dict[str, Any]:
        figures = ("events", "outcome", "higher_is_better", "mean_outcome", "smallest_propensity", "mean_weight", "ess")
        return {
            "rows": self.rows,
            "skipped": self.tally.skipped.total(),
            "sound": self.sound,
            "estimated_propensities": self.estimated,
            "findings": [asdict(finding) for finding in self.findings],
            "checks": [{"name": each.name, "status": each.status, "reason": each.skipped} for each in self.checks],
            "source": dict(self.source),
            "skipped_by_cause": dict(self.tally.skipped),
            "not_events": dict(self.tally.ignored),
            **{name: getattr(self, name) for name in figures},
            "action_count": self.actions.height,
            "actions": self.actions.head(MOST_ACTIONS).to_dicts(),
            "stretches": self.stretches.to_dicts(),
            "segments": self.segments.to_dicts(),
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each finding."""
        columns = dict.fromkeys(("check", "level", "message", "advice"), pl.String)
        return pl.DataFrame([asdict(finding) for finding in self.findings], schema=columns)

    def document(self) -> Document:
        from replay.report.views.audit import describe_audit

        return describe_audit(self)
