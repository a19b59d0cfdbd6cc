"""The figures behind the findings, by action, stretch and segment."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from replay.auditing.subject import Subject
from replay.checks.table import Weighting

FIGURES = {"mean_weight": pl.Float64, "ess": pl.Float64}


def by_action(subject: Subject) -> pl.DataFrame:
    table = subject.inspected.actions
    impressions, traffic, due = subject.inspected.impressions(table), table[Weighting.LOGGED].total, subject.due
    columns = {
        "action": subject.ids,
        "rows": subject.shown.astype(np.int64),
        "share": subject.by_id(traffic) / traffic.sum(),
        "mean_weight": np.where(due > 0, subject.by_id(impressions.ratio), np.nan),
        "ess": subject.by_id(impressions.effective_rows),
    }
    return pl.DataFrame(columns).fill_nan(None).sort("rows", descending=True, maintain_order=True)


def by_stretch(subject: Subject) -> pl.DataFrame:
    rows = [
        (
            *subject.stretches.rows(range(index, index + 1)),
            subject.outcome(logged.mean),
            logged.variance**0.5,
            subject.survey.weights_along[index].total / logged.total,
            subject.survey.weights_along[index].effective_rows,
        )
        for index, logged in sorted(subject.survey.logged_along.items())
    ]
    schema = {"first_row": pl.Int64, "last_row": pl.Int64, "mean_outcome": pl.Float64, "standard_error": pl.Float64}
    return pl.DataFrame(rows, schema | FIGURES, orient="row")


def by_segment(subject: Subject, columns: Iterable[str]) -> pl.DataFrame:
    inspected, rows = subject.inspected, []
    for column in columns:
        table = inspected.inspection.columns[column]
        pooled = inspected.impressions(table).pooled()
        due = pooled.events[:, 0] * (1 if subject.log.roles.candidates else len(subject.ids))
        means = np.where(due > 0, pooled.weight[:, 0] / due.clip(1e-300), np.nan)
        assert table.parts.labels is not None
        counts = table.by_part(Weighting.ROWS).total.astype(np.int64)
        figures = zip(table.parts.labels, counts, means, pooled.effective_rows[:, 0], strict=True)
        rows += [(column, *each) for each in figures]
    frame = pl.DataFrame(rows, {"column": pl.String, "segment": pl.String, "rows": pl.Int64} | FIGURES, orient="row")
    numbers = pl.col("segment").cast(pl.Float64, strict=False)
    return frame.fill_nan(None).sort("column", numbers, "segment", nulls_last=True)
