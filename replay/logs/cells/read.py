"""A column's values, by its spelling."""

import polars as pl

from replay.logs.cells.ids import MISSING, as_ids, is_missing
from replay.logs.cells.lists import as_lists
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.spelling import Spelling
from replay.logs.cells.times import to_time

_TRUTHS = {"true": "true", "1": "true", "false": "false", "0": "false"}


def read(raw: pl.Series, spelling: Spelling) -> pl.Series:
    """Labels, numbers, times or lists, the same from any format. A cell that does not fit becomes null."""
    if spelling.is_label:
        return _labels(raw, spelling)
    if spelling.holds == "time":
        return to_time(raw, spelling.order)
    if spelling.holds == "records":
        return raw if raw.dtype.is_nested() else raw.clear(len(raw)).cast(pl.Null, strict=False)
    if spelling.holds not in ("list", "vector"):
        return as_numbers(raw, spelling)
    lists = as_lists(raw, spelling)
    if lists.clear().explode().dtype.is_nested():
        return pl.Series(raw.name, [], pl.List(pl.String)).extend_constant(None, len(raw))
    if raw.dtype == pl.String:
        lists = _only(lists, ~is_missing(raw))
    return lists.cast(pl.List(pl.String)) if spelling.holds == "list" else _vectors(lists, spelling.length)


def _labels(raw: pl.Series, spelling: Spelling) -> pl.Series:
    """One value is one label, however it is written. What is no such value stands as it is."""
    if spelling.holds == "truth":
        labels = as_ids(raw)
        return labels.str.to_lowercase().replace_strict(_TRUTHS, default=None).fill_null(labels)
    if spelling.holds == "time":
        return as_ids(to_time(raw, spelling.order)).fill_null(as_ids(raw))
    if raw.dtype.is_float() or spelling.holds in ("number", "duration"):
        return _number_labels(raw, spelling).fill_null(as_ids(raw))
    labels = as_ids(raw)
    if not spelling.as_label or not (is_long := labels.str.contains(r"^-?\d+\.\d{12,}$").fill_null(False)).any():
        return labels
    return _number_labels(labels, spelling).zip_with(is_long, labels)


def _number_labels(raw: pl.Series, spelling: Spelling) -> pl.Series:
    """0.1 in single precision is 0.10000000149011612 in a dict, and a digit or two shorter in a workbook."""
    numbers = as_numbers(raw, spelling)
    single = numbers.cast(pl.Float32)
    is_single = single.cast(pl.Float64).is_close(numbers, rel_tol=1e-14) & (numbers != numbers.round())
    return as_ids(single).zip_with(is_single.fill_null(False), as_ids(numbers))


def _vectors(lists: pl.Series, length: int) -> pl.Series:
    lengths = lists.list.len()
    fits = lengths.is_in([0, length]) if length else lengths >= 0
    if lists.dtype == pl.List(pl.String):
        unread = pl.element().cast(pl.Float64, strict=False).is_null() & ~pl.element().str.to_lowercase().is_in(MISSING)
        fits &= ~lists.list.eval(unread).list.any()
    is_single = lists.dtype == pl.List(pl.Float32)  # An embedding would only double in size.
    return _only(lists if is_single else lists.cast(pl.List(pl.Float64), strict=False), fits)


def _only(values: pl.Series, kept: pl.Series) -> pl.Series:
    return values if kept.all() else pl.select(pl.when(kept).then(values).alias(values.name)).to_series()
