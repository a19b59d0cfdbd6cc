"""`replay.backtest`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Literal

from replay.api.learned import LearnedPolicy
from replay.api.recipe import constraints_of, recipe_of
from replay.api.specs import ExpertLike, Several
from replay.backtesting.job import walk_forward
from replay.backtesting.periods import Periods
from replay.backtesting.result import Backtest
from replay.errors import ReplayError
from replay.evaluation.options import check_interval
from replay.evaluation.question import Named, Quotient, asked
from replay.learners import LearnerLike
from replay.logs.formula import Outcome
from replay.logs.log import Log, checked_log
from replay.policies.constrained import Ids, Share, Shares


def backtest(
    log: Log,
    learner: Several[LearnerLike] | None = None,
    *,
    every: str | timedelta = "1d",
    delay: str | timedelta | None = None,
    from_scratch: bool = False,
    experts: Several[ExpertLike] | None = None,
    rate: float | str | Sequence[float | str] | None = None,
    baseline: float | str | None = None,
    mode: Literal["ips", "rejection"] | None = None,
    explore: float | None = None,
    exclude: Ids | None = None,
    max_share: Shares | None = None,
    max_change: Share | None = None,
    trust: str | Iterable[str] = (),
    metrics: Named[Outcome] | None = None,
    ratios: Named[Quotient] | None = None,
    guardrails: str | Iterable[str] | None = None,
    confidence: float = 0.95,
    time: str | None = None,
    cluster: str | None = None,
    seed: int = 0,
) -> Backtest[LearnedPolicy]:
    """Estimate what retraining every period would have earned: train on the past, judge on the next period, go on.

    Args:
        log: From `replay.scan`, in time order.
        every: A period's length, such as "6h", "1d", "1w" or "1mo".
        delay: How long an outcome takes to be known. Younger rows are not learned from yet. By default it is the
            `window` given to `replay.scan`, if any.
        from_scratch: Train each period's policy exactly as `train` would, which takes many times as long.
        learner, experts, rate, baseline, mode, explore, exclude, max_share, max_change, trust, seed: As in `train`.
        metrics, ratios, guardrails, confidence: As in `evaluate`, for all the periods together.
        time, cluster: As in `replay.scan`, for this call alone.
    """
    check_interval(confidence, "beta", cluster)
    log = _timed(checked_log(log, cluster).renumbered(), time)
    log, question = asked(log, confidence, metrics, ratios, guardrails)
    limits = constraints_of(log, None, exclude, max_share, max_change)
    recipe, inputs = recipe_of(log, learner, experts, rate, baseline, mode, explore or 0.0, limits, trust, seed)
    result = walk_forward(LearnedPolicy, log, Periods.of(log, every, delay), recipe, from_scratch, question)
    vars(result.policy)["inputs"] = inputs
    return result.having_read(*inputs)


def _timed(log: Log, time: str | None) -> Log:
    if time is None:
        return log
    column = log.grouping(time, "--time")
    if log.roles.time not in (None, column):
        raise ReplayError(f"The log was scanned with time={log.roles.time!r}. Leave out time={time!r}, or scan by it.")
    return replace(log, roles=replace(log.roles, time=column))
