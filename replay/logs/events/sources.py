"""Sources that are made of others."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags
from replay.errors import ReplayError
from replay.logs.cells.ids import as_text
from replay.logs.formats.source import FAULT, IGNORED, ROW, Source, Wrapped, common_type
from replay.logs.roles import find_column, spelled_in

MARKS = FAULT, IGNORED


def marked(frame: pl.DataFrame, label: str, rows: Flags | pl.Series, reason: str) -> pl.DataFrame:
    """With that reason in the column FAULT or IGNORED of those rows."""
    if not rows.any():
        return frame
    otherwise = pl.col(label) if label in frame else None
    return frame.with_columns(pl.when(pl.Series(rows)).then(pl.lit(reason)).otherwise(otherwise).alias(label))


def is_event(frame: pl.DataFrame) -> Flags:
    """The rows that have no mark."""
    marks = (frame[label].is_null().to_numpy() for label in MARKS if label in frame)
    return np.logical_and.reduce([np.ones(frame.height, bool), *marks])


def numbered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """With the column ROW, for a step after which rows can no longer be counted to find their place in the file."""
    read = 0
    for frame in frames:
        yield frame if ROW in frame else frame.with_columns(pl.Series(ROW, np.arange(read, read + frame.height) + 1))
        read += frame.height


class Concatenation(Wrapped):
    """Several sources as one, for a step that moves rows from file to file. Each row keeps its file and number."""

    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(sources[0])
        self.sources = sources
        self._row_bits = 63 - len(sources).bit_length()  # The bits of ROW above these say which file.
        self.name += f" and {len(sources) - 1:,} more" * (len(sources) > 1)

    @cached_property
    def schema(self) -> Mapping[str, pl.DataType]:
        """The columns that all have, each in a type that holds them all."""
        shared = [name for name in self.part.schema if all(spelled_in(name, each.schema) for each in self.sources)]
        return {name: self._common_type(name) for name in shared}

    @cached_property
    def decimals(self) -> Mapping[str, str]:
        marks: dict[str, str] = {}
        for source in self.sources:
            for name, mark in source.decimals.items():
                if ("," in marks.setdefault(name, mark)) != ("," in mark):
                    raise ReplayError(f"The files write {name!r} with different decimal marks. Save them all alike.")
        return marks

    def is_text(self, name: str) -> bool:
        return any(each.is_text(find_column(name, each.schema)) for each in self.sources)

    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        for frame in self.marked_frames(columns):
            if frame[FAULT].count():
                row, fault = frame.drop_nulls(FAULT).select(ROW, FAULT).row(0)
                raise ReplayError(f"{self.locate(row)}: {fault.rstrip('.')}. Fix it.")
            yield (frame.filter(frame[IGNORED].is_null()) if frame[IGNORED].count() else frame).drop(MARKS)

    def marked_frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """With the records that are no events, or cannot be read, still among them."""
        for number, source in enumerate(self.sources):
            own = {name: find_column(name, source.schema) for name in columns}
            for frame in numbered(source.frames(list(own.values()))):
                typed = [self._typed(frame[actual], name) for name, actual in own.items()]
                marks = (frame[name] if name in frame else pl.lit(None, pl.String).alias(name) for name in MARKS)
                table = pl.DataFrame([*typed, frame[ROW].cast(pl.Int64) + (number << self._row_bits)])
                yield table.with_columns(marks)

    def locate(self, row: int) -> str:
        number, own = divmod(row, 1 << self._row_bits)
        return self.sources[number].locate(own)

    def _typed(self, values: pl.Series, name: str) -> pl.Series:
        dtype = self.schema[name]
        return (as_text(values) if dtype == pl.String else values.cast(dtype)).alias(name)

    def _common_type(self, name: str) -> pl.DataType:
        held = {each.schema[find_column(name, each.schema)] for each in self.sources}
        if any(dtype in (pl.Object, pl.Categorical, pl.Enum, pl.Int128, pl.UInt128) for dtype in held) or held == {
            pl.Null()
        }:
            return pl.String()
        return common_type(name, held, "Save them all alike.")
