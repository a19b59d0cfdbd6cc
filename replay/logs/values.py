"""Cells as people write them, made into ids, numbers and lists."""

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError

MISSING = ["", "na", "n/a", "nan", "null", "none", "#n/a", r"\n"]
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
STRAYS = 0.05
_FEW_CELLS = 1024
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2},\d{3}$"  # 1,234 may be a thousand times larger than it looks.
_AMBIGUOUS_BESIDE_COMMAS = r"^[-+]?[1-9]\d{0,2}[,.]\d{3}$"  # Beside 12,50 even 1.234 is in doubt.
_THOUSANDS = {
    r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$": ",",
    r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+|\.\d{3})$": r"\.",
    r"^[-+]?[1-9]\d{0,2}([\s'’]\d{3})+([.,]\d+)?$": r"[\s'’]",
}


def as_ids(values: pl.Series) -> pl.Series:
    """Ids as text, null where empty. 7, 7.0 and "7" are one id; "007" is another."""
    if values.dtype.is_integer():
        return values.cast(pl.String)
    if values.dtype == pl.String and len(values) == 1 and (values[0] or "").isalnum():
        return values  # As in a single decision, where each call to Polars counts.
    if values.dtype == pl.String and len(values) > _FEW_CELLS > values.head(_FEW_CELLS).n_unique() * 4:
        distinct = values.unique()  # Clean ids are quicker to check once each than to clean once a row.
        if _cleaned(distinct).equals(distinct):
            return values
    return _cleaned(values)


def _cleaned(values: pl.Series) -> pl.Series:
    try:
        text = (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String).str.strip_chars()
    except pl.exceptions.PolarsError as error:
        raise ReplayError(f"Column {values.name!r} holds {values.dtype}. Make it text or numbers.") from error
    if text.str.ends_with(".0").any():
        text = text.str.replace(r"^(-?\d+)\.0$", "$1")
    return text.replace("", None) if text.str.len_bytes().min() == 0 else text


def as_numbers(values: pl.Series) -> pl.Series:
    """Numbers, null where a cell holds none. True and false count as 1 and 0."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64)
    if values.dtype.is_nested() or values.dtype.is_temporal() or values.dtype in (pl.Binary, pl.Object):
        return pl.Series(values.name, [], pl.Float64).extend_constant(None, len(values))
    text = values.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    text = text.str.strip_chars().str.to_lowercase()
    truths = text.replace_strict(TRUTHS, default=None)
    if numbers.null_count() - truths.count() > text.null_count():
        has_commas = text.str.contains(r"^[-+]?[\d.]+,\d{1,2}$").any()
        doubtful = text.str.contains(_AMBIGUOUS_BESIDE_COMMAS if has_commas else _AMBIGUOUS)
        numbers = _plain(text).cast(pl.Float64, strict=False).set(doubtful, None)
    return numbers.fill_null(truths)


def _plain(values: pl.Series) -> pl.Series:
    """Numbers without thousands marks, and with a decimal point and an ASCII minus."""
    text = pl.first().str.replace("−", "-", literal=True)
    plain = text
    for pattern, mark in _THOUSANDS.items():
        plain = pl.when(text.str.contains(pattern)).then(text.str.replace_all(mark, "")).otherwise(plain)
    return values.to_frame().select(plain.str.replace(",", ".", literal=True)).to_series()


def is_missing(values: pl.Series) -> pl.Series:
    """Which cells are empty or spell out that they are."""
    if values.dtype.is_nested():
        return values.is_null()
    return values.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def type_of_text(values: pl.Series, strays: float = STRAYS) -> pl.DataType:
    """The type that a column of text stands for. Leading zeros and very long digits mark ids, which stay text.

    Measurements with a share of `strays` among them, such as #DIV/0!, still count as numbers: those cells are faults.
    """
    text = values.filter(~is_missing(values)).str.strip_chars()
    distinct = text.unique()
    if distinct.is_empty():
        return pl.Null()
    if distinct.str.to_lowercase().is_in(["true", "false"]).all():
        return pl.Boolean()
    if distinct.str.contains(r"^(0\d+|\d{16,})$").any():
        return pl.String()
    unread = distinct.filter(distinct.cast(pl.Float64, strict=False).is_null())
    words = unread.filter(as_numbers(unread).is_null() | unread.str.contains(r"^\pL"))
    if strays:  # Then 1,234 is no word either, and will be refused for what it is.
        words = words.filter(~words.str.contains(_AMBIGUOUS))
    if len(words) > strays * len(distinct) or text.is_in(words.implode()).sum() > strays * len(text):
        return pl.String()
    return pl.Float64() if distinct.cast(pl.Int64, strict=False).has_nulls() else pl.Int64()


def as_id_lists(values: pl.Series) -> pl.Series:
    """Lists of ids, from lists or from text such as `a|b|c`, `a b c` or `[1, 2, 3]`."""
    if isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    if not isinstance(values.dtype, pl.List):
        text = values.cast(pl.String).str.strip_chars(" []()")
        mark = next((mark for mark in "|;," if text.str.contains(mark, literal=True).any()), r"\s")
        return text.str.extract_all(f"[^{mark}]+").list.eval(pl.element().str.strip_chars(" '\""))
    return values


def index_in(values: pl.Series, known: pl.Series) -> Ints:
    """Each id's place among the known ids, or -1."""
    if values.dtype == pl.String:
        places = values.cast(pl.Enum(known), strict=False).to_physical()
        return places.cast(pl.Int32).fill_null(-1).to_numpy()
    # Numbers are spelled once each, not once a row.
    distinct = values.drop_nulls().unique()
    if distinct.is_empty():
        return np.full(len(values), -1, np.int32)
    places = pl.Series(index_in(as_ids(distinct), known))
    return values.replace_strict(distinct, places, default=-1, return_dtype=pl.Int32).to_numpy()


def sorted_ids(ids: pl.Series) -> pl.Series:
    """Distinct ids, numbers first and by size, then text."""
    frame = as_ids(ids.unique()).drop_nulls().unique().to_frame("id")
    return frame.sort(pl.col("id").cast(pl.Float64, strict=False), "id", nulls_last=True)["id"]


def extended(known: pl.Series, found: pl.Series) -> pl.Series:
    """The known texts in their places, and after them those that are new."""
    if found.equals(known):
        return known
    is_new = index_in(found, known) < 0
    return pl.concat([known, found.filter(is_new)], rechunk=True) if is_new.any() else known
