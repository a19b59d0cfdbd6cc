"""How much more data would settle an undecided comparison?"""

from dataclasses import dataclass
from math import ceil, floor, inf, log10, sqrt

from scipy.special import ndtri

from replay.estimators.beta import Interval
from replay.estimators.evidence import Evidence
from replay.estimators.outcomes import Outcomes

POWER = 0.8


@dataclass(frozen=True)
class Outlook:
    """Both figures are for a four-in-five chance of a verdict."""

    detectable_lift: float | None  # the smallest true lift that this log would show; None if even the largest would not
    target_lift: float  # the size of lift that `rows_needed` is for
    rows_needed: int | None  # in all; None if more rows would not help


def outlook(outcomes: Outcomes, evidence: Evidence, lift: Interval, alpha: float, growth: float) -> Outlook:
    """`growth` is how many times larger the gates want the log.

    A lift is detected once it passes noise, which falls as 1/sqrt(rows), plus padding, which falls as 1/rows.
    """
    critical = float(ndtri(1 - alpha / 2))
    z = critical + float(ndtri(POWER))
    reach = (lift.high - lift.low) / 2
    variance, slope = _variance(outcomes, evidence, alpha)
    if evidence.value_bets:  # the anytime interval is wider by a factor, not by padding that fades
        variance = max(variance, (reach / critical) ** 2)
    padding = max(reach - critical * sqrt(variance), 0.0)
    # The root of lift = z sqrt(variance + slope lift).
    noise = z * (z * slope + sqrt((z * slope) ** 2 + 4 * variance)) / 2
    # An estimate near 0 would ask for endless rows, so plan for at least a tenth of the noise or the click rate.
    target = max(abs(lift.value), min(noise, outcomes.usual_gap) / 10)
    detectable = noise + padding if noise + padding < outcomes.highest - outcomes.lowest else None
    if growth == inf or not target:
        return Outlook(detectable, target, None)
    at_target = z * sqrt(variance + slope * target)
    root = (at_target + sqrt(at_target**2 + 4 * target * padding)) / (2 * target)
    rows = outcomes.rows * max(root * root, growth, 1.0)
    return Outlook(detectable, target, round_up(rows) if rows < 1e18 else None)


def _variance(outcomes: Outcomes, evidence: Evidence, alpha: float) -> tuple[float, float]:
    """The lift's variance if there is no lift, and its rise for each unit of lift, since more clicks vary more.

    Heavy rows seldom hold a click, so their own variance is a poor guide: they are taken to vary as all rows do.
    """
    sums, logged = evidence.sums, outcomes.logged
    scale = evidence.dependence(outcomes, alpha, favoured=1, avoided=-1) * logged.variance / logged.square
    # By chance, weight is missing from half of all logs, and the interval then allows for it.
    shortfall = (outcomes.usual_gap * evidence.shortfall(outcomes)[1] / outcomes.events) ** 2 / 2
    variance = scale * (sums.favoured.square + sums.avoided.square) + shortfall
    if not outcomes.variance or not sums.favoured.square:
        return variance, 0.0
    # Half the full rise: the lower limit lies between no lift and the true one.
    skew = abs(sum(outcomes.extremes))
    return variance, scale / outcomes.variance * skew * sums.favoured.square * outcomes.events / sums.favoured.total / 2


def round_up(count: float, figures: int = 2) -> int:
    """To few figures, since it is a rough guide."""
    step = 10 ** max(floor(log10(count)) + 1 - figures, 0)
    return int(ceil(count / step) * step)
