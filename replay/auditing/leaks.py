"""Context columns that give away the logged action or the outcome, and so were not known beforehand.

Predicting either well is no fault: a sharp logger follows the context, and clicks follow it too. So each
test asks for something that an honest column cannot do, and judges a guess on rows that it was not made from.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints, draws_at
from replay.auditing.cells import common_levels, is_ordered, levels, ranges
from replay.checks.draws import AmountRanges
from replay.estimators.balance import needed
from replay.logs.batch import Batch
from replay.logs.formats.streams import ahead
from replay.logs.log import Log
from replay.logs.roles import CONDITIONAL, MARGINAL, OF_PAGE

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
    message: str
    advice: str

    @property
    def reason(self) -> str:
        return f"{self.message} {self.advice}"


def find_leaks(sample: Batch, columns: pl.DataFrame, log: Log, slack: float = SLACK) -> list[Leak]:
    """The leaks among `columns`, which has a row for each row of a weighted sample of the log.

    A cluster stays in one half, since a user's own columns tell the action that the user keeps, and honestly so.
    """
    cluster, kind = log.cluster_key, log.roles.logged_kind if log.has_pages else MARGINAL
    if kind == CONDITIONAL:  # Only in the top slot is every action open.
        is_top = sample.page == sample.position
        sample, columns = sample.take(is_top), columns.filter(is_top) if columns.width else columns
    if not len(sample) or not columns.width:
        return []
    enough, keys = needed(columns.width), cluster.hashes(sample) if cluster else sample.position
    first_half = draws_at(keys, 0, "fold") < 0.5
    tests: list[_OutcomeTest | _ActionTest] = [_OutcomeTest(sample, first_half, enough)]
    tests += [_ActionTest(sample, first_half, enough, slack)] if kind != OF_PAGE else []
    found = ahead(lambda column: next(filter(None, (test.leak(column) for test in tests)), None), columns)
    return list(filter(None, found))


class _ActionTest:
    """Any policy that sees only what was known beforehand has a mean importance weight of at most 1.

    The policy tried here guesses the logged action from the column.
    """

    def __init__(self, sample: Batch, first_half: Flags, enough: float, slack: float) -> None:
        self.enough, self.slack = enough, slack
        listed = "candidates" in sample.frame
        widest = int(sample.frame["candidates"].list.len().to_numpy().max()) if listed else 1
        self.rows = _thin(sample, min(ACTION_ROWS, ACTION_CELLS // widest))
        self.first_half = first_half[self.rows]
        roles = pl.selectors.by_name("action", "propensity", "weight", "candidates", require_all=False)
        kept = replace(sample, frame=sample.frame.select(roles)).take(self.rows)  # The context may be large.
        self.events, self.propensity = kept.events, kept.propensity
        self.offers = kept.choices.codes if listed else None
        self.action: Ints
        if listed:
            self.action = kept.choices.codes[np.arange(len(kept)), kept.chosen].astype(np.int64)
        elif kept.action.dtype.is_float():
            self.action, self.propensity = AmountRanges.of(kept.action.to_numpy()).drawn(kept)
        else:
            self.action = levels(kept.action)
        self.span = int((self.action if self.offers is None else self.offers).max()) + 2
        # Propensities that are all too low raise every guess's weight, which is no fault of a column.
        self.blind = max(1.0, float(np.average(self._weights(np.zeros_like(self.action)), weights=self.events)))

    def leak(self, column: pl.Series) -> Leak | None:
        values = column.gather(self.rows)
        cells = levels(values)
        if is_ordered(values) and 5 * cells.max() > len(cells):
            cells = ranges(values, BINS)
        weights, limit = self._weights(cells), self.slack * self.blind
        mean = float(np.average(weights, weights=self.events))
        halves = (self.first_half, ~self.first_half)
        if mean <= limit or max(_evidence(weights[h], self.events[h], limit) for h in halves) < self.enough + log(2):
            return None
        message = (
            f"The context column {column.name!r} gives away the logged action: a guess made from it is right"
            f" {mean:,.1f} times as often as the propensities allow."
        )
        advice = (
            f"{REMEDY}. If it describes the action, as a bid does, give it in --action-features instead. If production"
            " used it to choose, the propensities must be the chances given that column."
        )
        return Leak(column.name, "action", message, advice)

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
            total: Floats = np.bincount(pairs // self.span, scores, cells.max() + 1)[other]
        else:
            total = score(other[:, None] * self.span + self.offers[~seen]).sum(axis=1)
        return score(other * self.span + self.action[~seen]) / np.maximum(total, 1e-300)


class _OutcomeTest:
    """An honest column shifts the odds. A leak has values that make the rarer outcome certain, whatever the action."""

    def __init__(self, sample: Batch, first_half: Flags, enough: float) -> None:
        self.enough = enough
        self.rows = _thin(sample, OUTCOME_ROWS)
        self.first_half = first_half[self.rows]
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
        # Rare values are pooled, so that an order number, filled in only after a sale, counts as one.
        rate = self._rates(ranges(values, BINS, self.rare) if is_ordered(values) else common_levels(values, 5))
        sure = rate >= 0.95
        tested = sure & self.explored
        if not tested.any() or min(self._share(sure), self._share(tested)) < SURE:
            return None
        # A strong honest predictor reaches certainty by degrees.
        if self.events[(rate > 0.5) & ~sure].sum() > 0.1 * self.events[sure].sum():
            return None
        if _evidence(self.rare[tested], self.events[tested], 0.75, float(self.events.max())) < self.enough:
            return None
        reach = self.events[sure & self.rare].sum() / self.events[self.rare].sum()
        message = (
            f"The context column {column.name!r} gives away the outcome: it picks out {reach:.0%} of the rarer"
            f" outcomes and is right {self._share(sure):.0%} of the time, whatever the action."
        )
        return Leak(column.name, "outcome", message, f"{REMEDY}.")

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


def _thin(sample: Batch, size: int) -> Ints:
    """About that many of the sample's rows."""
    return np.flatnonzero(draws_at(sample.position, 0, "shuffle") < max(size, 100) / len(sample))
