"""A column of any type as small whole numbers, so that rows can be counted by value."""

import numpy as np
import polars as pl

from replay.arrays import Flags, Ints

LIST_ROWS = 2048


def is_ordered(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype.is_temporal()


def levels(values: pl.Series) -> Ints:
    """A number from 0 for each distinct value."""
    step = LIST_ROWS if values.dtype.is_nested() else len(values) + 1  # Hashing copies lists.
    hashes = [values[start : start + step].hash().to_numpy() for start in range(0, len(values) + 1, step)]
    return np.unique(np.concatenate(hashes), return_inverse=True)[1]


def common_levels(values: pl.Series, fewest: int) -> Ints:
    """Values on fewer rows than that share a level."""
    codes = levels(values)
    common = np.bincount(codes) >= fewest
    return (common.cumsum() * common)[codes]


def ranges(values: pl.Series, count: int, marked: Flags | None = None) -> Ints:
    """Ranges that hold equal shares of the rows, cut again for those `marked`. Empty values come first."""
    numbers = np.fmax(values.to_physical().cast(pl.Float64).to_numpy(), -np.inf)
    groups = [numbers] if marked is None else [numbers, numbers[marked]]
    ordered = [np.sort(group[:: len(group) // 4096 + 1]) for group in groups]
    cuts = np.concatenate([each[np.linspace(0, len(each) - 1, count + 1).astype(int)] for each in ordered])
    edges, repeats = np.unique(cuts, return_counts=True)
    # A value that fills a range alone, such as 0 for "no click", is cut off from those just above it.
    return np.searchsorted(np.union1d(edges, np.nextafter(edges[repeats > 2], np.inf)), numbers, side="right")
