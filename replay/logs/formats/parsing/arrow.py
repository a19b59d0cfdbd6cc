"""Flat buffers, as the loops fill them, made into Polars columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from replay.errors import ReplayError
from replay.logs.formats.parsing.scalars import Offsets
from replay.logs.formats.parsing.words import Bytes

MAX_NAME_BYTES = 256 << 20


class ParsedFeatures(NamedTuple):
    """Where a loop writes features: feature f is `names[ends[f]:ends[f + 1]]`, and cell c ends at `cells[c + 1]`."""

    names: Bytes
    ends: Offsets
    values: NDArray[np.float32]
    cells: Offsets


def offsets_of(counts: np.ndarray) -> Offsets:
    return np.concatenate([[0], np.cumsum(counts)], dtype=np.int64)


def strings(text: Bytes, offsets: Offsets) -> pl.Series:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text[: offsets[-1]])]
    return pl.Series(pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers))


def lists(items: pl.Series, offsets: Offsets) -> pl.Series:
    inner = items.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    buffers = [None, pa.py_buffer(offsets)]
    return pl.Series(pa.Array.from_buffers(pa.large_list(inner.type), len(offsets) - 1, buffers, children=[inner]))


def sparse(
    fill: Callable[[ParsedFeatures], bool],
    cells: int,
    size: int,
    tidy: Callable[[pl.Series], pl.Series] = pl.Series.clone,
) -> pl.Series:
    """A SPARSE column from `size` bytes of text. `fill` says whether the names, with their namespaces, had room."""
    most = size // 2 + cells + 1
    for room in (4 * size + 4096, MAX_NAME_BYTES):
        out = ParsedFeatures(
            np.empty(room, np.uint8), np.empty(most + 1, np.int64), np.empty(most, np.float32), np.zeros(cells + 1, int)
        )
        out.ends[0] = 0
        if fill(out):
            count = out.cells[-1]
            names = tidy(strings(out.names, out.ends[: count + 1]))
            return lists(pl.DataFrame({"name": names, "value": out.values[:count].copy()}).to_struct(), out.cells)
    raise ReplayError(
        f"The features of a few events have over {MAX_NAME_BYTES >> 20} MB of names, which is the limit. "
        "Shorten the namespaces."
    )
