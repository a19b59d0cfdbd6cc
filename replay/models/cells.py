"""The contexts that S-EXP3 tells apart: one cell for each combination of labels and binned numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids, extended, index_in
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.times import to_time
from replay.logs.log import Log
from replay.logs.needs import Needs, Reading

MOST_CELLS = 100_000
FEW_VALUES = 24  # A numeric column with no more than this is not binned.


@dataclass(frozen=True, eq=False)
class Cells:
    columns: dict[str, Reading]
    times: list[str]
    numeric: list[str]
    edges: dict[str, Floats]  # Of the columns that are binned.
    keys: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))  # A place is a cell's number.

    @classmethod
    def fit(cls, sample: Contexts, columns: Mapping[str, Reading], bins: int) -> Cells:
        weight = sample.frame["weight"].to_numpy() if "weight" in sample.frame else np.ones(len(sample))
        times = [name for name, kind in columns.items() if sample.column(name, kind).dtype == pl.Datetime]
        numeric = [name for name, kind in columns.items() if sample.column(name, kind).dtype.is_numeric()]
        edges = {}
        for name, kind in columns.items():
            column = sample.column(name, kind)
            if column.dtype.is_nested():
                raise ReplayError(f"s-exp3 needs single values, but {name!r} holds {column.dtype}. Use exp4.")
            if name in times + numeric and column.n_unique() > FEW_VALUES:
                values = _numbers(column, name in times).to_numpy()
                known = ~np.isnan(values)
                levels = np.arange(1, bins) / bins
                edges[name] = np.quantile(values[known], levels, weights=weight[known], method="inverted_cdf")
        return cls(dict(columns), times, numeric, edges)

    @property
    def needs(self) -> Needs:
        return Needs(frozenset(self.columns.items()))

    def found_in(self, contexts: Contexts) -> pl.Series:
        return self._keys_of(contexts).unique(maintain_order=True)

    def with_keys(self, found: pl.Series) -> Cells:
        keys = extended(self.keys, found)
        if len(keys) > MOST_CELLS:
            raise ReplayError(
                f"The columns {listed(self.columns)} make more than {MOST_CELLS:,} different contexts, which is the"
                " limit of s-exp3: it learns each apart from the rest. Name fewer in --context, or use exp4."
            )
        return self if keys is self.keys else replace(self, keys=keys)

    def with_those_of(self, log: Log) -> Cells:
        return reduce(Cells.with_keys, log.map(self.found_in, self.needs), self)

    def numbers(self, contexts: Contexts) -> Ints:
        """Each row's cell. Those that were never added share the number after the last."""
        found = index_in(self._keys_of(contexts), self.keys)
        return np.where(found < 0, len(self.keys), found)

    def _keys_of(self, contexts: Contexts) -> pl.Series:
        labels = (self._labels(contexts, name).fill_null("") for name in self.columns)
        return contexts.remembered(self, lambda: reduce(lambda key, label: key + "\x1f" + label, labels))

    def _labels(self, contexts: Contexts, name: str) -> pl.Series:
        column = contexts.column(name, self.columns[name])
        if name not in self.times + self.numeric:
            return as_ids(column)
        numbers = _numbers(column, name in self.times)
        if name not in self.edges:
            whole = numbers == numbers.round()  # A fraction is the same in single and in double precision.
            return as_ids(numbers.zip_with(whole.fill_null(True), numbers.cast(pl.Float32).cast(pl.Float64)))
        values = numbers.to_numpy()
        return pl.Series(np.where(np.isnan(values), -1, np.searchsorted(self.edges[name], values))).cast(pl.String)


def _numbers(column: pl.Series, is_time: bool) -> pl.Series:
    column = to_time(column) if is_time else column
    return as_numbers(column.to_physical() if column.dtype.is_temporal() else column)
