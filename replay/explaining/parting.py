"""Which rows the rules are fitted on, and which others judge them."""

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Ints
from replay.checks.diagnosis import Diagnosis
from replay.checks.inspection import Inspector
from replay.checks.views import Inspected
from replay.logs.batch import Batch
from replay.logs.keys import Fold, Key
from replay.logs.log import Log
from replay.training.split import Split
from replay.training.trained import Trained

FITTED_ROWS = 30_000
FITTED_SHARE = 0.3  # Fitting needs no outcomes, so most rows are better spent on judging.
USUAL_HOLDOUT = 0.2
STEPS = 10_000  # Another share is looked for to four decimals.


@dataclass(frozen=True)
class Parting:
    fitted: Log
    fitted_rows: float  # About.
    judged: Log
    checked: tuple[Inspector, Diagnosis]
    description: str  # Of the judged rows.
    is_flattering: bool = False  # The policy was trained on some of them.

    @classmethod
    def of(cls, log: Log, policy: Trained, seed: int) -> Parting:
        is_own = policy.history.has_rows_of(log)
        if is_own and (split := _as_in_training(log, policy)) and split.held_out and split.checked:
            learned = split.learned.between(0, split.stop)
            return cls(learned, split.rows, split.held_out, split.checked, "the rows that training held out")
        inspector = Inspector.of(log, seed=seed)
        inspection, tally = log.counting_fold(inspector, inspector.needs)
        diagnosis = Diagnosis.of(Inspected(log, inspection), tally)
        key = inspector.cluster or (diagnosis.repeats and diagnosis.repeats.key) or Key(())
        # A few users may have many rows each, so the share does not shrink with the log as it could.
        share = min(FITTED_SHARE, max(FITTED_ROWS / tally.rows, 0.1 * bool(inspector.cluster)))
        fitted, judged = (replace(log, share=Fold(key, *ends, seed)) for ends in ((0.0, share), (share, 1.0)))
        unit = f"{log.roles.cluster} values" if log.roles.cluster else "pages" if inspector.cluster else "rows"
        description = f"a random {1 - share:.0%} of the {unit}"
        return cls(fitted, share * tally.rows, judged, (inspector, diagnosis), description, is_own)


def _as_in_training(log: Log, policy: Trained) -> Split | None:
    """A policy's file says how many rows were held out, but not what share was asked for."""
    holdout, seed, total = policy.history.holdout, policy.trainer.state.problem.seed, log.census().rows
    if not holdout or policy.history.refitted or not holdout["rows"] < total > 1 / USUAL_HOLDOUT:
        return None
    split = Split.of(log, USUAL_HOLDOUT, seed)
    if split.held_out and split.held_out.census().rows != holdout["rows"]:
        if not (share := _share_for(holdout["rows"], split)):
            return None
        split = Split.of(log, share, seed)
    return split if split.held_out and not policy.history.has_rows_of(split.held_out) else None


def _share_for(rows: int, usual: Split) -> float | None:
    """The share at which a split of the same kind holds out just so many rows."""
    log, total = usual.whole, usual.whole.census().rows
    if not (fold := usual.held_out and usual.held_out.share):
        return rows / total

    def counted(batch: Batch) -> Ints:
        return np.bincount((fold.draws(batch) * STEPS).astype(int), minlength=STEPS)

    (steps,) = np.nonzero(log.fold(counted, fold.key.needs)[0].cumsum() == rows)
    return (int(steps[0]) + 1) / STEPS if len(steps) and usual.stop == total else None
