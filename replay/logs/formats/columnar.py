"""Parquet and Arrow IPC files, read a window of rows at a time so that nothing reads far ahead."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from replay.arrays import Json
from replay.logs.formats import remote, stored_options
from replay.logs.formats.columns import FlatSchema
from replay.logs.formats.file import FILE, FileSource
from replay.logs.formats.source import Source
from replay.logs.formats.streams import MAX_THREADS, ahead, reading

PART_ROWS = 1 << 22
_WINDOW_ROWS = 1 << 20
_LIST_BYTES, _HEAD_ROWS = 1 << 24, 256  # For a frame of long lists; and the rows that they are measured on.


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
        if lists := [name for name in columns if self.schema[name].is_nested()]:  # Only rows can show their length.
            head = next(self.in_steps(table.select(self.columns.roots(lists)), _HEAD_ROWS), pl.DataFrame())
            rows = int(_LIST_BYTES * head.height / max(head.estimated_size(), 1)) + 1
            if head.height and rows < frame_rows // 2:
                yield from (self.columns.take(frame, columns) for frame in self.in_steps(table, rows))
                return

        def window(start: int) -> pl.DataFrame:
            return self.columns.take(table.slice(start, min(step, self.rows.stop - start)).collect(), columns)

        # Polars spreads each window over the cores, and the job needs one of them.
        for frame in ahead(window, self.rows[::step], most=min(max(pl.thread_pool_size() // 2, 1), MAX_THREADS)):
            yield from _cut(frame, frame_rows)

    def in_steps(self, table: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        """This part of some of the file's columns, no more than so many rows at a time."""
        return (table.slice(start, min(rows, self.rows.stop - start)).collect() for start in self.rows[::rows])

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


@contextmanager
def _as_os_errors() -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except ArrowException as error:
        raise OSError(str(error)) from error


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

    def in_steps(self, table: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        return super().in_steps(table, rows) if remote.is_remote(self.path) else self._streamed(table, rows)

    def _streamed(self, table: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        """By PyArrow, since Polars loads a whole row group for any slice of it."""
        from pyarrow.parquet import ParquetFile

        schema = table.collect_schema()
        with _as_os_errors(), ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            starts = np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])
            groups = np.flatnonzero((starts[1:] > self.rows.start) & (starts[:-1] < self.rows.stop)).tolist()
            for group in groups:
                start = int(starts[group])
                for batch in file.iter_batches(rows, [group], schema.names(), use_threads=False):
                    if start >= self.rows.stop:
                        return
                    if (first := max(self.rows.start - start, 0)) < len(batch):
                        yield pl.DataFrame(batch[first : self.rows.stop - start]).cast(schema)
                    start += len(batch)

    @cached_property
    def options(self) -> Json:
        with reading(self.name):
            return stored_options.unpack(self.name, self.metadata)


class Arrow(Columnar):
    format = "arrow"

    def scan(self) -> pl.LazyFrame:
        return pl.scan_ipc(self.path, glob=False, hive_partitioning=False)
