"""What `evaluate` returns."""

from dataclasses import asdict, astuple

import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError
from replay.estimators.beta import Interval
from replay.estimators.ratios import Metric
from replay.evaluation.estimates import Estimates, PolicyResult
from replay.evaluation.view import describe_evaluation
from replay.render.document import Document
from replay.render.result import Result


class Evaluation(Estimates, Result):
    """Each policy's value, lift and verdict. `result[name]` gives one policy's."""

    def to_dict(self) -> Json:
        return {
            "rows": self.rows,
            "events": self.events,
            "pages": self.pages,
            "skipped": self.tally.skipped.total(),
            "skipped_by_cause": dict(self.tally.skipped),
            "ignored": dict(self.tally.ignored),
            "outcomes": self.tally.outcome_counts,
            "outcome": self.outcome,
            "higher_is_better": self.higher_is_better,
            "logged": asdict(self.logged),
            "logged_metrics": {name: each and asdict(each) for name, each in self.logged_metrics.items()},
            "best": self.best,
            "tied_with_best": self.tied_with_best,
            "expected_of_best": {"lift": self.picked.lift, "relative_lift": self.picked.relative_lift},
            "policies": [policy.to_dict() for policy in self.policies],
            "segments": [segment.to_dict() for segment in self.segments],
            **asdict(self.settings),
            "notes": self.notes,
            "source": dict(self.source),
        }

    def to_frame(self, segments: bool = False) -> pl.DataFrame:
        """A row for each policy; with `segments`, for each policy in each segment."""
        if not segments:
            return pl.DataFrame([_row(policy) for policy in self.policies], infer_schema_length=None)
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


def _row(policy: PolicyResult) -> Json:
    return {
        **{"policy": policy.name, "value": policy.value, "low": policy.low, "high": policy.high},
        **{"lift": policy.lift.value, "lift_low": policy.lift.low, "lift_high": policy.lift.high},
        **{"verdict": policy.verdict, "ess": policy.ess, "mean_weight": policy.mean_weight},
        **policy.estimates,
        **_limits("relative_lift", policy.relative_lift),
        **{column: figure for name, each in policy.metrics.items() for column, figure in _metric(name, each).items()},
        **{f"guardrail:{each.rule}": each.holds for each in policy.guardrails},
    }


def _metric(name: str, found: Metric | None) -> Json:
    value, lift, relative = (found.interval, found.lift, found.relative_lift) if found else (None, None, None)
    return _limits(f"{name}:value", value) | _limits(f"{name}:lift", lift) | _limits(f"{name}:relative_lift", relative)


def _limits(name: str, interval: Interval | None) -> Json:
    return dict(zip((name, f"{name}_low", f"{name}_high"), astuple(interval) if interval else [None] * 3, strict=True))
