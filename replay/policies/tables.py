"""Policies that look each action up."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import softmax

from replay.arrays import Floats, Ints
from replay.logs.batch import Contexts
from replay.logs.needs import CHOICES, Needs
from replay.models.cells import Cells
from replay.policies.base import Policy

# How a rate grows with the number of actions on offer. Each is 1 for two.
GROWTHS = {"none": lambda n: 1.0, "log": lambda n: np.log2(n), "root": lambda n: np.sqrt(2 * np.log2(n) / n)}


@dataclass(frozen=True, eq=False)
class SoftmaxTable(Policy):
    """In each cell of the contexts, chances in proportion to exp(rate · score). What is not listed scores 0."""

    cells: Cells | None  # None where all contexts are one cell.
    ids: pl.Series
    scores: Floats  # Cells × ids.
    rates: Floats  # For each cell.
    growth: Literal["none", "log", "root"]

    @property
    def needs(self) -> Needs:
        return self.cells.needs | CHOICES if self.cells else CHOICES

    def probabilities(self, contexts: Contexts) -> Floats:
        choices = contexts.choices
        cells, codes = (
            self.cells.numbers(contexts) if self.cells else np.zeros(len(contexts), int),
            choices.codes_in(self.ids),
        )
        if not choices.fixed:
            return softmax(np.where(choices.offered, self._exponents(cells, codes, choices.counts), -np.inf), axis=1)
        distinct, rows = np.unique(cells, return_inverse=True)
        return softmax(self._exponents(distinct, codes[:1], choices.counts[:1]), axis=1)[rows]

    def _exponents(self, cells: Ints, codes: Ints, counts: Ints) -> Floats:
        listed = np.minimum(cells, len(self.rates) - 1)
        rates = self.rates[listed] * (cells == listed) * GROWTHS[self.growth](counts)
        return rates[:, None] * self.scores[listed[:, None], codes] * (codes >= 0)


@dataclass(frozen=True, eq=False)
class Shares(Policy):
    """Plays the actions on offer in proportion to their shares. One that is not listed has a share of 1."""

    ids: pl.Series
    shares: Floats

    def probabilities(self, contexts: Contexts) -> Floats:
        choices = contexts.choices
        return choices.normalised(np.append(self.shares, 1.0)[choices.codes_in(self.ids)] * choices.offered)
