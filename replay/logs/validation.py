"""Columns converted and checked, by kind."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Flags
from replay.logs.cells.ids import as_ids, as_text, is_missing
from replay.logs.cells.lists import as_lists
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.read import read
from replay.logs.cells.spelling import PLAIN, Spelling
from replay.logs.cells.times import to_time
from replay.logs.needs import Kind, Reading, without_advice

# Far outside real use, and far enough inside a float's range that the third powers in the intervals stay finite.
SMALLEST, LARGEST = 1e-30, 1e30
HIGHEST_CHANCE = 1 + 1e-12  # A ratio that is 1 may be worked out a hair above it.
RANGES: dict[Reading, tuple[float, float]] = {
    Kind.NUMBER: (-LARGEST, LARGEST),
    Kind.PROBABILITY: (0.0, HIGHEST_CHANCE),
    Kind.PROPENSITY: (SMALLEST, HIGHEST_CHANCE),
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
        return f"{self.column} is not {without_advice(self.must_be)}"


def convert(raw: pl.Series, kind: Reading, own: Spelling = PLAIN) -> tuple[pl.Series, Flags | None]:
    """The column as that kind, and its bad rows if it has any. `own` is how this log writes it."""
    if kind is Kind.STORED:
        return raw, None
    raw = as_numbers(raw) if raw.dtype == pl.Duration else as_text(raw) if raw.dtype == pl.Object else raw
    if isinstance(kind, Spelling):
        values = read(raw, kind if own is PLAIN else kind.completed(own))
        return values, None if kind.is_label else _unread(values, raw)
    if kind in RANGES:
        return _within(as_numbers(raw, own), *RANGES[kind])
    if kind is Kind.MEASURE or (kind is Kind.CONTEXT and raw.dtype in (pl.String, pl.Float64) and plain_type(own)):
        numbers = as_numbers(raw, own)
        return _narrowed(numbers, plain_type(own) if kind is Kind.CONTEXT else None), _unread(numbers, raw)
    if kind is Kind.MOMENT:
        times = to_time(raw, own.order)
        return times, _unread(times, raw)
    if kind is Kind.CONTEXT:
        return raw.str.strip_chars().replace("", None) if own is not PLAIN and raw.dtype == pl.String else raw, None
    if kind is Kind.ID_LIST:
        lists = as_lists(raw, own)
        empty = lists.list.len().fill_null(0) == 0
        return lists, empty.to_numpy() if empty.any() else None
    values = to_time(raw, own.order) if kind is Kind.TIME else raw if raw.dtype.is_integer() else as_ids(raw)
    return values, values.is_null().to_numpy() if kind is not Kind.CATEGORY and values.has_nulls() else None


def plain_type(spelling: Spelling) -> pl.DataType | None:
    """The type that users' own code gets a column of text in, unless it gets the text."""
    types = {"truth": pl.Boolean(), "whole": pl.Int64(), "number": pl.Float64()}
    return None if spelling.as_label or spelling.sign else types.get(spelling.holds)


def as_cells(raw: pl.Series, dtype: pl.DataType, own: Spelling = PLAIN) -> pl.Series:
    """In one type for every file of the log, so that equal cells compare equal. What cannot be read is empty."""
    if raw.dtype.is_nested():
        return raw
    if dtype in (pl.Date, pl.Datetime):
        return to_time(raw, own.order)
    if dtype.is_integer():
        return raw.cast(pl.Int64, strict=False, wrap_numerical=True)
    if dtype == pl.Boolean:
        return as_numbers(raw).cast(pl.Boolean)
    if dtype.is_numeric() or raw.dtype == pl.Duration:
        return as_numbers(raw, own).cast(pl.Float32 if dtype == pl.Float32 else pl.Float64).fill_nan(None)
    return as_text(raw)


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
