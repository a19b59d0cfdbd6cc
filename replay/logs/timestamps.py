"""Times as logs spell them, made into UTC. A time without a zone is taken to be in UTC already."""

from __future__ import annotations

import time

import polars as pl

from replay.errors import ReplayError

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
_YEAR_LAST = r"^(\d{1,2})[-/](\d{1,2})[-/](\d{4}|\d\d)\b"
_RESPELLINGS = [
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{1,2})\.(\d{1,2})\.(\d{4})\b", "$3-$2-$1"),  # Nobody who writes dots puts the month first.
    (r"^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)(T|,? +|$)", "$1-$2-$3 "),
    (r" ?(UTC|GMT|Z)$", "+00:00"),
    (r"(:\d\d(\.\d+)?) ([-+]\d\d)", "$1$3"),
]


def to_time(values: pl.Series) -> pl.Series:
    """UTC times, with null for what cannot be read."""
    if isinstance(values.dtype, pl.Datetime) or values.dtype == pl.Date:
        return values.cast(UTC)
    if values.dtype.is_numeric():
        return _from_number(values.cast(pl.Float64))
    if values.dtype.is_nested() or values.dtype == pl.Object:
        return values.clear().cast(pl.Null, strict=False).cast(UTC).extend_constant(None, len(values))
    text = values.cast(pl.String).str.strip_chars()
    times = _fill(_from_number(text.cast(pl.Float64, strict=False)), text, _ISO)
    if times.null_count() > text.null_count():
        text = _respelled(text)
        times = _fill(times, text, [day + clock for day in _DAYS for clock in _CLOCKS])
    return times


def holds_times(values: pl.Series) -> bool:
    """Whether it is a column of dates or moments, which a text file gives as ISO text."""
    if values.dtype != pl.String:
        return values.dtype in (pl.Date, pl.Datetime)
    text = values.drop_nulls()
    return len(text) > 0 and all(each.str.contains(r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)").all() for each in (text[:1], text))


def _fill(times: pl.Series, text: pl.Series, formats: list[str]) -> pl.Series:
    """Try each format on what is still unread."""
    for format in formats:
        unread = (times.is_null() & text.is_not_null()).arg_true()
        if unread.is_empty():
            break
        pending = text.gather(unread)
        if pending.head(64).str.to_datetime(format, strict=False, time_zone="UTC").count() or len(pending) > 64:
            parsed = pending.str.to_datetime(format, time_unit="us", time_zone="UTC", strict=False)
            times = times.scatter(unread, parsed.set(parsed.dt.year() < 1000, None))
    return times


def _from_number(numbers: pl.Series) -> pl.Series:
    """Unix time, whose size tells its unit, or a date run together, from 20240131 to 20240131235959."""
    number = pl.first()
    size = number.abs()
    micros = (
        (pl.when(size < 1e11).then(number * 1e6).when(size < 1e14).then(number * 1e3).when(size < 1e17).then(number))
        .when(size < 1e19)
        .then(number / 1e3)
    )
    # Ten digits are a date and an hour only if, as Unix time, they would lie in the future.
    hourly = number.is_between(max(2000010100, time.time() + 86_400), 2100123123)
    dated = pl.any_horizontal(hourly, *(number.is_between(19000101 * unit, 21001232 * unit) for unit in (1, 1e4, 1e6)))
    digits = pl.when(dated).then(number).cast(pl.Int64).cast(pl.String).str.pad_end(14, "0")
    day = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", time_zone="UTC", strict=False)
    times = pl.coalesce(day, micros.round().cast(pl.Int64, strict=False).cast(UTC))
    return numbers.to_frame().select(times).to_series().alias(numbers.name)


def _respelled(text: pl.Series) -> pl.Series:
    text = _year_first(text)
    for pattern, replacement in _RESPELLINGS:
        text = text.str.replace(pattern, replacement)
    return text.str.strip_chars()


def _year_first(text: pl.Series) -> pl.Series:
    """Settle day/month against month/day by the dates that can be read one way only."""
    first, second = (text.str.extract(_YEAR_LAST, group).cast(pl.Int32) for group in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    doubtful = text.filter((first != second) & (first <= 12) & (second <= 12))
    if (day_first and month_first) or (len(doubtful) and not day_first and not month_first):
        example = doubtful[0] if len(doubtful) else text.filter(second > 12)[0]
        raise ReplayError(
            f"Dates such as {example!r} do not show whether the day or the month comes first. Write them as YYYY-MM-DD."
        )
    text = text.str.replace(r"^(\d{1,2}[-/]\d{1,2}[-/])(\d\d)\b", "${1}20$2")
    return text.str.replace(_YEAR_LAST, "$3-$2-$1" if day_first else "$3-$1-$2")
