"""The pool that `train` uses when it is given no experts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from replay.arrays import pick
from replay.experts.boosted import Boosted
from replay.experts.catalogue import estimator_named
from replay.experts.encoding import Encoder
from replay.experts.outcome import OutcomeModel
from replay.logs.batch import Batch
from replay.policies.base import Policy

# Few clicks cannot rank close experts by replay, so the starting weights say which usually wins.
DEFAULT_PRIOR = {"boosted": 0.595, "effects": 0.4, "logger": 0.005}
IMITATION_ROWS = 30_000
MAX_GENERATIONS = 5
CONDENSING_ROWS = 60_000  # A shorter log is gone through again, with other actions.
LEAST_NEWS = 0.05  # However long a model has run, the world may have moved.


def fit_defaults(encoder: Encoder, sample: Batch, seed: int, earlier: Mapping[str, Policy]) -> dict[str, Policy]:
    logger = _imitation(encoder, sample)
    if isinstance(before := earlier.get("effects"), OutcomeModel):
        effects = _carried_on(before, encoder, sample, seed)
    else:
        effects = OutcomeModel.fit(estimator_named("effects"), encoder, sample, hint=logger if logger.layout else None)
    return {"boosted": Boosted.fit(effects, sample, seed), "effects": effects, "logger": logger}


def _imitation(encoder: Encoder, sample: Batch) -> OutcomeModel:
    """A model of the propensity. It plays production's favourite, and tells the click model what production knew."""
    rows = sample.take(slice(None, None, 1 + len(sample) // IMITATION_ROWS))
    rows = rows.with_columns(weight=np.ones(len(rows)))
    return OutcomeModel.fit(estimator_named("effects").set_params(max_terms=40), encoder, rows, target=rows.propensity)


def _carried_on(before: OutcomeModel, encoder: Encoder, sample: Batch, seed: int) -> OutcomeModel:
    """The earlier rows are gone, so this learns what the earlier model gets wrong: the less, the more that has seen."""
    start = before if _generations(before) < MAX_GENERATIONS else _condensed(before, encoder, sample, seed)
    rows = before.rows + len(sample)
    estimator = estimator_named("effects").set_params(hint_weight=1.0, scale=max(len(sample) / rows, LEAST_NEWS))
    return replace(OutcomeModel.fit(estimator, encoder, sample, hint=start), rows=rows)


def _generations(model: OutcomeModel | None) -> int:
    return 0 if model is None else 1 + _generations(model.hint)


def _condensed(model: OutcomeModel, encoder: Encoder, sample: Batch, seed: int) -> OutcomeModel:
    """One model that predicts what a chain of them does, so that resuming every day does not slow the policy."""
    pieces, rewards, rng = [], [], np.random.default_rng(seed)
    for piece in [*sample.pieces()] * math.ceil(CONDENSING_ROWS / len(sample)):
        columns = pick(piece.choices.uniform(), rng.random(len(piece)))
        shown = np.arange(len(piece)), columns
        pieces.append(piece.with_columns(action=piece.choices.ids.gather(piece.choices.codes[shown])))
        rewards.append(model.rewards(piece)[shown])
    target, span = np.concatenate(rewards), (model.low, model.high)
    rows = Batch.concat(pieces).with_columns(weight=np.ones(len(target)))
    return OutcomeModel.fit(estimator_named("effects"), encoder, rows, target=target, span=span)
