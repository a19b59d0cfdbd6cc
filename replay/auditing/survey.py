"""The one pass: what each batch adds to the checks that every job makes, and to those that only an audit does."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, Ints
from replay.auditing.stretches import Stretches
from replay.checks.inspection import CERTAIN, Inspection, Inspector, Sheet
from replay.estimators.dominance import HeaviestRows, WeightHistogram
from replay.estimators.moments import Moments, Rewards
from replay.estimators.sums import Additive
from replay.logs.batch import Batch
from replay.logs.sample import Pile, Sampler

NEARLY_CERTAIN = 0.99


@dataclass(frozen=True, eq=False)
class Survey(Additive):
    """Its weights are those of a policy that picks evenly."""

    inspection: Inspection
    certain: float  # Events on which one of several actions was certain.
    logged_along: dict[int, Moments]  # For each stretch.
    weights_along: dict[int, Moments]
    weights: Moments
    heaviest: HeaviestRows
    histogram: WeightHistogram
    sample: Pile


@dataclass(frozen=True)
class Surveyor:
    """A pure function of a batch, so that it can run on any worker."""

    inspector: Inspector
    actions: int
    stretches: Stretches
    sampler: Sampler
    estimated: bool  # A model's propensities only come near 1.

    def __call__(self, batch: Batch) -> Survey:
        rewards = Rewards.of(batch.reward, batch.weight)
        sheet, stretch = Sheet(self.inspector, batch, rewards), self.stretches.of(batch.position)
        chance, choices = sheet.draws.chance, self.actions if sheet.draws.choices is None else sheet.draws.choices
        weights = 1 / (choices * chance)
        had_choice = (choices > 1) | (self.actions == 1 or self.inspector.support is not None)
        certain = (chance >= (NEARLY_CERTAIN if self.estimated else CERTAIN)) & had_choice
        return Survey(
            inspection=sheet.inspection(),
            certain=0.0 if self.inspector.ranges else float(batch.events[certain].sum()),  # A density may exceed 1.
            logged_along=_along(np.ones(len(batch)), rewards, stretch),
            weights_along=_along(weights, rewards, stretch),
            weights=Moments.of(weights, rewards),
            heaviest=HeaviestRows.of(weights, rewards, batch.position, batch.propensity),
            histogram=WeightHistogram.of(weights, batch.position[0]),
            sample=Pile.of(self.sampler.thin(batch, self.stretches.stop)),
        )


def _along(weights: Floats, rewards: Rewards, stretch: Ints) -> dict[int, Moments]:
    bounds = np.searchsorted(stretch, np.arange(stretch[-1] + 2))
    spans = {index: slice(bounds[index], bounds[index + 1]) for index in np.flatnonzero(np.diff(bounds)).tolist()}
    return {index: Moments.of(weights[rows], rewards.take(rows)) for index, rows in spans.items()}
