"""What `explain` returns."""

from dataclasses import asdict

import polars as pl

from replay.arrays import Json
from replay.explaining.findings import POLICY, RULES, Explained
from replay.explaining.view import describe_explanation
from replay.render.document import Document
from replay.render.result import Result
from replay.training.trained import Trained


class Explanation[Made: Trained](Explained[Made], Result):
    """The `rules`, each column's `importance`, the share of the lift `kept`, and the rules' `sql` and `policy`."""

    def to_dict(self) -> Json:
        judged = self.evaluation
        return {
            "answer": self.document().headline,
            "rules": [asdict(rule) for rule in self.rules],
            "importance": self.importance,
            "changed": {each.column: each.changed for each in self.columns},
            "kept": self.kept,
            "sql": self.sql,
            "rows": judged.rows,
            "outcome": judged.outcome,
            "higher_is_better": judged.higher_is_better,
            "logged": asdict(judged.logged),
            "policies": [judged[name].to_dict() for name in (RULES, POLICY)],
            "gap": asdict(self.gap),
            "left_out": self.left_out,
            "is_flattering": self.is_flattering,
            "notes": self.notes,
            "source": dict(self.source),
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each rule."""
        rows = [
            (each.when, each.action, each.share, each.rows, each.value, each.logged, *lift, each.verdict)
            for each in self.rules
            for lift in [vars(each.lift).values() if each.lift else [None] * 3]
        ]
        figures = dict.fromkeys(["value", "logged", "lift", "lift_low", "lift_high"], float)
        schema = {"when": str, "action": str, "share": float, "rows": int} | figures | {"verdict": str}
        return pl.DataFrame(rows, schema, orient="row")

    def document(self) -> Document:
        return describe_explanation(self)
