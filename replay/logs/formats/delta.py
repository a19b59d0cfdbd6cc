"""A Delta table, as it stood when the log was opened."""

import copy
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self, cast

import polars as pl

from replay.errors import ReplayError
from replay.logs.formats.columnar import Columnar
from replay.logs.formats.source import FRAME_ROWS, Source

try:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError
except ImportError as error:
    raise ReplayError(
        "A Delta table needs deltalake. Install this package with its extra: bandit-replay[delta]."
    ) from error


class Delta(Columnar):
    format = "delta"
    before = 0  # Rows in the parts ahead of this one.
    files: list[range] | None = None  # The rows of those that a part holds, in the order to read them.

    @cached_property
    def _table(self) -> tuple[pl.LazyFrame, pl.DataFrame]:
        """Its rows, and its live files in the same order."""
        try:
            table = DeltaTable(self.path)
            return pl.scan_delta(self.path, version=table.version()), pl.DataFrame(table.get_add_actions(flatten=True))
        except DeltaError as error:
            raise ReplayError(f"The Delta table {self.name} cannot be read: {error}") from error

    def scan(self) -> pl.LazyFrame:
        return self._table[0]

    def split(self) -> Sequence[Source]:
        """Oldest file first, where the table lists its newest first. Small files that are neighbours share a part."""
        if self.files is not None:
            return super().split() if len(self.files) == 1 else [self]
        parts: list[list[range]] = []
        for rows in self._oldest_first():
            if parts and rows.stop == parts[-1][-1].start and parts[-1][0].stop - rows.start <= FRAME_ROWS:
                parts[-1].append(rows)
            else:
                parts.append([rows])
        found = [cast(Delta, each) for files in parts for each in self._part(files).split()]
        for earlier, part in pairwise(found):
            part.before = earlier.before + len(earlier.rows)
        return found

    def locate(self, row: int) -> str:
        return f"{self.name}, row {self.before + row}"

    def head(self, records: int) -> Self:
        return self

    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        if self.files is None:
            yield from (frame for part in self.split() for frame in part.frames(columns))
        elif len(self.files) == 1:
            yield from super().read(columns, numeric)
        else:
            frame = pl.concat(super().read(columns, numeric))
            yield pl.concat(frame.slice(rows.start - self.rows.start, len(rows)) for rows in self.files)

    def _oldest_first(self) -> list[range]:
        """Each file's rows. Deletion vectors hide where a file starts, and then the table is taken as one."""
        sizes, times = self._table[1]["num_records"], self._table[1]["modification_time"]
        if sizes.has_nulls() or sizes.sum() != len(self.rows):
            return [self.rows]
        files = [range(stop - size, stop) for stop, size in zip(accumulate(sizes), sizes, strict=True)]
        return [
            rows
            for _, rows in sorted(zip(times, files, strict=True), key=lambda file: (file[0], -file[1].start))
            if rows
        ]

    def _part(self, files: list[range]) -> Delta:
        part = copy.copy(self)
        part.files, part.rows = files, range(files[-1].start, files[0].stop)
        part.records = len(part.rows)
        return part
