"""The table that a user's model is given: its columns, in the types that it was fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids, index_in, is_missing, per_distinct
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.times import to_time
from replay.logs.needs import Kind, Needs, Reading
from replay.models.features import extended_table, lacking_feature, rows_for

if TYPE_CHECKING:
    import pandas as pd

Library = Literal["polars", "pandas"]
type Handed = pl.DataFrame | pd.DataFrame | np.ndarray
# A column of the log has a value for each row, or a list with an entry or a record for each candidate.
Place = Literal["row", "list", "record", "action", "table", "unused"]
MOST_PAIRS, MOST_CELLS = 1 << 17, 1 << 22  # In one call to the model.
PANDAS_BLANKS = ["#N/A", "#NA", "-NaN", "-nan", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"]


@dataclass(frozen=True, eq=False)
class Input:
    name: str  # The model's.
    place: Place
    column: str  # Of the log, or of the actions' table.
    kind: Reading = Kind.CONTEXT  # As which a column of the log is read.
    field: str = ""  # Of a record.
    known: pl.Series | None = None  # Its labels, or none, in the type that the model takes. None leaves the type.
    is_category: bool = False  # They were the categories of a pandas column.
    spells_blanks: bool = False  # It comes from text, in which pandas would have taken NA and the like for missing.

    @property
    def has_text_labels(self) -> bool:
        return self.known is not None and self.known.dtype == pl.String

    def typed(self, values: pl.Series) -> pl.Series:
        known = self.known
        if self.has_text_labels:
            return per_distinct(as_ids(values), self._as_known)
        if known is not None and known.dtype.is_temporal():
            return to_time(values).dt.replace_time_zone(None).cast(known.dtype)
        if known is not None:
            return self._numbers(values, known.dtype)
        return values.replace(PANDAS_BLANKS, None) if self.spells_blanks and values.dtype == pl.String else values

    def _as_known(self, labels: pl.Series) -> pl.Series:
        """As the model spells them, with the spaces or the emptiness that reading took away."""
        assert self.known is not None
        spelled = self.known.drop_nulls()
        if self.spells_blanks:
            labels = labels.replace([each for each in PANDAS_BLANKS if each not in spelled], None)
        return labels.replace(as_ids(spelled), spelled)

    def _numbers(self, values: pl.Series, dtype: pl.DataType) -> pl.Series:
        exact = as_ids(values).cast(dtype, strict=False) if dtype.is_integer() else None  # A float would round a hash.
        numbers = as_numbers(values).cast(dtype) if exact is None else exact
        if numbers.null_count() > values.null_count() and (lost := numbers.is_null() & ~is_missing(values)).any():
            what = "whole numbers" if dtype.is_integer() else "numbers"
            raise ReplayError(
                f"The model was fitted on {what} in {self.name!r}, but the log has {values.filter(lost)[0]!r:.40}."
                " If you encoded that column before fitting, put the encoder in a pipeline with the model, or give a"
                " function of the pairs that encodes it and calls the model."
            )
        return numbers


@dataclass(frozen=True, eq=False)
class Feed:
    inputs: list[Input]
    library: Library = "polars"
    table: pl.DataFrame | None = None  # The actions' features; a later table adds to it.

    @property
    def needs(self) -> Needs:
        read = [each for each in self.inputs if each.place in ("row", "list", "record")]
        return Needs(frozenset((each.column, each.kind) for each in read), choices=True)

    @property
    def tells_actions_apart(self) -> bool:
        return any(each.place not in ("row", "unused") for each in self.inputs)

    @property
    def description(self) -> str:
        return listed((each.name for each in self.inputs if each.place != "unused"), 8)

    def rows(self, contexts: Contexts) -> pl.DataFrame:
        """For a model of the context alone."""
        return pl.DataFrame([self._values(each, contexts) for each in self.inputs])

    def pairs(self, contexts: Contexts, cells: Ints | None = None) -> Iterator[pl.DataFrame]:
        """A row for each action on offer, or for those `cells` of them, counted row by row. They come in pieces."""
        choices, values = contexts.choices, [self._values(each, contexts) for each in self.inputs]
        rows = np.repeat(np.arange(len(contexts), dtype=np.uint32), choices.counts)
        codes = (choices.codes.ravel() if choices.fixed else choices.codes[choices.offered]).astype(np.uint32)
        cells = np.arange(len(rows), dtype=np.uint32) if cells is None else cells
        step = max(min(MOST_PAIRS, MOST_CELLS // len(values)), 1)
        for first in range(0, len(cells), step):
            some = cells[first : first + step]
            row, code, own = pl.Series(rows[some]), pl.Series(codes[some]), pl.Series(some)
            index = {"row": row, "unused": row, "action": code, "table": code, "list": own, "record": own}
            yield pl.DataFrame([part.gather(index[each.place]) for each, part in zip(self.inputs, values, strict=True)])

    def handed(self, frame: pl.DataFrame, as_array: bool = False) -> Handed:
        """In the model's own library."""
        table = frame if self.library == "polars" else self._in_pandas(frame)
        return table.to_numpy() if as_array else table

    def _values(self, own: Input, contexts: Contexts) -> pl.Series:
        if own.place == "unused":
            return pl.Series(own.name, np.zeros(len(contexts)))
        if own.place == "action":
            values = contexts.choices.ids
        elif own.place == "table":
            values = contexts.remembered((self, "table"), lambda: self._described(contexts))[own.column]
        elif own.place == "row":
            values = contexts.column(own.column, own.kind)
        else:
            values = contexts.beside_candidates(own.column, own.kind)
            if own.place == "record" and not (values.dtype == pl.Struct and own.field in values.struct.fields):
                raise lacking_feature(own.field)
            values = values.struct.field(own.field) if own.place == "record" else values
        return own.typed(values).alias(own.name)

    def _described(self, contexts: Contexts) -> pl.DataFrame:
        assert self.table is not None
        later = contexts.action_features
        return rows_for(contexts.choices.ids, self.table if later is None else extended_table(self.table, later))

    def _in_pandas(self, frame: pl.DataFrame) -> pd.DataFrame:
        import pandas as pd

        columns = {}
        for own, values in zip(self.inputs, frame, strict=True):
            if own.is_category and own.known is not None:
                codes = index_in(values if values.dtype == pl.String else as_ids(values), _spelled(own.known))
                columns[own.name] = pd.Categorical.from_codes(codes, own.known.to_list(), validate=False)
            elif values.dtype in (pl.String, pl.Boolean) and (values.has_nulls() or own.has_text_labels):
                cells = _objects(values)
                cells[values.is_null().to_numpy()] = None if own.known is not None and own.known.has_nulls() else np.nan
                columns[own.name] = pd.Series(cells, dtype=object)
            else:
                columns[own.name] = values.to_pandas()
        return pd.DataFrame(columns, copy=False)


def features_of(contexts: Contexts, listed: str | None) -> list[Input]:
    """What describes these rows' actions: the side table's columns, and the entries of the column `listed`."""
    table = contexts.action_features
    found = [] if table is None else [Input(name, "table", name) for name in table.columns[1:]]
    if not listed:
        return found
    entries = contexts.take(slice(1)).beside_candidates(listed)
    if not isinstance(entries.dtype, pl.Struct):
        return [*found, Input(listed, "list", listed)]
    return found + [Input(name, "record", listed, field=name) for name in entries.struct.fields]


def _objects(values: pl.Series) -> np.ndarray:
    """Equal labels share one Python string, which is quicker to make, and for an encoder to look up."""
    if values.dtype != pl.String:
        return values.to_numpy()
    distinct = values.drop_nulls().unique()
    return np.append(distinct.to_numpy(), [""])[index_in(values, distinct)]


def _spelled(known: pl.Series) -> pl.Series:
    return known if known.dtype == pl.String else as_ids(known)
