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
from replay.logs.events.engine import engine
from replay.logs.events.fates import HOUR, NEVER, Fates
from replay.logs.events.outcomes import OutcomeTable, has_whole_ids, joining_key
from replay.logs.events.sources import marked
from replay.logs.formats.source import FAULT, IGNORED, Source, Wrapped
from replay.logs.needs import Kind
from replay.logs.roles import find_column
from replay.logs.spellings import Spellings
from replay.logs.validation import convert

TOO_RECENT = "impressions too recent to have had their whole --window"
PART_BITS = 40  # Of a record's number. The bits above say in which part of the log it is.
HOURS = ("hour", "rows", "last")


@dataclass(frozen=True)
class _Matches:
    found: np.ndarray  # Records and their outcomes, in order. It is on disk.
    unusable: Ints  # Records with no id or no time.
    latest: list[int]  # The last time in each part.
    cutoff: int  # Impressions after it are too recent.
    counts: dict[str, int]  # What became of the outcomes.
    doubts: list[str]


@dataclass
class _Seen:
    """What the engine's reading of the impressions shows on the way."""

    hours: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=dict.fromkeys(HOURS, pl.Int64)))
    latest: list[int] = field(default_factory=list)
    unusable: list[Ints] = field(default_factory=lambda: [np.zeros(0, np.int64)])
    example: object = None


@dataclass(frozen=True, eq=False)
class Join:
    """It runs when an outcome is first asked for."""

    sources: Sequence[Source]
    table: OutcomeTable
    keys: tuple[str, ...]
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
            labels, values = self.table.labels, ", ".join(self.table.labels)
            schema = pl.Schema(common | dict.fromkeys(labels, pl.Float64()) | {"content": pl.UInt64()})
            running.feed("given", self.table.frames(as_whole), schema)
            running.rows(
                f'CREATE TABLE outcomes AS SELECT key, "at", {values}, count(*) AS copies FROM given'
                f' GROUP BY key, "at", {values}, content'
            )
            running.feed("impressions", self._impressions(as_whole, seen), pl.Schema(common | {"record": pl.Int64()}))
            running.rows(
                f'CREATE TABLE matches AS SELECT record, i."at" AS shown, o.rowid AS outcome, {values},'
                ' o."at" - i."at" AS delay FROM impressions i JOIN outcomes o USING (key)'
            )
            hours = seen.hours.group_by("hour").agg(pl.sum("rows"), pl.max("last")).sort("hour")
            (fates := Fates(running, self.table, self.window, hours, seen.example)).check()
            totals = ", ".join(
                f"sum({each} ORDER BY {each})" if adds_up else f"max({each})"
                for each, adds_up in zip(labels, self.table.adds_up, strict=True)
            )
            query = f"SELECT record, {totals} FROM fates WHERE fate = 'matched' GROUP BY record ORDER BY record"
            found, unusable = _on_disk(running.frames(query), labels), np.concatenate(seen.unusable)
            return _Matches(found, unusable, seen.latest, fates.cutoff, fates.counts, fates.doubts)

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
                    hours = rows.group_by(hour=pl.col("at") // HOUR).agg(rows=pl.len().cast(int), last=pl.max("at"))
                    seen.hours.extend(hours)
                    seen.latest[-1], seen.example = max(seen.latest[-1], *hours["last"]), rows["key"][-1]
                    yield rows


def _on_disk(frames: Iterator[pl.DataFrame], labels: list[str]) -> np.ndarray:
    fields = np.dtype([("record", np.int64), *((label, np.float64) for label in labels)])
    with TemporaryFile() as file:
        for frame in frames:
            file.write(np.rec.fromarrays([each.to_numpy() for each in frame], fields).tobytes())
        file.flush()
        return np.memmap(file, fields, "r") if file.tell() else np.zeros(0, fields)


class Joined(Wrapped):
    """A source, or a part of one, with columns of outcomes. `number` is that of its first part."""

    def __init__(self, part: Source, join: Join, number: int) -> None:
        super().__init__(part)
        self.join, self.number, self.parts = join, number, part.split()

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return {**self.part.schema, **dict.fromkeys(self.join.table.values, pl.Float64())}

    @property
    def options(self) -> Json:
        return {name: value for name, value in self.part.options.items() if name not in ("reward", "loss")}

    @property
    def outcomes(self) -> Mapping[str, int]:
        return {} if self.number else self.join.matches.counts

    @property
    def doubts(self) -> Sequence[str]:
        return self.join.matches.doubts

    def is_text(self, name: str) -> bool:
        return name not in self.join.table.values and self.part.is_text(name)

    def split(self) -> Sequence[Source]:
        return [Joined(part, self.join, number) for number, part in enumerate(self.parts, self.number)]

    def head(self, records: int) -> Source:
        first = copy.copy(self)
        first.part = self.part.head(records)
        first.parts = [self.parts[0].head(records)] if self.parts else []
        return first

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        others = [name for name in columns if name not in self.join.table.values]
        if len(others) == len(columns):
            return self.part.frames(columns, numeric)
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
            span, is_unusable = [start, start + frame.height], np.zeros(frame.height, bool)
            own = matches.found[slice(*(bisect_left(matches.found["record"], end) for end in span))]
            for name, label in zip(join.table.values, join.table.labels, strict=True):
                values = np.zeros(frame.height)
                values[own["record"] - start] = own[label]
                frame = frame.with_columns(pl.Series(name, values))
            is_unusable[matches.unusable[slice(*matches.unusable.searchsorted(span))] - start] = True
            frame = marked(frame, FAULT, is_unusable, cause)
            yield marked(frame, IGNORED, join.times(frame, part) > matches.cutoff, TOO_RECENT) if timed else frame
            start += frame.height
