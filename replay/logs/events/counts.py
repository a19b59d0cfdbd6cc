"""`--count`: a row that stands for so many identical events is read as those events, in a random order."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError
from replay.logs.cells.numbers import as_numbers
from replay.logs.events.outcomes import CLICKS
from replay.logs.events.sources import Concatenation
from replay.logs.formats.source import FRAME_ROWS, ROW, Source, Wrapped
from replay.logs.needs import Kind
from replay.logs.spellings import Spellings
from replay.logs.validation import convert

MAX_ROWS, MAX_EVENTS = 20_000_000, 10**10
SUMMARIES = r"[^s]s$|^(ctr|cvr)$|(^|_)(n|num|sum|total|count|rate|mean|avg|average)($|_)"
LARGE_GROUP = 30  # Of events, which would hardly all have one outcome.


class Counted(Wrapped):
    """A table of counts is sorted by what it counts, so its own order would mislead the checks and the holdout."""

    def __init__(self, sources: Sequence[Source], column: str, time: str | None, outcomes: Sequence[str]) -> None:
        super().__init__(Concatenation(sources))
        self.column, self.time = column, time
        self.measured = [name for name in outcomes if name in self.schema]

    def measuring(self, outcomes: Sequence[str]) -> Counted:
        assert isinstance(self.part, Concatenation)
        return Counted(self.part.sources, self.column, self.time, list(dict.fromkeys([*self.measured, *outcomes])))

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        order, counts, periods = self._rows
        table = self._table(columns)[order]
        for rows in _shuffled(counts, periods):
            yield from table[rows].iter_slices(FRAME_ROWS)

    def _table(self, columns: Sequence[str]) -> pl.DataFrame:
        frames, rows = [], 0
        for frame in self.part.frames(list(dict.fromkeys(columns))):
            frames.append(frame)
            if (rows := rows + frame.height) > MAX_ROWS:
                raise ReplayError(f"With --count the limit is {MAX_ROWS:,} rows. Group by fewer columns, or by none.")
        schema = {name: self.schema[name] for name in columns} | {ROW: pl.Int64()}
        return pl.concat(frames, rechunk=True) if frames else pl.DataFrame(schema=schema)

    @cached_property
    def _rows(self) -> tuple[Ints, Ints, Ints]:
        """The rows in order of time, with the count and the period of each."""
        table, spellings = (
            self._table([self.column, *self.measured, *filter(None, [self.time])]),
            Spellings([self.part]),
        )
        counts = _as_counts(table[self.column]).to_numpy()
        if not (is_whole := (counts >= 0) & (counts == np.floor(counts))).all():
            first = int(is_whole.argmin())
            raise ReplayError(
                f"{self.locate(table[ROW][first])}, column {self.column!r}: the value is {table[self.column][first]!r},"
                " but must be a whole number of events. If it is one over a sampling rate, give it as --weight."
            )
        if counts.sum() > MAX_EVENTS:
            raise ReplayError(f"The counts add up to {counts.sum():,.0f}; the limit is {MAX_EVENTS:,}. Use fewer days.")
        for name, spelling in spellings.of(self.measured).items():
            self._check_outcome(name, as_numbers(table[name], spelling), counts)
        periods = np.zeros(len(counts), np.int64)
        if self.time:
            times = convert(table[self.time], Kind.TIME, spellings.of_times(self.time))[0]
            periods = times.to_physical().fill_null(0).to_numpy()
        order = periods.argsort(kind="stable")
        return order, counts[order].astype(np.int64), periods[order]

    def _check_outcome(self, outcome: str, outcomes: pl.Series, counts: np.ndarray) -> None:
        """Events' own outcomes part a group into several rows. A total or a mean leaves it one."""
        values, name = outcomes.fill_null(0).to_numpy(), outcome.casefold()
        is_click = name in CLICKS and np.isin(values, (0, 1)).all()
        is_named = name in CLICKS or re.search(SUMMARIES, name)
        if (
            is_click
            or name in ("reward", "loss")
            or not len(counts)
            or not (is_named or np.median(counts) >= LARGE_GROUP)
        ):
            return
        others = [each for each in self.schema if each not in (self.column, outcome)]
        if counts.max() > 1 and self._table(others).drop(ROW).is_unique().all():
            raise ReplayError(
                f"{outcome!r} looks like a total or a mean over each row's events, but with --count it must be"
                " the outcome of each one of them. Give the clicked events one row and the others another, each with"
                " its count. If it is each event's own outcome, name the column reward."
            )


def _as_counts(cells: pl.Series) -> pl.Series:
    """A count is whole, so 9,500 and 9.500 are thousands; unless every cell ends in .000."""
    if cells.dtype != pl.String or cells.str.contains(r"^\s*\d+\.0+\s*$").all():
        return as_numbers(cells)
    is_grouped = cells.str.contains(r"^\s*\d{1,3}([.,]\d{3})+\s*$").fill_null(False)
    return as_numbers(cells.str.replace_all("[.,]", "").zip_with(is_grouped, cells))


def _shuffled(counts: Ints, periods: Ints) -> Iterator[Ints]:
    """Each row's number as often as its count, mixed within its period."""
    rng, ends, start = np.random.default_rng(0), counts.cumsum(), 0
    while start < len(counts):
        # As many whole periods as fill a frame, or else one, which then takes several rounds.
        stop = int(ends.searchsorted(ends[start] - counts[start] + FRAME_ROWS, "right"))
        if stop < len(counts):
            stop = int(max(periods.searchsorted(periods[stop]), periods.searchsorted(periods[start], "right")))
        left = counts[start:stop].copy()
        for rounds in range(math.ceil(left.sum() / max(FRAME_ROWS, len(left))), 0, -1):
            left -= (taken := rng.binomial(left, 1 / rounds))
            rows = rng.permutation(np.repeat(np.arange(start, stop), taken))
            yield rows if periods[start] == periods[stop - 1] else rows[periods[rows].argsort(kind="stable")]
        start = stop
