"""Probabilities that were written with few decimals, and how far off that may leave the weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from replay.arrays import Flags, Floats
from replay.checks.table import Table, Weighting

DECIMALS = 5  # More than these are as good as exact.
VALUES = 2048  # The errors of more different numbers than these cancel out.
FEW_VALUES = 8


def is_whole(numbers: Floats) -> Flags:
    """To within what a 32-bit float keeps."""
    return np.abs(numbers - np.rint(numbers)) <= 2e-7 * numbers


def may_be_rounded(values: Floats) -> bool:
    """A glance at the first rows, which spares most logs the rest of the work."""
    return bool(is_whole(values[:64] * 10**DECIMALS).all())


@dataclass(frozen=True, eq=False)
class Written:
    """Weights by the number that a column of probabilities holds. There is no table once it has shown many decimals."""

    table: Table | None = None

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
