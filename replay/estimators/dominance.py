"""How unevenly the weight is spread, and the single rows that an estimate could hinge on."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, Ints
from replay.estimators.moments import Moments, Rewards
from replay.estimators.sums import Additive

OCTAVES = range(-10, 31)


@dataclass(frozen=True)
class WeightHistogram(Additive):
    """Rows by the power of two below their weight. The first bin takes all that is lighter, and the last heavier."""

    rows: Ints

    @classmethod
    def of(cls, weights: Floats, position: int) -> WeightHistogram:
        """It is only for a picture, so past the log's first million rows one in sixteen stands for the rest."""
        step = 1 if position < 1 << 20 else 16
        # A float's exponent field is that power of two, and costs a tenth of a logarithm.
        exponents = np.bincount(weights[::step].astype(np.float64).view(np.int64) >> 52 & 2047, minlength=2048)
        return cls(step * np.add.reduceat(exponents, [0, *(1023 + octave for octave in OCTAVES[1:])]))

    @property
    def is_flat(self) -> bool:
        """The rows that count at all count about the same."""
        octaves = np.flatnonzero(self.rows[1:])
        return not len(octaves) or bool(np.ptp(octaves) <= 1)


@dataclass(frozen=True)
class Row:
    position: int
    propensity: float
    reward: float
    weight: float  # k w


@dataclass(frozen=True)
class HeaviestRows:
    """The heaviest row of all, and the heaviest among those with the best reward and with the worst."""

    heaviest: Row
    best: Row
    worst: Row

    @classmethod
    def of(cls, weights: Floats, rewards: Rewards, positions: Ints, propensities: Floats) -> HeaviestRows:
        weighed = rewards.weigh(weights)

        def row(index: int) -> Row:
            return Row(int(positions[index]), *(float(x[index]) for x in (propensities, rewards.values, weighed)))

        def heaviest_of(rows: Ints) -> Row:
            return row(int(rows[weighed[rows].argmax()]))

        heaviest = row(int(weighed.argmax()))
        best = heaviest if heaviest.reward == rewards.highest else heaviest_of(rewards.best_rows)
        worst = heaviest if heaviest.reward == rewards.lowest else heaviest_of(rewards.worst_rows)
        return cls(heaviest, best, worst)

    def __add__(self, other: HeaviestRows) -> HeaviestRows:
        return HeaviestRows(
            max(self.heaviest, other.heaviest, key=lambda row: (row.weight, -row.position)),
            max(self.best, other.best, key=lambda row: (row.reward, row.weight, -row.position)),
            max(self.worst, other.worst, key=lambda row: (-row.reward, row.weight, -row.position)),
        )

    def dominant(self, weights: Moments) -> list[Row]:
        """The heavy rows that alone hold a quarter of the squared weights, or half of the variance."""
        scatter = weights.scatter(weights.offset)
        return [
            row
            for row in dict.fromkeys((self.heaviest, self.best, self.worst))
            if row.weight >= 10
            and (
                4 * row.weight**2 > weights.square or 2 * (row.weight * (row.reward - weights.mean)) ** 2 > scatter > 0
            )
        ]
