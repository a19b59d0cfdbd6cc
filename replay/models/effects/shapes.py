"""The ways in which one column may bear on the outcome."""

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from replay.arrays import Floats, Ints
from replay.compiling import compiled, kernel
from replay.models.columns import Features
from replay.models.effects.kernels import Basis, Single, place

WAVES = (2, 3, 4, 5)
STEPS = 16
MAX_CODES = 20_000
PLAIN = ("line", "cut", "levels", "rare")
KINDS = ("line", "cut", "levels", "factor", "wave", "steps", "codes")
LINE, CUT, LEVELS, FACTOR, WAVE, STEPPED, _ = range(len(KINDS))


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


def shapes_of(features: Features) -> list[Shape]:
    shapes = [Shape("rare")] if features.rare.nnz else []
    for column, levels in enumerate(features.levels):
        values = features.table[:: 1 + len(features) // 50_000, column]
        if levels > 1:
            shapes.append(Shape("levels", column))
        elif levels == 0:
            shapes += number_shapes(values, column)
    return shapes


def number_shapes(values: Floats, column: int) -> list[Shape]:
    ordered = np.sort(values[~np.isnan(values)]).astype(float)
    distinct = np.unique(ordered)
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


@kernel
def shape_at(kind: int, order: int, width: int, knots: Floats, start: int, stop: int, x: Single) -> tuple[int, Single]:
    """The feature that a value has under a shape, and its size. The shape's knots are those from `start` to `stop`."""
    if np.isnan(x):
        return width - 1, np.float32(width > 1)
    if kind == LINE:
        return 0, (min(max(x, knots[start]), knots[start + 1]) - knots[start + 2]) / knots[start + 3]
    if kind == CUT:
        return 0, knots[start + 2] if x > knots[start] else knots[start + 1]
    if kind == LEVELS:
        return min(max(int(x), 0), width - 1), np.float32(1)
    if kind == FACTOR:  # A number for each level.
        return 0, knots[min(start + max(int(x), 0), stop - 1)]
    if kind == WAVE:  # Cosines of the rank are orthogonal, so each can be judged by itself.
        below = start + place(knots, start + 1, stop - 1, x)
        along = min(max((x - knots[below]) / (knots[below + 1] - knots[below]), np.float32(0)), np.float32(1))
        return 0, _wave(order * (np.float32(below - start) + along) / (stop - start - 1))
    step = place(knots, start, stop, x)
    is_known = kind == STEPPED or (start + step < stop and knots[start + step] == x)
    return step if is_known else width - 1, np.float32(1)


@kernel
def _wave(turns: Single) -> np.float32:
    """√2 cos(π turns), by Taylor's series. It is exact to 32 bits, and several times as quick as the library's."""
    x = np.pi * (abs(turns - 2 * np.floor(turns / 2) - 1) - 0.5)
    s = x * x
    return np.float32(
        2**0.5 * x * (1 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s / 39916800)))))
    )


@compiled(nogil=True, error_model="numpy")
def _applied(kind: int, order: int, width: int, knots: Floats, column: Floats) -> tuple[Ints, Floats]:
    codes, values = np.empty(len(column), np.uint32), np.empty(len(column), np.float32)
    for row in range(len(column)):
        codes[row], values[row] = shape_at(kind, order, width, knots, 0, len(knots), column[row])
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
        return Basis(self._starts, self._zeros, np.ascontiguousarray(values, np.float32), 1)

    @cached_property
    def _starts(self) -> Ints:
        return np.arange(len(self.features) + 1, dtype=np.uint32)

    @cached_property
    def _zeros(self) -> Ints:
        return np.zeros(len(self.features), np.uint32)

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(len(self.features), np.float32)

    def _product(self, left: Basis, right: Basis) -> Basis:
        columns = left.columns * np.uint32(right.width) + right.columns
        return Basis(self._starts, columns, left.values * right.values, left.width * right.width)

    def _single(self, shape: Shape) -> Basis:
        if shape.kind == "rare":
            rare = self.features.rare
            return Basis(rare.indptr.astype(np.uint32), rare.indices.astype(np.uint32), rare.data, rare.shape[1])
        column, width = np.ascontiguousarray(self.features.table[:, shape.column]), shape.width(self.features.levels)
        codes, values = _applied(KINDS.index(shape.kind), shape.order, width, shape.knots.astype(np.float32), column)
        return self.dense(values) if width == 1 else Basis(self._starts, codes, self._ones, width)
