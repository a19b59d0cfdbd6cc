"""What each row showed, with what chance, and what it might have shown."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints
from replay.checks.axis import Axis
from replay.logs.batch import Batch
from replay.logs.census import MAX_ACTIONS
from replay.logs.distinct import Distinct

RANGES = 8


@dataclass(frozen=True, eq=False)
class AmountRanges:
    """Where the action is an amount, ranges of it stand for actions."""

    edges: Floats

    @classmethod
    def of(cls, amounts: Floats) -> AmountRanges:
        edges = np.unique(np.quantile(amounts, np.linspace(0, 1, RANGES + 1)))
        return cls(edges if len(edges) > 1 else np.append(edges, np.nextafter(edges[0] + 1e-9, np.inf)))

    @property
    def ids(self) -> pl.Series:
        names = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(self.edges)]
        return pl.Series(names if len(set(names)) == len(names) else [f"{a} to {b}" for a, b in pairwise(self.edges)])

    def drawn(self, batch: Batch) -> tuple[Ints, Floats]:
        """Each row's range, and the chance that its density gives to one so wide."""
        shown = np.searchsorted(self.edges[1:-1], batch.action.to_numpy())
        return shown, batch.propensity * np.diff(self.edges)[shown]


@dataclass(frozen=True, eq=False)
class Draws:
    actions: Axis
    shown: Ints
    chance: Floats
    offered: Ints | None = None  # Rows × candidates, padded with -1. None where every row has every action.
    choices: Ints | None = None  # The number of each row's candidates.

    @classmethod
    def of(cls, batch: Batch, ranges: AmountRanges | None, support: Flags | None = None) -> Draws:
        """An action that production could not take counts as no candidate."""
        if ranges:
            actions, places = Axis.of_labels(Distinct(ranges.ids), MAX_ACTIONS)
            shown, chance = ranges.drawn(batch)
            return cls(actions, places[shown], chance)
        if "candidates" not in batch.frame and support is None:
            return cls(*Axis.of_labels(batch.shown, MAX_ACTIONS), batch.propensity)
        actions, places = Axis.of_labels(Distinct(batch.choices.ids), MAX_ACTIONS)
        offered = batch.choices.spread(places, padding=-1)
        offered = offered if support is None else np.where(support, offered, -1)
        counts = batch.choices.counts if support is None else (offered >= 0).sum(axis=1)
        return cls(actions, batch.at_logged(offered), batch.propensity, offered, counts)
