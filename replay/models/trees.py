"""A fitted tree, forest or booster as plain arrays, which predict the same under any version of scikit-learn."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from replay.arrays import Flags, Floats, Ints, Json, Matrix
from replay.compiling import compiled
from replay.models.columns import dense
from replay.models.logistic import PlainEstimator

CODES = 256  # A split on a category knows those from 0 up to this, and takes any other for missing.
DENSE_CELLS = 1 << 22
BLOCK = 512  # Rows that go through every tree together, so that both stay in the cache.
NODE = np.dtype([("threshold", "f8"), ("children", "i4", 2), ("feature", "i4"), ("split_on", "i4")], align=True)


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
    outputs: Ints | None = None  # For forests side by side, the output that each tree adds to.

    @classmethod
    def side_by_side(cls, forests: list[Trees]) -> Trees:
        """Forests of one output and no categories as one, with an output for each, which one loop can walk."""
        firsts = np.cumsum([0, *(len(each.children) for each in forests)], dtype=np.int32)
        pairs = list(zip(forests, firsts, strict=False))
        names = ("feature", "threshold", "missing_left", "split_on", "value")
        nodes: Json = {name: np.concatenate([getattr(each, name) for each in forests]) for name in names}
        return replace(
            forests[0],
            roots=np.concatenate([each.roots + first for each, first in pairs]),
            children=np.concatenate([np.where(each.children < 0, -1, each.children + first) for each, first in pairs]),
            start=np.concatenate([each.start for each in forests]),
            outputs=np.repeat(np.arange(len(forests)), [len(each.roots) for each in forests]),
            **nodes,
        )

    def predict_proba(self, inputs: Matrix) -> Floats:
        return self._scores(inputs) if self.kind == "forest" else super().predict_proba(inputs)

    def _scores(self, inputs: Matrix) -> Floats:
        rows, width = inputs.shape
        scores, step = self.start[None].repeat(rows, axis=0), max(DENSE_CELLS // max(width, 1), 1)
        if self._least_width is None or width < self._least_width:
            raise ValueError("its trees do not fit together, or do not fit these columns")
        for first in range(0, rows, step):
            part = inputs[first : first + step]
            # A forest was grown on 32-bit numbers, and its thresholds lie between those.
            table = np.asarray(dense(part), self._precision)
            _add_leaves(
                scores[first : first + step],
                np.ascontiguousarray(table, float),
                self.roots,
                self._outputs,
                self._nodes,
                self.missing_left,
                self.goes_left,
                self.value,
            )
        return scores / len(self.roots) if self.kind == "forest" else scores

    @cached_property
    def _nodes(self) -> np.ndarray:
        """All that a step reads lies together, since a large forest waits mostly for memory."""
        nodes = np.empty(len(self.children), NODE)
        for name in "threshold", "children", "feature", "split_on":
            nodes[name] = getattr(self, name)
        return nodes

    @cached_property
    def _outputs(self) -> Ints:
        return np.zeros(len(self.roots), np.intp) if self.outputs is None else self.outputs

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
            and (self.children.shape[1], self.goes_left.shape[1]) == (2, CODES)
            and self._outputs.max(initial=0) + self.value.shape[1] == len(self.start)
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
    outputs: Ints,
    nodes: np.ndarray,
    missing_left: Flags,
    goes_left: Flags,
    value: Floats,
) -> None:
    """Many walks go down their trees side by side, so that none waits for another's memory or a wrong guess.

    They are a block's rows in one tree or, where rows are few, those rows in several trees.
    """
    size = min(BLOCK, len(table) * len(roots))
    walking, at, row_of = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    for first in range(0, len(table), BLOCK):
        rows, totals = table[first : first + BLOCK], scores[first : first + BLOCK]
        for start in range(0, len(roots), BLOCK // len(rows)):
            trees, count = range(start, min(start + BLOCK // len(rows), len(roots))), 0
            for tree in trees:
                for row in range(len(rows)):
                    walk = (tree - start) * len(rows) + row
                    walking[count], at[walk], row_of[walk] = walk, roots[tree], row
                    count += nodes[roots[tree]]["children"][0] >= 0
            while count:
                left_to_walk = np.uint32(0)
                for place in range(count):
                    own = walking[place]
                    node = nodes[at[own]]
                    x = rows[row_of[own], np.uint32(node["feature"])]
                    if node["split_on"] < 0 and not np.isnan(x):
                        left = x <= node["threshold"]
                    else:
                        is_known = 0 <= x < CODES and x == int(x)
                        left = goes_left[node["split_on"], int(x)] if is_known else missing_left[at[own]]
                    at[own], walking[left_to_walk] = node["children"][np.uint32(not left)], own
                    left_to_walk = np.uint32(left_to_walk + (nodes[at[own]]["children"][0] >= 0))
                count = int(left_to_walk)
            for tree in trees:
                for row in range(len(rows)):
                    leaf = at[(tree - start) * len(rows) + row]
                    for output in range(value.shape[1]):
                        totals[row, outputs[tree] + output] += value[leaf, output]
