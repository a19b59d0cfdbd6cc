"""What a plan holds."""

from dataclasses import dataclass

from replay.logs.tally import Tally
from replay.planning.cost import Cost

PATIENCE = 28  # Days.
NEARLY = 1.25


@dataclass(frozen=True)
class Option:
    """One share of exploration. `rows` is None if no number of them would do, and `days` if the traffic is unknown."""

    explore: float
    rows: int | None
    days: float | None
    cost: Cost  # For each event of all the traffic, in the outcome's unit.
    cost_share: Cost  # Of production's mean.
    total_cost: Cost | None  # Over those rows.


@dataclass(frozen=True)
class ABTest:
    rows: int | None
    rows_per_arm: int | None
    days: float | None
    split_by: str | None  # The cluster's column; None for a split by rows.
    design_effect: float


@dataclass(frozen=True, repr=False)
class Planned:
    policy: str
    options: list[Option]
    ab_test: ABTest
    reason: str | None  # Why no log could show the lift.
    lift: float  # As a share of production's mean.
    confidence: float
    rows_per_day: float | None
    outcome: str
    higher_is_better: bool
    is_rate: bool
    logged: float  # Production's mean outcome.
    moved: float  # The share of the traffic on which the policy differs.
    moved_from: float  # What that traffic earns today.
    worst: float  # The worst outcome that untried actions are taken to have.
    explores: bool  # Production does already.
    fields: dict[str, str]
    command: str
    notes: list[str]
    tally: Tally
    source: list[tuple[str, str]]

    @property
    def absolute_lift(self) -> float:
        """In the outcome's own unit and sign."""
        return self.lift * abs(self.logged) * (1 if self.higher_is_better else -1)

    @property
    def suggested(self) -> Option | None:
        """The least exploration that takes at most four weeks, or is nearly as quick as any.

        With no days to go by, it need only be nearly as quick as the middle share.
        """
        able = {option: option.rows for option in self.options if option.rows}
        if not able:
            return None
        rows = list(able.values())
        enough = NEARLY * (min(rows) if self.rows_per_day else rows[(len(rows) - 1) // 2])
        return next(each for each in able if able[each] <= max(enough, PATIENCE * (self.rows_per_day or 0)))
