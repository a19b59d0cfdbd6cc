"""Functions that a policy file stores by name."""

import numpy as np


def pick(contexts):
    return np.where(contexts["x"] > 0, "a", "b")


def score(pairs):
    return pairs["x"] * pairs["price"]
