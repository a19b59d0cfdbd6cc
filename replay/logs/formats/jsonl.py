"""JSON Lines: an object per event. Plain values come as text, since a key's type may change along the file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from replay.errors import ReplayError
from replay.logs.formats import streams
from replay.logs.formats.columns import Columns
from replay.logs.formats.file import LineSource
from replay.logs.formats.source import FAULT, ROW
from replay.logs.formats.streams import Block


class JsonLines(LineSource):
    format = "jsonl"
    untyped = True

    @cached_property
    def nested(self) -> dict[str, pl.DataType]:
        """The keys in the first block, since Polars would look at 100 lines only."""
        data = self._objects(next(streams.blocks(self.path), Block(b"", 1)))[0]
        if not data:
            raise ReplayError(f"{self.name} does not start with JSON Lines: one whole {{...}} object on each line.")
        found = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        return {name: _widened(dtype) for name, dtype in found.items()}

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.name, self.nested)

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return self.columns.schema

    def parse(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        schema = {name: self.nested[name] for name in self.columns.roots(columns)}
        data, lines, faults = self._objects(block)
        frame = self.columns.take(pl.read_ndjson(data, schema=schema) if data else pl.DataFrame(schema=schema), columns)
        frame = frame.with_columns(pl.Series(ROW, lines, pl.Int64))
        return pl.concat([frame, faults], how="diagonal").sort(ROW) if faults.height else frame

    def _objects(self, block: Block) -> tuple[bytes, Any, pl.DataFrame]:
        good, lines, faults = [], [], []
        for line, text in enumerate(block.data.split(b"\n"), block.line):
            if text.strip():
                try:
                    json.loads(text).keys()
                    good.append(text), lines.append(line)
                except (ValueError, AttributeError, RecursionError):
                    faults.append((line, "the line is not one whole JSON object"))
        return b"\n".join(good), lines, pl.DataFrame(faults, {ROW: pl.Int64, FAULT: pl.String}, orient="row")


def _widened(dtype: Any, in_list: bool = False) -> pl.DataType:
    """A type that later lines will fit too. Records in lists are features, so their numbers stay numbers."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _widened(field.dtype, in_list) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_widened(dtype.inner, isinstance(dtype.inner, pl.Struct)))
    return pl.Float64() if in_list and dtype.is_numeric() else pl.String()
