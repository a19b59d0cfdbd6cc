"""The spelling of a log's columns, each settled once, on values that do not depend on how the log is cut up."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from replay.logs.cells.lists import MARKS, spelling_of_lists
from replay.logs.cells.settle import as_labels, settle
from replay.logs.cells.spelling import PLAIN, Spelling
from replay.logs.cells.times import UTC, needs_order, order_of
from replay.logs.formats.bundle import bundled
from replay.logs.formats.source import Source
from replay.logs.needs import Kind, Needs, Reading
from replay.logs.roles import find_column, spelled_in
from replay.logs.validation import plain_type

HEAD_ROWS, HEAD_LISTS = 50_000, 2000
HEAD_CELLS = 10_000_000  # The head is kept, so that of a wide log is shorter.
VERBATIM = (Kind.ID, Kind.CATEGORY, Kind.STORED)
LATE_VALUES = 1000  # Of a column that is empty in the head.


@dataclass(frozen=True, eq=False)
class Spellings:
    sources: Sequence[Source]
    categorical: Collection[str] = ()
    _known: dict[tuple[str, str], Spelling] = field(default_factory=dict)  # By purpose and column.
    _heads: dict[tuple[str, bool], pl.Series] = field(default_factory=dict)

    def of(self, names: Iterable[str]) -> dict[str, Spelling]:
        """What each column holds. Where files differ, those with types decide that, and text how it is written."""
        names = list(names)
        new = [name for name in names if ("any", name) not in self._known]
        typed, text = (self._head(new, as_text) for as_text in (False, True))
        for name in new:
            is_text = any(source.is_text(actual) for source, actual in self._holders(name, True))
            values = typed[name] if len(typed[name]) else text[name]
            found = settle(values, is_text)
            found = found.completed(settle(text[name])) if len(typed[name]) and len(text[name]) else found
            self._known["any", name] = as_labels(found, values) if name in self.categorical else found
        return {name: self._known["any", name] for name in names}

    def in_full(self, names: Iterable[str]) -> dict[str, Spelling]:
        """The same, with the order of dates, for which the whole column may have to be read."""
        return {
            name: replace(each, order=self.of_times(name).order) if each.holds == "time" else each
            for name, each in self.of(names).items()
        }

    def of_times(self, name: str) -> Spelling:
        if ("times", name) not in self._known:
            typed, text = self._typed_and_text(name)
            stored = self.sources[0].options.get("orders", {}).get(name)
            order = stored or order_of(typed if typed.dtype.is_numeric() and not len(text) else text)
            later = self._first(name, order_of) if not order and needs_order(text) else ""
            self._known["times", name] = Spelling("time", order=order or later)
        return self._known["times", name]

    def of_lists(self, name: str, action: str | None) -> Spelling:
        """Of candidates. Where the head offers only one to a row, later rows are asked. Ids may hold spaces."""
        if ("lists", name) not in self._known:
            typed, text = self._typed_and_text(name)
            shown = self._head([action], True)[action] if action and len(text) else text.clear()
            marks = MARKS if shown.str.strip_chars().str.contains(" ").any() else f"{MARKS} "
            found = spelling_of_lists(text, marks)
            if len(text) and not found.separator and not text.str.contains(r"^\s*[\[({]").all():
                found = replace(
                    found, separator=self._first(name, lambda later: spelling_of_lists(later, marks).separator)
                )
            self._known["lists", name] = spelling_of_lists(typed).completed(found) if len(typed) else found
        return self._known["lists", name]

    def stored_types(self, names: Iterable[str]) -> dict[str, pl.DataType]:
        """As the first file that stores a column's type has it."""
        held = (
            (name, source, find_column(name, source.schema, source.name))
            for name in names
            for source in self._bundles[::-1]
        )
        return {
            name: dtype
            for name, source, own in held
            if not source.is_text(own) and (dtype := source.schema[own]) != pl.Null
        }

    def cell_types(self, needs: Needs, time: str | None) -> dict[str, pl.DataType]:
        names = [name for name, kind in needs.columns if kind is Kind.CELL]
        types = self.stored_types(names)
        for name, spelling in self.of(name for name in names if name not in types).items():
            types[name] = pl.Float64() if spelling.is_number else plain_type(spelling) or pl.String()
        types |= dict.fromkeys(self.categorical, pl.String())
        return types | {time: UTC} if time else types

    def for_reading(
        self, columns: Iterable[tuple[str, Reading]], cells: dict[str, pl.DataType], lists: Spelling | None
    ) -> dict[tuple[str, Reading], Spelling]:
        """Of those columns whose reading depends on it. That of ids does not, nor that of plain numbers."""
        found, others = {}, []
        for name, kind in columns:
            held = cells[name] if kind is Kind.CELL else None
            is_open = isinstance(kind, Spelling) and kind.holds == "time" and not kind.order
            is_label = kind.holds in ("label", "nothing") if isinstance(kind, Spelling) else kind in VERBATIM
            is_plain = kind is Kind.PROPENSITY and all(source.decimals.get(name) for source in self._bundles)
            if kind in (Kind.TIME, Kind.MOMENT) or is_open or held in (pl.Date, pl.Datetime):
                found[name, kind] = self.of_times(name)
            elif kind is Kind.ID_LIST:
                found[name, kind] = lists or PLAIN
            elif not is_label and not is_plain and held != pl.String and self.has_text(name):
                others.append((name, kind))
        settled = self.of(name for name, _ in others)
        return found | {(name, kind): settled[name] for name, kind in others}

    def has_text(self, name: str) -> bool:
        return any(self._holders(name, True))

    @cached_property
    def _bundles(self) -> list[Source]:
        return bundled(self.sources)

    def _holders(self, name: str, as_text: bool) -> Iterator[tuple[Source, str]]:
        for source in self._bundles:
            if (actual := spelled_in(name, source.schema)) and (source.schema[actual] == pl.String) == as_text:
                yield source, actual

    def _first(self, name: str, found_in: Callable[[pl.Series], str]) -> str:
        columns = (frame[own] for source, own in self._holders(name, True) for frame in source.frames([own]))
        return next(filter(None, map(found_in, columns)), "")

    def _typed_and_text(self, name: str) -> tuple[pl.Series, pl.Series]:
        return self._head([name], False)[name], self._head([name], True)[name]

    def _head(self, names: list[str], as_text: bool) -> dict[str, pl.Series]:
        """Each column's first values, in the files that keep it as text, or in the others."""
        rows = min(HEAD_ROWS, HEAD_CELLS // max(len(self.sources[0].schema), 1))
        wanted = {name: _Head(rows) for name in names if (name, as_text) not in self._heads}
        holders = {name: dict(self._holders(name, as_text)) for name in wanted}
        for source in self._bundles:
            here = {name: holders[name][source] for name in wanted if source in holders[name] and wanted[name].room}
            for frame in source.head(rows).frames(sorted(set(here.values()))) if here else ():
                if not sum(wanted[name].add(frame[actual]) for name, actual in here.items()):
                    break
        for name, head in wanted.items():
            later = (frame[own] for source, own in holders[name].items() for frame in source.frames([own]))
            self._heads[name, as_text] = head.values if len(head.values) or head.room else _Head.late(later)
        return {name: self._heads[name, as_text] for name in names}


@dataclass
class _Head:
    room: int
    values: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))

    def add(self, column: pl.Series) -> int:
        """Returns the rows that it has room for."""
        self.room = min(self.room, HEAD_LISTS) if column.dtype.is_nested() else self.room
        kept, self.room = column.head(self.room).drop_nulls(), max(self.room - len(column), 0)
        if len(kept) and (not len(self.values) or kept.dtype == self.values.dtype):
            self.values = self.values.append(kept) if len(self.values) else kept
        return self.room

    @classmethod
    def late(cls, columns: Iterator[pl.Series]) -> pl.Series:
        head = cls(LATE_VALUES)
        for column in columns:
            if not head.add(column.drop_nulls()):
                break
        return head.values
