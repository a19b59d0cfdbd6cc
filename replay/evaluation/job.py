"""The evaluation job: check the options, gather the evidence in one pass, and judge it."""

from collections.abc import Iterable

import numpy as np

from replay.checks.account import Accountant
from replay.checks.diagnosis import Diagnosis
from replay.checks.inspection import Inspector
from replay.checks.views import Inspected
from replay.errors import ReplayError, suggestion
from replay.estimators.evidence import Request
from replay.evaluation import options
from replay.evaluation.conclusion import conclude
from replay.evaluation.estimates import Settings
from replay.evaluation.gather import Gather
from replay.evaluation.result import Evaluation
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.roles import FROM_LOGGER
from replay.models.scores import ColumnScores
from replay.policies.base import TargetPolicy
from replay.policies.production import with_propensities
from replay.policies.resolving import as_policy
from replay.policies.specs import named


def judge(
    log: Log,
    policies: object,
    confidence: float,
    interval: str = "beta",
    outcome_range: tuple[float, float] | None = None,
    baseline_policy: str | None = None,
    by: str | None = None,
    estimators: str | Iterable[str] = (),
    reward_model: object | None = None,
    seed: int = 0,
) -> Evaluation:
    declared, by = options.reward_range(log, outcome_range), None if by is None else log.grouping(by, "--by")
    resolved = {name: as_policy(given, log, f"The policy {name!r}") for name, given in named(policies).items()}
    if baseline_policy is not None and baseline_policy not in resolved:
        known = suggestion(str(baseline_policy), resolved)
        raise ReplayError(f"--baseline-policy must name one of the policies, and {baseline_policy!r} does not. {known}")
    chosen = options.chosen_estimators(estimators, reward_model is not None, bool(log.roles.context))
    request = Request(chosen, options.betting_bounds(log, declared) if interval == "anytime" else None)

    log, model = with_propensities(log, seed), None
    if any(estimator.needs_model for estimator in chosen.values()):
        from replay.evaluation.reward import as_reward_model

        model = as_reward_model(reward_model, log, seed)

    readers = (policy for policy in resolved.values() if not isinstance(policy.scorer, ColumnScores))
    inputs = [name for policy in readers for name, _ in policy.needs.inputs]
    inspector = Inspector.of(log, filter(None, [by]), seed, inputs)
    gather = Gather(resolved, inspector, request, baseline_policy, by, model, declared)
    gathered, tally = log.fold(gather, gather.needs)
    inspected = Inspected(log, gathered.inspection)
    accountant = Accountant(Diagnosis.of(inspected, tally), inspected)
    settings = _settings(log, gather, confidence, interval)
    return conclude(log, _doubts(log, resolved), gathered, tally, request, settings, accountant, declared)


def judge_held_out(
    log: Log,
    policies: dict[str, TargetPolicy],
    rivals: dict[str, TargetPolicy],
    confidence: float,
    inspector: Inspector,
    diagnosis: Diagnosis,
) -> list[Evaluation]:
    """Against production, and then against each rival, in one pass. The checks are those of the whole log."""
    for policy in policies.values():
        policy.check(log)
    gathers = [Gather(policies, inspector)]
    gathers += [Gather(policies | {name: rival}, inspector, baseline=name) for name, rival in rivals.items()]
    needs, doubts = Needs.union(gather.needs for gather in gathers), _doubts(log, policies | rivals)
    found, tally = log.fold(lambda batch: np.array([gather(batch) for gather in gathers]), needs)
    results = []
    for gather, gathered in zip(gathers, found, strict=True):
        inspected, settings = Inspected(log, gathered.inspection), _settings(log, gather, confidence, "beta")
        accountant, own = (
            Accountant(diagnosis.with_policies(inspected), inspected),
            {n: doubts[n] for n in gather.policies},
        )
        results.append(conclude(log, own, gathered, tally, gather.request, settings, accountant, None))
    return results


def _doubts(log: Log, policies: dict[str, TargetPolicy]) -> dict[str, list[str]]:
    return {name: [*log.sources[0].doubts, *policy.doubts(log)] for name, policy in policies.items()}


def _settings(log: Log, gather: Gather, confidence: float, interval: str) -> Settings:
    propensities = {"estimate": "estimated", "uniform": "uniform", FROM_LOGGER: "logger"}.get(
        log.roles.propensity or "", "logged"
    )
    model, cluster = gather.reward_model, log.roles.cluster
    readings = {name: reading for name, policy in gather.policies.items() if (reading := policy.reading)}
    readings |= {"the reward model": model.reading} if model and model.reading else {}
    name = model.name if model else None
    return Settings(float(confidence), interval, gather.baseline, gather.by, cluster, name, propensities, readings)
