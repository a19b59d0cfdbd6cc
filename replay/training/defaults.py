"""The pool that `train` uses when it is given no experts."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from replay.arrays import pick
from replay.logs.batch import Batch
from replay.models.base import Model
from replay.models.boosted import Boosted
from replay.models.effects.search import CrossedEffects
from replay.models.encoding import Encoder
from replay.models.pairs import PairModel

# Few clicks cannot rank close experts by replay, so the starting weights say which usually wins.
DEFAULT_PRIOR = {"boosted": 0.595, "effects": 0.4, "logger": 0.005}
IMITATION_ROWS = 30_000
MAX_GENERATIONS = 5
CONDENSING_ROWS = 60_000  # A shorter log is gone through again, with other actions.
LEAST_NEWS = 0.05  # However long a model has run, the world may have moved.


def fit_defaults(encoder: Encoder, sample: Batch, seed: int, before: PairModel | None) -> dict[str, Model]:
    logger = _imitation(encoder, sample)
    if before:
        effects = _carried_on(before, encoder, sample, seed)
    else:
        effects = PairModel.fit(
            CrossedEffects(), encoder, sample, sample.reward, base=logger if logger.layout else None
        )
    return {"boosted": Boosted.fit(effects, sample, seed), "effects": effects, "logger": logger}


def _imitation(encoder: Encoder, sample: Batch) -> PairModel:
    """A model of the propensity. It plays production's favourite, and tells the click model what production knew."""
    rows = sample.take(slice(None, None, 1 + len(sample) // IMITATION_ROWS))
    rows = rows.with_columns(weight=np.ones(len(rows)))
    return PairModel.fit(CrossedEffects(max_terms=40), encoder, rows, rows.propensity)


def _carried_on(before: PairModel, encoder: Encoder, sample: Batch, seed: int) -> PairModel:
    """The earlier rows are gone, so this learns what the earlier model gets wrong: the less, the more that has seen."""
    start = before if _generations(before) < MAX_GENERATIONS else _condensed(before, encoder, sample, seed)
    rows = before.rows + len(sample)
    estimator = CrossedEffects(offset_weight=1.0, scale=max(len(sample) / rows, LEAST_NEWS))
    return replace(PairModel.fit(estimator, encoder, sample, sample.reward, base=start), rows=rows)


def _generations(model: PairModel | None) -> int:
    return 0 if model is None else 1 + _generations(model.base)


def _condensed(model: PairModel, encoder: Encoder, sample: Batch, seed: int) -> PairModel:
    """One model that predicts what a chain of them does, so that resuming every day does not slow the policy."""
    pieces, rewards, rng = [], [], np.random.default_rng(seed)
    for piece in [*sample.pieces()] * math.ceil(CONDENSING_ROWS / len(sample)):
        columns = pick(piece.choices.uniform(), rng.random(len(piece)))
        shown = np.arange(len(piece)), columns
        pieces.append(piece.with_columns(action=piece.choices.ids.gather(piece.choices.codes[shown])))
        rewards.append(model.expected(piece)[shown])
    target, span = np.concatenate(rewards), (model.low, model.high)
    rows = Batch.concat(pieces).with_columns(weight=np.ones(len(target)))
    return PairModel.fit(CrossedEffects(), encoder, rows, target, span=span)
