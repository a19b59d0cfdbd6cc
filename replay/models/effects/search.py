"""The estimator, and its search for the terms that the data support."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from heapq import nlargest
from itertools import combinations, product

import numpy as np

from replay.arrays import Floats
from replay.models.effects.components import Components
from replay.models.effects.cuts import best_cut, shown_actions
from replay.models.effects.factors import next_factor
from replay.models.effects.fitting import Fit, TermFit
from replay.models.effects.model import Effects, Term, extended
from replay.models.effects.refining import Refit, summed
from replay.models.effects.screening import may_be_ids, screened
from replay.models.effects.shapes import PLAIN, Bases, Shape, shapes_of
from replay.models.encoding import Pairs
from replay.models.examples import Examples, PairEstimator, Stream

Shapes = tuple[Shape, ...]
Cross = tuple[Shapes, Shapes]  # Of the context, and of the action.
PAIRED_COLUMNS = 20
UNSCREENED = ("levels", "rare", "codes")
MAX_CROSSES = 3_000
CUT_MARGIN = 4.0  # In log-likelihood: what picking the best of many thresholds gains by chance.
MANY_LEVELS, MAX_RANK = 20, 8
USUAL_ROWS = 10  # For each unusual one, in a pass over the log. They hold nine tenths of what all of them would teach.
WORTH_A_PASS = 1.5  # Times the sample's rows.
SMALL_TERM = 3_000  # Cells. A plain term up to this size is kept without evidence, and left to shrinkage.


@dataclass(frozen=True)
class CrossedEffects(PairEstimator):
    """It starts from lines and categories, and adds the curves, pairs of columns and drift that have evidence."""

    max_terms: int = 200
    max_sweeps: int = 8
    offset_weight: float = 0.0  # What the offset is presumed to count for, before the data speak.
    scale: float = 1.0  # Under 1, it presumes smaller effects than usual.

    def fit(self, sample: Examples, seed: int, stream: Stream | None = None) -> Effects:
        pairs, components = sample.pairs, Components.fit(sample.pairs.contexts)
        fit = Fit(sample.share, sample.weight, self._presumed(pairs), self.scale)
        search = _Search(fit, replace(pairs, contexts=extended(pairs, components)), self.max_terms, self.max_sweeps)
        search.run(np.random.default_rng(seed))
        if stream and stream.size(USUAL_ROWS) > WORTH_A_PASS * len(sample.share):
            search.widen()
            fit = Refit(fit, stream.sum(self._summing(search, components), USUAL_ROWS, seed))
            fit.settle(3 * self.max_sweeps)
        learned = 0.0 if search.offset is None else float(search.offset.effects[0] / search.offset_spread)
        terms = [Term(*cross, block.effects.astype(np.float32)) for cross, block in search.blocks.items()]
        terms = [term for term in terms if np.abs(term.effects).max() > 1e-3] + search.factors
        return Effects(components, fit.intercept - learned * search.offset_centre, learned + self.offset_weight, terms)

    def _presumed(self, pairs: Pairs) -> Floats:
        return np.zeros(len(pairs.index)) if pairs.offset is None else self.offset_weight * pairs.offset[:, 0]

    def _summing(self, search: _Search, components: Components) -> Callable[[Examples], Floats]:
        """It holds the terms and none of the sample, so that it can go to a worker."""
        terms = [(*cross, block.effects) for cross, block in search.blocks.items()]
        offset = search.offset.effects if search.offset else None
        centre, spread = search.offset_centre, search.offset_spread
        fixed = Effects(components, search.fit.intercept, self.offset_weight, search.factors)

        def sums(rows: Examples) -> Floats:
            pairs = rows.pairs
            contexts, action = Bases(extended(pairs, components)), cache(Bases(pairs.actions).of)
            context = cache(contexts.of)
            crossed = [(context(left), action(right), effects) for left, right, effects in terms]
            if offset is not None and pairs.offset is not None:
                crossed.insert(0, (contexts.dense((pairs.offset[:, 0] - centre) / spread), action(()), offset))
            return summed(rows, fixed.log_odds(rows.encoder, rows.rows, pairs)[:, 0], crossed)

        return sums


class _Search:
    def __init__(self, fit: Fit, pairs: Pairs, max_terms: int, max_sweeps: int) -> None:
        self.fit, self.pairs, self.max_terms, self.max_sweeps = fit, pairs, max_terms, max_sweeps
        contexts = pairs.contexts
        self.age = len(contexts.levels) - 1
        self.shown, self.action_shapes = shown_actions(pairs.codes), shapes_of(pairs.actions)
        self.context_shapes: list[Shape] = []
        self.context_basis = lru_cache(2 * PAIRED_COLUMNS)(Bases(contexts).of)
        self.action_basis = lru_cache(4 * PAIRED_COLUMNS)(Bases(pairs.actions).of)
        self.blocks: dict[Cross, TermFit] = {}
        self.passed_over: dict[Cross, float] = {}  # Each with its likelihood at the best variance other than 0.
        self.factors: list[Term] = []
        self.offset: TermFit | None = None
        self.offset_centre, self.offset_spread = 0.0, 1.0
        if pairs.offset is not None and pairs.offset.std() > 1e-6:
            self.offset_centre, self.offset_spread = float(pairs.offset.mean()), float(pairs.offset.std())
            offset = Bases(contexts).dense((pairs.offset[:, 0] - self.offset_centre) / self.offset_spread)
            self.offset = fit.trial(offset, self.action_basis(()), "offset")
            fit.blocks.append(self.offset)

    def run(self, rng: np.random.Generator) -> None:
        actions: list[Shapes] = [(s,) for s in self.action_shapes if s.kind in PLAIN]
        curved_actions = [(s,) for s in self.action_shapes if s.kind not in PLAIN]
        self._grow(product([()], actions), share=0.15)
        bent = self._choose_shapes()
        plain: list[Shapes] = [(s,) for s in self.context_shapes if s.kind in PLAIN and not self._is_age(s)]
        curved: list[Shapes] = [(s,) for s in self.context_shapes if s.kind not in PLAIN or self._is_age(s)]
        plain += self._cuts([s for (s,) in plain if s.kind == "line" and s.column in bent], actions[:1])
        self._grow(product(plain, [()]), share=0.3)
        actions = self._strongest(actions, side=1, most=max(MAX_CROSSES // max(len(plain + curved), 1), 2))
        self._grow(product(plain, actions), share=0.7)
        self._grow([*product([()], curved_actions), *product(curved, [(), *actions])], share=0.85, evidence=1.0)
        columns = self._strongest([each for each in plain if each[0].kind != "rare"], side=0, most=PAIRED_COLUMNS)
        columns += [each for each in curved if self._is_age(each[0]) and each[0].kind == "line"]
        paired = [left + right for left, right in combinations(columns, 2)]
        self._grow(product(paired, [(), *actions[:2]]), share=1.0, evidence=1.0 + 0.5 * np.log(1 + len(paired)))
        self._factorise(rng)
        self.fit.settle(self.max_sweeps)

    def widen(self) -> None:
        """Add the terms that came closest, for more rows to judge."""
        for cross in nlargest(self.max_terms // 4, self.passed_over, key=self.passed_over.__getitem__):
            self._add(cross, self._trial(*cross))

    def _choose_shapes(self) -> set[int]:
        """Those of the context that will be tried. Returns the columns that get curves."""
        contexts = self.pairs.contexts
        lined, bent = screened(self.fit, contexts, self.shown, self.max_terms)
        labels, whole = {column for column, levels in enumerate(contexts.levels) if levels}, may_be_ids(contexts)
        bent.add(self.age)
        self.context_shapes = [
            shape
            for shape in shapes_of(contexts, sorted(labels | lined | bent | set(sorted(whole)[: self.max_terms])))
            if shape.column in (lined | bent if shape.kind == "line" else bent) or shape.kind in UNSCREENED
        ]
        return bent

    def _cuts(self, lines: list[Shape], actions: list[Shapes]) -> list[Shapes]:
        """Those that explain more of their column than its line and waves do together."""

        def evidence(shape: Shape) -> float:
            return sum(max(self._trial((shape,), action).evidence, 0) for action in actions or [()])

        table = self.pairs.contexts.table
        cuts = filter(None, (best_cut(self.fit, table[:, line.column], line.column, self.shown) for line in lines))
        smooth = [shape for shape in self.context_shapes if shape.kind in ("line", "wave")]
        return [
            (cut,)
            for cut in cuts
            if evidence(cut) > CUT_MARGIN + sum(evidence(shape) for shape in smooth if shape.column == cut.column)
        ]

    def _factorise(self, rng: np.random.Generator) -> None:
        ads, codes = self.pairs.actions.levels[0], self.pairs.codes
        for shape in (each for each in self.context_shapes if each.kind in ("levels", "codes")):
            users = self.context_basis((shape,))
            for _ in range(MAX_RANK if min(users.width, ads) >= MANY_LEVELS else 0):
                if not (found := next_factor(self.fit, users, codes, rng.normal(size=ads))):
                    break
                tastes, traits = found[0].astype(np.float32), (Shape("factor", 0, found[1]),)
                self.fit.add(tastes[users.columns] * self.action_basis(traits).values)
                self.factors.append(Term((shape,), traits, tastes))
                self.fit.settle(2)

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
            self._add(cross, block)
        self.fit.settle(self.max_sweeps // 2)

    def _add(self, cross: Cross, block: TermFit) -> None:
        self.blocks[cross] = block
        self.fit.blocks.append(block)

    def _trial(self, context: Shapes, action: Shapes) -> TermFit:
        family = " ".join(shape.kind for shape in context) + " × " + " ".join(shape.kind for shape in action)
        return self.fit.trial(self.context_basis(context), self.action_basis(action), family)

    def _trials(self, crosses: Iterable[Cross], evidence: float | None) -> Iterator[tuple[float, Cross, TermFit]]:
        for context, action in crosses:
            if len(context) > 1 and self.context_basis(context).width > SMALL_TERM:
                continue
            block = self._trial(context, action)
            if block.evidence > (evidence or (-np.inf if len(block.effects) <= SMALL_TERM else 0.0)):
                yield block.evidence, (context, action), block
            elif (likelihood := block.likelihood[1:].max()) > 0:
                self.passed_over[context, action] = float(likelihood)
