"""Weights summed by part of the log and by action."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from replay.arrays import Floats, Ints
from replay.checks.axis import Axis
from replay.checks.draws import Draws
from replay.estimators.moments import Rewards


class Weighting(Enum):
    """The weights that every table holds, beside those of the policies. k is the event weight."""

    ROWS = auto()  # 1
    LOGGED = auto()  # k
    DRAWN = auto()  # k, but 0 where the logger had no choice
    INVERSE = auto()  # That, over the propensity and the number of any candidates
    CAPPED = auto()  # The same with a floor under the propensity
    OFFERED = auto()  # What INVERSE should come to, where rows list their candidates


class Sums(NamedTuple):
    """Of weights a, with x the reward less a pivot."""

    total: Floats  # Σ a
    square: Floats  # Σ a²
    first: Floats  # Σ a x


@dataclass(frozen=True, eq=False)
class Crosstab:
    parts: Axis
    actions: Axis
    pivot: float
    names: tuple[Weighting | str, ...]  # A policy goes by its name.
    sums: Floats  # Names × the three sums × parts × actions.

    def __getitem__(self, name: Weighting | str) -> Sums:
        return Sums(*self.sums[self.names.index(name)])

    def by_part(self, name: Weighting | str) -> Sums:
        return Sums(*self.sums[self.names.index(name)].sum(axis=2))

    def __add__(self, other: Crosstab) -> Crosstab:
        parts, actions = self.parts | other.parts, self.actions | other.actions
        # A batch lies in a stretch or two of the log, so only those are touched.
        first, last = parts.places(other.parts)[[0, -1]]
        touched = replace(parts, keys=parts.keys[first : last + 1])
        sums = self._laid_on(parts, actions, self.pivot)
        sums = sums.copy() if sums is self.sums else sums
        sums[:, :, first : last + 1] += other._laid_on(touched, actions, self.pivot)
        return Crosstab(parts, actions, self.pivot, self.names, sums)

    def with_policies(self, judged: Crosstab) -> Crosstab:
        """This table of a whole log, with the policies' weights on some of its rows."""
        parts, actions = self.parts | judged.parts, self.actions | judged.actions
        theirs = judged._laid_on(parts, actions, self.pivot)[len(self.names) :]
        sums = np.concatenate([self._laid_on(parts, actions, self.pivot), theirs])
        return Crosstab(parts, actions, self.pivot, judged.names, sums)

    def pooled(self, actions: Axis) -> Crosstab:
        """All parts as one. `actions` are its own, under their own limit."""
        return replace(self, parts=Axis.whole(), actions=actions, sums=self.sums.sum(axis=2, keepdims=True))

    def _laid_on(self, parts: Axis, actions: Axis, pivot: float) -> Floats:
        sums = self.sums
        for axis, (ours, wanted) in enumerate(((self.parts, parts), (self.actions, actions)), 2):
            if ours.keys is not wanted.keys:
                sums = regrouped(sums, wanted.places(ours), len(wanted), axis)
        if pivot != self.pivot:
            sums = sums.copy()
            sums[:, 2] += (self.pivot - pivot) * sums[:, 0]
        return sums


def regrouped(sums: Floats, groups: Ints, count: int, axis: int = 0) -> Floats:
    """Added up along one axis into that many groups, whose numbers never fall."""
    starts = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
    added = sums if len(starts) == len(groups) else np.add.reduceat(sums, starts, axis)
    if len(starts) == count:
        return added
    spread = np.zeros((*sums.shape[:axis], count, *sums.shape[axis + 1 :]))
    spread.swapaxes(0, axis)[groups[starts]] = added.swapaxes(0, axis)
    return spread


class CellSums:
    """One batch's rows, sorted into a table that is filled one weighting at a time."""

    def __init__(self, parts: Axis, part: Ints, rewards: Rewards, draws: Draws | None = None) -> None:
        self.parts, self.part, self.outcomes, self.draws = parts, part, [rewards], draws  # More outcomes may follow.
        self.actions = draws.actions if draws else Axis.whole()
        self.cell = (
            part if draws is None else draws.shown if len(parts) == 1 else part * len(self.actions) + draws.shown
        )
        self.sums: dict[Weighting | str, Floats] = {}

    def add(self, name: Weighting | str, weights: Floats | None, squares: Floats | None = None) -> None:
        """None stands for ones."""
        total = self._summed(self.cell, weights)
        square = total if weights is None else self._summed(self.cell, weights**2 if squares is None else squares)
        firsts = (
            self._summed(self.cell[each.away], each.distance if weights is None else weights[each.away] * each.distance)
            for each in self.outcomes
        )
        self.sums[name] = np.stack([total, square, *firsts])

    def add_offers(self, shares: Floats) -> None:
        """Each row's share goes to every one of its candidates."""
        assert self.draws and self.draws.offers
        offers, count = self.draws.offers, len(self.actions)
        total = self._summed(self.part[offers.rows] * count + offers.actions, shares[offers.rows])
        if offers.usual is not None:
            by_part = np.bincount(self.part, shares, len(self.parts))
            usual = np.outer(by_part, np.bincount(offers.usual, minlength=count)).ravel()
            total = np.where(total < usual * (1 - 1e-9), usual - total, 0.0)
        self.sums[Weighting.OFFERED] = np.stack([total, *[0 * total] * (1 + len(self.outcomes))])

    def table(self, outcome: int = 0) -> Crosstab:
        sums = np.stack([each[[0, 1, 2 + outcome]] for each in self.sums.values()])
        sums = sums.reshape(-1, 3, len(self.parts), len(self.actions))
        return Crosstab(self.parts, self.actions, self.outcomes[outcome].pivot, tuple(self.sums), sums)

    def _summed(self, cells: Ints, values: Floats | None) -> Floats:
        sums = np.zeros(len(self.parts) * len(self.actions))
        if len(sums) == 1:
            return sums + (len(cells) if values is None else values.sum())
        # An array from a compiled loop has a copy of NumPy's type, for which this would take twenty times as long.
        np.add.at(sums, cells, 1.0 if values is None else values.astype(float, copy=False).view(float))
        return sums
