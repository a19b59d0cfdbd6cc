"""A copy of the user's estimator, with the defaults changed that would spoil it as a model of rare clicks."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Matrix
from replay.models.users.parts import ends_of, members_of, steps_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

REWEIGHTING = ("class_weight", "scale_pos_weight", "is_unbalance")  # Each takes a model's odds away from the log's.
FOLDS = 3


def prepared(estimator: BaseEstimator, inputs: Matrix | pl.DataFrame, seed: int) -> BaseEstimator:
    from sklearn.base import clone

    model = clone(estimator)
    unset = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unset, seed))
    for part in _parts(model):
        kind, own = type(part).__name__, vars(part)
        if kind.endswith("SearchCV") and part.scoring is None and _gives_probabilities(part):
            part.scoring = "neg_log_loss"  # By accuracy, every model of a rare click is as good as any other.
        elif kind == "VotingClassifier" and _gives_probabilities(part):
            part.voting = "soft"
        elif kind == "OneHotEncoder" and own.get("handle_unknown") == "error":
            part.handle_unknown = "ignore"  # It is fitted on a sample, which may lack a label.
        elif kind == "OrdinalEncoder" and own.get("handle_unknown") == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
        elif kind == "ColumnTransformer" and isinstance(inputs, pl.DataFrame) and part in ends_of(model, 0):
            part.transformers = _with_names(part.transformers, inputs)
    return model


def calibrated(classifier: BaseEstimator) -> BaseEstimator:
    """A copy whose probabilities can be taken at their word."""
    from sklearn.base import clone
    from sklearn.calibration import CalibratedClassifierCV

    # A count of votes is no margin, so there each member is calibrated.
    classifier = clone(classifier)
    for part in _parts(classifier):
        if type(part).__name__ == "BaggingClassifier" and part.estimator is not None:
            part.estimator = calibrated(part.estimator)
        elif type(part).__name__ == "VotingClassifier":
            part.estimators = [(name, each if each == "drop" else calibrated(each)) for name, each in part.estimators]
    settings = classifier.get_params().items()
    is_reweighted = any(name.endswith(REWEIGHTING) and value not in (None, False, 1) for name, value in settings)
    is_calibrated = any(isinstance(part, CalibratedClassifierCV) for part in _parts(classifier))
    if is_calibrated or (_gives_probabilities(classifier) and not is_reweighted):
        return classifier
    return CalibratedClassifierCV(classifier, cv=FOLDS)


def has_folds(estimator: BaseEstimator) -> bool:
    """It cuts its rows into folds, each of which needs every class."""
    return any(hasattr(part, "cv") for part in _parts(estimator))


def _gives_probabilities(estimator: BaseEstimator) -> bool:
    last = steps_of(estimator)[-1]
    if type(last).__name__ in ("CalibratedClassifierCV", "StackingClassifier"):
        return getattr(last, "final_estimator", None) is None or _gives_probabilities(last.final_estimator)
    return all(map(_gives_probabilities, members)) if (members := members_of(last)) else hasattr(last, "predict_proba")


def _parts(estimator: BaseEstimator) -> list[BaseEstimator]:
    inside = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return [estimator, *(each for each in inside if hasattr(each, "get_params") and not isinstance(each, type))]


def _with_names(
    transformers: list[tuple[str, object, object]], frame: pl.DataFrame
) -> list[tuple[str, object, object]]:
    """A selector works only on pandas, in which text may be of three types. It is taken to mean whichever it finds."""
    selectors = {name: picks for name, _, picks in transformers if type(picks).__name__ == "make_column_selector"}
    if not selectors:
        return transformers
    table, texts = frame.clear().to_pandas(), frame.select(pl.col(pl.String)).columns
    tables = [table.astype(dict.fromkeys(texts, kind)) for kind in (object, "category", "string")]
    choices = [{name: picks(each) for name, picks in selectors.items() if callable(picks)} for each in tables]
    fullest = max(choices, key=lambda chosen: (len(set(picked := np.hstack([*chosen.values()]))), -len(picked)))
    return [(name, step, fullest.get(name, picks)) for name, step, picks in transformers]
