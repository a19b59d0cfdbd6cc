"""Looking inside scikit-learn's pipelines and wrappers, without importing it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

type Picked = str | int | slice | Sequence[str] | Sequence[int] | np.ndarray  # As a ColumnTransformer has it.
ALL = slice(None)
# Where wrappers keep their fitted estimators. The first that a wrapper has counts.
FITTED_INSIDE = ("best_estimator_", "calibrated_classifiers_", "estimators_", "regressor_", "estimator_", "estimator")


def library_of(model: object) -> str:
    return type(model).__module__.partition(".")[0]


def steps_of(model: object) -> list[BaseEstimator]:
    """A pipeline's, with those of pipelines inside it. Anything else is its own one step."""
    given = [step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")]
    return [inner for step in given for inner in steps_of(step)] or [model]


def branches_of(model: BaseEstimator) -> list[tuple[BaseEstimator, Picked]] | None:
    """The fitted parts that it hands its input to, each with its columns. None if it does its own work."""
    if library_of(model) != "sklearn":
        return None
    own = vars(model)
    if "transformers_" in own:
        return [(part, picked) for _, part, picked in model.transformers_ if part != "drop" and np.size(picked)]
    if "transformer_list" in own:
        return [(part, ALL) for _, part in model.transformer_list if part != "drop"]
    if own.get("_preprocessor") is not None:  # A booster's, for its categories.
        return [(model._preprocessor, ALL)]
    inside = next((own[name] for name in FITTED_INSIDE if own.get(name) is not None), None)
    if inside is None or "estimators_features_" in own or isinstance(inside, np.ndarray):
        return None
    return [(part, ALL) for part in (inside if isinstance(inside, list) else [inside])]


def names_among(names: Sequence[str], picked: Picked) -> list[str]:
    if isinstance(picked, slice) and isinstance(picked.start or picked.stop, str):
        return list(names[names.index(picked.start or names[0]) : names.index(picked.stop or names[-1]) + 1])
    if isinstance(picked, slice):
        return list(names[picked])
    listed = np.atleast_1d(picked)
    return list(map(str, listed if listed.dtype.kind in "OU" else np.array(names)[listed]))


def members_of(estimator: BaseEstimator) -> list[BaseEstimator]:
    """What an unfitted wrapper, such as a search or a vote, was given to wrap."""
    own = getattr(estimator, "__dict__", {}) if library_of(estimator) == "sklearn" else {}
    given = [own.get("estimator"), own.get("regressor"), *(each for _, each in own.get("estimators") or ())]
    return [each for each in given if hasattr(each, "fit")]


def ends_of(estimator: BaseEstimator, end: int) -> Iterator[BaseEstimator]:
    """The steps that come first (0) or last (-1), through every wrapper."""
    step = steps_of(estimator)[end]
    members = [] if type(step).__name__.startswith(("RandomForest", "ExtraTrees")) else members_of(step)
    yield from [inner for member in members for inner in ends_of(member, end)] or [step]
