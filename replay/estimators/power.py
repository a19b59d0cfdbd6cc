"""The chance that a log which has yet to be written will show a lift.

No formula stands in for the verdict here. The sums that such a log should hold are put to the real interval and gates.
"""

from dataclasses import dataclass, replace
from math import exp, log, pi, sqrt

from scipy.special import ndtr, ndtri

from replay.estimators.beta import Beta
from replay.estimators.gates import LEAST_DIFFERING_ROWS
from replay.estimators.moments import Moments
from replay.estimators.outcomes import AMPLE, Outcomes
from replay.estimators.planning import POWER, round_up

MOST_ROWS = 1e18


@dataclass(frozen=True)
class Earnings:
    """The rewards of some traffic."""

    mean: float
    variance: float

    def shifted(self, by: float, outcomes: Outcomes) -> Earnings:
        """Clicks and purchases become more or less frequent, which moves their variance. Other rewards just shift."""
        mean, end = self.mean + by, outcomes.usual_end
        if not outcomes.one_sided or self.mean == end:
            return Earnings(mean, self.variance)
        square = (self.variance + (self.mean - end) ** 2) * (mean - end) / (self.mean - end)
        return Earnings(mean, max(square - (mean - end) ** 2, 0.0))


@dataclass(frozen=True)
class Weighing:
    """How much more one policy will weigh a row than the other does, on one side of a comparison."""

    square: float  # The mean square, over all rows.
    largest: float


@dataclass(frozen=True)
class Prospect:
    """A comparison to come, on rows like those of `outcomes`."""

    outcomes: Outcomes
    alpha: float
    moved: float  # The share of the traffic on which the two policies differ.
    earnings: Earnings  # Of that traffic, today.
    favoured: Weighing
    avoided: Weighing
    dependence: float = 1.0
    unexplained: float = 1.0  # The share of the variance that the context leaves.
    supported: bool = False  # Every action will have had an even chance.

    def rows_to_detect(self, lift: float) -> int | None:
        """The fewest rows that give the verdict `better` four times in five."""
        few, many = 0.0, log(MOST_ROWS)
        if self.power(MOST_ROWS, lift) < POWER:
            return None
        while many - few > 1e-4:
            middle = (few + many) / 2
            few, many = (few, middle) if self.power(exp(middle), lift) >= POWER else (middle, many)
        return round_up(exp(many), 3)  # Near a gate, a tenth more rows would add much power.

    def power(self, rows: float, lift: float) -> float:
        outcomes = _grown(self.outcomes, rows)
        sides = (self._side(outcomes, each, self.earnings) for each in (self.favoured, self.avoided))
        scarcer = min(sides, key=lambda side: side.effective_rows)

        def chance_of(share: float) -> float:
            """That the scarcer side gets at least that share of the rows that it is due."""
            return float(ndtr((1 - share) * sqrt(scarcer.effective_rows)))

        plain, modelled = (self._chance(outcomes, lift, left) for left in (1.0, min(self.unexplained, 1.0)))
        is_ample = chance_of(AMPLE / outcomes.informative_rows(scarcer))  # Otherwise no model is used.
        return chance_of((LEAST_DIFFERING_ROWS - 0.5) / scarcer.effective_rows) * (
            plain + is_ample * (modelled - plain)
        )

    def _chance(self, outcomes: Outcomes, lift: float, unexplained: float) -> float:
        """That the interval clears 0. It is closest near four in five, being that of a log which is just so unlucky."""
        raised, bad_luck = self.earnings.shifted(lift / self.moved, outcomes), float(ndtri(POWER))
        ours, theirs = self._side(outcomes, self.favoured, raised), self._side(outcomes, self.avoided, self.earnings)
        scale = self.dependence * unexplained
        if not (error := sqrt(scale * (ours.variance + theirs.variance))):
            return 1.0
        step = bad_luck * scale / error
        favoured = self._side(outcomes, self.favoured, raised.shifted(-step * ours.variance, outcomes))
        avoided = self._side(outcomes, self.avoided, self.earnings.shifted(step * theirs.variance, outcomes))
        low = self._lower_limit(Beta(outcomes, self.alpha, self.dependence, unexplained), favoured, avoided)
        return float(ndtr(bad_luck + low / self.moved / error))

    def _lower_limit(self, beta: Beta, favoured: Moments, avoided: Moments) -> float:
        """By chance half of all logs lack some of the policy's weight, for which the interval is padded further."""
        missing = 0.0 if self.supported else sqrt(2 / pi) * favoured.total_error(beta.outcomes.rows)
        whole = beta.lift(favoured, avoided, favoured, (0.0, 0.0)).low
        lacking = beta.lift(favoured, avoided, avoided, (missing, 0.0)).low
        if beta.unexplained == 1:  # Then a lift reaches no further than the two values do.
            rival = beta.value(beta.outcomes.logged, 1.0)
            lacking = max(lacking, whole - (rival.high - rival.value))
        return (whole + lacking) / 2

    def _side(self, outcomes: Outcomes, weighing: Weighing, earnings: Earnings) -> Moments:
        events, mean = outcomes.events, min(max(earnings.mean, outcomes.lowest), outcomes.highest)
        scatter = weighing.square * events * outcomes.informative_weight * earnings.variance
        square = weighing.square * outcomes.logged.square
        return Moments(mean, self.moved * events, square, 0.0, 0.0, scatter, weighing.largest)


def _grown(outcomes: Outcomes, rows: float) -> Outcomes:
    """The same rewards, in a log of that many rows."""
    times, logged = rows / outcomes.rows, outcomes.logged
    sums = {name: getattr(logged, name) * times for name in ("total", "square", "first", "cross", "second")}
    powers = tuple(power * times for power in outcomes.powers)
    return replace(outcomes, rows=max(round(rows), 1), logged=replace(logged, **sums), powers=powers)
