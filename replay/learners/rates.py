"""Learning rates: a number, or a way to choose one."""

import math
from typing import Any, NamedTuple

from replay.errors import ReplayError
from replay.learners.compiling import kernel

RATES = ("adaptive", "theory", "doubling", "anytime")
ADAPTIVE, THEORY, DOUBLING, ANYTIME, FIXED = range(5)


class Schedule(NamedTuple):
    """A rate as compiled code takes it."""

    kind: int
    value: float  # the rate itself if it is fixed, else the horizon

    @classmethod
    def of(cls, rate: float | str, horizon: int | None) -> "Schedule":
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


@kernel
def horizon(schedule: Schedule, t: float) -> float:
    """The number of rounds to tune for in round t."""
    if schedule.kind == THEORY:
        return schedule.value
    if schedule.kind == DOUBLING:
        return 2.0 ** math.floor(math.log2(t + 0.5))
    return float(t)


@kernel
def restarts(schedule: Schedule, t: float, tuned_for: Any, index: int) -> bool:
    """Whether the doubling trick forgets everything now. `tuned_for[index]` remembers the last horizon."""
    if schedule.kind != DOUBLING or tuned_for[index] == horizon(schedule, t):
        return False
    tuned_for[index] = horizon(schedule, t)
    return True
