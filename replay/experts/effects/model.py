"""The estimator, and its search for the terms that the data support."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from heapq import nlargest
from itertools import combinations, product

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from replay.arrays import Floats
from replay.experts.columns import Features
from replay.experts.effects.components import Components
from replay.experts.effects.fitting import Fit, TermFit
from replay.experts.effects.kernels import Basis, add_effects, on_grid
from replay.experts.effects.shapes import PLAIN, Bases, Shape, shapes_of
from replay.experts.encoding import Pairs

Shapes = tuple[Shape, ...]
Cross = tuple[Shapes, Shapes]  # Of the context, and of the action.
PAIRED_COLUMNS = 20
MAX_CROSSES = 3_000
SMALL_TERM = 3_000  # Cells. A plain term up to this size is kept without evidence, and left to shrinkage.


@dataclass(frozen=True)
class Term:
    context: Shapes
    action: Shapes
    effects: Floats


class CrossedEffects(RegressorMixin, BaseEstimator):
    """A logistic model shared by all actions, with shrunken terms for each action and for its features.

    It starts from straight lines and categories, then adds the curves, the pairs of columns and the drift over the
    log for which it finds evidence. X is `Pairs`, and y lies in [0, 1]. `hint_weight` is what the hint
    is presumed to count for, before the data speak. A `scale` under 1 presumes smaller effects than usual.
    """

    takes_pairs = True

    def __init__(self, max_terms: int = 200, max_sweeps: int = 8, hint_weight: float = 0.0, scale: float = 1.0) -> None:
        self.scale = scale
        self.hint_weight = hint_weight
        self.max_terms = max_terms
        self.max_sweeps = max_sweeps

    def fit(self, X: Pairs, y: Floats, sample_weight: Floats | None = None) -> CrossedEffects:
        offset = np.zeros(len(y)) if X.hint is None else self.hint_weight * X.hint[:, 0]
        fit = Fit(y, np.ones(len(y)) if sample_weight is None else sample_weight, offset, self.scale)
        self.components_ = Components.fit(X.contexts)
        search = _Search(fit, replace(X, contexts=self._extended(X)), self.max_terms, self.max_sweeps)
        search.run()
        self.intercept_ = fit.intercept
        self.hint_ = 0.0 if search.hint is None else float(search.hint.effects[0] / search.hint_spread)
        self.intercept_ -= self.hint_ * search.hint_centre
        self.hint_ += self.hint_weight
        self.terms_ = [
            Term(*cross, block.effects.astype(np.float32))
            for cross, block in search.blocks.items()
            if np.abs(block.effects).max() > 1e-3
        ]
        return self

    def decision_function(self, X: Pairs) -> Floats:
        """Log-odds, rows × choices."""
        contexts, actions = Bases(self._extended(X)), lru_cache(None)(Bases(X.actions).of)
        shared = np.full((len(X.index), 1), self.intercept_, np.float32)
        scores = np.zeros(X.index.shape, np.float32) if X.hint is None else np.float32(self.hint_) * X.hint
        for term in self.terms_:
            effects, context, action = term.effects.astype(float), contexts.of(term.context), actions(term.action)
            if not term.action:
                add_effects(shared, effects, context, action, np.zeros(shared.shape, np.int32))
            elif X.is_grid and context.width < len(scores):
                on_grid(scores, effects, context, action)
            else:
                add_effects(scores, effects, context, action, np.ascontiguousarray(X.index))
        scores += shared
        return scores

    def predict(self, X: Pairs) -> Floats:
        return 1 / (1 + np.exp(-self.decision_function(X)))

    def _extended(self, pairs: Pairs) -> Features:
        """The contexts, their components, and age. New rows have no age, so drift is followed up to the log's end."""
        contexts = pairs.contexts
        age = np.zeros(len(contexts)) if pairs.age is None else pairs.age
        added = np.vstack([self.components_.of(contexts).T, age.astype(np.float32)])
        table = np.vstack([contexts.table.T, added]).T
        return replace(contexts, table=table, levels=(*contexts.levels, *[0] * len(added)))


class _Search:
    def __init__(self, fit: Fit, pairs: Pairs, max_terms: int, max_sweeps: int) -> None:
        self.fit, self.max_terms, self.max_sweeps = fit, max_terms, max_sweeps
        contexts = pairs.contexts
        self.age = len(contexts.levels) - 1
        self.context_shapes, self.action_shapes = shapes_of(contexts), shapes_of(pairs.actions)
        self.context_basis = lru_cache(2 * PAIRED_COLUMNS)(Bases(contexts).of)
        self.action_basis = lru_cache(4 * PAIRED_COLUMNS)(Bases(pairs.actions).of)
        self.blocks: dict[Cross, TermFit] = {}
        self.hint: TermFit | None = None
        self.hint_centre, self.hint_spread = 0.0, 1.0
        if pairs.hint is not None and pairs.hint.std() > 1e-6:
            self.hint_centre, self.hint_spread = float(pairs.hint.mean()), float(pairs.hint.std())
            hint = Bases(contexts).dense((pairs.hint[:, 0] - self.hint_centre) / self.hint_spread)
            self.hint = fit.trial(hint, self.action_basis(()), "hint")
            fit.blocks.append(self.hint)

    def run(self) -> None:
        plain = [(s,) for s in self.context_shapes if s.kind in PLAIN and not self._is_age(s)]
        curved = [(s,) for s in self.context_shapes if (s,) not in plain]
        actions: list[Shapes] = [(s,) for s in self.action_shapes if s.kind in PLAIN]
        curved_actions = [(s,) for s in self.action_shapes if s.kind not in PLAIN]
        self._grow([*product([()], actions), *product(plain, [()])], share=0.3)
        actions = self._strongest(actions, side=1, most=max(MAX_CROSSES // max(len(plain + curved), 1), 2))
        self._grow(product(plain, actions), share=0.7)
        self._grow([*product([()], curved_actions), *product(curved, [(), *actions])], share=0.85, evidence=1.0)
        columns = self._strongest([each for each in plain if each[0].kind != "rare"], side=0, most=PAIRED_COLUMNS)
        columns += [each for each in curved if self._is_age(each[0]) and each[0].kind == "line"]
        paired = [left + right for left, right in combinations(columns, 2)]
        self._grow(product(paired, [(), *actions[:2]]), share=1.0, evidence=1.0 + 0.5 * np.log(1 + len(paired)))
        self._settle(self.max_sweeps)

    def _is_age(self, shape: Shape) -> bool:
        return shape.column == self.age and shape.kind != "rare"

    def _strongest(self, shapes: list[Shapes], side: int, most: int) -> list[Shapes]:
        """Those with the most evidence so far, in their own order."""
        strength = dict.fromkeys(shapes, 0.0)
        for cross, block in self.blocks.items():
            if cross[side] in strength:
                strength[cross[side]] += max(block.evidence, 0)
        best = nlargest(most, shapes, key=strength.__getitem__)
        return [each for each in shapes if each in best]

    def _grow(self, crosses: Iterable[Cross], share: float, evidence: float | None = None) -> None:
        """Add the best-supported terms, until the model has that share of its most."""
        room = int(share * self.max_terms) - len(self.blocks)
        for _, cross, block in nlargest(room, self._trials(crosses, evidence), key=lambda trial: trial[0]):
            self.blocks[cross] = block
            self.fit.blocks.append(block)
        self._settle(self.max_sweeps // 2)

    def _trials(self, crosses: Iterable[Cross], evidence: float | None) -> Iterator[tuple[float, Cross, TermFit]]:
        for context, action in crosses:
            left: Basis = self.context_basis(context)
            if len(context) > 1 and left.width > SMALL_TERM:
                continue
            family = " ".join(shape.kind for shape in context) + " × " + " ".join(shape.kind for shape in action)
            block = self.fit.trial(left, self.action_basis(action), family)
            needed = evidence or (-np.inf if len(block.effects) <= SMALL_TERM else 0.0)
            if block.evidence > needed:
                yield block.evidence, (context, action), block

    def _settle(self, sweeps: int) -> None:
        for _ in range(sweeps):
            if self.fit.sweep() < 1 + 2e-5 * len(self.fit.target):
                break
