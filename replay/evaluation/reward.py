"""Reward models for doubly robust evaluation: fitted here, or the user's own predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, users_code
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.logs.sample import draw_sample
from replay.models.catalogue import estimator_named
from replay.models.crossfit import Halves, Scorer
from replay.models.encoding import Encoder, Inputs
from replay.models.estimators import is_estimator
from replay.models.pairs import PairModel
from replay.policies.adapters import FrameFunction, labels_of, name_of
from replay.policies.fixed import Scores
from replay.policies.specs import as_policy, code_in

DEFAULT = "effects"
RANGES = 32


@dataclass(frozen=True)
class RewardModel:
    name: str
    needs: Needs
    expected: Scorer  # The reward of each choice.
    edges: Floats | None = None  # The choices of a continuous action are the ranges that these part.


def as_reward_model(given: object, log: Log, seed: int = 0) -> RewardModel:
    """From an estimator or its name, `scores:PATTERN`, or a function of the context frame. None is the default."""
    given = DEFAULT if given is None else given
    model = code_in(given)
    name = given if isinstance(given, str) else name_of(given)
    sign = 1.0 if log.roles.higher_is_better else -1.0
    if log.roles.continuous:
        if not is_estimator(model) and not (isinstance(model, str) and ":" not in model):
            raise ReplayError("With --continuous the reward model is fitted here: give an estimator or its name.")
        return _by_ranges(name, model, log, Halves(seed, log.cluster_key))
    if isinstance(model, str) and model.startswith("scores:"):
        scores = as_policy(model, log, "The reward model")
        assert isinstance(scores, Scores)
        predict = partial(_from_columns, scores)
        return RewardModel(name, scores.needs, partial(_laid_out, predict, sign))
    if isinstance(model, str) or is_estimator(model):
        return _cross_fitted(name, model, log, Halves(seed, log.cluster_key))
    if callable(model) and not isinstance(model, type):
        columns = log.context("A reward model that is a function")
        predict = partial(_from_function, model, columns, log.actions())
        return RewardModel(name, Needs.of(columns, choices=True), partial(_laid_out, predict, sign))
    raise ReplayError(
        f"reward_model is {given!r:.60}, which is no reward model. Give a scikit-learn estimator or its name,"
        " scores:PATTERN, or a function of the context frame."
    )


def _cross_fitted(name: str, estimator: object, log: Log, halves: Halves) -> RewardModel:
    inputs = Inputs.of(log, "A reward model")
    needs = inputs.needs | halves.needs
    return RewardModel(
        name, needs, _halves_scorer(estimator, inputs, draw_sample(log, needs, seed=halves.seed), halves)
    )


def _by_ranges(name: str, estimator: object, log: Log, halves: Halves) -> RewardModel:
    """The model is flat within each range of the amount, so that a kernel's integral over it is exact."""
    inputs = Inputs(dict(log.spellings(log.roles.context)))
    sample = draw_sample(log, inputs.needs | halves.needs, seed=halves.seed)
    edges = np.unique(np.quantile(sample.action.to_numpy(), np.arange(1, RANGES) / RANGES))
    ids = pl.int_range(len(edges) + 1, eager=True).cast(pl.String)
    places = pl.DataFrame({"range": ids, "place": np.arange(len(ids))})

    def ranged(batch: Batch) -> Batch:
        action = ids.gather(edges.searchsorted(batch.action.to_numpy()))
        return Batch(batch.frame.with_columns(action=action), ids, places)

    score = _halves_scorer(estimator, inputs, ranged(sample), halves)

    def expected(batch: Batch) -> Floats:
        return np.vstack([score(piece) for piece in ranged(batch).pieces()])

    return RewardModel(name, inputs.needs | halves.needs, expected, edges)


def _halves_scorer(estimator: object, inputs: Inputs, sample: Batch, halves: Halves) -> Scorer:
    estimator = estimator_named(estimator) if isinstance(estimator, str) else estimator
    scorers = [
        PairModel.fit(estimator, Encoder.fit(half, inputs), half, half.reward, halves.seed).expected
        for half in halves.split(sample, "A reward model")
    ]
    return partial(halves.score, scorers=scorers)


def _from_columns(scores: Scores, batch: Batch) -> tuple[Floats, pl.Series]:
    kind = Kind.MEASURE if scores.may_be_empty else Kind.NUMBER
    return batch.table(list(scores.columns.values()), kind).to_numpy(order="c"), pl.Series(list(scores.columns))


def _from_function(
    function: FrameFunction, columns: tuple[str, ...], actions: pl.Series, batch: Batch
) -> tuple[Floats, pl.Series]:
    with users_code("The reward model"):
        answer = function(batch.table(columns))
        table, ids = np.asarray(answer, float), labels_of(answer, actions)
    if table.shape != (len(batch), len(ids)):
        raise ReplayError(
            f"The reward model returned an array of shape {table.shape} for {len(batch):,} rows."
            f" It must return each row's expected outcome for each of the {len(ids):,} actions."
        )
    return table, ids


def _laid_out(predict: Callable[[Batch], tuple[Floats, pl.Series]], sign: float, batch: Batch) -> Floats:
    """The user's predictions of the outcome, as the rewards of each row's choices."""
    choices = batch.choices
    expected = np.where(choices.offered, choices.gather(*predict(batch), absent=np.nan), 0.0)
    if not np.abs(expected).max() < 1e30:
        row, column = np.argwhere(~(np.abs(expected) < 1e30))[0]
        action = choices.ids[int(choices.codes[row, column])]
        raise ReplayError(
            f"The reward model gives no finite value for {action!r} on some rows. It must score them all."
        )
    return sign * expected
