"""Fitting a copy of the user's estimator, whatever it does and does not accept."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats, Matrix
from replay.errors import users_code
from replay.models.estimators import Fitted
from replay.models.logistic import Logistic

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def fitted(
    estimator: BaseEstimator, inputs: Matrix | pl.DataFrame, target: np.ndarray, weight: Floats, seed: int
) -> Fitted:
    """A fitted copy. An unset `random_state` takes the seed, and a lone class is predicted outright."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

    if not regresses(estimator) and len(classes := np.unique(target)) < 2:
        return Logistic.constant(classes, np.ones(1))
    with users_code(f"Fitting {type(estimator).__name__}"), warnings.catch_warnings():
        # A rough fit is still an expert, and the replay says how good.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = clone(estimator)
        unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unset, seed))
        if np.allclose(weight, weight[0]):
            return model.fit(inputs, target)
        if keyword := _weight_keyword(model):
            return model.fit(inputs, target, **{keyword: weight / weight.mean()})
        rows = np.random.default_rng(seed).choice(len(target), len(target), p=weight / weight.sum())
        return model.fit(inputs[rows], target[rows])


def regresses(estimator: BaseEstimator) -> bool:
    from sklearn.base import is_regressor

    return is_regressor(estimator)


def _weight_keyword(model: BaseEstimator) -> str | None:
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = _weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def fitted_to_shares(
    estimator: BaseEstimator, inputs: Matrix | pl.DataFrame, share: Floats, weight: Floats, seed: int
) -> Fitted:
    """The same for a target in [0, 1]. A classifier sees a row in between as part success and part failure."""
    if regresses(estimator):
        return fitted(estimator, inputs, share, weight, seed)
    if ((share == 0) | (share == 1)).all():
        return fitted(estimator, inputs, share.astype(int), weight, seed)
    parts = np.concatenate([weight * (1 - share), weight * share])
    kept = np.flatnonzero(parts)
    return fitted(estimator, inputs[kept % len(share)], kept // len(share), parts[kept], seed)
