"""`replay.evaluate`: check the options, gather the evidence in one pass, and judge it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from replay.errors import ReplayError, suggestion
from replay.estimators.evidence import Request
from replay.evaluation import options
from replay.evaluation.conclusion import conclude
from replay.evaluation.gather import Gather
from replay.evaluation.result import Evaluation, Settings
from replay.logs.log import Log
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
        outcome_range: The lowest and highest outcome that could occur, which "anytime" needs for its guarantee.
        baseline_policy: The name of the policy that the others must beat, in place of production.
        by: A column whose values are also judged one by one, such as a country, slot or day.
        cluster: A column, such as the user, whose rows are not independent of each other.
        estimators: More estimates to report, by name ("dr", "ips_clipped_at_10", ...), or "all".
        reward_model: For doubly robust estimates. A scikit-learn estimator or its name, which is cross-fitted;
            or your own predictions, as "scores:PATTERN" or a function of the context frame.
        seed: For the folds and samples of fitted models. Nothing else is random.
    """
    if not isinstance(log, Log):
        raise ReplayError(f"The log is a {type(log).__name__}. Open it first, with replay.scan(...).")
    options.check_interval(confidence, interval, cluster)
    declared = options.reward_range(log, outcome_range)
    by, cluster = options.grouping(log, by, "--by"), options.grouping(log, cluster, "--cluster")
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

        model = as_reward_model(reward_model, log, cluster, seed)

    gather = Gather(resolved, request, baseline_policy, by, cluster, model)
    gathered, tally = log.fold(gather, gather.needs)
    propensities = {"estimate": "estimated", "uniform": "uniform"}.get(log.roles.propensity or "", "logged")
    model_name = model.name if model else None
    settings = Settings(float(confidence), interval, baseline_policy, by, cluster, model_name, propensities)
    objections = {name: policy.doubts(log) for name, policy in resolved.items()}
    return conclude(log, gathered, tally, request, settings, objections, declared)
