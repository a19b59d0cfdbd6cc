"""From whatever the user passed to a policy."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from itertools import chain, count

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.log import Log
from replay.models.estimators import classes_of, columns_of
from replay.policies.adapters import Classifier, Expression, Function, Greedy, name_of
from replay.policies.base import TargetPolicy
from replay.policies.continuous import around
from replay.policies.fixed import Always, Choice, LoggedProbability, Scores, Uniform
from replay.policies.importing import SPECS, imported

COLUMN_SPECS = ("always", "choice", "prob", "scores", "around")


def named(given: object, argument: str = "policies") -> dict[str, object]:
    """One thing, a list or a dict of them, by name. Text may be `NAME=SPEC`; a SPEC alone is its own name."""
    if isinstance(given, Mapping):
        found = {str(name): each for name, each in given.items()}
    else:
        found = {}
        for each in given if isinstance(given, list | tuple) else [given]:
            name, each = _labelled(each)
            if name in found and isinstance(each, str):
                raise ReplayError(f"Two {argument} are named {name!r}. Name them apart with NAME=SPEC.")
            found[free_name(name, found)] = each
    if not found:
        raise ReplayError(f"No {argument} were given. Give at least one: {SPECS}.")
    return found


def free_name(name: str, taken: Container[str]) -> str:
    return next(each for each in chain([name], (f"{name} {number}" for number in count(2))) if each not in taken)


def _labelled(given: object) -> tuple[str, object]:
    if isinstance(given, str):
        labelled = re.fullmatch(r"([^=:/\\]+)=(.+)", given)
        return (labelled[1].strip(), labelled[2].strip()) if labelled else (given, given)
    if isinstance(given, os.PathLike):
        return os.fspath(given), given
    if isinstance(given, Always):
        return f"always:{given.action}", given
    if isinstance(given, pl.Expr):
        return "expression", given
    return "uniform" if isinstance(given, Uniform) else name_of(given), given


def as_policy(given: object, log: Log, name: str = "The policy", spec: object | None = None) -> TargetPolicy:
    """A SPEC, a function, a Polars expression, a fitted classifier or a policy, checked against the log.

    `spec` is where an object that is already imported came from.
    """
    policy = _resolved(code_in(given), log, name)
    if isinstance(policy, Function) and isinstance(spec, str | os.PathLike):
        policy = replace(policy, spec=os.fspath(spec))
    for column in map(log.column, policy.needs.names):
        if column == log.roles.outcome:
            raise ReplayError(f"{name} reads {column!r}, the outcome, which no policy can know. Use other columns.")
    policy.check(log)
    return policy


def is_rule(spec: str) -> bool:
    return spec == "uniform" or spec.partition(":")[0] in COLUMN_SPECS


def code_in(given: object) -> object:
    """The object that a SPEC such as file.py:object names. Anything else comes back as it is."""
    spec = os.fspath(given) if isinstance(given, os.PathLike) else given
    return imported(spec) if isinstance(spec, str) and not is_rule(spec) and spec.rpartition(":")[0] else spec


def _resolved(given: object, log: Log, name: str) -> TargetPolicy:
    if isinstance(given, TargetPolicy):
        return given
    if isinstance(given, str):
        return _from_spec(given, log)
    if isinstance(given, pl.Expr):
        return Expression(given)
    model = given.model if isinstance(given, Greedy) else given
    if classes_of(model) is not None:
        columns = columns_of(model) or log.context("A classifier fitted on an array")
        return Classifier(model, columns, greedy=isinstance(given, Greedy))
    if hasattr(model, "fit"):
        raise ReplayError(f"{name} is not a fitted classifier of actions. Fit it, or give it to `train` as an expert.")
    if callable(given) and not isinstance(given, type):
        return Function(given, log.context("A policy that is a function"), log.actions())
    raise ReplayError(
        f"{name} is {given!r:.60}, which is no policy. Give a fitted classifier, a function of the context frame,"
        f" a Polars expression, or one of {SPECS}."
    )


def _from_spec(spec: str, log: Log) -> TargetPolicy:
    match spec.partition(":"):
        case ("uniform", "", ""):
            return Uniform()
        case ("always", _, action) if action:
            return Always(action)
        case ("choice", _, column) if column:
            return Choice(log.column(column))
        case ("prob", _, column) if column:
            return LoggedProbability(log.column(column))
        case ("scores", _, pattern) if pattern:
            return Scores(_score_columns(pattern, log.columns), may_be_empty=bool(log.roles.candidates))
        case ("around", _, band):
            return around(band, log)
    if spec in log.columns:
        raise ReplayError(
            f"{spec!r} is a column. Write choice:{spec} if it holds the policy's action, or prob:{spec} if it holds"
            " the policy's probability of the logged action."
        )
    raise ReplayError(f"{spec!r} is no policy. Give one of {SPECS}.")


def _score_columns(pattern: str, columns: Iterable[str]) -> dict[str, str]:
    before, _, after = pattern.partition("*")
    matches = (re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", name, re.IGNORECASE) for name in columns)
    found = {match[1]: match[0] for match in matches if match}
    if not found:
        raise ReplayError(
            f"No column matches scores:{pattern}. Put a * where the action's id stands, as in scores:score_*."
            f" The columns are {listed(columns, 30)}."
        )
    return found
