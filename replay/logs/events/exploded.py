"""A table whose rows are pages, with a list of what each showed, read as a row for each slot."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Ints, Json, owners
from replay.errors import ReplayError
from replay.logs.cells.ids import is_missing
from replay.logs.cells.lists import as_lists
from replay.logs.cells.spelling import Spelling
from replay.logs.events.sources import marked, numbered
from replay.logs.formats.columns import frame_rows
from replay.logs.formats.source import FAULT, IGNORED, ROW, Source, Wrapped
from replay.logs.roles import find_column, spelled_in

EMPTY_PAGE = "page with no slots"
NESTED = Spelling("records")  # Text such as [[1, 2], [3]], whose entries are lists themselves.


@dataclass(frozen=True)
class ListLayout:
    """Which columns have an entry for each slot. It is settled once, for all of a log's files."""

    lists: Mapping[str, Spelling]  # Each of them, and how text writes it.
    core: tuple[str, ...]  # Those that decide whether a page is sound, the action first. Every pass reads them.
    slot: str  # One of them if the slots have labels, and otherwise a new column.
    is_numbered: bool  # Those labels are numbers, by which a page's entries are put in order.
    top: float | None  # The number that every page starts with, if pages are told apart by that.
    options: Json


def list_cells(cells: pl.Series, spelling: Spelling) -> pl.Series:
    if cells.dtype in (pl.List, pl.Array):
        return as_lists(cells, spelling)
    text = cells.cast(pl.String)
    lists = text.str.extract_all(r"\[[^\[\]]*\]") if spelling == NESTED else as_lists(text, spelling)
    # A cell that is parted by the wrong mark is one entry, so that it is refused and not taken for an empty one.
    return pl.select(pl.when(~is_missing(text)).then(pl.coalesce(lists, text.reshape((-1, 1)).arr.to_list())))[:, 0]


def lengths_of(lists: pl.Series) -> Ints:
    """-1 where there is no list."""
    return lists.list.len().cast(pl.Int64).fill_null(-1).to_numpy()


def slot_numbers(labels: pl.Series) -> pl.Series:
    return labels.cast(pl.List(pl.String)).cast(pl.List(pl.Float64), strict=False)


class Exploded(Wrapped):
    def __init__(self, part: Source, layout: ListLayout) -> None:
        super().__init__(part)
        self.layout = layout
        self.core = [find_column(name, part.schema, part.name) for name in layout.core]
        self.lists = {own: each for name, each in layout.lists.items() if (own := spelled_in(name, part.schema))}
        self.labels = spelled_in(layout.slot, self.lists)
        for name in self.lists:
            if part.schema[name] not in (pl.List, pl.Array, pl.String, pl.Null):
                raise ReplayError(
                    f"In {part.name}, {name!r} holds no lists, although it does in the other files. Read the files"
                    " separately."
                )

    @cached_property
    def schema(self) -> Mapping[str, pl.DataType]:
        entries = {name: _entry_type(self.part.schema[name]) for name in self.lists}
        return {**self.part.schema, **entries, **({} if self.labels else {self.layout.slot: pl.Int64()})}

    @property
    def options(self) -> Json:
        return self.part.options | self.layout.options

    @cached_property
    def decimals(self) -> Mapping[str, str]:
        return {name: mark for name, mark in self.part.decimals.items() if name not in self.lists}

    def is_text(self, name: str) -> bool:
        if name in self.lists:
            return self.schema[name] == pl.String and (self.part.is_text(name) or self.part.schema[name] == pl.String)
        return name != self.layout.slot and self.part.is_text(name)

    def stored_type(self, name: str) -> pl.DataType | None:
        if name not in self.lists:
            return pl.Int64() if name == self.layout.slot else self.part.stored_type(name)
        stored = self.part.stored_type(name)
        return _entry_type(stored) if stored is not None and stored.is_nested() else super().stored_type(name)

    def split(self) -> Sequence[Source]:
        return [Exploded(part, self.layout) for part in self.part.split()]

    def head(self, records: int) -> Source:
        return Exploded(self.part.head(records), self.layout)

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        columns = list(dict.fromkeys(columns))
        stored = list(dict.fromkeys([*self.core, *(name for name in columns if name in self.part.schema)]))
        most = frame_rows(self.schema[name] for name in columns)
        for frame in numbered(self.part.frames(stored, {name for name in numeric if name not in self.lists})):
            pages = self._checked(frame, [name for name in stored if name in self.lists])
            counts = lengths_of(pages[self.core[0]]).clip(1)  # An empty page keeps a row, to carry its mark.
            starts = np.flatnonzero(np.diff((counts.cumsum() - counts) // most, prepend=-1)).tolist()
            for start, stop in zip(starts, [*starts[1:], len(counts)], strict=True):
                yield self._rows(pages[start:stop], counts[start:stop], columns)

    def _checked(self, frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """With those columns as lists, and a mark on each page that cannot be used."""
        action = self.core[0]
        may_be_blank = frame[action].dtype == pl.String  # That is how a|b|c writes an empty page.
        frame = frame.with_columns(list_cells(frame[name], self.lists[name]).alias(name) for name in names)
        lengths = {name: lengths_of(frame[name]) for name in names}
        slots = lengths[action].clip(0)
        uneven = {name: (own != slots) & (own >= 0) for name, own in lengths.items()}
        faults = {
            f"{action} holds no list of what was shown": (lengths[action] < 0) & (not may_be_blank),
            **{f"{name} does not have one entry for each in {action}": uneven[name] for name in self.core},
            **(self._label_faults(frame[self.labels], slots) if self.labels else {}),
        }
        is_sound = frame[FAULT].is_null().to_numpy() if FAULT in frame else np.ones(frame.height, bool)
        for cause, found in faults.items():
            frame, is_sound = marked(frame, FAULT, found & is_sound, cause), is_sound & ~found
        # Passes read different columns but must agree on the rows, so a page cannot be skipped for one of these.
        for name in names:
            if (found := uneven[name] & is_sound & (slots > 0)).any():
                raise self._uneven(name, frame[ROW][int(found.argmax())])
        return marked(frame, IGNORED, is_sound & (slots == 0), EMPTY_PAGE)

    def _uneven(self, name: str, row: int) -> ReplayError:
        return ReplayError(
            f"{self.locate(row)}: {name} does not have one entry for each in {self.core[0]}, as it does on the first"
            f" rows. Fix it or, if it describes the whole page, rename it page_{name}."
        )

    def _label_faults(self, labels: pl.Series, slots: Ints) -> dict[str, Flags]:
        name, top = labels.name, self.layout.top
        labels = slot_numbers(labels) if self.layout.is_numbered else labels
        distinct = lengths_of(labels.list.drop_nulls().list.unique())
        kind = "number" if self.layout.is_numbered else "label"
        faults = {f"{name} does not give each slot a {kind} of its own": (distinct != slots) & (slots > 0)}
        if top is not None:
            cause = f"{name} lacks {top:g}, the top slot, by which the start of a page is known"
            faults[cause] = (labels.list.min() != top).fill_null(False).to_numpy()
        return faults

    def _rows(self, pages: pl.DataFrame, counts: Ints, columns: list[str]) -> pl.DataFrame:
        page = owners(counts)
        depth = np.arange(len(page)) - (counts.cumsum() - counts)[page]
        entries = pl.DataFrame([_entries(pages[name], counts, page, depth) for name in columns if name in self.lists])
        if self.labels and self.layout.is_numbered and entries.width:
            numbers = _entries(slot_numbers(pages[self.labels]), counts, page, depth).to_numpy()
            if (np.diff(numbers) < 0)[depth[1:] > 0].any():
                entries = entries[np.lexsort((numbers, page))]
        repeated = [name for name in (*columns, ROW, FAULT, IGNORED) if name in pages and name not in self.lists]
        is_counted = not self.labels and self.layout.slot in columns
        slots = [pl.Series(self.layout.slot, depth + 1)] if is_counted else []
        return pl.DataFrame([*entries, *slots, *pages.select(repeated)[page]])


def _entry_type(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.List | pl.Array):
        return pl.Series(dtype=dtype.inner).dtype
    return pl.String()


def _entries(lists: pl.Series, counts: Ints, page: Ints, depth: Ints) -> pl.Series:
    """End to end, with nulls in place of a list that is not as long as its page."""
    lengths = lengths_of(lists).clip(0)
    flat = lists.explode(empty_as_null=False, keep_nulls=False)
    if (fits := lengths == counts).all():
        return flat
    places = pl.Series((lengths.cumsum() - lengths)[page] + depth)
    return flat.gather(places.set(pl.Series(~fits[page]), None))
