"""The one pass: what each batch adds to the evidence about every policy."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.checks.inspection import MAX_SEGMENTS, Inspection, Inspector, Sheet
from replay.errors import ReplayError
from replay.estimators.covariance import Buckets
from replay.estimators.dominance import HeaviestRows, WeightHistogram
from replay.estimators.evidence import Evidence, Request
from replay.estimators.family import Predictions
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.sums import Additive
from replay.evaluation.traffic import Traffic, sent
from replay.logs.batch import Batch
from replay.logs.needs import Kind, Needs
from replay.policies.base import TargetPolicy, in_full
from replay.policies.fixed import LoggedProbability, Uniform

if TYPE_CHECKING:
    from replay.evaluation.reward import RewardModel

BUCKETS, SEGMENT_BUCKETS = 8192, 1024  # For clusters. More give a steadier variance, but each segment needs its own.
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
    inspection: Inspection
    heaviest: dict[str, HeaviestRows]
    histograms: dict[str, WeightHistogram]
    traffic: Traffic | None
    undecided: dict[str, Floats]  # By policy: the events with several candidates, and those where it has no favourite.

    def __post_init__(self) -> None:
        _check_segments(len(self.segments))

    @property
    def whole(self) -> Segment:
        return reduce(add, self.segments.values())


def _check_segments(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise ReplayError(
            f"The --by column has more than {MAX_SEGMENTS} different values, which is the limit."
            " Group them first, such as times into days."
        )


def _undecided(batch: Batch, probabilities: Floats) -> Floats:
    """A policy whose action is no candidate picks evenly, and ids that never match must not pass for a policy."""
    counts = batch.choices.counts
    is_even = probabilities.max(axis=1) * counts < 1 + 1e-9
    return np.array([batch.events @ (counts > 1), batch.events @ (is_even & (counts > 1))])


@dataclass(frozen=True)
class _Scored:
    """A policy's view of one batch."""

    target: Floats  # Its probability of the logged action.
    weights: Floats
    model: Predictions | None = None
    outside: Floats | None = None  # Its probability of actions that production could not take, if it has any.
    sent: Floats | None = None
    undecided: Floats | None = None

    def take(self, rows: Ints | slice) -> _Scored:
        model = self.model and Predictions(self.model.direct[rows], self.model.predicted[rows])
        outside = None if self.outside is None else self.outside[rows]
        return _Scored(self.target[rows], self.weights[rows], model, outside)


@dataclass(frozen=True)
class Gather:
    """A pure function of a batch, so that it can run on any worker."""

    policies: dict[str, TargetPolicy]
    inspector: Inspector
    request: Request = field(default_factory=Request)
    baseline: str | None = None
    by: str | None = None
    reward_model: RewardModel | None = None
    declared: tuple[float, float] | None = None  # The rewards' range.

    @property
    def needs(self) -> Needs:
        model = [self.reward_model.needs] if self.reward_model else []
        return Needs.union([*(policy.needs for policy in self.policies.values()), self.inspector.needs, *model])

    def __call__(self, batch: Batch) -> Gathered:
        rewards = Rewards.of(batch.reward, batch.weight)
        self._check_range(rewards)
        expected = self.reward_model.expected(batch) if self.reward_model else None
        sheet, cluster = Sheet(self.inspector, batch, rewards), self.inspector.cluster
        buckets = Buckets.of(cluster.hashes(batch), SEGMENT_BUCKETS if self.by else BUCKETS) if cluster else None
        baseline = None if self.baseline is None else self._score(self.policies[self.baseline], batch, expected)
        parts = [
            (label, rows, rewards.take(rows), buckets and buckets.take(rows)) for label, rows in self._segments(batch)
        ]
        segments = {label: self._empty_segment(part, clusters) for label, _, part, clusters in parts}
        heaviest, histograms, traffic, undecided = {}, {}, {}, {}
        # One policy at a time, so that its arrays stay in the cache and memory does not follow their number.
        for name, policy in self.policies.items():
            scored = baseline if baseline and name == self.baseline else self._score(policy, batch, expected)
            for label, rows, part, clusters in parts:
                own, rival = scored.take(rows), baseline.weights[rows] if baseline else None
                segments[label].policies[name] = Evidence.of(
                    own.weights, part, self.request, rival=rival, model=own.model, buckets=clusters, outside=own.outside
                )
            sheet.add(name, scored.target, scored.weights, isinstance(policy, LoggedProbability))
            heaviest[name] = HeaviestRows.of(scored.weights, rewards, batch.position, batch.propensity)
            histograms[name] = WeightHistogram.of(scored.weights, batch.position[0])
            if scored.sent is not None:
                traffic[name] = scored.sent
            if scored.undecided is not None:
                undecided[name] = scored.undecided
        moves = Traffic.of(batch, traffic) if traffic else None
        inspection = sheet.inspection(None if self.by else segments[None].outcomes)
        return Gathered(segments, inspection, heaviest, histograms, moves, undecided)

    def _empty_segment(self, rewards: Rewards, buckets: Buckets | None) -> Segment:
        outcomes = Outcomes.of(rewards)
        return Segment(outcomes, Evidence.of_production(outcomes, rewards, self.request, buckets), {})

    def _score(self, policy: TargetPolicy, batch: Batch, expected: Floats | None) -> _Scored:
        if expected is None and not policy.needs.choices:
            target = policy.logged_probability(batch)
            return _Scored(target, target / batch.propensity)
        if self.reward_model and expected is not None and (edges := self.reward_model.edges) is not None:
            target, logged = policy.logged_probability(batch), edges.searchsorted(batch.action.to_numpy())
            direct = np.einsum("ij,ij->i", policy.shares_between(batch, edges), expected)
            return _Scored(
                target, target / batch.propensity, Predictions(direct, expected[np.arange(len(batch)), logged])
            )
        probabilities = in_full(policy).probabilities(batch)
        undecided = None if batch.choices.fixed or isinstance(policy, Uniform) else _undecided(batch, probabilities)
        if support := self.inspector.support:
            probabilities = probabilities * support(batch)
        events = sent(batch, probabilities)
        target = batch.at_logged(probabilities)
        scored = _Scored(target, target / batch.propensity, sent=events, undecided=undecided)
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
        if self.declared and not self.declared[0] <= rewards.lowest <= rewards.highest <= self.declared[1]:
            raise ReplayError("The log has outcomes outside --outcome-range. Widen it to all that could ever occur.")
