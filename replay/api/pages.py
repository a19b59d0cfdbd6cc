"""The pages that a trained policy shows for some contexts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, draws_at
from replay.logs.batch import Contexts
from replay.policies.base import Policy, in_full
from replay.policies.distilling import Teacher
from replay.policies.filled import Page, affordable
from replay.training.trained import Trained

MAX_PLACES = 10_000


@dataclass(frozen=True)
class Shown:
    """Contexts × slots. A slot for which no action is left has the code -1, and NaN for its chances."""

    codes: Ints  # Places among the ids of the contexts' choices.
    marginal: Floats
    conditional: Floats

    @classmethod
    def drawn(cls, policy: Trained, contexts: Contexts, own: Ints, depth: int, seed: int) -> Shown:
        """At least down to each row's `own` slot. Rows that run down the slots of one page get the same draws."""
        depth = max(depth, int(own.max()) + 1)
        draws = draws_at((contexts.position - own)[:, None] * MAX_PLACES + np.arange(depth), seed, "predict")
        return cls._of(in_full(policy.frozen), policy, contexts, draws)

    @classmethod
    def likeliest(cls, policy: Trained, contexts: Contexts, depth: int) -> Shown:
        """As it would be with no exploration."""
        return cls._of(Teacher.of(policy.frozen).policy, policy, contexts, np.full((len(contexts), depth), np.nan))

    @classmethod
    def _of(cls, rule: Policy, policy: Trained, contexts: Contexts, draws: Floats) -> Shown:
        rows, depth = draws.shape
        filled, done = min(depth, contexts.choices.codes.shape[1]), 0
        shown = cls(np.full((rows, depth), -1), *np.full((2, rows, depth), np.nan))
        for some, lengths in affordable(contexts, np.full(rows, filled)):
            page, here = (
                Page.made_up(rule, policy.slots, some, lengths),
                (slice(done, done := done + len(some)), slice(filled)),
            )
            # A decision must fall on an action that is on offer.
            page = replace(page, drawing=page.drawing._replace(outside=0 * page.drawing.outside))
            columns, conditional = page.drawn(draws[here].ravel())
            marginal = conditional if np.isnan(draws[0, 0]) else page.marginals(columns)
            codes = np.append(some.choices.places_in(contexts.choices.ids), -1)[page.codes]
            for table, values, gap in zip(
                vars(shown).values(), (codes, marginal, conditional), (-1, np.nan, np.nan), strict=True
            ):
                table[here] = np.where(columns < 0, gap, values[np.arange(len(columns)), columns]).reshape(-1, filled)
        return shown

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
