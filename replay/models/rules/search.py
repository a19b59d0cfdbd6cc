"""The small tree with the most gain.

A greedy search misses a tree whose first split gains nothing. So each node tries a few splits, keeps the best subtree
for each number of leaves, and in the end has its split chosen again, given the subtrees below it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from replay.arrays import Flags, Floats, Ints
from replay.models.rules.bins import BINS, MISSING, Binned

RIVALS = 3  # A column's labels are put in order by what each of so many actions gains over the node's best.
DEPTH = 5  # A rule with more conditions is hard to read.
ROUNDS = 3


class Cut(NamedTuple):
    column: int
    passes: Flags  # By bin.


@dataclass(frozen=True)
class Node:
    gain: float
    action: int = 0  # A leaf's.
    cut: Cut | None = None
    sides: tuple[Node, ...] = ()  # That which passes, and then the other.

    @property
    def leaves(self) -> int:
        return sum(side.leaves for side in self.sides) or 1

    def cuts(self) -> Iterator[Cut]:
        if self.cut:
            yield self.cut
        for side in self.sides:
            yield from side.cuts()


@dataclass(frozen=True)
class TreeSearch:
    binned: Binned
    gains: Floats  # Rows × actions, times each row's weight.
    weight: Floats
    price: float  # What a further rule must gain.
    tries: tuple[int, ...]  # The splits that are tried at each depth; below those, one.

    def best(self, most: int) -> Node:
        rows, depth = np.arange(len(self.gains)), max(DEPTH, most.bit_length() + 1)
        trees = self._grown(rows, most, depth, self.tries)
        # The split that belongs at the root may show its worth only further down, so those found there are tried too.
        found = list(self._improved(trees[max(trees)], rows).cuts())
        trees_again = self._grown(rows, most, depth, (0, *self.tries[1:]), found[: 2 * self.tries[0]])
        rivals = sorted([*trees.values(), *trees_again.values()], key=self._worth, reverse=True)
        return max((self._improved(tree, rows) for tree in rivals[: self.tries[0]]), key=self._worth)

    def passing(self, cut: Cut, rows: Ints) -> Flags:
        return cut.passes[self.binned.codes[rows, cut.column]]

    def preference(self, node: Node, rows: Ints) -> Floats:
        """What each row gains by passing the node's split."""
        yes, no = (self.gains[rows, self._actions(side, rows)] for side in node.sides)
        return yes - no

    def _worth(self, tree: Node) -> float:
        return tree.gain - self.price * tree.leaves

    def _actions(self, node: Node, rows: Ints) -> Ints | int:
        if not node.cut:
            return node.action
        yes, no = (self._actions(side, rows) for side in node.sides)
        return np.where(self.passing(node.cut, rows), yes, no)

    @cached_property
    def _table(self) -> Floats:
        """The gains, and then the weight and the best gain."""
        return np.column_stack([self.gains, self.weight, self.gains.max(axis=1)])

    def _grown(
        self, rows: Ints, most: int, depth: int, tries: tuple[int, ...], given: list[Cut] | None = None
    ) -> dict[int, Node]:
        """By the number of leaves."""
        table = self._table.take(rows, axis=0)
        totals = np.einsum("ij->j", table)
        trees = {1: _leaf(totals[:-2])}
        if most == 1 or not depth or totals[-1] - trees[1].gain <= self.price:
            return trees
        if given is None:
            is_last = most == 2 or depth == 1
            given = self._promising(self.binned.sums(rows, table), 0 if is_last else tries[0] if tries else 1)
        for cut in given:
            passes = self.passing(cut, rows)
            yes, no = (self._grown(rows[side], most - 1, depth - 1, tries[1:]) for side in (passes, ~passes))
            for size, sides in ((a + b, (yes[a], no[b])) for a in yes for b in no if a + b <= most):
                gain = sides[0].gain + sides[1].gain
                if size not in trees or gain > trees[size].gain:
                    trees[size] = Node(gain, cut=cut, sides=sides)
        return trees

    def _promising(self, sums: Floats, count: int) -> list[Cut]:
        """In turn, those that gain most at once and those that best tell the gains apart. For 0, only the first."""
        columns, orders = self._orders(sums[:-2], sums[-2])
        left = sums[:-1, columns[:, None], orders].cumsum(axis=2)
        right = left[:, :, -1:] - left
        is_split = (left[-1] > 0) & (right[-1] > 1e-9 * left[-1])
        at_once = left[:-1].max(axis=0) + right[:-1].max(axis=0)
        apart = sum(np.square(side[:-1]).sum(axis=0) / side[-1].clip(1e-30) for side in (left, right))
        is_gaining = at_once > left[:-1, 0, -1].max() + self.price
        cuts: dict[tuple[int, bytes], Cut] = {}
        merits = [np.where(is_gaining & is_split, at_once, -np.inf), np.where(is_split, apart, -np.inf)]
        for turn in range(2 * count or 1):
            merit = merits[turn % 2]
            view, last = np.unravel_index(merit.argmax(), merit.shape)
            if merit[view, last] > -np.inf and len(cuts) < max(count, 1):
                cut = _cut(columns[view], orders[view], last)
                merit[columns == cut.column] = -np.inf
                is_seen = sums[-2, cut.column] > 0
                cuts[cut.column, (cut.passes[is_seen] ^ cut.passes[is_seen][0]).tobytes()] = cut
        return list(cuts.values())

    def _orders(self, gains: Floats, weight: Floats) -> tuple[Ints, Ints]:
        """Columns, each with its bins in an order whose every beginning is a split. A column may have several."""
        is_label, natural = self.binned.is_label, np.arange(BINS)
        numbers, labels = np.flatnonzero(~is_label), np.flatnonzero(is_label)
        with_gaps = numbers[weight[numbers, MISSING] > 0]
        over = gains[:, labels] - gains[gains[:, 0].sum(axis=1).argmax(), labels]
        rivals = np.argsort(-(over.clip(0).sum(axis=2) + 1e-9 * np.abs(over).sum(axis=2)), axis=0)[:RIVALS]
        means = over[rivals, np.arange(len(labels))] / weight[labels].clip(1e-30)
        orders = np.tile(natural, (len(numbers), 1)), np.tile(np.roll(natural, 1), (len(with_gaps), 1))
        columns = np.concatenate([numbers, with_gaps, np.tile(labels, len(rivals))])
        return columns, np.vstack([*orders, np.argsort(-means, axis=2).reshape(-1, BINS)])

    def _improved(self, tree: Node, rows: Ints) -> Node:
        for _ in range(ROUNDS):
            tree = self._resplit(tree, rows)
        return tree

    def _resplit(self, node: Node, rows: Ints) -> Node:
        """With each split the best for the subtrees below it, and without those that do not pay."""
        leaf = _leaf(np.einsum("ij->j", self.gains.take(rows, axis=0)))
        if not node.cut or not len(rows):
            return leaf
        wanted = self.preference(node, rows)
        gain, weight = self.binned.sums(rows, np.column_stack([wanted, self.weight[rows]]))
        columns, orders = self._orders(np.stack([0 * gain, gain]), weight)
        left = gain[columns[:, None], orders].cumsum(axis=1)
        merit = np.stack([left, wanted.sum() - left])
        is_turned, view, last = np.unravel_index(merit.argmax(), merit.shape)
        cut = node.cut
        if merit.max() > wanted[self.passing(cut, rows)].sum() + 1e-6 * self.price:
            cut = _cut(columns[view], orders[view], last)
            node = replace(node, sides=node.sides[::-1]) if is_turned else node
        passes = self.passing(cut, rows)
        yes, no = self._resplit(node.sides[0], rows[passes]), self._resplit(node.sides[1], rows[~passes])
        if passes.all() or not passes.any():
            return yes if passes.any() else no
        return max(leaf, Node(yes.gain + no.gain, cut=cut, sides=(yes, no)), key=self._worth)


def _leaf(totals: Floats) -> Node:
    return Node(float(totals.max()), int(totals.argmax()))


def _cut(column: np.integer, order: Ints, last: np.integer) -> Cut:
    passes = np.zeros(BINS, bool)
    passes[order[: last + 1]] = True
    return Cut(int(column), passes)
