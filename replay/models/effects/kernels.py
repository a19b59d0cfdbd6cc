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

    starts: Ints | None  # None where each row has one entry, for which the loops compile to far less.
    columns: Ints
    values: Floats
    width: int

    @property
    def rows(self) -> int:
        return len(self.values) if self.starts is None else len(self.starts) - 1


FEW_KNOTS = 40
BLOCK = 256  # Rows that are worked on together, so that they stay in the cache.
BANKS = 4


@compiled(nogil=True)
def place_among(found: Ints, knots: Floats, values: Floats) -> None:
    """`np.searchsorted`, in steps that take all the values at once, and so need no branch and wait for nothing."""
    found[:], span = 0, len(knots)
    while span:
        if len(knots) <= FEW_KNOTS:  # Comparing with each, eight values at a time, is quicker.
            half, knot = 1, knots[span - 1]
            for row in range(len(values)):
                found[row] += np.uint32(knot < values[row])
        else:
            half = (span + 1) // 2
            for row in range(len(values)):
                found[row] += np.uint32(half) * np.uint32(knots[np.uint32(found[row] + half - 1)] < values[row])
        span -= half


@compiled(nogil=True)
def places(knots: Floats, values: Floats) -> Ints:
    found = np.empty(len(values), np.uint32)
    for first in range(0, len(values), 8 * BLOCK):
        place_among(found[first : first + 8 * BLOCK], knots, values[first : first + 8 * BLOCK])
    return found


@kernel
def _entries(starts: Ints | None, row: int) -> tuple[np.uint64, np.uint64]:
    """A row's first, and how many it has."""
    if starts is None:
        return np.uint64(row), np.uint64(1)
    return np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])


@compiled(forceinline=True)
def _cell(left: int, right: int, right_width: int, cells: int) -> np.uint64:
    cell = np.uint64(left) * np.uint64(right_width) + np.uint64(right)
    return cell if cell < np.uint64(cells) else cell * np.uint64(SPREAD) % np.uint64(cells)


@compiled(nogil=True, fastmath=True)
def add_effects(scores: Floats, effects: Floats, context: Basis, action: Basis, index: Ints) -> None:
    """Add a term to the score of each row's each choice."""
    for row in range(index.shape[0]):
        left, lefts = _entries(context.starts, row)
        for i in range(lefts):
            feature, value = context.columns[left + i], context.values[left + i]
            for choice in range(index.shape[1]):
                if index[row, choice] < 0:
                    continue
                right, rights = _entries(action.starts, index[row, choice])
                for j in range(rights):
                    cell = _cell(feature, action.columns[right + j], action.width, len(effects))
                    scores[row, choice] += value * action.values[right + j] * effects[cell]


def by_feature(effects: Floats, width: int, action: Basis) -> Floats:
    """A term's effect on each action, for each of that many features of the context."""
    table = np.zeros((width, action.rows), np.float32)
    each_alone = Basis(None, np.arange(width, dtype=np.uint32), np.ones(width, np.float32), width)
    add_effects(table, effects, each_alone, action, np.indices(table.shape, np.int32)[1])
    return table


@compiled(nogil=True, fastmath=True)
def sum_by_cell(slope: Floats, curvature: Floats, context: Basis, action: Basis, cells: int) -> Floats:
    """The log-likelihood's gradient and the diagonal of its curvature, for rows with one action each."""
    banks = BANKS if cells <= BLOCK else 1  # Rows take turns among them, or each would wait for the last one's sum.
    sums = np.zeros((banks * cells, 2))
    for row in range(len(slope)):
        (left, lefts), (right, rights) = _entries(context.starts, row), _entries(action.starts, row)
        bank = np.uint64((row & (banks - 1)) * cells)
        for i in range(lefts):
            for j in range(rights):
                cell = bank + _cell(context.columns[left + i], action.columns[right + j], action.width, cells)
                value = context.values[left + i] * action.values[right + j]
                sums[cell, 0] += value * slope[row]
                sums[cell, 1] += value * value * curvature[row]
    for place in range(cells, len(sums)):
        sums[place % cells, 0] += sums[place, 0]
        sums[place % cells, 1] += sums[place, 1]
    return sums[:cells].T
