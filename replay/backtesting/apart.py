"""Keeping users and copies apart, where judging later rows would not be enough."""

from dataclasses import dataclass, replace

import polars as pl

from replay.backtesting.periods import Periods
from replay.checks.diagnosis import Diagnosis
from replay.checks.inspection import Inspector
from replay.checks.repeats import SLIGHT
from replay.checks.sketch import Sketch
from replay.logs.keys import Fold, Key
from replay.logs.log import Log
from replay.training.split import HELD_USERS, Split, actions_stick, checked


@dataclass(frozen=True)
class Sides:
    learned: Log
    judged: Log
    inspector: Inspector
    diagnosis: Diagnosis  # Of the whole log.
    note: str | None = None  # Why the two differ, if they do.

    @classmethod
    def of(cls, log: Log, periods: Periods, seed: int) -> Sides:
        inspector, diagnosis, returning = checked(log, seed)
        sides, roles = cls(log, log, inspector, diagnosis), log.roles
        if inspector.cluster and returning is not None and actions_stick(returning):
            return sides._apart(
                inspector.cluster, seed, f"Rows that share a {roles.cluster or roles.id} tend to share their action"
            )
        # Copies without an id are known by having the same time, so they lie in one period.
        if diagnosis.repeats and log.id_key and _come_again_later(log, log.id_key, periods):
            key = inspector.cluster if roles.cluster and inspector.cluster else Key(log.id_key.columns[:1])
            return sides._apart(key, seed, f"Some values of {roles.id} come again in a later period")
        return sides

    def _apart(self, key: Key, seed: int, why: str) -> Sides:
        note = (
            f"{why}, which would flatter a policy that had learned from the earlier ones. So one {key.columns[0]} in"
            " three is judged, and the policies learn from the others."
        )
        held = Fold(key, 0.0, HELD_USERS, seed)
        split = Split.of(self.learned, 0, seed)
        learned = split.apart(held, split.stop, note).learned
        return replace(self, learned=learned, judged=replace(self.judged, share=held), note=note)


def _come_again_later(log: Log, key: Key, periods: Periods) -> bool:
    needs = key.needs | periods.needs
    keys = log.fold(lambda batch: Sketch.of(key.hashes(batch), period=periods.numbers(batch)), needs)[0].keys
    return bool(keys.select((pl.col("period") != pl.col("last period")).mean()).item() >= SLIGHT)
