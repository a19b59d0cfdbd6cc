"""The ad-click world as an environment. The loss is 1 - click."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.simulation.ads import CONTEXT, AdWorld
from replay.simulation.environment import Draw, Environment, Panel, check_count


@dataclass(frozen=True)
class Ads(Environment):
    """Each expert shows the ad that it thinks best, and misjudges the ads by a little more than the one before."""

    name: ClassVar = "ads"

    world: AdWorld = field(default_factory=AdWorld)
    experts: int = 16

    def __post_init__(self) -> None:
        check_count("experts", self.experts, 1, 1000)

    @property
    def ids(self) -> pl.Series:
        return self.world.ids

    def draw(self, rounds: Ints, horizon: int, rng: np.random.Generator) -> Draw:
        contexts = self.world.contexts(len(rounds), rng)
        rates = self.world.click_rates(contexts)
        return Draw(contexts, 1 - rates, 1.0 * (rng.random(rates.shape) >= rates))

    def panel(self) -> Panel:
        errors = np.random.default_rng([self.world.seed, 9]).normal(size=(self.world.ads, self.experts))
        errors *= np.geomspace(0.3, 10, self.experts)

        def advise(contexts: pl.DataFrame) -> Floats:
            beliefs = np.log(self.world.click_rates(contexts))[:, :, None] + errors
            return 1.0 * (beliefs == beliefs.max(axis=1, keepdims=True))

        return Panel(advise, CONTEXT, self.experts)
