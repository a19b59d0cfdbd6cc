"""Confidence limits that hold at every sample size at once, for watching a log as it grows.

At the true mean m, the product over rows of (1 + c y) / (1 + c m) is a non-negative martingale for any stake c, and
so is its average over a grid of stakes; Ville's inequality bounds the chance that it ever passes 2 / alpha. The sums
are those of logarithmic smoothing (Sakhi, Aouali, Alquier and Chopin, 2024).
"""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats
from replay.estimators.beta import Interval
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.sums import Additive

STAKES = 2.0 ** -np.arange(1, 21)


@dataclass(frozen=True)
class Bounds:
    """What must be fixed before the bets are placed."""

    lowest: float
    highest: float
    heaviest_event: float = 1.0


@dataclass(frozen=True)
class Bets(Additive):
    """Σ log(1 + c y) for each stake c, with y a weight times the reward's rise from the floor or fall from the cap."""

    rise: Floats
    fall: Floats

    @classmethod
    def of(cls, weights: Floats, rewards: Rewards, bounds: Bounds) -> Bets:
        """Weights are w for a value, and w - 1 for the lift over production."""
        scaled = rewards.weigh(weights) / (bounds.heaviest_event * (bounds.highest - bounds.lowest))
        rise, fall = rewards.values - bounds.lowest, bounds.highest - rewards.values
        return cls(_log_wealth(scaled * rise), _log_wealth(scaled * fall))

    def value(self, outcomes: Outcomes, bounds: Bounds, alpha: float) -> Interval:
        rise, fall = (_least(wealth, 0.0, outcomes, bounds, alpha) for wealth in (self.rise, self.fall))
        return _between(bounds.lowest + rise, bounds.highest - fall)

    def lift(self, outcomes: Outcomes, bounds: Bounds, alpha: float) -> Interval:
        rise, fall = (_least(wealth, -1.0, outcomes, bounds, alpha) for wealth in (self.rise, self.fall))
        return _between(rise, -fall)


def _between(low: float, high: float) -> Interval:
    """The limits cross if the weights are too large, which the caller allows for."""
    return Interval((low + high) / 2, low, high)


def _log_wealth(gains: Floats) -> Floats:
    distinct, counts = np.unique(gains[gains != 0], return_counts=True)
    return np.array([(np.log1p(stake * distinct) * counts).sum() for stake in STAKES])


def _least(wealth: Floats, floor: float, outcomes: Outcomes, bounds: Bounds, alpha: float) -> float:
    """The largest mean that the bets refute, in the reward's unit, by bisection."""
    stakes = STAKES * outcomes.events / (outcomes.rows * bounds.heaviest_event)
    needed = np.log(len(STAKES) * 2 / alpha)
    refuted, standing = floor, 1.0
    for _ in range(44):
        mean = (refuted + standing) / 2
        if np.logaddexp.reduce(wealth - outcomes.rows * np.log1p(stakes * mean)) >= needed:
            refuted = mean
        else:
            standing = mean
    return refuted * (bounds.highest - bounds.lowest)
