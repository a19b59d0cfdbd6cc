"""What rules are fitted to: for some rows, what each action is worth."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, draws_at
from replay.logs.batch import Batch

MAX_ACTIONS = 128  # Those that are played most.
SCOUTED_CELLS = 4_000_000  # The rows × choices from which those are found.
SCORED_CELLS = 40_000_000
MAX_CELLS = 2_000_000  # Rows × columns.


@dataclass(frozen=True)
class Gains:
    rows: Batch
    ids: pl.Series  # From the most played on.
    table: Floats  # Rows × ids: the worth over that of the row's average choice; 0 where it is not on offer.
    offered: Flags

    @classmethod
    def of(cls, rows: Batch, played: Callable[[Batch], Floats], worth: Callable[[Batch], Floats]) -> Gains:
        """Both functions give rows × choices. An action that is never played is left out."""
        ids, tables = _most_played(rows, played), []
        for piece in rows.pieces():
            choices, values = piece.choices, np.where(piece.choices.offered, worth(piece), 0.0)
            values = values - (values.sum(axis=1) / choices.counts)[:, None]
            tables.append(choices.scatter(values, ids, np.nan, np.float32))
        table = np.vstack(tables)
        return cls(rows, ids, np.nan_to_num(table), ~np.isnan(table))

    def take(self, rows: Flags) -> Gains:
        return replace(self, rows=self.rows.take(rows), table=self.table[rows], offered=self.offered[rows])


def affordable(size: int, choices: int, columns: int) -> int:
    """So many rows, or fewer where each has very many choices or columns."""
    return max(min(size, SCORED_CELLS // max(choices, 1), MAX_CELLS // max(columns, 1)), 1)


def usual_choices(rows: Batch) -> int:
    """The choices of a usual row."""
    return int(np.mean(rows.take(slice(1000)).listed_counts.to_numpy()))


def as_traffic(rows: Batch, size: int, seed: int) -> Batch:
    """About so many of the rows, each as likely as the events that it stands for."""
    if len(rows) <= size:
        return rows
    chance = np.minimum(rows.events * (size / rows.events.sum()), 1.0)
    return rows.with_columns(weight=rows.events / chance).take(draws_at(rows.position, seed, "shuffle") < chance)


def _most_played(rows: Batch, played: Callable[[Batch], Floats]) -> pl.Series:
    step = 1 + len(rows) * usual_choices(rows) // SCOUTED_CELLS
    totals = pl.concat(
        pl.DataFrame({"id": piece.choices.ids, "events": piece.choices.totals(played(piece) * piece.events[:, None])})
        for piece in (rows if step == 1 else rows.take(slice(None, None, step))).pieces()
    )
    totals = totals.group_by("id", maintain_order=True).sum().sort("events", descending=True, maintain_order=True)
    return totals.filter(pl.col("events") > 0)["id"].head(MAX_ACTIONS)
