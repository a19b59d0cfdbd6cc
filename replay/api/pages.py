"""The pages that a trained policy shows for some contexts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, draws_at
from replay.logs.batch import Contexts
from replay.policies.base import Policy
from replay.policies.distilling import Teacher
from replay.policies.filled import Page, affordable

MAX_PLACES = 10_000


@dataclass(frozen=True)
class Shown:
    """Contexts × slots. A slot for which no action is left has the code -1, and NaN for its chances."""

    codes: Ints  # Places among the ids of the contexts' choices.
    marginal: Floats
    conditional: Floats

    @classmethod
    def drawn(cls, policy: Policy, contexts: Contexts, pages: Ints, depth: int, seed: int) -> Shown:
        """A page for each row, from its own context. The draws follow its number in `pages`."""
        places = pages.astype(np.int64)[:, None] * MAX_PLACES + np.arange(depth)
        return cls._of(policy, contexts, draws_at(places, seed, "predict"))

    @classmethod
    def as_given(cls, policy: Policy, contexts: Contexts, depth: int, seed: int) -> Shown:
        """For rows that are the slots of whole pages. Each row gets its page."""
        page, places = Page.of(policy, contexts), np.arange(depth)
        found = cls._filled(page, draws_at(contexts.position, seed, "predict"))
        rows = np.where(places < page.pages.lengths[:, None], page.pages.tops[:, None] + places, -1)
        return cls(*(np.append(each, gap)[rows] for each, gap in zip(found, (-1, np.nan, np.nan), strict=True)))

    @classmethod
    def likeliest(cls, policy: Policy, contexts: Contexts, depth: int) -> Shown:
        """As it would be with no exploration."""
        return cls._of(Teacher.of(policy).policy, contexts, np.full((len(contexts), depth), np.nan))

    @classmethod
    def _of(cls, policy: Policy, contexts: Contexts, draws: Floats) -> Shown:
        shown = cls(np.full(draws.shape, -1), *np.full((2, *draws.shape), np.nan))
        length, done = min(draws.shape[1], contexts.choices.codes.shape[1]), 0
        for rows in affordable(contexts, length):
            here = np.s_[done : (done := done + len(rows)), :length]
            codes, *chances = cls._filled(Page.made_up(policy, rows, length), draws[here].ravel())
            codes = np.append(rows.choices.places_in(contexts.choices.ids), -1)[codes]
            for table, values in zip(vars(shown).values(), (codes, *chances), strict=True):
                table[here] = values.reshape(-1, length)
        return shown

    @staticmethod
    def _filled(page: Page, draws: Floats) -> list[np.ndarray]:
        # A decision must fall on an action that is on offer.
        page = replace(page, drawing=page.drawing._replace(outside=0 * page.drawing.outside))
        columns, conditional = page.drawn(draws)
        marginal, cells = (
            conditional if np.isnan(draws[0]) else page.marginals(columns),
            (np.arange(len(draws)), columns),
        )
        tables = (page.codes, -1), (marginal, np.nan), (conditional, np.nan)
        return [np.where(columns < 0, gap, table[cells]) for table, gap in tables]

    def at(self, slots: Ints, ids: pl.Series) -> Iterator[pl.Series]:
        """One slot of each page."""
        cells = np.arange(len(slots)), slots
        yield ids.clone().extend_constant(None, 1).gather(self.codes[cells]).alias("action")
        yield pl.Series("propensity", self.marginal[cells], nan_to_null=True)
        yield pl.Series("conditional_propensity", self.conditional[cells], nan_to_null=True)

    def columns(self, depth: int, ids: pl.Series) -> list[pl.Series]:
        """`action_1` and so on, and then their propensities of both kinds."""
        slots = [self.at(np.full(len(self.codes), place), ids) for place in range(depth)]
        return [
            each.alias(f"{each.name}_{place}")
            for kind in zip(*slots, strict=True)
            for place, each in enumerate(kind, 1)
        ]
