"""One rule for all weight that a log cannot account for: its outcome may stray so far, and intervals widen to match."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import sqrt

from replay.estimators.beta import Interval
from replay.estimators.outcomes import Outcomes

MULTIPLE = 5  # Of the usual outcome.
DEVIATIONS = 2  # Nor does it stray by more standard deviations than this, which for clicks never binds.
BALANCE = "balance"
CHANCE = "That could still be chance, which more rows would settle."


@dataclass(frozen=True)
class Margin:
    """How much lower, and how much higher, the truth could be than an estimate."""

    below: float = 0.0
    above: float = 0.0

    def __add__(self, other: Margin) -> Margin:
        return Margin(self.below + other.below, self.above + other.above)

    def __sub__(self, other: Margin) -> Margin:
        """That of the difference of two estimates."""
        return Margin(self.below + other.above, self.above + other.below)

    def scaled(self, factor: float, is_same_way: bool) -> Margin:
        below, above = self.below * factor, self.above * factor
        return Margin(below, above) if is_same_way else Margin(above, below)

    def around(self, interval: Interval) -> Interval:
        return Interval(interval.value, interval.low - self.below, interval.high + self.above)


@dataclass(frozen=True)
class Unaccounted:
    """A share of a policy's weight: in excess if above 0, and missing if below."""

    share: float
    seen: float | None = None  # The mean reward of the rows in question, where the log shows it.


@dataclass(frozen=True)
class Flaw:
    """What is wrong with a log, as it bears on one policy and on production."""

    kind: str  # Flaws of one kind are views of the same weight, so only the largest counts.
    reason: str  # The cause and the fix.
    policy: tuple[Unaccounted | Margin, ...] = ()
    production: tuple[Unaccounted | Margin, ...] = ()
    certain: bool = True  # Beyond chance. Otherwise only a part of what was seen is counted.
    of_log: bool = True  # As `audit` finds it. Otherwise it shows in the policy's own weights.

    @property
    def share(self) -> float:
        """The larger of the weight in excess and the weight missing."""
        shares = [each.share for each in self.policy if isinstance(each, Unaccounted)]
        return max(sum(share for share in shares if share > 0), -sum(share for share in shares if share < 0))


@dataclass(frozen=True)
class Rounded:
    """What the rounding of written probabilities could do to a policy's figures."""

    weight: float = 0.0  # To its mean weight.
    value: dict[tuple[str, int], float] = field(default_factory=dict)  # To its value, for each written number.
    is_production: bool = False  # It differs from production by no more than that, on any row.

    def error(self, rival: Rounded | None = None) -> float:
        """Each written number is off by its own amount, so the errors add in quadrature."""
        theirs = rival.value if rival else {}
        return 2 * sqrt(sum((self.value.get(key, 0.0) - theirs.get(key, 0.0)) ** 2 for key in self.value | theirs))


@dataclass(frozen=True)
class Account:
    """What the checks of a log say about one policy, beyond what its own sums show."""

    flaws: tuple[Flaw, ...] = ()
    objections: tuple[str, ...] = ()  # Reasons for no verdict, whatever the figures.
    rounded: Rounded = field(default_factory=Rounded)
    unsupported: float = 0.0  # The share of its traffic on actions that the log never shows.
    supported: bool = False  # All the rest of its traffic is known to have had a chance.
    filtered: float | None = None  # The mean reward of the rows that --where left out.
    advice: str = "Run `replay audit` to find the cause."  # If its weights do not average 1.

    def carried(self, main: Outcomes, other: Outcomes) -> Account:
        """For another outcome, which on the rows in doubt is taken to stray as far from its usual as the main one."""
        scale = other.usual_gap / main.usual_gap if main.usual_gap else 0.0
        is_same_way = (main.usual_end == main.lowest) == (other.usual_end == other.lowest)

        def mean(seen: float | None) -> float | None:
            if seen is None:
                return None
            stray = (seen - main.logged.mean) * (scale if is_same_way else -scale)
            return min(max(other.logged.mean + stray, other.lowest), other.highest)

        def parts(several: tuple[Unaccounted | Margin, ...]) -> tuple[Unaccounted | Margin, ...]:
            return tuple(
                replace(each, seen=mean(each.seen))
                if isinstance(each, Unaccounted)
                else each.scaled(scale, is_same_way)
                for each in several
            )

        flaws = tuple(
            replace(flaw, policy=parts(flaw.policy), production=parts(flaw.production)) for flaw in self.flaws
        )
        rounded = replace(self.rounded, value={key: error * scale for key, error in self.rounded.value.items()})
        return replace(self, flaws=flaws, rounded=rounded, filtered=mean(self.filtered))


def farthest_stray(outcomes: Outcomes) -> float:
    """How far from the mean unaccounted weight is taken to earn."""
    room = max(outcomes.highest - outcomes.logged.mean, outcomes.logged.mean - outcomes.lowest)
    return min((MULTIPLE - 1) * outcomes.usual_gap, DEVIATIONS * sqrt(outcomes.variance), room)


@dataclass(frozen=True)
class Straying:
    """What unaccounted weight may have earned."""

    outcomes: Outcomes
    worst_case: tuple[float, float] | None = None

    def margin(self, flaws: Iterable[Flaw], value: float) -> Margin:
        """That of an estimate: the largest of each kind of flaw, added up."""
        largest: dict[str, Margin] = defaultdict(Margin)
        for flaw in flaws:
            parts = (each if isinstance(each, Margin) else self._margin(each, value) for each in flaw.policy)
            own, before = sum(parts, Margin()), largest[flaw.kind]
            largest[flaw.kind] = Margin(max(own.below, before.below), max(own.above, before.above))
        return sum(largest.values(), Margin())

    def _margin(self, weight: Unaccounted, value: float) -> Margin:
        down, up = self._reach(value, weight.seen)
        size = abs(weight.share)
        # Rows in excess that did well flatter the estimate, and missing ones that did well depress it.
        return Margin(size * up, size * down) if weight.share > 0 else Margin(size * down, size * up)

    def _reach(self, value: float, seen: float | None) -> tuple[float, float]:
        outcomes, mean = self.outcomes, self.outcomes.logged.mean
        if self.worst_case or not outcomes.variance:
            lowest, highest = self.worst_case or (outcomes.lowest, outcomes.highest)
            return value - lowest, highest - value
        usual, stray = outcomes.usual_gap, farthest_stray(outcomes)
        lowest = max(min(mean - stray, value - usual), outcomes.lowest)
        highest = min(max(mean + stray, value + usual), outcomes.highest)
        seen = value if seen is None else seen
        return value - min(lowest, seen), max(highest, seen) - value
