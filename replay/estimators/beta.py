"""The default intervals: a Beta law matched to a weighted mean, padded with one heavy row that was not seen.

Normal and bootstrap intervals fail on rare clicks because the heavy rows seldom hold one, so that the sample shows
no sign of their variance. The phantom row supplies it. docs/intervals.md has the formulas and measured coverage.
"""

from dataclasses import dataclass
from math import hypot, log

from scipy.special import betaincinv, ndtri

from replay.estimators.moments import Moments
from replay.estimators.outcomes import Outcomes

HIDDEN_ROWS = 4  # Where weights are all alike, a tail that chance hides holds at most this many rows like them.


@dataclass(frozen=True)
class Interval:
    """An estimate and its confidence limits."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return bool(self.low > 0 or self.high < 0)

    def holding(self, value: float) -> Interval:
        """These limits around another estimate of the same thing, stretched if they do not reach it."""
        return Interval(value, min(self.low, value), max(self.high, value))

    def moved_to(self, value: float) -> Interval:
        return Interval(value, value - (self.value - self.low), value + (self.high - self.value))

    def widened(self, margin: float) -> Interval:
        """With an independent error of that size."""
        if not margin:
            return self
        below, above = hypot(self.value - self.low, margin), hypot(self.high - self.value, margin)
        return Interval(self.value, self.value - below, self.value + above)

    def within(self, lowest: float, highest: float) -> Interval:
        return Interval(*(min(max(x, lowest), highest) for x in (self.value, self.low, self.high)))

    def __neg__(self) -> Interval:
        return Interval(0.0 - self.value, 0.0 - self.high, 0.0 - self.low)


@dataclass(frozen=True)
class Beta:
    """Confidence limits for weighted means of one log's rewards."""

    outcomes: Outcomes
    alpha: float
    dependence: float = 1.0  # how many times over dependent rows count the same evidence
    unexplained: float = 1.0  # the share of the variance that a reward model leaves

    def value(self, weights: Moments, typical: float) -> Interval:
        """Padded Beta. The phantom has the typical weight."""
        phantom = self._phantom(typical)
        below, above = (self._reach(weights, phantom, self.outcomes.extremes[upper], upper) for upper in (False, True))
        mean = weights.mean
        return Interval(mean, mean - below, mean + above)

    def lift(self, favoured: Moments, avoided: Moments, moved: Moments, missing: tuple[float, float]) -> Interval:
        """Split Beta: the share of traffic moved, times the gap in reward between where it goes and where it left.

        The two sides are disjoint rows, so their errors add in quadrature. `moved` is the side that measures the share.
        """
        outcomes = self.outcomes
        if not avoided.total:
            share = favoured.total / outcomes.events - log(self.alpha / 2) * self.dependence / outcomes.rows
            reach = share * (outcomes.highest - outcomes.lowest)
            return Interval(0.0, -reach, reach)
        if not favoured.total:
            favoured = Moments.empty(avoided.mean)
        share = moved.total / outcomes.events
        gap = favoured.above(avoided) if favoured.total else 0.0
        share_error = ndtri(1 - self.alpha / 2) * moved.total_error(outcomes.rows) * self.dependence**0.5
        common = gap * share_error / outcomes.events

        def reach_of(side: Moments, unseen: float, upper: bool) -> float:
            # Weight that may be missing only by chance is taken to stray as the usual row does, and no further.
            stray, phantom = outcomes.attested_extremes[upper], self._phantom(side.largest)
            hidden = unseen * (outcomes.usual_gap / abs(stray) if abs(stray) > outcomes.usual_gap else 1.0)
            return share * self._reach(
                side, max(phantom, min(hidden, HIDDEN_ROWS * phantom * self._spread(side))), stray, upper
            )

        ours, theirs = missing
        below = hypot(reach_of(favoured, ours, upper=False), reach_of(avoided, theirs, upper=True), common)
        above = hypot(reach_of(favoured, ours, upper=True), reach_of(avoided, theirs, upper=False), common)
        return Interval(share * gap, share * gap - below, share * gap + above)

    def _spread(self, side: Moments) -> float:
        """How far the heaviest row stands above the others, which hints at heavier ones yet."""
        unit = self.outcomes.logged.square / self.outcomes.events
        return max(side.largest * unit * side.total / side.square, 1.0) if side.square else 1.0

    def _phantom(self, weight: float) -> float:
        return weight * self.outcomes.informative_weight * self.dependence

    def _reach(self, side: Moments, phantom: float, stray: float, upper: bool) -> float:
        """The distance from a weighted mean to one of its limits. The phantom's reward is `stray` from the log's."""
        lowest, highest = self.outcomes.lowest - side.pivot, self.outcomes.highest - side.pivot
        if not side.total:
            return highest if upper else -lowest
        logged = self.outcomes.logged
        # A model may foresee the whole of a bell curve, but never a rare click.
        stray *= 1.0 if self.outcomes.one_sided else min(self.unexplained, 1.0) ** 0.5
        reward = logged.pivot - side.pivot + logged.offset + stray
        total = side.total + phantom
        mean = (side.first + phantom * reward) / total
        scatter = side.scatter(mean) * self.dependence * self.unexplained + (phantom * (reward - mean)) ** 2
        # Measuring from the end that the limit faces away from makes mirrored rewards give mirrored limits.
        behind, ahead = (mean - lowest, highest - mean) if upper else (highest - mean, mean - lowest)
        padding = mean - side.offset if upper else side.offset - mean
        if min(behind, ahead, scatter) <= 1e-100:
            return max(padding, 0.0)
        width = highest - lowest
        size = behind * ahead * total**2 / scatter / width
        return max(padding + _beta_reach(size * behind, size * ahead, self.alpha / 2) * width, 0.0)


def _beta_reach(a: float, b: float, tail: float) -> float:
    """How far above its mean a Beta(a, b) law leaves `tail` of its mass, worked from the end that keeps precision."""
    if min(a, b) > 1e8:  # the quantile function is slow out here, and the law is normal
        return float(-ndtri(tail) * (a / (a + b) * b / (a + b) / (a + b)) ** 0.5)
    if a <= b:
        return float(betaincinv(a, b, 1 - tail)) - a / (a + b)
    return b / (a + b) - float(betaincinv(b, a, tail))
