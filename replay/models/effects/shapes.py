"""The ways in which one column may bear on the outcome."""

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from replay.arrays import Floats, Ints
from replay.models.columns import Features
from replay.models.effects.kernels import Basis, places

WAVES = (2, 3, 4, 5)
STEPS = 16
MAX_CODES = 20_000
PLAIN = ("line", "cut", "levels", "rare")


@dataclass(frozen=True, eq=False)
class Shape:
    """`line`, `wave`, `cut`, `steps` or `codes` for a number; `levels` or `factor` for a category; or `rare`."""

    kind: str
    column: int = 0
    knots: Floats = field(default_factory=lambda: np.zeros(0))
    order: int = 0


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


def _ranks(knots: Floats, values: Floats) -> Floats:
    """From 0 at the first knot to 1 at the last, and straight between knots."""
    below = places(knots[1:-1], values)
    along = ((values - knots.take(below)) / np.diff(knots).take(below)).clip(0, 1)
    return (below.astype(np.float32) + along) / (len(knots) - 1)


class Bases:
    """The bases that shapes give on some rows. Those of several shapes are multiplied."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self._angles: dict[int, Floats] = {}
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
        values, knots = np.ascontiguousarray(self.features.table[:, shape.column]), shape.knots.astype(np.float32)
        missing = np.isnan(values)
        if shape.kind == "line":
            low, high, centre, spread = knots
            return self.dense(np.where(missing, 0, (np.clip(values, low, high) - centre) / spread))
        if shape.kind == "cut":
            threshold, below, above = knots
            return self.dense((values > threshold) * above + (values <= threshold) * below)
        if shape.kind == "factor":  # A number for each level.
            return self.dense(np.where(missing, 0, knots[np.where(missing, 0, values).astype(int)]))
        if shape.kind == "wave":  # Cosines of the rank are orthogonal, so each can be judged by itself.
            if shape.column not in self._angles:
                self._angles[shape.column] = np.float32(np.pi) * _ranks(knots, values)
            return self.dense(np.where(missing, 0, np.cos(shape.order * self._angles[shape.column]) * 2**0.5))
        codes: np.ndarray
        if shape.kind == "levels":
            width, codes = self.features.levels[shape.column], values
        else:
            width, codes = len(knots) + 1, places(knots, values)
        if shape.kind == "codes":
            missing |= knots[np.minimum(codes, len(knots) - 1).astype(int)] != values
        return Basis(self._starts, np.where(missing, width, codes).astype(np.uint32), self._ones, width + 1)
