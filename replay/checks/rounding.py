"""Probabilities that were written with few decimals, and how far off that may leave the weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints
from replay.checks.axis import Axis
from replay.checks.table import Crosstab, Weighting

DECIMALS = 5  # More than these are as good as exact.
VALUES = 2048  # The errors of more different numbers than these cancel out.
FEW_VALUES = 8


def is_whole(numbers: Floats) -> Flags:
    """To within what a 32-bit float keeps."""
    return np.abs(numbers - np.rint(numbers)) <= 2e-7 * numbers


def by_written_value(values: Floats) -> tuple[Axis, Ints] | None:
    """A part for each number, unless some have many decimals. A glance at the first rows spares most logs the work."""
    if not is_whole(values[:64] * 10**DECIMALS).all():
        return None
    if values[0] == values[-1] and values.min() == values.max():
        return Axis.of(pl.Series(values[:1].round(DECIMALS)), VALUES)[0], np.broadcast_to(np.intp(0), len(values))
    digits = (values * 10**DECIMALS + 0.5).astype(np.intp)
    examples = np.full(10**DECIMALS + 1, -1.0)
    examples[digits] = values
    seen = np.flatnonzero(examples >= 0)
    if not is_whole(examples[seen] * 10**DECIMALS).all():
        return None
    axis, parts = Axis.of(pl.Series(seen / 10**DECIMALS), VALUES)
    places = np.empty(len(examples), np.intp)
    places[seen] = parts
    return axis, places.take(digits)


@dataclass(frozen=True, eq=False)
class Written:
    """Weights by the number that a column of probabilities holds. There is no table once it has shown many decimals."""

    table: Crosstab | None = None

    def __add__(self, other: Written) -> Written:
        return Written(self.table + other.table if self.table and other.table else None)

    @cached_property
    def values(self) -> Floats:
        return self.table.parts.starts if self.table and not self.table.parts.shift else np.zeros(0)

    @cached_property
    def errors(self) -> Floats:
        """The most by which each value is off. Shares that people choose, such as 1/4 and 0.85, pass for exact."""
        values = self.values
        decimals = next((count for count in range(2, DECIMALS + 1) if is_whole(values * 10**count).all()), None)
        chosen = is_whole(values * 20) | is_whole(1 / values.clip(1e-9))
        if decimals is None or chosen.all():
            return np.zeros(len(values))
        return 0.5 * 10.0**-decimals * (~chosen if len(values) <= FEW_VALUES else values > 0)

    @property
    def error(self) -> float:
        return float(self.errors.max(initial=0.0))

    def effects(self, name: Weighting | str) -> tuple[Floats, Floats]:
        """How far each value's error could move a policy's mean weight, as a share, and its estimate."""
        if not self.table or not self.error or not (sums := self.table.by_part(name)).total.any():
            return np.zeros(0), np.zeros(0)
        shares = self.errors / self.values.clip(1e-9) / sums.total.sum()
        return shares * sums.total, shares * (sums.first - sums.total * sums.first.sum() / sums.total.sum())
