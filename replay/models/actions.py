"""A classifier of the action itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import index_in
from replay.logs.needs import Needs
from replay.models.base import Model
from replay.models.encoding import ContextEncoder, Encoder
from replay.models.estimators import Fitted, class_probabilities, picks_columns
from replay.models.fitting import fitted
from replay.models.layouts import context_inputs
from replay.models.users.records import names_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

MAX_CLASSES = 1_000


@dataclass(frozen=True, eq=False)
class ActionModel(Model):
    """Its score is the predicted probability of each action; 0 for one that it never saw."""

    encoder: ContextEncoder
    ids: pl.Series  # The model's classes are places among these.
    model: Fitted

    @classmethod
    def fit(cls, estimator: BaseEstimator, encoder: Encoder, sample: Batch, weight: Floats, seed: int) -> ActionModel:
        """Weighted by events, it models the logger; by outcome over propensity, the best action."""
        if len(encoder.ids) > MAX_CLASSES:
            raise ReplayError(
                f"A classifier of the action takes up to {MAX_CLASSES:,} actions, and this log has more."
                " Use a click model, which is shared by all of them."
            )
        rows, codes = np.flatnonzero(weight > 0), index_in(sample.action, encoder.ids)
        inputs = context_inputs(estimator, encoder, sample, picks_columns(estimator))
        met, classes = np.unique(codes[rows], return_inverse=True)  # XGBoost takes no gaps in its classes.
        return cls(encoder, encoder.ids.gather(met), fitted(estimator, inputs[rows], classes, weight[rows], seed))

    @property
    def needs(self) -> Needs:
        return self.encoder.needs

    def scores(self, contexts: Contexts) -> Floats:
        inputs = context_inputs(self.model, self.encoder, contexts, raw=bool(names_of(self.model)))
        ids = self.ids.gather(np.asarray(self.model.classes_))
        return contexts.choices.gather(class_probabilities(self.model, inputs), ids, absent=0.0)
