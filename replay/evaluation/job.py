"""The evaluation job: check the options, gather the evidence in one pass, and judge it."""

from __future__ import annotations

from collections.abc import Iterable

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
from replay.models.logger import with_propensities
from replay.policies.fixed import Scores
from replay.policies.specs import as_policy, named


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
    whole: tuple[Inspector, Diagnosis] | None = None,
) -> Evaluation:
    """`whole` is for rows that were held out of a larger log: how that was checked, and what was found."""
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

    inputs = [name for policy in resolved.values() for name, _ in policy.needs.inputs if not isinstance(policy, Scores)]
    inspector = whole[0] if whole else Inspector.of(log, filter(None, [by]), seed, inputs)
    gather = Gather(resolved, inspector, request, baseline_policy, by, model, declared)
    gathered, tally = log.fold(gather, gather.needs)
    inspected = Inspected(log, gathered.inspection)
    accountant = Accountant(whole[1].with_policies(inspected) if whole else Diagnosis.of(inspected, tally), inspected)
    propensities = {"estimate": "estimated", "uniform": "uniform"}.get(log.roles.propensity or "", "logged")
    model_name = model.name if model else None
    settings = Settings(float(confidence), interval, baseline_policy, by, log.roles.cluster, model_name, propensities)
    return conclude(log, resolved, gathered, tally, request, settings, accountant, declared)
