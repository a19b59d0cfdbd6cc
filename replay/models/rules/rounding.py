"""From splits of bins to conditions that are short to read: round numbers, and few labels."""

from math import ceil, log10

import numpy as np

from replay.arrays import Floats, Ints
from replay.models.rules.bins import BINS, MISSING, OTHER
from replay.models.rules.conditions import CEILING, Between, Condition, OneOf
from replay.models.rules.search import Cut, Node, TreeSearch
from replay.models.rules.tree import Branch

SLACK = 0.3  # What a shorter condition may lose, as a share of a rule's price.
DIGITS = 16


def as_branches(search: TreeSearch, node: Node, rows: Ints) -> Branch | None:
    if not node.cut or not len(rows):
        return None
    is_label = search.binned.is_label[node.cut.column]
    condition, is_turned = (_one_of if is_label else _between)(search, node.cut, rows, search.preference(node, rows))
    yes, no = node.sides[::-1] if is_turned else node.sides
    if condition is None:
        return as_branches(search, no, rows)
    holds = condition.holds(search.binned.columns[node.cut.column].gather(rows))
    if holds.all() or not holds.any():
        return as_branches(search, yes if holds.any() else no, rows)
    return Branch(condition, as_branches(search, yes, rows[holds]), as_branches(search, no, rows[~holds]))


def _one_of(search: TreeSearch, cut: Cut, rows: Ints, wanted: Floats) -> tuple[Condition | None, bool]:
    """And whether it lists the side that fails the cut. Rare labels cannot be listed, so they settle which it lists."""
    codes, labels = search.binned.codes[rows, cut.column], search.binned.labels[cut.column] or []
    counts, gain = np.bincount(codes, minlength=BINS), np.bincount(codes, wanted, BINS)
    if counts[OTHER] and abs(gain[OTHER]) > SLACK * search.price:
        is_turned = bool(cut.passes[OTHER])
    else:
        lengths = [
            (np.count_nonzero(counts[side]), side[MISSING] and counts[MISSING], counts[side].sum())
            for side in (cut.passes, ~cut.passes)
        ]
        is_turned = lengths[1] < lengths[0]
    listed = np.flatnonzero((cut.passes != is_turned) & (counts > 0) & (np.arange(BINS) != OTHER))
    worth = gain[listed] * (-1 if is_turned else 1)
    order = np.argsort(worth, kind="stable")
    kept = listed[order][worth[order].clip(0).cumsum() > SLACK * search.price]
    name = search.binned.columns[cut.column].name
    return OneOf(name, tuple(sorted(labels[each] for each in kept))) if len(kept) else None, is_turned


def _between(search: TreeSearch, cut: Cut, rows: Ints, wanted: Floats) -> tuple[Condition | None, bool]:
    """And whether it holds on the side that fails the cut. Missing values are always on the side where it does not."""
    column = search.binned.columns[cut.column]
    numbers, passes = column.to_numpy()[rows], search.passing(cut, rows)
    is_known = numbers < CEILING
    if not is_known.any():
        return None, bool(passes[0])
    if passes[is_known].all() or not passes[is_known].any():
        return Between(column.name), not passes[is_known][0]
    order = np.argsort(numbers[is_known])
    ordered, below = numbers[is_known][order], np.append(0, wanted[is_known][order].cumsum())
    threshold = _shortest(ordered.clip(-CEILING / 4, CEILING / 4), below, SLACK * search.price)
    if cut.passes[MISSING] and not is_known.all():
        return Between(column.name, low=threshold), True
    return Between(column.name, high=threshold), False


def _shortest(ordered: Floats, below: Floats, slack: float) -> float:
    """The threshold with the fewest digits that gains next to as much as any. `below[i]` is the gain of i rows."""
    places = np.flatnonzero(np.diff(ordered)) + 1
    best = places[below[places].argmax()]
    low, high = float(ordered[best - 1]), float(ordered[best])
    size = max(abs(low), abs(high))
    is_short = size < 100 and low.is_integer() and high.is_integer()  # An hour of 9 is not worth rounding to 10.
    first = 0 if is_short else ceil(log10(size)) + 1
    for power in range(first, first - DIGITS, -1):
        for step in 10, 5:
            middle = round((low / 2 + high / 2) / (step * 10.0 ** max(power - 1, -300)))
            near = [float(f"{(middle + offset) * step}e{power - 1}") for offset in (0, 1, -1)]
            fits = [each for each in near if ordered[0] < each <= ordered[-1] and _is_safe(each, ordered)]
            gains = below[ordered.searchsorted(fits)]
            if fits and gains.max() >= below[best] - slack:
                return fits[gains.argmax()]
    return high


def _is_safe(threshold: float, ordered: Floats) -> bool:
    """A cell of 0.3 is above 0.3 in single precision and equal to it as text, so none may lie on such a threshold."""
    low, high = sorted([threshold * (1 - 2e-7), threshold * (1 + 2e-7)])
    return (16 * threshold).is_integer() or ordered.searchsorted(low) == ordered.searchsorted(high, side="right")
