"""Columns converted and checked, by kind."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Flags
from replay.errors import ReplayError
from replay.logs.needs import Kind
from replay.logs.timestamps import to_time
from replay.logs.values import as_id_lists, as_ids, as_numbers, is_missing

# Far outside real use, and far enough inside a float's range that the third powers in the intervals stay finite.
SMALLEST, LARGEST = 1e-30, 1e30
RANGES = {
    Kind.NUMBER: (-LARGEST, LARGEST),
    Kind.PROBABILITY: (0.0, 1.0),
    Kind.PROPENSITY: (SMALLEST, 1.0),
    Kind.POSITIVE: (SMALLEST, LARGEST),
}


@dataclass(frozen=True)
class Fault:
    """Rows that break one rule."""

    rows: Flags
    column: str
    must_be: str
    role: str  # The column's name in a batch.

    @property
    def cause(self) -> str:
        return f"{self.column} is not {self.must_be.split(' (')[0]}"


def convert(raw: pl.Series, kind: Kind, dtype: pl.DataType | None = None) -> tuple[pl.Series, Flags | None]:
    """The column as that kind, and its bad rows if it has any. `dtype` is what a context column of text holds."""
    if kind is Kind.CELL:
        return _as_cells(raw, dtype or pl.String()), None
    if kind in RANGES:
        return _within(as_numbers(raw), *RANGES[kind])
    if kind is Kind.MEASURE or (kind is Kind.CONTEXT and dtype is not None and dtype != pl.String):
        numbers = as_numbers(raw)
        return _narrowed(numbers, dtype), _unread(numbers, raw)
    if kind is Kind.MOMENT:
        times = to_time(raw)
        return times, _unread(times, raw)
    if kind is Kind.CONTEXT:
        return raw if dtype is None else raw.str.strip_chars().replace("", None), None
    if kind is Kind.ID_LIST:
        lists = as_id_lists(raw)
        empty = lists.list.len().fill_null(0) == 0
        return lists, empty.to_numpy() if empty.any() else None
    if raw.dtype.is_nested():
        raise ReplayError(f"Column {raw.name!r} holds {raw.dtype}, but each of its cells must be a single value.")
    if kind is Kind.CATEGORY and raw.dtype == pl.Binary:
        return raw.bin.encode("hex"), None
    values = to_time(raw) if kind is Kind.TIME else raw if raw.dtype.is_integer() else as_ids(raw)
    return values, values.is_null().to_numpy() if kind is not Kind.CATEGORY and values.has_nulls() else None


def _as_cells(raw: pl.Series, dtype: pl.DataType) -> pl.Series:
    """In one type for every file of the log, so that equal cells compare equal."""
    if raw.dtype.is_nested() or raw.dtype == pl.Binary:
        return raw
    if dtype in (pl.Date, pl.Datetime):
        try:
            return to_time(raw)
        except ReplayError:
            return to_time(raw.clear(len(raw)))
    if dtype.is_integer():
        return raw.cast(pl.Int64, strict=False, wrap_numerical=True)
    if dtype == pl.Boolean:
        return as_numbers(raw).cast(pl.Boolean)
    if dtype.is_numeric():
        return as_numbers(raw).cast(pl.Float32 if dtype == pl.Float32 else pl.Float64).fill_nan(None)
    return raw.cast(pl.String)


def _unread(values: pl.Series, raw: pl.Series) -> Flags | None:
    """The cells that held something, and now hold nothing."""
    if values.null_count() == raw.null_count():
        return None
    lost = values.is_null() & ~is_missing(raw)
    return lost.to_numpy() if lost.any() else None


def _within(numbers: pl.Series, low: float, high: float) -> tuple[pl.Series, Flags | None]:
    numbers = numbers.rechunk()
    values = numbers.to_numpy()  # Nulls become NaN, which fails every comparison.
    if values.min(initial=high) >= low and values.max(initial=low) <= high:
        return numbers, None
    return numbers, ~((values >= low) & (values <= high))


def _narrowed(numbers: pl.Series, dtype: pl.DataType | None) -> pl.Series:
    """Whole numbers and truth values in their own type, as long as that loses nothing."""
    if dtype not in (pl.Int64, pl.Boolean):
        return numbers
    narrow = numbers.cast(dtype, strict=False)
    return narrow if narrow.cast(pl.Float64).equals(numbers) else numbers


def repeats(codes: np.ndarray) -> Flags:
    """The rows that list an action twice."""
    ordered = np.sort(codes, axis=1)
    return np.asarray(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1))
