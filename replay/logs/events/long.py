"""`--shown`: a row for each candidate becomes a row for each decision, with lists of what varied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from tempfile import TemporaryFile
from weakref import finalize

import numpy as np
import polars as pl

from replay.arrays import Flags, Ints, Json
from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids, is_missing
from replay.logs.events.engine import engine
from replay.logs.events.shown import as_truth
from replay.logs.events.sources import Concatenation, Wrapped, marked
from replay.logs.formats.source import FAULT, FRAME_ROWS, IGNORED, MAX_CANDIDATES, ROW, Source
from replay.logs.needs import Kind, without_advice
from replay.logs.spellings import Spellings
from replay.logs.validation import convert

CANDIDATES, FEATURES = "candidates", "candidate_features"
KEY, EVENT, SHOWN = "__key", "__event", "__shown"  # An event is known by the ROW of its first candidate.
NOTHING_SHOWN = "requests in which no candidate was shown"


@dataclass(frozen=True)
class LongForm:
    shown: str
    id: str
    action: str
    slot: str | None
    of_shown: Collection[str]  # The columns with other roles. Of these, only the shown row's value counts.
    dedupe: bool


@dataclass
class _Variety:
    """How one column's values differ within events."""

    varies: bool = False
    unshown: set[int] = field(default_factory=set)  # The hashes of up to two values of rows that were not shown.

    def add(self, values: pl.Series, continues: Flags, is_shown: pl.Series) -> None:
        hashes = (as_ids(values) if values.dtype == pl.String else values).hash().to_numpy()
        self.varies = self.varies or bool((continues & (hashes[1:] != hashes[:-1])).any())
        if len(self.unshown) < 2 and len(others := hashes[~is_shown.to_numpy()]):
            self.unshown |= {others.min(), others.max()}

    @property
    def describes_candidates(self) -> bool:
        """A column that only the shown row fills in, such as the price paid, does not."""
        return self.varies and len(self.unshown) > 1


class Grouped(Wrapped):
    """The rows are sorted into their events once, and kept in a temporary file that has no name to leave behind."""

    def __init__(self, sources: Sequence[Source], form: LongForm) -> None:
        super().__init__(Concatenation(sources))
        self.form, self.file = form, TemporaryFile()  # noqa: SIM115
        finalize(self, self.file.close)
        roles = {form.shown, form.id, form.action, form.slot, *form.of_shown}
        variety = {name: _Variety() for name in self.part.schema if name not in roles}
        self._write(self._sorted(), variety)
        self.varying = [name for name, each in variety.items() if each.describes_candidates]
        self.features = self.varying
        spellings = Spellings([self.part]).of(name for name in self.varying if self.part.is_text(name))
        self.spellings = {name: each for name, each in spellings.items() if each.is_number or each.holds == "truth"}

    @cached_property
    def schema(self) -> Mapping[str, pl.DataType]:
        own = {name: dtype for name, dtype in self.part.schema.items() if name != self.form.shown}
        entries = {name: pl.Float64() if name in self.spellings else own[name] for name in self.varying}
        lists = entries | {CANDIDATES: own[self.form.action]}
        lists |= {FEATURES: pl.Struct({name: entries[name] for name in self.features})} if self.features else {}
        return own | {name: pl.List(dtype) for name, dtype in lists.items()}

    @property
    def options(self) -> Json:
        return {"candidates": CANDIDATES} | ({"candidate_features": FEATURES} if self.features else {})

    def is_text(self, name: str) -> bool:
        return self.schema[name] == pl.String and self.part.is_text(name)

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        from pyarrow.parquet import ParquetFile

        made_of = {CANDIDATES: [self.form.action], FEATURES: self.features}
        stored = {own for name in columns for own in made_of.get(name, [name])}
        file = ParquetFile(self.file, pre_buffer=False)
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, [*stored, EVENT, SHOWN, ROW], use_threads=False)
            yield self._decisions(pl.DataFrame(table), list(dict.fromkeys(columns)))

    def _sorted(self) -> Iterator[pl.DataFrame]:
        """Whole events, in the order of their first rows."""
        names = list(self.part.schema)
        schema = pl.Schema({**self.part.schema, ROW: pl.Int64(), KEY: pl.String(), SHOWN: pl.Boolean()})
        plain = {name: f"c{place}" for place, name in enumerate(names)}  # DuckDB takes no heed of letter case.
        with engine() as running:
            keyed = (self._keyed(frame).rename(plain) for frame in self.part.frames(names))
            running.feed("candidates", keyed, pl.Schema({plain.get(name, name): own for name, own in schema.items()}))
            query = f"SELECT *, min({ROW}) OVER (PARTITION BY {KEY}) AS {EVENT} FROM candidates ORDER BY {EVENT}, {ROW}"
            open_event = pl.DataFrame(schema=schema | {EVENT: pl.Int64()})
            for more in running.frames(query):
                frame = pl.concat([open_event, more.rename({new: old for old, new in plain.items()}).cast(schema)])
                start = frame[EVENT].search_sorted(frame[EVENT][-1], "left")
                whole, open_event = frame[:start], frame[start:]
                if open_event.height > MAX_CANDIDATES:
                    raise ReplayError(
                        f"More than {MAX_CANDIDATES:,} rows, the limit, have the {self.form.id} {open_event[KEY][0]!r}."
                        " Name the column of the request's id with --id."
                    )
                yield whole
            yield open_event

    def _keyed(self, frame: pl.DataFrame) -> pl.DataFrame:
        form = self.form
        key, shown = as_ids(frame[form.id]), as_truth(frame[form.shown])
        self._refuse(frame, is_missing(key), form.id, "the id of the request that this candidate belongs to")
        self._refuse(
            frame, shown.is_null(), form.shown, "1 or true for what was shown, and 0, false or empty otherwise"
        )
        if form.slot and self._has_candidates_by_slot:
            key = key + " in slot " + as_ids(frame[form.slot]).fill_null("")
        return frame.with_columns(key.alias(KEY), shown.alias(SHOWN))

    @cached_property
    def _has_candidates_by_slot(self) -> bool:
        """Otherwise a request's candidates are open to all its slots."""
        head = next(self.part.frames([self.form.id, str(self.form.slot), self.form.shown]))
        slots = head.select(self.form.id, str(self.form.slot)).to_struct()
        is_shown = as_truth(head[self.form.shown]).fill_null(False)
        return bool(slots.filter(~is_shown).is_in(slots.filter(is_shown).implode()).any())

    def _refuse(self, frame: pl.DataFrame, bad: pl.Series | Flags | None, column: str, must_be: str) -> None:
        if bad is not None and bad.any():
            row = frame.filter(bad).row(0, named=True)
            value = "empty" if row[column] is None else repr(row[column])[:80]
            raise ReplayError(
                f"{self.locate(row[ROW])}, column {column!r}: the value is {value}, but must be {must_be}."
            )

    def _write(self, events: Iterator[pl.DataFrame], variety: dict[str, _Variety]) -> None:
        from pyarrow.parquet import ParquetWriter

        first = next(events)
        with ParquetWriter(self.file, first.drop(KEY).to_arrow().schema, compression="lz4") as writer:
            for frame in filter(len, chain([first], events)):
                frame = (
                    frame.unique([EVENT, self.form.action], keep="first", maintain_order=True)
                    if self.form.dedupe
                    else frame
                )
                continues = np.diff(frame[EVENT].to_numpy()) == 0
                for name, each in variety.items():
                    each.add(frame[name], continues, frame[SHOWN])
                writer.write_table(frame.drop(KEY).to_arrow(), row_group_size=2 * FRAME_ROWS)

    def _decisions(self, rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
        """One for each shown row, and one to be passed over for each event that has none."""
        is_first, is_shown = (np.diff(rows[EVENT].to_numpy(), prepend=-1) != 0), rows[SHOWN].to_numpy()
        event, bounds = is_first.cumsum() - 1, np.append(np.flatnonzero(is_first), rows.height)
        shown = np.bincount(event, is_shown)
        kept = np.flatnonzero(is_shown | (is_first & (shown[event] == 0)))
        events = event[kept]

        def column(name: str) -> pl.Series:
            if name not in (CANDIDATES, FEATURES, *self.varying):
                return rows[name].gather(kept)
            return _lists(self._entries(rows, name), bounds).gather(events).alias(name)

        frame = pl.DataFrame([*map(column, columns), rows[ROW].gather(kept)])
        frame = marked(frame, IGNORED, shown[events] == 0, NOTHING_SHOWN)
        cause = f"its {self.form.id} has more than one row that was shown. If those are slots of a page, give --slot"
        return frame if self.form.slot else marked(frame, FAULT, shown[events] > 1, cause)

    def _entries(self, rows: pl.DataFrame, name: str) -> pl.Series:
        if name == FEATURES:
            return pl.DataFrame([self._entries(rows, each) for each in self.features]).to_struct()
        if name not in self.spellings:
            return rows[self.form.action if name == CANDIDATES else name]
        numbers, bad = convert(rows[name], Kind.MEASURE, self.spellings[name])
        self._refuse(rows, bad, name, without_advice(Kind.MEASURE.value))
        return numbers


def _lists(entries: pl.Series, bounds: Ints) -> pl.Series:
    from pyarrow import LargeListArray

    return pl.Series(LargeListArray.from_arrays(bounds, entries.rechunk().to_arrow()))
