"""Convex sets of continuous actions. Learners work on the unit box or ball: action = center + scale · x."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from replay.arrays import Floats, as_floats
from replay.compiling import kernel
from replay.errors import ReplayError


@dataclass(init=False)
class Box:
    """Each coordinate between its `low` and its `high`. Two numbers give an interval."""

    low: Floats
    high: Floats

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = _vector("low", low), _vector("high", high)
        if self.low.shape != self.high.shape or not (self.low < self.high).all():
            raise ReplayError(f"A box needs a low under each high, not {self.low.tolist()} and {self.high.tolist()}.")

    @property
    def center(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def scale(self) -> Floats:
        return (self.high - self.low) / 2

    @property
    def reach(self) -> float:
        """R: how far the unit set goes from its center."""
        return math.sqrt(len(self.low))


@dataclass(init=False)
class Ball:
    """Every point within `radius` of `center`."""

    center: Floats
    radius: float
    reach = 1.0

    def __init__(self, center: ArrayLike, radius: float) -> None:
        if (radii := _vector("radius", radius)).shape != (1,) or radii[0] <= 0:
            raise ReplayError(f"A ball needs one positive radius, not {radius!r}.")
        self.center, self.radius = _vector("center", center), float(radii[0])

    @property
    def scale(self) -> Floats:
        return np.full(len(self.center), float(self.radius))


@kernel
def squared_norm(x: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] ** 2
    return total


@kernel
def project(x: Floats, size: float, is_ball: bool) -> None:
    """Onto the unit ball or box, shrunk to `size`."""
    shrink = size / max(math.sqrt(squared_norm(x)), size) if is_ball else 1.0
    for i in range(len(x)):
        x[i] = min(max(x[i] * shrink, -size), size)


def _vector(name: str, given: ArrayLike) -> Floats:
    vector = np.atleast_1d(as_floats(given))
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise ReplayError(f"{name} must be a finite number or a list of them, not {given!r}.")
    return vector
