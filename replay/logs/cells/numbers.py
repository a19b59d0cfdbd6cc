"""Numbers, sums of money and durations. Each is null where a cell holds none."""

from functools import partial

import polars as pl

from replay.logs.cells.ids import as_text, per_distinct
from replay.logs.cells.spelling import PLAIN, Spelling

TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
SIGN = r"(?:[A-Z]{1,2})?\p{Sc}|%|\b(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY|BRL|SEK|NOK|DKK|PLN)\b"
# In 1,234 and 1.234 the mark could part the thousands. Other numbers show which mark is the decimal one.
_IN_DOUBT = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)\.\d+(e[-+]?\d+)?$|^[-+]?[1-9]\d{0,2}(,\d{3}){2,}$"
_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+(e[-+]?\d+)?$|^[-+]?[1-9]\d{0,2}(\.\d{3}){2,}$"
_SPACED = r"^[-+]?[1-9]\d{0,2}([\s'’]\d{3})+([.,]\d+)?$"
_N = r"\d+(?:\.\d+)?"
_DURATIONS = (
    # As pandas and Python write them, whose minus is the days' alone; and as a clock does.
    r"(?i)^(?:(?<d>-?\d+) days?,? \+?)?(?<minus>-)?(?<h>\d+):(?<m>[0-5]\d)(?::(?<s>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?<half>[ap])m)?$",
    rf"^(?<minus>-)?P(?:(?<d>{_N})D)?(?:T(?:(?<h>{_N})H)?(?:(?<m>{_N})M)?(?:(?<s>{_N})S)?)?$",
    rf"^(?<minus>-)?(?:(?<d>{_N}) ?d(?:ays?)? ?)?(?:-?(?<h>{_N})h ?)?(?:-?(?<m>{_N})m(?:in)? ?)?(?:-?(?<s>{_N})s ?)?"
    rf"(?:-?(?<ms>{_N})ms ?)?(?:-?(?<us>{_N})[µu]s)?$",
)
DIGITS = 9  # Of seconds, so that the last bit does not depend on the unit that they came in.
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6}


def as_numbers(values: pl.Series, spelling: Spelling = PLAIN) -> pl.Series:
    """True and false count as 1 and 0, and a duration or a time of day as its seconds."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64)
    if values.dtype in (pl.Duration, pl.Time):
        return (
            values.cast(pl.Duration("ns") if values.dtype == pl.Time else values.dtype)
            .dt.total_seconds(fractional=True)
            .round(DIGITS)
        )
    if values.dtype.is_nested() or values.dtype.is_temporal():
        return pl.Series(values.name, [], pl.Float64).extend_constant(None, len(values))
    text = as_text(values)
    if "," not in spelling.decimal or (spelling.decimal == "," and not text.str.contains(".", literal=True).any()):
        plain = (text.str.replace(",", ".", literal=True) if spelling.decimal == "," else text).cast(
            pl.Float64, strict=False
        )
        if plain.null_count() == text.null_count():
            return plain
    return per_distinct(text, partial(_spelled, spelling))


def decimal_of(text: pl.Series, sign: str) -> str:
    text = _bare(text, sign)
    sure = text.filter(~text.str.contains(_IN_DOUBT))
    return "." * sure.str.contains(_POINT).any() + "," * sure.str.contains(_COMMA).any()


def is_in_doubt(text: pl.Series, sign: str) -> pl.Series:
    return _bare(text, sign).str.contains(_IN_DOUBT)


def _bare(text: pl.Series, sign: str) -> pl.Series:
    """In lower case, with a plain minus, and without its sign or the spaces between thousands."""
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    if sign:
        text = text.str.replace(rf"\s*{pl.escape_regex(sign)}\s*", "").str.replace(r"^\((.*)\)$", "-$1")
    return text.str.replace_all(r"[\s'’]", "").zip_with(text.str.contains(_SPACED), text).str.to_lowercase()


def _spelled(spelling: Spelling, text: pl.Series) -> pl.Series:
    cell, mark = pl.first(), spelling.decimal
    with_point, with_comma = cell.str.replace_all(",", ""), cell.str.replace_many({".": "", ",": "."})
    doubtful = {".": with_point, ",": with_comma, ".,": None}.get(mark, cell)
    forms = {
        _IN_DOUBT: doubtful,
        _POINT: None if mark == "," else with_point,
        _COMMA: with_comma if "," in mark else None,
    }
    plain = cell
    for pattern, read in reversed(forms.items()):
        plain = pl.when(cell.str.contains(pattern)).then(read).otherwise(plain)
    bare = _bare(text, spelling.sign)
    numbers = bare.to_frame().select(plain.cast(pl.Float64, strict=False).alias(text.name)).to_series()
    if spelling.sign == "%":
        numbers = (numbers / 100).zip_with(text.str.contains("%"), numbers)
    if spelling.holds == "duration":
        return numbers.fill_null(seconds_in(text.str.strip_chars()))
    truths = {"true": 1.0, "false": 0.0} if spelling.is_number else TRUTHS  # Among numbers, N and F mean other things.
    return numbers.fill_null(bare.replace_strict(truths, default=None, return_dtype=pl.Float64))


def seconds_in(text: pl.Series) -> pl.Series:
    def seconds(pattern: str) -> pl.Series:
        found = text.str.extract_groups(pattern).struct.unnest()
        parts = {unit: pl.col(unit).cast(pl.Float64) for unit in _SECONDS if unit in found}
        if "half" in found:
            parts["h"] = pl.coalesce(parts["h"] % 12 + 12 * pl.col("half").is_in(["p", "P"]), parts["h"])
        total = pl.sum_horizontal(part * _SECONDS[unit] for unit, part in parts.items())
        total = total * (1 - 2 * pl.col("minus").is_not_null()) if "minus" in found else total
        return found.select(pl.when(pl.any_horizontal(pl.exclude("minus").is_not_null())).then(total)).to_series()

    return pl.select(pl.coalesce(map(seconds, _DURATIONS)).round(DIGITS).alias(text.name)).to_series()
