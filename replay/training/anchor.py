"""The two models that the default pool always has: `effects`, and the model of production that it starts from."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from replay.arrays import pick
from replay.logs.batch import Batch
from replay.logs.cells.ids import extended
from replay.models.effects.search import CrossedEffects
from replay.models.encoding import Encoder, Inputs
from replay.models.examples import Whole
from replay.models.pairs import PairModel

IMITATION_ROWS = 30_000
MAX_GENERATIONS = 5
CONDENSING_ROWS = 60_000  # A shorter log is gone through again, with other actions.
LEAST_NEWS = 0.05  # However long a model has run, the world may have moved.


def imitation(encoder: Encoder, sample: Batch) -> PairModel:
    """A model of the propensity. It plays production's favourite, and tells the click model what production knew."""
    rows = sample.take(slice(None, None, 1 + len(sample) // IMITATION_ROWS))
    rows = rows.with_columns(weight=np.ones(len(rows)))
    return PairModel.fit(CrossedEffects(max_terms=40), encoder, rows, rows.propensity)


def click_model(
    logger: PairModel, sample: Batch, whole: Whole, before: PairModel | None, seed: int, in_full: bool
) -> PairModel:
    behind = whole if in_full else None
    if before and before.layout:
        return corrected(before, logger.encoder, sample, whole.rows, seed, behind)
    base = logger if logger.layout else None
    model = PairModel.fit(CrossedEffects(), logger.encoder, sample, sample.reward, seed, base=base, whole=behind)
    return replace(model, rows=whole.rows)


def corrected(
    before: PairModel, encoder: Encoder, sample: Batch, rows: int, seed: int, whole: Whole | None = None
) -> PairModel:
    """The rows behind an earlier model are gone, so this one learns what that gets wrong on so many new ones."""
    if not np.ptp(sample.reward):
        return before
    base = before if len(_chain(before)) < MAX_GENERATIONS else _condensed(before, encoder.inputs, sample, seed)
    estimator = CrossedEffects(offset_weight=1.0, scale=max(rows / (rows + before.rows), LEAST_NEWS))
    model = PairModel.fit(estimator, encoder, sample, sample.reward, seed, base=base, whole=whole)
    return replace(model, rows=rows + before.rows)


def _chain(model: PairModel | None) -> list[PairModel]:
    """From the first on, which is of production."""
    return [] if model is None else [*_chain(model.base), model]


def _condensed(model: PairModel, inputs: Inputs, sample: Batch, seed: int) -> PairModel:
    """One correction in place of many, so that resuming every day does not slow the policy.

    The first click model stays, and every action is asked about, since this log may not show all that is known.
    """
    chain, pieces, rewards, rng = _chain(model), [], [], np.random.default_rng(seed)
    if sample.actions is not None:
        sample = replace(sample, actions=reduce(extended, (each.encoder.ids for each in chain), sample.actions))
    for piece in [*sample.pieces()] * math.ceil(CONDENSING_ROWS / len(sample)):
        columns = pick(piece.choices.uniform(), rng.random(len(piece)))
        shown = np.arange(len(piece)), columns
        pieces.append(piece.with_columns(action=piece.choices.ids.gather(piece.choices.codes[shown])))
        rewards.append(model.expected(piece)[shown])
    target, span = np.concatenate(rewards), (model.low, model.high)
    rows = Batch.concat(pieces).with_columns(weight=np.ones(len(target)))
    encoder = replace(Encoder.fit(sample, inputs), actions=Encoder.fit(rows, inputs).actions)
    return PairModel.fit(CrossedEffects(offset_weight=1.0), encoder, rows, target, span=span, base=chain[1])
