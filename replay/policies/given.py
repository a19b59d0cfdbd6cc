"""How users describe a policy before there is a log to read it against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from replay.errors import ReplayError, number_or_word


@dataclass(frozen=True)
class GivenScorer:
    """The settings of a `replay.Scorer`, which describes them."""

    model: object
    times: str | None = None
    columns: Sequence[str] | None = None
    frame: Literal["polars", "pandas"] | None = None
    lowest: bool | None = None

    def __post_init__(self) -> None:
        if self.frame not in (None, "polars", "pandas"):
            raise ReplayError(f"frame is {self.frame!r}, but must be 'polars' or 'pandas'.")
        if not isinstance(self.times, str | None):
            raise ReplayError(f"times is {self.times!r:.60}, but must be the name of a column, such as 'bid'.")


@dataclass(frozen=True)
class Greedy:
    """Marks a fitted classifier as always playing its likeliest class."""

    model: object


@dataclass(frozen=True)
class Softmax:
    """Plays each action with a chance in proportion to exp(score / temperature)."""

    scorer: object
    temperature: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "temperature", number_or_word("The temperature", self.temperature, (), positive=True))


@dataclass(frozen=True)
class Explore:
    """Spreads the share `epsilon` of the traffic evenly, and leaves the rest to the policy."""

    policy: object
    epsilon: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", number_or_word("epsilon", self.epsilon, ()))
        if not 0 <= self.epsilon <= 1:
            raise ReplayError(f"epsilon is {self.epsilon:g}, but must be a share of the traffic, from 0 to 1.")


Wrapper = GivenScorer | Greedy | Softmax | Explore  # The first field of each is what it wraps.
