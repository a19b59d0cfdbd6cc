"""Frames that the user already holds: Polars (eager or lazy), pandas and Arrow."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable
from uuid import UUID

import polars as pl

from replay.errors import ReplayError
from replay.logs.formats.columns import FlatSchema
from replay.logs.formats.source import Source
from replay.logs.formats.streams import reading


@runtime_checkable
class ArrowStream(Protocol):
    """A pandas frame or an Arrow table, among others."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


FrameLike = pl.DataFrame | pl.LazyFrame | ArrowStream | Mapping[str, object]


class Frame(Source):
    format = "frame"

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, name: str = "the frame") -> None:
        self.name = name
        self.frame = frame
        with reading(name):
            self.columns = FlatSchema(name, frame.collect_schema())

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return self.columns.schema

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        names = list(dict.fromkeys(columns)) or list(self.schema)[:1]
        rows = self.columns.frame_rows(names)
        with reading(self.name):
            if isinstance(self.frame, pl.DataFrame):
                parts = self.frame.iter_slices(rows)
            else:
                parts = self.frame.select(self.columns.roots(names)).collect_batches(chunk_size=rows)
            yield from (self.columns.take(part, names) for part in parts)


def _has_uuids(cells: Iterable[object]) -> bool:
    return any(isinstance(cell, UUID) for cell in cells)


def as_frame(data: object) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    try:
        if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
            labels = [name for name, dtype in data.dtypes.items() if re.search("interval|period", repr(dtype))]
            # Not every supported PyArrow converts UUIDs.
            labels += [name for name, cells in data.head(1000).items() if cells.dtype == object and _has_uuids(cells)]
            return pl.from_pandas(data.astype(dict.fromkeys(labels, "string")) if labels else data)
        if isinstance(data, ArrowStream | dict):
            return pl.DataFrame(data)
    except (TypeError, ValueError, NotImplementedError, pl.exceptions.PolarsError) as error:
        raise ReplayError(f"The frame cannot be read: {error}. Give each column one type and its own name.") from error
    raise ReplayError(
        f"A log cannot be read from {type(data).__name__}. "
        "Give a path, folder or pattern, a Polars or pandas frame, an Arrow table, or a list of those."
    )
