"""Lists, from lists or from text such as `a|b|c`, `a b c`, `[0.1, 0.5]` or `['red hat', 'bag']`."""

import json
from contextlib import suppress
from functools import partial

import polars as pl

from replay.logs.cells.ids import as_text, per_distinct
from replay.logs.cells.spelling import Spelling

MARKS = "|;,"
_INSIDE = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\[\]{}])*"""
BRACKETED = rf"(?s)^\s*(\[{_INSIDE}\]|\([^()]*,[^()]*\)|\{{[^:{{}}]*\}})\s*$"
_ENTRY = r""""(?:[^"\\]|\\.)*"|'[^']*'|[^,\s][^,]*"""


def as_lists(values: pl.Series, spelling: Spelling) -> pl.Series:
    """Brackets say how their entries are parted. Null where other text is parted by a mark that is not the column's."""
    if values.dtype in (pl.List, pl.Array):
        return values.arr.to_list() if values.dtype == pl.Array else values
    return per_distinct(as_text(values), partial(_from_text, spelling))


def _from_text(spelling: Spelling, values: pl.Series) -> pl.Series:
    text, mark, cell = values.str.strip_chars().replace("", None), spelling.separator or "|", pl.first()
    lists = cell.str.extract_all(r"\S+" if mark == " " else f"[^{mark}]+")
    if foreign := "".join(each for each in MARKS if each not in mark + spelling.within):
        is_parted = pl.lit(False) if mark == " " else cell.str.contains(mark, literal=True)
        lists = pl.when(is_parted | ~cell.str.contains(f"[{foreign}]")).then(lists)
    if text.str.contains(BRACKETED).any():
        inside = cell.str.slice(1, cell.str.len_chars().clip(2) - 2)
        marked = inside.str.extract_all(r"[^|;]+")
        entries = (
            (pl.when(inside.str.contains("[,'\"]")).then(inside.str.extract_all(_ENTRY)))
            .when(inside.str.contains("[|;]") | (" " in spelling.within))
            .then(marked)
            .otherwise(inside.str.extract_all(r"\S+"))
        )
        lists = pl.when(cell.str.contains(BRACKETED)).then(entries).otherwise(lists)
    unquoted = pl.element().str.strip_chars().str.replace(r"""^"(.*)"$|^'(.*)'$""", "${1}${2}")
    parted = text.to_frame().select(lists.list.eval(unquoted).alias(values.name)).to_series()
    if not text.str.contains("\\", literal=True).any():
        return parted
    decoded = [_from_json(each) for each in text.to_list()]
    return pl.select(pl.coalesce(pl.Series(values.name, decoded, pl.List(pl.String)), parted)).to_series()


def _from_json(text: str | None) -> list[str] | None:
    """A list that has escapes, such as \\u00e9 for é."""
    with suppress(ValueError, RecursionError):
        return [*map(str, found)] if text and "\\" in text and isinstance(found := json.loads(text), list) else None
    return None


def spelling_of_lists(values: pl.Series, marks: str = f"{MARKS} ") -> Spelling:
    """The first of those marks that the text has is its separator."""
    bare = values.filter(~values.str.contains(BRACKETED)) if values.dtype == pl.String else pl.Series(dtype=pl.String)
    mark = next((mark for mark in marks if bare.str.contains(mark, literal=True).any()), "")
    entries = as_lists(values, Spelling("list", separator=mark, within=MARKS)).explode()
    inside = "" if entries.dtype != pl.String else "".join(entries.drop_nulls().unique())
    return Spelling("list", separator=mark, within="".join(each for each in f"{MARKS} " if each in inside))
