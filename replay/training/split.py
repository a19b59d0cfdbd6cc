"""Which rows a policy learns from, and which are held out to judge it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from replay.checks.diagnosis import Diagnosis
from replay.checks.draws import Draws
from replay.checks.inspection import Inspector
from replay.checks.sketch import Sketch
from replay.errors import ReplayError
from replay.estimators.balance import evidence_against
from replay.logs.batch import Batch
from replay.logs.keys import Fold, Key
from replay.logs.log import Log
from replay.logs.needs import Needs

# Where time and users must both be kept apart, this share of the users is held out, and judged on its last rows.
HELD_USERS = 1 / 3
ENOUGH_TO_STICK = 2.0  # A low bar, since keeping users apart for nothing costs only power.
FEW_RETURN = 1e-3


@dataclass(frozen=True)
class Split:
    whole: Log
    learned: Log  # Its first `stop` positions are learned from.
    stop: int
    held_out: Log | None
    description: str = "the last rows"

    @classmethod
    def of(cls, log: Log, holdout: float, checked: tuple[Inspector, Diagnosis] | None, seed: int) -> Split:
        """A user's rows, and copies of a row, stay on one side. Time order comes first where that fools nobody."""
        total = log.census.rows
        stop = total - round(holdout * total)
        if not stop or (holdout and stop == total):
            raise ReplayError(f"{total:,} rows are too few to split by --holdout {holdout}. Use a longer log.")
        if checked is None:
            return cls(log, log, stop, None)
        (inspector, diagnosis), roles = checked, log.roles
        returning = _returning(log, inspector)
        if inspector.cluster and returning is not None and not roles.time:
            learned, held = _apart(log, inspector.cluster, holdout, seed)
            return cls(log, learned, total, held, f"all the rows of a random share of the {roles.cluster} values")
        if inspector.cluster and returning is not None and _actions_stick(returning):
            learned, held = _apart(log, inspector.cluster, HELD_USERS, seed)
            return cls(log, learned, stop, held.between(stop, None), f"the last rows of one {roles.cluster} in three")
        if diagnosis.repeats and diagnosis.repeats.key and not roles.time:
            learned, held = _apart(log, diagnosis.repeats.key, holdout, seed)
            return cls(log, learned, total, held, "a random share of the rows, each with its copies")
        return cls(log, log, stop, log.between(stop, None))

    @cached_property
    def rows(self) -> int:
        """The number learned from."""
        return self.learned.between(0, self.stop).census.rows if self.learned.share else self.stop


def _apart(log: Log, key: Key, share: float, seed: int) -> tuple[Log, Log]:
    """The rows to learn from, and that share of the keys."""
    held = Fold(key, 0.0, share, seed)
    if not 0 < log.fold(lambda batch: int(held.rows(batch).sum()), key.needs)[0] < log.census.rows:
        raise ReplayError(
            f"The log has too few values of {key.columns[0]} to hold some out, and rows that share one are taken to"
            " depend on each other. Log more users; or if that column is no user's id, say --cluster none."
        )
    return replace(log, share=Fold(key, share, 1.0, seed)), replace(log, share=held)


def _returning(log: Log, inspector: Inspector) -> pl.DataFrame | None:
    """A sample of the users with several rows, unless there are next to none."""
    if not inspector.cluster:
        return None
    needs = inspector.cluster.needs | Needs(choices=inspector.has_candidates)
    users = log.fold(partial(_visits, inspector), needs)[0].keys
    returning = users.filter(pl.col("rows") > 1)
    return returning if len(returning) > FEW_RETURN * len(users) else None


def _visits(inspector: Inspector, batch: Batch) -> Sketch:
    assert inspector.cluster
    draws = Draws.of(batch, inspector.ranges)
    return Sketch.of(inspector.cluster.hashes(batch), action=draws.actions.keys[draws.shown], chance=draws.chance)


def _actions_stick(users: pl.DataFrame) -> bool:
    """If each row's action is drawn afresh, a policy that repeats a user's first action has a mean weight of 1."""
    weights = ((users["action"] == users["last action"]) / users["last chance"]).to_numpy()
    if weights.mean() <= 1:
        return False
    return bool(evidence_against(weights.sum(), len(weights), np.var(weights) / weights.mean(), 1.0) > ENOUGH_TO_STICK)
