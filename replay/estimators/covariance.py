"""How several weighted means vary together, over independent rows or over clusters of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from replay.arrays import Floats, Ints, one_thread
from replay.estimators.moments import BLOCK, Rewards, pivot_of

type Signs = Mapping[str, float]  # A sum of means: the factor of each, by its name.


@dataclass(frozen=True)
class Buckets:
    """Each row's cluster, hashed. Unions of independent clusters are independent too, so the variance stays right."""

    rows: Ints
    count: int

    @classmethod
    def of(cls, hashes: Ints, count: int) -> Buckets:
        return cls((hashes % np.uint64(count)).astype(np.intp), count)

    def take(self, rows: Ints | slice) -> Buckets:
        return Buckets(self.rows[rows], self.count)


@dataclass(frozen=True)
class Covariance:
    """Each named mean Σ a y / Σ a has two columns, a and a (y - pivot)."""

    names: tuple[str, ...]
    pivots: Floats
    totals: Floats  # (buckets, columns); a single bucket when rows are independent
    products: Floats | None  # (columns, columns), summed over independent rows

    @classmethod
    @one_thread()
    def of(cls, means: Mapping[str, tuple[Floats, Floats]], rewards: Rewards, buckets: Buckets | None) -> Covariance:
        """`means` gives the weights w and the values y of each mean."""
        pivots = np.array([pivot_of(values) for _, values in means.values()])

        def columns(rows: slice) -> Floats:
            table = np.empty((len(means), 2, len(rewards.values[rows])))
            for pair, pivot, (weights, values) in zip(table, pivots, means.values(), strict=True):
                pair[0] = weights[rows] if rewards.events is None else weights[rows] * rewards.events[rows]
                np.multiply(values[rows] - pivot, pair[0], out=pair[1])
            return table.reshape(2 * len(means), -1)

        if buckets is not None:
            totals = np.column_stack([np.bincount(buckets.rows, each, buckets.count) for each in columns(slice(None))])
            return cls(tuple(means), pivots, totals.astype(float), None)
        totals, products = np.zeros((1, 2 * len(means))), np.zeros((2 * len(means), 2 * len(means)))
        for start in range(0, len(rewards.values), BLOCK):  # A block stays in the cache.
            block = columns(slice(start, start + BLOCK))
            totals += block.sum(axis=1)
            products += block @ block.T
        return cls(tuple(means), pivots, totals, products)

    def __add__(self, other: Covariance) -> Covariance:
        def moved(sums: Floats) -> Floats:
            sums = sums.copy()
            sums[:, 1::2] += sums[:, ::2] * (other.pivots - self.pivots)
            return sums

        totals = self.totals + moved(other.totals)
        if self.products is None or other.products is None:
            return replace(self, totals=totals)
        return replace(self, totals=totals, products=self.products + moved(moved(other.products).T))

    @property
    def clustered(self) -> bool:
        return self.products is None

    def weights(self, name: str) -> Floats:
        """Σ a in each bucket."""
        return self.totals[:, 2 * self.names.index(name)]

    def clusters(self, name: str) -> float:
        """The effective number of clusters behind a mean."""
        weights = self.weights(name)
        return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0

    def bunching(self, **signs: float) -> float:
        """Σ over clusters of the squared weight that a signed sum of means puts on each, less what bucketing adds."""
        shares = np.zeros(len(self.totals))
        for name, sign in signs.items():
            weights = self.weights(name)
            shares += sign * weights / (weights.sum() or 1.0)
        return float(shares.var() * len(shares))

    def value(self, **signs: float) -> float:
        """A signed sum of the means."""
        totals, firsts = self._sums
        places = [self.names.index(name) for name in signs]
        return float((self.pivots + firsts / np.where(totals, totals, 1.0))[places] @ list(signs.values()))

    def variance(self, **signs: float) -> float:
        """That of a signed sum of the means."""
        return max(float(self.between([signs]).item()), 0.0)

    @one_thread()
    def between(self, several: Sequence[Signs]) -> Floats:
        """The covariance matrix of several signed sums, by the delta method."""
        totals, firsts = self._sums
        signs = np.array([[each.get(name, 0.0) for name in self.names] for each in several])
        scaled = signs / np.where(totals, totals, np.inf)
        gradients = np.stack([-scaled * firsts / np.where(totals, totals, np.inf), scaled], axis=2)
        gradients = gradients.reshape(len(several), -1)
        if self.products is None:
            return (by_bucket := gradients @ self.totals.T) @ by_bucket.T
        return gradients @ self.products @ gradients.T

    @cached_property
    def _sums(self) -> Floats:
        return self.totals.sum(axis=0).reshape(-1, 2).T


def signed(*terms: tuple[float, Signs]) -> Signs:
    """A sum of signed sums, each times a factor."""
    names = dict.fromkeys(name for _, signs in terms for name in signs)
    return {name: sum(factor * signs.get(name, 0.0) for factor, signs in terms) for name in names}
