"""How much less than production does traffic earn when it is spread evenly?"""

from dataclasses import dataclass

from replay.estimators.gates import ROUNDING
from replay.estimators.intervals import Limits
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import farthest_stray
from replay.planning.pilot import Pilot


@dataclass(frozen=True)
class Cost:
    """How much worse the outcome gets. `value` is None where the log cannot tell."""

    value: float | None
    low: float
    high: float

    def __mul__(self, factor: float) -> Cost:
        return Cost(self.value and self.value * factor + 0.0, self.low * factor + 0.0, self.high * factor + 0.0)


def worst_reward(outcomes: Outcomes) -> float:
    """What untried actions earn at worst: nothing or, where rewards go below that, as far as a verdict allows for."""
    return 0.0 if outcomes.lowest >= 0 else max(outcomes.logged.mean - farthest_stray(outcomes), outcomes.lowest)


def cost_of_exploring(pilot: Pilot, alpha: float) -> Cost:
    """For each event that is explored."""
    outcomes, sums, limits = pilot.outcomes, pilot.even.sums, Limits(pilot.outcomes)
    if max(sums.favoured.largest, sums.avoided.largest) < ROUNDING:  # Production spreads its traffic evenly already.
        return Cost(0.0, 0.0, 0.0)
    untried, mean = pilot.even_untried.share(outcomes.events), outcomes.logged.mean
    if not untried:
        lift = -limits.lift(pilot.even, alpha)
        return Cost(lift.value, lift.low, lift.high)
    at_worst = untried * (mean - worst_reward(outcomes))
    if not pilot.explored:
        return Cost(None, 0.0, at_worst + (1 - untried) * (mean - sums.weights.mean))
    tried = limits.value(pilot.even, alpha)
    return Cost(None, (1 - untried) * (mean - tried.high), at_worst + (1 - untried) * (mean - tried.low))
