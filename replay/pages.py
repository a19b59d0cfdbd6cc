"""Consecutive rows as the slots of pages, and sums and products over those."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from replay.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Pages:
    depths: Ints  # For each row, how many slots of its page stand above it.

    @classmethod
    def of(cls, lengths: Ints) -> Pages:
        return cls(np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths))

    @classmethod
    def starting(cls, is_top: Flags) -> Pages:
        rows = np.arange(len(is_top))
        return cls(rows - np.maximum.accumulate(rows * is_top))

    @cached_property
    def bounds(self) -> Ints:
        """Where each page starts, and where the last one ends."""
        return np.append(np.flatnonzero(self.depths == 0), len(self.depths))

    @cached_property
    def tops(self) -> Ints:
        """The first row of each row's page."""
        return np.arange(len(self.depths)) - self.depths

    @cached_property
    def lengths(self) -> Ints:
        """That of each row's page."""
        return self._on_each(self._sizes)

    def sum(self, values: Floats | Flags) -> Floats:
        """Over each row's page."""
        return self._on_each(np.add.reduceat(values, self.bounds[:-1], dtype=float))

    def product(self, values: Floats) -> Floats:
        return self._on_each(np.multiply.reduceat(values, self.bounds[:-1]))

    def any(self, flags: Flags) -> Flags:
        return self.sum(flags) > 0

    def running_product(self, values: Floats) -> Floats:
        """From the top of the page down to each row."""
        products = values.astype(float)
        for rows in self._levels:
            products[rows] *= products[rows - 1]
        return products

    def above(self, values: Floats, at_top: float = 1.0) -> Floats:
        """That of the slot just above."""
        return np.where(self.depths > 0, np.roll(values, 1), at_top)

    def pairs(self) -> Iterator[tuple[Ints, Ints]]:
        """Every row with every row above it, a distance at a time."""
        for distance in range(1, len(self._levels) + 1):
            lower = np.flatnonzero(self.depths >= distance)
            yield lower, lower - distance

    @cached_property
    def _sizes(self) -> Ints:
        return np.diff(self.bounds)

    @cached_property
    def _levels(self) -> list[Ints]:
        """The rows at each depth below the top."""
        return [self.bounds[:-1][self._sizes > depth] + depth for depth in range(1, self._sizes.max(initial=1))]

    def _on_each[Values: np.ndarray](self, by_page: Values) -> Values:
        return by_page.repeat(self._sizes)  # type: ignore[return-value]
