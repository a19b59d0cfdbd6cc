"""A weighted sample of past rounds, of bounded size, for a learner that refits on its past."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import vstack

from replay.arrays import Floats, Ints, Matrix


@dataclass(frozen=True)
class History:
    features: Matrix
    codes: Ints
    column: Ints
    loss: Floats
    probability: Floats  # of the action in `column`
    weight: Floats  # rounds that the row stands for

    def __len__(self) -> int:
        return len(self.loss)

    def __add__(self, later: History) -> History:
        width = max(self.codes.shape[1], later.codes.shape[1])
        joined = {name: _stack(part, vars(later)[name]) for name, part in vars(self).items() if name != "codes"}
        padded = [np.pad(h.codes, [(0, 0), (0, width - h.codes.shape[1])], constant_values=-1) for h in (self, later)]
        return History(codes=np.concatenate(padded), **joined)

    @property
    def gain(self) -> Floats:
        """By how much each outcome beat the median of random play, in standard units: the same however it is coded."""
        gain = np.quantile(self.loss, 0.5, weights=self.weight / self.probability, method="inverted_cdf") - self.loss
        return gain / (np.sqrt(np.average(gain**2, weights=self.weight)) or 1.0)

    def thinned(self, size: int, rng: np.random.Generator) -> History:
        """Fewer rows, favouring the unusual outcomes, with weights that keep every sum unbiased."""
        rows, chance = priority_sample(self.weight * (1 + np.abs(self.gain)), size, rng)
        kept = History(**{name: part[rows] for name, part in vars(self).items()})
        return replace(kept, weight=kept.weight / chance)


def priority_sample(importance: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """At most `size` indices, and the chance to divide each by (Duffield, Lund and Thorup, 2007)."""
    if len(importance) <= size:
        return np.arange(len(importance)), np.ones(len(importance))
    priority = importance / (1 - rng.random(len(importance)))
    threshold = np.partition(priority, -size - 1)[-size - 1]
    rows = np.flatnonzero(priority > threshold)
    return rows, np.minimum(1.0, importance[rows] / threshold)


def _stack(first: Matrix, second: Matrix) -> np.ndarray:
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    return vstack([first, second], format="csr")
