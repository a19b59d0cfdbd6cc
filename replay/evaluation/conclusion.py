"""From the gathered sums to the result, in the outcome's own unit and sign."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import polars as pl

from replay.estimators.beta import Interval
from replay.estimators.dominance import Row
from replay.estimators.evidence import Request
from replay.estimators.intervals import spanning
from replay.estimators.outcomes import Outcomes
from replay.estimators.verdict import Judge
from replay.evaluation.gather import Gathered, Segment
from replay.evaluation.options import seen_range
from replay.evaluation.result import Evaluation, PolicyResult, SegmentResult, Settings
from replay.logs.log import Log
from replay.logs.reader import Tally
from replay.report.views.log import source_of

NO_CHOICE = "It favours none of the candidates on any row. Check that its ids are the log's, or judge `uniform`."


def conclude(
    log: Log,
    gathered: Gathered,
    tally: Tally,
    request: Request,
    settings: Settings,
    objections: dict[str, list[str]],
    declared: tuple[float, float] | None,
) -> Evaluation:
    whole = reduce(add, gathered.segments.values())
    outcomes = whole.outcomes
    span = declared or seen_range(log, outcomes.lowest, outcomes.highest)
    span = min(span[0], outcomes.lowest), max(span[1], outcomes.highest)
    even = {name: float(picked / open_) for name, (open_, picked) in gathered.undecided.items() if picked}
    objections = {name: found + [NO_CHOICE] * (even.get(name) == 1) for name, found in objections.items()}
    model = log.propensity_model
    modelled = max(outcomes.rows / model.rows, 1.0) if model else 0.0
    panel = _Panel(request, settings, objections, span, log.roles.higher_is_better, modelled)
    overall = panel.judge(None, whole, 1)
    labels = _in_order(list(gathered.segments)) if settings.by else []
    is_rate = _is_rate(outcomes, log.roles.higher_is_better)
    return Evaluation(
        tally=tally,
        events=outcomes.events,
        outcome=str(log.roles.outcome),
        higher_is_better=log.roles.higher_is_better,
        is_rate=is_rate,
        logged=overall.logged,
        policies=[_with_details(policy, log, gathered, whole) for policy in overall.policies],
        segments=[panel.judge(label, gathered.segments[label], len(labels)) for label in labels],
        settings=settings,
        notes=_notes(settings, even, range_is_known=is_rate or declared is not None),
        source=source_of(log),
    )


@dataclass(frozen=True)
class _Panel:
    """Judges every policy on some rows."""

    request: Request
    settings: Settings
    objections: dict[str, list[str]]
    span: tuple[float, float]
    higher_is_better: bool
    propensity_error: float

    def judge(self, label: str | None, segment: Segment, segments: int) -> SegmentResult:
        baseline = self.settings.baseline_policy
        comparisons = max(len(segment.policies) - (baseline is not None), 1) * segments
        outcomes, alpha = spanning(segment.outcomes, *self.span), 1 - self.settings.confidence
        judge = Judge(outcomes, self.request, alpha, comparisons, propensity_error=self.propensity_error)
        inherited = []
        if baseline is not None:
            judge = replace(judge, rival=segment.policies[baseline], rival_name=baseline)
            inherited = [f"The log cannot speak for {baseline}. {reason}" for reason in self.objections[baseline]]
        policies = []
        for name, evidence in segment.policies.items():
            found = judge(evidence, self.objections[name] + inherited)
            if name == baseline:
                same = Interval(0.0, 0.0, 0.0)
                found = replace(found, lift=same, verdict="inconclusive", reasons=["It is the baseline."], outlook=None)
            policies.append(PolicyResult(name=name, **vars(found if self.higher_is_better else found.mirrored())))
        logged = judge.value(segment.production)
        return SegmentResult(label, segment.outcomes.rows, logged if self.higher_is_better else -logged, policies)


def _with_details(policy: PolicyResult, log: Log, gathered: Gathered, whole: Segment) -> PolicyResult:
    """What is known only of the whole log: the weights' spread, the rows that dominate, and the traffic."""
    name, traffic = policy.name, gathered.traffic
    policy = replace(policy, histogram=gathered.histograms[name])
    if policy.verdict == "not enough data":
        rows = gathered.suspects[name].dominant(whole.policies[name].sums.weights)
        policy = replace(policy, reasons=policy.reasons + [_dominates(row, log) for row in rows])
    if traffic and name in traffic.policies:
        policy = replace(
            policy, traffic=traffic.moves(name), unsupported=policy.unsupported + traffic.never_shown(name)
        )
    return policy


def _dominates(row: Row, log: Log) -> str:
    outcome = row.reward if log.roles.higher_is_better else 0.0 - row.reward
    return (
        f"One row dominates the estimate: {log.locate(row.position)} has propensity {row.propensity:.3g}"
        f" and {log.roles.outcome} {outcome:g}, and counts {row.weight:,.0f} times."
    )


def _in_order(labels: list[str | None]) -> list[str | None]:
    """Numbers by size, then text, then the empty label."""
    frame = pl.DataFrame({"label": labels}, schema={"label": pl.String})
    return frame.sort(pl.col("label").cast(pl.Float64, strict=False), "label", nulls_last=True)["label"].to_list()


def _is_rate(outcomes: Outcomes, higher_is_better: bool) -> bool:
    """Only outcomes of 0 and 1 have a variance as large as m (1 - m)."""
    ends = {0.0, 1.0 if higher_is_better else -1.0}
    mean = abs(outcomes.logged.mean)
    return {outcomes.lowest, outcomes.highest} <= ends and outcomes.variance >= mean * (1 - mean) * (1 - 1e-6)


def _notes(settings: Settings, even: dict[str, float], range_is_known: bool) -> list[str]:
    notes = [
        f"On {share:.0%} of the traffic, {name} favours none of the candidates, and is taken to pick among them evenly."
        for name, share in even.items()
        if 0.01 <= share < 1
    ]
    if settings.propensities == "estimated":
        notes.append(
            "Propensities were estimated from the context, not logged. The figures hold only if the context has all"
            " that production looked at, and the model could learn how."
        )
    if settings.interval == "anytime" and not range_is_known:
        notes.append("The outcome's range was taken from the log. Declare --outcome-range for the full guarantee.")
    return notes
