"""Low-rank terms: a taste for each user times a trait for each ad, where most pairs of the two are never seen.

One factor at a time, by variational empirical Bayes, as in Wang and Stephens (2021).
"""

import numpy as np

from replay.arrays import Floats, Ints
from replay.models.effects.fitting import Fit
from replay.models.effects.kernels import Basis

ROUNDS, WARM_UP = 40, 15
LEAST_EVIDENCE = 3.0


def next_factor(fit: Fit, users: Basis, ads: Ints, traits: Floats) -> tuple[Floats, Floats] | None:
    """The tastes and traits that best explain what the fit leaves, if the evidence is for them.

    The search starts from `traits`. An ad's code is -1 if it has none.
    """
    user, ad = users.columns[ads >= 0].astype(np.intp), ads[ads >= 0]
    slope, curvature = (each[ads >= 0] / fit.dispersion for each in (fit.slope, fit.curvature))
    squares, variance = traits**2, 0.1
    for number in range(ROUNDS):
        pull, precision = _sums(user, users.width, slope * traits[ad], curvature * squares[ad])
        variance = _likeliest(pull, precision, variance) if number >= WARM_UP else variance
        tastes, taste_squares, divergence = _posterior(pull, precision, variance)
        if number < WARM_UP:  # A power iteration: from a random start, shrinkage would leave nothing to work on.
            tastes *= np.sqrt(variance) / max(tastes.std(), 1e-30)
            taste_squares = tastes**2
        pull, precision = _sums(ad, len(traits), slope * tastes[user], curvature * taste_squares[user])
        traits, squares, more = _posterior(pull, precision, 1.0)
        if number < WARM_UP:
            traits /= max(float(traits.std()), 1e-30)
            squares = traits**2
        elif np.abs(traits).max() < 0.05:
            return None
    evidence = pull @ traits - 0.5 * precision @ squares - divergence - more
    return (tastes, traits) if evidence > LEAST_EVIDENCE else None


def _sums(codes: Ints, width: int, *values: Floats) -> list[Floats]:
    return [np.bincount(codes, each, width).astype(float) for each in values]


def _likeliest(pull: Floats, precision: Floats, variance: float) -> float:
    """The prior's variance, by a few steps of expectation and maximisation."""
    for _ in range(3):
        variance = float(_posterior(pull, precision, variance)[1].mean())
    return variance


def _posterior(pull: Floats, precision: Floats, variance: float) -> tuple[Floats, Floats, float]:
    """The means, the mean squares, and the divergence from the prior."""
    spread = variance / (1 + precision * variance)
    mean = pull * spread
    squares = mean**2 + spread
    return mean, squares, 0.5 * float((squares / variance - 1 - np.log(spread / variance)).sum())
