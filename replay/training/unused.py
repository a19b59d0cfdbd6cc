"""The context columns that training could make no use of, and why."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from replay.logs.batch import Batch
from replay.logs.needs import Needs

RECURRING = 0.01  # Of the rows. A label is learned from only if it comes again.
AS_IDS = (
    "its values hardly ever come twice, so they are taken for ids. If they are amounts, dates or lists, write"
    " them in one way throughout: print the log to see how each column is read"
)


def unused_columns(context: Iterable[str], needs: Needs, sample: Batch, learner: str) -> dict[str, str]:
    found, kinds, read = {}, dict(needs.inputs), set(needs.names)
    for name in context:
        if name in kinds:
            found[name] = _why_useless(sample.column(name, kinds[name]))
        elif name not in read:
            found[name] = "no expert reads it" if learner in ("exp4", "exp3-experts") else f"{learner} reads no context"
    return {name: why for name, why in found.items() if why}


def _why_useless(values: pl.Series) -> str:
    if values.dtype.is_float():
        first = values[:100].to_numpy()  # Most show at once that they vary.
        if first.min(initial=np.inf) < first.max(initial=-np.inf):
            return ""
        values = values.fill_nan(None)
    if values.dtype == pl.List:
        entries = values.explode().drop_nulls()
        return "it is always empty" if entries.is_empty() else AS_IDS * _are_ids(entries)
    if values.null_count() == len(values):
        return "it is always empty"
    return "it has the same value in every row" if values.n_unique() == 1 else AS_IDS * _are_ids(values.drop_nulls())


def _are_ids(values: pl.Series) -> bool:
    return values.dtype == pl.String and values.is_duplicated().sum() < RECURRING * len(values)
