"""Parquet and Arrow IPC files, read a window of rows at a time so that nothing reads far ahead."""

from __future__ import annotations

import copy
import json
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import polars as pl

from replay.errors import ReplayError
from replay.logs.formats.columns import Columns
from replay.logs.formats.file import FileSource
from replay.logs.formats.source import Source
from replay.logs.formats.streams import ahead, reading

OPTIONS_KEY = "replay.options"
PART_ROWS = 1 << 21
_FRAMES_IN_A_WINDOW = 4


class Columnar(FileSource):
    part: range | None = None

    @abstractmethod
    def scan(self) -> pl.LazyFrame: ...

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.name, self.scan().collect_schema())

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return self.columns.schema

    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        table = self.scan()
        rows = self.part or range(table.select(pl.len()).collect().item())
        wanted = table.select(self.columns.roots(columns))
        frame_rows = self.columns.frame_rows(columns)
        step = frame_rows * _FRAMES_IN_A_WINDOW

        def window(start: int) -> pl.DataFrame:
            return self.columns.take(wanted.slice(start, min(step, rows.stop - start)).collect(), columns)

        for frame in ahead(window, rows[::step]):
            yield from frame.iter_slices(frame_rows)

    def locate(self, row: int) -> str:
        return super().locate(row + (self.part.start if self.part else 0))


class Parquet(Columnar):
    format = "parquet"

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False)

    @cached_property
    def options(self) -> Mapping[str, Any]:
        """Those that `convert` stored."""
        with reading(self.name):
            stored = pl.read_parquet_metadata(self.path).get(OPTIONS_KEY, "{}")
        try:
            return dict(json.loads(stored))
        except (ValueError, TypeError) as error:
            raise ReplayError(f"{self.name} holds damaged log options. Convert the log again.") from error

    def split(self) -> Sequence[Source]:
        """Runs of whole row groups."""
        import pyarrow.parquet as pq

        with reading(self.name):
            footer = pq.read_metadata(self.path)
        cuts = [0]
        for end in accumulate(footer.row_group(group).num_rows for group in range(footer.num_row_groups)):
            if end - cuts[-1] >= PART_ROWS or cuts[-1] < end == footer.num_rows:
                cuts.append(end)
        return [self._only(range(*cut)) for cut in pairwise(cuts)] if len(cuts) > 2 and not self.part else [self]

    def _only(self, rows: range) -> Parquet:
        part = copy.copy(self)
        part.part = rows
        return part


class Arrow(Columnar):
    format = "arrow"

    def scan(self) -> pl.LazyFrame:
        return pl.scan_ipc(self.path, glob=False, hive_partitioning=False)
