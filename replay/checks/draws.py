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
class Offers:
    """Pairs of a row and an action that it offered; or with `usual` actions, one of those that it did not."""

    rows: Ints
    actions: Ints
    usual: Ints | None

    def regrouped(self, groups: Ints) -> Offers:
        return Offers(self.rows, groups[self.actions], None if self.usual is None else groups[self.usual])


@dataclass(frozen=True, eq=False)
class Draws:
    actions: Axis
    shown: Ints
    chance: Floats
    offers: Offers | None = None  # None where every row has every action.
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
        choices = batch.choices
        is_open = choices.offered if support is None else support & choices.offered
        rows, columns = np.divmod(np.flatnonzero(is_open != choices.fixed), is_open.shape[1])
        codes, listed = choices.codes[rows, columns], np.bincount(rows, minlength=len(batch))
        offers = Offers(rows, places[codes], places if choices.fixed else None)
        return cls(
            actions, places[batch.code], batch.propensity, offers, len(places) - listed if choices.fixed else listed
        )
