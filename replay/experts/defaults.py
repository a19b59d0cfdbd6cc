"""The pool that `train` uses when it is given no experts."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from replay.arrays import draws_at, pick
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


def fit_defaults(encoder: Encoder, sample: Batch, seed: int, earlier: Mapping[str, Policy]) -> dict[str, Policy]:
    logger = _imitation(encoder, sample)
    effects = estimator_named("effects")
    if isinstance(before := earlier.get("effects"), OutcomeModel):
        # The earlier rows are gone, so the new model learns only what the earlier one gets wrong.
        start = before if _generations(before) < MAX_GENERATIONS else _condensed(before, encoder, sample, seed)
        effects = OutcomeModel.fit(effects.set_params(hint_weight=1.0), encoder, sample, hint=start)
    else:
        effects = OutcomeModel.fit(effects, encoder, sample, hint=logger if logger.layout else None)
    return {"boosted": Boosted.fit(effects, sample, seed), "effects": effects, "logger": logger}


def _imitation(encoder: Encoder, sample: Batch) -> OutcomeModel:
    """A model of the propensity. It plays production's favourite, and tells the click model what production knew."""
    rows = sample.take(slice(None, None, 1 + len(sample) // IMITATION_ROWS))
    rows = rows.with_columns(weight=np.ones(len(rows)))
    return OutcomeModel.fit(estimator_named("effects").set_params(max_terms=40), encoder, rows, target=rows.propensity)


def _generations(model: OutcomeModel | None) -> int:
    return 0 if model is None else 1 + _generations(model.hint)


def _condensed(model: OutcomeModel, encoder: Encoder, sample: Batch, seed: int) -> OutcomeModel:
    """One model that predicts what a chain of them does, so that resuming every day does not slow the policy."""
    pieces, rewards = [], []
    for piece in sample.pieces():
        columns = pick(piece.choices.uniform(), draws_at(piece.position, seed, "shuffle"))
        shown = np.arange(len(piece)), columns
        pieces.append(piece.with_columns(action=piece.choices.ids.gather(piece.choices.codes[shown])))
        rewards.append(model.rewards(piece)[shown])
    rows = Batch.concat(pieces).with_columns(weight=np.ones(len(sample)))
    target, span = np.concatenate(rewards), (model.low, model.high)
    return OutcomeModel.fit(estimator_named("effects"), encoder, rows, target=target, span=span)
