"""Marginalised IPS (Saito and Joachims, 2022), for catalogues in which only an action's group matters.

It is plain IPS of a policy that picks the group as the judged one does, and the action within it as production did.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.batch import Batch
from replay.logs.cells.ids import index_in
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.logs.reader import PropensityModel
from replay.policies.base import Policy, TargetPolicy


@dataclass(frozen=True, eq=False)
class Groups:
    ids: pl.Series  # Of the actions.
    numbers: Ints  # Each one's group.

    def of_ids(self, ids: pl.Series) -> Ints:
        """-1 for an action that is in none."""
        return np.append(self.numbers, -1)[index_in(ids, self.ids)]

    def shown(self, batch: Batch) -> Ints:
        return self.of_ids(batch.shown.ids.labels)[batch.shown.codes]

    def chance(self, table: Callable[[Batch], Floats], batch: Batch) -> Floats:
        """Of each logged action's group, from a rows × choices table of probabilities."""

        def is_beside() -> np.ndarray:
            return batch.choices.spread(self.of_ids(batch.choices.ids), -1) == self.shown(batch)[:, None]

        return np.einsum("ij,ij->i", table(batch), batch.remembered(self, is_beside))

    def under(self, table: Callable[[Batch], Floats], needs: Needs) -> PropensityModel:
        """Production's chance of each logged group, from its rule."""
        return PropensityModel(needs | CHOICES, partial(self.chance, table), "production's rule")

    def as_actions(self, batch: Batch) -> Batch:
        """The same rows, as if production had chosen among the groups."""
        names = pl.int_range(int(self.numbers.max()) + 1, eager=True).cast(pl.String)
        return replace(batch.with_columns(action=names.gather(self.shown(batch))), actions=names, action_features=None)


@dataclass(frozen=True, eq=False)
class Marginalised(TargetPolicy):
    policy: Policy
    groups: Groups
    production: PropensityModel  # It gives the chance of each logged group.

    @property
    def needs(self) -> Needs:
        return self.policy.needs | self.production.needs | CHOICES

    @property
    def reading(self) -> str | None:
        return self.policy.reading

    def table(self, batch: Batch) -> Floats:
        return batch.remembered((self, "table"), lambda: self.policy.probabilities(batch))

    def logged_probability(self, batch: Batch) -> Floats:
        theirs = batch.remembered((self.groups, "production"), lambda: self.production.predict(batch))
        return batch.propensity * self.groups.chance(self.table, batch) / theirs

    def doubts(self, log: Log) -> list[str]:
        return self.policy.doubts(log)
