"""The one pass: what each batch adds to the evidence about every policy, on every outcome."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.checks.inspection import MAX_SEGMENTS, Inspection, Inspector, Sheet
from replay.errors import ReplayError
from replay.estimators.covariance import Buckets, Covariance
from replay.estimators.dominance import HeaviestRows, WeightHistogram
from replay.estimators.evidence import Evidence, Request, Weighed
from replay.estimators.family import Predictions
from replay.estimators.interference import Interference
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.ratios import ratio_covariance
from replay.estimators.sums import Additive
from replay.evaluation.page_model import PageModel
from replay.evaluation.page_scoring import PageScoring
from replay.evaluation.question import MAIN, Question
from replay.evaluation.scoring import scored
from replay.evaluation.traffic import Traffic
from replay.logs.batch import MAX_CELLS, Batch
from replay.logs.needs import Kind, Needs, metric_key
from replay.models.adjustment import Adjustment
from replay.policies.base import Plain, TargetPolicy
from replay.policies.fixed import LoggedProbability

if TYPE_CHECKING:
    from replay.evaluation.reward import RewardModel

BUCKETS, SEGMENT_BUCKETS = 8192, 1024  # For clusters. More give a steadier variance, but each segment needs its own.


@dataclass(frozen=True)
class Segmenting:
    """Parts of the log that are also judged one by one."""

    name: str
    needs: Needs
    labels: Callable[[Batch], pl.Series]

    @classmethod
    def by(cls, column: str) -> Segmenting:
        return cls(column, Needs.of([column], Kind.CATEGORY), partial(Batch.column, name=column, kind=Kind.CATEGORY))

    def parts(self, batch: Batch) -> Iterator[tuple[str | None, Ints]]:
        groups = self.labels(batch).to_frame("label").with_row_index("rows").group_by("label").agg("rows")
        _check_segments(groups.height)
        for label, rows in zip(groups["label"].cast(pl.String), groups["rows"], strict=True):
            yield label, rows.to_numpy().astype(np.intp)


@dataclass(frozen=True)
class Measured(Additive):
    """The evidence about one outcome."""

    outcomes: Outcomes
    production: Evidence
    policies: dict[str, Evidence]


@dataclass(frozen=True)
class Segment(Additive):
    """The evidence in some rows."""

    measured: dict[str, Measured]
    joint: Covariance | None  # Of several policies' main outcome. Each one's means start with its number.
    ratios: dict[tuple[str, str], Covariance]  # By ratio and policy.

    @property
    def main(self) -> Measured:
        return self.measured[MAIN]


@dataclass(frozen=True)
class Gathered(Additive):
    segments: dict[str | None, Segment]
    inspection: Inspection
    heaviest: dict[str, HeaviestRows]
    histograms: dict[str, WeightHistogram]
    traffic: Traffic | None
    undecided: dict[str, Floats]  # By policy: the events with several candidates, and those where it has no favourite.
    pages: float  # As events; 0 where the log has none.
    interference: dict[tuple[str, str], Interference]  # By outcome and policy.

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


@dataclass(frozen=True)
class Gather:
    """A pure function of a batch, so that it can run on any worker."""

    policies: dict[str, TargetPolicy]
    inspector: Inspector
    question: Question
    requests: dict[str, Request] = field(default_factory=dict)  # By outcome.
    baseline: str | None = None
    segmenting: Segmenting | None = None
    reward_model: RewardModel | None = None
    adjustment: Adjustment | None = None
    declared: tuple[float, float] | None = None  # The rewards' range.
    pages: PageModel | None = None  # For a log with slots.
    page_scoring: PageScoring | None = None  # For one whose pages are whole.

    @property
    def needs(self) -> Needs:
        parts = (self.inspector, self.segmenting, self.reward_model, self.adjustment, self.page_scoring)
        policies = (
            replace(each.needs, choices=False, actions=True)
            if isinstance(each, Plain) and not self.pages
            else each.needs
            for each in self.policies.values()
        )
        # Candidates, a rule of production's and a reward model each ask for the tables themselves.
        return Needs.union([*policies, *(each.needs for each in parts if each)])

    def request(self, outcome: str) -> Request:
        return self.requests.get(outcome, Request())

    def __call__(self, batch: Batch) -> Gathered:
        if len(batch) * len(self.policies) > MAX_CELLS and (halves := batch.halves()):  # All weights are held at once.
            return reduce(add, map(self, halves))
        pages = float(batch.events[batch.pages.bounds[:-1]].sum()) if batch.pages else 0.0
        batch = self.page_scoring.counted(batch) if self.page_scoring else batch
        outcomes = {name: Rewards.of(values, batch.weight) for name, values in self.question.outcomes(batch).items()}
        rewards, cluster = outcomes[MAIN], self.inspector.cluster
        self._check_range(rewards)
        sheet = Sheet(self.inspector, batch, rewards, {name: outcomes[name] for name in self.question.watched})
        weighed, heaviest, histograms, traffic, undecided, weaker = {}, {}, {}, {}, {}, {}
        for name, policy in self.policies.items():
            if self.page_scoring:
                found = self.page_scoring(policy, batch)
            else:
                found = scored(policy, batch, self.inspector.support, self.reward_model)
            weighed[name], weights = found.weighed, found.weighed.weights
            checked = weights if found.weighed.of_slots is None else found.weighed.of_slots
            sheet.add(name, found.target, checked, isinstance(policy, LoggedProbability))
            heaviest[name] = HeaviestRows.of(weights, rewards, batch.position, batch.propensity)
            histograms[name] = WeightHistogram.of(weights, batch.position[0])
            if found.sent is not None:
                traffic[name] = found.sent
            if found.undecided is not None:
                undecided[name] = found.undecided
            if found.weaker is not None:
                weaker[name] = found
        buckets = (
            Buckets.of(cluster.hashes(batch), SEGMENT_BUCKETS if self.segmenting else BUCKETS) if cluster else None
        )
        adjusted = self._adjusted(batch, weighed, list(outcomes))
        parts: Iterator[tuple[str | None, Ints | slice]] = iter([(None, slice(None))])
        segments = {
            label: self._segment(rows, outcomes, adjusted, buckets and buckets.take(rows))
            for label, rows in (self.segmenting.parts(batch) if self.segmenting else parts)
        }
        shapes = {name: reduce(add, (each.measured[name].outcomes for each in segments.values())) for name in outcomes}
        inspection = sheet.inspection(shapes[MAIN], {name: shapes[name] for name in self.question.watched})
        moves = Traffic.of(batch, traffic) if traffic else None
        interference = {
            (outcome, name): each.interference(values, buckets)
            for name, each in weaker.items()
            for outcome, values in outcomes.items()
            if buckets
        }
        return Gathered(segments, inspection, heaviest, histograms, moves, undecided, pages, interference)

    def _adjusted(
        self, batch: Batch, weighed: dict[str, Weighed], outcomes: list[str]
    ) -> dict[str, dict[str, Weighed]]:
        """By outcome and policy. A reward model is of the main outcome alone, and goes before the adjustment."""
        foretold, found = self.adjustment.predictions(batch) if self.adjustment else {}, {}
        for outcome in outcomes:
            level = foretold.get(metric_key(outcome) if outcome != MAIN else "reward")
            model = None if level is None else Predictions(level, level)
            is_modelled = outcome == MAIN and self.reward_model
            found[outcome] = weighed if is_modelled else {n: replace(each, model=model) for n, each in weighed.items()}
        return found

    def _segment(
        self,
        rows: Ints | slice,
        all_outcomes: dict[str, Rewards],
        all_weighed: dict[str, dict[str, Weighed]],
        buckets: Buckets | None,
    ) -> Segment:
        outcomes = {name: each.take(rows) for name, each in all_outcomes.items()}
        weighed = {name: {n: each.take(rows) for n, each in all_weighed[name].items()} for name in outcomes}
        measured: dict[str, Measured] = {}
        for name in outcomes:
            measured[name] = self._measured(outcomes[name], weighed[name], name, buckets, measured.get(MAIN))
        rewards, policies, joint = outcomes[MAIN], weighed[MAIN], None
        if len(policies) == 1 and not self.question.ratios:
            return Segment(measured, None, {})
        ones = np.ones(len(rewards.values))
        if len(policies) > 1:
            means: dict[str, tuple[Floats, Floats]] = {"logged": (ones, rewards.values)}
            for number, each in enumerate(policies.values()):
                means |= each.means(rewards, f"{number} ")
            joint = Covariance.of(means, rewards, buckets)
        rival = ones if self.baseline is None else policies[self.baseline].weights
        ratios = {
            (ratio, name): ratio_covariance(each.weights, rival, outcomes[ratio], outcomes[parts.bottom], buckets)
            for ratio, parts in self.question.ratios.items()
            for name, each in policies.items()
        }
        return Segment(measured, joint, ratios)

    def _measured(
        self, rewards: Rewards, weighed: dict[str, Weighed], name: str, buckets: Buckets | None, main: Measured | None
    ) -> Measured:
        outcomes, request = Outcomes.of(rewards), self.request(name)
        rival = None if self.baseline is None else weighed[self.baseline]
        policies = {
            policy: Evidence.of(
                each,
                rewards,
                request,
                None if each is rival else rival,
                buckets,
                main.policies[policy].sums if main else None,
            )
            for policy, each in weighed.items()
        }
        return Measured(outcomes, Evidence.of_production(outcomes, rewards, request, buckets), policies)

    def _check_range(self, rewards: Rewards) -> None:
        if self.declared and not self.declared[0] <= rewards.lowest <= rewards.highest <= self.declared[1]:
            raise ReplayError("The log has outcomes outside --outcome-range. Widen it to all that could ever occur.")
