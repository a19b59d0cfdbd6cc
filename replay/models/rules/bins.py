"""Columns as a few bins each, so that one histogram weighs every split of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from replay.arrays import Flags, Floats, Ints
from replay.logs.cells.ids import index_in
from replay.models.columns import commonest
from replay.models.rules.conditions import BLANK, is_blank

BINS = 64
OTHER, MISSING = BINS - 2, BINS - 1  # The first is for the labels that are too rare to have a bin.
FEWEST_ROWS = 5  # A label on fewer rows could point to somebody.


@dataclass(frozen=True)
class Binned:
    columns: list[pl.Series]
    labels: list[list[str] | None]  # By bin. None for a column of numbers.
    codes: Ints  # Rows × columns.

    @classmethod
    def of(cls, columns: list[pl.Series]) -> Binned:
        labels, codes = zip(*map(_binned, columns), strict=True)
        return cls(columns, list(labels), np.column_stack(codes))

    def only(self, places: Ints) -> Binned:
        columns, labels = [self.columns[each] for each in places], [self.labels[each] for each in places]
        return Binned(columns, labels, np.ascontiguousarray(self.codes[:, places]))

    @property
    def is_label(self) -> Flags:
        return np.array([each is not None for each in self.labels])

    def sums(self, rows: Ints, values: Floats) -> Floats:
        """From the values of those rows, rows × quantities, to quantities × columns × bins."""
        width = len(self.columns)
        cells = (self.codes[rows] + BINS * np.arange(width, dtype=np.int32)).ravel()
        starts = np.arange(0, cells.size + 1, width, dtype=np.int32)
        members = sparse.csc_array((np.ones(cells.size), cells, starts), (width * BINS, len(rows)))
        return (members @ values).T.reshape(-1, width, BINS)

    def ranked(self, gains: Floats, weight: Floats) -> Ints:
        """The columns, from the one that alone tells most about the gains."""
        centred = (gains - np.average(gains, axis=0, weights=weight)) * weight[:, None]
        sums = self.sums(np.arange(len(weight)), np.column_stack([centred, weight, np.square(centred).sum(axis=1)]))
        by_chance = sums[-1]  # Without taking it off, a column with more bins would always seem to tell more.
        told = (np.square(sums[:-2]).sum(axis=0) - by_chance) / sums[-2].clip(1e-300)
        return np.argsort(-told.sum(axis=1), kind="stable")


def _binned(values: pl.Series) -> tuple[list[str] | None, Ints]:
    labels, blank = None, is_blank(values)
    if values.dtype == pl.String:
        known = commonest(values.filter(~blank), FEWEST_ROWS).head(OTHER)
        codes = index_in(values, known)
        labels, codes = [*known, *[BLANK] * (BINS - len(known))], np.where(codes < 0, OTHER, codes)
    else:
        numbers = values.to_numpy()
        ordered = np.sort(numbers[~blank])
        edges = np.unique(ordered)
        edges = edges if len(edges) <= OTHER else np.unique(ordered[np.arange(OTHER) * len(ordered) // OTHER])
        codes = edges[1:].searchsorted(numbers, side="right")
    return labels, np.where(blank, MISSING, codes).astype(np.uint8)
