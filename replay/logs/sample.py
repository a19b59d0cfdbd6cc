"""A bounded, weighted sample of a log, on which models are fitted. It favours the rare outcome."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, draws_at
from replay.logs.batch import Batch
from replay.logs.census import Census
from replay.logs.log import Log
from replay.logs.needs import Needs

SAMPLE_ROWS = 200_000
MAX_SAMPLE_CELLS = 20_000_000  # Rows × columns, so that a wide context shrinks the sample.


@dataclass(frozen=True)
class Sampler:
    """Keeps about `size` of the first rows of a log, half of them with an unusual outcome if there are enough."""

    size: int
    usual_reward: float
    unusual_share: float
    seed: int
    start: int  # The log's first position.
    density: float  # The share of positions that it has rows at.

    @classmethod
    def for_log(cls, log: Log, needs: Needs, size: int = SAMPLE_ROWS, seed: int = 0) -> Sampler:
        census = log.census()
        size = min(size, MAX_SAMPLE_CELLS // max(len(needs.columns), 1))
        return cls(size, census.usual_reward, census.unusual_rows / census.rows, seed, log.window[0], log.density)

    def chance(self, batch: Batch, rows: int) -> Floats:
        """Each row's chance of being in a sample of that many rows."""
        unusual = np.maximum(self.unusual_share * rows * self.density, 1)
        usual = np.maximum(rows * self.density - unusual, 1)
        unusual_kept = np.minimum(unusual, np.maximum(self.size / 2, self.size - usual))
        chances = (self.size - unusual_kept) / usual, unusual_kept / unusual
        return np.minimum(np.where(batch.reward == self.usual_reward, *chances), 1.0)

    def thin(self, batch: Batch, stop: int) -> Batch:
        """Those of the batch that are in the sample of the rows before `stop`."""
        if batch.position[0] >= stop:
            return batch.take(np.zeros(0, int))
        draws = batch.remembered(("sample", self.seed), lambda: draws_at(batch.position, self.seed, "sample"))
        return batch.take((draws < self.chance(batch, stop - self.start)) & (batch.position < stop))

    def weigh(self, kept: Batch, stop: int) -> Batch:
        """Make each kept row stand for those that were not."""
        return kept.with_columns(weight=kept.events / self.chance(kept, stop - self.start))


@dataclass(frozen=True)
class Thinning:
    """Keeps every row with an unusual outcome, and a weighted share of the others, each of which teaches far less."""

    usual_reward: float
    chance: float
    kept_share: float
    seed: int

    @classmethod
    def of(cls, census: Census, ratio: float, seed: int) -> Thinning:
        """About `ratio` usual rows for each of the others."""
        unusual = max(census.unusual_rows, 1) / census.rows
        kept = min((1 + ratio) * unusual, 1.0)
        return cls(census.usual_reward, (kept - unusual) / (1 - unusual) if kept < 1 else 1.0, kept, seed)

    def __call__(self, batch: Batch) -> Batch:
        chance = np.where(batch.reward == self.usual_reward, self.chance, 1.0)
        kept = draws_at(batch.position, self.seed, "thinning") < chance
        return batch.with_columns(weight=batch.events / chance).take(kept)


def thinned(sample: Batch, size: int, seed: int) -> Batch:
    """A sample of a sample, which favours the rare outcome likewise."""
    if len(sample) <= size:
        return sample
    usual = usual_reward(sample)
    chance = Sampler(size, usual, float(np.mean(sample.reward != usual)), seed, 0, 1.0).chance(sample, len(sample))
    kept = draws_at(sample.position, seed, "thinning") < chance
    return sample.with_columns(weight=sample.events / chance).take(kept)


def usual_reward(sample: Batch) -> float:
    """The median, which is what most events have if any reward is."""
    return float(np.quantile(sample.reward, 0.5, weights=sample.events, method="inverted_cdf"))


def draw_sample(log: Log, needs: Needs, size: int = SAMPLE_ROWS, seed: int = 0) -> Batch:
    """One batch whose weighted sums estimate the log's. It is not cut to fit: use `pieces` for per-choice arrays."""
    sampler, stop = Sampler.for_log(log, needs, size, seed), log.window[1] or log.window[0] + log.census().rows
    return sampler.weigh(Batch.concat(list(log.map(lambda batch: sampler.thin(batch, stop), needs))), stop)
