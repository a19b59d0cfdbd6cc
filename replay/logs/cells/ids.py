"""Ids and labels, which are text."""

from collections.abc import Callable

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError

MISSING = ["", "na", "n/a", "nan", "null", "none", "#n/a", r"\n", "nat", "<na>"]
FORMULA = r"=|[-+@].*[(!|=+*/^&]|[-+][\d.]+-"  # How a cell starts that a spreadsheet would run.
# UTF-8 with no control characters, in hexadecimal.
_PRINTABLE = r"^([2-7].|(c[2-9a-f]|d.)[89ab].|(e0[ab].|ed[89].|e[1-9a-cef][89ab].|f0[9ab].[89ab].)[89ab].)*$"
_FEW_CELLS, _MANY_IDS = 1024, 4096


def per_distinct(values: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`read(values)`, worked out once for each distinct value where a long column has few."""
    if not len(values) > _FEW_CELLS > 4 * values.head(_FEW_CELLS).n_unique():
        return read(values)
    new = read(distinct := values.unique())
    if new.equals(distinct, check_dtypes=True):
        return values
    return new.gather(values.replace_strict(distinct, pl.int_range(len(new), eager=True))).alias(values.name)


def as_ids(values: pl.Series) -> pl.Series:
    """Ids as text, null where empty. 7, 7.0 and "7" are one id; "007" is another."""
    return values.cast(pl.String) if values.dtype.is_integer() else per_distinct(as_text(values), _cleaned)


def _cleaned(text: pl.Series) -> pl.Series:
    lengths = text.str.len_bytes()  # These three tests take half the time of one pattern.
    if (
        lengths.min() != 0
        and not text.str.ends_with(".0").any()
        and text.str.strip_chars().str.len_bytes().equals(lengths)
    ):
        return text
    return text.str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1").replace("", None)


def as_text(values: pl.Series) -> pl.Series:
    """Single values of any type. Bytes are text if they read as such, and otherwise sixteen of them are a UUID."""
    if values.dtype == pl.Object:
        return pl.Series(values.name, [None if each is None else str(each) for each in values], pl.String)
    if values.dtype == pl.Binary:
        digits = values.bin.encode("hex")
        is_text = digits.str.contains(_PRINTABLE)
        uuids = digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")
        texts = pl.select(pl.when(is_text).then(digits)).to_series().str.decode("hex").cast(pl.String)
        return texts.fill_null(uuids).alias(values.name)
    if values.dtype == pl.Duration:
        return values.dt.total_seconds(fractional=True).cast(pl.String)
    if values.dtype.is_nested():
        raise ReplayError(f"Column {values.name!r} holds {values.dtype}, but each of its cells must be a single value.")
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)


def is_missing(values: pl.Series) -> pl.Series:
    """Which cells are empty or spell out that they are."""
    if values.dtype.is_nested():
        return values.is_null()
    return as_text(values).str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def index_in(values: pl.Series, known: pl.Series) -> Ints:
    """Each id's place among the known ids, or -1."""
    if values.dtype == pl.String and len(known) > _MANY_IDS:
        return _index_by_hash(values, known)
    if values.dtype == pl.String:
        places = values.cast(pl.Enum(known), strict=False).to_physical()
        return places.cast(pl.Int32).fill_null(-1).to_numpy()
    # Numbers are spelled once each, not once a row.
    distinct = values.drop_nulls().unique()
    if distinct.is_empty():
        return np.full(len(values), -1, np.int32)
    places = pl.Series(index_in(as_ids(distinct), known))
    return values.replace_strict(distinct, places, default=-1, return_dtype=pl.Int32).to_numpy()


def _index_by_hash(values: pl.Series, known: pl.Series) -> Ints:
    """Polars builds an Enum's table anew for each cast, which takes longer than this once the ids are many."""
    hashes, wanted = known.hash().to_numpy(), values.hash().to_numpy()
    order = hashes.argsort()
    nearest = order.take(hashes[order].searchsorted(wanted), mode="clip")
    return np.where(hashes[nearest] == wanted, nearest, -1).astype(np.int32)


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
