"""A model of a bounded number, such as the outcome, for each context beside each action on offer."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import TYPE_CHECKING

import numpy as np

from replay.arrays import Floats, one_thread
from replay.compiling import compiled
from replay.logs.batch import Batch, Contexts
from replay.logs.needs import Needs
from replay.models.base import OutcomeModel
from replay.models.effects.model import Effects
from replay.models.effects.tabulated import Links, linked
from replay.models.encoding import Encoder, Pairs
from replay.models.examples import Examples, Layout, PairEstimator, Stream, Whole
from replay.models.fitting import regresses, unfitted_copy
from replay.models.framed import Framed
from replay.models.layouts import PerAction, Shared

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True, eq=False)
class PairModel(OutcomeModel):
    """It predicts a share of the way from `low` to `high`, and its score is that share's log-odds."""

    encoder: Encoder
    layout: Layout | None  # None where the target never varied.
    low: float
    high: float
    shift: float = 0.0
    base: PairModel | None = None  # Its score is the offset of `Effects`.
    rows: int = 0  # That it learned from, through its base too where it carries on from that.

    @classmethod
    def fit(
        cls,
        estimator: BaseEstimator | PairEstimator,
        encoder: Encoder,
        sample: Batch,
        target: Floats,
        seed: int = 0,
        span: tuple[float, float] | None = None,
        base: PairModel | None = None,
        whole: Whole | None = None,
    ) -> PairModel:
        """From any scikit-learn classifier or regressor. `target` is known for each row's logged action.

        Where that is the reward, our own estimators go on to learn from the `whole` log that the sample is of.
        """
        low, high = span or (float(target.min()), float(target.max()))
        if low == high:
            return cls(encoder, None, low, high)
        share, weight, shift = (target - low) / (high - low), sample.events, 0.0
        if isinstance(estimator, PairEstimator) or not regresses(estimator):
            weight, shift = balanced(share, weight)
        model = cls(encoder, None, low, high, shift, base, len(sample))
        pairs = model._logged_pairs(sample, encoder)
        if not isinstance(estimator, PairEstimator):
            estimator = unfitted_copy(estimator)
            if feed := Framed.feed_for(estimator, encoder, sample):
                return replace(model, layout=Framed.fit(estimator, feed, encoder, sample, share, weight, seed))
            fit = PerAction.fit if PerAction.suits(estimator, encoder) else Shared.fit
            return replace(model, layout=fit(estimator, encoder, sample, pairs, share, weight, seed))
        stream = Stream(whole, encoder.needs, model._examples) if whole else None
        with one_thread():  # Or the order of sums, and so the model, would depend on the number of cores.
            return replace(model, layout=estimator.fit(Examples(encoder, sample, pairs, share, weight), seed, stream))

    @property
    def needs(self) -> Needs:
        return self.encoder.needs

    def scores(self, contexts: Contexts) -> Floats:
        def score() -> Floats:
            if links := self._links:
                return (
                    links[0].scores(contexts) if len(links) == 1 else reduce(iadd, (n.scores(contexts) for n in links))
                )
            offset = self.base.scores(contexts) if self.base else None
            return self._scored(contexts, replace(self.encoder.pairs(contexts), offset=offset))

        return contexts.remembered(self, score)

    def logged_scores(self, sample: Batch, fitting: Encoder) -> Floats:
        """Rows × 1, for the logged action alone. To a model from an earlier log, no row of the sample is old."""
        return self._scored(sample, self._logged_pairs(sample, fitting))

    def expected(self, contexts: Contexts) -> Floats:
        odds = np.minimum(self.scores(contexts), 80, order="C")
        np.exp(odds, out=odds)  # Several times as quick as scipy's expit.
        return _between(odds.ravel(), self.low, self.high).reshape(odds.shape)

    @cached_property
    def _links(self) -> list[Links]:
        """Empty unless it and its bases are all `Effects`, of actions that are known by their ids."""
        chain = []
        model: PairModel | None = self
        while model and model.layout:
            if not isinstance(model.layout, Effects) or model.encoder.inputs.candidate_features:
                return []
            chain.append((model.encoder, model.layout, model.shift))
            model = model.base
        return linked(chain)

    def _logged_pairs(self, rows: Batch, fitting: Encoder) -> Pairs:
        pairs, offset = self.encoder.logged_pairs(rows), self.base.logged_scores(rows, fitting) if self.base else None
        return replace(pairs, offset=offset, age=pairs.age if fitting is self.encoder else None)

    def _examples(self, rows: Batch) -> Examples:
        """Further rows, weighted so that their odds are those of the balanced sample."""
        share = (rows.reward - self.low) / (self.high - self.low)
        weight = rows.events * np.where(share > 0, 1.0, np.exp(self.shift))
        return Examples(self.encoder, rows, self._logged_pairs(rows, self.encoder), share, weight)

    def _scored(self, contexts: Contexts, pairs: Pairs) -> Floats:
        if self.layout is None:
            return np.zeros(pairs.index.shape, np.float32)
        return self.layout.log_odds(self.encoder, contexts, pairs) + self.shift


@compiled(nogil=True, error_model="numpy")
def _between(odds: Floats, low: float, high: float) -> Floats:
    expected = np.empty(len(odds))
    for cell in range(len(odds)):
        expected[cell] = low + (high - low) * (odds[cell] / (1 + odds[cell]))
    return expected


def balanced(share: Floats, weight: Floats) -> tuple[Floats, float]:
    """Thinning one of two classes only shifts the log-odds, and undoing that afterwards is less noisy than weighting.

    Returns the weights to fit with, and the shift.
    """
    if not ((share == 0) | (share == 1)).all():
        return weight, 0.0
    failure, success = weight[share == 0].mean(), weight[share == 1].mean()
    return weight / np.where(share == 1, success, failure), float(np.log(success / failure))
