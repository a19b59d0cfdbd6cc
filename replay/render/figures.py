"""Values and lifts as text, all to one precision."""

from dataclasses import dataclass
from math import floor, log10


@dataclass(frozen=True)
class Figures:
    """Rates are shown as percentages, and their differences in percentage points."""

    is_rate: bool
    decimals: int

    @classmethod
    def resolving(cls, step: float, is_rate: bool) -> Figures:
        """With enough decimals to give two figures of `step`, such as the width of an interval."""
        step *= 100 if is_rate else 1
        return cls(is_rate, min(max(1 - floor(log10(step)), 0), 12) if step > 0 else 2)

    @property
    def scale(self) -> float:
        return 100.0 if self.is_rate else 1.0

    def value(self, value: float) -> str:
        return f"{value * self.scale:z,.{self.decimals}f}{'%' * self.is_rate}"

    def lift(self, lift: float) -> str:
        """A limit that rounds to 0 keeps its sign, on which the verdict rests."""
        return f"{lift * self.scale + 0.0:+,.{self.decimals}f}"

    def size(self, lift: float) -> str:
        """A lift inside a sentence."""
        return f"{abs(lift) * self.scale:,.{self.decimals}f}{' points' * self.is_rate}"

    def lift_within(self, lift: float, low: float, high: float) -> str:
        """A lift and its interval inside a sentence."""
        return f"{self.lift(lift)} ({self.lifts(low, high)}){' points' * self.is_rate}"

    def values(self, low: float, high: float) -> str:
        return f"{self.value(low)} to {self.value(high)}"

    def lifts(self, low: float, high: float) -> str:
        return f"{self.lift(low)} to {self.lift(high)}"


def percent(share: float) -> str:
    """A relative lift."""
    return f"{share + 0.0:+,.{1 if abs(share) >= 0.01 else 2}%}"


def percents(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"
