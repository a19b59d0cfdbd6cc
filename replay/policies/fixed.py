"""Policies that are a rule, or columns of the log."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, listed, suggestion
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.choices import Choices
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.policies.base import Policy, TargetPolicy


def picking(choices: Choices, actions: pl.Series) -> Floats:
    """All probability on one given action a row."""
    codes = index_in(actions, choices.ids)
    return choices.confine(((choices.codes == codes[:, None]) & choices.offered).astype(float))


@dataclass(frozen=True)
class Uniform(Policy):
    """Every action on offer is as likely as any other."""

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.choices.uniform()

    def logged_probability(self, batch: Batch) -> Floats:
        return 1 / batch.choices.counts


@dataclass(frozen=True)
class Always(Policy):
    """One action; where it is no candidate, any of those that are."""

    action: object

    @cached_property
    def _id(self) -> str:
        return as_ids(pl.Series([self.action]))[0]

    def probabilities(self, contexts: Contexts) -> Floats:
        choices = contexts.choices
        return choices.confine(choices.spread((choices.ids == self._id).to_numpy().astype(float)))

    def check(self, log: Log) -> None:
        if self._id not in log.actions():
            raise ReplayError(f"The log has no action {self._id!r}. {suggestion(str(self._id), log.actions())}")


@dataclass(frozen=True)
class Choice(Policy):
    """The action that a column names."""

    column: str

    @property
    def needs(self) -> Needs:
        return Needs.of([self.column], Kind.ID, choices=True)

    def probabilities(self, contexts: Contexts) -> Floats:
        return picking(contexts.choices, contexts.column(self.column, Kind.ID))


@dataclass(frozen=True)
class LoggedProbability(TargetPolicy):
    """A column that holds the policy's probability of the logged action."""

    column: str

    @property
    def needs(self) -> Needs:
        return Needs.of([self.column], Kind.PROBABILITY)

    @property
    def shortcoming(self) -> str:
        return (
            f"prob:{self.column} gives only the logged action's probability, but this job needs every action's."
            " Give the policy as choice:COLUMN, scores:PATTERN or a model."
        )

    def logged_probability(self, batch: Batch) -> Floats:
        return batch.column(self.column, Kind.PROBABILITY).to_numpy()


@dataclass(frozen=True)
class Scores(Policy):
    """A column for each action: the highest wins."""

    columns: dict[str, str]  # By action id.
    may_be_empty: bool = False  # As they are for actions that a row does not offer.

    @property
    def _kind(self) -> Kind:
        return Kind.MEASURE if self.may_be_empty else Kind.NUMBER

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns.values(), self._kind, choices=True)

    def probabilities(self, contexts: Contexts) -> Floats:
        scores = contexts.table(list(self.columns.values()), self._kind).to_numpy(order="c")
        scores = np.where(np.isnan(scores), -np.inf, scores)
        choices = contexts.choices
        offered = choices.gather(scores, pl.Series(list(self.columns)), absent=-np.inf)
        if choices.fixed and len(self.columns) > len(choices.ids):  # The best may be an action outside the log.
            top = scores.max(axis=1, keepdims=True)
            return (offered == top) / (scores == top).sum(axis=1, keepdims=True)
        return choices.best(offered)

    def check(self, log: Log) -> None:
        unscored = [action for action in log.actions() if action not in self.columns]
        if unscored and (not log.roles.candidates or len(unscored) == len(log.actions())):
            raise ReplayError(
                f"No score column was found for the actions {listed(unscored)}. The * in scores:PATTERN must stand"
                f" for the action's id, but here it stands for {listed(self.columns)}."
            )
