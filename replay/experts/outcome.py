"""A model of the outcome, which scores every action on offer. As a policy, its best action wins."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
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
        return cls(clone(estimator).fit(pairs, share, weight))

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        return self.model.decision_function(pairs)


@dataclass(frozen=True, eq=False)
class OutcomeModel(Policy):
    encoder: Encoder
    layout: Direct | PerAction | Shared | None  # None where the outcome never varied.
    low: float  # The model predicts a share of the way from the lowest outcome to the highest.
    high: float
    offset: float = 0.0
    hint: OutcomeModel | None = None  # Its scores are one more feature, for an estimator that takes pairs.
    rows: int = 0  # That it learned from, through its hint too where it carries on from that.

    @classmethod
    def fit(
        cls,
        estimator: Any,
        encoder: Encoder,
        sample: Batch,
        seed: int = 0,
        *,
        target: Floats | None = None,
        span: tuple[float, float] | None = None,
        hint: OutcomeModel | None = None,
    ) -> OutcomeModel:
        """Any scikit-learn classifier or regressor, fitted to the sample's reward unless given another target."""
        target = sample.reward if target is None else target
        low, high = span or (float(target.min()), float(target.max()))
        if low == high:
            return cls(encoder, None, low, high)
        share, weight, offset = (target - low) / (high - low), sample.events, 0.0
        takes_pairs = getattr(estimator, "takes_pairs", False)
        if takes_pairs or not is_regressor(estimator):
            weight, offset = balanced(share, weight)
        layout = Direct if takes_pairs else PerAction if PerAction.suits(estimator, encoder) else Shared
        pairs = replace(encoder.logged_pairs(sample), hint=hint.logged_log_odds(sample, encoder) if hint else None)
        fitted = layout.fit(estimator, encoder, sample, pairs, share, weight, seed)
        return cls(encoder, fitted, low, high, offset, hint, len(sample))

    @property
    def needs(self) -> Needs:
        return self.encoder.needs

    def log_odds(self, contexts: Contexts) -> Floats:
        """Rows × choices."""

        def score() -> Floats:
            hint = self.hint.log_odds(contexts) if self.hint else None
            return self._scored(contexts, replace(self.encoder.pairs(contexts), hint=hint))

        return contexts.remembered(self, score)

    def logged_log_odds(self, sample: Batch, fitting: Encoder) -> Floats:
        """Rows × 1, for the logged action alone. To a model from an earlier log, no row of the sample is old."""
        pairs = self.encoder.logged_pairs(sample)
        hint = self.hint.logged_log_odds(sample, fitting) if self.hint else None
        return self._scored(sample, replace(pairs, hint=hint, age=pairs.age if fitting is self.encoder else None))

    def rewards(self, contexts: Contexts) -> Floats:
        """The expected reward of each choice."""
        odds = np.exp(self.log_odds(contexts).clip(max=80))  # Several times as quick as scipy's expit.
        return self.low + np.float64(self.high - self.low) * (odds / (1 + odds))

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.remembered((self, "best"), lambda: contexts.choices.best(self.log_odds(contexts)))

    def _scored(self, contexts: Contexts, pairs: Pairs) -> Floats:
        if self.layout is None:
            return np.zeros(pairs.index.shape, np.float32)
        return self.layout.log_odds(self.encoder, contexts, pairs) + self.offset


def balanced(share: Floats, weight: Floats) -> tuple[Floats, float]:
    """Thinning one of two classes only shifts the log-odds, and undoing that afterwards is less noisy than weighting.

    Returns the weights to fit with, and the shift.
    """
    if not ((share == 0) | (share == 1)).all():
        return weight, 0.0
    failure, success = weight[share == 0].mean(), weight[share == 1].mean()
    return weight / np.where(share == 1, success, failure), float(np.log(success / failure))
