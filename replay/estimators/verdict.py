"""From a policy's evidence, and what the checks of the log found, to its value, lift and verdict."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Literal

from scipy.special import ndtri

from replay.estimators.allowance import Allowance, Side
from replay.estimators.beta import Interval
from replay.estimators.evidence import Evidence, Request
from replay.estimators.gates import Doubt, doubts
from replay.estimators.imbalance import Imbalance, imbalance
from replay.estimators.intervals import Limits
from replay.estimators.outcomes import AMPLE, Outcomes
from replay.estimators.planning import Outlook, outlook
from replay.estimators.unaccounted import Account, Flaw, Straying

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
        return replace(self, **vars(value), lift=-self.lift, estimates=estimates)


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
    comparisons: int = 1  # lifts share alpha equally among this many (Bonferroni)
    rival: Rival | None = None
    propensity_error: float = 0.0  # the variance that estimated propensities add, as a multiple of the value's own
    worst_case: tuple[float, float] | None = None  # the declared range of the reward

    def production(self, evidence: Evidence, account: Account) -> Interval:
        """Any policy's account holds the flaws that bear on production."""
        value = self._limits(Account()).value(evidence, self.alpha)
        margin = self._straying.margin(Side.of_production(value.value, account.flaws).flaws, value.value)
        return margin.around(value).within(self.outcomes.lowest, self.outcomes.highest)

    def __call__(self, evidence: Evidence, account: Account | None = None, logged: Interval | None = None) -> Judgement:
        """`logged` is production's value, with whose interval those of the policy are made to agree."""
        outcomes, weights, account = self.outcomes, evidence.sums.weights, account or Account()
        found = {
            name: estimator.estimate(evidence.estimates[name], weights.total, outcomes)
            for name, estimator in self.request.estimators.items()
        }
        sndr = found["sndr"][0] if "sndr" in found and not self.rival else None
        lift_alpha, width = self.alpha / self.comparisons, outcomes.highest - outcomes.lowest
        value, sampled, is_modelled = self._sampled(evidence, account, sndr, lift_alpha, logged)
        allowance = self._allowance(evidence, account, value.value)
        lift = allowance.widened(sampled).within(-width, width).holding(sampled.value)
        value = allowance.margin(allowance.ours).around(value.widened(account.rounded.error()))
        if rival := self.rival:
            theirs = self._limits(rival.account).value(rival.evidence, self.alpha)
            logged = allowance.margin(allowance.theirs).around(theirs).within(outcomes.lowest, outcomes.highest)
        if logged:
            alone = sampled if self.comparisons == 1 else self._sampled(evidence, account, sndr, self.alpha, logged)[1]
            value = _agreeing(value, allowance.widened(alone), logged)

        gates = self._doubts(evidence, account)
        against = [gate for gate in gates if gate.binding]
        deciding, allowances = allowance.explain(sampled, is_gated=bool(against))
        against += deciding
        against += [gate for gate in gates if not gate.binding and (against or not lift.excludes_zero)]
        verdict = _verdict(lift, against)
        growth = max((doubt.growth for doubt in against), default=1.0)
        mean_weight, snips = weights.total / outcomes.events, self._limits(account).snips(evidence)
        return Judgement(
            **vars(value.within(outcomes.lowest, outcomes.highest)),
            lift=lift,
            verdict=verdict,
            reasons=[doubt.reason for doubt in against],
            allowances=allowances,
            outlook=None if verdict in ("better", "worse") else outlook(outcomes, evidence, lift, lift_alpha, growth),
            estimator="sndr" if is_modelled else "snips",
            estimates={"ips": weights.mean * mean_weight, "snips": snips} | {n: v for n, (v, _) in found.items()},
            thresholds={name: found[name][1] for name, each in self.request.estimators.items() if each.tuned},
            rough=outcomes.informative_rows(weights) < AMPLE,
            ess=weights.effective_rows,
            mean_weight=mean_weight,
            unsupported=account.unsupported,
        )

    @property
    def _straying(self) -> Straying:
        return Straying(self.outcomes, self.worst_case)

    def _limits(self, account: Account) -> Limits:
        supported = account.supported and (not self.rival or self.rival.account.supported)
        return Limits(self.outcomes, self.request.bounds, supported, account.rounded.weight)

    def _sampled(
        self, evidence: Evidence, account: Account, sndr: float | None, lift_alpha: float, logged: Interval | None
    ) -> tuple[Interval, Interval, bool]:
        """The value and the lift as far as chance alone goes, and whether a reward model narrowed them."""
        limits, rival = self._limits(account), self.rival.evidence if self.rival else None
        modelled = None if sndr is None else limits.with_model(evidence, sndr, self.alpha, lift_alpha)
        sides = [(evidence, account), *([(self.rival.evidence, self.rival.account)] if self.rival else [])]
        uneven = max(self._imbalance(*side).uneven for side in sides)
        value, lift = modelled or (limits.value(evidence, self.alpha), limits.lift(evidence, lift_alpha, rival, uneven))
        other = limits.value(rival, lift_alpha) if rival else logged
        if other and not modelled:
            lift = limits.between_values(lift, evidence, other, lift_alpha)
        # Errors in estimated propensities do not cancel in a paired comparison.
        error = sqrt(2 * self.propensity_error * evidence.sums.weights.variance)
        value, lift = value.widened(-ndtri(self.alpha / 2) * error), lift.widened(-ndtri(lift_alpha / 2) * error)
        return value, lift, modelled is not None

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


def _agreeing(value: Interval, lift: Interval, rival: Interval) -> Interval:
    """The value's interval, stretched until the lift's reaches no further than the two values' intervals allow."""
    return Interval(value.value, min(value.low, lift.low + rival.high), max(value.high, lift.high + rival.low))


def _verdict(lift: Interval, against: list[Doubt]) -> Verdict:
    if against:
        return "not enough data"
    return "better" if lift.low > 0 else "worse" if lift.high < 0 else "inconclusive"
