"""Do one policy's weights average 1 in every part of the log, and add up to its traffic on every action?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats
from replay.checks.table import Sums, Weighting, regrouped
from replay.checks.views import Inspected, View
from replay.estimators.balance import ENOUGH_ROWS, Sizes, credit, evidence_against, nearest_due, needed, scatter
from replay.estimators.unaccounted import BALANCE, CHANCE, Flaw, Unaccounted


@dataclass(frozen=True)
class WeightTest:
    inspected: Inspected
    name: str
    rounding: float
    unsupported: float

    def within(self, view: View) -> Iterator[Flaw]:
        """The parts that stand out, however they are grouped."""
        table, events = view.table, self.inspected.outcomes.events
        fine = np.stack([table.by_part(self.name), table.by_part(Weighting.LOGGED)])
        worst: list[tuple[float, Flaw]] = []
        for groups in view.levels:
            own, logged = (Sums(*each) for each in regrouped(fine, groups, int(groups[-1]) + 1, axis=2))
            rows = logged.total**2 / logged.square.clip(1e-300)
            # Traffic that is known to be unsupported is counted already, in whichever parts it lies.
            due = own.total.clip(logged.total * (1 - self.unsupported), logged.total)
            gaps, real = self._gaps(own, due, rows, view.tests)
            if not gaps.any():
                continue
            group = int(np.abs(gaps).argmax())
            mean = own.total[group] / logged.total[group]
            reason = (
                f"Its importance weights average {mean:.3g}{view.where(groups, group)}, and should average 1 there."
            )
            seen = table.pivot + logged.first / logged.total.clip(1e-300)
            parts = tuple(Unaccounted(gaps[each] / events, seen[each]) for each in np.flatnonzero(gaps))
            lacks = " It may take actions that production never took there." * bool(mean < 1)
            flaw = Flaw(
                BALANCE,
                f"{reason}{lacks} {view.advice if real == 1 else CHANCE}",
                parts,
                certain=real == 1,
                of_log=False,
            )
            worst.append((np.abs(gaps).sum(), flaw))
        if worst:  # The coarsest grouping that shows most of it says best where it lies.
            size, largest = max(worst, key=lambda pair: pair[0])
            yield replace(largest, reason=[flaw for each, flaw in worst if each > 0.7 * size][-1].reason)

    def by_action(self, traffic: Floats) -> Iterator[Flaw]:
        """`traffic` is what it sends to each action of the table. Those seen too seldom to test are left out."""
        table, events = self.inspected.actions, self.inspected.outcomes.events
        own = Sums(*(each[0] for each in table[self.name]))
        tested = np.flatnonzero((table[Weighting.ROWS].total[0] >= ENOUGH_ROWS) & (traffic > 0))
        if len(tested) < 2:
            return
        own, due = Sums(*(each[tested] for each in own)), traffic[tested]
        rows = self.inspected.outcomes.logged.effective_rows
        gaps, real = self._gaps(own, due, rows, len(due), self._by_action_rounding[tested])
        if gaps.any():
            worst = int(np.abs(gaps).argmax())
            reason = (
                f"Its importance weights on action {table.actions.value(int(tested[worst]))} come to"
                f" {own.total[worst] / due[worst]:.3g} times the traffic that it sends there, and should match it:"
                " production rarely or never took it on those rows, or the propensities are wrong. Run `replay audit`."
            )
            yield Flaw(
                BALANCE,
                reason,
                tuple(Unaccounted(gap / events) for gap in gaps[gaps != 0]),
                certain=real == 1,
                of_log=False,
            )

    @property
    def _by_action_rounding(self) -> Floats:
        impressions = self.inspected.impressions(self.inspected.actions)
        return np.maximum(impressions.rounding[0], self.rounding)

    def _gaps(
        self, own: Sums, due: Floats, rows: Sizes, tests: int, rounding: Floats | None = None
    ) -> tuple[Floats, float]:
        """The part of each gap that is taken to be real, and the most credit that any got."""
        logged = self.inspected.outcomes.logged
        due = nearest_due(own.total, due, self.rounding if rounding is None else rounding)
        variance = scatter(own.total, own.square, due, rows)
        # A part that lacks its heavy rows shows too little variance of its own.
        dispersion = variance / np.where(own.total > 0, own.total, np.inf)
        usual = variance.sum() / (own.total.sum() or np.inf)
        dispersion = np.where(own.total < due, np.maximum(dispersion, usual), dispersion)
        effect, unit = self.inspected.design_effect(self.name), self.inspected.inspection.largest.events
        real = credit(evidence_against(own.total, due, dispersion, unit) / effect, needed(tests))
        # Many parts may each be off by too little to tell, and all together by far more than chance allows.
        ample = own.total**2 > ENOUGH_ROWS * own.square
        if (count := int(ample.sum())) > 4:
            centred = due * own.total[ample].sum() / max(float(due[ample].sum()), 1e-300)
            unit = logged.square / logged.total
            ratio = 2 * evidence_against(own.total, centred, dispersion, unit)[ample].sum() / effect / (count - 1)
            if ratio > 1:
                together = credit((count - 1) / 2 * (ratio - 1 - np.log(ratio)), needed(10))
                real = np.maximum(real, ample * together * np.sqrt(1 - 1 / ratio))
        return real * (own.total - due), float(real.max())
