"""From the gathered sums to the result, in the outcome's own unit and sign."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from replay.checks.account import Accountant
from replay.estimators.dominance import Row
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import MULTIPLE, Account, Flaw
from replay.evaluation.estimates import PolicyResult, SegmentResult, Settings
from replay.evaluation.gather import Gather, Gathered, Measured
from replay.evaluation.jury import Jury
from replay.evaluation.options import seen_range
from replay.evaluation.question import MAIN
from replay.evaluation.result import Evaluation
from replay.logs.log import Log
from replay.logs.tally import Tally
from replay.policies.base import Policy
from replay.policies.filled import Filled
from replay.policies.fixed import Uniform

NO_CHOICE = "It favours none of the candidates on any row. Check that its ids are the log's, or judge `uniform`."


@dataclass(frozen=True)
class Reservations:
    """What is known beyond the checks of the log."""

    doubts: dict[str, list[str]]  # By policy.
    flaws: dict[str, list[Flaw]] = field(default_factory=dict)  # By outcome.
    propensity_error: float = 0.0  # Where chances were estimated, the log's rows for each that their model saw.


def conclude(
    log: Log,
    gather: Gather,
    gathered: Gathered,
    tally: Tally,
    accountant: Accountant,
    settings: Settings,
    reservations: Reservations,
) -> Evaluation:
    whole, traffic, is_reward = gathered.whole, gathered.traffic, log.roles.higher_is_better
    main, outcomes = whole.main, whole.main.outcomes
    even = {name: float(picked / open_) for name, (open_, picked) in gathered.undecided.items() if picked}
    accounts = {}
    for name, evidence in main.policies.items():
        account = accountant(name, evidence, traffic.of_policy(name) if traffic else None)
        objections = (*reservations.doubts[name], *[NO_CHOICE] * (even.get(name) == 1), *account.objections)
        accounts[name] = replace(account, objections=objections)
    own_flaws = {
        (outcome, name): (
            *reservations.flaws.get(outcome, ()),
            *(accountant.late_in(outcome, name, evidence) if outcome in gather.question.watched else ()),
        )
        for outcome, measured in whole.measured.items()
        for name, evidence in measured.policies.items()
    }

    def by_outcome(accounts: dict[str, Account]) -> dict[str, dict[str, Account]]:
        found: dict[str, dict[str, Account]] = {outcome: {} for outcome in whole.measured}
        for (outcome, name), flaws in own_flaws.items():
            own = accounts[name]
            own = own if outcome == MAIN else own.carried(outcomes, whole.measured[outcome].outcomes)
            found[outcome][name] = replace(own, flaws=(*own.flaws, *flaws))
        return found

    spans = {
        name: seen_range(each.outcomes.lowest, each.outcomes.highest, is_reward or name != MAIN)
        for name, each in whole.measured.items()
    }
    spans |= {MAIN: gather.declared} if gather.declared else {}
    jury = Jury(gather, whole, by_outcome(accounts), spans, reservations.propensity_error)
    labels = _in_order(list(gathered.segments)) if gather.segmenting else []
    is_checked = settings.by in gathered.inspection.columns and labels
    located = {
        name: accountant.by_segment(name, each, str(settings.by)) for name, each in accounts.items() if is_checked
    }

    def in_segment(label: str | None) -> SegmentResult:
        segment, own = gathered.segments[label], {}
        for name, account in accounts.items():
            # Which rows go to actions outside the log is known; which go to listed ones that it never shows is not.
            here, overall = (each.policies[name].unsupported / each.outcomes.events for each in (segment.main, main))
            unsupported = max(account.unsupported - overall, 0.0) + here
            own[name] = replace(located[name][label] if located else account, unsupported=unsupported)
        return replace(jury, segment=segment, accounts=by_outcome(own), segments=len(labels)).result(label)

    overall, is_rate = jury.result(None), _is_rate(outcomes, is_reward)
    assumed = _assumed(log, is_rate, gather.declared is not None, settings.action_groups)
    return Evaluation(
        tally=tally,
        events=outcomes.events,
        pages=gathered.pages or None,
        outcome=str(log.roles.outcome),
        higher_is_better=is_reward,
        is_rate=is_rate,
        logged=overall.logged,
        logged_metrics=overall.logged_metrics,
        rates=[name for name in gather.question.metrics if _is_rate(whole.measured[name].outcomes, True)],
        policies=[_with_details(policy, log, gathered, main, assumed, gather.baseline) for policy in overall.policies],
        picked=jury.best(),
        guardrails=gather.question.guardrails,
        segments=list(map(in_segment, labels)),
        settings=settings,
        notes=[*_on_pages(log, gather), *_notes(log, settings, even, is_rate or gather.declared is not None)],
        source=log.source,
    )


def _with_details(
    policy: PolicyResult, log: Log, gathered: Gathered, whole: Measured, assumed: str, baseline: str | None
) -> PolicyResult:
    """What is known only of the whole log: the weights' spread, the rows that dominate, and the traffic."""
    name, traffic = policy.name, gathered.traffic
    assumes = assumed if policy.verdict == "better" else None
    per_page = policy.value * whole.outcomes.events / gathered.pages if gathered.pages else None
    policy = replace(policy, histogram=gathered.histograms[name], assumes=assumes, per_page=per_page)
    if policy.verdict == "not enough data":
        rows = gathered.heaviest[name].dominant(whole.policies[name].sums.weights)
        policy = replace(policy, reasons=policy.reasons + [_dominates(row, log) for row in rows])
    if traffic and name in traffic.policies:
        policy = replace(policy, traffic=traffic.moves(name, baseline))
    return policy


def _assumed(log: Log, is_rate: bool, has_range: bool, groups: str | None) -> str:
    """What no log can show."""
    unseen = "within --outcome-range" if has_range else f"at most {MULTIPLE} times the usual outcome"
    clauses = [
        "the policy was not fitted or picked on these rows",
        *[f"{'pages' if log.cluster_key else 'rows'} are independent"] * (not log.roles.cluster),
        *["--where does not depend on the action shown"] * (log.selection.where is not None),
        *[f"actions that share a {groups} earn the same"] * (groups is not None),
        *["no rare, huge outcome went unseen"] * (not is_rate),
        f"traffic that the log cannot account for would get {unseen}",
    ]
    return f"The verdict assumes that {', '.join(clauses[:-1])}, and {clauses[-1]}."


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


def _on_pages(log: Log, gather: Gather) -> Iterator[str]:
    unfilled = [
        name
        for name, each in gather.policies.items()
        if isinstance(each, Policy) and not isinstance(each, Filled | Uniform)
    ]
    return gather.pages.notes(log, unfilled) if gather.pages else iter(())


def _notes(log: Log, settings: Settings, even: dict[str, float], range_is_known: bool) -> list[str]:
    notes = [
        f"On {share:.0%} of the traffic, {name} favours none of the candidates, and is taken to pick among them evenly."
        for name, share in even.items()
        if 0.01 <= share < 1
    ]
    if log.propensity_model and log.propensity_model.note:
        notes.append(log.propensity_model.note)
    if settings.interval == "anytime" and log.cluster_key:
        clusters = f"the clusters in {settings.cluster}" if settings.cluster else "pages"
        notes.append(f"The anytime intervals were widened for {clusters}, without a guarantee.")
    if settings.interval == "anytime" and not range_is_known:
        notes.append("The outcome's range was taken from the log. Declare --outcome-range for the full guarantee.")
    return notes
