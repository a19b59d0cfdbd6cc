"""The estimator, and its search for the terms that the data support."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from heapq import nlargest
from itertools import combinations, product

import numpy as np

from replay.arrays import Floats
from replay.models.effects.components import Components
from replay.models.effects.fitting import Fit, TermFit
from replay.models.effects.kernels import Basis
from replay.models.effects.model import Effects, Term, extended
from replay.models.effects.shapes import PLAIN, Bases, Shape, shapes_of
from replay.models.encoding import Pairs

Shapes = tuple[Shape, ...]
Cross = tuple[Shapes, Shapes]  # Of the context, and of the action.
PAIRED_COLUMNS = 20
MAX_CROSSES = 3_000
SMALL_TERM = 3_000  # Cells. A plain term up to this size is kept without evidence, and left to shrinkage.


@dataclass(frozen=True)
class CrossedEffects:
    """It starts from lines and categories, and adds the curves, pairs of columns and drift that have evidence."""

    max_terms: int = 200
    max_sweeps: int = 8
    offset_weight: float = 0.0  # What the offset is presumed to count for, before the data speak.
    scale: float = 1.0  # Under 1, it presumes smaller effects than usual.

    def fit(self, pairs: Pairs, share: Floats, weight: Floats) -> Effects:
        offset = np.zeros(len(share)) if pairs.offset is None else self.offset_weight * pairs.offset[:, 0]
        fit, components = Fit(share, weight, offset, self.scale), Components.fit(pairs.contexts)
        search = _Search(fit, replace(pairs, contexts=extended(pairs, components)), self.max_terms, self.max_sweeps)
        search.run()
        learned = 0.0 if search.offset is None else float(search.offset.effects[0] / search.offset_spread)
        terms = [
            Term(*cross, block.effects.astype(np.float32))
            for cross, block in search.blocks.items()
            if np.abs(block.effects).max() > 1e-3
        ]
        return Effects(components, fit.intercept - learned * search.offset_centre, learned + self.offset_weight, terms)


class _Search:
    def __init__(self, fit: Fit, pairs: Pairs, max_terms: int, max_sweeps: int) -> None:
        self.fit, self.max_terms, self.max_sweeps = fit, max_terms, max_sweeps
        contexts = pairs.contexts
        self.age = len(contexts.levels) - 1
        self.context_shapes, self.action_shapes = shapes_of(contexts), shapes_of(pairs.actions)
        self.context_basis = lru_cache(2 * PAIRED_COLUMNS)(Bases(contexts).of)
        self.action_basis = lru_cache(4 * PAIRED_COLUMNS)(Bases(pairs.actions).of)
        self.blocks: dict[Cross, TermFit] = {}
        self.offset: TermFit | None = None
        self.offset_centre, self.offset_spread = 0.0, 1.0
        if pairs.offset is not None and pairs.offset.std() > 1e-6:
            self.offset_centre, self.offset_spread = float(pairs.offset.mean()), float(pairs.offset.std())
            offset = Bases(contexts).dense((pairs.offset[:, 0] - self.offset_centre) / self.offset_spread)
            self.offset = fit.trial(offset, self.action_basis(()), "offset")
            fit.blocks.append(self.offset)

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
