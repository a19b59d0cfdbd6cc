"""A second-price auction in which the seller sets a floor. The loss is minus the revenue."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.compiling import kernel
from replay.errors import number_or_word
from replay.learners.domains import Box
from replay.logs.log import Log
from replay.logs.scan import scan
from replay.simulation.environment import ContinuousEnvironment

HIGHEST = 4.0  # floor, in mean bids


@kernel
def lost_revenue(bids: Floats, row: int, floor: Floats) -> float:
    return -max(bids[row, 0], floor[0]) if bids[row, 1] >= floor[0] else 0.0


@dataclass(frozen=True)
class FloorPrice(ContinuousEnvironment):
    """Two bids are drawn from an exponential distribution, for which the best floor is its mean (Myerson, 1981).

    Revenue has one peak but is not concave, so no regret bound holds here.
    """

    name: ClassVar = "floor-price"
    loss = staticmethod(lost_revenue)

    mean_bid: float = 1.0

    def __post_init__(self) -> None:
        number_or_word("mean_bid", self.mean_bid, (), positive=True)

    @property
    def domain(self) -> Box:
        return Box(0.0, HIGHEST * self.mean_bid)

    @property
    def best_action(self) -> Floats:
        return np.array([float(self.mean_bid)])

    def revenue(self, floor: float | Floats) -> Floats:
        """The truth: expected revenue at a floor."""
        r = np.asarray(floor) / self.mean_bid
        return self.mean_bid * (2 * r * np.exp(-r) + (0.5 - r) * np.exp(-2 * r))

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        return np.sort(rng.exponential(self.mean_bid, (rows, 2)), axis=1)

    def expected_loss(self, actions: Floats) -> Floats:
        return -self.revenue(actions[:, 0])

    def frame(self, rows: int, seed: int = 0) -> pl.DataFrame:
        """A log of a seller who sets floors too high: half of them anywhere, and half in the range's upper half."""
        rng, top = np.random.default_rng(seed), HIGHEST * self.mean_bid
        floor = rng.uniform(top / 2 * rng.integers(2, size=rows), top)
        second, first = self.draw(rows, rng).T
        revenue = np.where(first >= floor, np.maximum(second, floor), 0.0)
        return pl.DataFrame({"floor": floor, "density": np.where(floor < top / 2, 0.5, 1.5) / top, "revenue": revenue})

    def log(self, rows: int, seed: int = 0) -> Log:
        return scan(self.frame(rows, seed), action="floor", propensity="density", reward="revenue", continuous=True)
