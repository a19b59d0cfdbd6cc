"""Choosing among several policies, whose lifts err together as far as they act alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from replay.arrays import Floats, one_thread
from replay.estimators.beta import Interval
from replay.estimators.propagation import correlations, weighted_sum

DRAWS = 8192
QUANTILES = 128


@dataclass(frozen=True, eq=False)
class Field:
    """The errors of several lifts."""

    covariance: Floats

    def alpha_for_each(self, alpha: float) -> float:
        """The level at which all the intervals hold together (max-t). It is never below Bonferroni's."""
        draws, errors = _normal(self._correlations)
        rank = draws.shape[1]
        if rank == 1:
            return alpha
        # Only the directions are random. How far a normal vector reaches along one is known exactly.
        gains = np.abs(errors).max(axis=1) / np.linalg.norm(draws, axis=1)
        gains = np.sort(gains)[::-1]
        gains = np.concatenate([gains[:QUANTILES], gains[QUANTILES:].reshape(QUANTILES, -1).mean(axis=1)])
        shares = np.repeat([1, DRAWS / QUANTILES - 1], QUANTILES) / DRAWS
        low, high = -ndtri(alpha / 2), -ndtri(alpha / 2 / len(self.covariance))
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if shares @ chdtrc(rank, (middle / gains) ** 2) > alpha else (low, middle)
        return float(2 * ndtr(-high))

    def gap(self, one: int, other: int, lifts: list[Interval]) -> Interval:
        """The first lift less the second."""
        pair = [one, other]
        return weighted_sum([lifts[one], lifts[other]], [1.0, -1.0], self._correlations[np.ix_(pair, pair)])

    def optimism(self, among: list[int], lifts: Floats) -> float:
        """By how much the highest of those estimates is expected to flatter its policy, for having been the highest.

        It is the winner's mean error in simulated repeats, whose true lifts lie only as far apart as noise leaves them.
        """
        covariance, spread = self.covariance[np.ix_(among, among)], lifts[among] - lifts[among].mean()
        if not spread.any():
            return 0.0
        noise = covariance.trace() - covariance.sum() / len(among)
        truths, errors = spread * np.sqrt(max(1 - noise / (spread @ spread), 0.0)), _normal(covariance)[1]
        errors -= errors.mean(axis=1, keepdims=True)  # What they share picks no winner.
        return max(float(errors[np.arange(DRAWS), (truths + errors).argmax(axis=1)].mean()), 0.0)

    @cached_property
    def _correlations(self) -> Floats:
        return correlations(self.covariance)


@one_thread()
def _normal(covariance: Floats) -> tuple[Floats, Floats]:
    """Independent draws, and errors with that covariance. Principal axes keep the policies' order from mattering."""
    sizes, axes = np.linalg.eigh(covariance)
    kept = sizes > 1e-9 * sizes[-1]
    factors = (axes * np.where((axes**3).sum(axis=0) < 0, -1, 1))[:, kept] * np.sqrt(sizes[kept])
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, int(kept.sum())))
    draws = np.vstack([half, -half])
    return draws, draws @ factors.T
