"""A bounded, weighted sample of a log, on which models are fitted. It favours the rare outcome."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from replay.arrays import Floats, draws_at
from replay.logs.batch import Batch
from replay.logs.cells.spelling import Spelling
from replay.logs.census import Census
from replay.logs.log import Log
from replay.logs.needs import Needs, key

SAMPLE_ROWS = 200_000
SAMPLE_BYTES = 160_000_000  # So a wide context shrinks the sample. Fitting takes a few times as much.
VALUE_BYTES = 8
MEASURED_ROWS = 256
MOST_CHUNKS = 100_000  # Columns × batches. Each takes some hundred bytes, however few rows it has.


@dataclass(frozen=True)
class _Widths:
    """The bytes that a row takes in each column. Those of text and lists are measured once, on the log's head."""

    log: Log
    measured: dict[str, float] = field(default_factory=dict)  # By name in a batch.

    def of(self, needs: Needs) -> float:
        schema, listed = self.log.sources[0].schema, ["candidates"] * bool(self.log.roles.candidates)
        uneven = [
            (name, kind)
            for name, kind in needs.inputs
            if name in schema and (schema[name] == pl.String or schema[name].is_nested())
            if not (isinstance(kind, Spelling) and kind.is_number)
        ]
        if new := {*listed, *(key(*column) for column in uneven)} - self.measured.keys():
            head = self.log.head(MEASURED_ROWS).without_propensities
            frames = list(head.map(lambda batch: batch.frame, Needs(frozenset(uneven))))
            rows = max(sum(map(len, frames)), 1)
            self.measured.update({name: sum(_bytes_in(each[name]) for each in frames) / rows for name in new})
        return sum(self.measured.get(name, VALUE_BYTES) for name in (*listed, *needs.keys))


def _bytes_in(values: pl.Series) -> int:
    """Unlike Polars' own estimate, it is the same whichever format the values came from."""
    if isinstance(values.dtype, pl.Struct):
        return sum(map(_bytes_in, values.struct.unnest()))
    if values.dtype.is_nested():
        return VALUE_BYTES * len(values) + _bytes_in(values.explode())
    if values.dtype == pl.String:
        return int(values.str.len_bytes().fill_null(0).clip(VALUE_BYTES).cast(pl.Int64).sum())
    return VALUE_BYTES * len(values)


def rows_within(log: Log, needs: Needs, share: float = 1.0) -> int:
    """How many rows of those columns fit in that share of a sample's bytes."""
    return max(int(share * SAMPLE_BYTES / max(log.remembered(_Widths, _Widths).of(needs), 1)), 1)


@dataclass(frozen=True)
class Pile:
    """The rows that batches have added to a sample. Its size does not grow with the number of batches."""

    parts: tuple[Batch, ...]

    @classmethod
    def of(cls, rows: Batch) -> Pile:
        return cls((rows,))

    def __add__(self, other: Pile) -> Pile:
        both = Pile((*self.parts, *filter(len, other.parts)))
        if len(both.parts) * both.parts[0].frame.width <= MOST_CHUNKS:
            return both
        return Pile.of(replace(rows := both.rows(), frame=rows.frame.rechunk()))

    def rows(self) -> Batch:
        return Batch.concat(self.parts)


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
    def for_log(cls, log: Log, needs: Needs, size: int = SAMPLE_ROWS, seed: int = 0, share: float = 1.0) -> Sampler:
        """Fewer than `size`, if those would take more than that share of a sample's bytes."""
        census, size = log.census(), min(size, rows_within(log, needs, share))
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


def drawn_evenly(log: Log, needs: Needs, chance: float, seed: int) -> Batch | None:
    """Each row with that chance, whatever its outcome. None if no row is drawn."""
    drawn = log.map(lambda rows: rows.take(draws_at(rows.position, seed, "sample") < chance), needs)
    return Batch.concat(parts) if (parts := list(filter(len, drawn))) else None


def draw_sample(log: Log, needs: Needs, size: int = SAMPLE_ROWS, seed: int = 0) -> Batch:
    """One batch whose weighted sums estimate the log's. It is not cut to fit: use `pieces` for per-choice arrays."""
    sampler, stop = Sampler.for_log(log, needs, size, seed), log.window[1] or log.window[0] + log.census().rows
    return sampler.weigh(reduce(add, log.map(lambda batch: Pile.of(sampler.thin(batch, stop)), needs)).rows(), stop)
