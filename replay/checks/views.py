"""An inspection laid out for testing: the ways to part the log, and what blurs every test alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from replay.arrays import Floats, Ints
from replay.checks.impressions import Impressions, Noise
from replay.checks.inspection import ACTIONS, ALONG, CLUSTERS, Inspection
from replay.checks.table import Crosstab, Weighting
from replay.estimators.outcomes import Outcomes
from replay.logs.log import Log

MODEL_NOISE = 3.0  # Estimated propensities vary with their sample too, which about trebles a sum's variance.


@dataclass(frozen=True, eq=False)
class View:
    """The log in parts: by a column, or with none, along the log."""

    table: Crosstab
    column: str | None
    rows: range  # Positions.

    @cached_property
    def levels(self) -> list[Ints]:
        return self.table.parts.levels(self.table.by_part(Weighting.LOGGED).total)

    @property
    def tests(self) -> int:
        return sum(int(groups[-1]) + 1 for groups in self.levels)

    def where(self, groups: Ints, group: int) -> str:
        """Such as " in rows 1 to 500"."""
        parts, (first, *_, last) = self.table.parts, np.flatnonzero(groups == group)[[0, -1]].tolist()
        if self.column:
            return f" where {self.column} is {parts.span(first, last)}"
        stop = int(parts.starts[last + 1]) if last + 1 < len(parts) else self.rows.stop
        return f" in rows {max(int(parts.starts[first]), self.rows.start) + 1:,} to {stop:,}"

    @property
    def advice(self) -> str:
        if self.column is None or self.table.parts.scale == "time":
            return "Find what changed there, and judge a period that is free of it."
        return (
            f"If {self.column} describes the action that was shown, as a bid does, give it for every action in"
            " --action-features. Otherwise it must be known before the action, and the propensity must be the chance"
            f" given {self.column}."
        )


@dataclass(frozen=True, eq=False)
class Inspected:
    """A log, with all that was gathered from it."""

    log: Log
    inspection: Inspection

    @property
    def outcomes(self) -> Outcomes:
        return self.inspection.outcomes

    @property
    def actions(self) -> Crosstab:
        return self.inspection.tables[ACTIONS]

    @property
    def is_estimated(self) -> bool:
        return self.log.roles.propensity == "estimate"

    @cached_property
    def along(self) -> View | None:
        """A file that was sorted by what came after the action, or by its loggers, has lost its order."""
        rows = self.actions[Weighting.ROWS].total[0]
        model = self.log.propensity_model
        if self.inspection.order.is_sorted(rows, self.outcomes.informative_share) or (model and not model.holds_along):
            return None
        return self._view(self.inspection.tables[ALONG], None)

    @cached_property
    def views(self) -> list[View]:
        columns = (self._view(table, name) for name, table in self.inspection.columns.items())
        return [view for view in (self.along, *columns) if view and len(view.table.parts) > 1]

    @property
    def timeline(self) -> View | None:
        timed = (view for view in self.views if view.column == self.log.roles.time and view.table.parts.scale == "time")
        return next(timed, self.along)

    def impressions(self, table: Crosstab) -> Impressions:
        return Impressions.of(table, self.actions.actions, self._noise)

    def design_effect(self, name: str) -> float:
        """How many times over a policy's total weight varies as much as on independent rows with logged chances."""
        model = MODEL_NOISE if self.is_estimated else 1.0
        if not (table := self.inspection.tables.get(CLUSTERS)):
            return model
        policy, logged = table.by_part(name), table.by_part(Weighting.LOGGED)
        mean = policy.total.sum() / logged.total.sum()
        independent = policy.square.sum() - mean**2 * logged.square.sum()
        return model * _design_effect(policy.total - mean * logged.total, float(independent), logged.total)

    @cached_property
    def outcome_effect(self) -> float:
        """The design effect of the mean outcome."""
        if not (table := self.inspection.tables.get(CLUSTERS)):
            return 1.0
        logged, whole = table.by_part(Weighting.LOGGED), self.outcomes.logged
        gaps = logged.first - logged.total * logged.first.sum() / logged.total.sum()
        scale = self.outcomes.variance or 1.0
        return _design_effect(gaps / scale**0.5, whole.scatter(whole.offset) / scale, logged.total)

    def _view(self, table: Crosstab, column: str | None) -> View:
        order = self.inspection.order
        return View(table, column, range(order.first, order.last + 1))

    @cached_property
    def _noise(self) -> Noise:
        largest, written = self.inspection.largest, self.inspection.propensities
        choices = largest.candidates or len(self.actions.actions)
        implied = (choices - 1) / (1 - largest.chance) / max(largest.candidates, 1) if largest.chance < 1 else 0.0
        rounding = 0.0
        if written.table and written.error:
            squares = written.table.by_part(Weighting.INVERSE).square
            rounding = float(squares @ written.errors / max(float(squares.sum()), 1e-300)) * max(largest.candidates, 1)
        effect = MODEL_NOISE if self.is_estimated else 1.0
        if table := self.inspection.tables.get(CLUSTERS):
            buckets = Impressions.of(table, self.actions.actions, Noise())
            effect *= max(
                _design_effect(
                    each.weight - whole.ratio * each.due, float(whole.scatter(whole.weight).sum()), each.events
                )
                for each in (buckets, buckets.pooled())
                for whole in [each.whole()]
            )
        return Noise(rounding, effect, largest.events, max(largest.inverse, implied))


def _design_effect(gaps: Floats, independent: float, events: Floats) -> float:
    """From each bucket's departure. It is known less well the fewer the buckets, so it is raised as Student's t is."""
    ratio = float(np.square(gaps).sum() / independent) if independent > 1e-9 * events.sum() else 1.0
    buckets = events.sum() ** 2 / max(np.square(events).sum(), 1e-300)
    return max(ratio, 1.0) * float(1 + 10 / max(buckets - 1, 0.1))
