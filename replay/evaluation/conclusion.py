"""From the gathered sums to the result, in the outcome's own unit and sign."""

from dataclasses import dataclass, replace

import polars as pl

from replay.checks.account import Accountant
from replay.estimators.beta import Interval
from replay.estimators.dominance import Row
from replay.estimators.evidence import Request
from replay.estimators.intervals import spanning
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import MULTIPLE, Account
from replay.estimators.verdict import Judge, Rival
from replay.evaluation.estimates import PolicyResult, SegmentResult, Settings
from replay.evaluation.gather import Gathered, Segment
from replay.evaluation.options import seen_range
from replay.evaluation.result import Evaluation
from replay.logs.log import Log
from replay.logs.tally import Tally

NO_CHOICE = "It favours none of the candidates on any row. Check that its ids are the log's, or judge `uniform`."


def conclude(
    log: Log,
    doubts: dict[str, list[str]],  # Each policy's own.
    gathered: Gathered,
    tally: Tally,
    request: Request,
    settings: Settings,
    accountant: Accountant,
    declared: tuple[float, float] | None,
) -> Evaluation:
    whole = gathered.whole
    outcomes = whole.outcomes
    span = declared or seen_range(log, outcomes.lowest, outcomes.highest)
    even = {name: float(picked / open_) for name, (open_, picked) in gathered.undecided.items() if picked}
    accounts, traffic = {}, gathered.traffic
    for name, own in doubts.items():
        account = accountant(name, whole.policies[name], traffic.of_policy(name) if traffic else None)
        objections = (*own, *[NO_CHOICE] * (even.get(name) == 1), *account.objections)
        accounts[name] = replace(account, objections=objections)
    model = log.propensity_model
    modelled = max(outcomes.rows / model.rows, 1.0) if model and model.rows else 0.0
    panel = _Panel(request, settings, accounts, span, declared, log.roles.higher_is_better, modelled)
    overall = panel.judge(None, whole, 1)
    labels = _in_order(list(gathered.segments)) if settings.by else []
    is_rate = _is_rate(outcomes, log.roles.higher_is_better)
    by_segment = {name: accountant.by_segment(name, each, by) for name, each in accounts.items() if (by := settings.by)}

    def in_segment(label: str | None) -> _Panel:
        segment, own = gathered.segments[label], {}
        for name, account in accounts.items():
            # Which rows go to actions outside the log is known; which go to listed ones that it never shows is not.
            here, overall = (each.policies[name].unsupported / each.outcomes.events for each in (segment, whole))
            unsupported = max(account.unsupported - overall, 0.0) + here
            own[name] = replace(by_segment[name][label], unsupported=unsupported)
        return replace(panel, accounts=own)

    assumed = _assumed(log, is_rate, declared is not None)
    return Evaluation(
        tally=tally,
        events=outcomes.events,
        outcome=str(log.roles.outcome),
        higher_is_better=log.roles.higher_is_better,
        is_rate=is_rate,
        logged=overall.logged,
        policies=[_with_details(policy, log, gathered, whole, assumed) for policy in overall.policies],
        segments=[in_segment(label).judge(label, gathered.segments[label], len(labels)) for label in labels],
        settings=settings,
        notes=_notes(log, settings, even, range_is_known=is_rate or declared is not None),
        source=log.source,
    )


@dataclass(frozen=True)
class _Panel:
    """Judges every policy on some rows."""

    request: Request
    settings: Settings
    accounts: dict[str, Account]
    span: tuple[float, float]
    declared: tuple[float, float] | None
    higher_is_better: bool
    propensity_error: float

    def judge(self, label: str | None, segment: Segment, segments: int) -> SegmentResult:
        baseline = self.settings.baseline_policy
        comparisons = max(len(segment.policies) - (baseline is not None), 1) * segments
        outcomes, alpha = spanning(segment.outcomes, *self.span), 1 - self.settings.confidence
        rival = None if baseline is None else Rival(baseline, segment.policies[baseline], self.accounts[baseline])
        judge = Judge(outcomes, self.request, alpha, comparisons, rival, self.propensity_error, self.declared)
        logged = judge.production(segment.production, next(iter(self.accounts.values())))
        policies = []
        for name, evidence in segment.policies.items():
            if name == baseline:
                found = replace(judge, rival=None)(evidence, self.accounts[name])
                same = Interval(0.0, 0.0, 0.0)
                found = replace(found, lift=same, verdict="inconclusive", reasons=["It is the baseline."], outlook=None)
            else:
                found = judge(evidence, self.accounts[name], logged)
            policies.append(PolicyResult(name=name, **vars(found if self.higher_is_better else found.mirrored())))
        return SegmentResult(label, segment.outcomes.rows, logged if self.higher_is_better else -logged, policies)


def _with_details(policy: PolicyResult, log: Log, gathered: Gathered, whole: Segment, assumed: str) -> PolicyResult:
    """What is known only of the whole log: the weights' spread, the rows that dominate, and the traffic."""
    name, traffic = policy.name, gathered.traffic
    assumes = assumed if policy.verdict == "better" else None
    policy = replace(policy, histogram=gathered.histograms[name], assumes=assumes)
    if policy.verdict == "not enough data":
        rows = gathered.heaviest[name].dominant(whole.policies[name].sums.weights)
        policy = replace(policy, reasons=policy.reasons + [_dominates(row, log) for row in rows])
    if traffic and name in traffic.policies:
        policy = replace(policy, traffic=traffic.moves(name))
    return policy


def _assumed(log: Log, is_rate: bool, has_range: bool) -> str:
    """What no log can show."""
    unseen = "within --outcome-range" if has_range else f"at most {MULTIPLE} times the usual {log.roles.outcome}"
    clauses = [
        "it was not fitted or picked on these rows",
        *["rows are independent"] * (not log.roles.cluster),
        *["--where does not depend on the action shown"] * (log.selection.where is not None),
        *["no rare, huge outcome went unseen"] * (not is_rate),
        f"traffic that the log cannot account for would get {unseen}",
    ]
    return f"This assumes that {', '.join(clauses[:-1])}, and {clauses[-1]}."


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


def _notes(log: Log, settings: Settings, even: dict[str, float], range_is_known: bool) -> list[str]:
    notes = [
        f"On {share:.0%} of the traffic, {name} favours none of the candidates, and is taken to pick among them evenly."
        for name, share in even.items()
        if 0.01 <= share < 1
    ]
    if log.propensity_model and log.propensity_model.note:
        notes.append(log.propensity_model.note)
    if settings.interval == "anytime" and settings.cluster:
        notes.append(f"The anytime intervals were widened for the clusters in {settings.cluster}, without a guarantee.")
    if settings.interval == "anytime" and not range_is_known:
        notes.append("The outcome's range was taken from the log. Declare --outcome-range for the full guarantee.")
    return notes
