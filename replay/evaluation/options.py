"""The user's options, checked and made into what the pass needs."""

from collections.abc import Iterable
from math import isfinite
from numbers import Real

import numpy as np

from replay.arrays import Floats
from replay.errors import ReplayError, suggestion
from replay.estimators.betting import Bounds
from replay.estimators.family import ALWAYS, ESTIMATORS, MARGINALISED, WITH_MODEL, Estimator, estimator_named
from replay.evaluation.question import MAIN, Question
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.roles import NO_COLUMN, split_names
from replay.logs.tally import Tally

INTERVALS = ("beta", "anytime")


def check_interval(confidence: float, interval: str, cluster: str | None) -> None:
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise ReplayError(f"--confidence is {confidence!r}, but must lie between 0 and 1, such as 0.95.")
    if interval not in INTERVALS:
        raise ReplayError(f"There is no interval {interval!r}. {suggestion(str(interval), INTERVALS)}")
    if interval == "anytime" and cluster not in (None, NO_COLUMN):
        raise ReplayError("--interval anytime has its guarantee only for independent rows. Use the default interval.")


def estimator_names(names: str | Iterable[str]) -> list[str]:
    return [part for name in split_names(names) for part in split_names(name)]


def chosen_estimators(names: str | Iterable[str], has_model: bool, has_context: bool) -> dict[str, Estimator]:
    """Those asked for, and the plain model-based ones wherever a reward model is in use."""
    wanted = estimator_names(names)
    found = {name: estimator_named(name) for name in wanted if name not in (*ALWAYS, MARGINALISED, "all")}
    if "all" in wanted:
        found = {
            name: each for name, each in ESTIMATORS.items() if has_model or has_context or not each.needs_model
        } | found
    if has_model or any(estimator.needs_model for estimator in found.values()):
        found = {name: ESTIMATORS[name] for name in WITH_MODEL} | found
    return found


def reward_range(log: Log, outcome_range: tuple[float, float] | None) -> tuple[float, float] | None:
    """The declared range of the outcome, as rewards."""
    if outcome_range is None:
        return None
    if len(outcome_range) != 2 or not all(map(isfinite, outcome_range)) or outcome_range[0] >= outcome_range[1]:
        raise ReplayError(f"--outcome-range is {outcome_range}, but must be the lowest and then the highest outcome.")
    low, high = map(float, outcome_range)
    return (low, high) if log.roles.higher_is_better else (-high, -low)


def seen_range(lowest: float, highest: float, is_reward: bool) -> tuple[float, float]:
    """An outcome that never varies is taken for one side of a click: 0 or 1, or 0 or itself. A loss is negated."""
    if lowest < highest:
        return lowest, highest
    other = 0.0 if lowest else 1.0 if is_reward else -1.0
    return min(lowest, other), max(lowest, other)


def betting_bounds(log: Log, question: Question, declared: tuple[float, float] | None) -> dict[str, Bounds]:
    """For each outcome. Bets need their limits beforehand, so whatever was not declared costs a light pass."""
    if declared and not (log.roles.weight or question.metrics or question.ratios):
        return {MAIN: Bounds(*declared)}

    def extremes(batch: Batch) -> dict[str, Floats]:
        outcomes = question.outcomes(batch).items()
        return {name: np.array([-each.min(), each.max(), batch.events.max()]) for name, each in outcomes}

    found, tally = dict[str, Floats](), Tally()
    for some in log.without_propensities.map(extremes, tally=tally):
        found = {name: np.maximum(each, found.get(name, each)) for name, each in some.items()}
    if not found:
        raise log.empty(tally)
    bounds = {}
    for name, each in found.items():
        lowest, highest, heaviest = -float(each[0]), float(each[1]), float(each[2])
        seen = seen_range(lowest, highest, log.roles.higher_is_better or name != MAIN)
        bounds[name] = Bounds(*(declared if declared and name == MAIN else seen), heaviest)
    return bounds
