"""All that is wrong with a log, whatever the policy."""

from dataclasses import dataclass, replace
from functools import cached_property

from replay.checks.delay import Ends
from replay.checks.findings import Finding
from replay.checks.inspection import ALONG
from replay.checks.propensities import PropensityFault, check_propensities
from replay.checks.repeats import SLIGHT, Repeats, check_repeats
from replay.checks.slots import check_kind
from replay.checks.views import Inspected
from replay.errors import listed
from replay.logs.tally import LeftOut, Tally

LEFT_OUT = "rows left out"
SURE, FEWEST = 0.95, 10  # No honest column makes the rarer outcome so sure, on so many rows.


@dataclass(frozen=True, eq=False)
class Diagnosis:
    inspected: Inspected
    faults: list[PropensityFault]
    repeats: Repeats | None
    tally: Tally  # With what `convert` left out before.
    kind: Finding | None  # The propensities of slots are of another kind than was said.

    @classmethod
    def of(cls, inspected: Inspected, tally: Tally) -> Diagnosis:
        faults, along = check_propensities(inspected), inspected.inspection.tables[ALONG]
        elsewhere = [fault.finding for fault in faults if fault.table is not along]
        is_local = any(fault.certain and fault.finding not in elsewhere for fault in faults)
        kind, repeats = check_kind(inspected.log), check_repeats(inspected, is_local)
        return cls(inspected, faults, repeats, tally + inspected.log.left_out_before, kind)

    def with_policies(self, judged: Inspected) -> Diagnosis:
        """The same faults, on tables that also hold the policies' weights on some of the rows."""
        before = self.inspected.inspection
        after = before.with_policies(judged.inspection)
        pairs = zip(before.all_tables, after.all_tables, strict=True)
        tables = {id(old): new for old, new in pairs}
        faults = [replace(fault, table=tables[id(fault.table)]) for fault in self.faults]
        return replace(self, inspected=replace(self.inspected, inspection=after), faults=faults)

    @cached_property
    def ends(self) -> list[Ends]:
        return Ends.of(self.inspected)

    @property
    def findings(self) -> list[Finding]:
        found = (each.finding for each in (*self.faults, self.repeats, *(ends.by_action for ends in self.ends)) if each)
        return list(dict.fromkeys([*filter(None, [self.kind]), *found, *filter(None, [self.skipped, self.filtered])]))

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
        advice = "What they earned is not counted, which can bias every figure. Fix them, and drop --skip-invalid."
        advice += "" if self.tally.skipped else " Or --dedupe dropped rows that were not copies."
        if self.lost.events < self.lost.rows:
            advice += " If an empty outcome stands for 0, say --missing-outcome 0."
        return Finding(LEFT_OUT, "alarm" if self.lost_share >= 10 * SLIGHT else "note", message, advice)

    @property
    def filtered_share(self) -> float:
        return self.tally.filtered.events / (self.tally.filtered.events + self.inspected.outcomes.events)

    @property
    def filtered(self) -> Finding | None:
        """A filter that takes out next to nothing but clicks selects on what came after."""
        outcomes, rows = self.inspected.outcomes, self.tally.filtered
        if rows.mean is None or rows.rows < FEWEST or not outcomes.is_binary or outcomes.informative_share > 0.25:
            return None
        if not SURE <= abs(rows.mean - outcomes.usual_end) / (outcomes.highest - outcomes.lowest) <= 1:
            return None
        message = (
            f"--where leaves out {rows.rows:,} rows, and nearly all of them have the rarer"
            f" {self.inspected.log.roles.outcome}."
        )
        advice = "If it reads a column that was set after the outcome, drop it: that biases every estimate."
        return Finding(LEFT_OUT, "alarm", message, advice)
