"""What became of each row of outcomes, and whether the two tables belong together.

It reads the engine's tables `outcomes` and `matches`, and makes the view `fates`. Times are in microseconds.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import polars as pl

from replay.errors import ReplayError
from replay.logs.events.engine import Engine
from replay.logs.events.outcomes import OutcomeTable

HOUR = 3_600_000_000
NEVER = np.iinfo(np.int64).max
CLOCK_SKEW = HOUR // 60  # By so much an outcome may precede its impression.
STRAY = 30 * 24 * HOUR  # A time so far past nearly all the impressions is a wrong one.
OVERDUE = 25  # So many outcomes that were due and never came show a gap in their table.
FEWEST_MATCHED, MOST_UNMATCHED, MOST_EARLY, MOST_LATE = 0.1, 0.25, 0.05, 0.9  # As shares of the outcomes.
ALIKE = (
    "Write the ids the same way in both tables. If the log holds only some of the impressions, keep only their"
    " outcomes."
)
CLOCKS = "Give both tables times of day, in one time zone."


@dataclass(frozen=True, eq=False)
class Fates:
    running: Engine
    table: OutcomeTable
    window: int | None
    hours: pl.DataFrame  # Each `hour` that has impressions, in order, with their number `rows` and the `last` time.
    example: object  # Of the impressions' ids.

    @cached_property
    def cutoff(self) -> int:
        """Impressions after it are too recent. The tables end together, unless the outcomes clearly stop first."""
        if self.window is None or self.hours.is_empty():
            return NEVER
        nearly_all = self.hours["last"][
            int(self.hours["rows"].cum_sum().search_sorted(self._rows - self._rows // 1000))
        ]
        limit = nearly_all + max(STRAY, 2 * self.window)
        last_shown = int(self.hours["last"].filter(self.hours["last"] <= limit)[-1])
        ((last_outcome,),) = self.running.rows(f'SELECT max("at") FROM outcomes WHERE "at" <= {limit}')
        after = self.hours.filter(pl.col("hour") > (last_outcome or 0) // HOUR)["rows"].sum()
        is_cut_first = last_outcome and self._rate * int(after) > OVERDUE
        return (last_outcome if is_cut_first else max(last_shown, last_outcome or 0)) - self.window

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of the table's rows, by fate."""
        self.running.rows(
            f"CREATE VIEW fates AS SELECT *, CASE WHEN delay < -{CLOCK_SKEW} THEN 'early'"
            f" WHEN shown > {self.cutoff} THEN 'too_recent' WHEN delay > {self.window or NEVER} THEN 'late'"
            " ELSE 'matched' END AS fate FROM matches"
        )
        # An outcome whose id came twice has two fates, and counts as matched if either is that.
        fates = "SELECT arg_max(fate, fate = 'matched') AS fate, min(record) AS record FROM fates GROUP BY outcome"
        found = self.running.rows(f"SELECT fate, count(*), count(DISTINCT record) FROM ({fates}) GROUP BY fate")
        ((rows, distinct),) = self.running.rows("SELECT coalesce(sum(copies), 0), count(*) FROM outcomes")
        counts = dict.fromkeys(("matched", "repeated", "late", "early", "too_recent"), 0)
        counts |= {
            fate: once if fate == "matched" and not self.table.adds_up[0] else all_ for fate, all_, once in found
        }
        counts["unmatched"] = distinct - sum(all_ for _, all_, _ in found)
        return counts | {"repeated": rows - sum(counts.values())}

    def check(self) -> None:
        counts, name, (met, due) = self.counts, self.table.log.name, self._met
        if not any(counts.values()):
            raise ReplayError(f"{name} has no rows, so no impression has an outcome. Check that it is the right file.")
        if self.example is not None and (not met or met < FEWEST_MATCHED * due):
            ((theirs,),) = self.running.rows("SELECT min(key) FROM outcomes")
            raise ReplayError(
                f"Only {met:,} of the {met + counts['unmatched']:,} outcomes in {name} match an impression by"
                f" {self.table.keys[0]}, which looks like {theirs!r} there and like {self.example!r} in the log."
                f" {ALIKE}"
            )
        if counts["early"] > MOST_EARLY * met:
            raise ReplayError(
                f"{counts['early']:,} of the {met:,} matched outcomes in {name} come before their impression, by"
                f" {self.table.time}. {CLOCKS}"
            )

    @property
    def doubts(self) -> list[str]:
        """Signs that many outcomes are lost, of which nobody can tell whose they were."""
        (met, due), late, doubts = self._met, self.counts["late"], []
        if due - met > max(MOST_UNMATCHED * due, OVERDUE):
            doubts.append(f"{1 - met / due:.0%} of the outcomes match no impression. {ALIKE}")
        if late > max(MOST_LATE * (late + self.counts["matched"]), OVERDUE):
            doubts.append(f"Nearly all the outcomes come after the window. {CLOCKS} Or widen --window.")
        if self.window and len(gap := self._longest_gap):
            first, last = (
                f"{datetime.fromtimestamp(hour * 3600, UTC):%Y-%m-%d %H:%M}" for hour in (gap[0], gap[-1] + 1)
            )
            doubts.append(
                f"No impression from {first} to {last} has an outcome, so {self.table.log.name} seems to lack that"
                " period. Export it again, or take those impressions out."
            )
        return doubts

    @cached_property
    def _rows(self) -> int:
        return int(self.hours["rows"].sum())

    @cached_property
    def _rate(self) -> float:
        """Impressions with any outcome, as a share of all."""
        return self.running.rows("SELECT count(DISTINCT record) FROM matches")[0][0] / max(self._rows, 1)

    @cached_property
    def _met(self) -> tuple[int, int]:
        """The outcomes that match an impression; and with them, those of the log's period that have an id."""
        first, last = (self.hours["hour"][0] * HOUR, self.hours["last"][-1]) if self.hours.height else (0, 0)
        ((met, unmet),) = self.running.rows(
            f'SELECT count(outcome), count(key) FILTER (outcome IS NULL AND "at" BETWEEN {first} AND {last})'
            " FROM outcomes o LEFT JOIN (SELECT DISTINCT outcome FROM matches) m ON o.rowid = outcome"
        )
        return met, met + unmet

    @property
    def _longest_gap(self) -> pl.Series:
        """The hours of the stretch in which most outcomes are overdue, if there is one."""
        answered = [hour for (hour,) in self.running.rows(f"SELECT DISTINCT shown // {HOUR} FROM matches")]
        hours = self.hours.filter(pl.col("last") <= self.cutoff).with_columns(met=pl.col("hour").is_in(answered))
        gaps = (
            hours.with_columns(gap=pl.col("met").rle_id())
            .filter(~pl.col("met"))
            .group_by("gap")
            .agg("hour", pl.sum("rows"))
        )
        worst = gaps.filter(pl.col("rows") * self._rate > OVERDUE).sort("rows", "gap")["hour"]
        return worst[-1] if len(worst) else pl.Series()
