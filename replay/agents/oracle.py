"""A scikit-learn classifier as Monster's oracle: it finds the policy with the best weighted reward."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from replay.arrays import Floats, Ints
from replay.errors import ReplayError
from replay.experts.fitting import fitted
from replay.learners.history import priority_sample
from replay.learners.monster import Oracle
from replay.policies.adapters import users_code

MOST_EXAMPLES = 20_000
FEW_EXAMPLES = 1000  # Many a sound classifier refuses fewer, or a class with one example.


@dataclass(frozen=True)
class BestClass:
    """A fitted classifier of action codes, playing its best class on offer. Ties split evenly."""

    model: Any

    def __call__(self, features: Any, codes: Ints) -> Floats:
        classes = self.model.classes_
        if hasattr(self.model, "predict_proba"):
            scores = self.model.predict_proba(features)
        else:
            scores = (self.model.predict(features)[:, None] == classes).astype(float)
        place = np.minimum(np.searchsorted(classes, codes), len(classes) - 1)
        scores = np.where(classes[place] == codes, np.take_along_axis(scores, place, axis=1), 0.0) - (codes < 0)
        top = scores == scores.max(axis=1, keepdims=True)
        return top / top.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class ClassifierOracle:
    """Each (row, action) is an example of that class, weighted by what it earns over the row's worst action."""

    classifier: Any
    seed: int

    def best(self, features: Any, codes: Ints, rewards: Floats) -> BestClass:
        worst = np.where(codes >= 0, rewards, np.inf).min(axis=1, keepdims=True)
        gains = np.where(codes >= 0, rewards - worst, 0.0)
        rows, columns = np.nonzero(gains > 1e-9 * gains.max() if gains.any() else codes >= 0)
        weights = gains[rows, columns] if gains.any() else np.ones(len(rows))
        rng = np.random.default_rng([self.seed, len(codes)])
        kept, chance = priority_sample(weights, MOST_EXAMPLES, rng)
        rows, weights = rows[kept], weights[kept] / chance
        return BestClass(self._fitted(features[rows], codes[rows, columns[kept]], weights))

    def _fitted(self, features: Any, labels: Ints, weights: Floats) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The number of unique classes")
                model = fitted(self.classifier, features, labels, weights, self.seed)
            with users_code(f"Predicting with {type(model).__name__}"):
                model.predict(features[:1])
        except ReplayError:
            if len(labels) >= FEW_EXAMPLES:
                raise
            return DummyClassifier().fit(features, labels, sample_weight=weights)
        return model


def as_oracle(given: Any, seed: int) -> Oracle:
    if isinstance(given, Oracle):
        return given
    classifier = LogisticRegression(tol=1e-3) if given is None else given
    if isinstance(classifier, type) or not hasattr(classifier, "get_params") or not is_classifier(classifier):
        raise ReplayError(f"oracle must be a scikit-learn classifier, such as LogisticRegression(), not {given!r:.60}.")
    return ClassifierOracle(classifier, seed)
