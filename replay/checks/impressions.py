"""How often actions were shown, against what their propensities claim.

A row that shows an action with chance p stands for 1 / p rows that could have shown it. So the inverse propensities
of an action's rows add up, on average, to the traffic that offered it, whatever the logger knew or how it changed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, Ints
from replay.checks.axis import Axis
from replay.checks.table import Crosstab, Weighting, regrouped
from replay.estimators.balance import evidence_against, nearest_due, scatter

BY_CELL = ("shown", "weight", "square", "capped", "capped_square", "due")
BY_PART = ("events", "events_square")


@dataclass(frozen=True)
class Noise:
    """What, beyond independent draws, could part the weights from their due."""

    rounding: float = 0.0  # Times a weight, it gives the share by which that may be off.
    design_effect: float = 1.0
    heaviest_event: float = 1.0
    heaviest: float = 1.0  # The largest weight that was seen, or that a propensity near 1 implies for other actions.


@dataclass(frozen=True, eq=False)
class Impressions:
    """Arrays of parts × actions, over the rows on which the logger had a choice."""

    shown: Floats  # Events.
    weight: Floats
    square: Floats
    capped: Floats
    capped_square: Floats
    due: Floats  # What `weight` should come to.
    events: Floats  # This and the next are for the whole part.
    events_square: Floats
    noise: Noise

    @classmethod
    def of(cls, table: Crosstab, actions: Axis, noise: Noise) -> Impressions:
        """`actions` are all those shown, of which the table may hold several in a column."""
        drawn, inverse, capped = table[Weighting.DRAWN], table[Weighting.INVERSE], table[Weighting.CAPPED]
        events, squares = drawn.total.sum(axis=1, keepdims=True), drawn.square.sum(axis=1, keepdims=True)
        is_listed = Weighting.OFFERED in table.names
        due = table[Weighting.OFFERED].total if is_listed else events * np.bincount(table.actions.places(actions))
        return cls(drawn.total, *inverse[:2], *capped[:2], due, events, squares, noise)

    def grouped(self, groups: Ints) -> Impressions:
        count = int(groups[-1]) + 1
        return self._changed(BY_CELL + BY_PART, lambda sums: regrouped(sums, groups, count))

    def part(self, index: int) -> Impressions:
        return self._changed(BY_CELL + BY_PART, lambda sums: sums[index : index + 1])

    def whole(self) -> Impressions:
        """All parts as one."""
        return self.grouped(np.zeros(len(self.due), np.intp))

    def pooled(self) -> Impressions:
        """All actions as one."""
        return self._changed(BY_CELL, lambda sums: sums.sum(axis=1, keepdims=True))

    def _changed(self, names: tuple[str, ...], change: Callable[[Floats], Floats]) -> Impressions:
        return Impressions(**{name: change(own) if name in names else own for name, own in vars(self).items()})  # type: ignore[arg-type]

    @property
    def ratio(self) -> Floats:
        """How often each was shown, as a multiple of the claim: the mean weight of always showing it."""
        return self.weight / self.due.clip(1e-300)

    @property
    def mean(self) -> float:
        return float(self.weight.sum() / max(float(self.due.sum()), 1e-300))

    @property
    def effective_rows(self) -> Floats:
        return self.weight**2 / self.square.clip(1e-300)

    def scatter(self, around: Floats) -> Floats:
        """The sum of squares of the rows' weights about those that would come to `around`."""
        return scatter(self.weight, self.square, around, self._rows)

    @property
    def _rows(self) -> Floats:
        return self.events**2 / self.events_square.clip(1e-300)

    @property
    def rounding(self) -> Floats:
        """The share by which rounded propensities could have moved each weight."""
        typical = self.square / self.weight.clip(1e-300) * self.events / self.events_square.clip(1e-300)
        return self.noise.rounding * typical

    def allowed(self, limit: Floats | float = 1.0) -> Floats:
        """`limit` times the due, moved towards the weight by as much as rounding could."""
        return nearest_due(self.weight, limit * self.due, self.rounding)

    def excess(self, limit: Floats | float = 1.0) -> Floats:
        """The evidence that each ratio is above `limit`, as a log of odds."""
        due = self.allowed(limit)
        pairs = (self.weight, self.square), (self.capped, self.capped_square)
        return np.maximum(*(self._evidence(weight, square, due) * (weight > due) for weight, square in pairs))

    def deficit(self) -> Floats:
        """The evidence that weight is missing, whether or not heavier rows than any seen would make it up."""
        due = self.allowed()
        return self._evidence(self.weight, self.square, due) * (self.weight < due) * (self.effective_rows >= 10)

    def shortfall(self, limit: float) -> Floats:
        """The evidence that each ratio is below `limit`, unless there are weights beyond `heaviest` (Chernoff)."""
        due, noise = self.allowed(limit), self.noise
        variance = due * noise.heaviest * noise.heaviest_event * noise.design_effect
        return (due - self.weight).clip(0) ** 2 / (2 * variance).clip(1e-300)

    def departures(self, slack: float) -> Floats:
        """How far each ratio lies from its part's mean, beyond that share of it, in squared standard errors."""
        share, pooled = self.due / self.due.sum(axis=1, keepdims=True).clip(1e-300), self.pooled()
        even = share * pooled.weight
        variance = np.maximum(self.square, share * pooled.square) * self.noise.design_effect
        return (np.abs(self.weight - even) - slack * even).clip(0) ** 2 / variance.clip(1e-300)

    def _evidence(self, weight: Floats, square: Floats, due: Floats) -> Floats:
        dispersion = scatter(weight, square, due, self._rows) / np.where(weight > 0, weight, np.inf)
        unit = self.noise.heaviest_event * due / self.events.clip(1e-300)
        return evidence_against(weight, due, dispersion, unit) / self.noise.design_effect
