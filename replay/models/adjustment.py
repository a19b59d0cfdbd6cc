"""Regression adjustment: the part of each outcome that the context alone foretells, whatever the action.

Taking it off leaves a lift unbiased however poor the model is, since weights average 1 in every context. The model is
on by default, so it is a light one: lines, bends and products of numbers, and a mean for each label.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, one_thread
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.log import Log, shared_columns
from replay.logs.needs import Kind, Needs
from replay.models.crossfit import Halves

HEAD_ROWS, FEWEST_ROWS = 20_000, 200
MAX_COLUMNS, BENT_COLUMNS, PAIRED_COLUMNS = 100, 12, 6  # The latter two are the numbers that tell most.
BENDS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # As quantiles.
PENALTIES = 10.0 ** np.arange(-1, 6)
BEND_SCALE = 0.3  # Bends and products are presumed to matter less than lines.
LEAST_EXPLAINED = 0.05  # Of an outcome's variance.
SWEEPS = 3
CHUNK_ROWS = 4096  # Their terms fit in the cache.


@dataclass(frozen=True, eq=False)
class _Terms:
    """The terms of one half's model."""

    lowest: Floats  # Of each number. Beyond what was seen, the model stays flat.
    highest: Floats
    centre: Floats
    spread: Floats
    bends: list[tuple[int, float]]
    pairs: list[tuple[int, int]]

    @classmethod
    def fit(cls, numbers: Floats, outcomes: Floats) -> _Terms:
        frame = pl.DataFrame(list(numbers), nan_to_null=True)
        figures = (np.nan_to_num(each.to_numpy().astype(float)).reshape(-1, 1) for each in _summaries(frame))
        lowest, highest, centre, spread = figures
        plain = cls(lowest, highest, centre, np.where(spread > 0, spread, np.inf), [], [])
        standard, centred = plain.of(numbers), outcomes - outcomes.mean(axis=1, keepdims=True)
        centred /= centred.std(axis=1, keepdims=True).clip(1e-300)
        sizes = np.abs(standard) - np.abs(standard).mean(axis=1, keepdims=True)
        told = sum(np.square(each @ centred.T).sum(axis=1) for each in (standard, sizes))
        strongest = np.argsort(-np.asarray(told), kind="stable").tolist()
        bends = [
            (row, float(knot))
            for row in strongest[:BENT_COLUMNS]
            for knot in np.unique(np.quantile(standard[row], BENDS, method="lower"))
            if standard[row].min() < knot < standard[row].max()
        ]
        return replace(plain, bends=bends, pairs=list(combinations(strongest[:PAIRED_COLUMNS], 2)))

    def of(self, numbers: Floats) -> Floats:
        """Terms × rows, from numbers × rows."""
        count = len(numbers)
        terms = np.empty((count + len(self.bends) + len(self.pairs), numbers.shape[1]))
        terms[:count] = np.nan_to_num((numbers.clip(self.lowest, self.highest) - self.centre) / self.spread)
        for row, (number, knot) in enumerate(self.bends, count):
            np.abs(terms[number] - knot, out=terms[row])
        for row, (one, other) in enumerate(self.pairs, count + len(self.bends)):
            np.multiply(terms[one], terms[other], out=terms[row])
        terms[count:] *= BEND_SCALE
        return terms


def _summaries(frame: pl.DataFrame) -> list[pl.DataFrame]:
    return [frame.min(), frame.max(), frame.mean(), frame.std()]


@dataclass(frozen=True, eq=False)
class _Fitted:
    terms: _Terms
    slopes: Floats  # Outcomes × terms.
    start: Floats
    tables: list[Floats]  # For each column of labels, outcomes × labels. The last is for a label that is not known.

    @classmethod
    @one_thread()
    def of(cls, numbers: Floats, codes: list[Ints], levels: list[int], outcomes: Floats, events: Floats) -> _Fitted:
        """By backfitting: the numbers by ridge regression, and then each column of labels, in turn."""
        terms, weights = _Terms.fit(numbers, outcomes), events / events.mean()
        design = terms.of(numbers)
        centres = design @ weights / len(weights)
        design -= centres[:, None]
        sizes, axes = np.linalg.eigh((design * weights) @ design.T)
        tables: list[Floats] = [np.zeros((len(outcomes), each + 1)) for each in levels]
        start, slopes = outcomes @ weights / len(weights), np.zeros((len(outcomes), len(design)))
        left = outcomes - start[:, None]
        for _ in range(SWEEPS if codes else 1):
            left += slopes @ design
            slopes[:] = [_ridge(each, weights, design, sizes, axes) for each in left]
            left -= slopes @ design
            for table, own in zip(tables, codes, strict=True):
                left += table[:, own]
                table[:] = [_shrunken_means(each, weights, own, table.shape[1]) for each in left]
                left -= table[:, own]
        return cls(terms, slopes, start - slopes @ centres, tables)

    @one_thread()
    def predict(self, numbers: Floats, codes: list[Ints]) -> Floats:
        """Outcomes × rows."""
        chunks = (numbers[:, start : start + CHUNK_ROWS] for start in range(0, max(numbers.shape[1], 1), CHUNK_ROWS))
        lines = np.hstack([self.slopes @ self.terms.of(chunk) for chunk in chunks]) + self.start[:, None]
        return sum((table[:, own] for table, own in zip(self.tables, codes, strict=True)), lines)


def _ridge(target: Floats, weights: Floats, design: Floats, sizes: Floats, axes: Floats) -> Floats:
    """At the penalty that generalised cross-validation favours."""
    along, kept = axes.T @ (design @ (weights * target)), 1 / (sizes.clip(0) + PENALTIES[:, None])
    left = weights @ target**2 - (along**2 * kept * (2 - sizes * kept)).sum(axis=1)
    freedom = (len(target) - 1 - (sizes * kept).sum(axis=1)).clip(1e-9)
    return axes @ (along * kept[np.argmin(left / freedom**2)])


def _shrunken_means(target: Floats, weights: Floats, codes: Ints, count: int) -> Floats:
    """Each label's mean, drawn toward 0 by as much as it is uncertain (empirical Bayes)."""
    places = codes % count
    totals, squares, sums = (np.bincount(places, each, count) for each in (weights, weights**2, weights * target))
    means, rows = sums / totals.clip(1e-300), totals**2 / squares.clip(1e-300)
    noise = weights @ (target - means[places]) ** 2 / max(len(target) - np.count_nonzero(totals), 1)
    between = (rows @ means**2 - noise * np.count_nonzero(totals)) / rows.sum()
    return means * rows / (rows + noise / between + 1e-300) if between > 0 else 0 * means


@dataclass(frozen=True, eq=False)
class Adjustment:
    """It is fitted on the log's head, in two halves, and each half's model scores the rows of the other."""

    numbers: list[str]
    labels: dict[str, pl.Series]  # Each column's known ones.
    halves: Halves
    outcomes: list[str]  # By their names in a batch.
    models: tuple[_Fitted, ...] = ()
    explained: tuple[str, ...] = ()  # The outcomes that it helps with.

    @classmethod
    def of(cls, log: Log, seed: int) -> Adjustment | None:
        """None where the context says little of any outcome, as is usual with rare clicks."""
        if not (names := _plain_columns(log)):
            return None
        halves = Halves(seed, log.cluster_key)
        first = log.head(HEAD_ROWS).without_propensities
        batches = list(first.map(lambda batch: batch, Needs.of(names, Kind.CELL) | halves.needs))
        if sum(map(len, batches)) < FEWEST_ROWS:
            return None
        head = Batch.concat(batches)
        labels = {name: each for name in names if (each := head.column(name, Kind.CELL)).dtype == pl.String}
        known = {name: _recurring(each) for name, each in labels.items()}
        return cls([name for name in names if name not in labels], known, halves, list(log.formulas))._fitted(head)

    @property
    def needs(self) -> Needs:
        return Needs.of([*self.numbers, *self.labels], Kind.CELL) | self.halves.needs

    def predictions(self, batch: Batch) -> dict[str, Floats]:
        """Of each outcome that it helps with."""
        table, in_first = np.empty((len(self.outcomes), len(batch))), self.halves.in_first(batch)
        numbers, codes = self._encoded(batch)
        for model, rows in zip(self.models, (np.flatnonzero(~in_first), np.flatnonzero(in_first)), strict=True):
            table[:, rows] = model.predict(numbers.take(rows, axis=1), [each[rows] for each in codes])
        return {name: row for name, row in zip(self.outcomes, table, strict=True) if name in self.explained}

    def _fitted(self, head: Batch) -> Adjustment | None:
        in_first, outcomes = self.halves.in_first(head), head.frame[self.outcomes].to_numpy().T
        if min(in_first.sum(), (~in_first).sum()) < FEWEST_ROWS / 4:
            return None
        (numbers, codes), levels = self._encoded(head), [len(each) for each in self.labels.values()]
        models = tuple(
            _Fitted.of(numbers[:, rows], [each[rows] for each in codes], levels, outcomes[:, rows], head.events[rows])
            for rows in (in_first, ~in_first)
        )
        fitted = replace(self, models=models, explained=tuple(self.outcomes))
        explained = tuple(
            name
            for (name, predicted), outcome in zip(fitted.predictions(head).items(), outcomes, strict=True)
            if _variance(outcome - predicted, head.events) < (1 - LEAST_EXPLAINED) * _variance(outcome, head.events)
        )
        return replace(fitted, explained=explained) if explained else None

    def _encoded(self, batch: Batch) -> tuple[Floats, list[Ints]]:
        numbers = np.empty((len(self.numbers), len(batch)))
        for row, name in zip(numbers, self.numbers, strict=True):
            row[:] = batch.column(name, Kind.CELL).cast(pl.Float64).to_numpy()
        numbers[np.abs(numbers) > 1e30] = np.nan
        return numbers, [index_in(batch.column(name, Kind.CELL), known) for name, known in self.labels.items()]


def _plain_columns(log: Log) -> list[str]:
    """The context's numbers and labels. They are read as cells, so that a stray value stops no evaluation."""
    roles, shared = log.roles, shared_columns(log.sources) if log.roles.context else []
    names = [name for name in roles.context if name in shared and name not in (roles.id, roles.cluster, roles.time)]
    flat = [name for name in names if not log.sources[0].schema[name].is_nested()][:MAX_COLUMNS]
    return [name for name, each in log.spellings(flat).items() if each.holds in ("label", "truth", "whole", "number")]


def _recurring(labels: pl.Series) -> pl.Series:
    ids = as_ids(labels).drop_nulls()
    return ids.filter(ids.is_duplicated()).unique(maintain_order=True)


def _variance(values: Floats, events: Floats) -> float:
    return float(np.cov(values, aweights=events, ddof=0)) if np.ptp(values) else 0.0
