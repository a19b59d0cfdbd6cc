"""Importance weights for the slots of a page. Each assumption about clicks gives its own, for the one shared formula.

With ρ the ratio of a slot's chances given the slots above, and w that of its marginal chances:

    independent   w (Li et al., 2018)
    cascade       the product of ρ down to the slot (McInerney et al., 2020)
    whole         the product of ρ over the page
    additive      1 + Σ (w - 1) over the page, which is the pseudo-inverse (Swaminathan et al., 2017)
"""

import numpy as np

from replay.arrays import Floats
from replay.pages import Pages

INDEPENDENT, CASCADE, WHOLE, ADDITIVE = PAGE_MODELS = ("independent", "cascade", "whole", "additive")


def pseudo_inverse(pages: Pages, weights: Floats) -> Floats:
    """Where production draws each slot by itself."""
    return 1 + pages.sum(weights - 1)


def pseudo_inverse_of_rankings(pages: Pages, there: Floats, anywhere: Floats, actions: Floats) -> Floats:
    """Where production ranks so many actions evenly at random.

    `there` and `anywhere` are the policy's chances of showing a row's action in the row's slot, and in any slot.
    """
    spare = actions - pages.lengths  # With none to spare, every page shows every action.
    shared = np.where(spare > 0, pages.sum(anywhere - 1) / np.maximum(spare, 1), -1.0)
    return 1 + (actions - 1) * (pages.sum(there) + shared)


def with_neighbours(pages: Pages, weights: Floats) -> Floats:
    """Each slot's weight times that of every other in turn. It corrects for slots that affect each other in pairs."""
    return weights * (pages.sum(weights) - weights)


def in_pairs(pages: Pages, weights: Floats) -> Floats:
    """What the weights of whole pages have beyond the pseudo-inverse's, as far as pairs of slots go."""
    return (pages.sum(weights - 1) ** 2 - pages.sum((weights - 1) ** 2)) / 2
