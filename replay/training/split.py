"""Which rows a policy learns from, and which are held out to judge it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Flags
from replay.checks.diagnosis import Diagnosis
from replay.checks.draws import Draws
from replay.checks.inspection import Inspector
from replay.checks.sketch import Sketch
from replay.checks.views import Inspected
from replay.errors import ReplayError, listed
from replay.estimators.balance import evidence_against
from replay.logs.batch import Batch
from replay.logs.keys import Fold, Key
from replay.logs.log import Log
from replay.logs.needs import NOTHING, Needs
from replay.logs.passes import Both

# Where time and users must both be kept apart, this share of the users is held out, and judged on its last rows.
HELD_USERS = 1 / 3
ENOUGH_TO_STICK = 2.0  # A low bar, since keeping users apart for nothing costs only power.
FEW_RETURN = 1e-3


@dataclass(frozen=True)
class LearnedRows:
    """Tells them in a batch of the whole log. It holds no log, so that it can go to a worker."""

    stop: int
    share: Fold | None

    @property
    def needs(self) -> Needs:
        return self.share.key.needs if self.share else NOTHING

    def __call__(self, batch: Batch) -> Flags:
        return (batch.position < self.stop) & (self.share.rows(batch) if self.share else True)


@dataclass(frozen=True)
class Split:
    whole: Log
    learned: Log  # Its first `stop` positions are learned from.
    stop: int
    rows: int  # The number learned from.
    held_out: Log | None = None
    checked: tuple[Inspector, Diagnosis] | None = None  # The whole log shows a fault more clearly than a part.
    description: str = "the last rows"

    @classmethod
    def of(cls, log: Log, holdout: float, seed: int) -> Split:
        """A user's rows, and copies of a row, stay on one side. Time order comes first where that fools nobody."""
        if not holdout:
            return cls(log, log, log.census().rows, log.census().rows)
        inspector, diagnosis, returning = checked(log, seed)
        total, roles = log.census().rows, log.roles
        if (stop := total - round(holdout * total)) in (0, total):
            raise ReplayError(f"{total:,} rows are too few to split by --holdout {holdout}. Use a longer log.")
        split = cls(log, log, stop, stop, log.between(stop, None), (inspector, diagnosis))
        user = listed(inspector.cluster.columns) if inspector.cluster else None
        if inspector.cluster and returning is not None and not roles.time:
            users = Fold(inspector.cluster, 0.0, holdout, seed)
            return split.apart(users, total, f"all the rows of a random share of the {user} values")
        if inspector.cluster and returning is not None and actions_stick(returning):
            users = Fold(inspector.cluster, 0.0, HELD_USERS, seed)
            return split.apart(users, stop, f"the last rows of one {user} in three")
        if diagnosis.repeats and diagnosis.repeats.key and not roles.time:
            events = Fold(diagnosis.repeats.key, 0.0, holdout, seed)
            return split.apart(events, total, "a random share of the rows, each with its copies")
        if log.propensity_model and not log.propensity_model.holds_along:
            rows = Fold(inspector.cluster or Key(()), 0.0, holdout, seed)
            return split.apart(rows, total, "a random share of the rows, since the last are of one logger")
        return split

    @property
    def learned_rows(self) -> LearnedRows:
        return LearnedRows(self.stop, self.learned.share)

    def apart(self, held: Fold, stop: int, description: str) -> Split:
        """The other keys' rows before `stop` are learned from. The held ones' are judged after it, if there are any."""
        log, total = self.whole, self.whole.census().rows
        learned, judged = replace(log, share=replace(held, start=held.stop, stop=1.0)), replace(log, share=held)
        split = replace(self, learned=learned, stop=stop, held_out=judged.between(stop % total, None))
        is_learned = split.learned_rows
        counts, _ = log.fold(lambda rows: np.sum([held.rows(rows), is_learned(rows)], axis=1), is_learned.needs)
        if not counts.all():
            raise ReplayError(
                f"The log has too few values of {listed(held.key.columns) or 'its rows'} to hold some out, and rows"
                " that share one may be correlated. Log more users; or if that column is not a user's id,"
                " say --cluster none."
            )
        return replace(split, rows=int(counts[1]), description=description)


def checked(log: Log, seed: int) -> tuple[Inspector, Diagnosis, pl.DataFrame | None]:
    """In one pass, the checks and a sample of the users with several rows, unless there are next to none."""
    inspector, returning = Inspector.of(log, seed=seed), None
    if inspector.cluster and inspector.cluster.columns:  # A page is never cut, so it need not be kept apart.
        both, tally = log.counting_fold(
            lambda batch: Both(inspector(batch), _visits(inspector, batch)), inspector.needs
        )
        inspection, users = both.first, both.second.keys
        several = users.filter(pl.col("rows") > 1)
        returning = several if len(several) > FEW_RETURN * len(users) else None
    else:
        inspection, tally = log.counting_fold(inspector, inspector.needs)
    return inspector, Diagnosis.of(Inspected(log, inspection), tally), returning


def _visits(inspector: Inspector, batch: Batch) -> Sketch:
    assert inspector.cluster
    batch = batch.take(batch.pages.bounds[:-1]) if batch.pages else batch
    draws = Draws.of(batch, inspector.ranges)
    return Sketch.of(inspector.cluster.hashes(batch), action=draws.actions.keys[draws.shown], chance=draws.chance)


def actions_stick(users: pl.DataFrame) -> bool:
    """If each row's action is drawn afresh, a policy that repeats a user's first action has a mean weight of 1."""
    weights = ((users["action"] == users["last action"]) / users["last chance"]).to_numpy()
    if weights.mean() <= 1:
        return False
    return bool(evidence_against(weights.sum(), len(weights), np.var(weights) / weights.mean(), 1.0) > ENOUGH_TO_STICK)
