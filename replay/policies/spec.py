"""From whatever the user passed to a policy."""

from __future__ import annotations

import os
import re
import runpy
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.log import Log
from replay.policies.adapters import Classifier, Expression, Function, Greedy, users_code
from replay.policies.base import Policy
from replay.policies.continuous import around
from replay.policies.fixed import Always, Choice, LoggedProbability, Scores, Uniform

SPECS = (
    "uniform, always:ACTION, choice:COLUMN, prob:COLUMN, scores:PATTERN, around:AMOUNT:BANDWIDTH, a .replay file"
    " or file.py:object"
)
COLUMN_SPECS = ("always", "choice", "prob", "scores", "around")


def named(given: Any, argument: str = "policies") -> dict[str, Any]:
    """One thing, a list or a dict of them, by name. Text may be `NAME=SPEC`; a SPEC alone is its own name."""
    if isinstance(given, Mapping):
        found = {str(name): each for name, each in given.items()}
    else:
        found = {}
        for each in given if isinstance(given, list | tuple) else [given]:
            name, each = _name_of(each)
            if name in found and isinstance(each, str):
                raise ReplayError(f"Two {argument} are named {name!r}. Name them apart with NAME=SPEC.")
            taken = (f"{name} {number}" if number > 1 else name for number in range(1, len(found) + 2))
            found[next(free for free in taken if free not in found)] = each
    if not found:
        raise ReplayError(f"No {argument} were given. Give at least one: {SPECS}.")
    return found


def _name_of(given: Any) -> tuple[str, Any]:
    if isinstance(given, str):
        labelled = re.fullmatch(r"([^=:/\\]+)=(.+)", given)
        return (labelled[1].strip(), labelled[2].strip()) if labelled else (given, given)
    if isinstance(given, os.PathLike):
        return os.fspath(given), given
    if isinstance(given, Always):
        return f"always:{given.action}", given
    if isinstance(given, pl.Expr):
        return "expression", given
    return "uniform" if isinstance(given, Uniform) else getattr(given, "__name__", type(given).__name__), given


def as_policy(given: Any, log: Log, name: str = "The policy", spec: Any = None) -> Policy:
    """A SPEC, a function, a Polars expression, a fitted classifier or a policy, checked against the log.

    `spec` is where an object that is already loaded came from.
    """
    policy = _resolved(loaded(given), log, name)
    if isinstance(policy, Function) and isinstance(spec, str):
        policy = replace(policy, spec=spec)
    for column in map(log.column, policy.needs.names):
        if column == log.roles.outcome:
            raise ReplayError(f"{name} reads {column!r}, the outcome, which no policy can know. Use other columns.")
    policy.check(log)
    return policy


def loaded(given: Any, trust: str | Iterable[str] = ()) -> Any:
    """The object that a file or module SPEC names. Anything else comes back as it is."""
    if not isinstance(given, str | os.PathLike):
        return given
    spec = os.fspath(given)
    if spec == "uniform" or spec.partition(":")[0] in COLUMN_SPECS:
        return spec
    if spec.endswith(".replay") or (Path(spec).is_file() and not spec.endswith(".py")):
        from replay.policies.storage import load

        return load(spec, trust)
    return imported(spec) if spec.rpartition(":")[0] else spec


def _resolved(given: Any, log: Log, name: str) -> Policy:
    if isinstance(given, Policy):
        return given
    if isinstance(given, str):
        return _from_spec(given, log)
    if isinstance(given, pl.Expr):
        return Expression(given)
    model = given.model if isinstance(given, Greedy) else given
    if hasattr(model, "classes_") and hasattr(
        model, "predict" if not hasattr(model, "predict_proba") else "predict_proba"
    ):
        columns = getattr(model, "feature_names_in_", None)
        inputs = log.context("A classifier fitted on an array") if columns is None else tuple(map(str, columns))
        return Classifier(model, inputs, greedy=isinstance(given, Greedy))
    if hasattr(model, "fit"):
        raise ReplayError(f"{name} is not a fitted classifier of actions. Fit it, or give it to `train` as an expert.")
    if callable(given) and not isinstance(given, type):
        return Function(given, log.context("A policy that is a function"), log.actions)
    raise ReplayError(
        f"{name} is {given!r:.60}, which is no policy. Give a fitted classifier, a function of the context frame,"
        f" a Polars expression, or one of {SPECS}."
    )


def _from_spec(spec: str, log: Log) -> Policy:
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


def imported(spec: str) -> Any:
    where, _, attribute = spec.rpartition(":")
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise ReplayError(f"There is no file {where}. Check the path in {where}:{attribute}.")
    with _importable(Path(where).parent if is_file else Path()), users_code(f"Importing {where}"):
        try:
            names = runpy.run_path(where) if is_file else vars(import_module(where))
        except ModuleNotFoundError as error:
            if error.name != where:
                raise
            raise ReplayError(f"There is no module {where!r}. A policy is one of {SPECS}.") from error
    first, *rest = attribute.split(".")
    try:
        return reduce(getattr, rest, names[first])
    except (KeyError, AttributeError) as error:
        public = [name for name in names if not name.startswith("_")]
        raise ReplayError(f"{where} has no {attribute!r}. It has {listed(public)}.") from error


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """As when Python runs a script, the user's module may import its neighbours."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
