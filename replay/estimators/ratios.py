"""A ratio of two means, such as cost per click.

Cost and clicks rise and fall together, and two wide intervals would hide that their ratio is known well. So the top is
measured as its surplus, top - guess × bottom, where the guess is about production's ratio.
"""

from dataclasses import dataclass, replace

from replay.arrays import Floats
from replay.estimators.beta import Interval
from replay.estimators.covariance import Buckets, Covariance, signed
from replay.estimators.moments import Rewards
from replay.estimators.propagation import Propagation, Traced
from replay.estimators.verdict import Judgement


@dataclass(frozen=True)
class Metric:
    """A policy's figures for one outcome."""

    value: float
    low: float
    high: float
    lift: Interval
    relative_lift: Interval | None

    @classmethod
    def of(cls, found: Judgement) -> Metric:
        return cls(found.value, found.low, found.high, found.lift, found.relative_lift)

    @property
    def interval(self) -> Interval:
        return Interval(self.value, self.low, self.high)


def ratio_covariance(
    weights: Floats, rival: Floats, surplus: Rewards, bottom: Rewards, buckets: Buckets | None
) -> Covariance:
    means = {
        f"{who} {part}": (each, rewards.values)
        for who, each in (("own", weights), ("rival", rival))
        for part, rewards in (("surplus", surplus), ("bottom", bottom))
    }
    return Covariance.of(means, bottom, buckets)


@dataclass(frozen=True)
class Quotients:
    guess: float
    propagation: Propagation

    def value(self, surplus: Interval, bottom: Interval, who: str = "rival") -> Traced | None:
        """None where the bottom could be 0."""
        found = self._over(Traced(surplus, {f"{who} surplus": 1}), Traced(bottom, {f"{who} bottom": 1}))
        return found and replace(found, interval=found.interval.moved_to(found.interval.value + self.guess))

    def compared(self, surplus: Metric, bottom: Metric, bases: tuple[Interval, Interval], seen: float) -> Metric | None:
        """`bases` are the rival's surplus and bottom, and `seen` is the surplus's, as in `Limits.seen`."""
        own, base = self.value(surplus.interval, bottom.interval, "own"), self.value(*bases)
        if not own or not base:
            return None
        excess, growth = base.interval.value - self.guess, bottom.lift.value / bases[1].value
        # The lift times the policy's bottom, to first order. Paired lifts carry most of it.
        top = self.propagation.sum(
            (1.0, _lift(surplus, "surplus")),
            (-excess, _lift(bottom, "bottom")),
            (-growth, Traced(bases[0], {"rival surplus": 1})),
            (growth * excess, Traced(bases[1], {"rival bottom": 1})),
        )
        top = replace(top, interval=top.interval.moved_to((own.interval.value - base.interval.value) * bottom.value))
        if not (lift := self._over(top, Traced(bottom.interval, {"own bottom": 1}))):
            return None
        relative = self.propagation.quotient(lift, base, seen)
        return Metric(**vars(own.interval), lift=lift.interval, relative_lift=relative.interval if relative else None)

    def _over(self, top: Traced, bottom: Traced) -> Traced | None:
        found = self.propagation.quotient(top, bottom)
        return Traced(-found.interval, signed((-1, found.signs))) if found and bottom.interval.value < 0 else found


def _lift(metric: Metric, part: str) -> Traced:
    return Traced(metric.lift, {f"own {part}": 1, f"rival {part}": -1})
