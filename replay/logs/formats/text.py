"""Text files, which are read in blocks of whole records, and which a cluster reads in parts."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import polars as pl

from replay.errors import ReplayError
from replay.logs.formats import streams
from replay.logs.formats.file import FileSource
from replay.logs.formats.source import Source, Wrapped
from replay.logs.formats.streams import HEAD_BYTES, MAX_RECORD_BYTES, WHOLE, Block, Stretch

PART_BYTES = 64 << 20


class Extent(NamedTuple):
    """What a stretch holds, up to the end of its last whole record."""

    records: int
    lines: int
    stop: int


class TextSource(FileSource):
    stretch = WHOLE

    def whole_records(self, data: bytes) -> int:
        """How many bytes of these lines are sure to be whole records."""
        return len(data)

    def boundary(self, data: bytes) -> int:
        """Where a record seems to start, in lines from the middle of the file. 0 if they do not show that."""
        return self.whole_records(data)

    def unfinished(self, data: bytes) -> int:
        """How many bytes at the end of a stretch show that `boundary` was mistaken, and belong to the next."""
        return 0

    def records_in(self, block: Block) -> int:
        """It need only be right for a sound log, unless `locate` counts by it."""
        return streams.count(block.data, b"\n")

    def blocks(self) -> Iterator[Block]:
        return streams.blocks(self.path, self.whole_records, self.block_bytes, self.stretch)

    def within(self, stretch: Stretch) -> Self:
        part = copy.copy(self)
        part.stretch = stretch
        return part

    def stretches(self) -> list[Stretch]:
        """Cuts that are found without reading what lies between them, and so have no lines or records yet."""
        starts = [0]
        with streams.reading(self.name):
            if self.size > PART_BYTES and not streams.is_packed(self.path):
                starts += sorted({*map(self._cut_after, range(PART_BYTES, self.size, PART_BYTES))} - {0, self.size})
        return [Stretch(start, stop) for start, stop in zip(starts, [*starts[1:], None], strict=True)]

    def _cut_after(self, offset: int) -> int:
        for size in HEAD_BYTES, MAX_RECORD_BYTES:
            data = next(streams.chunks(self.path, size, Stretch(offset)))
            first, last = data.find(b"\n") + 1, data.rfind(b"\n") + 1
            if first < last and (found := self.boundary(data[first:last])):
                return offset + first + found
        return 0

    def survey(self) -> Extent | None:
        """None if the stretch cannot be read. The pass that comes to it will say why."""
        records, line, left = 0, self.stretch.line, 0
        try:
            for block in self.blocks():
                if self.stretch.stop and (left := self.unfinished(block.data)):
                    block = Block(block.data[:-left], block.line)
                records += self.records_in(block) if block.data else 0
                line = block.line + streams.count(block.data, b"\n")
        except ReplayError:
            return None
        return Extent(records, line - self.stretch.line, (self.stretch.stop or self.size) - left)


class TextPart(Wrapped):
    """It holds the file and no copy of it, since more of the file's columns may yet be found."""

    part: TextSource

    def __init__(self, file: TextSource, stretch: Stretch, records: int | None) -> None:
        super().__init__(file)
        self.stretch, self.records = stretch, records

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        return self.part.within(self.stretch).frames(columns, numeric)

    def head(self, records: int) -> Source:
        first = copy.copy(self)
        first.part = self.part.head(records)
        return first


def parts_of(
    file: TextSource,
    stretches: Sequence[Stretch],
    surveys: Sequence[Extent | None],
    again: Callable[[TextSource], Extent | None],
) -> Iterator[TextPart]:
    """The surveys were taken apart, so each is moved to where the one before it ends, or taken `again` from there."""
    at = WHOLE
    for guess, found in zip(stretches, surveys, strict=True):
        if guess.start != at.start:
            found = again(file.within(guess._replace(start=at.start)))
        if found is None:
            yield TextPart(file, at, None)
            return
        yield TextPart(file, at._replace(stop=guess.stop and found.stop), found.records)
        at = Stretch(found.stop, None, at.line + found.lines, at.before + found.records)


class LineSource(TextSource):
    """A text format whose blocks are parsed apart, and whose ROW is the line on which a record starts."""

    @abstractmethod
    def parse(self, block: Block, columns: Sequence[str]) -> pl.DataFrame: ...

    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        return streams.ahead(partial(self.parse, columns=columns), self.blocks())

    def locate(self, row: int) -> str:
        return f"{self.name}, line {row}"
