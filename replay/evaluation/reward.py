"""Reward models for doubly robust evaluation: fitted here, or the user's own predictions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, users_code
from replay.evaluation.question import Question
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.sample import draw_sample
from replay.models.catalogue import estimator_named
from replay.models.crossfit import Halves, Scoring
from replay.models.encoding import Encoder, Inputs
from replay.models.estimators import is_estimator, is_fitted
from replay.models.pairs import PairModel
from replay.models.scores import Scaled
from replay.models.users.asking import PairScorer
from replay.models.users.matching import Catalogue
from replay.policies.adapters import FrameFunction, labels_of
from replay.policies.given import GivenScorer
from replay.policies.recognising import reads_pairs, scores_pairs, trend
from replay.policies.resolving import as_policy, is_function
from replay.policies.specs import code_in, is_rule, named

DEFAULT = "effects"
RANGES = 32
WHO = "The reward model"


@dataclass(frozen=True, eq=False)
class RewardModel:
    name: str
    needs: Needs
    expected: Scoring  # The reward of each choice.
    edges: Floats | None = None  # The choices of a continuous action are the ranges that these part.
    reading: str | None = None


def as_reward_model(given: object, log: Log, seed: int = 0) -> RewardModel:
    """From an estimator or its name, a policy that has scores, or a function of the context. None is the default."""
    given = DEFAULT if given is None else given
    model, name, catalogue = code_in(given), next(iter(named([given]))), Catalogue(log, WHO)
    sign, is_named = 1.0 if log.roles.higher_is_better else -1.0, isinstance(model, str) and not is_rule(model)
    if log.roles.continuous:
        if not is_estimator(model) and not is_named:
            raise ReplayError("With --continuous the reward model is fitted here: give an estimator or its name.")
        return _by_ranges(name, model, log, Halves(seed, log.cluster_key))
    if is_named or (is_estimator(model) and not scores_pairs(model, catalogue)):
        return _cross_fitted(name, model, log, Halves(seed, log.cluster_key))
    if is_function(model) and not reads_pairs(model, catalogue):
        columns = log.context("A reward model that is a function")
        predict = partial(_from_function, model, columns, log.actions())
        return RewardModel(name, Needs.of(columns, choices=True), partial(_checked, predict, sign))
    return _from_scorer(name, model, log, sign)


def _from_scorer(name: str, given: object, log: Log, sign: float) -> RewardModel:
    """Its scores are its predictions of the outcome."""
    is_bare = is_fitted(given) or is_function(given)
    policy = as_policy(GivenScorer(given, lowest=False) if is_bare else given, log, WHO)
    if (scorer := policy.scorer) is None:
        raise ReplayError(
            f"{WHO} {name} has no scores. Give an estimator or its name, a model of (context, action) pairs, or"
            " scores:COLUMN."
        )
    if doubts := policy.doubts(log):
        raise ReplayError(f"{WHO} cannot be used on this log. {' '.join(doubts)}")
    is_reversed = isinstance(scorer, Scaled) and scorer.lowest and sign > 0
    if is_reversed or (
        isinstance(scorer, PairScorer) and (scorer.gives_margins or (sign < 0 and trend(scorer, log) > 0))
    ):
        raise ReplayError(
            f"{WHO} must predict {log.roles.outcome} itself, in its own unit and sign, and {name} does not. Give a"
            " function of the pairs that does, or give the estimator unfitted."
        )
    expected = partial(_checked, scorer.values, 1.0 if scorer.is_reward else sign)
    return RewardModel(name, scorer.needs, expected, reading=scorer.reading)


def _cross_fitted(name: str, estimator: object, log: Log, halves: Halves) -> RewardModel:
    inputs = Inputs.of(log, "A reward model")
    needs = inputs.needs | halves.needs
    return RewardModel(
        name, needs, _halves_scorer(estimator, inputs, draw_sample(log, needs, seed=halves.seed), halves)
    )


def outcome_models(log: Log, question: Question, outcomes: Iterable[str]) -> dict[str, RewardModel]:
    """The default model, for each of those outcomes."""
    inputs, halves = Inputs.of(log, "A reward model"), Halves(0, log.cluster_key)
    sample = draw_sample(log, needs := inputs.needs | halves.needs)
    targets = {name: sample.with_columns(reward=question.outcomes(sample)[name]) for name in outcomes}
    return {
        name: RewardModel(DEFAULT, needs, _halves_scorer(DEFAULT, inputs, rows, halves))
        for name, rows in targets.items()
    }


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


def _halves_scorer(estimator: object, inputs: Inputs, sample: Batch, halves: Halves) -> Scoring:
    estimator = estimator_named(estimator) if isinstance(estimator, str) else estimator
    scorers = [
        PairModel.fit(estimator, Encoder.fit(half, inputs), half, half.reward, halves.seed).expected
        for half in halves.split(sample, "A reward model")
    ]
    return partial(halves.score, scorers=scorers)


def _from_function(function: FrameFunction, columns: tuple[str, ...], actions: pl.Series, batch: Batch) -> Floats:
    with users_code("The reward model"):
        answer = function(batch.table(columns))
        table, ids = np.asarray(answer, float), labels_of(answer, actions)
    if table.shape != (len(batch), len(ids)):
        raise ReplayError(
            f"The reward model returned an array of shape {table.shape} for {len(batch):,} rows."
            f" It must return each row's expected outcome for each of the {len(ids):,} actions."
        )
    return batch.choices.gather(table, ids, absent=np.nan)


def _checked(predict: Callable[[Batch], Floats], sign: float, batch: Batch) -> Floats:
    """The user's predictions of the outcome, as the rewards of each row's choices."""
    choices = batch.choices
    expected = np.where(choices.offered, predict(batch), 0.0)
    if not np.abs(expected).max() < 1e30:
        row, column = np.argwhere(~(np.abs(expected) < 1e30))[0]
        action = choices.ids[int(choices.codes[row, column])]
        raise ReplayError(
            f"The reward model gives no finite value for {action!r} on some rows. It must score them all."
        )
    return sign * expected
