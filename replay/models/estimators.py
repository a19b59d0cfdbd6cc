"""What can be told of a scikit-learn estimator by looking at it, and how a fitted one is asked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
import polars as pl

from replay.arrays import Floats, Matrix
from replay.errors import users_code
from replay.models.logistic import Logistic
from replay.models.trees import Trees

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Fitted: TypeAlias = "BaseEstimator | Trees | Logistic"
ADDITIVE_MODULES = ("sklearn.naive_bayes", "sklearn.discriminant_analysis")


class Fittable(Protocol):
    """Anything that follows scikit-learn's conventions."""

    @property
    def fit(self) -> object: ...


def is_estimator(given: object) -> bool:
    return hasattr(given, "fit") and not isinstance(given, type)


def is_unfitted(given: object) -> bool:
    return is_estimator(given) and classes_of(given) is None and not hasattr(given, "n_features_in_")


def classes_of(model: object) -> np.ndarray | None:
    """None unless it is a fitted classifier."""
    classes = getattr(model, "classes_", None)
    return None if classes is None else np.asarray(classes)


def columns_of(model: object) -> tuple[str, ...]:
    """Those of the frame that it was fitted on; none, if that was an array."""
    return tuple(map(str, getattr(model, "feature_names_in_", ())))


def is_linear(estimator: Fitted) -> bool:
    last = type(_steps(estimator)[-1])
    return last is Logistic or last.__module__.startswith("sklearn.linear_model") or last.__name__.startswith("Linear")


def is_additive(estimator: BaseEstimator) -> bool:
    return is_linear(estimator) or type(_steps(estimator)[-1]).__module__ in ADDITIVE_MODULES


def is_logistic(model: Fitted) -> bool:
    """Its log-odds are a linear function of its inputs."""
    return type(model).__name__ in ("Logistic", "LogisticRegression")


def takes_codes(estimator: Fitted) -> bool:
    """A booster that is given a code for each category, and not a column."""
    if isinstance(estimator, Trees):
        return estimator.kind == "booster"
    return hasattr(estimator, "categorical_features") and hasattr(estimator, "max_bins")


def picks_columns(estimator: BaseEstimator) -> bool:
    """It takes its own columns by name, so it is given the frame."""
    from sklearn.compose import ColumnTransformer

    return isinstance(_steps(estimator)[0], ColumnTransformer)


def _steps(estimator: Fitted) -> list[Fitted]:
    return [inner for _, step in getattr(estimator, "steps", ()) for inner in _steps(step)] or [estimator]


def class_probabilities(model: Fitted, inputs: Matrix | pl.DataFrame) -> Floats:
    """Rows × classes. A classifier that gives no probabilities is sure."""
    with users_code(f"Predicting with {type(model).__name__}"):
        if hasattr(model, "predict_proba"):
            return model.predict_proba(inputs)
        return (model.predict(inputs)[:, None] == classes_of(model)).astype(float)


def log_odds(model: Fitted, inputs: Matrix | pl.DataFrame) -> Floats:
    """Of success, from a model made by `fitted_to_shares`."""
    with users_code(f"Predicting with {type(model).__name__}"):
        if classes_of(model) is None:
            share = model.predict(inputs)
        elif is_logistic(model) or takes_codes(model) or not hasattr(model, "predict_proba"):
            return np.asarray(model.decision_function(inputs))
        else:
            share = model.predict_proba(inputs)[:, 1]
    share = np.clip(np.asarray(share, float), 1e-9, 1 - 1e-9)
    return np.log(share / (1 - share))
