"""Every policy judged on some rows: on each outcome, against its guardrails, and against the other policies."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from replay.estimators.beta import Interval
from replay.estimators.choosing import Field
from replay.estimators.covariance import signed
from replay.estimators.evidence import value_signs
from replay.estimators.intervals import spanning
from replay.estimators.propagation import Propagation, weighted_sum
from replay.estimators.ratios import Metric, Quotients
from replay.estimators.unaccounted import Account
from replay.estimators.verdict import Judge, Judgement, Rival
from replay.evaluation.estimates import Best, PolicyResult, SegmentResult
from replay.evaluation.gather import Gather, Segment
from replay.evaluation.question import MAIN
from replay.policies.marginal import Marginalised

NO_LIFT = Interval(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class _Judged:
    """One outcome's figures."""

    judge: Judge
    logged: Interval
    policies: dict[str, Judgement]
    base: Interval  # Production's value, or the baseline's.


@dataclass(frozen=True)
class Jury:
    gather: Gather
    segment: Segment
    accounts: dict[str, dict[str, Account]]  # By outcome and policy.
    spans: dict[str, tuple[float, float]]  # Each outcome's range in the whole log.
    propensity_error: float
    segments: int = 1  # That share the confidence level.

    def result(self, label: str | None) -> SegmentResult:
        question, main = self.gather.question, self._judged[MAIN]
        policies = []
        for name, found in main.policies.items():
            found = self._as_picked(name) if name == self._best and len(self._contenders) > 1 else found
            found = found if question.sign > 0 else found.mirrored()
            found = found.marginalised() if isinstance(self.gather.policies[name], Marginalised) else found
            metrics = {each: self._metric(each, name) for each in (*question.metrics, *question.ratios)}
            guardrails = [
                each.judged(metrics.get(each.metric, Metric.of(found)), self._objections(each.metric, name))
                for each in (question.guardrails if name in self._contenders else ())
            ]
            policies.append(PolicyResult(name=name, metrics=metrics, guardrails=guardrails, **vars(found)))
        logged = {name: self._logged(name) for name in (*question.metrics, *question.ratios)}
        rows = self.segment.main.outcomes.rows
        return SegmentResult(label, rows, main.logged if question.sign > 0 else -main.logged, logged, policies)

    def best(self) -> Best:
        """A policy is tied with it unless the log shows it to be worse."""
        judged, names = self._judged[MAIN].policies, list(self.gather.policies)
        tied = [name for name in names if name != self._best and not self._is_beaten(name)]
        among = [names.index(name) for name in (self._best, *tied) if self._is_sound(name)]
        lifts, found = np.array([each.lift.value for each in judged.values()]), judged[self._best]
        is_picked = self._field and len(among) > 1 and self._best != self.gather.baseline
        optimism = self._field.optimism(among, lifts) if self._field and is_picked else 0.0
        lift, base = max(found.lift.value - optimism, found.lift.low), abs(found.value - found.lift.value)
        sign = self.gather.question.sign
        return Best(
            self._best, tied, sign * lift + 0.0, sign * lift / base + 0.0 if found.relative_lift and base else None
        )

    @property
    def _alpha(self) -> float:
        return 1 - self.gather.question.confidence

    @property
    def _contenders(self) -> list[str]:
        return [name for name in self.gather.policies if name != self.gather.baseline]

    @cached_property
    def _judged(self) -> dict[str, _Judged]:
        return {outcome: self._on(outcome) for outcome in self.segment.measured}

    def _judge(self, outcome: str) -> Judge:
        """Its lifts share the level equally (Bonferroni)."""
        gather, measured, accounts = self.gather, self.segment.measured[outcome], self.accounts[outcome]
        rival = gather.baseline and Rival(
            gather.baseline, measured.policies[gather.baseline], accounts[gather.baseline]
        )
        is_main, lift_alpha = outcome == MAIN, self._alpha / self.segments / max(len(self._contenders), 1)
        return Judge(
            spanning(measured.outcomes, *self.spans[outcome]),
            gather.request(outcome),
            self._alpha if is_main else lift_alpha,  # A guardrail may limit a metric's value.
            lift_alpha,
            rival or None,
            self.propensity_error,
            gather.declared if is_main else None,
            "sndr" if is_main and gather.reward_model else "adjusted",
        )

    def _on(self, outcome: str) -> _Judged:
        judge, measured, accounts = self._judge(outcome), self.segment.measured[outcome], self.accounts[outcome]
        if outcome == MAIN and self._field and len(self._contenders) > 1:
            places = [place for place, name in enumerate(measured.policies) if name in self._contenders]
            contenders = Field(self._field.covariance[np.ix_(places, places)])
            judge = replace(judge, lift_alpha=contenders.alpha_for_each(self._alpha / self.segments))
        base = logged = judge.production(measured.production, next(iter(accounts.values())))
        found = {}
        if rival := judge.rival:
            own = replace(judge, rival=None)(rival.evidence, rival.account)
            base, own = Metric.of(own).interval, replace(own, lift=NO_LIFT, relative_lift=NO_LIFT, outlook=None)
            found[rival.name] = replace(own, verdict="inconclusive", reasons=["It is the baseline."])
        policies = {
            name: found.get(name) or judge(each, accounts[name], base) for name, each in measured.policies.items()
        }
        return _Judged(judge, logged, policies, base)

    @cached_property
    def _field(self) -> Field | None:
        """None for one policy, and for intervals whose guarantee may rest on no measured correlation."""
        joint, main, judge = self.segment.joint, self.segment.main, self._judge(MAIN)
        if not joint or judge.request.bounds:
            return None
        baseline, lifts, unseen = self.gather.baseline, [], []
        stray = max(map(abs, judge.outcomes.attested_extremes)) * judge.outcomes.informative_weight
        for number, (name, evidence) in enumerate(main.policies.items()):
            is_modelled, base = judge.is_modelled(evidence), {"logged": 1.0}
            if baseline is not None:
                base = dict(value_signs(is_modelled, f"{list(main.policies).index(baseline)} "))
            lifts.append(signed((1, value_signs(is_modelled, f"{number} ")), (-1, base)))
            # With few clicks two lifts may share them all by chance, so each has one of its own that was not seen.
            heaviest = max(evidence.sums.favoured.largest, evidence.sums.avoided.largest) * (name != baseline)
            unseen.append((heaviest * stray / main.outcomes.events) ** 2)
        return Field(joint.between(lifts) + np.diag(unseen))

    @cached_property
    def _best(self) -> str:
        """The highest estimate, among those that the log can speak for if there are any."""
        judged = self._judged[MAIN].policies
        return max(judged, key=lambda name: (self._is_sound(name), judged[name].lift.value))

    def _is_sound(self, name: str) -> bool:
        found = self._judged[MAIN].policies[name]
        return found.verdict != "not enough data" or not (found.rough or self._objections(MAIN, name))

    def _as_picked(self, name: str) -> Judgement:
        """The winner may be any of them, so its value too needs an interval that holds for all together."""
        main = self._judged[MAIN]
        if name == self.gather.baseline:
            return main.policies[name]
        judge, found = replace(main.judge, alpha=main.judge.lift_alpha), main.policies[name]
        wider = judge(self.segment.main.policies[name], self.accounts[MAIN][name], main.base)
        return replace(found, low=min(wider.low, found.low), high=max(wider.high, found.high))

    def _is_beaten(self, name: str) -> bool:
        main, names = self._judged[MAIN], list(self.gather.policies)
        if not self._is_sound(self._best) or (name in self._contenders and self._objections(MAIN, name)):
            return False
        lifts, pair = [each.lift for each in main.policies.values()], (names.index(self._best), names.index(name))
        if not self._field or self.gather.baseline in (name, self._best):
            return weighted_sum([lifts[place] for place in pair], [1.0, -1.0], None).low > 0
        # The truly best policy must escape all the others, but from one side only.
        stretch = ndtri(self._alpha / max(len(names) - 1, 2)) / ndtri(main.judge.lift_alpha / 2)
        gap = self._field.gap(*pair, lifts)
        return bool(gap.value > stretch * (gap.value - gap.low))

    def _objections(self, metric: str, name: str) -> list[str]:
        ratio = self.gather.question.ratios.get(metric)
        outcomes = [metric if metric in self._judged else MAIN, *([ratio.bottom] if ratio else [])]
        found = (
            self._judged[each].judge.objections(self.segment.measured[each].policies[name], self.accounts[each][name])
            for each in outcomes
        )
        return list(dict.fromkeys(reason for reasons in found for reason in reasons))

    def _metric(self, metric: str, name: str) -> Metric | None:
        own = Metric.of(self._judged[metric].policies[name])
        if not (ratio := self.gather.question.ratios.get(metric)):
            return own
        quotients, bottom = self._quotients(metric, name), self._judged[ratio.bottom]
        surplus = self._judged[metric]
        seen = surplus.judge.seen(self.segment.measured[metric].policies[name])
        found = quotients.compared(own, Metric.of(bottom.policies[name]), (surplus.base, bottom.base), seen)
        return found and replace(found, lift=NO_LIFT, relative_lift=NO_LIFT) if name == self.gather.baseline else found

    def _logged(self, metric: str) -> Interval | None:
        if not (ratio := self.gather.question.ratios.get(metric)):
            return self._judged[metric].logged
        quotients = self._quotients(metric, next(iter(self.gather.policies)))
        if self.gather.baseline is not None:  # Production's own correlation was not measured.
            quotients = replace(quotients, propagation=Propagation(None))
        found = quotients.value(self._judged[metric].logged, self._judged[ratio.bottom].logged)
        return found.interval if found else None

    def _quotients(self, metric: str, name: str) -> Quotients:
        covariance = None if self.gather.request(metric).bounds else self.segment.ratios[metric, name]
        return Quotients(self.gather.question.ratios[metric].guess, Propagation(covariance))
