"""The one pass: what each batch adds to the evidence about every policy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError
from replay.estimators.covariance import BUCKETS
from replay.estimators.dominance import Suspects, WeightHistogram
from replay.estimators.evidence import Evidence, Request
from replay.estimators.family import Predictions
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.sums import Additive
from replay.evaluation.traffic import Traffic, sent
from replay.logs.batch import Batch
from replay.logs.needs import Kind, Needs
from replay.policies.base import Policy
from replay.policies.fixed import Uniform

if TYPE_CHECKING:
    from replay.experts.reward import RewardModel

MAX_SEGMENTS = 500
SHORTFALL = 1e-3  # Probabilities that add up to within this of 1 were only rounded.


@dataclass(frozen=True)
class Segment(Additive):
    """The evidence in some rows."""

    outcomes: Outcomes
    production: Evidence
    policies: dict[str, Evidence]


@dataclass(frozen=True)
class Gathered(Additive):
    segments: dict[str | None, Segment]
    suspects: dict[str, Suspects]
    histograms: dict[str, WeightHistogram]
    traffic: Traffic | None
    undecided: dict[str, Floats]  # By policy: the events with several candidates, and those where it has no favourite.

    def __post_init__(self) -> None:
        _check_segments(len(self.segments))


def _check_segments(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise ReplayError(
            f"The --by column has more than {MAX_SEGMENTS} different values, which is the limit."
            " Group them first, such as times into days."
        )


def cluster_buckets(batch: Batch, column: str) -> Ints:
    """Ids are hashed as text, so that a log gives the same buckets in any format."""
    return (batch.column(column, Kind.ID).cast(pl.String).hash(seed=0).to_numpy() % BUCKETS).astype(np.intp)


def _undecided(batch: Batch, probabilities: Floats) -> Floats:
    """A policy whose action is no candidate picks evenly, and ids that never match must not pass for a policy."""
    counts = batch.choices.counts
    is_even = probabilities.max(axis=1) * counts < 1 + 1e-9
    return np.array([batch.events @ (counts > 1), batch.events @ (is_even & (counts > 1))])


@dataclass(frozen=True)
class _Scored:
    """A policy's view of one batch."""

    weights: Floats
    model: Predictions | None = None
    outside: Floats | None = None  # Its probability of actions that the log does not know, if it has any.
    sent: Floats | None = None
    undecided: Floats | None = None

    def take(self, rows: Ints | slice) -> _Scored:
        model = self.model and Predictions(self.model.direct[rows], self.model.predicted[rows])
        return _Scored(self.weights[rows], model, None if self.outside is None else self.outside[rows])


@dataclass(frozen=True)
class Gather:
    """A pure function of a batch, so that it can run on any worker."""

    policies: dict[str, Policy]
    request: Request = field(default_factory=Request)
    baseline: str | None = None
    by: str | None = None
    cluster: str | None = None
    reward_model: RewardModel | None = None

    @property
    def needs(self) -> Needs:
        labels = [Needs.of([name], kind) for name, kind in ((self.by, Kind.CATEGORY), (self.cluster, Kind.ID)) if name]
        model = [self.reward_model.needs] if self.reward_model else []
        return Needs.union([*(policy.needs for policy in self.policies.values()), *labels, *model])

    def __call__(self, batch: Batch) -> Gathered:
        rewards = Rewards.of(batch.reward, batch.weight)
        self._check_range(rewards)
        expected = self.reward_model.expected(batch) if self.reward_model else None
        buckets = cluster_buckets(batch, self.cluster) if self.cluster else None
        baseline = None if self.baseline is None else self._score(self.policies[self.baseline], batch, expected)
        parts = [
            (label, rows, rewards.take(rows), None if buckets is None else buckets[rows])
            for label, rows in self._segments(batch)
        ]
        segments = {label: self._empty_segment(part, clusters) for label, _, part, clusters in parts}
        suspects, histograms, traffic, undecided = {}, {}, {}, {}
        # One policy at a time, so that its arrays stay in the cache and memory does not follow their number.
        for name, policy in self.policies.items():
            scored = baseline if baseline and name == self.baseline else self._score(policy, batch, expected)
            for label, rows, part, clusters in parts:
                own, rival = scored.take(rows), baseline.weights[rows] if baseline else None
                segments[label].policies[name] = Evidence.of(
                    own.weights, part, self.request, rival=rival, model=own.model, buckets=clusters, outside=own.outside
                )
            suspects[name] = Suspects.of(scored.weights, rewards, batch.position, batch.propensity)
            histograms[name] = WeightHistogram.of(scored.weights, batch.position[0])
            if scored.sent is not None:
                traffic[name] = scored.sent
            if scored.undecided is not None:
                undecided[name] = scored.undecided
        return Gathered(segments, suspects, histograms, Traffic.of(batch, traffic) if traffic else None, undecided)

    def _empty_segment(self, rewards: Rewards, buckets: Ints | None) -> Segment:
        outcomes = Outcomes.of(rewards)
        return Segment(outcomes, Evidence.of_production(outcomes, rewards, self.request, buckets), {})

    def _score(self, policy: Policy, batch: Batch, expected: Floats | None) -> _Scored:
        if expected is None and not policy.needs.choices:
            return _Scored(policy.logged_probability(batch) / batch.propensity)
        probabilities = policy.probabilities(batch)
        events = sent(batch, probabilities)
        scored = _Scored(batch.at_logged(probabilities) / batch.propensity, sent=events)
        if not batch.choices.fixed and not isinstance(policy, Uniform):
            scored = replace(scored, undecided=_undecided(batch, probabilities))
        if events.sum() < batch.events.sum() - SHORTFALL:
            outside = 1 - probabilities.sum(axis=1)
            scored = replace(scored, outside=outside * (outside > SHORTFALL))
        if expected is None:
            return scored
        direct = np.einsum("ij,ij->i", probabilities, expected)
        if scored.outside is not None:  # An unknown action is taken to earn what the row's others do.
            direct += scored.outside * expected.mean(axis=1)
        return replace(scored, model=Predictions(direct, batch.at_logged(expected)))

    def _segments(self, batch: Batch) -> Iterator[tuple[str | None, Ints | slice]]:
        if not self.by:
            yield None, slice(None)
            return
        labels = batch.column(self.by, Kind.CATEGORY).to_frame("label")
        groups = labels.with_row_index("rows").group_by("label").agg("rows")
        _check_segments(groups.height)
        for label, rows in zip(groups["label"].cast(pl.String), groups["rows"], strict=True):
            yield label, rows.to_numpy().astype(np.intp)

    def _check_range(self, rewards: Rewards) -> None:
        bounds = self.request.bounds
        if bounds and not bounds.lowest <= rewards.lowest <= rewards.highest <= bounds.highest:
            raise ReplayError("The log has outcomes outside --outcome-range. Widen it to all that could ever occur.")
