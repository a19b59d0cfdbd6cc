"""A feed for a fitted model, tried on the log's first rows before anything is judged by it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, listed, users_code
from replay.models.estimators import Fitted, class_probabilities, classes_of
from replay.models.users.asking import PairScorer, name_of, table_for
from replay.models.users.feed import Feed, Handed, Library
from replay.models.users.matching import Catalogue, head_of, some_cells
from replay.models.users.parts import ALL, branches_of, steps_of
from replay.models.users.records import Use, names_of, uses_of, wants_pandas, width_of

FEW_LABELS = 100  # Of more, such as users' ids, a later log may have none.


def feed_for(
    model: Fitted, catalogue: Catalogue, columns: Sequence[str] | None = None, library: Library | None = None
) -> Feed:
    """`columns` are those of a model that was fitted on an array. They are the context's, if none are given."""
    names = _names(model, catalogue, columns)
    catalogue.look_at(names)
    uses = uses_of(model, names, catalogue.values)
    by_name: dict[str, list[Use]] = {name: [] for name in names}
    for use in uses:
        by_name[use.name].append(use)
    takes, answers, errors = {use.takes for use in uses}, {}, []
    for own in [library] if library else _libraries(by_name.values()):
        for feed in _feeds(by_name, catalogue, own):
            try:
                answers[feed] = _tried(model, feed, catalogue, takes)
                break
            except ReplayError as error:
                errors.append(error)
    if not answers:
        raise next((error for error in errors if not error.__cause__), errors[-1])  # Ours say more than a library's.
    first, *others = answers
    if others and not np.allclose(answers[first], answers[others[0]]):
        raise ReplayError(
            f"{catalogue.who} answers differently on pandas and on Polars, and does not record which it was fitted on."
            ' Say so with replay.Scorer(model, frame="pandas"), or frame="polars".'
        )
    return next(iter(reversed(answers)))


def _feeds(uses: dict[str, list[Use]], catalogue: Catalogue, library: Library) -> Iterator[Feed]:
    """From the likeliest on. Behind the user's own code, a record says only what a column may have been."""
    hints = {name for name, own in uses.items() if any(use.is_hint for use in own)}
    hinted = [catalogue.fitted(name, own, library) for name, own in uses.items()]
    if any(each.is_category and each.name in hints for each in hinted):  # That code may make the categories itself.
        yield catalogue.feed(
            [replace(each, is_category=False) if each.name in hints else each for each in hinted], library
        )
    yield catalogue.feed(hinted, library)
    coded = {name for name, own in uses.items() if any(use.takes == "code" for use in own)}
    plain = [catalogue.fitted(name, [use for use in own if not use.is_hint], library) for name, own in uses.items()]
    if hints:
        yield catalogue.feed(plain, library)
    for inputs in (hinted, plain) if coded else ():
        yield catalogue.feed([catalogue.reread(each) if each.name in coded else each for each in inputs], library)


def _tried(model: Fitted, feed: Feed, catalogue: Catalogue, takes: Collection[str]) -> Floats:
    """Its answers on some of the first pairs."""
    head = head_of(catalogue.log, feed.needs)
    frame = pl.concat(feed.pairs(head, cells := some_cells(head)))
    _check_inputs(model, feed, frame, catalogue.who, is_changed="code" in takes or "passed" in takes)
    if not feed.tells_actions_apart and classes_of(model) is not None:
        return class_probabilities(model, table_for(model, feed, frame))
    scores, rows = PairScorer(model, feed).at(head, cells), head.choices.counts.cumsum().searchsorted(cells, "right")
    steps = np.diff(scores)[np.diff(rows) == 0]
    if "code" in takes and feed.tells_actions_apart and len(steps) and not steps.any():
        raise ReplayError(
            f"{catalogue.who} gives all of a row's actions the same score, so its own code may not get them as it was"
            " fitted on them. Give a function of the pairs that casts the columns and calls the model."
        )
    return scores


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


def _libraries(columns: Collection[list[Use]]) -> list[Library]:
    """Which library the user's own code was written for shows only when it is run."""
    has_pandas, takes = find_spec("pandas") is not None, {use.takes for uses in columns for use in uses}
    if "categories" in takes and not has_pandas:
        raise ReplayError("The model was fitted on pandas categories. Install pandas.")
    if has_pandas and any(map(wants_pandas, columns)):
        return ["pandas"]
    return ["polars", "pandas"] if has_pandas and "code" in takes else ["polars"]


def _check_inputs(model: Fitted, feed: Feed, frame: pl.DataFrame, who: str, is_changed: bool) -> None:
    """An encoder that is told to ignore what it does not know would pass over a whole column in silence."""
    for each in feed.inputs:
        if each.known is not None:
            _check_labels(who, each.name, each.known, frame[each.name], is_action=each.place == "action")
    with users_code(f"Predicting with {name_of(model)}"):
        for name, known, values in _encoded(model, table_for(model, feed, frame)) if is_changed else ():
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
