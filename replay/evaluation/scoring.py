"""From a policy to its weights on one batch, and what a model expects of it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from replay.arrays import Floats, Ints
from replay.estimators.covariance import Buckets
from replay.estimators.evidence import Weighed
from replay.estimators.family import Predictions
from replay.estimators.interference import Interference
from replay.estimators.moments import Rewards
from replay.evaluation.traffic import sent
from replay.logs.batch import Batch
from replay.logs.reader import Support
from replay.policies.base import Plain, Policy, TargetPolicy
from replay.policies.drawing import SHORTFALL
from replay.policies.filled import Filled
from replay.policies.fixed import Uniform

if TYPE_CHECKING:
    from replay.evaluation.reward import RewardModel


@dataclass(frozen=True)
class Scored:
    target: Floats  # Its probability of the logged action.
    weighed: Weighed
    sent: Floats | None = None
    undecided: Floats | None = None  # The events with several candidates, and those where it has no favourite.
    weaker: Floats | None = None  # On pages, its weights under an assumption that is weaker than the page model's.
    strata: Ints | None = None  # Within which the two are compared.

    def interference(self, rewards: Rewards, buckets: Buckets) -> Interference:
        assert self.weaker is not None and self.strata is not None
        return Interference.of(self.weighed.weights, self.weaker, rewards, self.strata, buckets)


def scored(policy: TargetPolicy, batch: Batch, support: Support | None, model: RewardModel | None) -> Scored:
    expected = batch.remembered(model, lambda: model.expected(batch)) if model else None
    if not isinstance(policy, Policy) or (model.edges is not None if model else not policy.needs.choices):
        target = policy.logged_probability(batch)
        predictions = _without_table(policy, batch, expected, model.edges) if model and expected is not None else None
        return Scored(target, Weighed(target / batch.propensity, predictions))
    if isinstance(policy, Plain) and batch.choices.fixed and not (support or model):
        target, events, outside = policy.in_short(batch)
        return Scored(
            target, Weighed(target / batch.propensity, outside=None if outside is None else 1.0 * outside), events
        )
    probabilities = policy.probabilities(batch)
    is_even = isinstance(policy.policy if isinstance(policy, Filled) else policy, Uniform)
    undecided = None if batch.choices.fixed or is_even else _undecided(batch, probabilities)
    found = scored_by(probabilities * support(batch) if support else probabilities, batch, expected)
    return replace(found, undecided=undecided)


def scored_by(probabilities: Floats, batch: Batch, expected: Floats | None) -> Scored:
    """From a policy's table of them, and any model's table of rewards."""
    events, target = sent(batch, probabilities), batch.at_logged(probabilities)
    weighed = Weighed(target / batch.propensity)
    if events.sum() < batch.events.sum() - SHORTFALL:
        outside = 1 - probabilities.sum(axis=1)
        weighed = replace(weighed, outside=outside * (outside > SHORTFALL))
    if expected is not None:
        direct, predicted = np.einsum("ij,ij->i", probabilities, expected), batch.at_logged(expected)
        if weighed.outside is not None:  # An unknown action is taken to earn what the row's others do.
            direct += weighed.outside * expected.mean(axis=1)
        weighed = replace(weighed, model=Predictions(direct, predicted, predicted))
    return Scored(target, weighed, events)


def _without_table(policy: TargetPolicy, batch: Batch, expected: Floats, edges: Floats | None) -> Predictions:
    """An amount's ranges stand for actions. Of a policy that gives one probability, only the context can be used."""
    if edges is not None:
        predicted = expected[np.arange(len(batch)), edges.searchsorted(batch.action.to_numpy())]
        return Predictions(np.einsum("ij,ij->i", policy.shares_between(batch, edges), expected), predicted, predicted)
    level = np.einsum("ij,ij->i", batch.choices.uniform(), expected)
    return Predictions(level, level, batch.at_logged(expected))


def _undecided(batch: Batch, probabilities: Floats) -> Floats:
    """A policy whose action is no candidate picks evenly, and ids that never match must not pass for a policy."""
    counts = batch.choices.counts
    is_even = probabilities.max(axis=1) * counts < 1 + 1e-9
    return np.array([batch.events @ (counts > 1), batch.events @ (is_even & (counts > 1))])
