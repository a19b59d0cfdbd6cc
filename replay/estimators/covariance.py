"""How several weighted means vary together, over independent rows or over clusters of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats, Ints
from replay.estimators.moments import Rewards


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
    pivot: float
    totals: Floats  # (buckets, columns); a single bucket when rows are independent
    products: Floats | None  # (columns, columns), summed over independent rows

    @classmethod
    def of(cls, means: Mapping[str, tuple[Floats, Floats]], rewards: Rewards, buckets: Buckets | None) -> Covariance:
        """`means` gives the weights w and the values y of each mean."""
        columns = []
        for weights, values in means.values():
            weighed = rewards.weigh(weights)
            columns += [weighed, weighed * (values - rewards.pivot)]
        if buckets is not None:
            totals = np.column_stack([np.bincount(buckets.rows, column, buckets.count) for column in columns])
            return cls(tuple(means), rewards.pivot, totals.astype(float), None)
        stacked = np.stack(columns)
        return cls(tuple(means), rewards.pivot, stacked.sum(axis=1)[None], stacked @ stacked.T)

    def __add__(self, other: Covariance) -> Covariance:
        shift = np.kron(np.eye(len(self.names)), [[1.0, other.pivot - self.pivot], [0.0, 1.0]])
        products = None if other.products is None else self.products + shift.T @ other.products @ shift
        return replace(self, totals=self.totals + other.totals @ shift, products=products)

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

    def variance(self, **signs: float) -> float:
        """The variance of a signed sum of the means, by the delta method."""
        gradient = np.zeros((len(self.names), 2))
        totals = self.totals.sum(axis=0).reshape(-1, 2)
        for name, sign in signs.items():
            index = self.names.index(name)
            total, first = totals[index]
            if total:
                gradient[index] = -sign * first / total**2, sign / total
        flat = gradient.ravel()
        if self.products is None:
            return float(np.square(self.totals @ flat).sum())
        return max(float(flat @ self.products @ flat), 0.0)
