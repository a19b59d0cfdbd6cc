"""What a world with a known truth gives the simulator. Losses are lower for better actions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from replay.agents.observer import Observer
from replay.arrays import Floats, Ints
from replay.errors import ReplayError
from replay.learners.domains import Ball, Box
from replay.learners.protocol import Observations, Problem
from replay.learners.state import Learner, State
from replay.logs.batch import Contexts
from replay.logs.needs import Needs


class Draw(NamedTuple):
    contexts: pl.DataFrame
    expected: Floats  # (rows, N) losses, by which regret is measured
    losses: Floats  # (rows, N), as they fell


class Environment(ABC):
    """A world of discrete actions, with losses in [0, 1]."""

    name: ClassVar[str]
    is_iid: ClassVar[bool] = True  # Otherwise a round's best action cannot be told from its context.

    @property
    @abstractmethod
    def ids(self) -> pl.Series: ...

    @abstractmethod
    def draw(self, rounds: Ints, horizon: int, rng: np.random.Generator) -> Draw:
        """The rounds with these numbers, counted from 0."""

    @abstractmethod
    def panel(self) -> Any:
        """The experts of a learner that brings none: a `Panel`, or whatever `Exp4` takes."""


@dataclass
class Panel(Observer):
    """Many experts that advise in one call."""

    advise: Callable[[pl.DataFrame], Floats]  # (rows, N, M)
    columns: tuple[str, ...]
    size: int

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, choices=True)

    def start(self, learner: Learner, problem: Problem) -> State:
        return learner.start(replace(problem, experts=self.size))

    def observe(self, contexts: Contexts) -> Observations:
        return Observations(advice=self.advise(contexts.table(self.columns)))


class ContinuousEnvironment(ABC):
    """A world whose action is a point of a box or a ball."""

    name: ClassVar[str]
    loss: ClassVar[Any]  # A static function (drawn, row, action) -> loss, compiled if it is a kernel.

    @property
    @abstractmethod
    def domain(self) -> Box | Ball: ...

    @property
    def lipschitz(self) -> float | None:
        """L, on the unit box or ball, if the expected loss is convex and losses lie in [0, 1]."""
        return None

    @property
    @abstractmethod
    def best_action(self) -> Floats: ...

    @abstractmethod
    def draw(self, rows: int, rng: np.random.Generator) -> Any:
        """What `loss` needs to know of so many rounds."""

    @abstractmethod
    def expected_loss(self, actions: Floats) -> Floats:
        """For (rows, n) actions."""


def check_count(name: str, count: Any, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise ReplayError(f"{name} is {count!r}, but must be a whole number from {least} to {most:,}.")
