"""A bounded, weighted sample of a log, on which models are fitted. It favours the rare outcome."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, draws_at
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Needs

SAMPLE_ROWS = 200_000
MAX_SAMPLE_CELLS = 40_000_000  # Rows × columns, so that a wide context shrinks the sample.


@dataclass(frozen=True)
class Sampler:
    """Keeps about `size` of the first rows of a log, half of them with an unusual outcome if there are enough.

    A row's draw follows from its position, so a sample of more rows holds a thinner one of fewer.
    """

    size: int
    usual_reward: float
    unusual_share: float
    seed: int

    @classmethod
    def for_log(cls, log: Log, needs: Needs, size: int = SAMPLE_ROWS, seed: int = 0) -> Sampler:
        census = log.census
        size = min(size, MAX_SAMPLE_CELLS // max(len(needs.columns), 1))
        return cls(size, census.usual_reward, census.unusual_rows / census.rows, seed)

    def chance(self, batch: Batch, rows: int | Floats) -> Floats:
        """Each row's chance of being in a sample of that many rows."""
        unusual = np.maximum(self.unusual_share * rows, 1)
        usual = np.maximum(rows - unusual, 1)
        unusual_kept = np.minimum(unusual, np.maximum(self.size / 2, self.size - usual))
        chances = (self.size - unusual_kept) / usual, unusual_kept / unusual
        return np.minimum(np.where(batch.reward == self.usual_reward, *chances), 1.0)

    def thin(self, batch: Batch, rows: int | Floats) -> Batch:
        return batch.take(draws_at(batch.position, self.seed, "sample") < self.chance(batch, rows))

    def weigh(self, kept: Batch, rows: int) -> Batch:
        """Make each kept row stand for those that were not."""
        return kept.with_columns(weight=kept.events / self.chance(kept, rows))


def draw_sample(log: Log, needs: Needs, size: int = SAMPLE_ROWS, seed: int = 0) -> Batch:
    """One batch whose weighted sums estimate the log's. It is not cut to fit: use `pieces` for per-choice arrays."""
    sampler, rows = Sampler.for_log(log, needs, size, seed), log.census.rows
    return sampler.weigh(Batch.concat(list(log.map(lambda batch: sampler.thin(batch, rows), needs))), rows)
