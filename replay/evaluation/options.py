"""The user's options, checked and made into what the pass needs."""

from collections.abc import Iterable
from math import isfinite
from numbers import Real

from replay.errors import ReplayError, suggestion
from replay.estimators.betting import Bounds
from replay.estimators.family import ALWAYS, ESTIMATORS, WITH_MODEL, Estimator, estimator_named
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.roles import NO_COLUMN, split_names

INTERVALS = ("beta", "anytime")


def check_interval(confidence: float, interval: str, cluster: str | None) -> None:
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise ReplayError(f"--confidence is {confidence!r}, but must lie between 0 and 1, such as 0.95.")
    if interval not in INTERVALS:
        raise ReplayError(f"There is no interval {interval!r}. {suggestion(str(interval), INTERVALS)}")
    if interval == "anytime" and cluster not in (None, NO_COLUMN):
        raise ReplayError("--interval anytime has its guarantee only for independent rows. Use the default interval.")


def chosen_estimators(names: str | Iterable[str], has_model: bool, has_context: bool) -> dict[str, Estimator]:
    """Those asked for, and the plain model-based ones wherever a reward model is in use."""
    wanted = [part for name in split_names(names) for part in split_names(name)]
    found = {name: estimator_named(name) for name in wanted if name not in (*ALWAYS, "all")}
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


def seen_range(log: Log, lowest: float, highest: float) -> tuple[float, float]:
    """The rewards' range. An outcome that never varies is taken for one side of a click: 0 or 1, or 0 or itself."""
    if lowest < highest:
        return lowest, highest
    other = 0.0 if lowest else 1.0 if log.roles.higher_is_better else -1.0
    return min(lowest, other), max(lowest, other)


def betting_bounds(log: Log, declared: tuple[float, float] | None) -> Bounds:
    """Bets need their limits beforehand, so whatever was not declared costs a light pass."""
    lowest, highest = declared or seen_range(log, log.census().lowest_reward, log.census().highest_reward)
    return Bounds(lowest, highest, max(log.map(_heaviest_event), default=1.0) if log.roles.weight else 1.0)


def _heaviest_event(batch: Batch) -> float:
    return float(batch.events.max())
