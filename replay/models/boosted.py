"""A click model, corrected by boosted trees for what its terms cannot express."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.models.base import Model
from replay.models.layouts import Shared
from replay.models.pairs import PairModel, balanced

FEWEST_ROWS = 2_000
UNSEEN_SHARE = 0.2
LEAST_GAIN = 2.0  # In log-likelihood on the unseen rows. Less is as likely to be chance.
SHORTLIST = 4  # Trees are slow to score and their corrections small, so only the best few actions get them.


@dataclass(frozen=True, eq=False)
class Boosted(Model):
    base: PairModel
    trees: Shared

    @classmethod
    def fit(cls, base: PairModel, sample: Batch, seed: int) -> Model:
        """One Newton step from the base model's log-odds, as a weighted regression.

        The base comes back alone where the trees predict no better on rows that they have not seen.
        """
        from sklearn.ensemble import HistGradientBoostingRegressor

        if base.layout is None or len(sample) < FEWEST_ROWS:
            return base
        share = (sample.reward - base.low) / (base.high - base.low)
        weight, shift = balanced(share, sample.events)
        mean = expit(base.logged_scores(sample, base.encoder)[:, 0] - shift, dtype=float)
        curvature = np.maximum(mean * (1 - mean), 0.01)
        regressor = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_iter=40,
            min_samples_leaf=60,
            l2_regularization=200,
            early_stopping=True,
            n_iter_no_change=4,
            validation_fraction=UNSEEN_SHARE,
        )
        pairs, step = base.encoder.logged_pairs(sample), (share - mean) / curvature
        trees = Shared.fit(regressor, base.encoder, sample, pairs, step, weight * curvature, seed)
        scores = vars(trees.model)["validation_score_"]
        gain = (scores[-1] - scores[0]) * UNSEEN_SHARE * (weight @ curvature)
        return cls(base, trees) if gain > LEAST_GAIN else base

    @property
    def needs(self) -> Needs:
        return self.base.needs

    def scores(self, contexts: Contexts) -> Floats:
        encoder, choices = self.base.encoder, contexts.choices
        scores = np.where(choices.offered, self.base.scores(contexts), -np.inf)
        cut = max(scores.shape[1] - SHORTLIST, 0)
        listed = (scores >= np.partition(scores, cut, axis=1)[:, [cut]]) & choices.offered
        pairs = replace(encoder.pairs(contexts), index=np.where(listed, encoder.pairs(contexts).index, -1))
        return np.where(listed, scores + self.trees.predictions(encoder, contexts, pairs), -np.inf)
