"""The one pass: what each batch adds to every check."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.auditing.menu import Draws, Menu
from replay.auditing.showings import Showings
from replay.auditing.stretches import Stretches
from replay.errors import ReplayError
from replay.estimators.dominance import Suspects, WeightHistogram
from replay.estimators.moments import Moments, Rewards
from replay.estimators.sums import Additive
from replay.logs.batch import Batch
from replay.logs.needs import Kind
from replay.logs.sample import Sampler

GROUPS = 64  # Within a stretch or segment, more actions than this are tested in groups.
MAX_SEGMENTS = 500
CERTAIN, NEARLY_CERTAIN = 1 - 1e-9, 0.99


@dataclass(frozen=True, eq=False)
class Likeliest:
    """Each action's highest propensity."""

    chance: Floats

    def __add__(self, other: Likeliest) -> Likeliest:
        return Likeliest(np.maximum(self.chance, other.chance))


@dataclass(frozen=True, eq=False)
class Survey(Additive):
    # These three leave out the rows on which the logger had no choice.
    actions: Showings
    along: dict[int, Showings]
    segments: dict[str, dict[str | None, Showings]]

    shown: Ints  # Rows, for each action.
    traffic: Floats  # Events, for each action.
    likeliest: Likeliest
    total_propensity: float
    certain: float  # Events on which one of several actions was certain.
    outcomes: dict[int, Moments]  # For each stretch.
    weights: Moments
    suspects: Suspects
    histogram: WeightHistogram
    sample: list[Batch]

    def __post_init__(self) -> None:
        for column, segments in self.segments.items():
            _check_segments(column, len(segments))


def _check_segments(column: str, count: int) -> None:
    if count > MAX_SEGMENTS:
        raise ReplayError(
            f"The column {column!r} has more than {MAX_SEGMENTS} different values, which is the limit for --by."
            " Group them first, such as times into days."
        )


@dataclass(frozen=True)
class Surveyor:
    """A pure function of a batch, so that it can run on any worker."""

    menu: Menu
    stretches: Stretches
    by: tuple[str, ...]
    sampler: Sampler
    estimated: bool  # A model's propensities only come near 1.

    def __call__(self, batch: Batch) -> Survey:
        draws, rewards, size = self.menu.draws(batch), Rewards.of(batch.reward, batch.weight), len(self.menu.ids)
        stretch, weights = self.stretches.of(batch.position), draws.weights
        chance = draws.chance if self.menu.edges is None else np.zeros(len(batch))  # A density may exceed 1.
        free = np.flatnonzero(chance < CERTAIN)
        drawn = draws if len(free) == len(batch) else draws.take(free)
        certain = (chance >= (NEARLY_CERTAIN if self.estimated else CERTAIN)) & ((draws.choices > 1) | (size == 1))
        np.maximum.at(likeliest := np.zeros(size), draws.shown, chance)
        return Survey(
            actions=Showings.by_part(drawn, np.zeros(len(free), np.intp), 1, size, size)[0],
            along=dict(enumerate(self._grouped(drawn, stretch[free], self.stretches.count))),
            segments={name: self._segments(drawn, name, batch.column(name, Kind.CATEGORY)[free]) for name in self.by},
            shown=np.bincount(draws.shown, minlength=size),
            traffic=np.bincount(draws.shown, batch.events, size).astype(float),
            likeliest=Likeliest(likeliest),
            total_propensity=float((batch.events * batch.propensity).sum()),
            certain=float(batch.events[certain].sum()),
            outcomes=_outcomes(rewards, stretch),
            weights=Moments.of(weights, rewards),
            suspects=Suspects.of(weights, rewards, batch.position, batch.propensity),
            histogram=WeightHistogram.of(weights, batch.position[0]),
            sample=[self.sampler.thin(batch, self.stretches.stop)],
        )

    def _grouped(self, draws: Draws, part: Ints, parts: int) -> list[Showings]:
        return Showings.by_part(draws, part, parts, len(self.menu.ids), min(len(self.menu.ids), GROUPS))

    def _segments(self, draws: Draws, column: str, values: pl.Series) -> dict[str | None, Showings]:
        labels = values.unique().sort(nulls_last=True)
        _check_segments(column, len(labels))
        part = (values.rank("dense").fill_null(len(labels)).to_numpy() - 1).astype(np.intp)
        return dict(zip(labels.cast(pl.String), self._grouped(draws, part, len(labels)), strict=True))


def _outcomes(rewards: Rewards, stretch: Ints) -> dict[int, Moments]:
    bounds = np.searchsorted(stretch, np.arange(stretch[-1] + 2))
    spans = {index: slice(bounds[index], bounds[index + 1]) for index in np.flatnonzero(np.diff(bounds)).tolist()}
    return {index: Moments.of(np.ones(rows.stop - rows.start), rewards.take(rows)) for index, rows in spans.items()}
