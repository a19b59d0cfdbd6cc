"""Do weights add up to what is due? Importance weights average 1 on any rows picked by what was known beforehand."""

from math import log

import numpy as np

from replay.arrays import Floats

Sizes = Floats | float
FALSE_ALARMS = 1e-3  # The most for each family of tests, however many tests it holds.
ENOUGH_ROWS = 30  # In effect, for a departure to be about normal.
RAMP = 3.0  # Evidence starts to count this far below an alarm's, so that no interval jumps.


def needed(tests: int) -> float:
    """The evidence, as a log of odds, at which one of that many tests raises an alarm."""
    return log(max(tests, 1) / FALSE_ALARMS)


def credit(evidence: Sizes, enough: float) -> Floats:
    """The share of a departure that is taken to be real: none while chance explains it, and all at `enough`."""
    return np.clip(1 + (np.asarray(evidence) - enough) / RAMP, 0.0, 1.0)


def evidence_against(total: Sizes, due: Sizes, dispersion: Sizes, unit: Sizes) -> Floats:
    """The log of the odds against a sum that should come to `due`, by Bernstein's form of Poisson's tail.

    `dispersion` is the sum's variance over its size. Weights that never vary show none, and yet a row of another
    kind could have been missed, so the gap itself counts as so many rows of `unit` events.
    """
    gap = np.asarray(total - due)
    variance = dispersion * (due + gap / 3) + np.abs(gap) * unit
    return gap**2 / np.maximum(2 * variance, 1e-300)


def scatter(total: Floats, square: Floats, due: Floats, rows: Sizes) -> Floats:
    """The sum of squares of so many rows' weights about the mean that is due, which a few rows cannot understate."""
    return (square - due * (2 * total - due) / np.maximum(rows, 1e-300)).clip(0)


def nearest_due(total: Sizes, due: Sizes, rounding: Sizes) -> Floats:
    """Of all that could be due before the probabilities were rounded, what lies nearest to the total."""
    return np.clip(total, due * (1 - np.minimum(rounding, 0.5)), due * (1 + rounding))
