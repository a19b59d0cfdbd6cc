"""Counting the rows of each key in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Ints

CAPACITY = 1 << 18


@dataclass(frozen=True, eq=False)
class Sketch:
    """Every key while they fit, and then those whose hash starts with `level` zero bits, each with all its rows.

    It keeps the count, and the first and last of each column that it was given: `x` and `last x`.
    """

    pieces: tuple[pl.DataFrame, ...]
    level: int = 0

    @classmethod
    def of(cls, hashes: Ints, **columns: np.ndarray) -> Sketch:
        lasts = {f"last {name}": values for name, values in columns.items()}
        return cls((pl.DataFrame({"hash": hashes, "rows": np.ones(len(hashes), np.int64), **columns, **lasts}),))

    def __add__(self, other: Sketch) -> Sketch:
        level = max(self.level, other.level)
        both = Sketch((*self._at(level), *other._at(level)), level)
        return both.settled if sum(map(len, both.pieces)) > 2 * CAPACITY or len(both.pieces) > 256 else both

    @cached_property
    def settled(self) -> Sketch:
        """With one row for each key, and no more than fit."""
        rows = pl.concat(self.pieces)
        firsts = [name for name in rows.columns[2:] if not name.startswith("last ")]
        kept = pl.col("rows").sum(), pl.col(firsts).first(), pl.col("^last .*$").last()
        sketch = Sketch((rows.group_by("hash").agg(kept),), self.level)
        while len(sketch.pieces[0]) > CAPACITY:
            sketch = Sketch(sketch._at(sketch.level + 1), sketch.level + 1)
        return sketch

    @property
    def keys(self) -> pl.DataFrame:
        return self.settled.pieces[0]

    @property
    def rate(self) -> float:
        """The share of all keys that it holds."""
        return 0.5**self.settled.level

    def _at(self, level: int) -> tuple[pl.DataFrame, ...]:
        if level == self.level:
            return self.pieces
        return tuple(piece.filter(piece["hash"].to_numpy() < 1 << 64 - level) for piece in self.pieces)
