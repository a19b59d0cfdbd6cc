"""A quick look at each of many numeric columns, so that the search spends its time on those that show something."""

from heapq import nlargest

import numpy as np

from replay.arrays import Floats
from replay.models.columns import Features
from replay.models.effects.fitting import Fit
from replay.models.effects.kernels import Basis, places
from replay.models.effects.shapes import STEPS, WAVES

ALWAYS_BENT = 16  # Columns. With no more than these, nothing is screened.
TELLING = 6.0  # In log-likelihood. A useless column seldom gains that much by chance.
KNOT_ROWS = 2_000
# For each range of a column, a trend and the waves that the search would try.
_CONTRASTS = np.cos(np.pi * np.outer([1, *WAVES], np.linspace(0, 1, STEPS + 1)))


def screened(fit: Fit, contexts: Features, shown: Basis, most: int) -> tuple[set[int], set[int]]:
    """The numeric columns that are worth a line, of which there are at most so many; and those worth curves too."""
    numeric = [column for column, levels in enumerate(contexts.levels) if not levels]
    if len(numeric) <= ALWAYS_BENT:
        return set(numeric), set(numeric)
    gains = {column: _gain(fit, np.ascontiguousarray(contexts.table[:, column]), shown) for column in numeric}
    best = nlargest(most, gains, key=gains.__getitem__)
    return set(best), {column for rank, column in enumerate(best) if rank < ALWAYS_BENT or gains[column] > TELLING}


def _gain(fit: Fit, values: Floats, shown: Basis) -> float:
    """That of the best contrast between the column's ranges, whether for all actions alike or for each its own."""
    ordered = np.sort(values[:: 1 + len(values) // KNOT_ROWS])
    known = max(int(np.count_nonzero(~np.isnan(ordered))), 1)
    ranges = Basis(None, places(ordered[np.arange(STEPS) * known // STEPS], values), shown.values, STEPS + 1)
    slope, curvature = fit.sums(ranges, shown, ranges.width * shown.width).reshape(2, ranges.width, -1)
    totals, moments = curvature.sum(axis=0) + 1e-30, _CONTRASTS @ curvature
    pull = _CONTRASTS @ slope - moments * (slope.sum(axis=0) / totals)
    precision = _CONTRASTS**2 @ curvature - moments**2 / totals
    # With the 1, an action that has hardly a click counts for little.
    alike, each = pull.sum(axis=1) ** 2 / (precision.sum(axis=1) + 1), (pull**2 / (precision + 1)).sum(axis=1)
    freedom = (precision / (precision + 1)).sum(axis=1).clip(1)
    excess = np.maximum(each / freedom, 1)
    return 0.5 * float(max(alike.max() - 1, (freedom * (excess - 1 - np.log(excess))).max()))


def may_be_ids(contexts: Features) -> set[int]:
    """Whole numbers may name things, and then no trend or wave shows what they hold."""
    rows = contexts.table[:: 1 + len(contexts) // KNOT_ROWS]
    return set(np.flatnonzero(~(np.abs(rows - rows.round()) > 0).any(axis=0)).tolist())
