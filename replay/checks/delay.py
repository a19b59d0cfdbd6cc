"""Outcomes that had not arrived when the log was cut. Where one side's come later, its end sags and the other's not."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from replay.arrays import Floats
from replay.checks.findings import Finding
from replay.checks.inspection import ALONG
from replay.checks.table import Sums, Weighting
from replay.checks.views import Inspected, View
from replay.estimators.balance import ENOUGH_ROWS, credit, needed
from replay.estimators.moments import Moments
from replay.estimators.unaccounted import Margin

CHECK = "late outcomes"
ENDS = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 16])
ENOUGH_TO_DIFFER = 5.2  # The evidence that a side sags more than the rest, which in a quiet season sag too.
NEWEST_LAST = 10  # The odds that a file ends with its newest rows.
SAFETY = 2.0  # The rows before the end lack some outcomes too.


def why_not(inspected: Inspected) -> str | None:
    """Only where most rows earn nothing, as with clicks and revenue, does a late outcome look like none."""
    if not inspected.outcomes.variance or not inspected.outcomes.one_sided:
        return "the outcome is not a rare event, as a click is"
    return None if inspected.timeline else "the file is sorted, and has no --time"


@dataclass(frozen=True)
class Delay:
    finding: Finding
    credit: float


@dataclass(frozen=True, eq=False)
class Ends:
    """The last half, quarter, eighth and sixteenth of a log, each against the rows before it."""

    inspected: Inspected
    view: View
    newest_first: bool

    @classmethod
    def of(cls, inspected: Inspected) -> list[Ends]:
        view = inspected.timeline
        return [] if not view or why_not(inspected) else cls._both(inspected, view)

    @classmethod
    def of_metric(cls, inspected: Inspected, name: str) -> list[Ends]:
        own, view, log = inspected.inspection.metrics[name], inspected.timeline, inspected.log
        if not view or not own.outcomes.variance or not own.outcomes.one_sided:
            return []
        inspection = replace(inspected.inspection, outcomes=own.outcomes, tables=own.tables)
        measured = Inspected(replace(log, roles=replace(log.roles, outcome=name)), inspection)
        return cls._both(measured, replace(view, table=own.columns[view.column] if view.column else own.tables[ALONG]))

    @classmethod
    def _both(cls, inspected: Inspected, view: View) -> list[Ends]:
        """With no time to go by, the newest rows may be the file's first."""
        return [cls(inspected, view, newest_first) for newest_first in ([False] if view.column else [False, True])]

    @cached_property
    def by_action(self) -> Delay | None:
        """Heavy weights can sway the weighted rates, and a new logger the plain ones, so it must show in both."""
        table = self.view.table
        credits = [
            self._sags(own, Sums(*(each.sum(axis=1, keepdims=True) - each for each in own)))
            for own in (table[Weighting.LOGGED], table[Weighting.INVERSE])
        ]
        real, end, action = _clearest(np.minimum(*credits))
        who = "some actions" if table.actions.labels is None else f"action {table.actions.value(action)}"
        return self._delay(real, end, who)

    def of_policy(self, name: str, weights: Moments) -> Delay | None:
        """Its own rows against what is left of production's."""
        own, logged = self.view.table.by_part(name), self.view.table.by_part(Weighting.LOGGED)
        share, outcomes = 1 / max(weights.largest, 1.0), self.inspected.outcomes
        square = logged.square * (1 - 2 * share * own.total / logged.total.clip(1e-300)) + share**2 * own.square
        rest = Sums(logged.total - share * own.total, square.clip(0), logged.first - share * own.first)
        # Its heavy rows may hold more than their share of the outcomes.
        usual = outcomes.logged.variance * outcomes.logged.effective_rows * self._level(weights.mean)
        own = own._replace(square=own.square * max(weights.variance * weights.effective_rows / usual, 1.0))
        sides = Sums(*map(np.column_stack, zip(own, rest, strict=True)))
        real, end, side = _clearest(self._sags(sides, Sums(*(each[:, ::-1] for each in sides))))
        return self._delay(real, end, "the actions that it avoids" if side else "the actions that it favours")

    def lacking(self, name: Weighting | str, real: float) -> Margin:
        """How much a weighted mean could yet change."""
        sums = Sums(*(each[:, None] for each in self.view.table.by_part(name)))
        before, end, _ = self._rates(sums)
        size = real * SAFETY * max(float((self._shares * (before - end)[:, 0]).max()), 0.0)
        return self._margin(size)

    def deepest(self, real: float) -> Margin:
        """The same for a mean over any of the rows, which may all lie at the end: the largest sag of any action."""
        before, end, variance = self._rates(self.view.table[Weighting.INVERSE])
        return self._margin(real * SAFETY * max(float((before - end - np.sqrt(variance))[1].max()), 0.0))

    def _level(self, mean: float) -> float:
        outcomes = self.inspected.outcomes
        return max(abs(mean - outcomes.usual_end) / outcomes.usual_gap, 0.5)

    def _margin(self, size: float) -> Margin:
        return Margin(above=size) if self._sign > 0 else Margin(below=size)

    @cached_property
    def _in_end(self) -> Floats:
        """Ends × parts."""
        events = self.view.table.by_part(Weighting.LOGGED).total
        middles = (events.cumsum() - events / 2) / events.sum()
        return 1.0 * (middles < ENDS[:, None] if self.newest_first else middles > 1 - ENDS[:, None])

    @property
    def _shares(self) -> Floats:
        events = self.view.table.by_part(Weighting.LOGGED).total
        return self._in_end @ events / events.sum()

    @property
    def _sign(self) -> float:
        outcomes = self.inspected.outcomes
        return 1.0 if outcomes.usual_end == outcomes.lowest else -1.0

    def _rates(self, sums: Sums) -> tuple[Floats, Floats, Floats]:
        """For each end and side: the rate before it, the rate in it, and the variance of their difference."""
        outcomes = self.inspected.outcomes
        earned = self._sign * (sums.first + (self.view.table.pivot - outcomes.usual_end) * sums.total)
        rates, noise = [], np.zeros((len(ENDS), earned.shape[1]))
        for rows in 1 - self._in_end, self._in_end:
            total = rows @ sums.total
            is_seen = (total > 0) & (total**2 >= ENOUGH_ROWS * (rows @ sums.square))
            total = np.where(is_seen, total, 1.0)
            rates.append(rows @ earned / total)
            noise += np.where(is_seen, rows @ sums.square / total**2, np.inf)
        # A side that earns more varies more, as counts do. Rows that were thinned carry no clicks, and no variance.
        rate = np.maximum(earned.sum(axis=0) / sums.total.sum(axis=0).clip(1e-300), outcomes.usual_gap / 2)
        thinning = outcomes.informative_weight * outcomes.events / outcomes.logged.square
        variance = noise * rate * outcomes.variance / outcomes.usual_gap * thinning * self.inspected.outcome_effect
        return rates[0], np.where(np.isfinite(noise), rates[1], rates[0]), variance

    def _sags(self, own: Sums, rest: Sums) -> Floats:
        """For each end and side, the credit for a sag that the rest do not share. Clearer ones get a trace more."""
        (before, end, variance), (others, others_end, others_variance) = self._rates(own), self._rates(rest)
        scale = before / others.clip(self.inspected.outcomes.usual_gap / 10)
        sag = (before - end).clip(0)
        apart = (sag - scale * (others - others_end).clip(0)).clip(0)
        alone = sag**2 / (2 * variance).clip(1e-300)
        together = variance + scale.clip(1e-9) ** 2 * others_variance
        tests = sag.size * (NEWEST_LAST if self.newest_first else 1)
        real = credit(alone, needed(tests)) * credit(apart**2 / (2 * together).clip(1e-300), ENOUGH_TO_DIFFER)
        return real * (1 + 1e-12 * alone)

    def _delay(self, real: float, end: int, who: str) -> Delay | None:
        if not real:
            return None
        view, outcome = self.view, self.inspected.log.roles.outcome
        where = view.where(self._in_end[end].astype(np.intp), 1)
        place = "start, which may be its newest rows," if self.newest_first else "end"
        flags = "--until" if self.inspected.log.roles.time else "--time and --until"
        return Delay(
            Finding(
                CHECK,
                "alarm" if real == 1 else "note",
                f"The log's {place} looks incomplete: {outcome} falls off for {who}, more than for the rest,{where}.",
                f"If outcomes were still to arrive, leave out the rows that are too recent, with {flags}."
                " If it really did worse there, the figures hold only for the log as a whole.",
            ),
            real,
        )


def _clearest(credits: Floats) -> tuple[float, int, int]:
    end, side = np.unravel_index(credits.argmax(), credits.shape)
    return min(float(credits.max()), 1.0), int(end), int(side)
