"""What a simulation found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.report.document import Document
from replay.report.result import Result
from replay.report.views.simulation import describe_simulation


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

    def summary(self) -> dict[str, Any]:
        shown = ("name", "regret", "standard_error", "bound", "is_proved", "mean_loss", "rival", "environment")
        return {name: getattr(self, name) for name in shown}


@dataclass(frozen=True, repr=False)
class Simulation(Result):
    learners: list[Regret]
    rounds: int
    seeds: int
    seed: int

    def __getitem__(self, name: str) -> Regret:
        return {learner.name: learner for learner in self.learners}[name]

    def to_dict(self) -> dict[str, Any]:
        learners = [each.summary() | {"curve": _curve(each)} for each in self.learners]
        return {"rounds": self.rounds, "seeds": self.seeds, "seed": self.seed, "learners": learners}

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([learner.summary() for learner in self.learners])

    def document(self) -> Document:
        return describe_simulation(self)


def _curve(learner: Regret) -> dict[str, Any]:
    bound = None if learner.bounds is None else learner.bounds.tolist()
    return {"rounds": learner.rounds.tolist(), "regret": learner.curve.tolist(), "bound": bound}
