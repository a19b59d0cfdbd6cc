"""The ways in which one column may bear on the outcome."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from replay.arrays import Floats, Ints
from replay.compiling import compiled, kernel
from replay.models.columns import Features
from replay.models.effects.kernels import BLOCK, Basis, place_among

WAVES = (2, 3, 4, 5)
STEPS = 16
MAX_CODES = 20_000
PLAIN = ("line", "cut", "levels", "rare")
KINDS = ("line", "cut", "levels", "factor", "wave", "steps", "codes")
LINE, CUT, LEVELS, FACTOR, WAVE, STEPPED, _ = range(len(KINDS))
SERIES = tuple(np.float32(2**0.5 * (-1) ** (n // 2) * np.pi**n / math.factorial(n)) for n in range(11, 0, -2))


@dataclass(frozen=True, eq=False)
class Shape:
    """`line`, `wave`, `cut`, `steps` or `codes` for a number; `levels` or `factor` for a category; or `rare`."""

    kind: str
    column: int = 0
    knots: Floats = field(default_factory=lambda: np.zeros(0))
    order: int = 0

    def __post_init__(self) -> None:
        """It may come from a file, and compiled loops test no index."""
        if self.column < 0 or len(self.knots) < {"line": 4, "cut": 3, "wave": 2, "factor": 1}.get(self.kind, 0):
            raise ValueError(f"a {self.kind} lacks its column or its knots")

    def width(self, levels: tuple[int, ...]) -> int:
        """Its number of features. Where it has several, the last is for a value that is missing or not known."""
        if self.kind == "levels":
            return levels[self.column] + 1
        return len(self.knots) + 2 if self.kind in ("steps", "codes") else 1


def shapes_of(features: Features, columns: Iterable[int] | None = None) -> list[Shape]:
    shapes = [Shape("rare")] if features.rare.nnz else []
    for column in range(len(features.levels)) if columns is None else columns:
        levels = features.levels[column]
        values = features.table[:: 1 + len(features) // 50_000, column]
        if levels > 1:
            shapes.append(Shape("levels", column))
        elif levels == 0:
            shapes += number_shapes(values, column)
    return shapes


def number_shapes(values: Floats, column: int) -> list[Shape]:
    ordered = np.sort(values[~np.isnan(values)]).astype(float)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(distinct) < 2:
        return [Shape("steps", column, distinct)] if 0 < len(ordered) < len(values) else []
    # Outliers are pulled in, unless they are all the variation there is.
    low, high = ordered[[len(ordered) // 500, -1 - len(ordered) // 500]]
    kept = np.clip(ordered, low, high) if low < high else ordered
    shapes = [Shape("line", column, np.array([kept[0], kept[-1], kept.mean(), kept.std()]))]
    quantiles = ordered[np.linspace(0, len(ordered) - 1, STEPS + 1).astype(int)]
    knots = np.unique(quantiles)
    if len(distinct) > 2 or len(ordered) < len(values):
        shapes.append(Shape("steps", column, distinct if len(distinct) <= 2 * STEPS else knots[1:-1]))
    shapes += [Shape("wave", column, knots, order) for order in WAVES if len(knots) > 2 * order]
    if 2 * STEPS < len(distinct) <= min(MAX_CODES, len(ordered) // 4) and (distinct == distinct.round()).all():
        shapes.append(Shape("codes", column, distinct))  # Whole numbers may be ids.
    return shapes


@compiled(nogil=True, fastmath={"contract"}, error_model="numpy")
def apply_shape(codes: Ints, values: Floats, kind: int, order: int, width: int, knots: Floats, column: Floats) -> None:
    """Sets each row's feature under a shape, if that has several, or else its size. A missing number has none."""
    zero, one, rows = np.float32(0), np.float32(1), len(column)
    if kind == LINE:
        low, high, centre, spread = knots[0], knots[1], knots[2], knots[3]
        for row in range(rows):
            values[row] = (_within(column[row], low, high) - centre) / spread
    elif kind == CUT:
        for row in range(rows):
            values[row] = knots[2] if column[row] > knots[0] else knots[1]
    elif kind == FACTOR:  # A number for each level.
        for row in range(rows):
            values[row] = knots[np.uint32(_within(column[row], zero, np.float32(len(knots) - 1)))]
    elif kind == WAVE:  # Cosines of the rank are orthogonal, so each can be judged by itself.
        values[:] = 0
        for step in range(len(knots) - 1):
            low, rise = knots[step], one / (knots[step + 1] - knots[step])
            for row in range(rows):
                values[row] += _within((column[row] - low) * rise, zero, one)
        turns = np.float32(order / (len(knots) - 1))
        for row in range(rows):
            values[row] = _wave(turns * values[row])
    elif kind == LEVELS:
        for row in range(rows):
            codes[row] = np.int32(_within(column[row], zero, np.float32(width - 1)))
    else:
        place_among(codes, knots, column)
        for row in range(0 if kind == STEPPED else rows):
            is_known = codes[row] < len(knots) and knots[codes[row]] == column[row]
            codes[row] = codes[row] if is_known else width - 1
    if width == 1:
        for row in range(rows):
            values[row] = zero if np.isnan(column[row]) else values[row]
    else:
        for row in range(rows):
            codes[row] = np.uint32(width - 1) if np.isnan(column[row]) else codes[row]


@kernel
def _within(x: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """`low` for what is not a number."""
    x = x if x > low else low
    return x if x < high else high


@kernel
def _wave(turns: np.float32) -> np.float32:
    """√2 cos(π turns), by Taylor's series. It is exact to 32 bits, and several times as quick as the library's."""
    half = np.float32(0.5)
    x = abs(turns - np.float32(2) * np.floor(half * turns) - np.float32(1)) - half
    total = np.float32(0)
    for coefficient in SERIES:
        total = total * x * x + coefficient
    return total * x


@compiled(nogil=True)
def _applied(kind: int, order: int, width: int, knots: Floats, column: Floats) -> tuple[Ints, Floats]:
    codes, values = np.empty(len(column), np.uint32), np.ones(len(column), np.float32)
    for first in range(0, len(column), 4 * BLOCK):
        rows = slice(first, first + 4 * BLOCK)
        apply_shape(codes[rows], values[rows], kind, order, width, knots, column[rows])
    return codes, values


class Bases:
    """The bases that shapes give on some rows. Those of several shapes are multiplied."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self._factors: dict[Shape, Basis] = {}  # Of products, which share a few columns.

    def of(self, shapes: tuple[Shape, ...]) -> Basis:
        if len(shapes) > 1:
            self._factors |= {shape: self._single(shape) for shape in shapes if shape not in self._factors}
        parts = [self._factors.get(shape) or self._single(shape) for shape in shapes]
        return reduce(self._product, parts) if parts else self.dense(self._ones)

    def dense(self, values: Floats) -> Basis:
        return Basis(None, self._zeros, np.ascontiguousarray(values, np.float32), 1)

    @cached_property
    def _zeros(self) -> Ints:
        return np.zeros(len(self.features), np.uint32)

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(len(self.features), np.float32)

    def _product(self, left: Basis, right: Basis) -> Basis:
        columns = left.columns * np.uint32(right.width) + right.columns
        return Basis(None, columns, left.values * right.values, left.width * right.width)

    def _single(self, shape: Shape) -> Basis:
        if shape.kind == "rare":
            rare = self.features.rare
            columns = np.asarray(rare.indices, np.int32).view(np.uint32)
            return Basis(rare.indptr.astype(np.uint32), columns, rare.data, rare.shape[1])
        column, width = np.ascontiguousarray(self.features.table[:, shape.column]), shape.width(self.features.levels)
        codes, values = _applied(KINDS.index(shape.kind), shape.order, width, shape.knots.astype(np.float32), column)
        return self.dense(values) if width == 1 else Basis(None, codes, self._ones, width)
