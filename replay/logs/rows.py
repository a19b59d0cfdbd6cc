"""Contexts that come from no log: a dict for one decision, or a frame from a simulator."""

from collections.abc import Mapping, Set

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError
from replay.logs.batch import Contexts
from replay.logs.cells.lists import spelling_of_lists
from replay.logs.cells.settle import settle
from replay.logs.cells.spelling import PLAIN, Spelling
from replay.logs.needs import Kind, Needs, Reading, key, without_advice
from replay.logs.validation import convert


def as_contexts(
    columns: Mapping[str, pl.Series],
    needs: Needs,
    positions: Ints,
    actions: pl.Series | None,
    offers: pl.Series | None = None,
    lists: Spelling | None = None,
) -> Contexts:
    """The rows choose among their `offers`, which are written as those `lists` are, or else among the `actions`."""
    wanted = {key(name, kind): (columns[name], kind, _own(columns[name], kind)) for name, kind in needs.columns}
    if offers is not None:
        own = spelling_of_lists(offers) if offers.dtype == pl.String else PLAIN
        wanted["candidates"] = offers, Kind.ID_LIST, lists.completed(own) if lists else own
    frame = {"position": pl.Series(positions)}
    for label, (values, kind, own) in sorted(wanted.items()):
        frame[label], bad = convert(values, kind, own)
        if bad is not None:
            value = values.filter(bad).to_list()[0]
            raise ReplayError(f"{values.name} is {value!r:.60}, but must be {without_advice(kind.value)}.")
    return Contexts(pl.DataFrame(frame), actions)


def _own(values: pl.Series, kind: Reading) -> Spelling:
    """What text shows of the details that a model's spelling leaves open."""
    is_open = values.dtype == pl.String and isinstance(kind, Spelling) and not kind.is_label
    return settle(values) if is_open or (values.dtype == pl.String and kind in (Kind.MEASURE, Kind.MOMENT)) else PLAIN


def one_row(context: Mapping[str, object], names: list[str]) -> dict[str, pl.Series]:
    return {name: pl.Series(name, [_plain(value_in(context, name))], strict=False) for name in names}


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else list(value) if isinstance(value, Set) else value


def value_in(context: Mapping[str, object], name: str) -> object:
    if name not in context:
        raise ReplayError(f"The context lacks {name!r}, which the policy reads. If there is no {name!r}, give None.")
    return context[name]
