"""What a user's model is: a scorer of (context, action) pairs, or a policy that answers with the action."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.cells.ids import as_ids
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.roles import spelled_in, split_names
from replay.models.estimators import Fitted, classes_of, gives_margins, is_fitted
from replay.models.scores import FeatureScores
from replay.models.users.asking import Asked, FunctionScorer, PairScorer, called
from replay.models.users.matching import Catalogue, head_of
from replay.models.users.records import Use, names_of
from replay.models.users.trial import feed_for
from replay.policies.adapters import Classifier, FrameFunction
from replay.policies.given import GivenScorer

TREND_ROWS, CLEAR = 50_000, 4.0  # The latter is in standard errors.
NO_PAIRS = (
    " A model of the outcome must read the action or its features, or it would score every action alike. Fit it with"
    " the action's column, give --action-features, or name an array's columns with replay.Scorer(model, columns=[...])."
)


def fitted_model(model: Fitted, catalogue: Catalogue, greedy: bool) -> PairScorer | Classifier:
    feed, classes, log = feed_for(model, catalogue), classes_of(model), catalogue.log
    if feed.tells_actions_apart:
        return PairScorer(model, feed)
    if classes is None:
        raise ReplayError(f"{catalogue.who} predicts a number from the context alone.{NO_PAIRS}")
    ids, actions = set(as_ids(pl.Series(classes.tolist()))), set(log.actions())
    if not ids & actions or (ids in ({"0", "1"}, {"-1", "0"}, {"-1", "1"}) and ids != actions):
        raise ReplayError(
            f"{catalogue.who} has the classes {listed(classes)}, which are not the log's actions"
            f" ({listed(log.actions())}).{NO_PAIRS}"
        )
    return Classifier(model, feed, greedy)


def scores_pairs(model: Fitted, catalogue: Catalogue) -> bool:
    """Whether it was fitted, on the action or its features, to predict an outcome and not just a margin."""
    return not gives_margins(model) and any(spelled_in(name, catalogue.features) for name in names_of(model))


def pair_scorer(model: Asked, given: GivenScorer, catalogue: Catalogue, spec: str | None) -> PairScorer:
    """A function gets the context, the action and all that describes it, unless `columns` says otherwise."""
    columns = split_names(given.columns or ())
    if is_fitted(model):
        return PairScorer(model, feed_for(model, catalogue, columns, given.frame))
    if isinstance(model, pl.Expr):
        columns = columns or model.meta.root_names()
    log, features = catalogue.log, list(catalogue.features)
    context = log.roles.context if columns or features[1:] else log.context("A policy that is a function")
    names = dict.fromkeys(columns or [*context, *features])
    catalogue.look_at(list(names))
    return FunctionScorer(model, catalogue.feed(list(map(catalogue.find, names)), given.frame or "polars"), spec)


def feature_scores(name: str, catalogue: Catalogue) -> FeatureScores:
    return FeatureScores(catalogue.feed([catalogue.fitted(name, [Use(name, "numbers")], "polars")]))


def listed_scores(name: str, catalogue: Catalogue) -> FeatureScores:
    if not (scores := feature_scores(name, catalogue)).feed.tells_actions_apart:
        raise ReplayError(
            f"scores:{name} needs a list in each row of {name!r}, with a score for each of the row's --candidates, or"
            " for each of --actions in their order. If each action has a column, give a pattern: scores:score_*."
        )
    return scores


def names_a_feature(expression: pl.Expr, catalogue: Catalogue) -> bool:
    """A list beside the candidates is no sign, since an expression may pick the action from one."""
    found = [catalogue.find(name) for name in expression.meta.root_names()]
    return any(each.name in catalogue.features or each.place == "action" for each in found)


def reads_pairs(function: FrameFunction, catalogue: Catalogue) -> bool:
    """Whether it fails on the context alone, for want of the action or its features."""
    log, context = catalogue.log, catalogue.log.roles.context
    head = head_of(log, Needs.of(context))
    try:
        answer = called(function, head.table(context) if context else head.frame.select("position"))
    except Exception as error:
        if isinstance(error, AttributeError) and "'DataFrame' object" in str(error):
            raise ReplayError(
                f"{catalogue.who} failed with AttributeError: {error}. It gets a Polars frame. If it scores pairs in"
                ' pandas, give replay.Scorer(function, frame="pandas"); otherwise start it with frame.to_pandas().'
            ) from error
        if any(re.search(rf"['\"`]{re.escape(name)}['\"`]", str(error)) for name in catalogue.features):
            return True
        scorer = pair_scorer(function, GivenScorer(function), catalogue, None)
        try:
            scorer.at_logged(head_of(log, scorer.needs)) if log.roles.action else scorer.at(head_of(log, scorer.needs))
        except ReplayError:
            return False
        return True
    if not hasattr(answer, "columns") and np.ndim(np.asarray(answer, object)) == 2:
        _check_order(log, catalogue.who)
    return False


def _check_order(log: Log, who: str) -> None:
    """ad10 comes before ad2 as text, and after it as a number."""
    ids = log.actions().to_list()
    by_number = sorted(ids, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(30), each.casefold()))
    is_numeric = not log.actions().cast(pl.Float64, strict=False).has_nulls()
    if by_number != ids and not is_numeric and not isinstance(log.declared_actions, pl.Series):
        raise ReplayError(
            f"{who} returns a table with no names for its columns, and the actions could be meant in two orders:"
            f" {listed(ids, 4)}; or {listed(by_number, 4)}. Return a frame with a column for each action, or list them"
            " in their order with --actions."
        )


def trend(scorer: PairScorer, log: Log) -> int:
    """1 if the scores of the logged actions clearly rise with the reward, -1 if they clearly fall, and 0 otherwise."""
    if not log.roles.outcome:
        return 0
    rows = replace(log.head(TREND_ROWS), progress=None)
    parts = rows.map(lambda batch: np.stack([scorer.at_logged(batch), batch.reward]), scorer.needs)
    table = np.hstack(list(parts))
    products = (table - table.mean(axis=1, keepdims=True)).prod(axis=0)
    return int(np.sign(products.sum())) if abs(products.sum()) > CLEAR * np.sqrt(products @ products) else 0
