"""A feed for a fitted model, tried on the log's first rows before anything is judged by it."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import numpy as np
import polars as pl

from replay.errors import ReplayError, listed, users_code
from replay.models.estimators import Fitted, class_probabilities, classes_of
from replay.models.users.asking import PairScorer, name_of, table_for
from replay.models.users.feed import Feed, Handed, Library
from replay.models.users.matching import Catalogue, head_of
from replay.models.users.parts import ALL, branches_of, steps_of
from replay.models.users.records import Use, names_of, uses_of, width_of

TRIAL_PAIRS = 4000
FEW_LABELS = 100  # Of more, such as users' ids, a later log may have none.


def feed_for(
    model: Fitted, catalogue: Catalogue, columns: Sequence[str] | None = None, library: Library | None = None
) -> Feed:
    """`columns` are those of a model that was fitted on an array. They are the context's, if none are given."""
    names = _names(model, catalogue, columns)
    catalogue.look_at(names)
    uses = list(uses_of(model, names, lambda name: catalogue.holds_text(catalogue.find(name))))
    by_name: dict[str, list[Use]] = {name: [] for name in names}
    for use in uses:
        by_name[use.name].append(use)
    libraries = [library] if library else _libraries(uses)
    feeds = [catalogue.feed([catalogue.fitted(*each, own) for each in by_name.items()], own) for own in libraries]
    head = head_of(catalogue.log, feeds[0].needs | feeds[-1].needs)
    cells = np.random.default_rng(0).permutation(head.choices.counts.sum())[:TRIAL_PAIRS]
    answers, errors = {}, []
    for feed in feeds:
        try:
            frame = pl.concat(feed.pairs(head, cells))
            _check_inputs(model, feed, frame, catalogue.who, has_code=any(use.takes == "code" for use in uses))
            if feed.tells_actions_apart or classes_of(model) is None:
                answers[feed] = PairScorer(model, feed).at(head, cells)
            else:
                answers[feed] = class_probabilities(model, table_for(model, feed, frame))
        except ReplayError as error:
            errors.append(error)
    if not answers:
        raise errors[-1]
    first, *others = answers
    if others and not np.allclose(answers[first], answers[others[0]]):
        raise ReplayError(
            f"{catalogue.who} answers differently on pandas and on Polars, and does not record which it was fitted on."
            ' Say so with replay.Scorer(model, frame="pandas"), or frame="polars".'
        )
    return next(iter(reversed(answers)))


def _names(model: Fitted, catalogue: Catalogue, columns: Sequence[str] | None) -> Sequence[str]:
    if own := names_of(model):
        if columns and tuple(columns) != own:
            raise ReplayError(f"{catalogue.who} was fitted on the columns {listed(own)}. Leave out `columns`.")
        return own
    names, width = columns or catalogue.log.context("A model that was fitted on an array"), width_of(model)
    if width not in (None, len(names)):
        raise ReplayError(
            f"{catalogue.who} was fitted on an array of {width} columns, but would get {len(names)}: {listed(names)}."
            " If it scores (context, action) pairs, name its columns in order: replay.Scorer(model, columns=[...])."
            " If it predicts the action, make them the context."
        )
    return names


def _libraries(uses: list[Use]) -> list[Library]:
    """Which library the user's own code was written for shows only when it is run."""
    has_pandas = find_spec("pandas") is not None
    if any(use.takes == "categories" for use in uses) and not has_pandas:
        raise ReplayError("The model was fitted on pandas categories. Install pandas.")
    if has_pandas and any(use.wants_pandas for use in uses):
        return ["pandas"]
    return ["polars", "pandas"] if has_pandas and any(use.takes == "code" for use in uses) else ["polars"]


def _check_inputs(model: Fitted, feed: Feed, frame: pl.DataFrame, who: str, has_code: bool) -> None:
    """An encoder that is told to ignore what it does not know would pass over a whole column in silence."""
    for each in feed.inputs:
        if each.known is not None:
            _check_labels(who, each.name, each.known, frame[each.name], is_action=each.place == "action")
    with users_code(f"Predicting with {name_of(model)}"):
        for name, known, values in _encoded(model, table_for(model, feed, frame)) if has_code else ():
            _check_labels(who, name, known, values)


def _check_labels(who: str, name: str, known: pl.Series, values: pl.Series, is_action: bool = False) -> None:
    fitted, found = (set(each.drop_nulls().unique().to_list()) for each in (known, values))
    unmet = {_loosely(each): each for each in fitted - found}
    twins = [(unmet[_loosely(each)], each) for each in found - fitted if _loosely(each) in unmet]
    if twins or (fitted and found and not fitted & found and (len(fitted) <= FEW_LABELS or is_action)):
        theirs, ours = min(twins, key=str) if twins else (min(fitted), min(found))
        raise ReplayError(
            f"{who} was fitted on values such as {theirs!r} in {name!r}, but would get {ours!r} from this log."
            " Write that column as it was when the model was fitted."
        )


def _loosely(label: object) -> str:
    return str(label).strip().casefold().removesuffix(".0").lstrip("0")


def _encoded(model: Fitted, table: Handed) -> Iterator[tuple[str, pl.Series, pl.Series]]:
    """What each encoder knows and what it gets, after the steps before it have run."""
    from sklearn.utils import _safe_indexing

    steps = steps_of(model)
    for step in steps:
        for part, picked in branches_of(step) or ():
            yield from _encoded(part, table if picked is ALL else _safe_indexing(table, picked, axis=1))
        for place, known in enumerate(vars(step).get("categories_", ()) if not isinstance(step, str) else ()):
            name, values = (
                (names_of(step) or ["an encoded column"] * (place + 1))[place],
                _safe_indexing(table, place, axis=1),
            )
            yield name, Use(name, "labels", list(known)).labels, Use(name, "labels", list(values)).labels
        table = table if step is steps[-1] else step.transform(table)
