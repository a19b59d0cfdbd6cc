"""The threshold at which a number most changes how the actions fare, as in a rule such as `age > 55`."""

import numpy as np

from replay.arrays import Floats, Ints
from replay.models.effects.fitting import Fit
from replay.models.effects.kernels import Basis, places
from replay.models.effects.shapes import Shape

THRESHOLDS = 511
BUSIEST_ACTIONS = 50
VARIANCE = 0.1  # Of the effects that it looks for.
LEAST_GAIN = 5.0  # In log-likelihood. The best of so many thresholds gains about half of that by chance.


def shown_actions(codes: Ints) -> Basis:
    """From the rows' codes, which run from the commonest action on. All but the busiest count as one."""
    codes = np.where(codes < 0, BUSIEST_ACTIONS, codes.clip(max=BUSIEST_ACTIONS)).astype(np.uint32)
    return Basis(None, codes, np.ones(len(codes), np.float32), int(codes.max()) + 1)


def best_cut(fit: Fit, values: Floats, column: int, shown: Basis) -> Shape | None:
    ordered = np.sort(values[:: 1 + len(values) // 50_000])
    ordered = ordered[~np.isnan(ordered)]
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, THRESHOLDS).astype(int)])[:-1]
    if len(knots) < 2:
        return None
    known = (~np.isnan(values)).astype(np.float32)
    bins = Basis(None, places(knots, np.ascontiguousarray(values)), known, len(knots) + 1)
    slope, curvature = fit.sums(bins, shown, bins.width * shown.width).reshape(2, bins.width, -1).cumsum(axis=1)
    below = curvature[:-1] / curvature[-1].clip(1e-30)
    pull, precision = slope[:-1] - below * slope[-1], curvature[:-1] * (1 - below)
    gain = 0.5 * (pull**2 / (precision + 1 / VARIANCE) - np.log1p(precision * VARIANCE)).sum(axis=1)
    if gain.max() < LEAST_GAIN:
        return None
    threshold = knots[gain.argmax()]
    above = np.mean(ordered > threshold)
    # Standardised, so that a product of two is not also the effect of each.
    return Shape("cut", column, np.array([threshold, -np.sqrt(above / (1 - above)), np.sqrt((1 - above) / above)]))
