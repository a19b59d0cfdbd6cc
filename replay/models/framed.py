"""The layout for a pipeline that picks the action, or a feature of it, by name: one model of the frame of pairs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.models.encoding import Encoder, Pairs
from replay.models.estimators import Fitted, log_odds
from replay.models.examples import Layout
from replay.models.fitting import fitted_to_shares
from replay.models.users.feed import Feed, Input, features_of
from replay.models.users.parts import ends_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True, eq=False)
class Framed(Layout):
    model: Fitted
    feed: Feed

    @staticmethod
    def feed_for(estimator: BaseEstimator, encoder: Encoder, sample: Batch) -> Feed | None:
        """The context, and what it names of the action. None if it names nothing of that."""
        picks = [picked for first in ends_of(estimator, 0) for *_, picked in getattr(first, "transformers", ())]
        named = {name for picked in picks for name in np.atleast_1d(picked).tolist() if isinstance(name, str)}
        inputs, action = encoder.inputs, encoder.inputs.action or "action"
        found = [Input(action, "action", action), *features_of(sample, inputs.candidate_features)] if named else []
        if not (wanted := [each for each in found if each.name in named]):
            return None
        hidden = {each.name for each in wanted}
        context = [Input(name, "row", name, kind) for name, kind in inputs.kinds.items() if name not in hidden]
        return Feed([*context, *wanted], table=sample.action_features)

    @classmethod
    def fit(
        cls, estimator: BaseEstimator, feed: Feed, sample: Batch, share: Floats, weight: Floats, seed: int
    ) -> Framed:
        pairs = [
            frame for piece in sample.pieces() for frame in feed.pairs(piece, piece.choices.cells_of(piece.chosen))
        ]
        return cls(fitted_to_shares(estimator, pl.concat(pairs), share, weight, seed), feed)

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        scores = [log_odds(self.model, frame) for frame in self.feed.pairs(contexts)]
        return contexts.choices.laid_out(np.concatenate(scores))
