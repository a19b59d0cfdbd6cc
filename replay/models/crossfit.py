"""Cross-fitting: a model for each half of the log, so that no row is scored by a model that was fitted on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from replay.arrays import Flags, Floats, draws_at
from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.keys import Key
from replay.logs.needs import NOTHING, Needs

Scoring = Callable[[Batch], Floats]  # Gives rows × choices.


@dataclass(frozen=True)
class Halves:
    """Which half a row is in follows from its position, or from its cluster if rows depend on each other."""

    seed: int
    cluster: Key | None = None

    @property
    def needs(self) -> Needs:
        return self.cluster.needs if self.cluster else NOTHING

    def in_first(self, batch: Batch) -> Flags:
        return draws_at(self.cluster.hashes(batch) if self.cluster else batch.position, self.seed, "fold") < 0.5

    def split(self, sample: Batch, purpose: str) -> list[Batch]:
        first = self.in_first(sample)
        if first.all() or not first.any():
            what = "clusters" if self.cluster else "rows"
            raise ReplayError(f"{purpose} is fitted on each half of the log, and this one has too few {what} to halve.")
        return [sample.take(first), sample.take(~first)]

    def score(self, batch: Batch, scorers: Sequence[Scoring]) -> Floats:
        """Each half's rows, by the scorer that was fitted on the other half."""
        first = self.in_first(batch)
        scores = np.zeros(batch.choices.codes.shape)
        for rows, scorer in zip((np.flatnonzero(~first), np.flatnonzero(first)), scorers, strict=True):
            if len(rows):
                part = scorer(batch.take(rows))
                scores[rows, : part.shape[1]] = part
        return scores
