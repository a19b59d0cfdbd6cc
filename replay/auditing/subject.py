"""A log under audit, with all that was gathered from it."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from replay.auditing.menu import Menu
from replay.auditing.stretches import Stretches
from replay.auditing.survey import Survey
from replay.logs.batch import Batch
from replay.logs.log import Log


@dataclass(frozen=True, eq=False)
class Subject:
    log: Log
    menu: Menu
    stretches: Stretches
    survey: Survey
    sample: Batch
    context: pl.DataFrame  # The sample's; it has no columns if the log names none.

    @property
    def estimated(self) -> bool:
        return self.log.roles.propensity == "estimate"

    def outcome(self, reward: float) -> float:
        """A reward in the user's own sign."""
        return reward if self.log.roles.higher_is_better else 0.0 - reward
