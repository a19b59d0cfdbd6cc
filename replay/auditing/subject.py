"""A log under audit, with all that was gathered from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.auditing.stretches import Stretches
from replay.auditing.survey import Survey
from replay.checks.table import Weighting
from replay.checks.views import Inspected
from replay.logs.batch import Batch
from replay.logs.cells.ids import index_in
from replay.logs.log import Log


@dataclass(frozen=True, eq=False)
class Subject:
    log: Log
    ids: pl.Series  # Of all actions, shown or not.
    stretches: Stretches
    survey: Survey
    sample: Batch
    context: pl.DataFrame  # The sample's; it has no columns if the log names none.

    @cached_property
    def inspected(self) -> Inspected:
        return Inspected(self.log, self.survey.inspection)

    @property
    def estimated(self) -> bool:
        return self.inspected.is_estimated

    def outcome(self, reward: float) -> float:
        """A reward in the user's own sign."""
        return reward if self.log.roles.higher_is_better else 0.0 - reward

    def by_id(self, per_action: Floats) -> Floats:
        """A row of the table of actions, with an entry for each of `ids`."""
        labels = self.inspected.actions.actions.labels
        assert labels is not None
        return np.append(per_action[0], 0.0)[index_in(self.ids, labels)]

    @property
    def shown(self) -> Floats:
        return self.by_id(self.inspected.actions[Weighting.ROWS].total)

    @property
    def due(self) -> Floats:
        """What each action's inverse propensities should come to."""
        due = self.inspected.impressions(self.inspected.actions).due
        return self.by_id(due) if self.log.roles.candidates else np.full(len(self.ids), due.max())
