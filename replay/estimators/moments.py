"""Sums of weighted rewards, which add up across batches.

Rewards are summed as distances x from a pivot, the batch's commonest value. That keeps a large constant offset
from costing precision, and lets every term in x skip the rows at the pivot, which in a click log are nearly all.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from replay.arrays import Floats, Ints

BLOCK = 8192


def dot(a: Floats, b: Floats) -> float:
    """A dot product in blocks too short for BLAS to start threads, which would spin on the reader's cores."""
    whole = len(a) - len(a) % BLOCK
    blocks = np.vecdot(a[:whole].reshape(-1, BLOCK), b[:whole].reshape(-1, BLOCK)).sum() if whole else 0.0
    return float(blocks + a[whole:] @ b[whole:])


def _probe(values: Floats) -> Floats:
    return values[:: len(values) // 32 + 1]


def pivot_of(values: Floats) -> float:
    """The median of a few, which is the commonest value if most rows share one."""
    probe = np.sort(_probe(values))
    return float(probe[len(probe) // 2])


def outermost(values: Floats) -> tuple[float, ...]:
    if len(values) <= 4:
        return tuple(sorted(values.tolist()))
    low, high = int(values.argmin()), int(values.argmax())
    second_low = min(values[:low].min(initial=np.inf), values[low + 1 :].min(initial=np.inf))
    second_high = max(values[:high].max(initial=-np.inf), values[high + 1 :].max(initial=-np.inf))
    return float(values[low]), float(second_low), float(second_high), float(values[high])


@dataclass(frozen=True)
class Rewards:
    """One batch's rewards, prepared once for all policies."""

    values: Floats
    events: Floats | None
    pivot: float
    away: Ints | slice  # the rows that may differ from the pivot
    distance: Floats  # x, on those rows
    lowest: float
    highest: float

    @classmethod
    def of(cls, values: Floats, events: Floats | None = None) -> Rewards:
        pivot = pivot_of(values)
        away = np.flatnonzero(values != pivot) if np.mean(_probe(values) == pivot) > 0.7 else slice(None)
        others = values[away]
        lowest, highest = float(others.min(initial=pivot)), float(others.max(initial=pivot))
        return cls(values, events, pivot, away, others - pivot, lowest, highest)

    @property
    def ends(self) -> tuple[float, ...]:
        """The two lowest and the two highest rewards, in order; all of them, if there are no more."""
        others = self.values[self.away]
        pivots = min(len(self.values) - len(others), 4)
        return outermost(np.append(others, np.full(pivots, self.pivot)) if pivots else others)

    @cached_property
    def best_rows(self) -> Ints:
        return self._rows_at(self.highest)

    @cached_property
    def worst_rows(self) -> Ints:
        return self._rows_at(self.lowest)

    def _rows_at(self, reward: float) -> Ints:
        if isinstance(self.away, slice) or reward == self.pivot:
            return np.flatnonzero(self.values == reward)
        return self.away[self.values[self.away] == reward]

    def take(self, rows: Ints | slice) -> Rewards:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return Rewards.of(self.values[rows], None if self.events is None else self.events[rows])

    def weigh(self, per_row: Floats) -> Floats:
        """Count each row as often as the events that it stands for."""
        return per_row if self.events is None else per_row * self.events


@dataclass(frozen=True)
class Moments:
    """What the mean reward under row weights a = k w, and its variance, need."""

    pivot: float
    total: float  # Σ a
    square: float  # Σ a²
    first: float  # Σ a x
    cross: float  # Σ a² x
    second: float  # Σ a² x²
    largest: float  # max w

    @classmethod
    def of(cls, weights: Floats, rewards: Rewards) -> Moments:
        a = rewards.weigh(weights)
        return cls(0.0, float(a.sum()), dot(a, a), 0.0, 0.0, 0.0, float(weights.max())).on(a[rewards.away], rewards)

    def on(self, away: Floats, rewards: Rewards) -> Moments:
        """The same weights on those rewards. `away` is a on the rows that may differ from their pivot."""
        ax = away * rewards.distance
        return Moments(
            rewards.pivot, self.total, self.square, float(ax.sum()), dot(away, ax), dot(ax, ax), self.largest
        )

    @classmethod
    def of_production(cls, rewards: Rewards) -> Moments:
        """With every w at 1."""
        rows, x = len(rewards.values), rewards.distance
        if rewards.events is not None:
            return cls.of(np.ones(rows), rewards)
        first = float(x.sum())
        return cls(rewards.pivot, float(rows), float(rows), first, first, dot(x, x), 1.0)

    @classmethod
    def empty(cls, pivot: float) -> Moments:
        return cls(pivot, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    def about(self, pivot: float) -> Moments:
        """The same rows, measured from another pivot."""
        shift = self.pivot - pivot
        first, cross = self.first + shift * self.total, self.cross + shift * self.square
        second = self.second + shift * (self.cross + cross)
        return Moments(pivot, self.total, self.square, first, cross, second, self.largest)

    def __add__(self, other: Moments) -> Moments:
        other = other.about(self.pivot)
        return Moments(
            self.pivot,
            self.total + other.total,
            self.square + other.square,
            self.first + other.first,
            self.cross + other.cross,
            self.second + other.second,
            max(self.largest, other.largest),
        )

    @property
    def offset(self) -> float:
        """The weighted mean reward, less the pivot."""
        return self.first / self.total if self.total else 0.0

    @property
    def mean(self) -> float:
        return self.pivot + self.offset

    def above(self, other: Moments) -> float:
        """The difference of two means, without their common offset's rounding."""
        return (self.pivot - other.pivot) + (self.offset - other.offset)

    def scatter(self, offset: float) -> float:
        """Σ a² (x - offset)²."""
        return max(self.product(offset, offset), 0.0)

    def product(self, one: float, other: float) -> float:
        """Σ a² (x - one) (x - other)."""
        return self.second - (one + other) * self.cross + one * other * self.square

    @property
    def variance(self) -> float:
        """The variance of the weighted mean, if rows are independent."""
        return self.scatter(self.offset) / self.total**2 if self.total else 0.0

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return self.total**2 / self.square if self.square else 0.0

    def total_error(self, rows: int) -> float:
        """The standard error of Σ a."""
        return sqrt(max(self.square - self.total**2 / rows, 0.0))
