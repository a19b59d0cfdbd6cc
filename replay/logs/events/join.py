"""Impressions with their outcomes. The engine finds the few that have any, and the log is then read as it stands."""

import copy
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from tempfile import TemporaryFile

import numpy as np
import polars as pl

from replay.arrays import Ints, Json
from replay.errors import ReplayError
from replay.logs.events.engine import Engine, engine
from replay.logs.events.outcomes import OutcomeTable, has_whole_ids, joining_key
from replay.logs.events.sources import Wrapped, marked
from replay.logs.formats.source import FAULT, IGNORED, Source
from replay.logs.needs import Kind
from replay.logs.roles import find_column
from replay.logs.spellings import Spellings
from replay.logs.validation import convert

TOO_RECENT = "impressions too recent to have had their whole --window"
PART_BITS = 40  # Of a record's number. The bits above say in which part of the log it is.
CLOCK_SKEW = 60_000_000  # Microseconds by which an outcome may precede its impression.
FEWEST_MATCHED, MOST_EARLY = 0.1, 0.05  # As shares of the outcomes.
OVERDUE = 20  # So many outcomes that were due and never came show that their table was cut first.
NEVER = np.iinfo(np.int64).max
_FOUND = np.dtype([("record", np.int64), ("value", np.float64)])


@dataclass(frozen=True)
class _Matches:
    found: np.ndarray  # Records and their outcomes, in order. It is on disk.
    unusable: Ints  # Records with no id or no time.
    latest: list[int]  # The last time in each part.
    cutoff: int  # Impressions after it are too recent.
    counts: dict[str, int]  # What became of the outcomes.


@dataclass
class _Seen:
    """What the engine's reading of the impressions shows on the way."""

    first: int = NEVER
    latest: list[int] = field(default_factory=list)
    unusable: list[Ints] = field(default_factory=lambda: [np.zeros(0, np.int64)])
    example: object = None


@dataclass(frozen=True, eq=False)
class Join:
    """It runs when an outcome is first asked for."""

    sources: Sequence[Source]
    table: OutcomeTable
    keys: tuple[str, ...]
    column: str  # That it adds.
    time: str | None
    window: int | None  # Microseconds.

    def joined(self) -> list[Source]:
        sizes = np.cumsum([0, *(len(source.split()) for source in self.sources)])
        return [Joined(source, self, int(first)) for source, first in zip(self.sources, sizes, strict=False)]

    def times(self, frame: pl.DataFrame, part: Source) -> pl.Series:
        name = find_column(str(self.time), part.schema, part.name)
        return convert(frame[name], Kind.TIME, self._spellings.of_times(str(self.time)))[0].to_physical()

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.sources)

    @cached_property
    def matches(self) -> _Matches:
        as_whole, seen = has_whole_ids(self.sources, self.keys) and self.table.has_whole_ids(), _Seen()
        common = {"key": pl.Int64() if as_whole else pl.String(), "at": pl.Int64()}
        with engine() as running:
            schema = pl.Schema(common | {"value": pl.Float64(), "content": pl.UInt64()})
            running.feed("given", self.table.frames(as_whole), schema)
            running.rows(
                'CREATE TABLE outcomes AS SELECT key, "at", value, count(*) AS copies FROM given'
                ' GROUP BY key, "at", value, content'
            )
            running.feed("impressions", self._impressions(as_whole, seen), pl.Schema(common | {"record": pl.Int64()}))
            running.rows(
                'CREATE TABLE matches AS SELECT record, i."at" AS shown, o.rowid AS outcome, o.value,'
                ' o."at" - i."at" AS delay FROM impressions i JOIN outcomes o USING (key)'
            )
            cutoff = self._cutoff(running, seen)
            counts = self._sorted_out(running, seen, cutoff)
            total = "sum(value ORDER BY value)" if self.table.adds_up else "max(value)"
            query = f"SELECT record, {total} FROM fates WHERE fate = 'matched' GROUP BY record ORDER BY record"
            return _Matches(_on_disk(running.frames(query)), np.concatenate(seen.unusable), seen.latest, cutoff, counts)

    def _impressions(self, as_whole: bool, seen: _Seen) -> Iterator[pl.DataFrame]:
        for number, part in enumerate(part for source in self.sources for part in source.split()):
            own = [find_column(name, part.schema, part.name) for name in (*self.keys, *filter(None, [self.time]))]
            start = number << PART_BITS
            seen.latest.append(-NEVER)
            for frame in part.frames(own):
                key = joining_key([frame[name] for name in own[: len(self.keys)]], as_whole)
                at = self.times(frame, part) if self.time else pl.zeros(frame.height, pl.Int64, eager=True)
                rows = pl.DataFrame({"key": key, "at": at, "record": np.arange(start, start := start + frame.height)})
                if key.has_nulls() or at.has_nulls():
                    seen.unusable.append(rows["record"].filter(key.is_null() | at.is_null()).to_numpy())
                    rows = rows.drop_nulls()
                if rows.height:
                    first, last, seen.example = rows.select(a=pl.min("at"), b=pl.max("at"), c=pl.last("key")).row(0)
                    seen.first, seen.latest[-1] = min(seen.first, first), max(seen.latest[-1], last)
                    yield rows

    def _cutoff(self, running: Engine, seen: _Seen) -> int:
        """The tables are taken to end together, with the last row of either, unless the outcomes clearly stop first."""
        if self.window is None or seen.example is None:
            return NEVER
        ((last, matched),) = running.rows('SELECT max("at"), (SELECT count(*) FROM matches) FROM outcomes')
        end = max(seen.latest)
        is_cut_first = last is not None and matched * (end - last) > OVERDUE * max(last - seen.first, 1)
        return (last if is_cut_first else max(end, last or end)) - self.window

    def _sorted_out(self, running: Engine, seen: _Seen, cutoff: int) -> dict[str, int]:
        """Each match gets its fate. Returns how many of the table's rows had each."""
        window = self.window or NEVER
        running.rows(
            f"CREATE VIEW fates AS SELECT *, CASE WHEN delay < -{CLOCK_SKEW} THEN 'early'"
            f" WHEN shown > {cutoff} THEN 'too_recent' WHEN delay > {window} THEN 'late'"
            " ELSE 'matched' END AS fate FROM matches"
        )
        # An outcome whose id came twice has two fates, and counts as matched if either is that.
        fates = "SELECT arg_max(fate, fate = 'matched') AS fate, min(record) AS record FROM fates GROUP BY outcome"
        found = running.rows(f"SELECT fate, count(*), count(DISTINCT record) FROM ({fates}) GROUP BY fate")
        span = f'"at" BETWEEN {seen.first} AND {max(seen.latest)}'
        ((rows, distinct, due, example),) = running.rows(
            f"SELECT sum(copies), count(*), count(key) FILTER ({span}), min(key) FROM outcomes"
        )
        counts = dict.fromkeys(("matched", "repeated", "late", "early", "too_recent"), 0)
        counts |= {fate: once if fate == "matched" and not self.table.adds_up else all_ for fate, all_, once in found}
        met, name = sum(all_ for _, all_, _ in found), self.table.log.name
        if not rows:
            raise ReplayError(f"{name} has no rows, so no impression has an outcome. Check that it is the right file.")
        if seen.example is not None and (not met or met < FEWEST_MATCHED * due):
            raise ReplayError(
                f"Only {met:,} of the {distinct:,} outcomes in {name} match an impression by {self.keys[0]}, which is"
                f" like {example!r} there and like {seen.example!r} in the log. Write the ids alike in both. If the log"
                " is a part of the impressions, keep only the outcomes of that part."
            )
        if counts["early"] > MOST_EARLY * met:
            raise ReplayError(
                f"{counts['early']:,} of the {met:,} matched outcomes in {name} come before their impression, by"
                f" {self.table.time} and {self.time}. Give both as times of day, in one time zone."
            )
        counts["unmatched"] = distinct - met
        return counts | {"repeated": rows - sum(counts.values())}


def _on_disk(frames: Iterator[pl.DataFrame]) -> np.ndarray:
    with TemporaryFile() as file:
        for frame in frames:
            file.write(np.rec.fromarrays([each.to_numpy() for each in frame], _FOUND).tobytes())
        file.flush()
        return np.memmap(file, _FOUND, "r") if file.tell() else np.zeros(0, _FOUND)


class Joined(Wrapped):
    """A source, or a part of one, with a column of outcomes. `number` is that of its first part."""

    def __init__(self, part: Source, join: Join, number: int) -> None:
        super().__init__(part)
        self.join, self.number, self.parts = join, number, part.split()

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return {**self.part.schema, self.join.column: pl.Float64()}

    @property
    def options(self) -> Json:
        return {name: value for name, value in self.part.options.items() if name not in ("reward", "loss")}

    @property
    def outcomes(self) -> Mapping[str, int]:
        return {} if self.number else self.join.matches.counts

    def is_text(self, name: str) -> bool:
        return name != self.join.column and self.part.is_text(name)

    def split(self) -> Sequence[Source]:
        return [Joined(part, self.join, number) for number, part in enumerate(self.parts, self.number)]

    def head(self, records: int) -> Source:
        first = copy.copy(self)
        first.part = self.part.head(records)
        first.parts = [self.parts[0].head(records)] if self.parts else []
        return first

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        if self.join.column not in columns:
            return self.part.frames(columns, numeric)
        others = [name for name in columns if name != self.join.column]
        numbered = enumerate(self.parts, self.number)
        return (frame for number, part in numbered for frame in self._with_outcomes(part, number, others, numeric))

    def _with_outcomes(
        self, part: Source, number: int, columns: list[str], numeric: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        join, start = self.join, number << PART_BITS
        matches, needed = join.matches, " or ".join(filter(None, [*join.keys, join.time]))
        cause = f"its {needed} is empty or unreadable, and --outcomes needs it"
        timed = [find_column(str(join.time), part.schema)] if matches.latest[number] > matches.cutoff else []
        for frame in part.frames(list(dict.fromkeys([*columns, *timed])), {*numeric} - {*timed}):
            span, values, is_unusable = (
                [start, start + frame.height],
                np.zeros(frame.height),
                np.zeros(frame.height, bool),
            )
            own = matches.found[slice(*(bisect_left(matches.found["record"], end) for end in span))]
            values[own["record"] - start] = own["value"]
            is_unusable[matches.unusable[slice(*matches.unusable.searchsorted(span))] - start] = True
            frame = marked(frame.with_columns(pl.Series(join.column, values)), FAULT, is_unusable, cause)
            yield marked(frame, IGNORED, join.times(frame, part) > matches.cutoff, TOO_RECENT) if timed else frame
            start += frame.height
