"""A user's own learner: plain Python, a row at a time, in the same loop as ours."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.learners.loop import Rounds
from replay.learners.protocol import Observations, Problem
from replay.learners.state import Learner, State


@runtime_checkable
class OwnLearner(Protocol):
    def probabilities(self, context: dict[str, Any], actions: list[Any]) -> Any:
        """A probability for each action on offer, in their order. It must not learn."""

    def learn(self, context: dict[str, Any], action: Any, loss: float, probability: float) -> None:
        """`loss / probability` is an unbiased estimate of the action's loss, in every mode."""


class Memory(NamedTuple):
    learner: OwnLearner
    records: Any


def weigh(m: Memory, row: int, t: int, p: Floats) -> None:
    context, actions = m.records[row]
    answer = m.learner.probabilities(context, actions)
    try:
        given = np.asarray(answer, dtype=float)
    except (TypeError, ValueError):
        given = np.empty(0)
    if given.shape != (len(actions),) or not (given.min() >= 0 and abs(given.sum() - 1) < 1e-6):
        raise ReplayError(
            f"{type(m.learner).__name__}.probabilities must return {len(actions)} probabilities that sum to 1, "
            f"one for each action on offer, not {answer!r:.200}."
        )
    p[: len(given)], p[len(given) :] = given, 0.0


def update(m: Memory, row: int, column: int, loss: float, baseline: float, divisor: float) -> None:
    context, actions = m.records[row]
    m.learner.learn(context, actions[column], float(loss), float(divisor))


@dataclass(kw_only=True)
class CustomState(State):
    steps: ClassVar = (weigh, update)

    learner: OwnLearner

    @property
    def skips(self) -> bool:
        return False

    def memory(self, seen: Observations, rounds: Rounds, frozen: bool) -> Memory:
        return Memory(self.learner, seen.records)


@dataclass
class Custom(Learner):
    """Each start works on a copy, so the user's object is left as it was."""

    sees: ClassVar = "records"

    learner: OwnLearner

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.learner).__name__

    def start(self, problem: Problem) -> CustomState:
        return CustomState(**self._basics(problem), learner=deepcopy(self.learner))
