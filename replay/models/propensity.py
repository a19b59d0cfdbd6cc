"""Propensities for a log that has none: a calibrated, cross-fitted model of the logger."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from replay.arrays import Floats
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.reader import PropensityModel
from replay.logs.sample import draw_sample
from replay.models.actions import ActionModel
from replay.models.crossfit import Halves, Scoring
from replay.models.encoding import Encoder, Inputs

SAMPLE_ROWS = 100_000
PURPOSE = "--propensity estimate"
NOTE = (
    "Propensities were estimated from the context, not logged. The figures hold only if the context has all that"
    " production looked at, and the model could learn how."
)


def logger_of(log: Log, seed: int, seen_as: Callable[[Batch], Batch] = replace) -> PropensityModel:
    """`seen_as` may put something coarser in place of each row's action."""
    inputs, halves = Inputs.of(log, PURPOSE), Halves(seed, log.cluster_key)
    needs = inputs.needs | halves.needs
    first, second = halves.split(seen_as(draw_sample(log, needs, SAMPLE_ROWS, seed)), PURPOSE)
    one, other = (_Logger.fit(half, inputs, seed) for half in (first, second))
    scorers: list[Scoring] = [one.calibrated(second).propensities, other.calibrated(first).propensities]
    return PropensityModel(
        needs, partial(_logged, halves, scorers, seen_as), "estimated from the context", NOTE, len(first) + len(second)
    )


def _logged(halves: Halves, scorers: list[Scoring], seen_as: Callable[[Batch], Batch], batch: Batch) -> Floats:
    batch = seen_as(batch)
    return batch.at_logged(halves.score(batch, scorers))


@dataclass(frozen=True)
class _Logger:
    """A softmax of several classifiers' log-probabilities. A linear one suits smooth loggers, a forest rules."""

    models: list[ActionModel]
    floor: float  # Less than this the sample cannot tell from 0.
    powers: Floats

    @classmethod
    def fit(cls, sample: Batch, inputs: Inputs, seed: int) -> _Logger:
        encoder = Encoder.fit(sample, inputs)
        leaf = max(int(len(sample) ** 0.5), 5)
        forest = RandomForestClassifier(30, min_samples_leaf=leaf, max_features=0.5, max_samples=0.5)
        models = [
            ActionModel.fit(each, encoder, sample, sample.events, seed) for each in (LogisticRegression(), forest)
        ]
        return cls(models, 0.5 / len(sample), np.full(len(models), 1 / len(models)))

    def calibrated(self, unseen: Batch) -> _Logger:
        """With the powers that best predict rows it was not fitted on. Two numbers are too few to overfit."""
        piece = _spread(unseen)
        logs, weight, rows = self._logs(piece), piece.events / piece.events.sum(), np.arange(len(piece))

        def loss(powers: Floats) -> tuple[float, Floats]:
            chances = _blend(logs, powers, piece)
            slopes = (logs * chances).sum(axis=2) - logs[:, rows, piece.chosen]
            return -weight @ np.log(np.maximum(piece.at_logged(chances), 1e-300)), slopes @ weight

        return replace(self, powers=minimize(loss, self.powers, jac=True, bounds=[(0, 3)] * len(logs)).x)

    def propensities(self, batch: Batch) -> Floats:
        return np.maximum(_blend(self._logs(batch), self.powers, batch), self.floor)

    def _logs(self, batch: Batch) -> Floats:
        return np.log(np.stack([model.scores(batch) for model in self.models]).astype(float) + self.floor)


def _blend(logs: Floats, powers: Floats, batch: Batch) -> Floats:
    return softmax(np.where(batch.choices.offered, np.tensordot(powers, logs, 1), -np.inf), axis=1)


def _spread(sample: Batch) -> Batch:
    """Rows from all along the sample, few enough for rows × choices arrays."""
    return sample.take(np.arange(0, len(sample), sum(1 for _ in sample.pieces())))
