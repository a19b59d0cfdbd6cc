"""Small files that are alike, read as one, so that the cost of each step after reading is not paid for each file."""

from collections.abc import Collection, Iterator, Sequence
from typing import cast

import polars as pl

from replay.logs.formats.file import FILE, FileSource
from replay.logs.formats.source import FRAME_ROWS, ROW, Source, Wrapped
from replay.logs.formats.streams import BLOCK_BYTES, runs

SMALL_BYTES = 2 << 20
BUNDLE_BYTES = 16 << 20


def bundled(sources: Sequence[Source]) -> list[Source]:
    """The same rows in the same order, with neighbours that are small and alike made one source."""
    if len(sources) < 2:
        return list(sources)

    def small_size(source: Source) -> int:
        return source.size if isinstance(source, FileSource) and source.size < SMALL_BYTES else 0

    def kind(source: Source) -> object:
        return cast(FileSource, source).layout if small_size(source) else object()

    found = runs(sources, kind, small_size, BUNDLE_BYTES)
    return [Bundle(cast(list[FileSource], run)) if len(run) > 1 else run[0] for run in found]


class Bundle(Wrapped):
    """Its rows are counted through all its files. The first file speaks for all, as they have one layout."""

    def __init__(self, files: Sequence[FileSource]) -> None:
        super().__init__(files[0])
        self.files, self.first = files, files[0]

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        folders = [
            pl.Series(name, [file.partition[name] for file in self.files]).cast(dtype)
            for name, dtype in self.first.from_folders.items()
            if name in columns
        ]
        frames = self.first.read_together(self.files, self.first.stored_among(columns), numeric)
        filled = (frame for frame in frames if frame.height)
        for run in runs(filled, lambda frame: frame.schema, _fullness, 1):
            frame = pl.concat(run).rechunk()  # Later steps would pay for each chunk.
            owners = frame.drop_in_place(FILE)
            yield frame.hstack([values.gather(owners) for values in folders])

    def locate(self, row: int) -> str:
        """It reads the files again, which spares every pass from keeping track of them."""
        for file in self.files:
            before = 0
            for frame in file.frames([]):
                if row <= frame.height:
                    return file.locate(frame[ROW][row - 1] if ROW in frame else before + row)
                row, before = row - frame.height, before + frame.height
        raise IndexError(row)


def _fullness(frame: pl.DataFrame) -> float:
    """1 for a frame that is worth passing on by itself."""
    return max(4 * frame.height / FRAME_ROWS, frame.estimated_size() / BLOCK_BYTES)
