"""Kernel ridge regression for each action: contexts that are alike have outcomes that are alike.

Columns are stretched by how much they tell the actions apart, and likeness is measured to a few landmarks
(Nyström's method). One penalty serves all the actions: that with the greatest marginal likelihood.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from replay.arrays import Floats, Ints, Matrix
from replay.errors import ReplayError
from replay.logs.batch import Contexts
from replay.logs.formats.streams import ahead
from replay.models.columns import busiest, dense, picked
from replay.models.encoding import Encoder, Pairs
from replay.models.examples import Examples, Layout, PairEstimator, Stream

MAX_ACTIONS = 200
MAX_COLUMNS = 1_000
FEWEST_LANDMARKS, MOST_LANDMARKS = 64, 1_000
NEIGHBOURS, NEIGHBOUR_ROWS = 5, 8_000
WORK = 1.5e10  # Actions × landmarks³, and rows × landmarks², stay under this.
CELLS = 1 << 18  # Rows × landmarks at a time.
SHARPNESS = 1.5  # Two typical rows have a likeness of 1 / (1 + this).
LEAST_RELEVANCE = 0.03  # Of the mean.
PENALTIES = np.geomspace(0.03, 1e5, 50)[:, None]


@dataclass(frozen=True, eq=False)
class Landmarks(Layout):
    columns: Ints
    stretch: Floats
    landmarks: Floats  # Stretched.
    weights: Floats  # Landmarks × actions. The last column is for an action that was never shown.
    start: Floats

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        return pairs.log_odds(self.likeness_times(encoder.columns(contexts, self.columns), self.weights) + self.start)

    def likeness_times(self, matrix: Matrix, table: Floats) -> Floats:
        """The product of rows × landmarks and a table, without ever holding much of the first."""
        step, parts = max(CELLS // len(self.landmarks), 1), []
        for first in range(0, max(matrix.shape[0], 1), step):
            squares = _distances(dense(matrix[first : first + step]) * self.stretch, self._targets)
            parts.append(np.reciprocal(squares, out=squares) @ table)
        return np.vstack(parts) if len(parts) > 1 else parts[0]

    @cached_property
    def _targets(self) -> tuple[Floats, Floats]:
        return _as_targets(self.landmarks, plus=1)


@dataclass(frozen=True)
class KernelRidge(PairEstimator):
    def fit(self, sample: Examples, seed: int, stream: Stream | None = None) -> Landmarks:
        matrix, actions = sample.encoder.own_matrix(sample.rows), len(sample.encoder.ids)
        if actions > MAX_ACTIONS:
            raise ReplayError(f"The kernel model takes up to {MAX_ACTIONS} actions. Use effects, or network.")
        weight, mean = sample.weight / sample.weight.mean(), np.average(sample.share, weights=sample.weight)
        root, excess = np.sqrt(weight).astype(np.float32), (sample.share - mean).astype(np.float32)
        model, whitening = _placed(matrix, sample.pairs.codes, excess, weight, np.random.default_rng(seed))
        matrix = picked(matrix, model.columns)
        some = model.likeness_times(matrix[:: 1 + len(weight) // 2_000], whitening)
        centre, spread = some.mean(axis=0), max(float(np.sqrt(some.var(axis=0).sum())), 1e-6)

        def spectrum(rows: Ints) -> tuple[Floats, Floats, Floats]:
            features = (model.likeness_times(matrix[rows], whitening) - centre) / spread
            features = np.hstack([features, np.ones((len(rows), 1), np.float32)])
            return _spectrum(features * root[rows, None], excess[rows] * root[rows])

        spectra = list(ahead(spectrum, (np.flatnonzero(sample.pairs.codes == code) for code in range(actions))))
        penalty = _likeliest_penalty(spectra, float(weight @ excess**2), len(weight))
        solved = np.column_stack([directions @ (pull / (values + penalty)) for values, directions, pull in spectra])
        solved = np.column_stack([solved, solved.mean(axis=1)])
        weights, start = whitening @ solved[:-1] / spread, mean + solved[-1] - centre @ solved[:-1] / spread
        return replace(model, weights=weights.astype(np.float32), start=start.astype(np.float32))


def _placed(
    matrix: Matrix, codes: Ints, excess: Floats, weight: Floats, rng: np.random.Generator
) -> tuple[Landmarks, Floats]:
    """A model that has yet to get its weights, and what turns likenesses into features with one common prior."""
    columns = busiest(matrix, MAX_COLUMNS)
    stretch, news = np.sqrt(_relevance(picked(matrix, columns), codes, excess, weight)), weight * excess**2
    telling_rows = float(news.sum() ** 2 / (news @ news))
    most = min(MOST_LANDMARKS, (WORK / (codes.max() + 1)) ** (1 / 3), (WORK / len(codes)) ** (1 / 2))
    count = int(min(max(1.5 * telling_rows, FEWEST_LANDMARKS), most, int(np.count_nonzero(news))))
    seeds = dense(matrix[rng.choice(len(news), count, replace=False, p=news / news.sum())][:, columns]) * stretch
    points = _centres(seeds, dense(matrix[:: 1 + len(news) // NEIGHBOUR_ROWS][:, columns]) * stretch)
    unit = np.float32(np.sqrt(SHARPNESS / max(float(_distances(points, _as_targets(points)).mean()), 1e-6)))
    points = np.unique(points * unit, axis=0)
    values, directions = np.linalg.eigh(1 / _distances(points.astype(float), _as_targets(points.astype(float), plus=1)))
    whitening = (directions[:, values > 1e-3] / np.sqrt(values[values > 1e-3])).astype(np.float32)
    return Landmarks(columns, stretch * unit, points, np.zeros(0), np.zeros(0)), whitening


def _centres(seeds: Floats, rows: Floats) -> Floats:
    """The mean of the rows nearest to each, since a policy's file must hold nobody's own row."""
    count = min(NEIGHBOURS, len(rows))
    return rows[np.argpartition(_distances(seeds, _as_targets(rows)), count - 1, axis=1)[:, :count]].mean(axis=1)


def _relevance(matrix: Matrix, codes: Ints, excess: Floats, weight: Floats) -> Floats:
    """For each column: by how much its slopes, one for each action, exceed chance."""
    shown = sparse.csr_array((weight, (codes % (codes.max() + 2), np.arange(len(codes)))))
    means = shown @ excess / shown.sum(axis=1).clip(1e-30)
    pull = (shown * (excess - means[codes % (codes.max() + 2)])).astype(np.float32)  # Or the matrix is widened.
    slopes, noise = dense(pull @ matrix), dense((pull * pull) @ (matrix * matrix))
    slopes, noise = slopes.astype(float), noise.astype(float)
    signal = ((slopes**2 - noise) / (noise + 1e-3 * noise.mean(axis=0) + 1e-30)).mean(axis=0).clip(0)
    return (signal / max(signal.sum() / max(len(signal), 1), 1e-30) + LEAST_RELEVANCE).astype(np.float32)


def _as_targets(points: Floats, plus: float = 0) -> tuple[Floats, Floats]:
    """The parts of a squared distance that depend on these points alone."""
    return -2 * points.T, np.vecdot(points, points) + plus


def _distances(points: Floats, targets: tuple[Floats, Floats]) -> Floats:
    """Their squares, for each point and each target."""
    squares = points @ targets[0]
    squares += np.vecdot(points, points)[:, None]
    squares += targets[1]
    return squares


def _spectrum(features: Floats, target: Floats) -> tuple[Floats, Floats, Floats]:
    """The eigenvalues and directions of a least-squares problem, and the target's pull along each."""
    if len(features) >= features.shape[1]:
        values, directions = np.linalg.eigh(features.T @ features)
    else:
        values, rows = np.linalg.eigh(features @ features.T)
        directions = features.T @ (rows / np.sqrt(values.clip(1e-4)))
    return values.clip(0), directions, (target @ features) @ directions


def _likeliest_penalty(spectra: list[tuple[Floats, Floats, Floats]], squares: float, rows: int) -> float:
    values, pull = (np.concatenate([each[part] for each in spectra], dtype=float) for part in (0, 2))
    unexplained = (squares - (pull**2 / (values + PENALTIES)).sum(axis=1)).clip(1e-9 * squares)
    return float(PENALTIES[np.argmin(rows * np.log(unexplained) + np.log1p(values / PENALTIES).sum(axis=1)), 0])
