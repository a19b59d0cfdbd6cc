"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006): of the outcome for each action, or of the action."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, one_thread
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import index_in
from replay.logs.needs import Needs
from replay.logs.sample import thinned
from replay.models.base import OutcomeModel
from replay.models.columns import busiest, dense, picked
from replay.models.encoding import Encoder, Pairs
from replay.models.examples import Examples, Layout, PairEstimator, Stream
from replay.models.pairs import PairModel
from replay.models.plain import plain_of
from replay.models.trees import Trees

MAX_COLUMNS = 256
MOST_WINNERS = 8_000
MOST_TRIED = 24  # Columns, for one split. Up to that, a third of them are.
TREES, TRIAL_TREES = 100, 16
LEAF_SIZES = (100, 30, 10, 3, 1)
TREE_CELLS = 20_000  # Leaves × outputs, which bounds the policy's file.


@dataclass(frozen=True, eq=False)
class Forests(Layout):
    columns: Ints
    forests: list[Trees]  # By action.

    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        return pairs.log_odds(self._together.predict_proba(encoder.columns(contexts, self.columns)) @ self._mixing)

    @cached_property
    def _together(self) -> Trees:
        return Trees.side_by_side(self.forests)

    @cached_property
    def _mixing(self) -> Floats:
        """Each action gets its own forest's mean, and one that was never shown gets the mean of those."""
        own = np.diag([len(self._together.roots) / len(forest.roots) for forest in self.forests])
        return np.column_stack([own, own.mean(axis=1)])


@dataclass(frozen=True)
class ForestForEachAction(PairEstimator):
    def fit(self, sample: Examples, seed: int, stream: Stream | None = None) -> Forests:
        matrix, share, weight = sample.encoder.own_matrix(sample.rows), sample.share, sample.weight
        columns, actions = busiest(matrix, MAX_COLUMNS), len(sample.encoder.ids)
        table, unseen = dense(picked(matrix, columns)), np.random.default_rng(seed).random(len(share)) < 0.25
        groups = [np.flatnonzero(sample.pairs.codes == code) for code in range(actions)]

        def grown(rows: Ints, trees: int, leaf: int) -> Trees:
            return _grown(table[rows], share[rows], weight[rows], trees, leaf, TREE_CELLS // actions, seed)

        def error(leaf: int) -> float:
            splits = [(rows[~unseen[rows]], rows[unseen[rows]]) for rows in groups[:4]]
            return sum(
                _squared_error(grown(seen, TRIAL_TREES, leaf), table[later], share[later, None], weight[later])
                for seen, later in splits
                if len(seen)
            )

        trees = min(TREES, max(4 * TREES // actions, TRIAL_TREES))
        return Forests(columns, list(map(partial(grown, trees=trees, leaf=_best_leaf(error)), groups)))


@dataclass(frozen=True, eq=False)
class Apportioned(OutcomeModel):
    """A classifier of the action, on rows weighted by outcome over propensity.

    It knows each action's share of what all of a row's actions would earn, and a click model knows the sum.
    """

    columns: Ints
    classifier: Trees  # Its classes are places among the ids of the click model's encoder.
    total: PairModel

    @classmethod
    @one_thread()
    def fit(cls, total: PairModel, sample: Batch, seed: int) -> Apportioned:
        winners = thinned(sample.take(sample.reward > sample.reward.min()), MOST_WINNERS, seed)
        gain = winners.events * (winners.reward - sample.reward.min()) / winners.propensity
        matrix, codes = total.encoder.own_matrix(winners), index_in(winners.action, total.encoder.ids)
        columns, unseen = busiest(matrix, MAX_COLUMNS), np.random.default_rng(seed).random(len(gain)) < 0.25
        table, leaves = dense(picked(matrix, columns)), TREE_CELLS // len(total.encoder.ids)

        def error(leaf: int) -> float:
            trees = _grown(table[~unseen], codes[~unseen], gain[~unseen], TRIAL_TREES, leaf, leaves, seed)
            return _squared_error(trees, table[unseen], codes[unseen, None] == trees.classes_, gain[unseen])

        leaf = 1 if unseen.all() else _best_leaf(error)
        return cls(columns, _grown(table, codes, gain, TREES, leaf, leaves, seed), total)

    @property
    def needs(self) -> Needs:
        return self.total.needs

    def scores(self, contexts: Contexts) -> Floats:
        def shares() -> Floats:
            encoder, choices = self.total.encoder, contexts.choices
            table = self.classifier.predict_proba(encoder.columns(contexts, self.columns))
            return choices.normalised(choices.gather(table, self._ids, absent=0.0))

        return contexts.remembered(self, shares)

    @cached_property
    def _ids(self) -> pl.Series:
        return self.total.encoder.ids.gather(np.asarray(self.classifier.classes_))

    def expected(self, contexts: Contexts) -> Floats:
        gains = self.total.expected(contexts) - self.total.low
        gains = gains if contexts.choices.fixed else gains * contexts.choices.offered
        return self.total.low + gains.sum(axis=1, keepdims=True) * self.scores(contexts)


def _squared_error(forest: Trees, table: Floats, target: Floats, weight: Floats) -> float:
    """As it would be with many more trees: what one half of them gets wrong by chance, the other half does not."""
    first, second = (replace(forest, roots=forest.roots[half::2]).predict_proba(table) - target for half in (0, 1))
    return float(weight @ (first * second).sum(axis=1))


def _best_leaf(error: Callable[[int], float]) -> int:
    """From large leaves, which are quick to grow, down to where smaller ones stop helping."""
    sizes, error = list(LEAF_SIZES), cache(error)
    while len(sizes) > 1 and error(sizes[1]) <= error(sizes[0]):
        sizes.pop(0)
    return sizes[0]


def _grown(table: Floats, target: np.ndarray, weight: Floats, trees: int, leaf: int, leaves: int, seed: int) -> Trees:
    """A classifier if the target is whole numbers."""
    from sklearn import config_context
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    kind = ExtraTreesRegressor if target.dtype.kind == "f" else ExtraTreesClassifier
    tried = min(max(table.shape[1] // 3, 1), MOST_TRIED)
    settings = {"min_samples_leaf": leaf, "max_leaf_nodes": max(leaves, 2), "max_features": tried, "random_state": seed}
    forest = kind(trees, n_jobs=-1 if table.size * trees > 1e7 else None, **settings)  # Threads take 10 ms to wake.
    with config_context(assume_finite=True, skip_parameter_validation=True):  # It would check them for each tree.
        forest.fit(table if table.shape[1] else np.zeros((len(table), 1)), target, sample_weight=weight)
    grown = plain_of(forest)
    assert isinstance(grown, Trees)
    return grown
