"""A model of the outcome, which scores every action on offer. As a policy, its best action wins."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_regressor

from replay.arrays import Floats
from replay.experts.encoding import Encoder, Pairs
from replay.experts.layouts import PerAction, Shared
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.policies.base import Policy


@dataclass(frozen=True)
class Direct:
    """An estimator that takes `Pairs` as they are."""

    model: Any

    @classmethod
    def fit(
        cls, estimator: Any, encoder: Encoder, sample: Contexts, pairs: Pairs, share: Floats, weight: Floats, seed: int
    ) -> Direct:
        span = max(int(np.ptp(sample.position)), 1)
        aged = replace(pairs, age=(sample.position.max() - sample.position) / span)
        return cls(clone(estimator).fit(aged, share, weight))

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        return self.model.decision_function(pairs)


@dataclass(frozen=True, eq=False)
class OutcomeModel(Policy):
    encoder: Encoder
    layout: Direct | PerAction | Shared | None  # None where the outcome never varied.
    low: float  # The model predicts a share of the way from the lowest outcome to the highest.
    high: float
    offset: float = 0.0
    hint: OutcomeModel | None = None  # Its scores are one more feature.

    @classmethod
    def fit(
        cls,
        estimator: Any,
        encoder: Encoder,
        sample: Batch,
        seed: int = 0,
        *,
        target: Floats | None = None,
        hint: OutcomeModel | None = None,
    ) -> OutcomeModel:
        """Any scikit-learn classifier or regressor, fitted to the sample's reward unless given another target."""
        target = sample.reward if target is None else target
        low, high = float(target.min()), float(target.max())
        if low == high:
            return cls(encoder, None, low, high)
        share, weight, offset = (target - low) / (high - low), sample.events, 0.0
        takes_pairs = getattr(estimator, "takes_pairs", False)
        if ((share == 0) | (share == 1)).all() and (takes_pairs or not is_regressor(estimator)):
            # Thinning one class only shifts the log-odds. Undoing that afterwards is less noisy than weighting.
            failure, success = weight[share == 0].mean(), weight[share == 1].mean()
            weight, offset = weight / np.where(share == 1, success, failure), float(np.log(success / failure))
        layout = Direct if takes_pairs else PerAction if PerAction.suits(estimator, encoder) else Shared
        pairs = replace(encoder.logged_pairs(sample), hint=hint and hint.logged_log_odds(sample))
        return cls(encoder, layout.fit(estimator, encoder, sample, pairs, share, weight, seed), low, high, offset, hint)

    @property
    def needs(self) -> Needs:
        return self.encoder.needs

    def log_odds(self, contexts: Contexts) -> Floats:
        """Rows × choices."""

        def score() -> Floats:
            hint = self.hint and self.hint.log_odds(contexts)
            return self._scored(contexts, replace(self.encoder.pairs(contexts), hint=hint))

        return contexts.remembered(self, score)

    def logged_log_odds(self, batch: Batch) -> Floats:
        """Rows × 1, for the logged action alone."""
        hint = self.hint and self.hint.logged_log_odds(batch)
        return self._scored(batch, replace(self.encoder.logged_pairs(batch), hint=hint))

    def rewards(self, contexts: Contexts) -> Floats:
        """The expected reward of each choice."""
        return self.low + (self.high - self.low) * expit(self.log_odds(contexts), dtype=float)

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.choices.best(self.log_odds(contexts))

    def _scored(self, contexts: Contexts, pairs: Pairs) -> Floats:
        if self.layout is None:
            return np.zeros(pairs.index.shape, np.float32)
        return self.layout.log_odds(self.encoder, contexts, pairs) + self.offset


@dataclass(frozen=True, eq=False)
class Blend(Policy):
    """The best action by a weighted sum of several models' log-odds."""

    models: list[OutcomeModel]
    shares: list[float]

    @property
    def needs(self) -> Needs:
        return Needs.union(model.needs for model in self.models)

    def probabilities(self, contexts: Contexts) -> Floats:
        scores = [share * model.log_odds(contexts) for model, share in zip(self.models, self.shares, strict=True)]
        return contexts.choices.best(np.sum(scores, axis=0))
