"""A fitted tree, forest or booster as plain arrays, which predict the same under any version of scikit-learn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from replay.arrays import Flags, Floats, Ints, Matrix
from replay.compiling import compiled
from replay.models.columns import dense
from replay.models.logistic import PlainEstimator

CODES = 256  # A split on a category knows those from 0 up to this, and takes any other for missing.
DENSE_CELLS = 1 << 22
BLOCK = 512  # Rows that go through every tree together, so that both stay in the cache.


@dataclass(frozen=True, eq=False)
class Trees(PlainEstimator):
    """The nodes of all its trees, end to end."""

    roots: Ints
    children: Ints  # Nodes × (left, right); -1 at a leaf.
    feature: Ints
    threshold: Floats  # Values up to it go left.
    missing_left: Flags
    split_on: Ints  # For a split on a category, its row of `goes_left`; otherwise -1.
    goes_left: Flags
    value: Floats  # Nodes × outputs. A row's leaves add up to its score.
    start: Floats
    kind: Literal["forest", "booster"]  # A booster's score is a log of odds. It takes categories as codes.
    classes_: np.ndarray | None

    def predict_proba(self, inputs: Matrix) -> Floats:
        return self._scores(inputs) if self.kind == "forest" else super().predict_proba(inputs)

    def _scores(self, inputs: Matrix) -> Floats:
        rows, width = inputs.shape
        scores, step = np.tile(self.start, (rows, 1)), max(DENSE_CELLS // max(width, 1), 1)
        nodes = self.children, self.feature, self.threshold, self.missing_left, self.split_on, self.goes_left
        if self._least_width is None or width < self._least_width:
            raise ValueError("its trees do not fit together, or do not fit these columns")
        for first in range(0, rows, step):
            part = inputs[first : first + step]
            # A forest was grown on 32-bit numbers, and its thresholds lie between those.
            table = np.asarray(dense(part), self._precision)
            _add_leaves(
                scores[first : first + step], np.ascontiguousarray(table, float), self.roots, *nodes, self.value
            )
        return scores / len(self.roots) if self.kind == "forest" else scores

    @property
    def _precision(self) -> type[np.floating]:
        return np.float32 if self.kind == "forest" else np.float64

    @cached_property
    def _least_width(self) -> int | None:
        """None if the arrays do not fit together. They come from a file, and the compiled loop tests no index."""
        count, splits = len(self.children), np.flatnonzero(self.children[:, 0] >= 0)
        per_node = self.feature, self.threshold, self.missing_left, self.split_on, self.value
        children, features = self.children[splits], self.feature[splits]
        is_sound = (
            {len(each) for each in per_node} == {count}
            and (self.children.shape[1], self.goes_left.shape[1], self.value.shape[1]) == (2, CODES, len(self.start))
            and ((self.roots >= 0) & (self.roots < count)).all()
            and ((children > splits[:, None]) & (children < count)).all()
            and (features >= 0).all()
            and (self.split_on < len(self.goes_left)).all()
        )
        return (int(features.max()) + 1 if len(features) else 0) if is_sound else None


@compiled(nogil=True)
def _add_leaves(
    scores: Floats,
    table: Floats,
    roots: Ints,
    children: Ints,
    feature: Ints,
    threshold: Floats,
    missing_left: Flags,
    split_on: Ints,
    goes_left: Flags,
    value: Floats,
) -> None:
    """A block's rows go down a tree side by side, so that none waits for another's memory or a wrong guess."""
    walking, at = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    for first in range(0, len(table), BLOCK):
        rows, totals = table[first : first + BLOCK], scores[first : first + BLOCK]
        for root in roots:
            count = len(rows) if children[root, 0] >= 0 else 0
            for row in range(len(rows)):
                walking[row], at[row] = row, root
            while count:
                left_to_walk = np.uint32(0)
                for place in range(count):
                    row = walking[place]
                    node = at[row]
                    x = rows[row, np.uint32(feature[node])]
                    if split_on[node] < 0 and not np.isnan(x):
                        left = x <= threshold[node]
                    else:
                        is_known = 0 <= x < CODES and x == int(x)
                        left = goes_left[split_on[node], int(x)] if is_known else missing_left[node]
                    at[row], walking[left_to_walk] = children[node, np.uint32(not left)], row
                    left_to_walk = np.uint32(left_to_walk + (children[at[row], 0] >= 0))
                count = int(left_to_walk)
            for row in range(len(rows)):
                for output in range(value.shape[1]):
                    totals[row, output] += value[at[row], output]
