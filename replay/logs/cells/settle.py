"""A column's spelling, decided from some of its values. The same values give the same answer in any format."""

from dataclasses import replace

import polars as pl

from replay.logs.cells.ids import as_text, is_missing
from replay.logs.cells.lists import BRACKETED, MARKS, as_lists, spelling_of_lists
from replay.logs.cells.numbers import SIGN, as_numbers, decimal_of, is_in_doubt, seconds_in
from replay.logs.cells.spelling import DAY_ORDERS, Spelling
from replay.logs.cells.times import order_of, to_time

STRAYS = 0.05  # A column with up to this share of cells such as #DIV/0! still holds numbers, and those are faults.
CODE = r"^(0\d+|[-+]?\d{16,}|\+\d{7,})$"  # Leading zeros, very many digits and telephone numbers mark ids.
_DATE = r"\d{1,4}[-/.]\w{1,9}[-/.]\d{2,4}|\pL{3,9}\.? \d{1,2},? \d{4}|\d \pL{3,9},? \d{4}|\d{8}T\d{6}"
# 5m, 80s and 16:10 may be names of things, and if they are few, nothing is lost by taking them so.
_FEW_NAMES, _SURE_DURATION = 24, r":.*:|(?i:[ap]m)$|^-?PT|^-?P.*T|day|[a-z] ?-?\d"
_FEW = 200  # Distinct values that are enough to tell dates by.


def settle(values: pl.Series, is_text: bool = True) -> Spelling:
    """`is_text` unless the format has types, in which case numbers that are kept as text are labels."""
    values, dtype = values.drop_nulls(), values.dtype
    if dtype in (pl.List, pl.Array):
        return _of_lists(values)
    if values.is_empty():
        return Spelling()
    if dtype.is_integer():
        return Spelling("label" if as_text(values).str.contains(CODE).any() else "whole")
    if dtype.is_numeric():
        return Spelling("number")
    if dtype.is_temporal():
        return Spelling("time" if dtype in (pl.Date, pl.Datetime) else "duration")
    if dtype == pl.Boolean:
        return Spelling("truth")
    return _of_text(as_text(values), is_text) if dtype in (pl.String, pl.Object) else Spelling("label")


def as_labels(found: Spelling, values: pl.Series) -> Spelling:
    """For `--categorical`. Numbers that come as text are told apart by it, as 1.1 and 1.10 are."""
    is_verbatim = found.holds in ("vector", "list") or (found.is_number and values.dtype == pl.String)
    return Spelling("label" if is_verbatim else found.holds, True, order=found.order)


def _of_lists(values: pl.Series) -> Spelling:
    found = spelling_of_lists(values)
    lists = as_lists(values, found)
    entries = lists.explode().drop_nulls()
    if entries.dtype.is_nested() or (entries.dtype == pl.String and entries.str.starts_with("{").any()):
        return Spelling("records" if entries.dtype.is_nested() else "label")
    if entries.dtype == pl.String:
        entries = entries.filter(~is_missing(entries))
        are_floats = not entries.cast(pl.Float64, strict=False).has_nulls() and entries.str.contains(r"\.|e-").any()
    else:
        are_floats = entries.dtype.is_float()
    lengths = lists.list.len().unique().drop_nulls()
    lengths = lengths.filter(lengths > 0)
    return replace(found, holds="vector", length=lengths[0] if len(lengths) == 1 else 0) if are_floats else found


def _of_text(values: pl.Series, is_text: bool) -> Spelling:
    distinct = values.unique(maintain_order=True).str.strip_chars()
    distinct = distinct.filter(~is_missing(distinct))
    if distinct.is_empty():
        return Spelling()
    if distinct.str.to_lowercase().is_in(["true", "false"]).all():
        return Spelling("truth")
    if numbers := _of_numbers(distinct, values):
        return numbers if is_text or numbers.sign else replace(numbers, holds="label")
    first = distinct.head(_FEW)
    if first.str.contains(_DATE).mean() > 1 - STRAYS:  # type: ignore[operator]
        order = order_of(distinct)
        if max(to_time(first, each).count() for each in DAY_ORDERS) > (1 - STRAYS) * len(first):
            return Spelling("time", order=order)
    may_be_names = len(distinct) <= _FEW_NAMES and not first.str.contains(_SURE_DURATION).any()
    if first.str.contains(r"^[-P\d]").all() and not may_be_names and not seconds_in(distinct).has_nulls():
        return Spelling("duration")
    if distinct.str.contains(BRACKETED).all():
        return _of_lists(distinct)
    # A comma or a space is as likely to stand inside a label, and so is a semicolon unless entries recur.
    lists = spelling_of_lists(distinct, "|;") if distinct.str.contains("[|;]").sum() > STRAYS * len(distinct) else None
    if lists and (lists.separator == "|" or as_lists(distinct, lists).explode().n_unique() < len(distinct)):
        return replace(_of_lists(distinct), within=f"{MARKS} ")  # It may be a mere label, so no later cell is refused.
    return Spelling("label")


def _of_numbers(distinct: pl.Series, values: pl.Series) -> Spelling | None:
    if not distinct.cast(pl.Int64, strict=False).has_nulls():
        return Spelling("label" if distinct.str.contains(CODE).any() else "whole")
    if not distinct.cast(pl.Float64, strict=False).has_nulls() and distinct.str.contains(r"^-?0\.\d").any():
        return Spelling("label" if distinct.str.contains(CODE).any() else "number", decimal=".")
    distinct = distinct.filter(~distinct.str.contains(r"(?i)^[-+]?inf(inity)?$"))
    signs = distinct.str.extract(SIGN, 0).drop_nulls().unique()
    if distinct.str.contains(r"\d").sum() < (1 - STRAYS) * len(distinct) or len(signs) > 1:
        return None
    sign = signs[0] if len(signs) else ""
    found = Spelling("number", decimal=decimal_of(distinct, sign), sign=sign)
    is_read = as_numbers(distinct, found).is_not_null() & ~distinct.str.contains(r"^\pL+$")
    words = distinct.filter(~(is_read | is_in_doubt(distinct, sign)))  # 1,234 will be refused for what it is.
    strays = values.str.strip_chars().is_in(words.implode()).sum() if len(words) else 0
    if len(words) > STRAYS * len(distinct) or strays > STRAYS * values.count():
        return None
    return replace(found, holds="label") if distinct.str.contains(CODE).any() else found
