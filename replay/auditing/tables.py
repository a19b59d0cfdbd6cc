"""The figures behind the findings, by action, stretch and segment."""

from __future__ import annotations

import numpy as np
import polars as pl

from replay.auditing.showings import Showings
from replay.auditing.subject import Subject

FIGURES = {"mean_weight": pl.Float64, "ess": pl.Float64}


def by_action(subject: Subject) -> pl.DataFrame:
    survey = subject.survey
    columns = {
        "action": subject.menu.ids,
        "rows": survey.shown,
        "share": survey.traffic / survey.traffic.sum(),
        "mean_weight": np.where(survey.actions.due > 0, survey.actions.ratio, np.nan),
        "ess": survey.actions.effective_rows,
    }
    return pl.DataFrame(columns).fill_nan(None).sort("rows", descending=True, maintain_order=True)


def by_stretch(subject: Subject) -> pl.DataFrame:
    rows = [
        (
            *subject.stretches.rows(range(index, index + 1)),
            subject.outcome(outcomes.mean),
            outcomes.variance**0.5,
            *_figures(subject.survey.along[index]),
        )
        for index, outcomes in sorted(subject.survey.outcomes.items())
    ]
    schema = {"first_row": pl.Int64, "last_row": pl.Int64, "mean_outcome": pl.Float64, "standard_error": pl.Float64}
    return pl.DataFrame(rows, schema | FIGURES, orient="row")


def by_segment(subject: Subject) -> pl.DataFrame:
    rows = [
        (column, label, int(showings.rows.sum()), *_figures(showings))
        for column, segments in subject.survey.segments.items()
        for label, showings in segments.items()
    ]
    frame = pl.DataFrame(rows, {"column": pl.String, "segment": pl.String, "rows": pl.Int64} | FIGURES, orient="row")
    return frame.sort("column", pl.col("segment").cast(pl.Float64, strict=False), "segment", nulls_last=True)


def _figures(showings: Showings) -> tuple[float | None, float]:
    return showings.mean if showings.rows.any() else None, float(showings.pooled().effective_rows[0])
