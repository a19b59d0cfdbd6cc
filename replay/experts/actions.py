"""A classifier of the action itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.experts.encoding import Encoder
from replay.experts.fitting import fitted
from replay.experts.layouts import context_inputs
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.logs.values import index_in
from replay.policies.adapters import users_code
from replay.policies.base import Policy

MAX_CLASSES = 1_000


@dataclass(frozen=True, eq=False)
class ActionModel(Policy):
    """As a policy, its likeliest action wins."""

    encoder: Encoder
    model: Any

    @classmethod
    def fit(cls, estimator: Any, encoder: Encoder, sample: Batch, weight: Floats, seed: int = 0) -> ActionModel:
        """Weighted by events, it models the logger; by outcome over propensity, the best action."""
        if len(encoder.ids) > MAX_CLASSES:
            raise ReplayError(
                f"A classifier of the action takes up to {MAX_CLASSES:,} actions, and this log has more."
                " Use a click model, which is shared by all of them."
            )
        rows = np.flatnonzero(weight > 0)
        codes = index_in(sample.action, encoder.ids)
        inputs = context_inputs(estimator, encoder, sample)
        return cls(encoder, fitted(estimator, inputs[rows], codes[rows], weight[rows], seed))

    @property
    def needs(self) -> Needs:
        return self.encoder.needs

    def likelihoods(self, contexts: Contexts) -> Floats:
        """Its predicted probability of each choice; 0 for an action that it never saw."""
        inputs, classes = context_inputs(self.model, self.encoder, contexts), np.asarray(self.model.classes_)
        with users_code(f"Predicting with {type(self.model).__name__}"):
            if hasattr(self.model, "predict_proba"):
                table = self.model.predict_proba(inputs)
            else:
                table = (self.model.predict(inputs)[:, None] == classes).astype(float)
        return contexts.choices.gather(table, self.encoder.ids.gather(classes), absent=0.0)

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.choices.best(self.likelihoods(contexts))
