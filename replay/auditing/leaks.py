"""Context columns that give away the logged action or the outcome, and so were not known beforehand.

Predicting either well is no fault: a sharp logger follows the context, and clicks follow it too. So each
test asks for something that an honest column cannot do, and judges a guess on rows that it was not made from.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import log

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints, draws_at
from replay.logs.batch import Batch

FALSE_ALARMS = 1e-3  # At most, for each test, over all columns together.
ACTION_ROWS, ACTION_CELLS, OUTCOME_ROWS = 50_000, 200_000, 150_000
BINS = 32
SLACK = 1.25  # A mean weight up to this is put down to propensities that are a little off.
SURE = 0.98
STAKES = 0.99 * 0.25 ** np.arange(6)
REMEDY = "If it was recorded after the action, take it out of --context"


@dataclass(frozen=True)
class Leak:
    column: str
    gives_away: str  # "action" or "outcome"
    reason: str


def find_leaks(sample: Batch, columns: pl.DataFrame, slack: float = SLACK) -> list[Leak]:
    """The leaks among `columns`, which has a row for each row of a weighted sample of the log."""
    if not len(sample) or not columns.width:
        return []
    needed = log(columns.width / FALSE_ALARMS)
    tests = _OutcomeTest(sample, needed), _ActionTest(sample, needed, slack)
    found = (next(filter(None, (test.leak(column) for test in tests)), None) for column in columns)
    return list(filter(None, found))


class _ActionTest:
    """Any policy that sees only what was known beforehand has a mean importance weight of at most 1.

    The policy tried here guesses the logged action from the column.
    """

    def __init__(self, sample: Batch, needed: float, slack: float) -> None:
        self.needed, self.slack = needed, slack
        listed = "candidates" in sample.frame
        widest = int(sample.frame["candidates"].list.len().to_numpy().max()) if listed else 1
        self.rows, self.first_half = _thin(sample, min(ACTION_ROWS, ACTION_CELLS // widest))
        kept = sample.take(self.rows)
        self.events, self.propensity = kept.events, kept.propensity
        self.offers = kept.choices.codes if listed else None
        self.action: Ints
        if listed:
            self.action = kept.at_logged(kept.choices.codes).astype(np.int64)
        elif kept.action.dtype.is_float():  # An amount: a range of them stands for an action.
            edges = np.unique(np.quantile(kept.action.to_numpy(), np.linspace(0, 1, 9)))
            self.action = np.searchsorted(edges[1:-1], kept.action.to_numpy())
            self.propensity = self.propensity * np.diff(edges)[self.action] if len(edges) > 1 else self.events * np.inf
        else:
            self.action = _levels(kept.action)
        self.span = int((self.action if self.offers is None else self.offers).max()) + 2
        # Propensities that are all too low raise every guess's weight, which is no fault of a column.
        self.blind = max(1.0, float(np.average(self._weights(np.zeros_like(self.action)), weights=self.events)))

    def leak(self, column: pl.Series) -> Leak | None:
        values = column.gather(self.rows)
        cells = _levels(values)
        if _is_ordered(values) and 5 * cells.max() > len(cells):
            cells = _bins(values)
        weights, limit = self._weights(cells), self.slack * self.blind
        mean = float(np.average(weights, weights=self.events))
        halves = (self.first_half, ~self.first_half)
        if mean <= limit or max(_evidence(weights[h], self.events[h], limit) for h in halves) < self.needed + log(2):
            return None
        reason = (
            f"The context column {column.name!r} gives away the logged action: a guess made from it is right"
            f" {mean:,.1f} times as often as the propensities allow. {REMEDY}; if the logger used it,"
            " the propensities must be the chances given that column."
        )
        return Leak(column.name, "action", reason)

    def _weights(self, cells: Ints) -> Floats:
        guess = np.zeros(len(cells))
        for seen in (self.first_half, ~self.first_half):
            if seen.any():
                guess[~seen] = self._guess(cells, seen)
        return guess / self.propensity

    def _guess(self, cells: Ints, seen: Flags) -> Floats:
        """The chance given to the logged action on the other rows, by a policy fitted on those `seen`."""
        pairs, index = np.unique(cells[seen] * self.span + self.action[seen], return_inverse=True)
        scores = np.bincount(index, self.events[seen] / self.propensity[seen]) ** 2

        def score(wanted: Ints) -> Floats:
            places = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
            return np.where(pairs[places] == wanted, scores[places], 0.0)

        other = cells[~seen]
        if self.offers is None:
            total = np.bincount(pairs // self.span, scores, cells.max() + 1)[other]
        else:
            total = score(other[:, None] * self.span + self.offers[~seen]).sum(axis=1)
        return score(other * self.span + self.action[~seen]) / np.maximum(total, 1e-300)


class _OutcomeTest:
    """An honest column shifts the odds. A leak has values that make the rarer outcome certain, whatever the action."""

    def __init__(self, sample: Batch, needed: float) -> None:
        self.needed = needed
        self.rows, self.first_half = _thin(sample, OUTCOME_ROWS)
        reward, self.events = sample.reward[self.rows], sample.events[self.rows]
        # Where the logger nearly always does one thing, honest context can settle the outcome through the action.
        self.explored = (sample.propensity[self.rows] <= 0.6) | sample.action.dtype.is_float()
        self.rare = np.zeros(len(reward), bool)
        if self.explored.any():
            weights = self.events * self.explored
            middle = np.quantile(reward, 0.5, weights=weights, method="inverted_cdf")
            self.rare = max(reward > middle, reward < middle, key=lambda side: weights[side].sum())

    def leak(self, column: pl.Series) -> Leak | None:
        if not self.rare.any():
            return None
        values = column.gather(self.rows)
        rate = self._rates(_bins(values, self.rare) if _is_ordered(values) else _common_levels(values))
        sure = rate >= 0.95
        tested = sure & self.explored
        if not tested.any() or min(self._share(sure), self._share(tested)) < SURE:
            return None
        # A strong honest predictor reaches certainty by degrees.
        if self.events[(rate > 0.5) & ~sure].sum() > 0.1 * self.events[sure].sum():
            return None
        if _evidence(self.rare[tested], self.events[tested], 0.75, self.events.max()) < self.needed:
            return None
        reach = self.events[sure & self.rare].sum() / self.events[self.rare].sum()
        reason = (
            f"The context column {column.name!r} gives away the outcome: it picks out {reach:.0%} of the rarer"
            f" outcomes and is right {self._share(sure):.0%} of the time, whatever the action. {REMEDY}."
        )
        return Leak(column.name, "outcome", reason)

    def _share(self, rows: Flags) -> float:
        return float(np.average(self.rare[rows], weights=self.events[rows]))

    def _rates(self, cells: Ints) -> Floats:
        """For each row, the rate of the rarer outcome in its cell in the other half of the sample."""
        own, size = 2 * cells + self.first_half, 2 * int(cells.max()) + 2
        rates = np.bincount(own, self.events * self.rare, size) / np.bincount(own, self.events, size).clip(1e-300)
        return rates[own ^ 1]


def _evidence(values: Floats | Flags, events: Floats, limit: float, heaviest: float = 0.0) -> float:
    """The log of a fair bet's winnings against "the mean is at most `limit`". It holds however heavy the tail."""
    gains = events * (values / limit - 1) / events.max(initial=max(heaviest, 1e-300))
    return max(float(np.log1p(stake * gains).sum()) for stake in STAKES) - log(len(STAKES))


def _thin(sample: Batch, size: int) -> tuple[Ints, Flags]:
    """About that many of the sample's rows, and a random half of those."""
    draws = draws_at(sample.position, 0, "shuffle")
    share = min(max(size, 100) / len(sample), 1.0)
    rows = np.flatnonzero(draws < share)
    return rows, draws[rows] < share / 2


def _is_ordered(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype.is_temporal()


def _levels(values: pl.Series) -> Ints:
    """A number from 0 for each distinct value."""
    hashes = values.hash()
    distinct = hashes.unique(maintain_order=True)
    return hashes.replace_strict(distinct, np.arange(len(distinct))).to_numpy()


def _common_levels(values: pl.Series) -> Ints:
    """Rare values share a level, so that an order number, filled in only after a sale, is one thing."""
    levels = _levels(values)
    return np.where(np.bincount(levels)[levels] < 5, 0, levels + 1)


def _bins(values: pl.Series, marked: Flags | None = None) -> Ints:
    """Ranges that hold equal shares of the rows, cut again for those `marked`. Empty values have their own."""
    numbers = values.to_physical().cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy()
    groups = [numbers] if marked is None else [numbers, numbers[marked]]
    ordered = [np.sort(group[:: len(group) // 4096 + 1]) for group in groups]
    cuts = np.concatenate([each[np.linspace(0, len(each) - 1, BINS + 1).astype(int)] for each in ordered])
    edges, repeats = np.unique(cuts, return_counts=True)
    # A value that fills a range alone, such as 0 for "no click", is cut off from those just above it.
    return np.searchsorted(np.union1d(edges, np.nextafter(edges[repeats > 2], np.inf)), numbers, side="right")
