"""How an estimator comes to score every action: as one model of pairs, or as a model for each action."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy import sparse

from replay.arrays import Floats, Ints, Matrix
from replay.logs.batch import Contexts
from replay.models.columns import Features, narrowed
from replay.models.effects.kernels import places
from replay.models.encoding import ContextEncoder, Encoder, Pairs
from replay.models.estimators import Fitted, is_additive, is_linear, is_logistic, log_odds, picks_columns, takes_codes
from replay.models.examples import Layout
from replay.models.fitting import fitted_to_shares
from replay.models.users.records import width_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

MAX_SEPARATE_MODELS = 200
TREE_LEVELS = 250
CROSSED_WIDTH = 1 << 18
PAIR_CELLS = 1 << 22  # Pairs × features in one call to the model.


@dataclass(frozen=True)
class PerAction(Layout):
    """A model of the context for each action. An action that was never shown gets the mean."""

    models: list[Fitted]
    fallback: float
    raw: bool  # The estimator picks its own columns by name, so it is given the frame.

    @staticmethod
    def suits(estimator: BaseEstimator, encoder: Encoder) -> bool:
        """A shared additive model could not tell actions apart by context without crossing every feature."""
        bare = len(encoder.actions.columns) == 1 and len(encoder.ids) <= MAX_SEPARATE_MODELS
        return picks_columns(estimator) or (bare and is_additive(estimator))

    @classmethod
    def fit(
        cls,
        estimator: BaseEstimator,
        encoder: Encoder,
        sample: Contexts,
        pairs: Pairs,
        share: Floats,
        weight: Floats,
        seed: int,
    ) -> PerAction:
        raw = picks_columns(estimator)
        inputs, codes = _inputs(encoder, sample, raw), pairs.actions.table[:, 0]
        groups = (np.flatnonzero(codes == code) for code in range(len(encoder.ids)))
        models = [fitted_to_shares(estimator, inputs[rows], share[rows], weight[rows], seed) for rows in groups]
        mean = np.clip(np.average(share, weights=weight), 1e-9, 1 - 1e-9)
        return cls(models, float(np.log(mean / (1 - mean))), raw)

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        inputs = _inputs(encoder, contexts, self.raw)
        codes = np.append(pairs.codes, -1)

        def on_grid(inputs: Matrix) -> Floats:
            scores = np.full((len(pairs.actions), inputs.shape[0]), self.fallback)
            for column in np.flatnonzero(codes >= 0):
                scores[column] = log_odds(self.models[codes[column]], inputs)
            return scores.T

        if pairs.is_grid and len(contexts) > 1:
            return _by_linearity(on_grid, inputs) if _is_affine(self.models, inputs) else on_grid(inputs)
        scores = np.full(pairs.index.shape[::-1], self.fallback)
        offered = codes[pairs.index]
        for code in np.unique(offered[offered >= 0]):
            rows, columns = np.nonzero(offered == code)
            scores[columns, rows] = log_odds(self.models[code], inputs[rows])
        return scores.T


def _is_affine(models: list[Fitted], inputs: Matrix) -> bool:
    """Whether `_by_linearity` is right for their log-odds, and saves work."""
    is_long = inputs.shape[0] > 4 * inputs.shape[1]
    return is_long and all(map(is_logistic, models))


def _by_linearity(score: Callable[[Matrix], Floats], inputs: Matrix) -> Floats:
    """Score each feature alone, and no feature at all. Every row's scores then follow from one product."""
    units = sparse.eye_array(inputs.shape[1] + 1, inputs.shape[1], format="csr")
    table = score(units if sparse.issparse(inputs) else units.toarray())
    return inputs @ (table[:-1] - table[-1]).astype(np.float32) + table[-1].astype(np.float32)


def context_inputs(estimator: Fitted, encoder: ContextEncoder, contexts: Contexts, raw: bool) -> Matrix | pl.DataFrame:
    """The contexts alone, in a form that the estimator takes."""
    inputs = _inputs(encoder, contexts, raw)
    if takes_codes(estimator) and sparse.issparse(inputs):
        return np.nan_to_num(_coded(encoder.features(contexts)), nan=-1)
    return inputs


def _inputs(encoder: ContextEncoder, contexts: Contexts, raw: bool) -> Matrix | pl.DataFrame:
    return encoder.inputs.frame(contexts) if raw else encoder.matrix(contexts)


@dataclass(frozen=True)
class Shared(Layout):
    """One model of (context, action) pairs, so that actions learn from each other and a new one gets a score."""

    model: Fitted

    @classmethod
    def fit(
        cls,
        estimator: BaseEstimator,
        encoder: Encoder,
        sample: Contexts,
        pairs: Pairs,
        share: Floats,
        weight: Floats,
        seed: int,
    ) -> Shared:
        inputs = _joined(estimator, _sides(estimator, encoder, sample, pairs), slice(None), pairs.index[:, 0])
        if takes_codes(estimator):
            levels = np.array(pairs.contexts.levels + pairs.actions.levels)
            estimator = copy(estimator).set_params(categorical_features=levels > 0)
            inputs[:, np.isnan(inputs).all(axis=0)] = 0  # It cannot bin a column with no values.
            for column in np.flatnonzero(levels == 0):
                inputs[:, column] = _binned(np.ascontiguousarray(inputs[:, column]), estimator.max_bins)
        return cls(fitted_to_shares(estimator, inputs, share, weight, seed))

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        (inputs, actions), predict = _sides(self.model, encoder, contexts, pairs), partial(log_odds, self.model)

        def on_grid(units: Matrix) -> Floats:
            return self._scores((units, actions), pairs.index[: units.shape[0]], predict)

        if pairs.is_grid and len(contexts) > 1 and _is_affine([self.model], inputs):
            return _by_linearity(on_grid, inputs)
        return self._scores((inputs, actions), pairs.index, predict)

    def predictions(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        """A regressor's own answers."""
        return self._scores(_sides(self.model, encoder, contexts, pairs), pairs.index, self.model.predict)

    def _scores(self, sides: tuple[Matrix, Matrix], index: Ints, predict: Callable[[Matrix], Floats]) -> Floats:
        widths = [
            1 + (side.shape[1] if isinstance(side, np.ndarray) else side.nnz // max(side.shape[0], 1)) for side in sides
        ]
        step = max(PAIR_CELLS // (widths[0] * widths[1] if is_linear(self.model) else sum(widths)), 1)
        rows, columns = np.nonzero(index >= 0)
        scores = np.zeros(index.shape)
        for start in range(0, len(rows), step):
            some = rows[start : start + step], columns[start : start + step]
            scores[some] = predict(_joined(self.model, sides, some[0], index[some]))
        return scores


def _sides(estimator: Fitted, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> tuple[Matrix, Matrix]:
    if takes_codes(estimator):
        return _coded(pairs.contexts), _coded(pairs.actions)
    return encoder.matrix(contexts), encoder.actions.matrix(pairs.actions)


def _coded(features: Features) -> Floats:
    rare = (np.array(features.levels) > 0) & (features.table >= TREE_LEVELS)
    return np.ascontiguousarray(np.where(rare, np.nan, features.table), float)


def _binned(values: Floats, bins: int) -> Floats:
    """Each value's nearest quantile. The booster would bin them too, but with weights that takes most of its time."""
    ordered = np.sort(values[~np.isnan(values)][:: 1 + len(values) // 30_000])
    if len(np.unique(ordered)) <= bins:
        return values
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, bins).astype(int)])
    return np.where(np.isnan(values), np.nan, knots[places((knots[1:] + knots[:-1]) / 2, values)])


def _joined(estimator: Fitted, sides: tuple[Matrix, Matrix], rows: Ints | slice, actions: Ints) -> Matrix:
    parts = [sides[0][rows], sides[1][actions]]
    # A wrapped linear model in a file of format 1 was fitted without the crosses.
    if is_linear(estimator) and width_of(estimator) != parts[0].shape[1] + parts[1].shape[1]:
        parts.append(_crossed(*map(sparse.csr_array, parts)))
    if not any(map(sparse.issparse, parts)):
        return np.hstack(parts)
    return narrowed(sparse.hstack(list(map(sparse.csr_array, parts)), format="csr"))


def _crossed(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Each row's every product of a left and a right feature, wrapped to a bounded width."""
    row_of_left = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    repeated = right[row_of_left]
    entry = np.repeat(np.arange(left.nnz), np.diff(repeated.indptr))
    width = min(left.shape[1] * right.shape[1], CROSSED_WIDTH - 5)
    columns = (left.indices[entry].astype(np.int64) * right.shape[1] + repeated.indices) % width
    return sparse.csr_array((left.data[entry] * repeated.data, (row_of_left[entry], columns)), (left.shape[0], width))
