"""Whether slots affect each other more than a page model allows: its weights, against those that assume less."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from replay.arrays import Floats, Ints
from replay.estimators.covariance import Buckets
from replay.estimators.moments import Moments, Rewards
from replay.estimators.outcomes import Outcomes

BUCKETS = 128
STEPS = 8  # Of each thing that rows are compared within. All beyond the last are taken together.
STRATA = STEPS**3
CLEAR, SUGGESTIVE = 3.0, 2.33  # In standard errors. The second will do for a bias that would undo half of the lift.
MATTERS = 0.2  # Of the lift.
MISSED = 0.3  # Of what a model takes off a bias, so much more may be there that it did not find.
SLIGHT = 0.01  # Of the usual outcome.


def strata_of(depths: Ints, own: tuple[Floats, Floats] | None = None) -> Ints:
    """Slots earn differently. So may rows that differ in their `own` target probability and weight, by octaves."""
    strata = np.minimum(depths, STEPS - 1)
    for values, lowest in zip(own or (), (-6, -2), strict=False):
        strata = strata * STEPS + (np.frexp(values)[1] - lowest).clip(0, STEPS - 1)
    return strata


@dataclass(frozen=True, eq=False)
class Interference:
    """With w the model's weights and u the others. Rows are compared within their stratum."""

    pivot: float
    totals: Floats  # Σ k w and Σ k u, by bucket of clusters and by stratum.
    firsts: Floats  # The same, times the reward less the pivot.

    @classmethod
    def of(cls, weights: Floats, weaker: Floats, rewards: Rewards, strata: Ints, buckets: Buckets) -> Interference:
        cells = buckets.rows % BUCKETS * STRATA + strata
        both = [rewards.weigh(each) for each in (weights, weaker)]

        def summed(rows: Ints | slice, times: Floats | float) -> Floats:
            sums = [np.bincount(cells[rows], each[rows] * times, BUCKETS * STRATA) for each in both]
            return np.reshape(sums, (2, BUCKETS, STRATA)).astype(float, copy=False)

        return cls(rewards.pivot, summed(slice(None), 1.0), summed(rewards.away, rewards.distance))

    def __add__(self, other: Interference) -> Interference:
        firsts = self.firsts + other.firsts + (other.pivot - self.pivot) * other.totals
        return Interference(self.pivot, self.totals + other.totals, firsts)

    def bias(self, outcomes: Outcomes, is_shared: bool) -> tuple[float, float]:
        """What the weaker assumption would add to the value, and its standard error. A page may share one outcome."""
        (w, u), (wr, ur) = self.totals, self.firsts
        total = np.where(w.sum(axis=0) > 0, w.sum(axis=0), np.inf)
        means, ratios = wr.sum(axis=0) / total, u.sum(axis=0) / total * np.isfinite(total)
        terms = ((ur - means * u) * np.isfinite(total) - ratios * (wr - means * w)).sum(axis=1)
        # Heavy rows seldom hold a click, and then show no variance of their own.
        thinning = outcomes.informative_weight * outcomes.events / outcomes.logged.square
        gaps = u * np.isfinite(total) - ratios * w
        usual = np.square(gaps.sum(axis=1) if is_shared else gaps).sum() * outcomes.variance * thinning
        return float(terms.sum()) / outcomes.events, sqrt(max(terms.var() * BUCKETS, usual)) / outcomes.events

    def is_off_centre(self, heaviest: float) -> bool:
        """For weights u that must average 0. A row with the `heaviest` of them may be missing by chance."""
        by_bucket = self.totals[1].sum(axis=1)
        return bool(by_bucket.sum() ** 2 > (1.5 * CLEAR) ** 2 * (by_bucket.var() * BUCKETS + heaviest**2))


@dataclass(frozen=True)
class Trial:
    """Whether an interference matters to one policy's lift."""

    outcomes: Outcomes
    weights: Moments
    is_shared: bool  # The slots of a page have one outcome.

    def shows(self, found: Interference, before: Interference | None = None) -> bool:
        """`before` is the same before a model was taken off the rewards."""
        bias, error = found.bias(self.outcomes, self.is_shared)
        size = abs(bias) - (MISSED * abs(before.bias(self.outcomes, self.is_shared)[0] - bias) if before else 0.0)
        enough = SUGGESTIVE if bias * self._lift < 0 and 2 * size > abs(self._lift) else CLEAR
        return size > max(enough * error, MATTERS * abs(self._lift), SLIGHT * self.outcomes.usual_gap)

    def is_blind(self, found: Interference) -> bool:
        """The lift is clear, and that test could well miss a bias of its size."""
        return (
            2 * sqrt(self.weights.variance) < abs(self._lift) < 2 * CLEAR * found.bias(self.outcomes, self.is_shared)[1]
        )

    @property
    def _lift(self) -> float:
        return self.weights.above(self.outcomes.logged)
