"""Fitting a copy of the user's estimator, whatever it does and does not accept."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats, Matrix
from replay.errors import users_code
from replay.models.estimators import Fitted, digestible
from replay.models.logistic import Logistic
from replay.models.preparing import calibrated, has_folds, prepared
from replay.models.users.parts import members_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

FEWEST_TO_FOLD = 10  # Rows of the rarer class.


def fitted(
    estimator: BaseEstimator, inputs: Matrix | pl.DataFrame, target: np.ndarray, weight: Floats, seed: int
) -> Fitted:
    """A fitted copy. An unset `random_state` takes the seed, and a lone class is predicted outright."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning

    if not regresses(estimator):
        classes, places, counts = np.unique(target, return_inverse=True, return_counts=True)
        if len(classes) < 2 or (len(classes) == 2 and counts.min() < FEWEST_TO_FOLD and has_folds(estimator)):
            return Logistic.constant(classes, np.bincount(places, weight) / weight.sum())
    what = f"Fitting {type(estimator).__name__}"
    with users_code(what), warnings.catch_warnings(), config_context(enable_metadata_routing=False):
        # A rough fit is still an expert, and the replay says how good.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model, inputs = prepared(estimator, inputs, seed), digestible(estimator, inputs)
        if np.allclose(weight, weight[0]):
            return model.fit(inputs, target)
        if keyword := _weight_keyword(model):
            return model.fit(inputs, target, **{keyword: weight / weight.mean()})
        rows = np.random.default_rng(seed).choice(len(target), len(target), p=weight / weight.sum())
        rows = np.sort(rows) if has_folds(model) else rows  # Copies of a row then fall in one fold.
        return model.fit(inputs[rows], target[rows])


def unfitted_copy(estimator: BaseEstimator) -> BaseEstimator:
    from sklearn.base import clone

    with users_code(f"Copying {type(estimator).__name__}"):
        return clone(estimator)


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
    # A wrapper may take weights, and pass them to a member that does not.
    takes_them = all(has_fit_parameter(each, "sample_weight") for each in (model, *members_of(model)))
    return "sample_weight" if takes_them else None


def fitted_to_shares(
    estimator: BaseEstimator, inputs: Matrix | pl.DataFrame, share: Floats, weight: Floats, seed: int
) -> Fitted:
    """The same for a target in [0, 1]. A classifier sees a row in between as part success and part failure."""
    if regresses(estimator):
        return fitted(estimator, inputs, share, weight, seed)
    estimator = calibrated(estimator)
    if ((share == 0) | (share == 1)).all():
        return fitted(estimator, inputs, share.astype(int), weight, seed)
    parts = np.concatenate([weight * (1 - share), weight * share])
    kept = np.flatnonzero(parts)
    return fitted(estimator, inputs[kept % len(share)], kept // len(share), parts[kept], seed)
