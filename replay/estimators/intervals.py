"""A policy's value and lift with their confidence limits, by whichever method the evidence was gathered for."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from replay.arrays import Floats
from replay.estimators.beta import Beta, Interval
from replay.estimators.betting import Bounds
from replay.estimators.covariance import Signs, signed
from replay.estimators.evidence import RIVAL, Evidence, value_signs
from replay.estimators.moments import Moments
from replay.estimators.outcomes import AMPLE, Outcomes
from replay.estimators.propagation import correlation_in
from replay.estimators.unaccounted import Margin

# Where the Beta law has the outcome's own skew, part of a phantom row keeps a value's coverage. With no click among
# the heavy rows this still allows for 3.1 of them; under 0.81 it would break the rule of three.
LIGHT_PADDING = 0.85
UNSEEN_ROWS = 3  # On each side of a lift: as many clicks as chance may hide where none is seen.


@dataclass(frozen=True)
class Limits:
    """Intervals for the policies of one log, or of one segment of it."""

    outcomes: Outcomes
    bounds: Bounds | None = None
    supported: bool = False  # The policy's weights are known to have no hidden tail.
    rounding: float = 0.0  # The share by which rounded probabilities may have raised its weights.

    def value(self, evidence: Evidence, alpha: float) -> Interval:
        """Self-normalised IPS with its interval."""
        if self.bounds and evidence.value_bets:
            bets = evidence.value_bets.value(self.outcomes, self.bounds, alpha)
            return self._anytime(bets, self.snips(evidence), evidence, alpha, weights=1).within(*self._range)
        return self._padded(evidence, alpha, 1.0).holding(self.snips(evidence)).within(*self._range)

    def lift(self, evidence: Evidence, alpha: float, rival: Evidence | None = None, uneven: float = 0.0) -> Interval:
        """The paired difference from production, or from the rival that the evidence was gathered against.

        The split interval is centred as if the weights averaged 1. As far as they are `uneven`, it moves to the lift.
        """
        lift = self._measured(evidence).above(self._measured(rival) if rival else self.outcomes.logged)
        if self.bounds and evidence.lift_bets:
            bets = evidence.lift_bets.lift(self.outcomes, self.bounds, alpha)
            return self._anytime(bets, lift, evidence, alpha, favoured=1, avoided=-1)
        if self.bounds and rival:  # a difference of two weights has no floor, so it cannot be bet on
            ours, theirs = self.value(evidence, alpha / 2), self.value(rival, alpha / 2)
            return Interval(lift, ours.low - theirs.high, ours.high - theirs.low).holding(lift)
        width = self.outcomes.highest - self.outcomes.lowest
        split = self._split(evidence, alpha, rival, 1.0)
        return split.moved_to(split.value + uneven * (lift - split.value)).within(-width, width).holding(lift)

    def between_values(self, lift: Interval, evidence: Evidence, rival: Interval, alpha: float) -> Interval:
        """A lift reaches no further than the two values do. Its own, heavier phantom can take it past them."""
        if self.bounds or evidence.signed:  # Two sequences of limits together have no guarantee.
            return lift
        value = self._padded(evidence, alpha, 1.0, padding=1.0).holding(self.snips(evidence)).within(*self._range)
        return Interval(lift.value, max(lift.low, value.low - rival.high), min(lift.high, value.high - rival.low))

    def unexplained(self, evidence: Evidence, rival: Evidence | None) -> float:
        """The share of the lift's variance that a model leaves. It is 1 where using one is unsafe, or no help."""
        sums, covariance, outcomes = evidence.sums, evidence.covariance, self.outcomes
        scarcest = min(outcomes.informative_rows(side) for side in (sums.weights, sums.favoured, sums.avoided))
        if self.bounds or not covariance or "direct" not in covariance.names or scarcest < AMPLE:
            return 1.0
        value, lift, _ = comparison_signs(True, rival is not None)
        gap = covariance.variance(favoured=1, avoided=-1) if covariance.clustered else None
        gap = sums.favoured.variance + sums.avoided.variance if gap is None else gap
        if not gap or not outcomes.lowest < covariance.value(**value) < outcomes.highest:
            return 1.0
        return covariance.variance(**lift) / (gap * (self._moved(evidence, rival).total / outcomes.events) ** 2)

    def with_model(
        self, evidence: Evidence, alpha: float, lift_alpha: float, rival: Evidence | None
    ) -> tuple[Interval, Interval]:
        """Value and lift around self-normalised DR, narrowed by the variance that its model removes."""
        covariance = evidence.covariance
        assert covariance
        value, lift, _ = comparison_signs(True, rival is not None)
        left = covariance.variance(**value) / (covariance.variance(weights=1) or 1.0)
        return (
            self._padded(evidence, alpha, left).moved_to(covariance.value(**value)).within(*self._range),
            self._split(evidence, lift_alpha, rival, self.unexplained(evidence, rival)).moved_to(
                covariance.value(**lift)
            ),
        )

    def correlation(self, evidence: Evidence, rival: Evidence | None, is_modelled: bool) -> float | None:
        """Of the lift with the value that it is a lift over. None where an interval may rest on no such estimate."""
        covariance = self._with_base(evidence, rival, is_modelled)
        return None if covariance is None else correlation_in(covariance) * self.seen(evidence, rival, is_modelled)

    def seen(self, evidence: Evidence, rival: Evidence | None, is_modelled: bool) -> float:
        """The share of that correlation that can be trusted.

        A side with next to no clicks would make it ±1, and the padding for its unseen clicks would cancel.
        """
        if (covariance := self._with_base(evidence, rival, is_modelled)) is None:
            return 1.0
        outcomes, sums = self.outcomes, evidence.sums
        stray = max(map(abs, outcomes.attested_extremes)) * outcomes.informative_weight / outcomes.events
        heaviest = (
            sums.favoured.largest**2 + sums.avoided.largest**2,
            2 * (rival.sums.weights.largest if rival else 1) ** 2,
        )
        variances = covariance.diagonal().clip(0)
        padded = variances + UNSEEN_ROWS * stray**2 * np.array(heaviest)
        return float(np.sqrt(np.prod(variances / padded))) if padded.all() else 1.0

    def _with_base(self, evidence: Evidence, rival: Evidence | None, is_modelled: bool) -> Floats | None:
        """The covariance of the lift and its base."""
        if self.bounds:
            return None
        if evidence.covariance:
            return evidence.covariance.between(comparison_signs(is_modelled, rival is not None)[1:])
        sums, base = evidence.sums, self._measured(rival) if rival else self.outcomes.logged
        if not (own := sums.weights).total:
            return None
        # Σ a b (r - A)(r - B), where 2 a b = a² + b² - (a - b)².
        own, base, *sides = (each.about(own.pivot) for each in (own, base, sums.favoured, sums.avoided))
        ours, theirs, *apart = (each.product(own.offset, base.offset) for each in (own, base, *sides))
        shared = (ours + theirs - sum(apart)) / (2 * own.total * base.total)
        lift, together = own.variance + base.variance - 2 * shared, shared - base.variance
        return np.array([[lift, together], [together, base.variance]])

    def overweight(self, evidence: Evidence, share: float) -> Margin:
        """How far weights that are too large by that share push in the limits of bets."""
        assert self.bounds
        value, share = self.snips(evidence), max(share, 0.0)
        return Margin(share * (value - self.bounds.lowest), share * (self.bounds.highest - value))

    def _anytime(self, bets: Interval, estimate: float, evidence: Evidence, alpha: float, **signs: float) -> Interval:
        """Bets hold for exact weights and independent rows. They are widened for as much as the log is neither."""
        stretch = evidence.dependence(self.outcomes, alpha, **signs) ** 0.5
        _, low, high = astuple(self.overweight(evidence, self.rounding).around(bets).holding(estimate))
        return Interval(estimate, estimate - stretch * (estimate - low), estimate + stretch * (high - estimate))

    @property
    def _range(self) -> tuple[float, float]:
        return self.outcomes.lowest, self.outcomes.highest

    def _measured(self, evidence: Evidence) -> Moments:
        """A policy that matches no logged row is given production's value, and an interval that says nothing."""
        return evidence.sums.weights if evidence.sums.weights.total else self.outcomes.logged

    def snips(self, evidence: Evidence) -> float:
        return min(max(self._measured(evidence).mean, self.outcomes.lowest), self.outcomes.highest)

    def _padded(self, evidence: Evidence, alpha: float, unexplained: float, padding: float = LIGHT_PADDING) -> Interval:
        beta = Beta(self.outcomes, alpha, evidence.dependence(self.outcomes, alpha, weights=1), unexplained)
        padding = padding if self.outcomes.one_sided and not evidence.clusters else 1.0
        return beta.value(evidence.sums.weights, padding * evidence.sums.typical_weight)

    def _moved(self, evidence: Evidence, rival: Evidence | None) -> Moments:
        """Production's weights have no tail to miss, so its side measures the moved share. A rival's may have one."""
        sums = evidence.sums
        return max(sums.avoided, sums.favoured, key=lambda side: side.total) if rival else sums.avoided

    def _split(self, evidence: Evidence, alpha: float, rival: Evidence | None, unexplained: float) -> Interval:
        sums = evidence.sums
        beta = Beta(
            self.outcomes, alpha, evidence.dependence(self.outcomes, alpha, favoured=1, avoided=-1), unexplained
        )
        moved = self._moved(evidence, rival)
        ours, theirs = (each.shortfall(self.outcomes)[0] if each else 0.0 for each in (evidence, rival))
        return beta.lift(sums.favoured, sums.avoided, moved, (0.0, 0.0) if self.supported else (ours, theirs))


def comparison_signs(is_modelled: bool, has_rival: bool) -> tuple[Signs, Signs, Signs]:
    """A policy's value, its lift, and the value that it is a lift over, as sums of the means in its evidence."""
    value, base = value_signs(is_modelled), value_signs(is_modelled, RIVAL) if has_rival else {"logged": 1.0}
    return value, signed((1, value), (-1, base)), base


def spanning(outcomes: Outcomes, lowest: float, highest: float) -> Outcomes:
    """Outcomes that never vary show no range of their own, so they borrow one."""
    return outcomes if outcomes.lowest < outcomes.highest else replace(outcomes, lowest=lowest, highest=highest)
