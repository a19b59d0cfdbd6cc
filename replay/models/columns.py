"""A frame of any columns made into numbers. Missing values and unseen categories need nothing from the user."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from replay.arrays import Floats, Ints, Matrix
from replay.compiling import compiled
from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.times import to_time
from replay.models.features import lacking_feature

MAX_LEVELS = 20_000  # The commonest are kept, and the rest count as unseen.
DENSE_NAMES, DENSE_SHARE = 64, 0.02  # The commonest sparse features get columns of their own.
MAX_DENSE_WIDTH = 200
LONG_TAIL = 5  # The 99th percentile over the median. A normal variable's size has 3.8.


@dataclass(eq=False)
class Features:
    table: Floats  # Numbers, and categories as codes from the commonest on. NaN is missing or unseen.
    levels: tuple[int, ...]  # For each column, its number of categories; 0 for a number.
    rare: sparse.csr_array  # The sparse features that have no column.

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def first_codes(self) -> Ints:
        """Those of the first column, which holds categories; -1 where it is missing."""
        return np.nan_to_num(self.table[:, 0], nan=-1).astype(int)


@dataclass(frozen=True)
class Number:
    name: str

    def encode(self, values: pl.Series) -> tuple[list[Floats], sparse.csr_array | None]:
        return [as_numbers(values).to_numpy()], None

    @property
    def levels(self) -> list[int]:
        return [0]


@dataclass(frozen=True)
class Category:
    name: str
    known: pl.Series

    def encode(self, values: pl.Series) -> tuple[list[Floats], sparse.csr_array | None]:
        codes = index_in(
            values if values.dtype.is_integer() or values.dtype == pl.String else as_ids(values), self.known
        )
        return [np.where(codes >= 0, codes, np.nan)], None

    @property
    def levels(self) -> list[int]:
        return [max(len(self.known), 1)]


@dataclass(frozen=True)
class Clock:
    """A time, as the hour and the day of the week: the parts that come round again."""

    name: str

    def encode(self, values: pl.Series) -> tuple[list[Floats], sparse.csr_array | None]:
        values = to_time(values)
        hour = values.dt.hour() + values.dt.minute() / 60
        return [hour.to_numpy(), values.dt.weekday().cast(pl.Float64).to_numpy()], None

    @property
    def levels(self) -> list[int]:
        return [0, 0]


@dataclass(frozen=True)
class Bag:
    """A list in each cell: named features, tags, or the numbers of a vector."""

    name: str
    known: pl.Series  # From the commonest on.
    dense: int
    scale: Floats
    is_vector: bool

    @classmethod
    def fit(cls, values: pl.Series) -> Bag:
        is_vector = _flattened(values.clear())["entry"].dtype.is_float()
        entries = _entries(values, is_vector)
        counts = entries.group_by("name", maintain_order=True).agg(rows=pl.len(), scale=pl.col("value").abs().max())
        common = counts.filter(pl.col("rows") > 1).sort("rows", descending=True, maintain_order=True).head(MAX_LEVELS)
        dense = min(DENSE_NAMES, int((common["rows"] >= DENSE_SHARE * len(values)).sum()))
        return cls(values.name, common["name"], dense, np.maximum(common["scale"].to_numpy(), 1e-30), is_vector)

    def encode(self, values: pl.Series) -> tuple[list[Floats], sparse.csr_array | None]:
        entries = _entries(values, self.is_vector)
        codes = index_in(entries["name"], self.known)
        seen = codes >= 0
        scaled = entries["value"].to_numpy()[seen] / self.scale[codes[seen]]
        places = entries["row"].to_numpy()[seen], codes[seen]
        matrix = sparse.csr_array((scaled, places), (len(values), len(self.known)), np.float32)
        return list(matrix[:, : self.dense].toarray().T), matrix[:, self.dense :]

    @property
    def levels(self) -> list[int]:
        return [0] * self.dense


def _flattened(values: pl.Series) -> pl.DataFrame:
    if values.dtype == pl.Null:
        values = values.cast(pl.List(pl.String))
    if not isinstance(values.dtype, pl.List | pl.Array):
        raise ReplayError(f"Column {values.name!r} holds {values.dtype}. Make it a list, or a column for each field.")
    return values.to_frame("entry").with_row_index("row").explode("entry")


def _entries(values: pl.Series, is_vector: bool) -> pl.DataFrame:
    """The row, name and value of each entry of a column of lists."""
    flat, entry = _flattened(values), pl.col("entry")
    if flat["entry"].dtype == pl.Struct:
        name, value = entry.struct.field("name"), entry.struct.field("value")
    elif is_vector:
        name, value = pl.int_range(pl.len()).over("row"), pl.lit(as_numbers(flat["entry"]))
    else:
        name, value = pl.lit(as_ids(flat["entry"])), pl.lit(1.0)
    named = flat.select("row", name=name.cast(pl.String), value=value.cast(pl.Float32))
    return named.filter(pl.col("name").is_not_null() & pl.col("value").is_finite())


def commonest(values: pl.Series, fewest: int = 1) -> pl.Series:
    """Distinct ids by falling count. Ties keep the order of the log, so that spelling cannot matter."""
    counts = as_ids(values).drop_nulls().to_frame("id").group_by("id", maintain_order=True).len()
    return (
        counts.filter(pl.col("len") >= fewest).sort("len", descending=True, maintain_order=True)["id"].head(MAX_LEVELS)
    )


Column = Number | Category | Clock | Bag


def _column(values: pl.Series) -> Column:
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return Number(values.name)
    if values.dtype in (pl.Date, pl.Datetime):
        return Clock(values.name)
    return Bag.fit(values) if values.dtype.is_nested() else Category(values.name, commonest(values, fewest=2))


@dataclass(frozen=True)
class Columns:
    columns: list[Column]
    centre: Floats
    spread: Floats
    tails: Floats  # Rows of (column, knee): beyond its knee, a number with a long tail grows as its logarithm.

    @classmethod
    def fit(cls, frame: pl.DataFrame, known: Column | None = None) -> Columns:
        """`known` is a column that is already fitted."""
        columns = [known if known and known.name == values.name else _column(values) for values in frame]
        features = _encoded(columns, frame)
        tails = _long_tails(features)
        numbers = pl.DataFrame(_tamed(features.table, tails), nan_to_null=True).cast(pl.Float64)
        centre, spread = (np.array([measure(each) or 0.0 for each in numbers]) for measure in _MOMENTS)
        return cls(columns, centre, np.where(spread > 0, spread, 1.0), tails)

    def features(self, frame: pl.DataFrame) -> Features:
        return _encoded(self.columns, frame)

    @cached_property
    def levels(self) -> tuple[int, ...]:
        return tuple(level for column in self.columns for level in column.levels)

    def matrix(self, features: Features, is_dense: bool = False) -> Floats | sparse.csr_array:
        """What any estimator can take: standardised numbers with 0 for missing, and a column for each category."""
        (layout, numbers, width), rare = self._layout, features.rare.shape[1]
        if not rare and (is_dense or width <= MAX_DENSE_WIDTH):
            return _standardised(features.table, layout, width)
        is_label = layout[:, 0] > 0
        codes = features.table[:, is_label]
        rows, columns = np.nonzero(~np.isnan(codes))
        places = rows, codes[rows, columns].astype(int) + layout[is_label, 1].astype(int)[columns] - numbers
        scattered = sparse.csr_array((np.ones(len(rows), np.float32), places), (len(features), width - numbers))
        parts = [sparse.csr_array(_standardised(features.table, layout, numbers)), scattered, features.rare]
        whole = narrowed(sparse.hstack(parts, format="csr"))
        return whole.toarray() if is_dense else whole

    @cached_property
    def _layout(self) -> tuple[Floats, int, int]:
        """Each column's levels, first place in the matrix, centre, spread and knee; the numbers; and the width."""
        levels, knees = np.array(self.levels, int), np.zeros(len(self.levels))
        knees[self.tails[:, 0].astype(int)] = self.tails[:, 1]
        numbers = int(np.count_nonzero(levels == 0))
        places = np.where(levels == 0, (levels == 0).cumsum() - 1, numbers + levels.cumsum() - levels)
        return np.column_stack([levels, places, self.centre, self.spread, knees]), numbers, numbers + int(levels.sum())


@compiled(nogil=True, error_model="numpy")
def _standardised(table: Floats, layout: Floats, width: int) -> Floats:
    """The matrix's first columns, of which the numbers come first."""
    matrix = np.zeros((len(table), width), np.float32)
    for row in range(len(table)):
        for column in range(min(table.shape[1], len(layout))):
            levels, place, knee, x = layout[column, 0], int(layout[column, 1]), layout[column, 4], table[row, column]
            if np.isnan(x):
                continue
            if not levels:
                x = np.float32(np.arcsinh(x / knee)) if knee else x
                matrix[row, place] = min(max((x - layout[column, 2]) / layout[column, 3], -20), 20)
            elif 0 <= x < levels and place + x < width:
                matrix[row, place + int(x)] = 1
    return matrix


_MOMENTS = (pl.Series.mean, pl.Series.std)


def _long_tails(features: Features) -> Floats:
    """Counts and amounts, mostly: standardised as they are, all but their few largest values would look alike."""
    tails = []
    for column in np.flatnonzero(np.array(features.levels) == 0):
        sizes = np.abs(features.table[:: 1 + len(features) // 10_000, column])
        if len(sizes := sizes[sizes > 0]):
            knee, middle, high = np.quantile(sizes, [0.25, 0.5, 0.99])
            tails += [(column, knee)] * bool(high > LONG_TAIL * middle)
    return np.array(tails).reshape(-1, 2)


def _tamed(table: Floats, tails: Floats) -> Floats:
    table = table.copy(order="F") if len(tails) else table
    for column, knee in tails:
        table[:, int(column)] = np.arcsinh(table[:, int(column)] / knee)
    return table


def busiest(matrix: Matrix, most: int) -> Ints:
    """The columns that the most rows have a value in, in their own order."""
    filled = np.asarray((matrix != 0).sum(axis=0))
    return np.sort(np.argsort(-filled, kind="stable")[: min(most, np.count_nonzero(filled))])


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def narrowed(matrix: sparse.csr_array) -> sparse.csr_array:
    """With 32-bit indices, which are all that several scikit-learn estimators accept."""
    return sparse.csr_array(
        (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
    )


def _encoded(columns: list[Column], frame: pl.DataFrame) -> Features:
    if lacking := [column.name for column in columns if column.name not in frame]:
        raise lacking_feature(lacking[0].removeprefix("candidate."))
    parts = [column.encode(frame[column.name]) for column in columns]
    plain = [values for some, _ in parts for values in some]
    table = np.empty((frame.height, len(plain)), np.float32, order="F")
    with np.errstate(over="ignore"):
        for number, values in enumerate(plain):
            table[:, number] = values
    table[np.isinf(table)] = np.nan
    rare = [matrix for _, matrix in parts if matrix is not None]
    stacked = sparse.hstack(rare, format="csr") if rare else sparse.csr_array((frame.height, 0), dtype=np.float32)
    return Features(table, tuple(level for column in columns for level in column.levels), stacked)
