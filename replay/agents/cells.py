"""The contexts that S-EXP3 tells apart: one cell for each combination of labels and binned numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.values import as_ids, as_numbers, index_in

MOST_CELLS = 100_000
FEW_VALUES = 24  # A numeric column with no more than this is not binned.


@dataclass(eq=False)
class Cells:
    columns: tuple[str, ...]
    edges: dict[str, Floats]  # Of the columns that are binned.
    keys: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))  # A place is a cell's number.

    @classmethod
    def fit(cls, sample: Contexts, columns: Sequence[str], bins: int) -> Cells:
        weight = sample.frame["weight"].to_numpy() if "weight" in sample.frame else np.ones(len(sample))
        edges = {}
        for name in columns:
            column = sample.column(name)
            if column.dtype.is_nested():
                raise ReplayError(f"s-exp3 needs single values, but {name!r} holds {column.dtype}. Use exp4.")
            if (column.dtype.is_numeric() or column.dtype.is_temporal()) and column.n_unique() > FEW_VALUES:
                values = _numbers(column)
                known = ~np.isnan(values)
                levels = np.arange(1, bins) / bins
                edges[name] = np.quantile(values[known], levels, weights=weight[known], method="inverted_cdf")
        return cls(tuple(columns), edges)

    def found_in(self, contexts: Contexts) -> pl.Series:
        return self._keys_of(contexts).unique(maintain_order=True)

    def add(self, keys: pl.Series) -> None:
        self.keys = extended(self.keys, keys)
        if len(self.keys) > MOST_CELLS:
            raise ReplayError(
                f"The columns {listed(self.columns)} make more than {MOST_CELLS:,} different contexts, which is the"
                " limit of s-exp3: it learns each apart from the rest. Name fewer in --context, or use exp4."
            )

    def numbers(self, contexts: Contexts) -> Ints:
        """Each row's cell. Those that were never added share the number after the last."""
        found = index_in(self._keys_of(contexts), self.keys)
        return np.where(found < 0, len(self.keys), found)

    def _keys_of(self, contexts: Contexts) -> pl.Series:
        labels = (self._labels(contexts, name).fill_null("") for name in self.columns)
        return contexts.remembered(self, lambda: reduce(lambda key, label: key + "\x1f" + label, labels))

    def _labels(self, contexts: Contexts, name: str) -> pl.Series:
        if name not in self.edges:
            return as_ids(contexts.column(name))
        values = _numbers(contexts.column(name))
        return pl.Series(np.where(np.isnan(values), -1, np.searchsorted(self.edges[name], values))).cast(pl.String)


def extended(known: pl.Series, found: pl.Series) -> pl.Series:
    """The known texts in their places, and after them those that are new."""
    is_new = index_in(found, known) < 0
    return pl.concat([known, found.filter(is_new)], rechunk=True) if is_new.any() else known


def _numbers(column: pl.Series) -> Floats:
    return as_numbers(column.to_physical() if column.dtype.is_temporal() else column).to_numpy()
