"""`replay.plan`."""

import os
from collections.abc import Iterable

from replay.api.specs import PolicyLike, Several, files_in, opened
from replay.errors import ReplayError
from replay.evaluation.options import check_interval
from replay.logs.log import Log, checked_log
from replay.planning import options
from replay.planning.job import make_plan
from replay.planning.options import Share
from replay.planning.result import Plan
from replay.policies.specs import named


def plan(
    log: Log,
    policy: Several[PolicyLike],
    *,
    explore: Share | Iterable[Share] | None = None,
    lift: Share = options.USUAL_LIFT,
    rows_per_day: float | None = None,
    confidence: float = 0.95,
    trust: str | Iterable[str] = (),
    seed: int = 0,
) -> Plan:
    """Say how long to explore, and at what cost, before a log can show that a policy beats production.

    Args:
        log: From `replay.scan`. It needs no propensities: without them, production is taken to be deterministic.
        policy: The candidate: one policy or SPEC, as `evaluate` takes it.
        explore: Shares of the traffic to spread evenly over the actions on offer. By default, from 1% to 20%.
        lift: The gain to detect, as a share of production's mean: "3%" or 0.03.
        rows_per_day: How fast the log grows. Without it, that is taken from the log's `time`, if it has one.
        confidence: The level of the later verdict, and of a cost that the log can measure.
        trust: As in `replay.load`, for a saved policy.
        seed: For the folds and samples of fitted models. Nothing else is random.
    """
    options.check_rows_per_day(rows_per_day)
    check_interval(confidence, "beta", None)
    log, shares = checked_log(log, needs_propensities=False), options.explored_shares(explore)
    gain = options.relative_lift(lift, log.roles.higher_is_better)
    (name, given), *others = named(policy).items()
    if others:
        raise ReplayError("A plan is for one policy. Make one for each.")
    spec = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    result = make_plan(log, name, opened(given, trust), spec, shares, gain, rows_per_day, confidence, seed)
    return result.having_read(*log.paths, *files_in(policy))
