"""From a policy's evidence, and what the checks of the log found, to its value, lift and verdict."""

from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Literal

from scipy.special import ndtri

from replay.estimators.allowance import Allowance, Side
from replay.estimators.beta import Interval
from replay.estimators.evidence import Evidence, Request
from replay.estimators.family import ALWAYS, MARGINALISED
from replay.estimators.gates import Doubt, doubts
from replay.estimators.imbalance import Imbalance, imbalance
from replay.estimators.intervals import Limits
from replay.estimators.outcomes import AMPLE, Outcomes
from replay.estimators.planning import Outlook, outlook
from replay.estimators.propagation import relative
from replay.estimators.unaccounted import Account, Flaw, Straying

Verdict = Literal["better", "worse", "inconclusive", "not enough data"]
UNFORESEEN = 0.1  # Of the variance that a reward model leaves, so much may yet follow the context and the action.


@dataclass(frozen=True)
class Judgement:
    """A policy's value with its limits, and how it compares."""

    value: float
    low: float
    high: float
    lift: Interval
    relative_lift: Interval | None  # Over the size of the rival's value. None unless that is clearly not 0.
    verdict: Verdict
    reasons: list[str]
    allowances: list[str]  # The log's flaws that widened the intervals, and did not decide the matter.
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
        relative = self.relative_lift and -self.relative_lift
        return replace(self, **vars(value), lift=-self.lift, relative_lift=relative, estimates=estimates)

    def marginalised(self) -> Judgement:
        """The same, where its weights were those of groups of actions."""
        others = {name: each for name, each in self.estimates.items() if name not in ALWAYS}
        estimator = MARGINALISED if self.estimator in ALWAYS else self.estimator
        return replace(self, estimator=estimator, estimates={MARGINALISED: self.estimates["snips"]} | others)


@dataclass(frozen=True)
class Rival:
    """The policy to beat, where that is not production."""

    name: str
    evidence: Evidence
    account: Account

    def blamed(self, reason: str) -> str:
        return f"The log cannot speak for {self.name}. {reason}"


@dataclass(frozen=True)
class Judge:
    """Judges policies on one log, or one segment of it."""

    outcomes: Outcomes
    request: Request
    alpha: float = 0.05
    lift_alpha: float = 0.05  # less, where several lifts share alpha
    rival: Rival | None = None
    propensity_error: float = 0.0  # where they are estimated, the log's rows for each that their model was fitted on
    worst_case: tuple[float, float] | None = None  # the declared range of the reward
    modelled_as: str = "sndr"  # what the estimate is called where a model narrows it

    def production(self, evidence: Evidence, account: Account) -> Interval:
        """Any policy's account holds the flaws that bear on production."""
        value = self._limits(Account()).value(evidence, self.alpha)
        margin = self._straying.margin(Side.of_production(value.value, account.flaws).flaws, value.value)
        return margin.around(value).within(self.outcomes.lowest, self.outcomes.highest)

    def __call__(self, evidence: Evidence, account: Account, base: Interval | None = None) -> Judgement:
        """`base` is the value of production or the rival, with whose interval those of the policy are made to agree."""
        outcomes, weights, lift_alpha = self.outcomes, evidence.sums.weights, self.lift_alpha
        found = {
            name: estimator.estimate(evidence.estimates[name], weights.total, outcomes)
            for name, estimator in self.request.estimators.items()
        }
        width, is_modelled = outcomes.highest - outcomes.lowest, self.is_modelled(evidence)
        value, sampled = self._sampled(evidence, account, lift_alpha, base)
        allowance = self._allowance(evidence, account, value.value)
        lift = allowance.widened(sampled).within(-width, width).holding(sampled.value)
        value = allowance.margin(allowance.ours).around(value.widened(account.rounded.error()))
        if base:
            alone = sampled if lift_alpha == self.alpha else self._sampled(evidence, account, self.alpha, base)[1]
            value = _agreeing(value, allowance.widened(alone), base)

        gates = self._doubts(evidence, account)
        against = [gate for gate in gates if gate.binding]
        deciding, allowances = allowance.explain(sampled, is_gated=bool(against))
        against += deciding
        against += [gate for gate in gates if not gate.binding and (against or not lift.excludes_zero)]
        verdict = _verdict(lift, against)
        growth = max((doubt.growth for doubt in against), default=1.0)
        mean_weight, snips = weights.total / outcomes.events, self._limits(account).snips(evidence)
        estimates = {"ips": weights.mean * mean_weight, "snips": snips} | {n: v for n, (v, _) in found.items()}
        estimator = self.modelled_as if is_modelled else "snips"
        return Judgement(
            **vars(value.within(outcomes.lowest, outcomes.highest)),
            lift=lift,
            relative_lift=base and self._relative(evidence, lift, base.moved_to(value.value - lift.value)),
            verdict=verdict,
            reasons=[doubt.reason for doubt in against],
            allowances=allowances,
            outlook=None if verdict in ("better", "worse") else outlook(outcomes, evidence, lift, lift_alpha, growth),
            estimator=estimator,
            estimates=estimates | {estimator: value.value} if is_modelled else estimates,
            thresholds={name: found[name][1] for name, each in self.request.estimators.items() if each.tuned},
            rough=outcomes.informative_rows(weights) < AMPLE,
            ess=weights.effective_rows,
            mean_weight=mean_weight,
            unsupported=account.unsupported,
        )

    def is_modelled(self, evidence: Evidence) -> bool:
        return self._limits(Account()).unexplained(evidence, self._rival) < 1

    def seen(self, evidence: Evidence) -> float:
        return self._limits(Account()).seen(evidence, self._rival, self.is_modelled(evidence))

    def objections(self, evidence: Evidence, account: Account) -> list[str]:
        """The reasons to conclude nothing from its intervals, whatever is asked of them."""
        allowance = self._allowance(evidence, account, self._limits(account).snips(evidence))
        gates = (gate for gate in self._doubts(evidence, account) if gate.binding and not gate.is_tie)
        return [*(gate.reason for gate in gates), *allowance.grave]

    @property
    def _rival(self) -> Evidence | None:
        return self.rival.evidence if self.rival else None

    @property
    def _straying(self) -> Straying:
        return Straying(self.outcomes, self.worst_case)

    def _limits(self, account: Account) -> Limits:
        supported = account.supported and (not self.rival or self.rival.account.supported)
        return Limits(self.outcomes, self.request.bounds, supported, account.rounded.weight)

    def _sampled(
        self, evidence: Evidence, account: Account, lift_alpha: float, base: Interval | None
    ) -> tuple[Interval, Interval]:
        """The value and the lift as far as chance alone goes."""
        limits, rival = self._limits(account), self._rival
        if is_modelled := self.is_modelled(evidence):
            value, lift = limits.with_model(evidence, self.alpha, lift_alpha, rival)
        else:
            sides = [(evidence, account), *([(self.rival.evidence, self.rival.account)] if self.rival else [])]
            uneven = max(self._imbalance(*side).uneven for side in sides)
            value, lift = limits.value(evidence, self.alpha), limits.lift(evidence, lift_alpha, rival, uneven)
            if other := limits.value(rival, lift_alpha) if rival else base:
                lift = limits.between_values(lift, evidence, other, lift_alpha)
        # Errors in estimated propensities do not cancel in a paired comparison.
        own, theirs = (
            self.propensity_error * _at_stake(each, is_modelled) if each else 0.0 for each in (evidence, rival)
        )
        value = value.widened(-ndtri(self.alpha / 2) * sqrt(own))
        return value, lift.widened(-ndtri(lift_alpha / 2) * sqrt(own + theirs))

    def _relative(self, evidence: Evidence, lift: Interval, base: Interval) -> Interval | None:
        correlation = self._limits(Account()).correlation(evidence, self._rival, self.is_modelled(evidence))
        lowest, highest = self.outcomes.lowest, self.outcomes.highest
        found = relative(lift, base, correlation)
        # An outcome that keeps to one side of 0 cannot lose more than all of itself.
        return found and found.within(-1.0 if lowest >= 0 else -inf, 1.0 if highest <= 0 else inf)

    def _allowance(self, evidence: Evidence, account: Account, value: float) -> Allowance:
        ours, rival = Side(value, self._flaws(evidence, account)), self.rival
        if not rival:
            production = Side.of_production(self.outcomes.logged.mean, account.flaws)
            return Allowance(self._straying, ours, production, account.rounded.error())
        shared = {flaw.reason for flaw in ours.flaws}
        flaws = [
            flaw if flaw.reason in shared else replace(flaw, reason=rival.blamed(flaw.reason))
            for flaw in self._flaws(rival.evidence, rival.account)
        ]
        theirs = Side(self._limits(rival.account).snips(rival.evidence), flaws)
        return Allowance(self._straying, ours, theirs, account.rounded.error(rival.account.rounded))

    def _imbalance(self, evidence: Evidence, account: Account) -> Imbalance:
        return imbalance(self.outcomes, evidence, account, 1 + 2 * self.propensity_error)

    def _flaws(self, evidence: Evidence, account: Account) -> list[Flaw]:
        """The account's, after the one that the policy's total weight shows."""
        found = self._imbalance(evidence, account)
        # Bets are not self-normalised, so weight in excess counts in full.
        bets = [self._limits(account).overweight(evidence, found.share)] if self.request.bounds else []
        return [*(replace(flaw, policy=(*flaw.policy, *bets)) for flaw in found.flaws(account)), *account.flaws]

    def _doubts(self, evidence: Evidence, account: Account) -> list[Doubt]:
        rival = self.rival
        objections = [*account.objections, *(map(rival.blamed, rival.account.objections) if rival else ())]
        is_same = account.rounded.is_production and (not rival or rival.account.rounded.is_production)
        gates = doubts(self.outcomes, evidence, rival.name if rival else "production", is_same)
        return [*map(Doubt, objections), *gates]


def _at_stake(evidence: Evidence, is_modelled: bool) -> float:
    """The variance that errors in estimated propensities bring, if their model was fitted on as many rows as the log.

    They weigh some contexts and actions too much, which matters only as far as the outcome depends on those.
    """
    covariance = evidence.covariance
    if not covariance or "explained" not in covariance.names:
        return 2 * evidence.sums.weights.variance
    uncorrected = covariance.variance(explained=1, predicted=-1 if is_modelled else 0)
    return 2 * uncorrected + UNFORESEEN * covariance.variance(weights=1, explained=-1)


def _agreeing(value: Interval, lift: Interval, rival: Interval) -> Interval:
    """The value's interval, stretched until the lift's reaches no further than the two values' intervals allow."""
    return Interval(value.value, min(value.low, lift.low + rival.high), max(value.high, lift.high + rival.low))


def _verdict(lift: Interval, against: list[Doubt]) -> Verdict:
    if against:
        return "not enough data"
    return "better" if lift.low > 0 else "worse" if lift.high < 0 else "inconclusive"
