"""What each row could have shown, as numbers. The yardstick throughout is a policy that picks evenly among them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.batch import Batch
from replay.logs.values import index_in

RANGES = 8


@dataclass(frozen=True)
class Draws:
    """Some rows: what each showed, and what it might have."""

    shown: Ints
    chance: Floats
    events: Floats
    choices: Floats  # How many actions each row had.
    offered: Ints | None  # Rows × candidates, padded with -1. None where every row has every action.

    @property
    def weights(self) -> Floats:
        return 1 / (self.choices * self.chance)

    def take(self, rows: Ints) -> Draws:
        offered = None if self.offered is None else self.offered[rows]
        return Draws(self.shown[rows], self.chance[rows], self.events[rows], self.choices[rows], offered)


@dataclass(frozen=True, eq=False)
class Menu:
    ids: pl.Series
    edges: Floats | None = None  # Where the action is an amount, ranges of it stand for actions.

    @classmethod
    def of_amounts(cls, amounts: Floats) -> Menu:
        edges = np.unique(np.quantile(amounts, np.linspace(0, 1, RANGES + 1)))
        edges = edges if len(edges) > 1 else np.append(edges, np.nextafter(edges[0] + 1e-9, np.inf))
        return cls(pl.Series([f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]), edges)

    def draws(self, batch: Batch) -> Draws:
        everything = np.full(len(batch), float(len(self.ids)))
        if self.edges is not None:
            shown = np.searchsorted(self.edges[1:-1], batch.action.to_numpy())
            return Draws(shown, batch.propensity * np.diff(self.edges)[shown], batch.events, everything, None)
        shown = index_in(batch.action, self.ids).astype(np.intp)
        if "candidates" not in batch.frame:
            return Draws(shown, batch.propensity, batch.events, everything, None)
        choices = batch.choices
        return Draws(shown, batch.propensity, batch.events, choices.counts.astype(float), choices.codes_in(self.ids))
