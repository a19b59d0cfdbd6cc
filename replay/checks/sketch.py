"""Counting the rows of each key in bounded memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Ints

CAPACITY = 1 << 18
MOST_PIECES = 256
Piece = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Sketch:
    """Every key while they fit, and then those whose hash starts with `level` zero bits, each with all its rows.

    It keeps the count, and the first and last of each column that it was given: `x` and `last x`.
    """

    pieces: tuple[Piece, ...]
    level: int = 0

    @classmethod
    def of(cls, hashes: Ints, **columns: np.ndarray) -> Sketch:
        lasts = {f"last {name}": values for name, values in columns.items()}
        return cls(({"hash": hashes, "rows": np.ones(len(hashes), np.int64), **columns, **lasts},))

    def __add__(self, other: Sketch) -> Sketch:
        level = max(self.level, other.level)
        both = Sketch((*self._at(level), *other._at(level)), level)
        is_full = sum(len(piece["hash"]) for piece in both.pieces) > 2 * CAPACITY or len(both.pieces) > MOST_PIECES
        return both._settled if is_full else both

    @cached_property
    def keys(self) -> pl.DataFrame:
        """A row for each."""
        return pl.DataFrame(self._settled.pieces[0])

    @property
    def rate(self) -> float:
        """The share of all keys that it holds."""
        return 0.5**self._settled.level

    @cached_property
    def _settled(self) -> Sketch:
        """One piece, with a row for each key, and no more than fit."""
        rows = {name: np.concatenate([piece[name] for piece in self.pieces]) for name in self.pieces[0]}
        ordered = np.sort(rows["hash"])
        if (ordered[1:] == ordered[:-1]).any():
            order = rows["hash"].argsort()
            starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
            first, last = np.minimum.reduceat(order, starts), np.maximum.reduceat(order, starts)
            counts = np.add.reduceat(rows["rows"][order], starts)
            rows = {name: each[last if name.startswith("last ") else first] for name, each in rows.items()}
            rows["rows"] = counts
        sketch = Sketch((rows,), self.level)
        while len(sketch.pieces[0]["hash"]) > CAPACITY:
            sketch = Sketch(sketch._at(sketch.level + 1), sketch.level + 1)
        return sketch

    def _at(self, level: int) -> tuple[Piece, ...]:
        if level == self.level:
            return self.pieces
        kept = (np.flatnonzero(piece["hash"] < 1 << 64 - level) for piece in self.pieces)
        return tuple(
            {name: each[rows] for name, each in piece.items()} for piece, rows in zip(self.pieces, kept, strict=True)
        )
