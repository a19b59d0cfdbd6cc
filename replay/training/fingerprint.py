"""Recognising a policy's own training rows, in whatever file they come back, without keeping any of them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from heapq import nsmallest
from zlib import crc32

import numpy as np
import polars as pl

from replay.arrays import Ints, mixed
from replay.logs.batch import Batch
from replay.logs.distinct import Distinct
from replay.logs.log import Log
from replay.logs.needs import Needs, Reading, key

MARKS = 512
COLUMNS = 8
STRETCHES, STRETCH_ROWS = 64, 800
WINDOWS = (1, 4, 16, 64)


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of some windows of consecutive rows: of single rows, where those seldom repeat by chance."""

    columns: dict[str, Reading]
    window: int
    marks: Ints
    chance: float  # That two unrelated windows match.

    @staticmethod
    def stretches(batch: Batch, rows: int, needs: Needs) -> Batch:
        """Runs of consecutive rows, spread over a log of that size, with only the columns that are hashed."""
        hashed = [key(*column) for column in _hashed(batch, needs).items()]
        narrow = replace(batch, frame=batch.frame["position", "action", "propensity", *hashed])
        return narrow.take(batch.position % max(rows // STRETCHES, STRETCH_ROWS) < STRETCH_ROWS)

    @classmethod
    def of(cls, stretches: Batch, needs: Needs) -> Fingerprint:
        columns = _hashed(stretches, needs)
        for window in WINDOWS:
            hashes = _hashes(stretches, columns, window)
            distinct, counts = np.unique(hashes, return_counts=True)
            if len(distinct) >= 0.999 * len(hashes):
                break
        chance = ((counts * (counts - 1)).sum() + 2) / max(len(hashes) ** 2, 1)
        return cls(columns, window, distinct[counts == 1][:MARKS], float(chance))


def any_in(fingerprints: list[Fingerprint], log: Log) -> bool:
    """One pass serves them all, however often a policy has been resumed."""
    alike: dict[tuple[tuple[tuple[str, Reading], ...], int], list[Ints]] = defaultdict(list)
    for each in fingerprints:
        alike[tuple(each.columns.items()), each.window].append(each.marks)
    marks = {way: np.concatenate(several) for way, several in alike.items()}

    def matches(batch: Batch) -> Counter[int]:
        found: Counter[int] = Counter()
        for (columns, window), wanted in marks.items():
            hashes = _hashes(batch, dict(columns), window)
            found.update(np.intersect1d(hashes[hashes <= wanted.max(initial=0)], wanted).tolist())
        return found

    found, tally = log.fold(matches, Needs(frozenset(column for columns, _ in marks for column in columns)))
    return any(
        len(found.keys() & each.marks.tolist()) >= min(3 + 4 * by_chance, max(len(each.marks), 2))
        for each in fingerprints
        for by_chance in [len(each.marks) * tally.rows * each.chance]
    )


def _hashed(batch: Batch, needs: Needs) -> dict[str, Reading]:
    """The first few of those columns that the batch has, and that hold plain values."""
    types = batch.frame.schema
    held = (column for column in needs.columns if key(*column) in types)
    plain = (column for column in held if not (types[key(*column)].is_nested() or types[key(*column)].is_temporal()))
    return dict(nsmallest(COLUMNS, plain, key=lambda column: (column[0], column[1].name)))


def context_hashes(batch: Batch, columns: dict[str, Reading], *first: pl.Series) -> Ints:
    hashes: Ints = np.zeros(len(batch), np.uint64)
    for values in *first, *(batch.column(name, kind) for name, kind in columns.items()):
        hashes = hashes * np.uint64(0x100000001B3) + _tokens(values)
    return mixed(hashes)


def _hashes(batch: Batch, columns: dict[str, Reading], window: int) -> Ints:
    """The outcome is left out, since it may be coded in many ways."""
    action = batch.frame["action"]
    action = action if action.dtype.is_float() else action.cast(pl.String)
    hashes, width = context_hashes(batch, columns, action, batch.frame["propensity"]), 1
    while width < window:
        hashes, width = mixed(hashes[:-width] * np.uint64(3) + hashes[width:]), 2 * width
    return hashes


def _tokens(values: pl.Series) -> Ints:
    """Polars' own hash changes between its versions, so it cannot be stored."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float32).fill_nan(None).fill_null(0).to_numpy().view(np.uint32).astype(np.uint64)
    column = Distinct(values)
    return np.array([crc32((text or "").encode()) for text in column.ids.labels], np.uint64).take(column.codes)
