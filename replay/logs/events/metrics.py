"""Which table each outcome is worked out from, where a second one holds the clicks or purchases."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.events.counts import Counted
from replay.logs.events.join import Joined
from replay.logs.events.outcomes import CLICKS, click_column
from replay.logs.formats import look_for
from replay.logs.formats.source import Source
from replay.logs.formula import Formula, Outcome, names_in
from replay.logs.log import Log
from replay.logs.needs import metric_key
from replay.logs.roles import spelled_in

ANY_MATCH = "outcome"  # The column's name, where the user names none.


def main_outcome(
    given: Outcome | None, own: Collection[str], tables: Sequence[Source]
) -> tuple[Outcome, dict[str, Formula | None]]:
    """The outcome as it reads the joined log, and the columns that the join must add for that."""
    outcome = click_column(tables) if given is None else given
    whole = None if outcome is None else _in_table(outcome, own, tables[0])
    if whole or outcome is None:
        name = whole.name if whole else ANY_MATCH
        return (column := spelled_in(name, own) or name), {column: whole}
    if not (values := _lacking(outcome, own, tables[0])):
        Formula.of(outcome, tables[0].schema, where=tables[0].name)  # It names the column that is not there.
    return outcome, values


def _in_table(outcome: Outcome, own: Collection[str], table: Source) -> Formula | None:
    """An outcome that the second table gives alone. It is worked out for each row there, before rows are added up."""
    is_there = all(spelled_in(name, table.schema) for name in names_in(outcome, {*own, *table.schema}))
    return Formula.of(outcome, table.schema) if is_there else None


def _lacking(outcome: Outcome, own: Collection[str], table: Source) -> dict[str, Formula | None]:
    """The columns that an outcome reads and the impressions lack. If the table lacks `click` too, it is any match."""
    names = [name for name in names_in(outcome, {*own, *table.schema}) if not spelled_in(name, own)]
    if len(summed := [name for name in names if spelled_in(name, table.schema)]) > 1:
        _check_additive(outcome, summed, {*own, *table.schema})
    return {
        name: _in_table(pl.col(name), own, table)
        for name in names
        if spelled_in(name, table.schema) or name.casefold() in (*CLICKS, ANY_MATCH)
    }


def _check_additive(outcome: Outcome, summed: list[str], columns: Collection[str]) -> None:
    """Those columns are added up over an impression's matches first, and the sum of products is no product of sums."""
    names = list(dict.fromkeys(names_in(outcome, columns)))
    steps = np.random.default_rng(0).uniform(1, 2, (len(names), 2)) @ [[1, 1, 1], [0, 1, 2]]  # Three points in a line.
    rows = {name: pl.Series(step if name in summed else np.ones(3)) for name, step in zip(names, steps, strict=True)}
    with suppress(ReplayError):  # It reads text, so numbers cannot try it out.
        low, middle, high = Formula.of(outcome, dict.fromkeys(names, pl.Float64())).values(rows, {}).to_numpy()
        if np.isclose(middle - low, high - middle):
            return
    raise ReplayError(
        f"The outcome {outcome!s:.60} combines {listed(summed)} of the --outcomes table with a column of the log, so it"
        " would be wrong for an impression with several matches. Give that part a column of its own in that table."
    )


def with_metrics(log: Log, metrics: Mapping[str, Outcome]) -> Log:
    """The log, with those further outcomes in its batches. They may come from the table of --outcomes too."""
    sources, outcomes = list(log.sources), dict(metrics)
    look_for([name for each in metrics.values() for name in names_in(each, log.columns)], sources)
    if isinstance(first := sources[0], Joined):
        table, values = first.join.table.log.sources[0], dict(first.join.table.values)
        for name, outcome in metrics.items():
            if whole := _in_table(outcome, log.columns, table):
                values[metric_key(name)], outcomes[name] = whole, metric_key(name)
            else:
                values |= _lacking(outcome, log.columns, table)
        sources = replace(first.join, table=replace(first.join.table, values=values)).joined()
    features = () if log.action_features is None else log.action_features.columns[1:]
    formulas = {metric_key(name): Formula.of(each, sources[0].schema, features) for name, each in outcomes.items()}
    if isinstance(first, Counted):
        sources = [first.measuring([name for each in formulas.values() for name in each.after_action(())])]
    return log.measuring(formulas, sources)
