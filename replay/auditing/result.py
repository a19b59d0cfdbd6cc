"""What `audit` returns."""

from dataclasses import asdict

import polars as pl

from replay.arrays import Json
from replay.auditing.summary import AuditSummary
from replay.auditing.view import describe_audit
from replay.render.document import Document
from replay.render.result import Result

MOST_ACTIONS = 1000  # In `to_dict`.


class Audit(AuditSummary, Result):
    """Whether a log can be trusted, and what it can answer."""

    def to_dict(self) -> Json:
        figures = ("events", "outcome", "higher_is_better", "mean_outcome", "smallest_propensity", "mean_weight", "ess")
        return {
            "rows": self.rows,
            "skipped": self.tally.skipped.total(),
            "sound": self.sound,
            "estimated_propensities": self.estimated,
            "findings": [asdict(finding) for finding in self.findings],
            "checks": [{"name": each.name, "status": each.status, "reason": each.skipped} for each in self.checks],
            "source": dict(self.source),
            "columns": {name: spelling for name, spelling in self.columns.rows},  # noqa: C416
            "skipped_by_cause": dict(self.tally.skipped),
            "not_events": dict(self.tally.ignored),
            "outcomes": self.tally.outcome_counts,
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
        return describe_audit(self)
