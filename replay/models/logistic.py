"""A fitted logistic regression as plain arrays, which predict the same under any version of scikit-learn."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from replay.arrays import Floats, Matrix

SURE_LOG_ODDS = 20.0  # In log-odds.


class PlainEstimator(ABC):
    """It answers to the methods of the estimator that it came from."""

    classes_: np.ndarray | None  # None for a regressor.

    @abstractmethod
    def _scores(self, inputs: Matrix) -> Floats:
        """Rows × outputs. Two classes may share one output, which is the log-odds of the second."""

    def decision_function(self, inputs: Matrix) -> Floats:
        scores = self._scores(inputs)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, inputs: Matrix) -> Floats:
        scores = self._scores(inputs)
        is_shared = self.classes_ is not None and scores.shape[1] < len(self.classes_)
        return expit(np.hstack([-scores, scores])) if is_shared else softmax(scores, axis=1)

    def predict(self, inputs: Matrix) -> np.ndarray:
        if self.classes_ is None:
            return self.decision_function(inputs)
        return self.classes_[self.predict_proba(inputs).argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Logistic(PlainEstimator):
    weights: Floats  # Features × outputs. With no features, it gives every row the same answer.
    start: Floats
    classes_: np.ndarray

    @classmethod
    def constant(cls, classes: np.ndarray, shares: Floats) -> Logistic:
        """A lone class is predicted outright: as a success, unless it is 0."""
        start = (
            np.log(shares.clip(1e-300))
            if len(classes) > 1
            else np.array([SURE_LOG_ODDS if classes[0] else -SURE_LOG_ODDS])
        )
        start = np.diff(start) if len(classes) == 2 else start
        return cls(np.zeros((0, len(start))), start, classes)

    def _scores(self, inputs: Matrix) -> Floats:
        scores = inputs @ self.weights + self.start if len(self.weights) else np.tile(self.start, (inputs.shape[0], 1))
        if np.isnan(scores).any():
            raise ValueError("a logistic regression takes no missing values")
        return scores
