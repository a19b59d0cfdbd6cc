"""The sums behind the default intervals, and how records of sums add up."""

from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np

from replay.arrays import Floats
from replay.estimators.moments import Moments, Rewards, dot


def merge(a: object, b: object) -> object:
    """Add two partial results. Dicts add key by key, and None stands for nothing."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict) and isinstance(b, dict):
        return {key: merge(a.get(key), b.get(key)) for key in a | b}
    return add(a, b)


@dataclass(frozen=True)
class Additive:
    """A record whose sum with another is the sum of each field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: merge(own, vars(other)[name]) for name, own in vars(self).items()})


def split(weights: Floats, rival: Floats | None) -> tuple[Floats, Floats]:
    """How much more, and how much less, a policy weighs each row than its rival does. None is production."""
    gap = weights - (1.0 if rival is None else rival)
    favoured = gap.clip(0.0, np.inf)  # twice as quick as np.maximum with a scalar
    return favoured, np.subtract(favoured, gap, out=gap)


@dataclass(frozen=True)
class WeightSums(Additive):
    """A policy's weighted rewards: on all rows, and on those that it favours or avoids compared with its rival."""

    weights: Moments
    favoured: Moments
    avoided: Moments
    cube: float  # Σ k² w³
    excess: float  # Σ k² (w - 1)²

    @classmethod
    def of(cls, weights: Floats, rewards: Rewards, rival: Floats | None = None) -> WeightSums:
        favoured, avoided = (Moments.of(side, rewards) for side in split(weights, rival))
        if rival is None:
            excess = favoured.square + avoided.square
        else:
            gap = rewards.weigh(weights - 1)
            excess = dot(gap, gap)
        weighed = rewards.weigh(weights)
        return cls(Moments.of(weights, rewards), favoured, avoided, dot(weighed * weighed, weights), excess)

    def on(self, weights: Floats, rewards: Rewards, rival: Floats | None = None) -> WeightSums:
        """The same weights on another outcome, which spares what depends on the weights alone."""
        own, events = weights[rewards.away], None if rewards.events is None else rewards.events[rewards.away]
        sides = own, *split(own, None if rival is None else rival[rewards.away])
        pairs = zip((self.weights, self.favoured, self.avoided), sides, strict=True)
        whole, favoured, avoided = (each.on(side if events is None else side * events, rewards) for each, side in pairs)
        return WeightSums(whole, favoured, avoided, self.cube, self.excess)

    @property
    def typical_weight(self) -> float:
        """The weight of the rows that carry the variance."""
        return self.cube / self.weights.square if self.weights.square else 0.0
