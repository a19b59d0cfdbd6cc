"""Learning rates: a number, or a way to choose one."""

import math
from typing import NamedTuple

from replay.compiling import kernel
from replay.errors import ReplayError

RATES = ("adaptive", "theory", "doubling", "anytime")
ADAPTIVE, THEORY, DOUBLING, ANYTIME, FIXED = range(5)


class Schedule(NamedTuple):
    """A rate as compiled code takes it."""

    kind: int
    value: float  # the rate itself if it is fixed, else the horizon

    @classmethod
    def of(cls, rate: float | str, horizon: int | None) -> Schedule:
        if not isinstance(rate, str):
            return cls(FIXED, float(rate))
        if rate == "theory" and horizon is None:
            raise ReplayError("The theory's rate needs the number of rounds: give it, or use the rate 'anytime'.")
        return cls(RATES.index(rate), float(max(horizon or 1, 1)))

    def price(self, power: float) -> float:
        """The factor that not knowing the horizon adds to a regret bound of order T^power."""
        if self.kind == DOUBLING:
            return 2**power / (2**power - 1)
        return 2**0.5 if self.kind == ANYTIME else 1.0


class Round(NamedTuple):
    t: int
    schedule: Schedule
    explores: bool = False


@kernel
def horizon(schedule: Schedule, t: float) -> float:
    """The number of rounds to tune for in round t."""
    if schedule.kind == THEORY:
        return schedule.value
    if schedule.kind == DOUBLING:
        return 2.0 ** math.floor(math.log2(t + 0.5))
    return float(t)


@kernel
def restarts(now: Round, tuned_for: float) -> bool:
    """Whether the doubling trick forgets all that was learned for that horizon."""
    return now.schedule.kind == DOUBLING and tuned_for != horizon(now.schedule, now.t)
