"""From whatever the user passed to a policy, read against a log."""

import os
import re
from collections.abc import Iterable
from typing import TypeGuard

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.log import Log
from replay.logs.roles import spelled_in
from replay.models.base import Model
from replay.models.estimators import is_fitted
from replay.models.scores import Scaled
from replay.models.users.asking import PairScorer
from replay.models.users.matching import Catalogue
from replay.policies.adapters import Classifier, Expression, FrameFunction, Function
from replay.policies.base import TargetPolicy, in_full
from replay.policies.continuous import around
from replay.policies.fixed import Always, Choice, FixedSplit, ListedChances, LoggedProbability, Scores, Uniform
from replay.policies.given import Explore, GivenScorer, Greedy, Softmax
from replay.policies.greedy import Argmax, Boltzmann, PolicyScores, Rule
from replay.policies.importing import SPECS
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
from replay.policies.specs import code_in, labelled, unwrapped


def as_policy(given: object, log: Log, name: str = "The policy", spec: object | None = None) -> TargetPolicy:
    """A SPEC, a function, a Polars expression, a fitted model or a policy, checked against the log.

    `spec` is where an object that is already imported came from.
    """
    policy = unchecked_policy(given, log, name, spec)
    policy.check(log)
    return policy


def unchecked_policy(given: object, log: Log, name: str, spec: object | None = None) -> TargetPolicy:
    """The same, though it may name actions that the log lacks."""
    policy = _resolved(given, Catalogue(log, name), os.fspath(spec) if isinstance(spec, str | os.PathLike) else None)
    for column in map(log.column, policy.needs.names):
        if log.roles.after_action.get(column) == "outcome":
            advice = f"Use other columns.{log.roles.how_to_vouch(column)}"
            raise ReplayError(f"{name} reads {column!r}, the outcome, which no policy can know. {advice}")
    return policy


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
            return Boltzmann(_scorer(GivenScorer(scorer), catalogue, spec and f"{spec}.scorer"), temperature)
        case GivenScorer():
            return Argmax(_scorer(given, catalogue, spec and f"{spec}.model"))
        case pl.Expr() if not names_a_feature(given, catalogue):
            return Expression(given)
    model = given.model if isinstance(given, Greedy) else given
    if is_fitted(model):
        found = fitted_model(model, catalogue, greedy=isinstance(given, Greedy))
        return found if isinstance(found, Classifier) else Argmax(_scaled(found, GivenScorer(model), catalogue))
    if isinstance(given, pl.Expr) or (is_function(given) and reads_pairs(given, catalogue)):
        return Argmax(_scorer(GivenScorer(given), catalogue, spec))
    if is_function(given):
        return Function(given, log.context("A policy that is a function"), log.actions(), spec)
    if hasattr(model, "fit"):
        raise ReplayError(
            f"{catalogue.who} is not fitted. Fit it, or give it to `train` as an expert, without a Scorer or other"
            " wrapper."
        )
    raise ReplayError(
        f"{catalogue.who} is {given!r:.60}, which is not a policy. Give a fitted model, a function of a frame,"
        f" a Polars expression, or one of {SPECS}."
    )


def is_function(given: object) -> TypeGuard[FrameFunction]:
    return callable(given) and not isinstance(given, type) and not hasattr(given, "fit")


def _scorer(given: GivenScorer, catalogue: Catalogue, spec: str | None) -> Model:
    """`spec` is that of its model."""
    model, spec = _opened(given.model, spec)
    if is_fitted(model) or is_function(model) or isinstance(model, pl.Expr):
        return _scaled(pair_scorer(model, given, catalogue, spec), given, catalogue)
    policy = _resolved(model, catalogue, spec)
    if policy.scorer is None:
        raise ReplayError(
            f"{catalogue.who} needs scores, and {labelled(given.model)[0]} has none. Give a model of (context, action)"
            " pairs, or scores:COLUMN."
        )
    scored = policy.columns if isinstance(policy, Scores) and not catalogue.log.roles.candidates else ()
    if unlogged := [action for action in scored if action not in catalogue.log.actions()]:
        raise ReplayError(f"There are scores for {listed(unlogged)}, which the log lacks. List all in --actions.")
    return _scaled(policy.model if isinstance(policy, Rule) else PolicyScores(policy), given, catalogue)


def _scaled(model: Model, given: GivenScorer, catalogue: Catalogue) -> Model:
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
            is_listed = log.roles.candidates and log.sources[0].schema[log.column(column)] == pl.List
            return (
                ListedChances(listed_scores(column, catalogue)) if is_listed else LoggedProbability(log.column(column))
            )
        case ("shares", _, shares) if shares:
            return FixedSplit.of(shares)
        case ("scores", _, column) if "*" not in column and spelled_in(column, {*log.columns, *catalogue.features}):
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
    raise ReplayError(f"{spec!r} is not a policy. Give one of {SPECS}.")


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
