"""How a policy came to be, and by what it knows its own training rows again."""

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Json
from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.training.counts import ActionCounts
from replay.training.fingerprint import Fingerprint, any_in

RECENT_COUNTS = 4  # Each costs a pass, so those of a policy's last few training logs are kept.
TELLING_ROWS = 20
OTHER_UNIT = 5  # An outcome whose usual size changes by this factor is taken to be in another unit.
MISTAKEN = 1e-3  # The chance that another log's counts pass for one of them.


@dataclass(frozen=True)
class Provenance:
    learner: str
    rows: int
    outcome: str
    higher_is_better: bool
    context: list[str]
    weights: dict[str, float]  # By expert.
    default_experts: bool
    leaks: list[str]
    fingerprints: list[Fingerprint]
    counts: list[ActionCounts]  # For training rows that are much alike.
    outcome_size: float | None  # None where too few rows tell it.
    holdout: Json | None = None  # As `evaluate --json` gives it.
    refitted: bool = False  # It went on to learn from the held-out rows, so their verdict is on its recipe.

    def after(self, past: Provenance) -> Provenance:
        """For a policy that carried on from another."""
        return replace(
            self,
            rows=past.rows + self.rows,
            outcome_size=self.outcome_size or past.outcome_size,
            leaks=list(dict.fromkeys([*past.leaks, *self.leaks])),
            fingerprints=[*past.fingerprints, *self.fingerprints],
            counts=[*past.counts[1 - RECENT_COUNTS :], *self.counts],
        )

    def has_rows_of(self, log: Log) -> bool:
        chance = MISTAKEN / max(len(self.counts), 1)
        return any_in(self.fingerprints, log) or any(each.is_in(log, chance) for each in self.counts)


def outcome_size(sample: Batch) -> float | None:
    """The geometric mean of the outcomes that are not 0, which a long tail hardly moves."""
    rows = sample.take(sample.reward != 0)
    is_told = len(rows) >= TELLING_ROWS or (len(rows) > 1 and not np.ptp(rows.reward))
    return float(np.exp(np.average(np.log(np.abs(rows.reward)), weights=rows.events))) if is_told else None


def check_same_outcome(history: Provenance, log: Log, sample: Batch) -> None:
    """What a policy knows of one outcome would pass for knowledge of the other."""
    outcome, size = str(log.roles.outcome), outcome_size(sample)
    if outcome.casefold() != history.outcome.casefold():
        raise ReplayError(
            f"The policy was trained on the outcome {history.outcome!r}, and this log's is {outcome!r}. Train a new"
            f" policy for another outcome; if it is the same one, name its column {history.outcome!r}."
        )
    if size and history.outcome_size and not 1 / OTHER_UNIT < size / history.outcome_size < OTHER_UNIT:
        raise ReplayError(
            f"Where {outcome} is not 0, it was about {history.outcome_size:.3g} in size when the policy was trained,"
            f" and is about {size:.3g} in this log. Give it in the same unit, or train a new policy."
        )
