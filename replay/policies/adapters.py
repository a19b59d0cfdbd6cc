"""The user's own functions, expressions and fitted classifiers, as policies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, users_code
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.needs import Needs
from replay.models.estimators import Fitted, class_probabilities
from replay.models.users.asking import FrameFunction, called, name_of, table_for
from replay.models.users.feed import Feed
from replay.policies.base import Policy
from replay.policies.fixed import picking

SUM_TOLERANCE = 1e-3


def labels_of(table: object, actions: pl.Series) -> pl.Series:
    """A frame's columns are named by action; an array's follow the log's actions."""
    names = getattr(table, "columns", None)
    return actions if names is None else as_ids(pl.Series(list(map(str, names))))


@dataclass(frozen=True, eq=False)
class Function(Policy):
    """A function of the context frame. It returns an action for each row, or a table of probabilities."""

    function: FrameFunction
    columns: tuple[str, ...]
    actions: pl.Series
    spec: str | None = None  # Where it was imported from, by which it can be stored.

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, choices=True)

    @property
    def reading(self) -> str:
        return f"a function of the context, which gives the action or its probabilities: {name_of(self.function)}"

    def probabilities(self, contexts: Contexts) -> Floats:
        what, frame = f"The policy {name_of(self.function)}", contexts.table(self.columns)
        with users_code(what):
            given = called(self.function, frame)
            answer = given if isinstance(given, pl.Series) else np.asarray(given)
        if answer.shape == (len(contexts),):
            actions = pl.Series(
                answer.tolist() if isinstance(answer, np.ndarray) and answer.dtype == object else answer
            )
            return _picked(contexts, actions, what)
        ids = labels_of(given, self.actions)
        if answer.shape != (len(contexts), len(ids)) or not np.issubdtype(np.asarray(answer).dtype, np.number):
            raise ReplayError(
                f"{what} returned an array of shape {answer.shape} for {len(contexts):,} rows. It must return an"
                f" action for each row, or for each row the probabilities of the {len(ids):,} actions."
            )
        return _distributed(contexts, np.asarray(answer, float), ids, what)


@dataclass(frozen=True, eq=False)
class Expression(Policy):
    """A Polars expression that gives each row's action."""

    expression: pl.Expr

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(self.expression.meta.root_names()))

    @property
    def needs(self) -> Needs:
        return Needs.of(self._columns, choices=True)

    def picks(self, contexts: Contexts) -> pl.Series:
        frame = contexts.table(self._columns).with_columns(__row=pl.Series(contexts.position))
        with users_code("The policy's expression"):
            return cast(pl.Series, called(self.expression, frame))

    def probabilities(self, contexts: Contexts) -> Floats:
        return _picked(contexts, self.picks(contexts), "The policy's expression")


@dataclass(frozen=True, eq=False)
class Classifier(Policy):
    """A fitted classifier whose classes are actions. It plays its predicted probabilities, or its best class."""

    model: Fitted
    feed: Feed
    greedy: bool = False

    @property
    def needs(self) -> Needs:
        return self.feed.needs

    @property
    def reading(self) -> str:
        plays = "its likeliest class" if self.greedy else "its predicted probabilities"
        return f"a classifier of the action, which plays {plays}: {name_of(self.model)}, from {self.feed.description}"

    @property
    def _ids(self) -> pl.Series:
        return as_ids(pl.Series(np.asarray(self.model.classes_).tolist()))

    def probabilities(self, contexts: Contexts) -> Floats:
        probabilities = class_probabilities(self.model, table_for(self.model, self.feed, self.feed.rows(contexts)))
        choices = contexts.choices
        offered = choices.gather(probabilities, self._ids, absent=0.0)
        if not self.greedy:
            return choices.confine(offered)
        top = (probabilities if choices.fixed else offered).max(axis=1, keepdims=True)
        return choices.best(offered) * (offered.max(axis=1, keepdims=True) == top)


@dataclass(frozen=True, eq=False)
class Computed(Policy):
    """Asks code that cannot be stored, such as a user's own learner."""

    source: str
    compute: Callable[[Contexts], Floats]
    reads: Needs

    @property
    def needs(self) -> Needs:
        return self.reads

    def probabilities(self, contexts: Contexts) -> Floats:
        return self.compute(contexts)


def _picked(contexts: Contexts, actions: pl.Series, what: str) -> Floats:
    if actions.dtype.is_nested():
        raise ReplayError(
            f"{what} gave lists, not actions. If they are the candidates' scores, put it in replay.Scorer."
        )
    ids = actions if actions.dtype.is_integer() else as_ids(actions)
    if ids.has_nulls():
        raise ReplayError(f"{what} gave no action for some rows. It must give one for each, missing values too.")
    if (
        actions.dtype.is_float()
        and (actions != actions.round()).any()
        and not ids.is_in(contexts.choices.ids.implode()).any()
    ):
        raise ReplayError(
            f"{what} gave numbers such as {ids[0]}, not actions. For probabilities, use prob:COLUMN;"
            " for a score of each (context, action) pair, replay.Scorer."
        )
    return picking(contexts.choices, ids)


def _distributed(contexts: Contexts, table: Floats, ids: pl.Series, what: str) -> Floats:
    totals = table.sum(axis=1)
    if not (table.min() >= 0 and np.abs(totals - 1).max() <= SUM_TOLERANCE):
        raise ReplayError(f"{what} must return probabilities: none below 0, and each row's adding up to 1.")
    return contexts.choices.confine(contexts.choices.gather(table, ids, absent=0.0))
