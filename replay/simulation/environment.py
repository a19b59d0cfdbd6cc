"""What a world with a known truth gives the simulator. Losses are lower for better actions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError
from replay.learners.domains import Ball, Box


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
    def panel(self) -> Panel | dict[str, object]:
        """The experts of a learner that brings none."""


class Panel(NamedTuple):
    """Many experts that advise in one call."""

    advise: Callable[[pl.DataFrame], Floats]  # (rows, N, M)
    columns: tuple[str, ...]
    size: int


class ContinuousEnvironment(ABC):
    """A world whose action is a point of a box or a ball."""

    name: ClassVar[str]
    loss: ClassVar[
        staticmethod[..., float]
    ]  # A static function (drawn, row, action) -> loss, compiled if it is a kernel.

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
    def draw(self, rows: int, rng: np.random.Generator) -> object:
        """What `loss` needs to know of so many rounds."""

    @abstractmethod
    def expected_loss(self, actions: Floats) -> Floats:
        """For (rows, n) actions."""


def check_count(name: str, count: object, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise ReplayError(f"{name} is {count!r}, but must be a whole number from {least} to {most:,}.")
