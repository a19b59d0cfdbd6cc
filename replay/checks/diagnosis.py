"""All that is wrong with a log, whatever the policy."""

from __future__ import annotations

from dataclasses import dataclass, replace

from replay.checks.delay import Delay, Ends
from replay.checks.findings import Finding
from replay.checks.propensities import Fault, check_propensities
from replay.checks.repeats import SLIGHT, Repeats, check_repeats
from replay.checks.views import Inspected
from replay.errors import listed
from replay.logs.tally import LeftOut, Tally

SKIPPED = "skipped rows"


@dataclass(frozen=True, eq=False)
class Diagnosis:
    inspected: Inspected
    faults: list[Fault]
    repeats: Repeats | None
    delay: Delay | None
    tally: Tally  # With what `convert` left out before.

    @classmethod
    def of(cls, inspected: Inspected, tally: Tally) -> Diagnosis:
        ends = Ends.of(inspected)
        delay = ends.by_action() if ends and len(inspected.actions.actions) > 1 else None
        faults, repeats = check_propensities(inspected), check_repeats(inspected)
        return cls(inspected, faults, repeats, delay, tally + inspected.log.left_out_before)

    def with_policies(self, judged: Inspected) -> Diagnosis:
        """The same faults, on tables that also hold the policies' weights on some of the rows."""
        before = self.inspected.inspection
        after = before.with_policies(judged.inspection)
        pairs = zip(before.all_tables, after.all_tables, strict=True)
        tables = {id(old): new for old, new in pairs}
        faults = [replace(fault, table=tables[id(fault.table)]) for fault in self.faults]
        return replace(self, inspected=replace(self.inspected, inspection=after), faults=faults)

    @property
    def findings(self) -> list[Finding]:
        found = (each.finding for each in (*self.faults, self.repeats, self.delay) if each)
        return list(dict.fromkeys([*found, *filter(None, [self.skipped])]))

    @property
    def lost(self) -> LeftOut:
        return self.tally.lost

    @property
    def lost_share(self) -> float:
        return self.lost.rows / (self.lost.rows + self.tally.placed)

    @property
    def skipped(self) -> Finding | None:
        if not self.lost.rows:
            return None
        causes = f": {listed(self.tally.skipped, 3)}" if self.tally.skipped else " when the log was converted"
        message = f"{self.lost.rows:,} of the rows ({100 * self.lost_share:.2g}%) were skipped{causes}."
        advice = "What they earned is not counted, which can bias every figure. Mend them, and drop --skip-invalid."
        if self.lost.events < self.lost.rows:
            advice += " If an empty outcome stands for 0, say --missing-outcome 0."
        return Finding(SKIPPED, "alarm" if self.lost_share >= 10 * SLIGHT else "note", message, advice)
