"""A scikit-learn classifier as Monster's oracle: it finds the policy with the best weighted reward."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from replay.arrays import Floats, Ints, Matrix
from replay.errors import ReplayError
from replay.learners.history import priority_sample
from replay.learners.monster import Oracle
from replay.models.estimators import Fitted, class_probabilities, is_estimator
from replay.models.fitting import fitted
from replay.models.logistic import Logistic

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

MOST_EXAMPLES = 20_000
FEW_EXAMPLES = 1000  # Many a sound classifier refuses fewer, or a class with one example.


@dataclass(frozen=True)
class BestClass:
    """A fitted classifier of action codes, playing its best class on offer. Ties split evenly."""

    model: Fitted

    def __call__(self, features: Matrix, codes: Ints) -> Floats:
        classes, scores = np.asarray(self.model.classes_), class_probabilities(self.model, features)
        place = np.minimum(np.searchsorted(classes, codes), len(classes) - 1)
        scores = np.where(classes[place] == codes, np.take_along_axis(scores, place, axis=1), 0.0) - (codes < 0)
        top = scores == scores.max(axis=1, keepdims=True)
        return top / top.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class ClassifierOracle:
    """Each (row, action) is an example of that class, weighted by what it earns over the row's worst action."""

    classifier: BaseEstimator | None  # None for a logistic regression.
    seed: int

    def best(self, features: Matrix, codes: Ints, rewards: Floats) -> BestClass:
        worst = np.where(codes >= 0, rewards, np.inf).min(axis=1, keepdims=True)
        gains = np.where(codes >= 0, rewards - worst, 0.0)
        rows, columns = np.nonzero(gains > 1e-9 * gains.max() if gains.any() else codes >= 0)
        weights = gains[rows, columns] if gains.any() else np.ones(len(rows))
        rng = np.random.default_rng([self.seed, len(codes)])
        kept, chance = priority_sample(weights, MOST_EXAMPLES, rng)
        rows, weights = rows[kept], weights[kept] / chance
        return BestClass(self._fitted(features[rows], codes[rows, columns[kept]], weights))

    def _fitted(self, features: Matrix, labels: Ints, weights: Floats) -> Fitted:
        from sklearn.linear_model import LogisticRegression

        classifier = LogisticRegression(tol=1e-3) if self.classifier is None else self.classifier
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The number of unique classes")
                model = fitted(classifier, features, labels, weights, self.seed)
            class_probabilities(model, features[:1])
        except ReplayError:
            if len(labels) >= FEW_EXAMPLES:
                raise
            classes, places = np.unique(labels, return_inverse=True)
            return Logistic.constant(classes, np.bincount(places, weights).astype(float))
        return model


def as_oracle(given: object, seed: int) -> Oracle:
    from sklearn.base import is_classifier

    if isinstance(given, Oracle):
        return given
    if given is not None and not (is_estimator(given) and is_classifier(given)):
        raise ReplayError(f"oracle must be a scikit-learn classifier, such as LogisticRegression(), not {given!r:.60}.")
    return ClassifierOracle(given, seed)
