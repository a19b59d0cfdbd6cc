"""What can be told of a scikit-learn estimator by looking at it, and how a fitted one is asked."""

import math
from typing import TYPE_CHECKING, Protocol

import numpy as np
import polars as pl
from scipy import sparse

from replay.arrays import Floats, Matrix
from replay.errors import ReplayError, users_code
from replay.models.columns import dense
from replay.models.logistic import Logistic, PlainEstimator
from replay.models.trees import Trees
from replay.models.users.parts import ends_of, library_of
from replay.models.users.records import booster_in, names_of, width_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

type Fitted = BaseEstimator | Trees | Logistic
MAX_DENSE_CELLS = 1 << 28
ADDITIVE_MODULES = ("sklearn.naive_bayes", "sklearn.discriminant_analysis")


class Fittable(Protocol):
    """Anything that follows scikit-learn's conventions."""

    @property
    def fit(self) -> object: ...


class Booster(Protocol):
    """LightGBM's or XGBoost's own."""

    @property
    def predict(self) -> object: ...


def is_estimator(given: object) -> bool:
    return hasattr(given, "fit") and not isinstance(given, type)


def is_fitted(given: object) -> bool:
    """A native booster has no `fit`, and a wrapper may have neither classes nor a width."""
    if booster_in(given) is not None or isinstance(given, PlainEstimator):
        return True
    return is_estimator(given) and (classes_of(given) is not None or bool(width_of(given) or names_of(given)))


def is_unfitted(given: object) -> bool:
    return is_estimator(given) and not is_fitted(given)


def classes_of(model: object) -> np.ndarray | None:
    """None unless it is a fitted classifier."""
    classes = getattr(model, "classes_", None)
    return None if classes is None else np.asarray(classes)


def gives_margins(model: object) -> bool:
    """A fitted classifier that has no probabilities."""
    return classes_of(model) is not None and not hasattr(model, "predict_proba")


def is_linear(estimator: Fitted) -> bool:
    """However it is wrapped. Of a vote, one linear member is enough."""
    return any(
        last is Logistic or last.__module__.startswith("sklearn.linear_model") or last.__name__.startswith("Linear")
        for last in map(type, ends_of(estimator, -1))
    )


def is_additive(estimator: BaseEstimator) -> bool:
    return is_linear(estimator) or any(type(last).__module__ in ADDITIVE_MODULES for last in ends_of(estimator, -1))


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

    return any(isinstance(first, ColumnTransformer) for first in ends_of(estimator, 0))


def digestible(model: BaseEstimator, inputs: Matrix | pl.DataFrame) -> Matrix | pl.DataFrame:
    """With the zeros written out, for one of scikit-learn's estimators that takes no sparse matrix."""
    if not sparse.issparse(inputs) or library_of(model) != "sklearn" or model.__sklearn_tags__().input_tags.sparse:
        return inputs
    if math.prod(inputs.shape) > MAX_DENSE_CELLS:
        raise ReplayError(
            f"{type(model).__name__} takes no sparse matrix, and the context has {inputs.shape[1]:,} features. Leave"
            " the columns with the most labels out of --context, or use a linear model or trees."
        )
    return dense(inputs)


def class_probabilities(model: Fitted, inputs: Matrix | pl.DataFrame) -> Floats:
    """Rows × classes. A classifier that gives no probabilities is sure."""
    inputs = digestible(model, inputs)
    with users_code(f"Predicting with {type(model).__name__}"):
        if hasattr(model, "predict_proba"):
            return model.predict_proba(inputs)
        return (model.predict(inputs)[:, None] == classes_of(model)).astype(float)


def log_odds(model: Fitted, inputs: Matrix | pl.DataFrame) -> Floats:
    """Of success, from a model made by `fitted_to_shares`."""
    inputs = digestible(model, inputs)
    with users_code(f"Predicting with {type(model).__name__}"):
        if classes_of(model) is None:
            share = model.predict(inputs)
        elif is_logistic(model) or takes_codes(model) or not hasattr(model, "predict_proba"):
            return np.asarray(model.decision_function(inputs))
        else:
            share = model.predict_proba(inputs)[:, 1]
    share = np.clip(np.asarray(share, float), 1e-9, 1 - 1e-9)
    return np.log(share / (1 - share))
