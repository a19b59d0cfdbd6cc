"""Fitting a copy of the user's estimator, whatever it does and does not accept."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from replay.arrays import Floats
from replay.experts.trees import Trees
from replay.policies.adapters import users_code


def last_step(estimator: Any) -> Any:
    return last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def fitted(estimator: Any, inputs: Any, target: np.ndarray, weight: Floats, seed: int) -> Any:
    """A fitted copy. An unset `random_state` takes the seed, and a lone class is predicted outright."""
    if not is_regressor(estimator) and len(np.unique(target)) < 2:
        return DummyClassifier().fit(np.zeros((len(target), 1)), target)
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


def _weight_keyword(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = _weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def fitted_to_shares(estimator: Any, inputs: Any, share: Floats, weight: Floats, seed: int) -> Any:
    """The same for a target in [0, 1]. A classifier sees a row in between as part success and part failure."""
    if is_regressor(estimator):
        return fitted(estimator, inputs, share, weight, seed)
    if ((share == 0) | (share == 1)).all():
        return fitted(estimator, inputs, share.astype(int), weight, seed)
    parts = np.concatenate([weight * (1 - share), weight * share])
    kept = np.flatnonzero(parts)
    return fitted(estimator, inputs[kept % len(share)], kept // len(share), parts[kept], seed)


def log_odds(model: Any, inputs: Any) -> Floats:
    """Of success, from a model made by `fitted_to_shares`."""
    if isinstance(model, DummyClassifier):
        return np.full(inputs.shape[0], 20.0 if model.classes_[0] else -20.0)
    with users_code(f"Predicting with {type(model).__name__}"):
        regresses = model.classes_ is None if isinstance(model, Trees) else is_regressor(model)
        if not regresses and (is_logistic(model) or not hasattr(model, "predict_proba")):
            return np.asarray(model.decision_function(inputs))
        share = model.predict(inputs) if regresses else model.predict_proba(inputs)[:, 1]
    share = np.clip(np.asarray(share, float), 1e-9, 1 - 1e-9)
    return np.log(share / (1 - share))


def is_logistic(model: Any) -> bool:
    if isinstance(model, Trees):
        return model.kind == "booster"
    return type(model).__name__ in ("LogisticRegression", "HistGradientBoostingClassifier")
