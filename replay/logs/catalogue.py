"""The actions that a user declares, and the table of their features."""

from collections.abc import Iterable

import polars as pl

from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids
from replay.logs.census import MAX_ACTIONS
from replay.logs.formats import Data, open_sources
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.roles import Roles, conventional, split_names


def declared_actions(given: int | str | Iterable[object] | None, first: int | None = None) -> pl.Series | int | None:
    """`--actions` as ids, or as a count if the format does not say from where actions are numbered."""
    if given is None:
        return None
    if not isinstance(given, Iterable) or (isinstance(given, str) and given.strip().isdecimal()):
        count = int(given)
        if not 1 <= count <= MAX_ACTIONS:
            raise ReplayError(f"--actions is {count:,}, but must be from 1 to {MAX_ACTIONS:,}, or a list of ids.")
        return count if first is None else pl.int_range(first, first + count, eager=True).cast(pl.String)
    ids = as_ids(pl.Series("id", split_names(given) if isinstance(given, str) else list(map(str, given)), pl.String))
    if ids.is_empty() or ids.has_nulls() or ids.n_unique() < len(ids):
        raise ReplayError("--actions must name each action once, as in --actions shoes,hats,bags.")
    return ids


def read_action_features(data: Data | None, action: str | None) -> pl.DataFrame | None:
    """A side table, with its ids as text in the first column."""
    if data is None:
        return None
    table = Log(tuple(open_sources(data, None)), Roles())
    named = [name for name in table.columns if name]
    own = [name for name in named if name.casefold() == (action or "").casefold()]
    try:
        key = own[0] if own else conventional(["action"], named)[0]
    except ReplayError as error:
        if action:
            raise ReplayError(f"{table.name} needs a column of action ids named {action!r}.") from error
        key = named[0]
    table = Log(table.sources, table.roles, categorical=(key,))
    names = [key, *(name for name in named if name != key)]
    frames = list(table.map(lambda batch: batch.table(names), Needs.of(names)))
    if not frames:
        raise ReplayError(f"{table.name} has no rows. Give it one for each action.")
    features = pl.concat(frames, how="vertical_relaxed")
    ids = as_ids(features[key])
    if ids.has_nulls() or ids.is_duplicated().any():
        wrong = ids.filter(ids.is_null() | ids.is_duplicated())[0]
        problem = "a row without an id" if wrong is None else f"two rows for {wrong!r}"
        raise ReplayError(f"{table.name} has {problem} in column {key!r}. Give each action one row.")
    return features.with_columns(ids)
