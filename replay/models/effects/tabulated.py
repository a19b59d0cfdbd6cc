"""A chain of `Effects` made ready for some actions, so that one compiled loop scores a batch or a single context.

Each term's effects on all the actions become rows of one table, and a context adds up the rows that its shapes pick.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from replay.arrays import Floats, Ints
from replay.compiling import compiled
from replay.logs.batch import Contexts
from replay.models.columns import Features
from replay.models.effects.components import Components
from replay.models.effects.kernels import BLOCK, by_feature
from replay.models.effects.model import Effects, Term
from replay.models.effects.shapes import KINDS, Bases, Shape, apply_shape
from replay.models.encoding import Encoder

MAX_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Tabulated:
    shapes: Ints  # A row for each: its kind, column, order, width, and where its knots start and stop.
    knots: Floats
    terms: Ints  # A row for each: its two shapes, and its first row in the table. The shape before the first is 1.
    table: Floats  # Features of the context × actions.
    rest: Effects | None  # The terms that are sparse, or too large for the table.

    @classmethod
    def of(
        cls, weighted: list[tuple[float, Effects]], start: float, levels: tuple[int, ...], actions: Features
    ) -> Tabulated:
        """Of `start` plus a weighted sum of models that read the same columns."""

        def width(shapes: tuple[Shape, ...]) -> int:
            return int(np.prod([shape.width(levels) for shape in shapes]))

        tables: dict[tuple[Shape, ...], Floats] = {}
        tables[()] = np.full((1, len(actions)), start + sum(weight * each.intercept for weight, each in weighted))
        terms = [(weight, term) for weight, each in weighted for term in each.terms]
        bases, room, rest = Bases(actions), MAX_CELLS, []
        for weight, term in sorted(terms, key=lambda pair: width(pair[1].context)):
            cells = width(term.context) * len(actions) * (term.context not in tables)
            if cells > room or len(term.context) > 2 or any(shape.kind == "rare" for shape in term.context):
                rest.append(Term(term.context, term.action, weight * term.effects))
                continue
            room -= cells
            own = by_feature(weight * term.effects.astype(float), width(term.context), bases.of(term.action))
            tables[term.context] = own + tables.get(term.context, 0.0)
        shapes = list(dict.fromkeys(shape for context in tables for shape in context))
        ends, starts = (np.cumsum([0, *map(len, each)]) for each in ((s.knots for s in shapes), tables.values()))
        described = [
            (KINDS.index(s.kind), s.column, s.order, s.width(levels), *ends[n : n + 2]) for n, s in enumerate(shapes)
        ]
        pairs = [[*(shapes.index(shape) + 1 for shape in context), 0, 0][:2] for context in tables]
        return cls(
            np.array(described, np.int32).reshape(-1, 6),
            np.concatenate([np.zeros(0), *(shape.knots for shape in shapes)], dtype=np.float32),
            np.column_stack([pairs, starts[:-1]]).astype(np.int32),
            np.vstack(list(tables.values()), dtype=np.float32),
            replace(weighted[0][1], intercept=0.0, offset_weight=0.0, terms=rest) if rest else None,
        )


@compiled(nogil=True, fastmath={"contract"}, error_model="numpy")
def summed_rows(
    contexts: Floats, index: Ints | None, shapes: Ints, knots: Floats, terms: Ints, table: Floats
) -> Floats:
    """Rows × choices, from columns × rows. Without an `index` of the table's columns, every row has them all."""
    count, choices = contexts.shape[1], table.shape[1] if index is None else index.shape[1]
    scores, size = np.zeros((count, choices), np.float32), min(count, BLOCK)
    codes, values = np.zeros((len(shapes) + 1, size), np.uint32), np.ones((len(shapes) + 1, size), np.float32)
    by_choice, no_age = np.empty((choices, size), np.float32), np.zeros(size, np.float32)
    for first in range(0, count, BLOCK):
        rows = min(BLOCK, count - first)
        for s in range(len(shapes)):
            kind, column, order, width = shapes[s, 0], shapes[s, 1], shapes[s, 2], shapes[s, 3]
            x = contexts[column, first : first + rows] if column < len(contexts) else no_age[:rows]
            own = knots[shapes[s, 4] : shapes[s, 5]]
            apply_shape(codes[s + 1, :rows], values[s + 1, :rows], kind, order, width, own, x)
        by_choice[:] = 0
        for t in range(len(terms)):
            one, other, start = np.uint32(terms[t, 0]), np.uint32(terms[t, 1]), np.uint32(terms[t, 2])
            height, width = shapes[one - 1, 3] if one else 1, shapes[other - 1, 3] if other else 1
            if index is None and height * width == 1:  # Every row has the same effects, so many are added at once.
                for choice in range(choices):
                    effect = table[start, choice]
                    for row in range(rows):
                        by_choice[choice, row] += values[one, row] * values[other, row] * effect
                continue
            for row in range(rows):
                feature, at = np.uint32(start + codes[one, row] * width + codes[other, row]), np.uint64(first + row)
                value = values[one, row] * values[other, row]
                for choice in range(choices):
                    scores[at, choice] += value * table[feature, choice if index is None else index[at, choice]]
        for row in range(rows):
            for choice in range(choices):
                scores[np.uint64(first + row), choice] += by_choice[choice, row]
    return scores


@dataclass(eq=False)
class Links:
    """Those models of a chain that read the same columns, as a weighted sum."""

    encoder: Encoder
    weighted: list[tuple[float, Effects]]
    start: float
    _last: tuple[Features, Tabulated] | None = None  # Batch after batch offers the same actions.

    @cached_property
    def components(self) -> Components | None:
        own = self.weighted[0][1].components
        return own if own.loadings.size else None

    def scores(self, contexts: Contexts) -> Floats:
        encoder, choices, last = self.encoder, contexts.choices, self._last
        actions, table = encoder.actions_among(contexts), encoder.features(contexts).table
        if last is None or last[0] is not actions:
            last = self._last = actions, Tabulated.of(self.weighted, self.start, encoder.contexts.levels, actions)
        if components := self.components:
            table = np.vstack([table.T, components.of(encoder.features(contexts)).T]).T
        ready = last[1]
        scores = summed_rows(
            np.ascontiguousarray(table.T),
            None if choices.fixed else choices.codes,
            ready.shapes,
            ready.knots,
            ready.terms,
            ready.table,
        )
        return (
            scores if ready.rest is None else scores + ready.rest.log_odds(encoder, contexts, encoder.pairs(contexts))
        )


def linked(chain: list[tuple[Encoder, Effects, float]]) -> list[Links]:
    """From each model with its shift. The next one's score is its offset."""
    links: list[Links] = []
    weight = 1.0
    for encoder, effects, shift in chain:
        own = Links(encoder, [(weight, effects)], weight * shift)
        if links and links[-1].encoder is encoder and not (links[-1].components or own.components):
            links[-1] = Links(encoder, links[-1].weighted + own.weighted, links[-1].start + own.start)
        else:
            links.append(own)
        weight *= effects.offset_weight
    return links
