"""Confidence limits for sums and quotients, from those of their parts (MOVER: Zou and Donner, 2008).

Each part brings its own reach on the side that matters, so its skew and its padding carry over. A correlation of None
stands for the worst case.
"""

from dataclasses import dataclass
from math import copysign, sqrt

import numpy as np

from replay.arrays import Floats
from replay.estimators.beta import Interval
from replay.estimators.covariance import Covariance, Signs, signed


def correlations(covariance: Floats) -> Floats:
    """What does not vary goes with nothing else."""
    deviations = np.sqrt(covariance.diagonal().clip(0))
    scale = np.outer(deviations, deviations)
    matrix = np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0).clip(-1, 1)
    np.fill_diagonal(matrix, 1.0)
    return matrix


def correlation_in(covariance: Floats) -> float:
    return float(correlations(covariance)[0, 1])


def weighted_sum(parts: list[Interval], factors: list[float], correlation: Floats | None) -> Interval:
    values, lows, highs = np.array([[part.value, part.low, part.high] for part in parts]).T
    signs, value = np.array(factors), float(values @ factors)

    def reach(toward: Floats) -> float:
        each = signs * np.where(toward > 0, highs - values, values - lows)
        return float(np.abs(each).sum()) if correlation is None else sqrt(max(each @ correlation @ each, 0.0))

    return Interval(value, value - reach(-signs), value + reach(signs))


def relative(top: Interval, bottom: Interval, correlation: float | None) -> Interval | None:
    """The top over the size of the bottom, by Fieller's rule. None if the bottom could be 0."""
    if not bottom.excludes_zero:
        return None
    opposite = None if correlation is None else -correlation
    if bottom.value < 0:
        return relative(top, -bottom, opposite)
    found = Interval(top.value / bottom.value, _least(top, bottom, correlation), -_least(-top, bottom, opposite))
    return found.holding(found.value)


def _least(top: Interval, bottom: Interval, correlation: float | None) -> float:
    """The q at which the lower limit of top - q bottom is 0. It has the sign of the top's lower limit."""
    a, b = top.value - top.low, bottom.high - bottom.value if top.low > 0 else bottom.value - bottom.low
    half = top.value * bottom.value - a * b * (copysign(1, -top.low) if correlation is None else correlation)
    square, constant = bottom.value**2 - b * b, top.low * (top.value + a)
    root = sqrt(max(half * half - square * constant, 0.0))
    return constant / (half + root) if half > 0 else (half - root) / square


@dataclass(frozen=True)
class Traced:
    """An interval, with how its error is made of the errors of some means."""

    interval: Interval
    signs: Signs


@dataclass(frozen=True)
class Propagation:
    """Arithmetic on estimates that are all made of the means in one covariance."""

    covariance: Covariance | None  # None for the worst case.

    def sum(self, *terms: tuple[float, Traced]) -> Traced:
        factors, parts = [factor for factor, _ in terms], [part for _, part in terms]
        matrix = correlations(self.covariance.between([part.signs for part in parts])) if self.covariance else None
        interval = weighted_sum([part.interval for part in parts], factors, matrix)
        return Traced(interval, signed(*((factor, part.signs) for factor, part in terms)))

    def quotient(self, top: Traced, bottom: Traced, seen: float = 1.0) -> Traced | None:
        """Over the size of the bottom. `seen` is the share of their correlation that can be trusted."""
        correlation = correlation_in(self.covariance.between([top.signs, bottom.signs])) if self.covariance else None
        if not (found := relative(top.interval, bottom.interval, correlation and correlation * seen)):
            return None
        size = bottom.interval.value
        return Traced(found, signed((1 / abs(size), top.signs), (-found.value / size, bottom.signs)))
