"""The loops over a term's cells. A cell is a context feature crossed with an action feature.

The crossed matrix is never built: for a row, it would be as wide as the product of the two.
"""

from typing import NamedTuple

import numpy as np

from replay.arrays import Floats, Ints
from replay.compiling import compiled, kernel

SPREAD = 2_654_435_761  # Scatters the cells of a term that has fewer coefficients than cells.


class Basis(NamedTuple):
    """A sparse matrix by rows."""

    starts: Ints
    columns: Ints
    values: Floats
    width: int


type Single = float | np.float32


@kernel
def place(knots: Floats, start: int, stop: int, value: Single) -> int:
    """`np.searchsorted` among those knots, without the branches that make it slow on values in no order."""
    found, span = np.uint32(start), np.uint32(stop - start)
    while span:
        half = np.uint32((span + 1) // 2)
        found = np.uint32(found + half * np.uint32(knots[np.uint32(found + half - 1)] < value))
        span = np.uint32(span - half)
    return int(found) - start


@compiled(nogil=True)
def places(knots: Floats, values: Floats) -> Ints:
    found = np.empty(len(values), np.uint32)
    for row in range(len(values)):
        found[row] = place(knots, 0, len(knots), values[row])
    return found


@compiled(forceinline=True)
def _cell(left: int, right: int, right_width: int, cells: int) -> np.uint64:
    cell = np.uint64(left) * np.uint64(right_width) + np.uint64(right)
    return cell if cell < np.uint64(cells) else cell * np.uint64(SPREAD) % np.uint64(cells)


@compiled(nogil=True, fastmath=True)
def add_effects(scores: Floats, effects: Floats, context: Basis, action: Basis, index: Ints) -> None:
    """Add a term to the score of each row's each choice."""
    for row in range(index.shape[0]):
        for i in range(context.starts[row], context.starts[row + 1]):
            for choice in range(index.shape[1]):
                if index[row, choice] < 0:
                    continue
                entry = np.uint32(index[row, choice])
                for j in range(action.starts[entry], action.starts[entry + 1]):
                    cell = _cell(context.columns[i], action.columns[j], action.width, len(effects))
                    scores[row, choice] += context.values[i] * action.values[j] * effects[cell]


def by_feature(effects: Floats, width: int, action: Basis) -> Floats:
    """A term's effect on each action, for each of that many features of the context."""
    features = np.arange(width + 1, dtype=np.uint32)
    table = np.zeros((width, len(action.starts) - 1), np.float32)
    each_alone = Basis(features, features[:-1], np.ones(width, np.float32), width)
    add_effects(table, effects, each_alone, action, np.indices(table.shape, np.int32)[1])
    return table


@compiled(nogil=True, fastmath=True)
def sum_by_cell(slope: Floats, curvature: Floats, context: Basis, action: Basis, cells: int) -> Floats:
    """The log-likelihood's gradient and the diagonal of its curvature, for rows with one action each."""
    sums = np.zeros((cells, 2))
    for row in range(len(slope)):
        for i in range(context.starts[row], context.starts[row + 1]):
            for j in range(action.starts[row], action.starts[row + 1]):
                cell = _cell(context.columns[i], action.columns[j], action.width, cells)
                value = context.values[i] * action.values[j]
                sums[cell, 0] += value * slope[row]
                sums[cell, 1] += value * value * curvature[row]
    return sums.T
