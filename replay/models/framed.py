"""The layout for a pipeline that picks the action, or a feature of it, by name, and so gets the frame of pairs."""

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import index_in
from replay.models.encoding import Encoder, Pairs
from replay.models.estimators import Fitted, is_additive, log_odds
from replay.models.examples import Layout
from replay.models.fitting import fitted_to_shares
from replay.models.layouts import MAX_SEPARATE_MODELS
from replay.models.users.feed import Feed, Input, features_of
from replay.models.users.parts import ends_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True, eq=False)
class Framed(Layout):
    """An additive model could not tell by the context which action is best, so each action gets its own."""

    models: list[Fitted]  # The last is of all the actions.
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
        cls,
        estimator: BaseEstimator,
        feed: Feed,
        encoder: Encoder,
        sample: Batch,
        share: Floats,
        weight: Floats,
        seed: int,
    ) -> Framed:
        logged = (feed.pairs(piece, piece.choices.cells_of(piece.chosen)) for piece in sample.pieces())
        pairs, codes = pl.concat(chain.from_iterable(logged)), index_in(sample.action, encoder.ids)
        is_apart = is_additive(estimator) and len(encoder.ids) <= MAX_SEPARATE_MODELS
        groups = [np.flatnonzero(codes == code) for code in range(len(encoder.ids) * is_apart)]
        groups.append(np.arange(len(codes)))
        return cls([fitted_to_shares(estimator, pairs[rows], share[rows], weight[rows], seed) for rows in groups], feed)

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        choices = contexts.choices
        codes = choices.codes_in(encoder.ids)[choices.offered] if self.models[1:] else np.full(choices.counts.sum(), -1)
        scores = np.empty(len(codes))
        for code in np.unique(codes):
            frames = self.feed.pairs(contexts, cells := np.flatnonzero(codes == code))
            scores[cells] = np.concatenate([log_odds(self.models[code], frame) for frame in frames])
        return choices.laid_out(scores)
