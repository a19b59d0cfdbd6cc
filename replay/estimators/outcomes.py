"""The shape of the logged rewards. Nothing here changes when they are shifted, scaled or mirrored."""

from dataclasses import dataclass
from functools import cached_property
from math import comb, sqrt

import numpy as np

from replay.estimators.moments import Moments, Rewards, dot, outermost

AMPLE = 100  # Effective clicks from which an outcome's shape is known well enough to rely on.


@dataclass(frozen=True)
class Outcomes:
    """The rewards as production earned them."""

    rows: int
    logged: Moments
    powers: tuple[float, ...]  # Σ k xʲ for j = 0 to 4
    lowest: float
    highest: float
    outermost: tuple[float, ...]  # The two lowest rewards, and the two highest.

    @classmethod
    def of(cls, rewards: Rewards) -> Outcomes:
        rows = len(rewards.values)
        logged = Moments.of_production(rewards)
        term = rewards.distance if rewards.events is None else rewards.distance * rewards.events[rewards.away]
        square = rewards.distance * rewards.distance
        second = square if rewards.events is None else term * rewards.distance
        powers = logged.total, logged.first, dot(term, rewards.distance), dot(term, square), dot(second, square)
        return cls(rows, logged, powers, rewards.lowest, rewards.highest, rewards.ends)

    def __add__(self, other: Outcomes) -> Outcomes:
        theirs = other._shifted(other.logged.pivot - self.logged.pivot)
        return Outcomes(
            self.rows + other.rows,
            self.logged + other.logged,
            tuple(a + b for a, b in zip(self.powers, theirs, strict=True)),
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            outermost(np.array(self.outermost + other.outermost)),
        )

    def _shifted(self, by: float) -> list[float]:
        """Σ k (x + by)ʲ, by the binomial theorem."""
        return [sum(comb(j, i) * self.powers[i] * by ** (j - i) for i in range(j + 1)) for j in range(5)]

    @property
    def events(self) -> float:
        return self.logged.total

    @cached_property
    def _central(self) -> list[float]:
        return [power / self.events for power in self._shifted(-self.logged.offset)]

    @property
    def variance(self) -> float:
        return max(self._central[2], 0.0)

    @property
    def _ends(self) -> tuple[float, float]:
        """The lowest and highest reward, less the mean."""
        pivot, offset = self.logged.pivot, self.logged.offset
        return self.lowest - pivot - offset, self.highest - pivot - offset

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """A typically bad and a typically good reward, less the mean, for the phantom rows of an interval.

        They are the outer points of the three-point law that has one point at the mean and the same first four
        moments as the rewards: exactly 0 and 1 for clicks, and 0 and a large purchase for revenue.
        """
        if not self.variance:
            return self._ends
        skew, spread = self._central[3] / self.variance, self._central[4] / self.variance
        reach = sqrt(max(spread - 0.75 * skew**2, 0.0))
        return max(skew / 2 - reach, self._ends[0]), min(skew / 2 + reach, self._ends[1])

    @cached_property
    def attested_extremes(self) -> tuple[float, float]:
        """The same, but for a lone outlier, which among many informative rows is no guide to the next.

        In a comparison, the variance of the side that holds it allows for it already.
        """
        doubt = AMPLE / max(self.informative_share * self.rows, AMPLE)
        if doubt == 1:
            return self.extremes
        bad, good = self.extremes
        low, high = (self.outermost[index] - self.logged.pivot - self.logged.offset for index in (1, -2))
        return bad + (1 - doubt) * max(low - bad, 0.0), good - (1 - doubt) * max(good - high, 0.0)

    @property
    def is_binary(self) -> bool:
        """Only rewards that all lie at the two ends of their range vary as much as they could."""
        return 0 < -self._ends[0] * self._ends[1] * (1 - 1e-6) <= self.variance

    @property
    def usual_end(self) -> float:
        """The end of their range that rewards are nearer to, such as "no click"."""
        return self.lowest if -self._ends[0] <= self._ends[1] else self.highest

    @property
    def _nearer_end(self) -> float:
        return min(-self._ends[0], self._ends[1])

    @property
    def one_sided(self) -> bool:
        """Whether rewards pile up at one end of their range, as clicks and revenue do."""
        return self._nearer_end**2 < self.variance * (1 + 1e-9)

    @cached_property
    def informative_share(self) -> float:
        """The share of events that tell policies apart: for clicks, that of the rarer outcome."""
        if not self.variance:
            return 0.0
        if self.one_sided:
            return self._nearer_end**2 / (self._nearer_end**2 + self.variance)
        # With tails on both sides, the mean is far from either end however rare they are. Kurtosis sees that.
        return min(0.5, 3 * self.variance**2 / self._central[4])

    @property
    def usual_gap(self) -> float:
        """How far the usual row lies from the mean: the click rate, or for a bell curve its standard deviation."""
        return sqrt(self.variance * self.informative_share / (1 - self.informative_share))

    @cached_property
    def informative_weight(self) -> float:
        """The event weight of the rows that carry the variance: near 1 when only non-clicks were thinned."""
        if not self.variance:
            return self.logged.square / self.events
        return self.logged.scatter(self.logged.offset) / (self.events * self.variance)

    def informative_rows(self, weights: Moments) -> float:
        """The effective number of clicks, or their like, behind a weighted mean."""
        thinning = self.logged.square / self.events / self.informative_weight
        return weights.effective_rows * thinning * self.informative_share
