"""One pass over the whole log: each rule's share of the traffic, and how the log writes the labels that rules name."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_text
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.models.rules.conditions import BLANK, OneOf
from replay.models.rules.sql import Cell, Written
from replay.models.rules.tree import RuleTree


@dataclass(frozen=True)
class Reach:
    shares: Floats
    written: Written  # We read " a" as "a", and "True" as "true", and a database does not.

    @classmethod
    def of(cls, log: Log, tree: RuleTree) -> Reach:
        named: dict[str, set[str]] = defaultdict(set)
        for each in (each for route in tree.routes for each, _ in route if isinstance(each, OneOf)):
            named[each.column].update(each.labels)

        def survey(batch: Batch) -> tuple[Floats, list[tuple[str, str, Cell]]]:
            cells, tested = [], tree.tested(batch)
            for name, labels in named.items():
                pairs = pl.DataFrame({"label": tested[name], "cell": _as_cells(batch.column(name, Kind.STORED))})
                pairs = pairs.filter(pl.col("label").is_in(labels)).drop_nulls().unique()
                cells += [
                    (name, label, cell) for label, cell in pairs.rows() if label != BLANK or isinstance(cell, str)
                ]
            return np.bincount(tree.leaves(batch), batch.events, len(tree.routes)).astype(float), cells

        events, written = np.zeros(len(tree.routes)), defaultdict[tuple[str, str], set[Cell]](set)
        needs = Needs(tree.needs.columns) | Needs.of(named, Kind.STORED)
        for more, cells in log.without_propensities.map(survey, needs):
            events += more
            for name, label, cell in cells:
                written[name, label].add(cell)
        return cls(events / events.sum(), dict(written))


def _as_cells(raw: pl.Series) -> pl.Series:
    """Databases write fractions as text in different ways, so those are compared as numbers."""
    if not raw.dtype.is_float() and not raw.dtype.is_decimal():
        return as_text(raw)
    numbers = raw.cast(pl.Float64)
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()
