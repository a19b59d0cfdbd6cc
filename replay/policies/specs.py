"""From whatever the user passed to a policy."""

import os
import re
from collections.abc import Container, Iterable, Mapping
from itertools import chain, count
from typing import TypeGuard, cast

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.log import Log
from replay.logs.roles import spelled_in
from replay.models.base import Model
from replay.models.estimators import is_fitted
from replay.models.scores import Scaled
from replay.models.users.asking import PairScorer, name_of
from replay.models.users.matching import Catalogue
from replay.policies.adapters import Classifier, Expression, FrameFunction, Function
from replay.policies.base import TargetPolicy, in_full
from replay.policies.continuous import around
from replay.policies.fixed import Always, Choice, FixedSplit, LoggedProbability, Scores, Uniform
from replay.policies.given import Explore, Greedy, Scorer, Softmax
from replay.policies.greedy import Argmax, Boltzmann, PolicyScores, Rule
from replay.policies.importing import SPECS, imported
from replay.policies.mixtures import Exploring
from replay.policies.recognising import (
    NO_PAIRS,
    feature_scores,
    fitted_model,
    listed_scores,
    names_a_feature,
    pair_scorer,
    reads_pairs,
    trend,
)

COLUMN_SPECS = ("always", "choice", "prob", "scores", "around", "shares")
WRAPPERS = {"softmax": Softmax, "epsilon": Explore}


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
    if isinstance(given, Scorer):
        return _labelled(given.model)[0] + f" × {given.times}" * bool(given.times), given
    if isinstance(given, Softmax):
        return f"softmax:{given.temperature:g}:{_labelled(given.scorer)[0]}", given
    if isinstance(given, Explore):
        return f"epsilon:{given.epsilon:g}:{_labelled(given.policy)[0]}", given
    return "uniform" if isinstance(given, Uniform) else name_of(given), given


def as_policy(given: object, log: Log, name: str = "The policy", spec: object | None = None) -> TargetPolicy:
    """A SPEC, a function, a Polars expression, a fitted model or a policy, checked against the log.

    `spec` is where an object that is already imported came from.
    """
    policy = _resolved(given, Catalogue(log, name), os.fspath(spec) if isinstance(spec, str | os.PathLike) else None)
    for column in map(log.column, policy.needs.names):
        if column == log.roles.outcome:
            raise ReplayError(f"{name} reads {column!r}, the outcome, which no policy can know. Use other columns.")
    policy.check(log)
    return policy


def is_rule(spec: str) -> bool:
    return spec == "uniform" or spec.partition(":")[0] in (*COLUMN_SPECS, *WRAPPERS)


def unwrapped(given: object) -> object:
    """A SPEC such as epsilon:0.1:SPEC, as the wrapper that it stands for. Anything else comes back as it is."""
    kind, *rest = given.split(":", 2) if isinstance(given, str) else [""]
    if kind not in WRAPPERS:
        return given
    if len(rest) < 2 or not rest[1]:
        raise ReplayError(f"{given!r} needs a number and then a policy, as in {kind}:0.1:scores:pctr.")
    return WRAPPERS[kind](rest[1], cast(float, rest[0]))  # It checks its number, which may come as text.


def code_in(given: object) -> object:
    """The object that a SPEC such as file.py:object names. Anything else comes back as it is."""
    spec = os.fspath(given) if isinstance(given, os.PathLike) else given
    return imported(spec) if isinstance(spec, str) and not is_rule(spec) and spec.rpartition(":")[0] else spec


def _opened(given: object, spec: str | None) -> tuple[object, str | None]:
    """The object, and the name that imports it, if there is one."""
    if not isinstance(given, str | os.PathLike):
        return given, spec
    found = code_in(given)
    return (unwrapped(found), None) if isinstance(found, str) else (found, os.fspath(given))


def _resolved(given: object, catalogue: Catalogue, spec: str | None) -> TargetPolicy:
    (given, spec), log = _opened(given, spec), catalogue.log
    match given:
        case TargetPolicy():
            return given
        case str():
            return _from_spec(given, catalogue)
        case Explore(policy, epsilon):
            return Exploring(in_full(_resolved(policy, catalogue, spec and f"{spec}.policy")), epsilon)
        case Softmax(scorer, temperature):
            return Boltzmann(_scorer(Scorer(scorer), catalogue, spec and f"{spec}.scorer"), temperature)
        case Scorer():
            return Argmax(_scorer(given, catalogue, spec and f"{spec}.model"))
        case pl.Expr() if not names_a_feature(given, catalogue):
            return Expression(given)
    model = given.model if isinstance(given, Greedy) else given
    if is_fitted(model):
        found = fitted_model(model, catalogue, greedy=isinstance(given, Greedy))
        return found if isinstance(found, Classifier) else Argmax(_scaled(found, Scorer(model), catalogue))
    if isinstance(given, pl.Expr) or (is_function(given) and reads_pairs(given, catalogue)):
        return Argmax(_scorer(Scorer(given), catalogue, spec))
    if is_function(given):
        return Function(given, log.context("A policy that is a function"), log.actions(), spec)
    if hasattr(model, "fit"):
        raise ReplayError(
            f"{catalogue.who} is not fitted. Fit it, or give it, with nothing round it, to `train` as an expert."
        )
    raise ReplayError(
        f"{catalogue.who} is {given!r:.60}, which is no policy. Give a fitted model, a function of a frame,"
        f" a Polars expression, or one of {SPECS}."
    )


def is_function(given: object) -> TypeGuard[FrameFunction]:
    return callable(given) and not isinstance(given, type) and not hasattr(given, "fit")


def _scorer(given: Scorer, catalogue: Catalogue, spec: str | None) -> Model:
    """`spec` is that of its model."""
    model, spec = _opened(given.model, spec)
    if is_fitted(model) or is_function(model) or isinstance(model, pl.Expr):
        return _scaled(pair_scorer(model, given, catalogue, spec), given, catalogue)
    policy = _resolved(model, catalogue, spec)
    if policy.scorer is None:
        raise ReplayError(
            f"{catalogue.who} needs scores, and {_labelled(given.model)[0]} has none. Give a model of (context, action)"
            " pairs, or scores:COLUMN."
        )
    scored = policy.columns if isinstance(policy, Scores) and not catalogue.log.roles.candidates else ()
    if unlogged := [action for action in scored if action not in catalogue.log.actions()]:
        raise ReplayError(f"There are scores for {listed(unlogged)}, which the log lacks. List all in --actions.")
    return _scaled(policy.model if isinstance(policy, Rule) else PolicyScores(policy), given, catalogue)


def _scaled(model: Model, given: Scorer, catalogue: Catalogue) -> Model:
    times, who = feature_scores(given.times, catalogue) if given.times else None, catalogue.who
    if isinstance(model, PairScorer):
        if not model.feed.tells_actions_apart and not (times and times.feed.tells_actions_apart):
            raise ReplayError(f"{who} reads only {model.feed.description}.{NO_PAIRS}")
        if times and model.gives_margins:
            raise ReplayError(f"{who} gives margins, which cannot be multiplied. Wrap it in CalibratedClassifierCV.")
        if given.lowest is None and not catalogue.log.roles.higher_is_better and trend(model, catalogue.log) < 0:
            raise ReplayError(
                f"{who} scores highest where {catalogue.log.roles.outcome}, a loss, is highest, so its top score would"
                " be the worst action. If it predicts that loss, give replay.Scorer(model, lowest=True)."
            )
    return Scaled(model, times, bool(given.lowest)) if times or given.lowest else model


def _from_spec(spec: str, catalogue: Catalogue) -> TargetPolicy:
    log = catalogue.log
    match spec.partition(":"):
        case ("uniform", "", ""):
            return Uniform()
        case ("always", _, action) if action:
            return Always(action)
        case ("choice", _, column) if column:
            return Choice(log.column(column))
        case ("prob", _, column) if column:
            return LoggedProbability(log.column(column))
        case ("shares", _, shares) if shares:
            return FixedSplit.of(shares)
        case ("scores", _, column) if "*" not in column and spelled_in(column, [*log.columns, *catalogue.features]):
            return Argmax(listed_scores(column, catalogue))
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
            f"No column matches scores:{pattern}. Put a * where the action's id stands, as in scores:score_*,"
            f" or name a column that lists the candidates' scores. The columns are {listed(columns, 30)}."
        )
    return found
