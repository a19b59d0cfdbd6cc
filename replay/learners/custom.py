"""A user's own learner: plain Python, a row at a time, in the same loop as ours."""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from replay.arrays import Floats, Json, as_floats
from replay.errors import ReplayError
from replay.learners.loop import Feedback
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import Round
from replay.learners.state import Learner, State


@runtime_checkable
class OwnLearner(Protocol):
    def probabilities(self, context: Json, actions: list[str], /) -> ArrayLike:
        """A probability for each action on offer, in their order. It must not learn."""

    def learn(self, context: Json, action: str, loss: float, probability: float, /) -> None:
        """`loss / probability` is an unbiased estimate of the action's loss, in every mode."""


def weigh(learner: OwnLearner, record: tuple[Json, list[str]], now: Round) -> tuple[Floats, Floats]:
    context, actions = record
    p = as_floats(answer := learner.probabilities(context, actions))
    if p.shape != (len(actions),) or not (p.min() >= 0 and abs(p.sum() - 1) < 1e-6):
        raise ReplayError(
            f"{type(learner).__name__}.probabilities must return {len(actions)} probabilities that sum to 1, "
            f"one for each action on offer, not {answer!r:.200}."
        )
    return p, p


def update(learner: OwnLearner, record: tuple[Json, list[str]], now: Round, p: Floats, told: Feedback) -> OwnLearner:
    context, actions = record
    learner.learn(context, actions[told.action], float(told.loss), float(told.probability))
    return learner


@dataclass(kw_only=True)
class CustomState(State):
    steps: ClassVar = (weigh, update)
    memory: OwnLearner

    @property
    def skips(self) -> bool:
        return False

    def inputs(self, seen: Observations) -> np.ndarray:
        assert seen.records is not None
        return seen.records


@dataclass
class Custom(Learner):
    """Each start works on a copy, so the user's object is left as it was."""

    sees: ClassVar = "records"

    learner: OwnLearner

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.learner).__name__

    def start(self, problem: Problem) -> CustomState:
        return CustomState(**self._basics(problem), memory=deepcopy(self.learner))
