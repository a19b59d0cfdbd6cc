"""How often actions were shown, against what their propensities claim.

A row that shows an action with chance p stands for 1 / p rows that could have shown it. So the importance weights
of an action's rows add up, on average, to the traffic that is due to it, whatever the logger knew or how it changed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats, Ints
from replay.auditing.menu import Draws

CAP = 30.0  # Capping can only lower a sum, and keeps one huge weight from hiding an excess in all the others.
SUMS = ("rows", "weight", "square", "capped", "capped_square", "due")


@dataclass(frozen=True, eq=False)
class Showings:
    """Sums over some rows, with an entry for each action or group of actions. k is the event weight."""

    rows: Floats
    weight: Floats  # Σ k w
    square: Floats  # Σ (k w)²
    capped: Floats
    capped_square: Floats
    due: Floats  # What `weight` should come to.
    events_square: float  # Σ k²
    heaviest_event: float
    heaviest: float  # The largest w that was seen, or that a propensity near 1 implies for the actions not shown.

    @classmethod
    def by_part(cls, draws: Draws, part: Ints, parts: int, actions: int, groups: int) -> list[Showings]:
        """One for each part of the rows. Action a counts towards group a % groups."""

        def sums(cells: Ints, values: Floats | None) -> Floats:
            return np.bincount(cells, values, parts * groups).astype(float).reshape(parts, groups)

        def largest(values: Floats) -> Floats:
            np.maximum.at(top := np.ones(parts), part, values)
            return top

        events, weights = draws.events, draws.weights
        cells, whole, capped = part * groups + draws.shown % groups, events * weights, events * weights.clip(0, CAP)
        if draws.offered is None:
            due = np.outer(np.bincount(part, events, parts), np.bincount(np.arange(actions) % groups) / actions)
        else:
            offers = (part[:, None] * groups + draws.offered % groups)[draws.offered >= 0]
            due = sums(offers, np.repeat(events / draws.choices, draws.choices.astype(int)))
        unseen = (1 - 1 / draws.choices) / np.where(draws.chance < 1, 1 - draws.chance, 1.0)
        tables = [sums(cells, values) for values in (None, whole, whole**2, capped, capped**2)]
        scalars = np.bincount(part, events**2, parts), largest(events), largest(np.maximum(weights, unseen))
        return [cls(*each) for each in zip(*tables, due, *scalars, strict=True)]

    def __add__(self, other: Showings) -> Showings:
        return Showings(
            **{name: getattr(self, name) + getattr(other, name) for name in (*SUMS, "events_square")},
            heaviest_event=max(self.heaviest_event, other.heaviest_event),
            heaviest=max(self.heaviest, other.heaviest),
        )

    def pooled(self) -> Showings:
        """All actions as one."""
        return replace(self, **{name: getattr(self, name).sum(keepdims=True) for name in SUMS})

    @property
    def ratio(self) -> Floats:
        """How often each was shown, as a multiple of the claim: the mean weight of always showing it."""
        return self.weight / self.due.clip(1e-300)

    @property
    def mean(self) -> float:
        return float(self.pooled().ratio[0])

    @property
    def effective_rows(self) -> Floats:
        return self.weight**2 / self.square.clip(1e-300)

    def excess(self, limit: Floats | float) -> Floats:
        """The evidence that each ratio is above `limit`, as a log of odds.

        Weights are never negative, so a sum that is scaled by its own squares has a light upper tail however
        heavy theirs is (de la Peña, Lai and Shao, Self-Normalized Processes, 2009).
        """
        share = limit * self.due / max(self.due.sum(), 1e-300)
        # Rows that were down-sampled may all be missing from a small part, so a few are taken to be.
        missing = 5 * (self.heaviest_event - 1)
        gap = (self.capped - limit * self.due - share * missing).clip(0)
        return gap**2 / (2 * (self.capped_square + share**2 * (self.events_square + missing**2))).clip(1e-300)

    def departures(self, slack: float) -> Floats:
        """How far each ratio lies from their mean, beyond that share of it, in squared standard errors."""
        share = self.due / max(self.due.sum(), 1e-300)
        even = share * self.weight.sum()
        variance = np.maximum(self.square, share * self.square.sum())
        return (np.abs(self.weight - even) - slack * even).clip(0) ** 2 / variance.clip(1e-300)

    def shortfall(self, limit: float) -> Floats:
        """The evidence that each ratio is below `limit`, unless there are weights beyond `heaviest` (Chernoff)."""
        due = limit * self.due
        return (due - self.weight).clip(0) ** 2 / (2 * due * self.heaviest * self.heaviest_event).clip(1e-300)
