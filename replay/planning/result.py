"""What `plan` returns."""

from dataclasses import asdict

import polars as pl

from replay.arrays import Json
from replay.estimators.planning import POWER
from replay.planning.figures import Option, Planned
from replay.planning.view import describe_plan
from replay.render.document import Document
from replay.render.result import Result


class Plan(Planned, Result):
    """The rows, days and cost of each share of exploration, in `options`, and the size of an `ab_test`."""

    def to_dict(self) -> Json:
        document = self.document()
        return {
            "answer": document.headline,
            "options": [_entry(option) for option in self.options],
            "suggested": self.suggested and self.suggested.explore,
            "ab_test": asdict(self.ab_test),
            "reason": self.reason,
            "policy": self.policy,
            "lift": self.lift,
            "absolute_lift": self.absolute_lift,
            "confidence": self.confidence,
            "power": POWER,
            "rows_per_day": self.rows_per_day,
            "outcome": self.outcome,
            "higher_is_better": self.higher_is_better,
            "logged": self.logged,
            "moved": self.moved,
            "fields": self.fields,
            "command": self.command,
            "notes": self.notes,
            "source": dict(self.source),
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each share of exploration."""
        rows = [
            (each.explore, each.rows, each.days, *vars(each.cost).values(), *vars(each.cost_share).values())
            for each in self.options
        ]
        costs = [f"{name}{end}" for name in ("cost", "cost_share") for end in ("", "_low", "_high")]
        schema = {"explore": float, "rows": int, "days": float} | dict.fromkeys(costs, float)
        return pl.DataFrame(rows, schema, orient="row")

    def document(self) -> Document:
        return describe_plan(self)


def _entry(option: Option) -> Json:
    total = option.total_cost and asdict(option.total_cost)
    cost = asdict(option.cost) | {"share": asdict(option.cost_share), "total": total}
    return {"explore": option.explore, "rows": option.rows, "days": option.days, "cost": cost}
