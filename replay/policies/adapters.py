"""The user's own functions, expressions and fitted classifiers, as policies."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.values import as_ids
from replay.policies.base import Policy
from replay.policies.fixed import picking

SUM_TOLERANCE = 1e-3


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Say whose code failed. The original error stays attached for a debugger."""
    try:
        yield
    except (ReplayError, MemoryError):
        raise
    except Exception as error:
        raise ReplayError(f"{what} failed with {type(error).__name__}: {error}") from error


@dataclass(frozen=True, eq=False)
class Function(Policy):
    """A function of the context frame. It returns an action for each row, or a table of probabilities.

    A frame's columns are named by action; an array's follow `log.actions`.
    """

    function: Callable[[pl.DataFrame], Any]
    columns: tuple[str, ...]
    actions: pl.Series
    spec: str | None = None  # Where it was imported from, by which it can be stored.

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, choices=True)

    def probabilities(self, contexts: Contexts) -> Floats:
        what = f"The policy {getattr(self.function, '__name__', 'function')}"
        frame = contexts.table(self.columns)
        with users_code(what):
            answer = self.function(frame)
            answer = frame.with_columns(__answer=answer)["__answer"] if isinstance(answer, pl.Expr) else answer
            names = getattr(answer, "columns", None)
            answer = answer if isinstance(answer, pl.Series) else np.asarray(answer)
        if answer.shape == (len(contexts),):
            actions = pl.Series(
                answer.tolist() if isinstance(answer, np.ndarray) and answer.dtype == object else answer
            )
            return _picked(contexts, actions, what)
        ids = self.actions if names is None else as_ids(pl.Series(list(map(str, names))))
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

    def probabilities(self, contexts: Contexts) -> Floats:
        frame = contexts.table(self._columns).with_columns(__row=pl.Series(contexts.position))
        with users_code("The policy's expression"):
            actions = frame.with_columns(__answer=self.expression)["__answer"]
        return _picked(contexts, actions, "The policy's expression")


@dataclass(frozen=True, eq=False)
class Classifier(Policy):
    """A fitted classifier whose classes are actions. It plays its predicted probabilities, or its best class."""

    model: Any
    columns: tuple[str, ...]
    greedy: bool = False

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, choices=True)

    @property
    def _ids(self) -> pl.Series:
        return as_ids(pl.Series(np.asarray(self.model.classes_).tolist()))

    def probabilities(self, contexts: Contexts) -> Floats:
        what = f"The classifier {type(self.model).__name__}"
        frame = contexts.table(self.columns)
        with users_code(what):
            inputs = frame if hasattr(self.model, "feature_names_in_") else frame.to_numpy()
            if not hasattr(self.model, "predict_proba"):
                return picking(contexts.choices, as_ids(pl.Series(self.model.predict(inputs).tolist())))
            probabilities = self.model.predict_proba(inputs)
        choices = contexts.choices
        offered = choices.gather(probabilities, self._ids, absent=0.0)
        if not self.greedy:
            return choices.confine(offered)
        top = (probabilities if choices.fixed else offered).max(axis=1, keepdims=True)
        return choices.best(offered) * (offered.max(axis=1, keepdims=True) == top)

    def check(self, log: Log) -> None:
        if not self._ids.is_in(log.actions.implode()).any():
            raise ReplayError(
                f"The classifier's classes ({listed(self._ids)}) are not the log's actions ({listed(log.actions)})."
                " A fitted policy predicts the action; to use a click model, pass it unfitted to `train`."
            )


@dataclass(frozen=True)
class Greedy:
    """Marks a fitted classifier as always playing its likeliest class."""

    model: Any


def _picked(contexts: Contexts, actions: pl.Series, what: str) -> Floats:
    ids = actions if actions.dtype.is_integer() else as_ids(actions)
    if ids.has_nulls():
        raise ReplayError(f"{what} gave no action for some rows. It must give one for each, missing values too.")
    if (
        actions.dtype.is_float()
        and (actions != actions.round()).any()
        and not ids.is_in(contexts.choices.ids.implode()).any()
    ):
        raise ReplayError(f"{what} gave numbers such as {ids[0]}, not actions. For probabilities, use prob:COLUMN.")
    return picking(contexts.choices, ids)


def _distributed(contexts: Contexts, table: Floats, ids: pl.Series, what: str) -> Floats:
    totals = table.sum(axis=1)
    if not (table.min() >= 0 and np.abs(totals - 1).max() <= SUM_TOLERANCE):
        raise ReplayError(f"{what} must return probabilities: none below 0, and each row's adding up to 1.")
    return contexts.choices.confine(contexts.choices.gather(table, ids, absent=0.0))
