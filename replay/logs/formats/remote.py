"""Paths such as s3://bucket/logs/, which Polars reaches with the settings in the environment."""

import re
from collections.abc import Iterator

import polars as pl

_LINES_AT_ONCE = 4096


def is_remote(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9]+://", path) is not None


def listing(url: str) -> list[str]:
    """The files under a remote folder or pattern."""
    from polars.io._expand_paths import _expand_paths  # Polars has no public way to list without reading.

    return _expand_paths(f"{url}**/*" if url.endswith("/") else url).collect().to_series().to_list()


def chunks(url: str, size: int) -> Iterator[bytes]:
    """A text file's lines, about `size` bytes at a time. Polars unpacks gzip and zstd."""
    chunk = bytearray()
    for lines in pl.scan_lines(url, glob=False).collect_batches(chunk_size=_LINES_AT_ONCE):
        chunk += lines.to_series().str.join("\n").item().encode() + b"\n"
        while len(chunk) > size:
            end = chunk.index(b"\n", size) + 1
            yield bytes(chunk[:end])
            del chunk[:end]
    if chunk:
        yield bytes(chunk)
