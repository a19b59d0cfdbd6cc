"""What makes rows belong together: one user, one event's id, or the same value in every column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints, draws_at, mixed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import MISSING
from replay.logs.needs import Kind, Needs

# What is logged for a visitor who is not known. Such rows have nothing in common.
_NOBODY = [*MISSING, "-1", "unknown", "anonymous", "guest", "00000000-0000-0000-0000-000000000000"]


def row_hashes(columns: Sequence[pl.Series], seed: int = 0) -> Ints:
    hashes = columns[0].hash(seed).to_numpy()
    for values in columns[1:]:
        hashes = mixed(hashes) + values.hash(seed).to_numpy()
    return hashes


def id_hashes(labels: Sequence[pl.Series], positions: Ints, seed: int = 0) -> Ints:
    """Ids are hashed as text, to be the same in any format. A row without the first of them stands alone."""
    first, *rest = (values.cast(pl.String) for values in labels)
    hashes = row_hashes([first, *rest], seed)
    spellings = [spelled for word in _NOBODY for spelled in (word, word.upper(), word.title())]
    absent = (labels[0] == -1 if labels[0].dtype.is_signed_integer() else first.is_in(["NaN", *spellings])).fill_null(
        True
    )
    return (
        np.where(absent.to_numpy(), mixed(positions.astype(np.uint64) + np.uint64(1)), hashes)
        if absent.any()
        else hashes
    )


@dataclass(frozen=True)
class Key:
    """Rows belong together if they agree on these columns: an id with its slot, or as `Kind.CELL` a whole row.

    With no columns, every row stands alone, or every page.
    """

    columns: tuple[str, ...]
    kind: Kind = Kind.CATEGORY

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, self.kind)

    def hashes(self, rows: Contexts) -> Ints:
        def compute() -> Ints:
            columns = [rows.column(name, self.kind) for name in self.columns]
            if not columns:
                return mixed(rows.page.astype(np.uint64))
            if self.kind is Kind.CELL:
                return row_hashes(columns)
            return id_hashes(columns, rows.page if len(columns) == 1 else rows.position)

        return rows.remembered(self, compute)


@dataclass(frozen=True)
class Fold:
    """A random share of the keys, with all their rows."""

    key: Key
    start: float
    stop: float
    seed: int = 0

    def draws(self, rows: Contexts) -> Floats:
        return draws_at(self.key.hashes(rows), self.seed, "holdout")

    def rows(self, rows: Contexts) -> Flags:
        draws = self.draws(rows)
        return (draws >= self.start) & (draws < self.stop)
