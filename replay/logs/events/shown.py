"""The column that marks what was shown, and how a log in long form is known by it."""

import re
from collections.abc import Collection
from contextlib import suppress

import polars as pl

from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids, is_missing
from replay.logs.formats.source import Source
from replay.logs.roles import is_conventional

HEAD_ROWS, MOST_COLUMNS = 2000, 200
TRUTHS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(("0", "false", "f", "no", "n"), False)
USUAL_NAMES = r"(?i)(is_?|was_?)?(shown|chosen|selected|served|displayed|winner)"
PLACES = r"(?i)slot|pos|rank"


def as_truth(values: pl.Series) -> pl.Series:
    """An empty cell is false, and one that says neither is null."""
    if values.dtype == pl.Boolean:
        return values.fill_null(False)
    if values.dtype.is_integer():
        return values.fill_null(0).replace_strict([0, 1], [False, True], default=None)
    words = as_ids(values).str.to_lowercase()
    return words.replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean).set(is_missing(values), False)


def check_not_long(source: Source, id: str, taken: Collection[str]) -> None:
    """Read as it stands, each candidate would pass for an impression."""
    if column := _marker(source, id, taken):
        raise ReplayError(
            f"The log seems to have a row for each candidate of a {id}, with {column!r} marking what was shown. If so,"
            f" say --shown {column}. If every row was shown, say --shown none."
        )


def _marker(source: Source, id: str, taken: Collection[str]) -> str | None:
    spare = [name for name, dtype in source.schema.items() if name not in (id, *taken) and not dtype.is_nested()]
    named = [name for name in spare if re.fullmatch(USUAL_NAMES, name)]
    others = [name for name in spare if not is_conventional(name) and not re.search(PLACES, name)][:MOST_COLUMNS]

    def head(columns: list[str]) -> pl.DataFrame:
        return next(source.head(HEAD_ROWS).frames(columns)).head(HEAD_ROWS)

    with suppress(ReplayError, StopIteration):  # What is wrong with the file is for the job to say.
        ids = as_ids(head([id])[id])
        are_together = ids.n_unique() < 0.7 * len(ids)
        columns = list(dict.fromkeys(named + others * are_together))
        table = head(columns) if columns else pl.DataFrame()
        for name in columns:
            truth = as_truth(table[name])
            if truth.has_nulls() or not 0 < truth.sum() < 0.7 * len(truth):
                continue
            shown = pl.DataFrame({"id": ids, "shown": truth}).group_by("id").sum()["shown"]
            if name in named or ((shown <= 1).all() and (shown == 1).sum() > 0.8 * len(shown)):
                return name
    return None
