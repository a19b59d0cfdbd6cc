"""From a policy's evidence to its value, lift and verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Literal

from scipy.special import ndtri

from replay.estimators.beta import Interval
from replay.estimators.evidence import Evidence, Request
from replay.estimators.gates import Doubt, doubts, weight_doubts
from replay.estimators.intervals import AMPLE, Limits
from replay.estimators.outcomes import Outcomes
from replay.estimators.planning import Outlook, outlook

Verdict = Literal["better", "worse", "inconclusive", "not enough data"]


@dataclass(frozen=True)
class Judgement:
    """A policy's value with its limits, and how it compares."""

    value: float
    low: float
    high: float
    lift: Interval
    verdict: Verdict
    reasons: list[str]
    outlook: Outlook | None  # for undecided verdicts
    estimator: str  # the one behind `value`
    estimates: dict[str, float]
    thresholds: dict[str, float | None]
    rough: bool
    ess: float
    mean_weight: float
    unsupported: float  # the share of traffic on actions that the log never showed

    def mirrored(self) -> Judgement:
        """The same as a loss. The verdict stands, and so do the sizes of lift in the outlook."""
        value = -Interval(self.value, self.low, self.high)
        estimates = {name: 0.0 - estimate for name, estimate in self.estimates.items()}
        return replace(self, **vars(value), lift=-self.lift, estimates=estimates)


@dataclass(frozen=True)
class Judge:
    """Judges policies on one log, or one segment of it."""

    outcomes: Outcomes
    request: Request
    alpha: float = 0.05
    comparisons: int = 1  # lifts share alpha equally among this many (Bonferroni)
    rival: Evidence | None = None  # the policy to beat, if that is not production
    rival_name: str = "production"
    propensity_error: float = 0.0  # the variance that estimated propensities add, as a multiple of the value's own

    def value(self, evidence: Evidence) -> Interval:
        return Limits(self.outcomes, self.request.bounds).value(evidence, self.alpha)

    def __call__(self, evidence: Evidence, objections: Sequence[str] = ()) -> Judgement:
        """`objections` are the caller's own reasons to withhold the verdict."""
        outcomes, weights = self.outcomes, evidence.sums.weights
        found = {
            name: estimator.estimate(evidence.estimates[name], weights.total, outcomes)
            for name, estimator in self.request.estimators.items()
        }
        limits, lift_alpha = Limits(outcomes, self.request.bounds), self.alpha / self.comparisons
        snips, modelled = self.value(evidence), None
        if "sndr" in found and not self.rival:
            modelled = limits.with_model(evidence, found["sndr"][0], self.alpha, lift_alpha)
        value, lift = modelled or (snips, limits.lift(evidence, lift_alpha, self.rival))
        if self.propensity_error:  # Errors in the propensities do not cancel in a paired comparison.
            error = sqrt(2 * self.propensity_error * weights.variance)
            value = value.widened(-ndtri(self.alpha / 2) * error).within(outcomes.lowest, outcomes.highest)
            lift = lift.widened(-ndtri(lift_alpha / 2) * error)
        against = [*map(Doubt, objections), *self._doubts(evidence)]
        verdict = _verdict(lift, against)
        growth = max((doubt.growth for doubt in against), default=1.0)
        mean_weight = weights.total / outcomes.events
        return Judgement(
            **vars(value),
            lift=lift,
            verdict=verdict,
            reasons=[doubt.reason for doubt in against],
            outlook=None if verdict in ("better", "worse") else outlook(outcomes, evidence, lift, lift_alpha, growth),
            estimator="sndr" if modelled else "snips",
            estimates={"ips": weights.mean * mean_weight, "snips": snips.value} | {n: v for n, (v, _) in found.items()},
            thresholds={name: found[name][1] for name, each in self.request.estimators.items() if each.tuned},
            rough=outcomes.telling_rows(weights) < AMPLE,
            ess=weights.effective_rows,
            mean_weight=mean_weight,
            unsupported=evidence.unsupported / outcomes.events,
        )

    def _doubts(self, evidence: Evidence) -> list[Doubt]:
        theirs = weight_doubts(self.outcomes, self.rival) if self.rival else ()
        blamed = [Doubt(f"The log cannot speak for {self.rival_name}. {doubt.reason}") for doubt in theirs]
        return doubts(self.outcomes, evidence, self.rival_name) + blamed


def _verdict(lift: Interval, against: list[Doubt]) -> Verdict:
    if against:
        return "not enough data"
    return "better" if lift.low > 0 else "worse" if lift.high < 0 else "inconclusive"
