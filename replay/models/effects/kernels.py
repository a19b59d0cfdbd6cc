"""The loops over a term's cells. A cell is a context feature crossed with an action feature.

The crossed matrix is never built: for a row, it would be as wide as the product of the two.
"""

from typing import NamedTuple

import numpy as np

from replay.arrays import Floats, Ints
from replay.compiling import compiled

SPREAD = 2_654_435_761  # Scatters the cells of a term that has fewer coefficients than cells.


class Basis(NamedTuple):
    """A sparse matrix by rows."""

    starts: Ints
    columns: Ints
    values: Floats
    width: int


@compiled(nogil=True)
def places(knots: Floats, values: Floats) -> Ints:
    """`np.searchsorted`, without the branches that make it slow on values in no order."""
    found = np.zeros(len(values), np.uint32)
    span = np.uint32(len(knots))
    while span:
        half = np.uint32((span + 1) // 2)
        for row in range(len(values)):
            found[row] += half * np.uint32(knots[found[row] + half - np.uint32(1)] < values[row])
        span = np.uint32(span - half)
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


@compiled(nogil=True, fastmath=True)
def add_product(scores: Floats, context: Basis, table: Floats) -> None:
    """Add the product of the context and a table with a row for each of its features."""
    for row in range(scores.shape[0]):
        for i in range(context.starts[row], context.starts[row + 1]):
            value, feature = context.values[i], context.columns[i]
            for choice in range(scores.shape[1]):
                scores[row, choice] += value * table[feature, choice]


def on_grid(scores: Floats, effects: Floats, context: Basis, action: Basis) -> None:
    """`add_effects` where all rows have all actions: each context feature meets the actions once, not once a row."""
    features = np.arange(context.width + 1, dtype=np.uint32)
    each_alone = Basis(features, features[:-1], np.ones(context.width, np.float32), context.width)
    table = np.zeros((context.width, scores.shape[1]), np.float32)
    add_effects(table, effects, each_alone, action, np.indices(table.shape, np.int32)[1])
    add_product(scores, context, table)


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
