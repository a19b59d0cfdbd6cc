"""How much more data would settle an undecided comparison?"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, floor, inf, log10

from scipy.special import ndtri

from replay.estimators.beta import Interval

POWER = 0.8


@dataclass(frozen=True)
class Outlook:
    """Both figures are for a four-in-five chance of a verdict."""

    detectable_lift: float  # the smallest true lift that this log would show
    target_lift: float  # the size of lift that `rows_needed` is for
    rows_needed: int | None  # in all; None if more rows would not help


def outlook(lift: Interval, error: float, rows: int, alpha: float, growth: float) -> Outlook:
    """`error` is the lift's plain standard error, and `growth` what the gates ask of the log's size.

    The interval's reach has a part that falls as 1/sqrt(rows), and padding that falls as 1/rows.
    """
    critical, margin = float(ndtri(1 - alpha / 2)), float(ndtri(POWER))
    reach = (lift.high - lift.low) / 2
    error = min(error, reach / critical)
    noise, padding = (critical + margin) * error, (reach - critical * error) * (1 + margin / critical)
    detectable = noise + padding
    # An estimate near 0 would ask for endless rows, so plan for no less than a tenth of today's noise.
    target = max(abs(lift.value), noise / 10)
    if growth == inf or not target:
        return Outlook(detectable, target, None)
    root = (noise + (noise**2 + 4 * target * padding) ** 0.5) / (2 * target)
    return Outlook(detectable, target, _round_up(rows * max(root**2, growth, 1.0)))


def _round_up(count: float) -> int:
    """To two figures, since it is a rough guide."""
    step = 10 ** max(floor(log10(count)) - 1, 0)
    return int(ceil(count / step) * step)
