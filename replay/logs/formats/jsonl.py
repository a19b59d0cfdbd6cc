"""JSON Lines: an object for each event. Plain values come as text, since a key's type may change along the file."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from replay.errors import ReplayError
from replay.logs.cells.spelling import BARE
from replay.logs.formats import streams
from replay.logs.formats.columns import FlatSchema
from replay.logs.formats.source import FAULT, ROW, common_type
from replay.logs.formats.streams import MAX_DEPTH, Block
from replay.logs.formats.text import LineSource

BROKEN = "the line is not one whole JSON object"
TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels"


class JsonLines(LineSource):
    format = "jsonl"
    untyped = True
    types: Mapping[str, pl.DataType] = {}  # Of every column, once the whole file has been read.

    @cached_property
    def keys(self) -> dict[str, pl.DataType]:
        """Those in the first block, until `with_all_keys` has read the rest."""
        first = next(streams.blocks(self.path), Block(b"\n", 1))
        if not (keys := _keys_in(first)):
            faults = _sift(first)[2]
            raise ReplayError(f"{self.locate(faults[0][0])}: {faults[0][1]}." if faults else f"{self.name} is empty.")
        return {name: _widened(dtype) for name, dtype in keys.items()}

    @cached_property
    def columns(self) -> FlatSchema:
        return FlatSchema(self.name, self.keys)

    @cached_property
    def decimals(self) -> Mapping[str, str]:
        """JSON's own numbers have a point, so only quoted ones could have a comma."""
        return (
            {}
            if re.search(rb'"[^"a-zA-Z]*\d,\d[^"]{0,20}"\s*[,}]', streams.head(self.path))
            else dict.fromkeys(self.schema, BARE)
        )

    def stored_type(self, name: str) -> pl.DataType | None:
        dtype = self.types.get(name, pl.Null())
        return (
            None
            if dtype == pl.Null
            else self.schema[name]
            if "Null" in str(dtype) or dtype == pl.List(pl.Struct)
            else dtype
        )

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return self.columns.schema

    def parse(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        if not _too_deep(block.data):
            with suppress(pl.exceptions.PolarsError):
                frame = self._read(block.data, columns)
                if frame.height == streams.count(block.data, b"\n"):
                    return frame.with_row_index(ROW).with_columns(pl.col(ROW).cast(pl.Int64) + block.line)
        objects, lines, faults = _sift(block)
        frame = self._read(objects, columns).with_columns(pl.Series(ROW, lines, pl.Int64))
        faulty = pl.DataFrame(faults, {ROW: pl.Int64, FAULT: pl.String}, orient="row")
        return pl.concat([frame, faulty], how="diagonal").sort(ROW)

    def _read(self, data: bytes, columns: Sequence[str]) -> pl.DataFrame:
        schema = {name: self.keys[name] for name in self.columns.roots(columns)}
        return self.columns.take(pl.read_ndjson(data, schema=schema) if data else pl.DataFrame(schema=schema), columns)


def with_all_keys(files: Sequence[JsonLines]) -> None:
    """Read the files whole, and give each the keys of all: one that a line lacks is empty there."""
    if all(file.types for file in files):
        return
    keys: dict[str, pl.DataType] = {}
    for file in files:
        with streams.reading(file.name):
            keys = reduce(_joined, streams.ahead(_keys_in, streams.blocks(file.path)), keys)
    for file in files:
        file.keys, file.types = (
            {name: _widened(dtype) for name, dtype in keys.items()},
            FlatSchema(file.name, keys).schema,
        )
        file.columns = FlatSchema(file.name, file.keys)
        file.stored = file.columns.schema
        vars(file).pop("decimals", None)


def _joined(known: dict[str, pl.DataType], found: dict[str, pl.DataType]) -> dict[str, pl.DataType]:
    def wider(one: pl.DataType, other: pl.DataType) -> pl.DataType:
        with suppress(ReplayError):
            return common_type("", (one, other), "")
        return one

    return known | {
        name: dtype if known.get(name, dtype) == dtype else wider(known[name], dtype) for name, dtype in found.items()
    }


def _keys_in(block: Block) -> dict[str, pl.DataType]:
    """Of every line. Polars would look at 100, and fail on a key that has two shapes."""
    if not _too_deep(block.data):
        with suppress(pl.exceptions.PolarsError):
            return pl.scan_ndjson(block.data, infer_schema_length=None).collect_schema()
    objects = _sift(block)[0]
    return pl.scan_ndjson(objects, infer_schema_length=None).collect_schema() if objects else {}


def _widened(dtype: pl.DataType | DataTypeClass, in_list: bool = False) -> pl.DataType:
    """A type that later lines will fit too. Records in lists and vectors are features, so they keep their numbers."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _widened(field.dtype, in_list) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_widened(dtype.inner, in_list or dtype.inner.is_nested() or dtype.inner.is_float()))
    return pl.Float64() if in_list and dtype.is_numeric() else pl.String()


def _too_deep(data: bytes) -> bool:
    """Asked before Polars sees the text, as deep enough nesting would overflow its stack."""
    text = np.frombuffer(data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data, np.uint8)
    folded = text | 0x20  # Makes [ and ] into { and }.
    opens = folded == ord("{")
    on_each_line = np.diff(np.searchsorted(np.flatnonzero(opens), np.flatnonzero(text == ord("\n"))), prepend=0)
    if on_each_line.max(initial=0) <= MAX_DEPTH:
        return False
    marks = text[np.flatnonzero(opens | (folded == ord("}")) | (text == ord('"')) | (text == ord("\n")))]
    quoted = np.logical_xor.accumulate(marks == ord('"'))
    depth = np.cumsum((((marks | 0x20) == ord("{")).astype(int) - ((marks | 0x20) == ord("}"))) * ~quoted)
    ends = marks == ord("\n")
    return bool(depth.max() > MAX_DEPTH or depth[ends][:-1].any() or quoted[ends][:-1].any())


def _sift(block: Block) -> tuple[bytes, list[int], list[tuple[int, str]]]:
    """The slow way, for a block with something wrong: its sound objects, their lines, and the other lines' faults."""
    objects, lines, faults = [], [], []
    for line, text in enumerate(block.data.split(b"\n"), block.line):
        if not text.strip():
            continue
        if text.count(b"{") + text.count(b"[") > MAX_DEPTH and _too_deep(text + b"\n"):
            faults.append((line, TOO_DEEP))
        elif (sound := _strict(text)) is None:
            faults.append((line, BROKEN))
        else:
            objects.append(sound)
            lines.append(line)
    return b"\n".join(objects), lines, faults


def _strict(text: bytes) -> bytes | None:
    """The object as strict JSON, or None. Python writes NaN for a missing number, which here becomes null."""
    try:
        value = json.loads(text.decode(), parse_constant=lambda _: None)
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode() if isinstance(value, dict) else None
    except ValueError:
        return None
