"""Which periods are judged, and which rows each may learn from."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from replay.arrays import Ints
from replay.backtesting.periods import Periods
from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.census import Census
from replay.logs.keys import Fold
from replay.logs.log import Log
from replay.logs.needs import NOTHING

FEWEST_UNUSUAL = 10  # Rows with an unusual outcome, such as a click, before the first policy is trained.


class Past(NamedTuple):
    """What was known when a period began. No figure of the whole log may take the place of its census."""

    period: int
    stop: int  # The position of the first row that was not.
    census: Census


@dataclass(frozen=True)
class Timetable:
    pasts: list[Past]  # Of the periods that are judged: those with rows, once there is enough to learn from.
    judged_from: int  # A position. No row from here on belongs to an earlier period.

    @classmethod
    def of(cls, log: Log, periods: Periods, learned: Fold | None) -> Timetable:
        """`learned` is the share of the keys that may be learned from, if not all are."""

        def survey(batch: Batch) -> tuple[list[Past], Ints]:
            ends = np.zeros(len(periods), np.int64)
            np.maximum.at(ends, periods.numbers(batch), batch.position + 1)
            return _stretches(batch, periods, learned), ends

        pasts: list[Past] = []
        census, ends, reached = None, np.zeros(len(periods), np.int64), 0
        for stretches, own in log.map(survey, periods.needs | (learned.key.needs if learned else NOTHING)):
            ends = np.maximum(ends, own)
            for passed, position, more in stretches:
                if census and census.unusual_rows >= FEWEST_UNUSUAL:
                    pasts += [Past(period, position, census) for period in range(reached, passed)]
                census, reached = census + more if census else more, max(reached, passed)
        if census and census.unusual_rows >= FEWEST_UNUSUAL:  # The last periods may hold only rows that are judged.
            pasts += [Past(period, int(ends.max()), census) for period in range(reached, len(periods))]
        pasts = [past for past in pasts if ends[past.period] > ends[: pasts[0].period].max(initial=0)]
        if not pasts:
            raise _too_little(log, periods)
        return cls(pasts, int(ends[: pasts[0].period].max()))


def _stretches(batch: Batch, periods: Periods, learned: Fold | None) -> list[Past]:
    """The batch, cut wherever a row is the first to be too late for a period. Rows that straggle wait their turn."""
    batch = batch.take(learned.rows(batch)) if learned else batch
    passed = periods.known.searchsorted(np.maximum.accumulate(periods.times(batch)), "right")
    cuts = [*np.flatnonzero(np.diff(passed, prepend=-1)).tolist(), len(batch)]
    return [
        Past(int(passed[start]), int(batch.position[start]), Census.of(batch.take(slice(start, stop))))
        for start, stop in pairwise(cuts)
    ]


def _too_little(log: Log, periods: Periods) -> ReplayError:
    shorter = "--every or --delay" if periods.delay else "--every"
    return ReplayError(
        f"No period has enough of a past to train on. That takes {FEWEST_UNUSUAL} rows with an unusual"
        f" {log.roles.outcome}, such as clicks, that were known before the last period began on {periods.names[-1]}."
        f" Use a longer log, or a shorter {shorter}."
    )
