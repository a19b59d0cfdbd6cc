"""Where the periods begin, and how long an outcome takes to be known."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl

from replay.arrays import Ints
from replay.checks.inspection import MAX_SEGMENTS
from replay.errors import ReplayError
from replay.logs.batch import Contexts
from replay.logs.cells.lengths import microseconds
from replay.logs.cells.times import UTC
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.logs.order import Span, check_time_order
from replay.logs.roles import time_flag

Duration = str | timedelta
DAY, WEEK = timedelta(days=1), timedelta(weeks=1)
MONTHS = r"(?i)\s*([1-9]\d{0,3})\s*(?:mo|months?)\s*"


@dataclass(frozen=True, eq=False)
class Periods:
    """It holds no log, so that it can go to a worker."""

    column: str
    starts: pl.Series
    known: Ints  # For each period, in microseconds: the rows before this time have their outcomes when it starts.
    every: str
    delay: timedelta

    @classmethod
    def of(cls, log: Log, every: Duration, delay: Duration | None) -> Periods:
        if not (column := log.roles.time):
            raise ReplayError(f"A backtest needs each row's time. Name its column with {time_flag(log.columns)}.")
        wait = _delay(log, delay)
        months = re.fullmatch(MONTHS, every) if isinstance(every, str) else None
        step = int(months[1]) if months else _length(every, "--every", "1h, 1d, 1w or 1mo")
        span = check_time_order(log)
        if not span:
            raise log.empty(log.tally())
        starts, grain = _starts(span, step, column, str(every)), span.grain // timedelta(microseconds=1)
        # A row that has only a date may be of that day's last second.
        known = (starts - wait).to_physical().to_numpy() // grain * grain
        return cls(column, starts, known, str(every), wait)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def needs(self) -> Needs:
        return Needs.of([self.column], Kind.TIME)

    @cached_property
    def names(self) -> pl.Series:
        """They sort as the periods do."""
        clocks = {"1d": "", "1m": " %H:%M"}
        fitting = (clock for unit, clock in clocks.items() if self.starts.dt.truncate(unit).equals(self.starts))
        return self.starts.dt.strftime("%Y-%m-%d" + next(fitting, " %H:%M:%S%.f"))

    def times(self, rows: Contexts) -> Ints:
        return rows.column(self.column, Kind.TIME).to_physical().to_numpy()

    def numbers(self, rows: Contexts) -> Ints:
        """Each row's period, by its time."""
        return rows.remembered(
            self, lambda: self.starts.to_physical().to_numpy()[1:].searchsorted(self.times(rows), "right")
        )

    def labels(self, rows: Contexts) -> pl.Series:
        return self.names.gather(self.numbers(rows))


def _starts(span: Span, step: timedelta | int, column: str, every: str) -> pl.Series:
    """`step` is a length of time, or so many months."""
    first = span.first.replace(hour=0, minute=0, second=0, microsecond=0)
    if isinstance(step, int):
        first = first.replace(day=1)
        count = (12 * (span.last.year - first.year) + span.last.month - first.month) // step + 1
    else:
        first -= first.weekday() * DAY * (not step % WEEK)
        first += (span.first - first) // step * step
        count = (span.last - first) // step + 1
    covers = f"{column} runs from {_shown(span.first)} to {_shown(span.last)}"
    if count < 2:
        raise ReplayError(
            f"{covers}, which is one period of {every}, with no past to train on. Give a shorter --every, or a longer"
            " log. A time that is a number counts seconds from 1970."
        )
    if not isinstance(step, int) and step < span.grain:
        held = "dates without times" if span.grain == DAY else f"no times closer together than {span.grain}"
        raise ReplayError(f"{column} holds {held}, so it cannot be cut every {every}. Give a longer --every.")
    if count > MAX_SEGMENTS:
        raise ReplayError(
            f"{covers}, which makes {count:,} periods of {every}, and the limit is {MAX_SEGMENTS}. Give a longer"
            " --every, or narrow the log with --since and --until."
        )
    interval = f"{step}mo" if isinstance(step, int) else step
    return pl.datetime_range(first, span.last, interval, eager=True).cast(UTC)


def _shown(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def _delay(log: Log, given: Duration | None) -> timedelta:
    assembly = dict(log.assembly)
    if "outcomes" in assembly and "window" not in assembly:
        raise ReplayError(
            "Without --window, an outcome counts however late it came, so a backtest would learn from some that were"
            " still on their way. Say how long an outcome may take, as in --window 24h."
        )
    joined_within = log.attribution_window
    window = _length(joined_within, "--window", "24h") if joined_within else timedelta(0)
    if given is None:
        return window
    is_none = given == timedelta(0) or re.fullmatch(r"0\s*[a-z]*", str(given))
    delay = timedelta(0) if is_none else _length(given, "--delay", "30m, 24h or 7d")
    if delay < window:
        raise ReplayError(
            f"--delay {given} is shorter than --window {joined_within}, so a backtest would learn from outcomes"
            " that were still on their way. Leave out --delay, or shorten the window."
        )
    return delay


def _length(given: Duration, flag: str, examples: str) -> timedelta:
    try:
        return timedelta(microseconds=microseconds(given))
    except ReplayError:
        raise ReplayError(
            f"{flag} is {given!r:.60}, but must be a length of time with its unit, such as {examples}."
        ) from None
