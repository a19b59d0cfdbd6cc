"""The evaluation job: check the options, gather the evidence in one pass, and judge it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from replay.checks.account import Accountant
from replay.checks.diagnosis import Diagnosis
from replay.checks.inspection import Inspector
from replay.checks.views import Inspected
from replay.errors import ReplayError, suggestion
from replay.estimators.evidence import Request
from replay.estimators.family import MARGINALISED
from replay.estimators.pages import ADDITIVE, INDEPENDENT
from replay.evaluation import options
from replay.evaluation.conclusion import Reservations, conclude
from replay.evaluation.contradiction import contradictions
from replay.evaluation.estimates import Settings
from replay.evaluation.gather import Gather, Gathered, Segmenting
from replay.evaluation.groups import FLAG, Grouping, contradiction, ungrouped, with_catalogue
from replay.evaluation.page_model import PageModel
from replay.evaluation.page_scoring import PageScoring
from replay.evaluation.question import MAIN, Question
from replay.evaluation.result import Evaluation
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.passes import Both
from replay.logs.reader import PropensityModel
from replay.logs.roles import FROM_LOGGER, MARGINAL
from replay.logs.tally import Tally
from replay.models.adjustment import Adjustment
from replay.models.scores import ColumnScores
from replay.policies.base import TargetPolicy, in_full
from replay.policies.filled import filling
from replay.policies.marginal import Marginalised
from replay.policies.production import with_propensities
from replay.policies.resolving import as_policy
from replay.policies.specs import named


def judge(
    log: Log,
    policies: object,
    question: Question,
    interval: str = "beta",
    outcome_range: tuple[float, float] | None = None,
    baseline_policy: str | None = None,
    by: str | None = None,
    estimators: str | Iterable[str] = (),
    reward_model: object | None = None,
    action_groups: str | None = None,
    page_model: str | None = None,
    seed: int = 0,
) -> Evaluation:
    declared, by = options.reward_range(log, outcome_range), None if by is None else log.grouping(by, "--by")
    chosen = options.chosen_estimators(estimators, reward_model is not None, bool(log.roles.context))
    _check_groups(action_groups, MARGINALISED in options.estimator_names(estimators), bool(chosen))
    log = with_catalogue(log, action_groups) if isinstance(action_groups, str) else log
    resolved = {name: as_policy(given, log, f"The policy {name!r}") for name, given in named(policies).items()}
    if baseline_policy is not None and baseline_policy not in resolved:
        known = suggestion(str(baseline_policy), resolved)
        raise ReplayError(f"--baseline-policy must name one of the policies, and {baseline_policy!r} does not. {known}")
    bounds = options.betting_bounds(log, question, declared) if interval == "anytime" else {}
    requests = {name: Request(bounds=each) for name, each in bounds.items()} | {MAIN: Request(chosen, bounds.get(MAIN))}

    log, model = with_propensities(log, seed), None
    is_asked = any(estimator.needs_model for estimator in chosen.values())
    for policy in resolved.values() if is_asked and not log.roles.continuous else ():
        in_full(policy)
    # Errors in fitted propensities matter only as far as the outcome follows the context and the action.
    if is_asked or (log.propensity_model and log.propensity_model.rows):
        from replay.evaluation.reward import as_reward_model

        model = as_reward_model(reward_model, log, seed)

    readers = (policy for policy in resolved.values() if not isinstance(policy.scorer, ColumnScores))
    inputs = [name for policy in readers for name, _ in policy.needs.inputs]
    inspector = Inspector.of(log, filter(None, [by]), seed, inputs)
    segmenting, adjustment = None if by is None else Segmenting.by(by), None if bounds else Adjustment.of(log, seed)
    gather = Gather(resolved, inspector, question, requests, baseline_policy, segmenting, model, adjustment, declared)
    gather = _on_pages(gather, log, page_model)
    if action_groups is not None:
        if gather.pages and (gather.pages.name != INDEPENDENT or gather.pages.kind != MARGINAL):
            raise ReplayError(f"{FLAG} needs marginal propensities, and --page-model {INDEPENDENT}. Leave it out.")
        return _by_groups(log, gather, Grouping.of(log, action_groups, question, seed))
    gathered, tally = log.fold(gather, gather.needs)
    return _concluded(log, gather, gathered, tally, _reservations(log, gather, tally, log.propensity_model))


def judge_held_out(
    log: Log,
    policies: dict[str, TargetPolicy],
    rivals: dict[str, TargetPolicy],
    question: Question,
    inspector: Inspector,
    diagnosis: Diagnosis,
    segments: Segmenting | None = None,
) -> list[Evaluation]:
    """Against production, and then against each rival, in one pass. The checks are those of the whole log."""
    for policy in policies.values():
        policy.check(log)
    gather = Gather(
        policies, inspector, question, segmenting=segments, adjustment=Adjustment.of(diagnosis.inspected.log, 0)
    )
    plain = Question(question.confidence, question.outcome, question.sign)
    gather = _on_pages(gather, log, None)
    rivals = {name: filling(each, gather.pages.facts if gather.pages else None) for name, each in rivals.items()}
    against = (replace(gather, policies=gather.policies | {n: each}, baseline=n) for n, each in rivals.items())
    gathers = [gather, *(replace(each, question=plain) for each in against)]
    found, tally = log.fold(
        lambda batch: np.array([each(batch) for each in gathers]), Needs.union(each.needs for each in gathers)
    )
    reservations = _reservations(log, replace(gather, policies=policies | rivals), tally, log.propensity_model)
    return [_concluded(log, *pair, tally, reservations, diagnosis) for pair in zip(gathers, found, strict=True)]


def _on_pages(gather: Gather, log: Log, asked: str | None) -> Gather:
    """With policies that fill the log's pages, if it has slots."""
    if not (pages := PageModel.of(log, gather.policies.values(), asked)):
        return gather
    if pages.name == ADDITIVE and gather.request(MAIN).bounds:
        raise ReplayError(f"--interval anytime cannot take the weights of --page-model {ADDITIVE}. Use the default.")
    policies = {name: filling(each, pages.facts) for name, each in gather.policies.items()}
    scoring = PageScoring(pages, log.propensity_model, gather.reward_model) if pages.facts.has_pages else None
    return replace(gather, policies=policies, pages=pages, page_scoring=scoring)


def _check_groups(column: str | None, is_asked: bool, has_others: bool) -> None:
    if is_asked and column is None:
        raise ReplayError(f"--estimator {MARGINALISED} needs each action's group. Name that column with {FLAG}.")
    if column is not None and has_others:
        raise ReplayError(
            f"{FLAG} goes with --estimator {MARGINALISED} alone. Leave out the others, and --reward-model."
        )


def _by_groups(log: Log, gather: Gather, grouping: Grouping) -> Evaluation:
    """The policies are also weighed action by action, to set the one estimate against the other."""
    policies = {
        name: Marginalised(in_full(each), grouping.groups, grouping.production)
        for name, each in gather.policies.items()
    }
    gather = replace(gather, policies=dict(policies))
    (gathered, alone), tally = log.fold(
        lambda batch: Both(gather(batch), ungrouped(policies, gather.question, batch)), gather.needs
    )
    main, reservations = gathered.whole.main, _reservations(log, gather, tally, grouping.production)
    for (outcome, measured), row in zip(gathered.whole.measured.items(), alone, strict=True):
        title = str(log.roles.outcome) if outcome == MAIN else outcome
        for name, own in zip(policies, row, strict=True):
            reservations.doubts[name] += contradiction(
                measured.outcomes, measured.policies[name], own, grouping.column, title
            )
    result = _concluded(
        log, gather, gathered, tally, replace(reservations, flaws=grouping.flaws), groups=grouping.column
    )
    for policy, evidence in zip(result.policies, alone[0], strict=True):
        weights, sign = evidence.sums.weights, gather.question.sign
        plain = {
            "ips": weights.mean * weights.total / main.outcomes.events,
            "snips": weights.mean if weights.total else main.outcomes.logged.mean,
        }
        policy.estimates.update({name: sign * value + 0.0 for name, value in plain.items()})
    return result


def _reservations(log: Log, gather: Gather, tally: Tally, model: PropensityModel | None) -> Reservations:
    doubts = {name: [*log.sources[0].doubts, *policy.doubts(log)] for name, policy in gather.policies.items()}
    return Reservations(doubts, propensity_error=max(tally.rows / model.rows, 1.0) if model and model.rows else 0.0)


def _concluded(
    log: Log,
    gather: Gather,
    gathered: Gathered,
    tally: Tally,
    reservations: Reservations,
    whole: Diagnosis | None = None,
    groups: str | None = None,
) -> Evaluation:
    """`whole` is of the log that these rows were held out from."""
    inspected, against = Inspected(log, gathered.inspection), contradictions(log, gather, gathered)
    reservations = replace(
        reservations, doubts={name: own + against[name] for name, own in reservations.doubts.items()}
    )
    accountant = Accountant(whole.with_policies(inspected) if whole else Diagnosis.of(inspected, tally), inspected)
    return conclude(log, gather, gathered, tally, accountant, _settings(log, gather, groups), reservations)


def _settings(log: Log, gather: Gather, groups: str | None) -> Settings:
    origins = {"estimate": "estimated", "uniform": "uniform", FROM_LOGGER: "logger"}
    model, segmenting = gather.reward_model, gather.segmenting
    readings = {name: reading for name, policy in gather.policies.items() if (reading := policy.reading)}
    return Settings(
        confidence=gather.question.confidence,
        interval="anytime" if gather.request(MAIN).bounds else "beta",
        baseline_policy=gather.baseline,
        by=segmenting.name if segmenting else None,
        cluster=log.roles.cluster,
        action_groups=groups,
        page_model=gather.pages.name if gather.pages else None,
        slot_propensity=gather.pages.kind if gather.pages else None,
        reward_model=model.name if model else None,
        propensities=origins.get(log.roles.propensity or "", "logged"),
        readings=readings | ({"the reward model": model.reading} if model and model.reading else {}),
    )
