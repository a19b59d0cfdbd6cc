"""The estimators that have a name, and the two ways in which an unfitted one becomes an expert."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from replay.arrays import Json
from replay.errors import ReplayError, suggestion

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# Where each lives, and settings that suit rare clicks.
ESTIMATORS: dict[str, tuple[str, str, Json]] = {
    "effects": ("replay.models.effects.search", "CrossedEffects", {}),
    "kernel": ("replay.models.kernel", "KernelRidge", {}),
    "forests": ("replay.models.forest", "ForestForEachAction", {}),
    "network": ("replay.models.network", "SmallNetwork", {}),
    "logistic": ("sklearn.linear_model", "LogisticRegression", {"alpha": 10.0, "max_iter": 200}),
    "boosting": (
        "sklearn.ensemble",
        "HistGradientBoostingClassifier",
        {"max_iter": 100, "min_samples_leaf": 100, "l2_regularization": 30.0, "early_stopping": "auto"},
    ),
    "forest": (
        "sklearn.ensemble",
        "RandomForestClassifier",
        {"n_estimators": 50, "min_samples_leaf": 50, "max_features": 0.3, "max_samples": 0.5, "n_jobs": -1},
    ),
    "tree": ("sklearn.tree", "DecisionTreeClassifier", {"max_leaf_nodes": 64, "min_samples_leaf": 100}),
}


def estimator_named(name: str) -> BaseEstimator:
    if name not in ESTIMATORS:
        raise ReplayError(f"There is no model called {name!r}. {suggestion(name, ESTIMATORS)}")
    module, attribute, settings = ESTIMATORS[name]
    return getattr(import_module(module), attribute)(**settings)


@dataclass(frozen=True)
class ActionClassifier:
    """Fit the classifier to predict the action, each row weighted by its outcome over its propensity.

    An unfitted classifier that is not wrapped in this is fitted as a click model, whose best action wins.
    """

    estimator: BaseEstimator
