"""Convex losses over a box or a ball."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from replay.arrays import Floats
from replay.compiling import kernel
from replay.errors import ReplayError
from replay.learners.domains import Ball, Box
from replay.simulation.environment import ContinuousEnvironment, check_count


class Targets(NamedTuple):
    best: Floats
    diameter: float
    draws: Floats


@kernel
def missed(targets: Targets, row: int, action: Floats) -> float:
    squared = 0.0
    for i in range(len(action)):
        squared += (action[i] - targets.best[i]) ** 2
    return 1.0 if targets.draws[row] * targets.diameter < math.sqrt(squared) else 0.0


@dataclass(frozen=True)
class Convex(ContinuousEnvironment):
    """A round is lost with a probability that grows with the distance from a best point, which lies off centre."""

    name: ClassVar = "convex"
    loss = staticmethod(missed)

    dimensions: int = 2
    shape: str = "ball"

    def __post_init__(self) -> None:
        check_count("dimensions", self.dimensions, 1, 1000)
        if self.shape not in ("ball", "box"):
            raise ReplayError(f"shape must be 'ball' or 'box', not {self.shape!r}.")

    @property
    def domain(self) -> Box | Ball:
        ones = np.ones(self.dimensions)
        return Ball(0 * ones, 1.0) if self.shape == "ball" else Box(-ones, ones)

    @property
    def lipschitz(self) -> float:
        return 1 / (1.6 * self.domain.reach)

    @property
    def best_action(self) -> Floats:
        return np.resize([0.6, -0.6], self.dimensions) * self.domain.reach / math.sqrt(self.dimensions)

    def draw(self, rows: int, rng: np.random.Generator) -> Targets:
        return Targets(self.best_action, 1 / self.lipschitz, rng.random(rows))

    def expected_loss(self, actions: Floats) -> Floats:
        return np.linalg.norm(actions - self.best_action, axis=1) * self.lipschitz
