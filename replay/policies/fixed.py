"""Policies that are a rule, or columns of the log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints
from replay.errors import ReplayError, listed, suggestion
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.choices import Choices
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.models.scores import ColumnScores, FeatureScores
from replay.policies.base import Plain, Policy, TargetPolicy

ROUNDING = 0.02


def picking(choices: Choices, actions: pl.Series) -> Floats:
    """All probability on one given action a row."""
    codes = index_in(actions, choices.ids)
    return choices.confine(((choices.codes == codes[:, None]) & choices.offered).astype(float))


def _picking_in_short(batch: Batch, codes: Ints) -> tuple[Floats, Floats, Flags | None]:
    events = np.bincount(codes + 1, batch.weight, len(batch.choices.ids) + 1).astype(float)
    return (codes == batch.code).astype(float), events[1:], codes < 0 if events[0] else None


@dataclass(frozen=True)
class Uniform(Plain):
    """Every action on offer is as likely as any other."""

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.choices.uniform()

    def logged_probability(self, batch: Batch) -> Floats:
        return 1 / batch.choices.counts

    def in_short(self, batch: Batch) -> tuple[Floats, Floats, Flags | None]:
        count = len(batch.choices.ids)
        return self.logged_probability(batch), np.full(count, batch.events.sum() / count), None


@dataclass(frozen=True)
class Always(Plain):
    """One action; where it is no candidate, any of those that are."""

    action: object

    @cached_property
    def _id(self) -> str:
        return as_ids(pl.Series([self.action]))[0]

    def probabilities(self, contexts: Contexts) -> Floats:
        choices = contexts.choices
        return choices.confine(choices.spread((choices.ids == self._id).to_numpy().astype(float)))

    def in_short(self, batch: Batch) -> tuple[Floats, Floats, Flags | None]:
        place = batch.choices.ids.index_of(self._id)
        return _picking_in_short(batch, np.full(len(batch), -1 if place is None else place))

    def check(self, log: Log) -> None:
        _check_known(self._id, log)


def _check_known(action: str, log: Log) -> None:
    if action not in log.actions():
        raise ReplayError(f"The log has no action {action!r}. {suggestion(str(action), log.actions())}")


@dataclass(frozen=True, eq=False)
class FixedSplit(Policy):
    """Each of some actions gets its share of the traffic, whatever the context."""

    ids: pl.Series
    shares: Floats

    @classmethod
    def of(cls, text: str) -> FixedSplit:
        """From a=0.7,b=0.3. Percentages do as well."""
        names, _, numbers = zip(*(part.rpartition("=") for part in text.split(",")), strict=True)
        ids, shares = as_ids(pl.Series(names)), pl.Series(numbers).str.strip_chars(" %").cast(float, strict=False)
        if ids.has_nulls() or ids.is_duplicated().any() or not (shares.to_numpy() >= 0).all():
            raise ReplayError(f"shares:{text} must name each action once, with its share, as in shares:a=0.7,b=0.3.")
        if not np.isclose(total := float(shares.sum()), [1, 100], rtol=0.011).any():
            raise ReplayError(f"The shares in shares:{text} add up to {total:g}. Make them add up to 1.")
        return cls(ids, shares.to_numpy() / total)

    def probabilities(self, contexts: Contexts) -> Floats:
        choices = contexts.choices
        return choices.confine(choices.spread(np.append(self.shares, 0.0)[index_in(choices.ids, self.ids)]))

    def check(self, log: Log) -> None:
        for action in self.ids:
            _check_known(action, log)


@dataclass(frozen=True)
class Choice(Plain):
    """The action that a column names."""

    column: str

    @property
    def needs(self) -> Needs:
        return Needs.of([self.column], Kind.ID, choices=True)

    def picks(self, contexts: Contexts) -> pl.Series:
        return contexts.column(self.column, Kind.ID)

    def probabilities(self, contexts: Contexts) -> Floats:
        return picking(contexts.choices, self.picks(contexts))

    def in_short(self, batch: Batch) -> tuple[Floats, Floats, Flags | None]:
        return _picking_in_short(batch, index_in(self.picks(batch), batch.choices.ids))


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


@dataclass(frozen=True, eq=False)
class ListedChances(Policy):
    """A list with the policy's probability of each candidate."""

    chances: FeatureScores

    @property
    def needs(self) -> Needs:
        return self.chances.needs

    def probabilities(self, contexts: Contexts) -> Floats:
        table = self.chances.scores(contexts)
        if table.min() < 0 or (contexts.allowed is None and np.abs(table.sum(axis=1) - 1).max() > ROUNDING):
            raise ReplayError(
                f"The probabilities in {self.chances.name!r} must add up to 1 over each row's candidates."
            )
        return contexts.choices.normalised(table)


@dataclass(frozen=True)
class Scores(Policy):
    """A column for each action: the highest wins."""

    columns: dict[str, str]  # By action id.
    may_be_empty: bool = False  # As they are for actions that a row does not offer.

    @cached_property
    def scorer(self) -> ColumnScores:
        return ColumnScores(self.columns, self.may_be_empty)

    @property
    def played_scorer(self) -> ColumnScores:
        return self.scorer

    @property
    def needs(self) -> Needs:
        return self.scorer.needs

    def probabilities(self, contexts: Contexts) -> Floats:
        choices, offered = contexts.choices, self.scorer.scores(contexts)
        if choices.fixed and len(self.columns) > len(choices.ids):  # The best may be an action outside the log.
            scores = self.scorer.table(contexts)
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
