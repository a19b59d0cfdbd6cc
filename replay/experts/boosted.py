"""A click model, corrected by boosted trees for what its terms cannot express."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor

from replay.arrays import Floats
from replay.experts.layouts import Shared
from replay.experts.outcome import OutcomeModel, balanced
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.policies.base import Policy

FEWEST_ROWS = 2_000
UNSEEN_SHARE = 0.2
LEAST_GAIN = 2.0  # In log-likelihood on the unseen rows. Less is as likely to be luck.
SHORTLIST = 4  # Trees are slow to score and their corrections small, so only the best few actions get them.


@dataclass(frozen=True, eq=False)
class Boosted(Policy):
    base: OutcomeModel
    trees: Shared | None  # None where they predicted no better on rows that they had not seen.

    @classmethod
    def fit(cls, base: OutcomeModel, sample: Batch, seed: int) -> Boosted:
        """One Newton step from the base model's log-odds, as a weighted regression."""
        if base.layout is None or len(sample) < FEWEST_ROWS:
            return cls(base, None)
        share = (sample.reward - base.low) / (base.high - base.low)
        weight, offset = balanced(share, sample.events)
        mean = expit(base.logged_log_odds(sample, base.encoder)[:, 0] - offset, dtype=float)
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
        scores = trees.model.validation_score_
        gain = (scores[-1] - scores[0]) * UNSEEN_SHARE * (weight @ curvature)
        return cls(base, trees if gain > LEAST_GAIN else None)

    @property
    def needs(self) -> Needs:
        return self.base.needs

    def probabilities(self, contexts: Contexts) -> Floats:
        if self.trees is None:
            return self.base.probabilities(contexts)
        encoder, choices = self.base.encoder, contexts.choices
        scores = np.where(choices.offered, self.base.log_odds(contexts), -np.inf)
        cut = max(scores.shape[1] - SHORTLIST, 0)
        listed = (scores >= np.partition(scores, cut, axis=1)[:, [cut]]) & choices.offered
        pairs = replace(encoder.pairs(contexts), index=np.where(listed, encoder.pairs(contexts).index, -1))
        corrections = self.trees.predictions(encoder, contexts, pairs)
        return choices.best(np.where(listed, scores + corrections, -np.inf))
