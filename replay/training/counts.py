"""Recognising training rows that are too much alike to hash, however they were sorted or filtered.

How often each action came up in each context is the logger's dice, and no other log shares that noise.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtr

from replay.arrays import Floats, Ints
from replay.logs.batch import Batch
from replay.logs.cells.ids import index_in
from replay.logs.log import Log
from replay.logs.needs import Needs, Reading
from replay.logs.reader import Support
from replay.training.fingerprint import context_hashes
from replay.training.split import Split

CONTEXTS, ACTIONS = 256, 64  # The commonest.
NOISE = 3.5  # A count further from its due is a fault of the logger, which the next log will show too.
SAME_COUNTS = 8.0  # The log of the odds against so many equal counts.


@dataclass(frozen=True, eq=False)
class ActionCounts:
    columns: dict[str, Reading]
    contexts: Ints  # Hashes, in order.
    actions: pl.Series
    learned: Floats  # Contexts × actions: the training rows' departures from their due, in standard errors.
    whole: Floats  # The inverse propensities of the whole log, held-out rows included.

    @classmethod
    def of(cls, sample: Batch, columns: dict[str, Reading], split: Split) -> ActionCounts:
        hashes, rows = np.unique(context_hashes(sample, columns), return_counts=True)
        contexts = np.sort(hashes[np.argsort(-rows, kind="stable")[:CONTEXTS]])
        shown = sample.action.cast(pl.String).alias("id").value_counts().sort("count", "id", descending=True)
        blank = cls(columns, contexts, shown["id"].head(ACTIONS), np.zeros(0), np.zeros(0))
        is_learned, support = split.learned_rows, split.whole.support

        def summed(batch: Batch) -> Floats:
            return np.stack([_summed(blank, batch, batch.events * rows, support) for rows in (is_learned(batch), True)])

        (learned, whole), _ = split.whole.fold(summed, blank._needs(split.whole) | is_learned.needs)
        return cls(columns, contexts, blank.actions, _departures(learned), whole[0])

    def is_in(self, log: Log, chance: float) -> bool:
        """`chance` is how often an unrelated log may be taken for the policy's own."""
        support = log.support
        sums, _ = log.fold(lambda batch: _summed(self, batch, batch.events, support), self._needs(log))
        weight, square, _ = sums
        departures, same = _departures(sums), (weight > 0) & np.isclose(weight, self.whole, rtol=1e-7)
        # A design that deals its actions out exactly has no noise to know it by.
        is_noisy = np.nansum(np.abs(departures[same])) > 1e-6
        odds = np.log1p(weight[same] ** 2 / square[same]).sum() / 2
        if is_noisy and 2 * same.sum() > (weight > 0).sum() and odds > SAME_COUNTS:
            return True
        return _chance_of_likeness(self.learned, departures) < chance

    def _needs(self, log: Log) -> Needs:
        return Needs(frozenset(self.columns.items()), bool(log.roles.candidates))


def _summed(counts: ActionCounts, batch: Batch, events: Floats, support: Support | None) -> Floats:
    """By context and action: the inverse propensities, their squares, and what they should come to."""
    hashes, shape = context_hashes(batch, counts.columns), (len(counts.contexts), len(counts.actions) + 1)
    context = counts.contexts.searchsorted(hashes).clip(max=shape[0] - 1)
    events = events * (counts.contexts[context] == hashes)

    def summed(actions: Ints, values: Floats) -> Floats:
        cells = context[:, None] * shape[1] + actions % shape[1]  # Other actions go to a last column.
        return np.bincount(cells.ravel(), values.repeat(cells.shape[1]), np.prod(shape)).astype(float)

    shown, weights = index_in(batch.action, counts.actions)[:, None], events / batch.propensity
    if support:
        due = summed(np.where(support(batch), batch.choices.codes_in(counts.actions), -1), events)
    elif "candidates" in batch.frame:
        due = summed(batch.choices.codes_in(counts.actions), events)
    else:
        due = np.bincount(context, events, shape[0]).astype(float).repeat(shape[1])
    return np.stack([summed(shown, weights), summed(shown, weights**2), due]).reshape(3, *shape)[:, :, :-1]


def _departures(sums: Floats) -> Floats:
    """NaN where nothing was due."""
    weight, square, due = sums
    variance = due * square.sum(axis=0) / weight.sum(axis=0).clip(1e-300)
    return np.divide(weight - due, np.sqrt(variance), out=np.full(due.shape, np.nan), where=variance > 0)


def _chance_of_likeness(one: Floats, other: Floats) -> float:
    """That unrelated noise is as closely correlated, apart from what each context and each action has throughout."""
    cells = (np.abs(one) < NOISE) & np.isfinite(other)
    contexts, actions = np.count_nonzero(cells.any(axis=1)), np.count_nonzero(cells.any(axis=0))
    freedom = int(cells.sum()) - contexts - actions
    if freedom < 2:
        return 1.0
    both = np.where(cells, np.stack([one, other]), 0.0)
    for axis in 1, 2, 1, 2:
        both -= cells * both.sum(axis, keepdims=True) / cells.sum(axis - 1, keepdims=True).clip(1)
    squares = np.square(both).sum(axis=(1, 2))
    if squares.min() < 1e-9:
        return 1.0
    correlation = min(float(both.prod(axis=0).sum() / np.sqrt(squares.prod())), 1 - 1e-12)
    return float(stdtr(freedom, -correlation * np.sqrt(freedom / max(1 - correlation**2, 1e-12))))
