"""The fitted model."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.models.columns import Features
from replay.models.effects.components import Components
from replay.models.effects.kernels import add_effects
from replay.models.effects.shapes import Bases, Shape
from replay.models.encoding import Encoder, Pairs
from replay.models.examples import Layout


@dataclass(frozen=True)
class Term:
    context: tuple[Shape, ...]
    action: tuple[Shape, ...]
    effects: Floats


@dataclass(frozen=True)
class Effects(Layout):
    """A logistic model shared by all actions, with shrunken terms for each action and for its features."""

    components: Components
    intercept: float
    offset_weight: float
    terms: list[Term]

    def log_odds(self, encoder: Encoder, rows: Contexts, pairs: Pairs) -> Floats:
        contexts, actions = Bases(extended(pairs, self.components)), lru_cache(None)(Bases(pairs.actions).of)
        shared = np.full((len(pairs.index), 1), self.intercept, np.float32)
        scores = (
            np.zeros(pairs.index.shape, np.float32)
            if pairs.offset is None
            else np.float32(self.offset_weight) * pairs.offset
        )
        index = np.ascontiguousarray(pairs.index)
        for term in self.terms:
            effects, context, action = term.effects.astype(float), contexts.of(term.context), actions(term.action)
            if not term.action:
                add_effects(shared, effects, context, action, np.zeros(shared.shape, np.int32))
            else:
                add_effects(scores, effects, context, action, index)
        scores += shared
        return scores


def extended(pairs: Pairs, components: Components) -> Features:
    """The contexts, their components, and age. New rows have no age, so drift is followed up to the log's end."""
    contexts = pairs.contexts
    age = np.zeros(len(contexts)) if pairs.age is None else pairs.age
    added = np.vstack([components.of(contexts).T, age.astype(np.float32)])
    table = np.vstack([contexts.table.T, added]).T
    return replace(contexts, table=table, levels=(*contexts.levels, *[0] * len(added)))
