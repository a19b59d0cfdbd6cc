"""A stream of frames written as one table, in the format that the file's name asks for."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import polars as pl

from replay.errors import ReplayError, listed
from replay.files import PathName, written_whole
from replay.logs.cells.ids import FORMULA

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl")


def write_frames(
    frames: Iterable[pl.DataFrame],
    path: PathName,
    inputs: Iterable[PathName] = (),
    metadata: dict[str, str] | None = None,
) -> Path:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ReplayError(f"The name {path} does not say which format to write. End it with one of {listed(SUFFIXES)}.")
    with written_whole(path, inputs) as draft, draft.open("wb") as file:
        if suffix == ".parquet":
            _write_parquet(frames, file, metadata or {})
        elif suffix == ".jsonl":
            for frame in frames:
                frame.write_ndjson(file)
        else:
            write_delimited(frames, file, "\t" if suffix == ".tsv" else ",")
    return Path(path)


def write_delimited(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(frames):
        file.write(_as_text(frame).write_csv(include_header=number == 0, separator=separator).encode())


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run an id such as =1+1. The mark that prevents that is taken off again when ids are read."""
    return frame.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA})", "'$1"))


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes], metadata: dict[str, str]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = frame.to_arrow()
            writer = writer or stack.enter_context(ParquetWriter(file, table.schema, compression="zstd"))
            writer.write_table(table)
        if writer:
            writer.add_key_value_metadata(metadata)
