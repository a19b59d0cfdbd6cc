"""Parquet and Arrow IPC files, read a window of rows at a time so that nothing reads far ahead."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from replay.arrays import Json
from replay.logs.formats import stored_options
from replay.logs.formats.columns import FlatSchema
from replay.logs.formats.file import FILE, FileSource
from replay.logs.formats.source import Source
from replay.logs.formats.streams import MAX_THREADS, ahead, reading

PART_ROWS = 1 << 22
_WINDOW_ROWS = 1 << 20


class Columnar(FileSource):
    @abstractmethod
    def scan(self) -> pl.LazyFrame: ...

    @cached_property
    def columns(self) -> FlatSchema:
        with reading(self.name):
            return FlatSchema(self.name, self.scan().collect_schema())

    @cached_property
    def rows(self) -> range:
        """Those of the file that this part of it holds."""
        with reading(self.name):
            return range(self.scan().select(pl.len()).collect().item())

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return self.columns.schema

    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        table = self.scan().select(self.columns.roots(columns))
        frame_rows = self.columns.frame_rows(columns)
        step = max(2 * frame_rows, self.columns.frame_rows(columns, most=_WINDOW_ROWS))

        def window(start: int) -> pl.DataFrame:
            return self.columns.take(table.slice(start, min(step, self.rows.stop - start)).collect(), columns)

        # Polars spreads each window over the cores, and the job needs one of them.
        for frame in ahead(window, self.rows[::step], most=min(max(pl.thread_pool_size() // 2, 1), MAX_THREADS)):
            yield from _cut(frame, frame_rows)

    def split(self) -> Sequence[Source]:
        """Halved until the parts are small enough, so that a last round of tasks seldom leaves workers idle."""
        rows = max(len(self.rows), 1)
        while rows > PART_ROWS:
            rows = (rows + 1) // 2
        return [self._of(self.rows[start : start + rows]) for start in range(0, len(self.rows), rows)]

    def head(self, records: int) -> Self:
        return self._of(self.rows[:records])

    def _of(self, rows: range) -> Self:
        part = copy.copy(self)
        part.rows, part.records = rows, len(rows)
        return part

    def locate(self, row: int) -> str:
        return super().locate(self.rows.start + row)


def _cut(frame: pl.DataFrame, rows: int) -> Iterator[pl.DataFrame]:
    """Frames of about that many rows, cut between row groups where that is near, so that no column is copied."""
    start, ends = 0, np.cumsum(frame.to_series().chunk_lengths())
    while start < frame.height:
        near = ends[(ends > start + rows // 4) & (ends <= start + rows)]
        stop = int(near[0]) if len(near) else start + rows
        yield frame[start:stop]
        start = stop


class Parquet(Columnar):
    format = "parquet"

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False)

    def read_together(
        self, files: Sequence[Self], columns: Sequence[str], numeric: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        """In one query, since starting one takes longer than reading a small file."""
        paths, done = [file.path for file in files], 0
        table = pl.scan_parquet(
            paths, glob=False, hive_partitioning=False, include_file_paths=FILE, parallel="none", use_statistics=False
        )
        table = table.select(pl.selectors.by_name(self.columns.roots(columns)), pl.col(FILE).cast(pl.Enum(paths)))
        try:
            for frame in table.collect_batches(chunk_size=self.columns.frame_rows(columns)):
                yield self.columns.take(frame, columns).hstack([frame[FILE].to_physical().cast(pl.UInt32)])
                done += frame.height
        except OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
            # Polars does not say which file is at fault, so they are read again one by one.
            for frame in super().read_together(files, columns, numeric):
                yield frame[done:]
                done = max(done - frame.height, 0)

    @property
    def layout(self) -> tuple[object, ...]:
        return *super().layout, self.columns.routes, self.options.get("text")

    def is_text(self, name: str) -> bool:
        """`convert` keeps a column as text where numbers would lose something, and says so."""
        return self.schema[name] == pl.String and name in self.options.get("text", ())

    def following(self, first: Source) -> None:
        """Most writers keep the whole schema in the metadata, which is the quicker to read."""
        if isinstance(first, Parquet) and "ARROW:schema" in first.metadata and self.metadata == first.metadata:
            self.metadata, self.columns, self.options = first.metadata, first.columns, first.options

    @cached_property
    def metadata(self) -> dict[str, str]:
        with reading(self.name):
            return pl.read_parquet_metadata(self.path)

    @cached_property
    def options(self) -> Json:
        with reading(self.name):
            return stored_options.unpack(self.name, self.metadata)


class Arrow(Columnar):
    format = "arrow"

    def scan(self) -> pl.LazyFrame:
        return pl.scan_ipc(self.path, glob=False, hive_partitioning=False)
