"""What a simulation found."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, Ints, Json


@dataclass(frozen=True)
class Regret:
    """One learner's regret, over all seeds."""

    name: str
    environment: str
    rival: str  # What the regret is measured against.
    rounds: Ints  # At which the curves are read.
    curves: Floats  # Seeds × rounds.
    bounds: Floats | None
    is_proved: bool  # Whether the bound is a theorem for these settings, and not just the textbook's yardstick.
    mean_loss: float

    @property
    def curve(self) -> Floats:
        return self.curves.mean(axis=0)

    @property
    def regret(self) -> float:
        return float(self.curve[-1])

    @property
    def standard_error(self) -> float | None:
        seeds = len(self.curves)
        return float(self.curves[:, -1].std(ddof=1) / np.sqrt(seeds)) if seeds > 1 else None

    @property
    def bound(self) -> float | None:
        return None if self.bounds is None else float(self.bounds[-1])

    def summary(self) -> Json:
        shown = ("name", "regret", "standard_error", "bound", "is_proved", "mean_loss", "rival", "environment")
        return {name: getattr(self, name) for name in shown}


@dataclass(frozen=True, repr=False)
class Regrets:
    learners: list[Regret]
    rounds: int
    seeds: int
    seed: int

    def __getitem__(self, name: str) -> Regret:
        return {learner.name: learner for learner in self.learners}[name]
