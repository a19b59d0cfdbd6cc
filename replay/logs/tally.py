"""What became of the records that were read."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from replay.arrays import Floats
from replay.render.document import Notes

FATES = {
    "matched": "were counted",
    "repeated": "were duplicates",
    "late": "came after the window",
    "early": "came before their impression",
    "too_recent": "belong to impressions that are too recent",
    "unmatched": "matched no impression",
}


@dataclass(frozen=True)
class LeftOut:
    """Rows that no estimate counts, and what those with a readable outcome earned."""

    rows: int = 0
    events: float = 0.0
    reward: float = 0.0

    @classmethod
    def of(cls, rewards: Floats, events: Floats) -> LeftOut:
        known = np.isfinite(rewards * events) & (events > 0)
        return cls(len(rewards), float(events[known].sum()), float(rewards[known] @ events[known]))

    def __add__(self, other: LeftOut) -> LeftOut:
        return LeftOut(self.rows + other.rows, self.events + other.events, self.reward + other.reward)

    @property
    def mean(self) -> float | None:
        return self.reward / self.events if self.events else None


@dataclass
class Tally:
    rows: int = 0  # Handed to the job.
    placed: int = 0  # Given a position. A row keeps it even if a column that only this job reads is bad.
    skipped: Counter[str] = field(default_factory=Counter)  # Invalid, by cause.
    ignored: Counter[str] = field(default_factory=Counter)  # No events, by cause.
    lost: LeftOut = field(default_factory=LeftOut)  # Skipped for what came with or after the action.
    filtered: LeftOut = field(default_factory=LeftOut)  # By --where.
    outcomes: Counter[str] = field(default_factory=Counter)  # The rows of --outcomes, by what became of them.

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: own + getattr(other, name) for name, own in vars(self).items()})

    @property
    def left_out(self) -> Notes:
        skipped = [f"{count:,} skipped: {cause}" for cause, count in self.skipped.most_common()]
        ignored = [f"{count:,} passed over: {cause}" for cause, count in self.ignored.items()]
        fates = [f"{self.outcomes[fate]:,} {text}" for fate, text in FATES.items() if self.outcomes[fate]]
        return Notes("Rows left out", skipped + ignored + [f"Of the outcomes: {'; '.join(fates)}."] * bool(fates))

    @property
    def outcome_counts(self) -> dict[str, int] | None:
        return {fate: self.outcomes[fate] for fate in FATES} if self.outcomes else None
