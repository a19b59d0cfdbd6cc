"""`replay.evaluate`: check the options, gather the evidence in one pass, and judge it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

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
from replay.policies.fixed import Scores
from replay.policies.spec import as_policy, named


def evaluate(
    log: Log,
    policies: Any,
    *,
    confidence: float = 0.95,
    interval: str = "beta",
    outcome_range: tuple[float, float] | None = None,
    baseline_policy: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    estimators: str | Iterable[str] = (),
    reward_model: Any = None,
    seed: int = 0,
) -> Evaluation:
    """Estimate what each policy would have earned on the log's traffic, and whether it beats production.

    Args:
        log: From `replay.scan`.
        policies: A policy or SPEC, a list of them, or a dict of them by name.
        confidence: The intervals' level. Those of the lifts hold for all policies together.
        interval: "beta", or "anytime" for a wider one that stays valid however often a growing log is looked at.
        outcome_range: The lowest and highest outcome that could occur. Weight that the log cannot account for is
            then given the worst case, and "anytime" its guarantee.
        baseline_policy: The name of the policy that the others must beat, in place of production.
        by: A column whose values are also judged one by one, such as a country, slot or day.
        cluster: As in `replay.scan`, for this call alone.
        estimators: More estimates to report, by name ("dr", "ips_clipped_at_10", ...), or "all".
        reward_model: For doubly robust estimates. A scikit-learn estimator or its name, which is cross-fitted;
            or your own predictions, as "scores:PATTERN" or a function of the context frame.
        seed: For the folds and samples of fitted models. Nothing else is random.
    """
    if not isinstance(log, Log):
        raise ReplayError(f"The log is a {type(log).__name__}. Open it first, with replay.scan(...).")
    options.check_interval(confidence, interval, cluster)
    chosen = confidence, interval, outcome_range, baseline_policy, by, estimators, reward_model, seed
    return judge(options.clustered(log, cluster), policies, *chosen)


def judge(
    log: Log,
    policies: Any,
    confidence: float,
    interval: str = "beta",
    outcome_range: tuple[float, float] | None = None,
    baseline_policy: str | None = None,
    by: str | None = None,
    estimators: str | Iterable[str] = (),
    reward_model: Any = None,
    seed: int = 0,
    whole: tuple[Inspector, Diagnosis] | None = None,
) -> Evaluation:
    """`whole` is for rows that were held out of a larger log: how that was checked, and what was found."""
    declared, by = options.reward_range(log, outcome_range), options.grouping(log, by, "--by")
    resolved = {name: as_policy(given, log, f"The policy {name!r}") for name, given in named(policies).items()}
    if baseline_policy is not None and baseline_policy not in resolved:
        known = suggestion(str(baseline_policy), resolved)
        raise ReplayError(f"--baseline-policy must name one of the policies, and {baseline_policy!r} does not. {known}")
    chosen = options.chosen_estimators(estimators, reward_model is not None, bool(log.roles.context))
    request = Request(chosen, options.betting_bounds(log, declared) if interval == "anytime" else None)

    model = None
    if log.roles.propensity == "estimate":
        from replay.experts.propensity import with_propensities

        log = with_propensities(log, seed=seed)
    if any(estimator.needs_model for estimator in chosen.values()):
        from replay.experts.reward import as_reward_model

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
