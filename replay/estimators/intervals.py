"""A policy's value and lift with their confidence limits, by whichever method the evidence was gathered for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from replay.estimators.beta import Beta, Interval, Missing
from replay.estimators.betting import Bounds
from replay.estimators.evidence import Evidence
from replay.estimators.moments import Moments
from replay.estimators.outcomes import Outcomes

# Effective clicks from which variances are known well enough to let a reward model narrow an interval.
AMPLE = 100
# Where the Beta law has the outcome's own skew, part of a phantom row keeps a value's coverage. With no click among
# the heavy rows this still allows for 3.1 of them; under 0.81 it would break the rule of three.
LIGHT_PADDING = 0.85
_SNDR = {"direct": 1.0, "weights": 1.0, "predicted": -1.0}


@dataclass(frozen=True)
class Limits:
    """Intervals for the policies of one log, or of one segment of it."""

    outcomes: Outcomes
    bounds: Bounds | None = None

    def value(self, evidence: Evidence, alpha: float) -> Interval:
        """Self-normalised IPS with its interval."""
        if self.bounds and evidence.value_bets:
            return evidence.value_bets.value(self.outcomes, self.bounds, alpha).holding(self._snips(evidence))
        return self._padded(evidence, alpha, 1.0).holding(self._snips(evidence)).within(*self._range)

    def lift(self, evidence: Evidence, alpha: float, rival: Evidence | None = None) -> Interval:
        """The paired difference from production, or from the rival that the evidence was gathered against."""
        lift = self._measured(evidence).above(self._measured(rival) if rival else self.outcomes.logged)
        if self.bounds and evidence.lift_bets:
            return evidence.lift_bets.lift(self.outcomes, self.bounds, alpha).holding(lift)
        if self.bounds and rival:  # a difference of two weights has no floor, so it cannot be bet on
            ours, theirs = self.value(evidence, alpha / 2), self.value(rival, alpha / 2)
            return Interval(lift, ours.low - theirs.high, ours.high - theirs.low).holding(lift)
        width = self.outcomes.highest - self.outcomes.lowest
        return self._split(evidence, alpha, rival, 1.0).within(-width, width).holding(lift)

    def with_model(
        self, evidence: Evidence, sndr: float, alpha: float, lift_alpha: float
    ) -> tuple[Interval, Interval] | None:
        """Value and lift around self-normalised DR, if that is safe and the model removes any variance."""
        sums, covariance, outcomes = evidence.sums, evidence.covariance, self.outcomes
        scarcest = min(outcomes.telling_rows(side) for side in (sums.weights, sums.favoured, sums.avoided))
        if self.bounds or not covariance or scarcest < AMPLE:
            return None
        plain, modelled = covariance.variance(weights=1), covariance.variance(**_SNDR)
        gap = covariance.variance(favoured=1, avoided=-1) if covariance.clustered else None
        gap = sums.favoured.variance + sums.avoided.variance if gap is None else gap
        if modelled >= plain or not gap or not outcomes.lowest < sndr < outcomes.highest:
            return None
        left = covariance.variance(**_SNDR, logged=-1) / (gap * (sums.avoided.total / outcomes.events) ** 2)
        return (
            self._padded(evidence, alpha, modelled / plain).moved_to(sndr).within(*self._range),
            self._split(evidence, lift_alpha, None, left).moved_to(sndr - outcomes.logged.mean),
        )

    @property
    def _range(self) -> tuple[float, float]:
        return self.outcomes.lowest, self.outcomes.highest

    def _measured(self, evidence: Evidence) -> Moments:
        """A policy that matches no logged row is given production's value, and an interval that says nothing."""
        return evidence.sums.weights if evidence.sums.weights.total else self.outcomes.logged

    def _snips(self, evidence: Evidence) -> float:
        return min(max(self._measured(evidence).mean, self.outcomes.lowest), self.outcomes.highest)

    def _padded(self, evidence: Evidence, alpha: float, unexplained: float) -> Interval:
        beta = Beta(self.outcomes, alpha, evidence.dependence(self.outcomes, alpha, weights=1), unexplained)
        padding = LIGHT_PADDING if self.outcomes.one_sided and not evidence.clusters else 1.0
        return beta.value(
            evidence.sums.weights, padding * evidence.sums.typical_weight, evidence.missing(self.outcomes).surely
        )

    def _split(self, evidence: Evidence, alpha: float, rival: Evidence | None, unexplained: float) -> Interval:
        sums = evidence.sums
        beta = Beta(
            self.outcomes, alpha, evidence.dependence(self.outcomes, alpha, favoured=1, avoided=-1), unexplained
        )
        # Production's weights have no tail to miss, so its side measures the moved share. A rival's may have one.
        moved = max(sums.avoided, sums.favoured, key=lambda side: side.total) if rival else sums.avoided
        missing = evidence.missing(self.outcomes), rival.missing(self.outcomes) if rival else Missing()
        return beta.lift(sums.favoured, sums.avoided, moved, missing)


def spanning(outcomes: Outcomes, lowest: float, highest: float) -> Outcomes:
    """Outcomes that never vary show no range of their own, so they borrow one."""
    return outcomes if outcomes.lowest < outcomes.highest else replace(outcomes, lowest=lowest, highest=highest)
