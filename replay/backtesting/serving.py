"""What a backtest judges: on each row, the policy of the row's period, as it could have been served then."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, grown
from replay.backtesting.periods import Periods
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.policies.base import Policy, TargetPolicy, in_full
from replay.policies.drawing import Drawing


@dataclass(frozen=True, eq=False)
class Among(Policy):
    """A policy that is offered only some of the log's actions: those that it could have known of."""

    policy: Policy
    ids: pl.Series

    @property
    def needs(self) -> Needs:
        return self.policy.needs | CHOICES

    def probabilities(self, contexts: Contexts) -> Floats:
        own = self.policy.probabilities(replace(contexts, actions=self.ids))
        return contexts.choices.gather(own, self.ids, absent=0.0)

    def drawing(self, contexts: Contexts) -> Drawing:
        own, gather = self.policy.drawing(replace(contexts, actions=self.ids)), contexts.choices.gather
        chances, liking = (
            np.array([gather(table, self.ids, absent) for table in tables])
            for tables, absent in ((own.chances, 0.0), (own.liking, -np.inf))
        )
        return own._replace(chances=chances, liking=liking)


@dataclass(frozen=True, eq=False)
class Served(Policy):
    periods: Periods
    policies: dict[int, TargetPolicy]  # By the period's number.
    objections: list[str]

    @cached_property
    def needs(self) -> Needs:
        return Needs.union([self.periods.needs, *(policy.needs for policy in self.policies.values())])

    def probabilities(self, contexts: Contexts) -> Floats:
        def gather() -> Floats:
            table = np.zeros(contexts.choices.codes.shape)
            for policy, places, rows in self._parts(contexts):
                own = in_full(policy).probabilities(rows)
                table[places, : own.shape[1]] = own  # Some periods' lists of candidates are shorter.
            return table

        return contexts.remembered(self, gather)

    def drawing(self, contexts: Contexts) -> Drawing:
        each = [(places, in_full(policy).drawing(rows)) for policy, places, rows in self._parts(contexts)]
        shape = max(len(own.shares) for _, own in each), *contexts.choices.codes.shape
        whole = Drawing(np.zeros(shape[:2]), np.zeros(shape), np.zeros(shape[:2]), np.zeros(shape))
        for places, own in each:
            for table, part in zip(whole, own, strict=True):
                table[:, places] = grown(part, (shape[0], 0, shape[2])[: part.ndim])
        return whole

    def logged_probability(self, batch: Batch) -> Floats:
        chances = np.empty(len(batch))
        for policy, places, rows in self._parts(batch):
            chances[places] = policy.logged_probability(rows)
        return chances

    def doubts(self, log: Log) -> list[str]:
        return self.objections

    def _parts[Rows: Contexts](self, rows: Rows) -> Iterator[tuple[TargetPolicy, Ints, Rows]]:
        numbers = self.periods.numbers(rows)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            places = np.flatnonzero(numbers == number)
            yield self.policies[number], places, rows if len(places) == len(rows) else rows.take(places)
