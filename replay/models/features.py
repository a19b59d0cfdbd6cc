"""The side table that describes the actions. Its first column is their id."""

import polars as pl

from replay.errors import ReplayError
from replay.logs.cells.ids import index_in


def extended_table(table: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """With the later table's rows, which replace any of the same id."""
    key, *names = table.columns
    if lacking := [name for name in names if name not in later.columns]:
        raise ReplayError(f"The action features lack {lacking[0]!r}, which the model was fitted on. Add that column.")
    renamed = later.select(pl.nth(0).alias(key), *names)
    return pl.concat([renamed, table], how="vertical_relaxed").unique(key, keep="first", maintain_order=True)


def rows_for(ids: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
    """Each id's features. They are missing for one that the table lacks."""
    rows = pl.Series(index_in(ids, table[:, 0])).replace(-1, None)
    return table.drop(table.columns[0]).select(pl.all().gather(rows))


def lacking_feature(name: str) -> ReplayError:
    return ReplayError(
        f"The candidates lack the feature {name!r}, which the model was fitted on. Add it to their records or, with"
        " --shown, name all the features in --candidate-features."
    )
