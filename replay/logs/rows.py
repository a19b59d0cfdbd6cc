"""Contexts that come from no log: a dict for one decision, or a frame from a simulator."""

from collections.abc import Mapping

import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError
from replay.logs.batch import Contexts
from replay.logs.needs import Kind, Needs, key
from replay.logs.validation import convert


def as_contexts(
    columns: Mapping[str, pl.Series],
    needs: Needs,
    positions: Ints,
    actions: pl.Series | None,
    offers: pl.Series | None = None,
) -> Contexts:
    """The rows choose among the `offers` that each lists, or else among the `actions`."""
    wanted = {key(name, kind): (columns[name], kind) for name, kind in needs.columns}
    wanted |= {} if offers is None else {"candidates": (offers, Kind.ID_LIST)}
    frame = {"position": pl.Series(positions)}
    for label, (values, kind) in sorted(wanted.items()):
        frame[label], bad = convert(values, kind)
        if bad is not None:
            value = values.filter(bad).to_list()[0]
            raise ReplayError(f"{values.name} is {value!r:.60}, but must be {kind.value.split(' (')[0]}.")
    return Contexts(pl.DataFrame(frame), actions)


def one_row(context: Mapping[str, object], names: list[str]) -> dict[str, pl.Series]:
    return {name: pl.Series(name, [value_in(context, name)]) for name in names}


def value_in(context: Mapping[str, object], name: str) -> object:
    if name not in context:
        raise ReplayError(f"The context lacks {name!r}, which the policy reads. If there is no {name!r}, give None.")
    return context[name]
