"""A small neural network. It sums up the context in a few traits, and each action has a taste for each trait.

The tastes are linear in the action's id and features, so scoring every action costs little more than scoring one.
It learns by streaming updates, so a long log teaches it more in the same memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from replay.arrays import Floats, Ints, Matrix
from replay.logs.batch import Contexts
from replay.models.columns import busiest, picked
from replay.models.encoding import Encoder, Pairs
from replay.models.examples import Examples, Layout, PairEstimator, Stream

MAX_COLUMNS = 1_000
HIDDEN = (128, 32)
RATE, DECAY = 3e-3, 0.01
STEP_ROWS = 1_024
SHUFFLED_ROWS, SHUFFLED_BYTES = 1 << 17, 1 << 26
MAX_EPOCHS, UNSEEN_SHARE = 12, 0.1
USUAL_ROWS = 2  # For each unusual one, in a pass over the log.
ENOUGH_ROWS = 2.5e6  # A log is gone through twice, and then until that many rows have been learned from.


class Lines(NamedTuple):
    """Examples as the network takes them."""

    contexts: Matrix
    actions: Matrix
    share: Floats
    weight: Floats

    @property
    def row_bytes(self) -> float:
        sizes = (each.nbytes if isinstance(each, np.ndarray) else 2 * each.data.nbytes for each in self)
        return sum(sizes) / len(self.share)

    def take(self, rows: Ints | slice) -> Lines:
        return Lines._make(part[rows] for part in self)


@dataclass(frozen=True, eq=False)
class Network(Layout):
    context_columns: Ints
    action_columns: Ints
    layers: list[Floats]  # The first row of each is its bias. The last gives an action's own effect, then its tastes.

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        def of_actions() -> Floats:
            return _affine(self._actions(encoder, pairs), self.layers[-1])

        traits = self.activations(encoder.columns(contexts, self.context_columns))[-1]
        tastes = of_actions() if encoder.inputs.candidate_features else contexts.choices.remembered(self, of_actions)
        if pairs.is_grid or len(contexts) == 1:
            tastes = tastes if pairs.is_grid else tastes[pairs.index[0]]
            return traits @ tastes[:, 1:].T + tastes[:, 0]
        return np.column_stack([_scores(traits, tastes[column]) for column in pairs.index.T])

    def _actions(self, encoder: Encoder, pairs: Pairs) -> Matrix:
        return picked(encoder.actions.matrix(pairs.actions), self.action_columns)

    def lines(self, rows: Examples) -> Lines:
        contexts = rows.encoder.columns(rows.rows, self.context_columns)
        actions = self._actions(rows.encoder, rows.pairs)
        return Lines(contexts, actions, rows.share.astype(np.float32), rows.weight.astype(np.float32))

    def activations(self, inputs: Matrix) -> list[Matrix]:
        values = [inputs]
        for layer in self.layers[:-1]:
            values.append(np.maximum(_affine(values[-1], layer), 0))
        return values

    def loss(self, lines: Lines) -> float:
        scores = _scores(self.activations(lines.contexts)[-1], _affine(lines.actions, self.layers[-1]))
        return float(lines.weight @ (np.logaddexp(0, scores) - lines.share * scores))

    def gradients(self, lines: Lines) -> list[Floats]:
        """Of `loss`, for each layer."""
        values, tastes = self.activations(lines.contexts), _affine(lines.actions, self.layers[-1])
        error = (lines.weight * (expit(_scores(values[-1], tastes)) - lines.share))[:, None]
        found, back = [_gradient(lines.actions, np.hstack([error, error * values[-1]]))], error * tastes[:, 1:]
        for depth in reversed(range(len(self.layers) - 1)):
            back *= values[depth + 1] > 0
            found.insert(0, _gradient(values[depth], back))
            back = back @ self.layers[depth][1:].T if depth else back
        return found


def _affine(inputs: Matrix, layer: Floats) -> Floats:
    outputs = inputs @ layer[1:]
    outputs += layer[0]
    return outputs


def _gradient(inputs: Matrix, back: Floats) -> Floats:
    return np.vstack([np.ones(len(back), back.dtype) @ back, inputs.T @ back])


def _scores(traits: Floats, tastes: Floats) -> Floats:
    return tastes[:, 0] + np.einsum("ij,ij->i", traits, tastes[:, 1:])


class _Descent:
    """Adam with weight decay. Its answer is an average of the later steps, which has less noise than the last."""

    def __init__(self, network: Network, rng: np.random.Generator) -> None:
        self.network, self.rng, self.steps = network, rng, 0
        self._mean, self._square, self._average = ([np.zeros_like(each) for each in network.layers] for _ in range(3))

    @property
    def averaged(self) -> Network:
        return replace(self.network, layers=[each.copy() for each in self._average])

    def learn(self, lines: Lines, step_rows: int = STEP_ROWS) -> None:
        lines = lines.take(self.rng.permutation(len(lines.share)))
        for first in range(0, len(lines.share), step_rows):
            self._step(self.network.gradients(lines.take(slice(first, first + step_rows))))

    def _step(self, gradients: list[Floats]) -> None:
        self.steps += 1
        rate = RATE * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        state = zip(self.network.layers, gradients, self._mean, self._square, self._average, strict=True)
        for layer, gradient, mean, square, average in state:
            gradient += 1e-12  # Or a unit that has fallen silent decays into subnormal numbers, which are slow.
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-6) + RATE * DECAY * layer
            average += 5 / (self.steps + 4) * (layer - average)


@dataclass(frozen=True)
class SmallNetwork(PairEstimator):
    def fit(self, sample: Examples, seed: int, stream: Stream | None = None) -> Network:
        rng = np.random.default_rng(seed)
        descent = _Descent(network := _untrained(sample, rng), rng)
        if stream and (rows := stream.size(USUAL_ROWS)) > 1.5 * len(sample.share):
            block = min(SHUFFLED_ROWS, int(SHUFFLED_BYTES / network.lines(sample).row_bytes))
            for lap in range(min(max(round(ENOUGH_ROWS / rows), 2), MAX_EPOCHS)):
                for lines in _evenly_cut(stream.map(network.lines, USUAL_ROWS, seed + lap), block):
                    descent.learn(lines)
            return descent.averaged
        lines, is_unseen = network.lines(sample), rng.random(len(sample.share)) < UNSEEN_SHARE
        seen, unseen = lines.take(np.flatnonzero(~is_unseen)), lines.take(np.flatnonzero(is_unseen))
        best = replace(network, layers=[each.copy() for each in network.layers])
        for _ in range(MAX_EPOCHS * bool(len(seen.share))):
            descent.learn(seen, min(len(seen.share) // 100 + 16, STEP_ROWS))
            if descent.averaged.loss(unseen) > best.loss(unseen):
                break
            best = descent.averaged
        return best


def _untrained(sample: Examples, rng: np.random.Generator) -> Network:
    encoder = sample.encoder
    contexts = busiest(encoder.own_matrix(sample.rows), MAX_COLUMNS)
    actions = busiest(encoder.actions.matrix(sample.pairs.actions), MAX_COLUMNS)
    sizes = pairwise([len(contexts), *HIDDEN])
    layers = [np.vstack([np.zeros(out), rng.normal(size=(into, out)) / np.sqrt(max(into, 1))]) for into, out in sizes]
    layers.append(np.zeros((1 + len(actions), 1 + HIDDEN[-1])))
    layers[-1][0, 0] = logit(np.average(sample.share, weights=sample.weight))
    return Network(contexts, actions, [each.astype(np.float32) for each in layers])


def _evenly_cut(parts: Iterable[Lines], rows: int) -> Iterator[Lines]:
    """Blocks of one size, so that it does not matter how the log was cut into batches."""
    waiting: list[Lines] = []
    for part in parts:
        waiting.append(part)
        while sum(len(each.share) for each in waiting) >= rows:
            joined = _joined(waiting)
            yield joined.take(slice(rows))
            waiting = [joined.take(slice(rows, None))]
    if waiting:
        yield _joined(waiting)


def _joined(parts: list[Lines]) -> Lines:
    stacked = zip(*parts, strict=True)
    return Lines._make(
        sparse.vstack([*map(sparse.csr_array, all_)], "csr")
        if any(map(sparse.issparse, all_))
        else np.concatenate(all_)
        for all_ in stacked
    )
