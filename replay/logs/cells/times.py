"""Times as logs spell them, made into UTC. A time without a zone is taken to be in UTC already."""

from functools import partial
from itertools import islice

import polars as pl

from replay.logs.cells.ids import as_text, per_distinct
from replay.logs.cells.spelling import DAY_ORDERS

UTC = pl.Datetime("us", "UTC")

_ISO = [
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d",
]
_DAYS = ["%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%B-%Y", "%B-%d-%Y"]
_CLOCKS = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_YEAR_LAST = r"^(\d{1,2})[-/](\d{1,2})(?:[-/](\d{4})|/\d\d)\b"  # In 24-03-13 the year could be at either end.
_HOURLY = 2000010100, 2100123123  # A date and an hour run together, or else Unix time from 2033 on.
_RESPELLINGS = [
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{1,2})\.(\d{1,2})\.(\d{4})\b", "$3-$2-$1"),  # Nobody who writes dots puts the month first.
    (r"^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)(T|,? +|$)", "$1-$2-$3 "),
    (r" ?(UTC|GMT|Z)$", "+00:00"),
    (r"(:\d\d(\.\d+)?) ([-+]\d\d)", "$1$3"),
]


def to_time(values: pl.Series, order: str = "") -> pl.Series:
    """UTC times, with null for what cannot be read. Without an `order`, a date such as 01/02/2024 cannot."""
    if values.dtype in (pl.Datetime, pl.Date):
        return values.cast(UTC)
    if values.dtype.is_numeric():
        return _from_number(values.cast(pl.Float64), order)
    if values.dtype.is_nested() or values.dtype.is_temporal():
        return pl.Series(values.name, [], UTC).extend_constant(None, len(values))
    return per_distinct(as_text(values), partial(_from_text, order))


def order_of(values: pl.Series) -> str:
    """What these times show of their order. If both day and month come first, the earlier one counts."""
    text = as_text(values).str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False)
    if _from_number(numbers.filter(numbers.is_between(*_HOURLY)), "").has_nulls():
        return "unix"
    text = text.str.replace(*_RESPELLINGS[0])
    first, second = (text.str.extract(_YEAR_LAST, group).cast(pl.Int32) > 12 for group in (1, 2))
    sure = first.filter(first != second)
    return "" if sure.is_empty() else "day" if sure[0] else "month"


def needs_order(values: pl.Series) -> bool:
    return (
        values.dtype == pl.String
        and values.str.strip_chars().str.replace(*_RESPELLINGS[0]).str.contains(_YEAR_LAST).any()
    )


def _from_text(order: str, text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    times = _fill(_from_number(text.cast(pl.Float64, strict=False), order), text, _ISO)
    if times.null_count() > text.null_count():
        times = _fill(times, _respelled(text, order), [day + clock for day in _DAYS for clock in _CLOCKS])
    return times


def _fill(times: pl.Series, text: pl.Series, formats: list[str]) -> pl.Series:
    """Try each format on what is still unread, starting with one that fits the first such cell."""
    first = text.filter(times.is_null()).drop_nulls().head(1)
    fits = (
        each for each in formats if len(first) and first.str.to_datetime(each, strict=False, time_zone="UTC").count()
    )
    for format in dict.fromkeys([*islice(fits, 1), *formats]):
        unread = (times.is_null() & text.is_not_null()).arg_true()
        if unread.is_empty():
            break
        parsed = text.gather(unread).str.to_datetime(format, time_unit="us", time_zone="UTC", strict=False)
        if parsed.count():
            times = times.scatter(unread, parsed.set(parsed.dt.year() < 1000, None))
    return times


def _from_number(numbers: pl.Series, order: str) -> pl.Series:
    """Unix time, whose size tells its unit, or a date run together, from 20240131 to 20240131235959."""
    number = pl.first()
    size = number.abs()
    micros = (
        (pl.when(size < 1e11).then(number * 1e6).when(size < 1e14).then(number * 1e3).when(size < 1e17).then(number))
        .when(size < 1e19)
        .then(number / 1e3)
    )
    hourly = number.is_between(*_HOURLY) & (order != "unix")
    dated = pl.any_horizontal(hourly, *(number.is_between(19000101 * unit, 21001232 * unit) for unit in (1, 1e4, 1e6)))
    digits = pl.when(dated).then(number).cast(pl.Int64).cast(pl.String).str.pad_end(14, "0")
    day = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", time_zone="UTC", strict=False)
    times = pl.coalesce(day, pl.when(~hourly).then(micros).round().cast(pl.Int64, strict=False).cast(UTC))
    return numbers.to_frame().select(times).to_series().alias(numbers.name)


def _respelled(text: pl.Series, order: str) -> pl.Series:
    text = text.str.replace(*_RESPELLINGS[0])
    for years, century in (r"[0-6]\d", 20), (r"[7-9]\d", 19):
        text = text.str.replace(rf"^(\d\d?/\d\d?/)({years})\b", f"${{1}}{century}$2")
    if order not in DAY_ORDERS:  # Only 05/05/2024 is the same either way.
        text = text.set((text.str.extract(_YEAR_LAST, 1) != text.str.extract(_YEAR_LAST, 2)).fill_null(False), None)
    text = text.str.replace(_YEAR_LAST, "$3-$2-$1" if order == "day" else "$3-$1-$2")
    for pattern, replacement in _RESPELLINGS[1:]:
        text = text.str.replace(pattern, replacement)
    return text.str.strip_chars()
