"""What all sources on disk share: a path, and the columns that its folders name."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from replay.logs.formats.paths import Partition
from replay.logs.formats.remote import is_remote
from replay.logs.formats.source import ROW, Source
from replay.logs.formats.streams import HEAD_BYTES, reading

FEW_RECORDS = 1000
FILE = "__file"  # Among files that are read together, the place of the row's own.


class FileSource(Source):
    block_bytes: int | None = None  # Of text, where it is not the usual size.

    def __init__(self, path: str, partition: Partition | None = None, sheet: str = "") -> None:
        self.name = path
        self.path = path if is_remote(path) else str(Path(path).absolute())  # A worker has its own working folder.
        self.partition, self.sheet = partition or {}, sheet

    @abstractmethod
    def stored_schema(self) -> Mapping[str, pl.DataType]:
        """The columns in the file itself."""

    @abstractmethod
    def read(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """As `frames`, for one or more stored columns."""

    def read_together(
        self, files: Sequence[Self], columns: Sequence[str], numeric: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        """As `read`, for files with the layout of this one. The frames have a column FILE, and no ROW."""
        for place, file in enumerate(files):
            with reading(file.name):
                yield from (of_file(frame, place) for frame in file.read(columns, numeric))

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for files whose cells are read in the same way."""
        return type(self), list(self.stored.items()), self.from_folders, self.decimals

    @cached_property
    def size(self) -> int:
        """In bytes, or 0 for what is no file on this machine."""
        path = Path(self.path)
        return path.stat().st_size if path.is_file() else 0

    def following(self, first: Source) -> None:
        """Take over what the log's first file settles for all."""

    def head(self, records: int) -> Self:
        """A glance at a few records should not parse megabytes."""
        if records > FEW_RECORDS:
            return self
        first = copy.copy(self)
        first.block_bytes = HEAD_BYTES
        return first

    @cached_property
    def stored(self) -> Mapping[str, pl.DataType]:
        with reading(self.name):
            return dict(self.stored_schema())

    @cached_property
    def from_folders(self) -> dict[str, pl.DataType]:
        return {
            key: pl.Int64() if isinstance(value, int) and not self.untyped else pl.String()
            for key, value in self.partition.items()
            if key not in self.stored
        }

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return {**self.stored, **self.from_folders} if self.from_folders else self.stored

    def stored_among(self, columns: Sequence[str]) -> list[str]:
        """At least one, to count the rows by. That is the last, since labels come first and may be absent."""
        return [name for name in dict.fromkeys(columns) if name not in self.from_folders] or list(self.stored)[-1:]

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        constants = [
            pl.lit(self.partition[name]).cast(dtype).alias(name)
            for name, dtype in self.from_folders.items()
            if name in columns
        ]
        with reading(self.name):
            for frame in self.read(self.stored_among(columns), numeric):
                if frame.height:
                    yield frame.with_columns(constants) if constants else frame


def of_file(frame: pl.DataFrame, places: int | np.ndarray) -> pl.DataFrame:
    """With FILE in place of ROW."""
    kept = [column for column in frame if column.name != ROW]
    return pl.DataFrame([*kept, pl.Series(FILE, np.full(frame.height, places, np.uint32))])
