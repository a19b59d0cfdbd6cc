"""The one pass: what today's log shows of the log to come.

Only the logged action's propensity is known. So a sum over the actions that production takes is the logged action's
term over its propensity, and the actions that it never takes are summed apart.
"""

from dataclasses import dataclass
from math import gcd, sqrt

import numpy as np

from replay.arrays import Flags, Floats
from replay.checks.inspection import CERTAIN
from replay.errors import ReplayError
from replay.estimators.covariance import Buckets
from replay.estimators.evidence import Evidence, Request, Weighed
from replay.estimators.gates import ROUNDING
from replay.estimators.moments import Rewards, dot
from replay.estimators.outcomes import AMPLE, Outcomes
from replay.estimators.power import Earnings, Weighing
from replay.estimators.sums import Additive, split
from replay.logs.batch import Batch
from replay.logs.keys import Key
from replay.logs.needs import Kind, Needs
from replay.logs.reader import Support
from replay.models.adjustment import Adjustment
from replay.policies.base import Policy, TargetPolicy

BUCKETS = 8192
DAY = 86_400_000  # In milliseconds.
MOST_EXCESS = 0.1  # Weights that average more than 1 by this much would spoil a plan.


@dataclass(frozen=True)
class Untried(Additive):
    """A policy's traffic on actions that production never takes there, in events."""

    known: float  # From production's rule, or a propensity of 1.
    lacking: float  # Further weight that the log lacks, perhaps by chance.
    scatter: float  # The variance of that.

    @classmethod
    def of(cls, known: Floats, weights: Floats, events: Floats) -> Untried:
        lacking = events * (1 - known - weights)
        return cls(dot(events, known), float(lacking.sum()), dot(lacking, lacking))

    def share(self, events: float) -> float:
        is_real = self.lacking > max(3 * sqrt(self.scatter), ROUNDING * events)
        return (self.known + self.lacking * is_real) / events

    def is_in_excess(self, events: float) -> bool:
        return -self.lacking > max(4 * sqrt(self.scatter), MOST_EXCESS * events)


@dataclass(frozen=True)
class Flow:
    """Traffic that a policy moves to, or from, some actions, and how it will be weighed at each share explored."""

    events: float
    squares: Floats
    largest: Floats

    @classmethod
    def of(cls, moved: Floats, chances: list[Floats], counts: Floats) -> Flow:
        """`chances` are the propensities to come, and each row counts for `counts` events."""
        events = counts * moved
        sums = np.array([(dot(events, weights := moved / each), weights.max()) for each in chances])
        return cls(float(events.sum()), sums[:, 0], sums[:, 1])

    def __add__(self, other: Flow) -> Flow:
        return Flow(self.events + other.events, self.squares + other.squares, np.maximum(self.largest, other.largest))

    def weighing(self, share: float, index: int) -> Weighing:
        """If it carried that share of the traffic."""
        if not share or not self.events:
            return Weighing(0.0, 0.0)
        return Weighing(float(share * self.squares[index] / self.events), float(self.largest[index]))


@dataclass(frozen=True)
class Period:
    """In milliseconds."""

    first: int
    last: int
    tick: int  # Times are written to the day, the hour or finer, and the last one lasts so long.

    @classmethod
    def of(cls, batch: Batch, column: str) -> Period:
        times = batch.column(column, Kind.TIME).dt.epoch("ms").to_numpy()
        return cls(int(times.min()), int(times.max()), int(np.gcd.reduce(times - times[0], initial=DAY)))

    def __add__(self, other: Period) -> Period:
        tick = gcd(self.tick, other.tick, self.first - other.first)
        return Period(min(self.first, other.first), max(self.last, other.last), tick)

    @property
    def days(self) -> float:
        return (self.last - self.first + self.tick) / DAY


@dataclass(frozen=True)
class Earned(Additive):
    """On all the traffic, and on that which the policy moves."""

    whole: Outcomes
    moved: Outcomes | None

    @classmethod
    def of(cls, rewards: Rewards, leaving: Floats) -> Earned:
        rows = np.flatnonzero(leaving)
        moved = Outcomes.of(Rewards.of(rewards.values[rows], rewards.weigh(leaving)[rows])) if len(rows) else None
        return cls(Outcomes.of(rewards), moved)

    @property
    def of_moved(self) -> Earnings:
        """As far as the log tells that traffic from the rest."""
        whole, moved = self.whole, self.moved or self.whole
        gap, clicks = moved.logged.above(whole.logged), whole.informative_rows(moved.logged)
        noise = whole.logged.variance * whole.logged.effective_rows / moved.logged.effective_rows
        trust = max(clicks / (clicks + AMPLE), 1 - 4 * noise / gap**2 if gap else 0.0)
        return Earnings(whole.logged.mean + trust * gap, whole.variance + trust * (moved.variance - whole.variance))


@dataclass(frozen=True)
class Pilot(Additive):
    earned: Earned
    residuals: Earned | None  # The same, less what the context foretells.
    production: Evidence
    avoided: Flow
    favoured: Flow  # Among the actions that production takes.
    fresh: Flow  # Among the others, if all traffic were spread evenly.
    untried: Untried
    even: Evidence  # About traffic that is spread evenly.
    even_untried: Untried
    explored: int  # Rows with a propensity below 1.
    differing: int  # Rows on which the policy is not production.
    period: Period | None

    @property
    def outcomes(self) -> Outcomes:
        return self.earned.whole


@dataclass(frozen=True)
class Piloting:
    """A pure function of a batch, so that it can run on any worker."""

    policy: TargetPolicy
    shares: list[float]
    support: Support | None
    cluster: Key | None
    time: str | None
    adjustment: Adjustment | None

    @property
    def needs(self) -> Needs:
        parts = (each.needs for each in (self.policy, self.cluster, self.adjustment) if each)
        return Needs.union([Needs.of(filter(None, [self.time]), Kind.TIME, choices=True), *parts])

    def __call__(self, batch: Batch) -> Pilot:
        rewards, events, even = Rewards.of(batch.reward, batch.weight), batch.events, 1 / batch.choices.counts
        today = batch.propensity if "propensity" in batch.frame else np.ones(len(batch))
        chances = [(1 - share) * today + share * even for share in self.shares]
        is_certain, closed = today > CERTAIN, ~self.support(batch) & batch.choices.offered if self.support else None
        target, others = self._probabilities(batch, closed)
        elsewhere = others.sum(axis=1)
        untried = elsewhere if closed is not None else elsewhere * is_certain
        unshown = even * closed.sum(axis=1) if closed is not None else (1 - even) * is_certain
        more, less = split(target, today)
        foretold = self.adjustment.predictions(batch).get("reward") if self.adjustment else None
        buckets = Buckets.of(self.cluster.hashes(batch), BUCKETS) if self.cluster else None
        square = dot(events / even, np.einsum("ij,ij->i", others, others))
        return Pilot(
            earned := Earned.of(rewards, less / today),
            None if foretold is None else Earned.of(Rewards.of(batch.reward - foretold, batch.weight), less / today),
            Evidence.of_production(earned.whole, rewards, Request(), buckets),
            Flow.of(less, chances, events / today),
            Flow.of(more, chances, events / today),
            Flow(dot(events, elsewhere), np.array([square]), np.array([(others / even[:, None]).max()])),
            Untried.of(untried, target / today, events),
            Evidence.of(Weighed(even / today), rewards, Request(), buckets=buckets),
            Untried.of(unshown, even / today, events),
            int(np.count_nonzero(~is_certain)),
            int(np.count_nonzero((more + less > ROUNDING * today) | (untried > ROUNDING))),
            Period.of(batch, self.time) if self.time else None,
        )

    def _probabilities(self, batch: Batch, closed: Flags | None) -> tuple[Floats, Floats]:
        """The policy's, of the logged action, and of those that production may never take."""
        if not isinstance(self.policy, Policy):  # The rest goes to one action at worst.
            target = self.policy.logged_probability(batch)
            return target, (1 - target)[:, None] * (closed is None or closed.any(axis=1, keepdims=True))
        table = self.policy.probabilities(batch)
        if table.sum(axis=1).min() < 1 - ROUNDING:
            raise ReplayError(
                "The policy picks actions that are not on offer, which exploring would never show. List every action,"
                " also those that production never takes, as in --actions shoes,hats,bags."
            )
        others = np.arange(table.shape[1]) != batch.chosen[:, None] if closed is None else closed
        return batch.at_logged(table), table * others
