"""How a policy came to be, and by what it knows its own training rows again."""

from __future__ import annotations

from dataclasses import dataclass, replace

from replay.arrays import Json
from replay.logs.log import Log
from replay.training.counts import ActionCounts
from replay.training.fingerprint import Fingerprint, any_in

RECENT_COUNTS = 4  # Each costs a pass, so those of a policy's last few training logs are kept.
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
    holdout: Json | None = None  # As `evaluate --json` gives it.

    def after(self, past: Provenance) -> Provenance:
        """For a policy that carried on from another."""
        return replace(
            self,
            rows=past.rows + self.rows,
            leaks=list(dict.fromkeys([*past.leaks, *self.leaks])),
            fingerprints=[*past.fingerprints, *self.fingerprints],
            counts=[*past.counts[1 - RECENT_COUNTS :], *self.counts],
        )

    def has_rows_of(self, log: Log) -> bool:
        chance = MISTAKEN / max(len(self.counts), 1)
        return any_in(self.fingerprints, log) or any(each.is_in(log, chance) for each in self.counts)
