"""`--shown`: a row for each candidate becomes a row for each decision, with lists of what varied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Ints, Json
from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids, is_missing
from replay.logs.cells.spelling import Spelling
from replay.logs.events.grouping import EVENT, KEY, Spill, in_events
from replay.logs.events.shown import as_truth
from replay.logs.events.sources import Concatenation, marked
from replay.logs.formats.source import FAULT, IGNORED, ROW, Source, Wrapped
from replay.logs.needs import Kind, without_advice
from replay.logs.spellings import Spellings
from replay.logs.validation import convert

CANDIDATES, FEATURES = "candidates", "candidate_features"
SHOWN = "__shown"
STRAY_BLANKS = 0.002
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

    differs: bool = False  # Two values of one event do, and neither is empty.
    changes: int = 0  # From one row of an event to the next, to or from an empty value too.
    steps: int = 0
    unshown: set[int] = field(default_factory=set)  # The hashes of up to two values of rows that were not shown.

    def add(self, values: pl.Series, events: Ints, is_shown: Flags) -> None:
        values = as_ids(values) if values.dtype == pl.String else values
        hashes, is_filled = values.hash().to_numpy(), values.is_not_null().to_numpy()
        self.differs = self.differs or bool(_changes(hashes[is_filled], events[is_filled]))
        self.changes += _changes(hashes, events)
        self.steps += int(np.count_nonzero(np.diff(events) == 0))
        if len(self.unshown) < 2 and len(others := hashes[~is_shown]):
            self.unshown |= {others.min(), others.max()}

    @property
    def describes_candidates(self) -> bool:
        """Not if only the shown row fills it in, as with the price paid; nor for a stray empty cell."""
        return (self.differs or self.changes > STRAY_BLANKS * self.steps) and len(self.unshown) > 1


def _changes(hashes: Ints, events: Ints) -> int:
    return int(np.count_nonzero((events[1:] == events[:-1]) & (hashes[1:] != hashes[:-1])))


class Grouped(Wrapped):
    """The rows are sorted into their events at once."""

    def __init__(self, sources: Sequence[Source], form: LongForm) -> None:
        super().__init__(Concatenation(sources))
        self.form = form
        roles = {form.shown, form.id, form.action, form.slot, *form.of_shown}
        variety = {name: _Variety() for name in self.part.schema if name not in roles}
        self.spill = Spill(self._sorted(variety))
        self.varying = [name for name, each in variety.items() if each.describes_candidates]
        self.features: list[str] = []
        self.spellings: dict[str, Spelling] = {}  # Of the lists and features that are text for numbers.

    def describe(self, features: Sequence[str] | None, labels: Collection[str]) -> None:
        """Settle the candidates' features, which by default are all the columns that vary."""
        self.features = list(dict.fromkeys(self.varying if features is None else features))
        texts = [name for name in {*self.varying, *self.features} if self.part.is_text(name) and name not in labels]
        spellings = Spellings([self.part]).of(texts).items()
        self.spellings = {name: each for name, each in spellings if each.is_number or each.holds == "truth"}

    @cached_property
    def schema(self) -> Mapping[str, pl.DataType]:
        own = {name: dtype for name, dtype in self.part.schema.items() if name != self.form.shown}
        entries = {name: pl.Float64() if name in self.spellings else dtype for name, dtype in self.part.schema.items()}
        lists = {name: entries[name] for name in self.varying} | {CANDIDATES: own[self.form.action]}
        lists |= {FEATURES: pl.Struct({name: entries[name] for name in self.features})} if self.features else {}
        return own | {name: pl.List(dtype) for name, dtype in lists.items()}

    @property
    def options(self) -> Json:
        return {"candidates": CANDIDATES} | ({"candidate_features": FEATURES} if self.features else {})

    def is_text(self, name: str) -> bool:
        return self.schema[name] == pl.String and self.part.is_text(name)

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        made_of = {CANDIDATES: [self.form.action], FEATURES: self.features}
        stored = {own for name in columns for own in made_of.get(name, [name])}
        for rows in self.spill.frames([*stored, EVENT, SHOWN, ROW]):
            yield self._decisions(rows, list(dict.fromkeys(columns)))

    def _sorted(self, variety: dict[str, _Variety]) -> Iterator[pl.DataFrame]:
        columns = {**self.part.schema, ROW: pl.Int64(), KEY: pl.String(), SHOWN: pl.Boolean()}
        for frame in in_events(map(self._keyed, self.part.frames(list(self.part.schema))), columns, self.form.id):
            frame = self._without_copies(frame) if self.form.dedupe else frame
            for name, each in variety.items() if len(frame) else ():
                each.add(frame[name], frame[EVENT].to_numpy(), frame[SHOWN].to_numpy())
            yield frame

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

    def _without_copies(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A winner may be logged as a candidate first, and as shown later."""
        shown_first = rows.sort(SHOWN, descending=True, maintain_order=True)
        return shown_first.unique([EVENT, self.form.action], keep="first").sort(EVENT, ROW)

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
        cause = f"its {self.form.id} has more than one row that was shown."
        cause += " If those are slots of a page, give --slot; if copies, --dedupe"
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
