"""A classification table as a bandit: the action is a guess at the label, and a wrong guess loses 1."""

from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError, listed
from replay.learners import Monster
from replay.logs.cells.ids import index_in, sorted_ids
from replay.logs.formats import Data, open_sources
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.logs.roles import Roles, match_columns
from replay.simulation.environment import Draw, Environment

MOST_VALUES = 20_000_000
MOST_LABELS = 1000


class Classification(Environment):
    """Rows are drawn with replacement, from as many of the table's first rows as hold 20 million values.

    `data` is anything that `scan` reads. The context is every column but the `label`, unless it is named.
    """

    name: ClassVar = "classification"

    def __init__(self, data: Data, label: str | None = None, context: str | list[str] | None = None) -> None:
        table = Log(tuple(open_sources(data, None)), Roles())
        if label is None and not (label := next((n for n in table.columns if n.lower() in _LABELS), None)):
            raise ReplayError(f"Name the column of labels with --label. The columns are {listed(table.columns, 30)}.")
        label = table.column(label)
        named = match_columns(context, table.columns) if context else table.columns
        columns = [name for name in named if name and name != label]
        if not columns:
            raise ReplayError(f"{table.name} needs a column besides {label!r}, from which to guess it.")
        needs = Needs.of(columns) | Needs.of([label], Kind.ID)
        batches = list(table.between(0, MOST_VALUES // len(columns)).map(lambda batch: batch, needs))
        if not batches:
            raise ReplayError(f"{table.name} has no rows. Check that it is the right file.")
        rows = batches[0].concat(batches)
        self._contexts, self._ids = rows.table(columns), sorted_ids(rows.column(label, Kind.ID))
        self._labels = index_in(rows.column(label, Kind.ID), self._ids)
        if not 2 <= len(self._ids) <= MOST_LABELS:
            raise ReplayError(f"{label!r} holds {len(self._ids):,} labels, not 2 to {MOST_LABELS:,}. Check --label.")

    @property
    def ids(self) -> pl.Series:
        return self._ids

    def draw(self, rounds: Ints, horizon: int, rng: np.random.Generator) -> Draw:
        rows = rng.integers(len(self._labels), size=len(rounds))
        losses = 1.0 * (self._labels[rows, None] != np.arange(len(self._ids)))
        return Draw(self._contexts[rows], losses, losses)

    def panel(self) -> dict[str, object]:
        """Classifiers of the action, which Monster with no searches refits whenever the rounds double."""
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(max_depth=8, min_samples_leaf=2)
        return {"logistic": Monster(searches=0), "tree": Monster(tree, searches=0), "uniform": "uniform"}


class Digits(Classification):
    """The 1,797 handwritten digits that come with scikit-learn."""

    name: ClassVar = "digits"

    def __init__(self) -> None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        super().__init__(pl.DataFrame(digits.data, digits.feature_names).with_columns(label=digits.target))


_LABELS = ("label", "target", "class")
