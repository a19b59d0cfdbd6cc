"""What `evaluate` returns. Every figure is in the outcome's own unit and sign."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from replay.errors import ReplayError, suggestion
from replay.estimators.beta import Interval
from replay.estimators.dominance import WeightHistogram
from replay.estimators.verdict import Judgement
from replay.evaluation.traffic import Move
from replay.logs.tally import Tally
from replay.report.document import Document
from replay.report.result import Result
from replay.report.views.evaluation import describe_evaluation


@dataclass(frozen=True, kw_only=True)
class PolicyResult(Judgement):
    name: str
    assumes: str | None = None  # Beside a verdict of better: what no log can show.
    traffic: list[Move] = field(default_factory=list)  # The largest changes, where its probabilities are known.
    histogram: WeightHistogram | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name} | {key: value for key, value in asdict(self).items() if key != "histogram"}


@dataclass(frozen=True)
class SegmentResult:
    """The rows with one value of the `by` column; None where it is empty."""

    segment: str | None
    rows: int
    logged: Interval
    policies: list[PolicyResult]

    def to_dict(self) -> dict[str, Any]:
        policies = [policy.to_dict() for policy in self.policies]
        return {"segment": self.segment, "rows": self.rows, "logged": asdict(self.logged), "policies": policies}


@dataclass(frozen=True)
class Settings:
    """How the log was evaluated."""

    confidence: float
    interval: str
    baseline_policy: str | None
    by: str | None
    cluster: str | None
    reward_model: str | None
    propensities: str  # "logged", "uniform" or "estimated"


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """Each policy's value, lift and verdict. `result[name]` gives one policy's."""

    tally: Tally
    events: float
    outcome: str
    higher_is_better: bool
    is_rate: bool  # Every outcome is 0 or 1.
    logged: Interval
    policies: list[PolicyResult]
    segments: list[SegmentResult]
    settings: Settings
    notes: list[str]
    source: list[tuple[str, str]]

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def better(self) -> list[PolicyResult]:
        """The policies that were shown to be better, the best first."""
        winners = (policy for policy in self.policies if policy.verdict == "better")
        return sorted(winners, key=lambda policy: policy.value, reverse=self.higher_is_better)

    @property
    def any_better(self) -> bool:
        return bool(self.better)

    def __getitem__(self, name: str) -> PolicyResult:
        policies = {policy.name: policy for policy in self.policies}
        if name not in policies:
            raise ReplayError(f"No policy named {name!r} was evaluated. {suggestion(str(name), policies)}")
        return policies[name]

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "events": self.events,
            "skipped": self.tally.skipped.total(),
            "skipped_by_cause": dict(self.tally.skipped),
            "ignored": dict(self.tally.ignored),
            "outcome": self.outcome,
            "higher_is_better": self.higher_is_better,
            "logged": asdict(self.logged),
            "policies": [policy.to_dict() for policy in self.policies],
            "segments": [segment.to_dict() for segment in self.segments],
            **asdict(self.settings),
            "notes": self.notes,
            "source": dict(self.source),
        }

    def to_frame(self, segments: bool = False) -> pl.DataFrame:
        """A row for each policy; with `segments`, for each policy in each segment."""
        if not segments:
            return pl.DataFrame([_row(policy) for policy in self.policies])
        if not self.segments:
            raise ReplayError("This result has no segments. Evaluate with by=COLUMN.")
        rows = [
            {"segment": part.segment, "rows": part.rows, "logged": part.logged.value} | _row(policy)
            for part in self.segments
            for policy in part.policies
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def document(self) -> Document:
        return describe_evaluation(self)


def _row(policy: PolicyResult) -> dict[str, Any]:
    return {
        **{"policy": policy.name, "value": policy.value, "low": policy.low, "high": policy.high},
        **{"lift": policy.lift.value, "lift_low": policy.lift.low, "lift_high": policy.lift.high},
        **{"verdict": policy.verdict, "ess": policy.ess, "mean_weight": policy.mean_weight},
        **policy.estimates,
    }
