"""A frame of any columns made into numbers. Missing values and unseen categories need nothing from the user."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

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
FILLED_SHARE = 0.5  # With values in this share of its cells, a matrix is no larger when written out.
PIECE_ENTRIES = 1 << 20  # Of lists, unpacked at a time.
MAX_DENSE_WIDTH = 200
LONG_TAIL = 5  # The 99th percentile over the median. A normal variable's size has 3.8.
QUANTILES = np.array([0.25, 0.5, 0.99])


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
        is_vector = _as_lists(values.clear()).explode().dtype.is_float()
        parts = [_Entries.of(piece, is_vector).counts() for piece in _pieces(values)]
        counts = pl.concat(parts).group_by("name", maintain_order=True).agg(pl.sum("rows"), pl.max("scale"))
        common = counts.filter(pl.col("rows") > 1).sort("rows", descending=True, maintain_order=True).head(MAX_LEVELS)
        dense = min(DENSE_NAMES, int((common["rows"] >= DENSE_SHARE * len(values)).sum()))
        return cls(values.name, common["name"], dense, np.maximum(common["scale"].to_numpy(), 1e-30), is_vector)

    def encode(self, values: pl.Series) -> tuple[list[Floats], sparse.csr_array | None]:
        table, rare, first = np.zeros((self.dense, len(values)), np.float32), [], 0
        scale = self.scale[: len(self.known)].astype(np.float32)
        for piece in _pieces(values):
            entries = _Entries.of(piece, self.is_vector)
            codes = index_in(entries.names, self.known).take(entries.codes)
            parts = _unpacked(table, first, entries.lengths, codes, entries.values, scale)
            rare.append(sparse.csr_array(parts, (len(piece), len(self.known) - self.dense)))
            rare[-1].sum_duplicates()
            first += len(piece)
        return list(table), sparse.vstack(rare, format="csr") if len(rare) > 1 else rare[0]

    def without_rare(self) -> Bag:
        return replace(self, known=self.known[: self.dense], scale=self.scale[: self.dense])

    @property
    def levels(self) -> list[int]:
        return [0] * self.dense


@compiled(nogil=True, error_model="numpy")
def _unpacked(
    table: Floats, first: int, lengths: Ints, codes: Ints, values: Floats, scale: Floats
) -> tuple[Floats, Ints, Ints]:
    """Adds entries to a table of names × rows, from that row on. Returns those beyond it, as a sparse matrix."""
    rare, columns = np.empty(len(codes), np.float32), np.empty(len(codes), np.int32)
    starts, stop, count = np.zeros(len(lengths) + 1, np.int32), 0, 0
    for row in range(len(lengths)):
        stop += lengths[row]
        for entry in range(stop - lengths[row], stop):
            code = codes[entry]
            if not 0 <= code < len(scale) or not np.isfinite(values[entry]):
                continue
            if code < len(table):
                table[code, first + row] += values[entry] / scale[code]
            else:
                rare[count], columns[count] = values[entry] / scale[code], code - len(table)
                count += 1
        starts[row + 1] = count
    return rare[:count].copy(), columns[:count].copy(), starts


def _as_lists(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Null:
        return values.cast(pl.List(pl.String))
    if not isinstance(values.dtype, pl.List | pl.Array):
        raise ReplayError(f"Column {values.name!r} holds {values.dtype}. Make it a list, or a column for each field.")
    return values.arr.to_list() if isinstance(values.dtype, pl.Array) else values


def _pieces(values: pl.Series) -> list[pl.Series]:
    """A column of lists, cut so that no piece has many entries. There is at least one."""
    lists = _as_lists(values)
    pieces = lists.list.len().fill_null(0).to_numpy().cumsum(dtype=int) // PIECE_ENTRIES
    return [lists[start:stop] for start, stop in pairwise([0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), None])]


class _Entries(NamedTuple):
    """Those of some lists, end to end."""

    lengths: Ints
    names: pl.Series  # Distinct, in the order in which they first come.
    codes: Ints  # Places among `names`.
    values: Floats

    @classmethod
    def of(cls, lists: pl.Series, is_vector: bool) -> _Entries:
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int32)
        flat = (lists if lengths.all() else lists.filter(lengths > 0)).explode()
        if is_vector and flat.dtype != pl.Struct:
            codes = np.arange(len(flat), dtype=np.int32) - np.repeat(lengths.cumsum(dtype=np.int32) - lengths, lengths)
            names, values = pl.int_range(int(lengths.max(initial=0)), eager=True), as_numbers(flat)
        else:
            is_named = flat.dtype == pl.Struct
            labels = flat.struct.field("name").cast(pl.String) if is_named else as_ids(flat)
            values = flat.struct.field("value") if is_named else pl.ones(len(flat), eager=True)
            names = labels.drop_nulls().unique(maintain_order=True).extend_constant(None, 1)
            codes = index_in(labels, names[:-1]) % len(names)
        return cls(lengths, names.cast(pl.String), codes, values.cast(pl.Float32).to_numpy())

    def counts(self) -> pl.DataFrame:
        """How often each name has a value, and its largest size."""
        is_finite, scale = np.isfinite(self.values), np.zeros(len(self.names), np.float32)
        np.maximum.at(scale, self.codes[is_finite], np.abs(self.values[is_finite]))
        rows = np.bincount(self.codes[is_finite], minlength=len(self.names))
        return pl.DataFrame({"name": self.names, "rows": rows, "scale": scale}).drop_nulls()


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
        features = _encoded([each.without_rare() if isinstance(each, Bag) else each for each in columns], frame)
        tails = _long_tails(features)
        for column, knee in tails:
            features.table[:, int(column)] = np.arcsinh(features.table[:, int(column)] / knee)
        centre, spread = moments(features.table.T)
        return cls(columns, centre, np.where(spread > 0, spread, 1.0), tails)

    def features(self, frame: pl.DataFrame) -> Features:
        return _encoded(self.columns, frame)

    @cached_property
    def levels(self) -> tuple[int, ...]:
        return tuple(level for column in self.columns for level in column.levels)

    def matrix(self, features: Features, is_dense: bool = False) -> Floats | sparse.csr_array:
        """What any estimator can take: standardised numbers with 0 for missing, and a column for each category."""
        (layout, numbers, width), rare = self._layout, features.rare.shape[1]
        if is_dense or (not rare and width <= MAX_DENSE_WIDTH):
            matrix = _standardised(features.table, layout, width + rare)
            if rare:
                _write_out(matrix[:, width:], features.rare.indptr, features.rare.indices, features.rare.data)
            return matrix
        is_label = layout[:, 0] > 0
        codes = features.table[:, is_label]
        rows, columns = np.nonzero(~np.isnan(codes))
        places = rows, codes[rows, columns].astype(int) + layout[is_label, 1].astype(int)[columns] - numbers
        scattered = sparse.csr_array((np.ones(len(rows), np.float32), places), (len(features), width - numbers))
        parts = [sparse.csr_array(_standardised(features.table, layout, numbers)), scattered, features.rare]
        return narrowed(sparse.hstack(parts, format="csr"))

    def is_mostly_filled(self, features: Features) -> bool:
        (_, numbers, width), rare = self._layout, features.rare
        return numbers + rare.nnz / max(len(features), 1) >= FILLED_SHARE * (width + rare.shape[1])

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


@compiled(nogil=True)
def _write_out(matrix: Floats, starts: Ints, columns: Ints, values: Floats) -> None:
    """SciPy would make a whole array of its own first."""
    for row in range(len(matrix)):
        for entry in range(starts[row], starts[row + 1]):
            matrix[row, columns[entry]] = values[entry]


@compiled(nogil=True)
def moments(columns: Floats) -> Floats:
    """The mean and the standard deviation of each, over the values that it has."""
    moments = np.zeros((2, len(columns)))
    for number, values in enumerate(columns):
        count, total, squares = 0, 0.0, 0.0
        for x in values:
            count, total = count + (x == x), total + (x if x == x else 0.0)
        mean = total / max(count, 1)
        for x in values:
            squares += (x - mean) ** 2 if x == x else 0.0
        moments[:, number] = mean, np.sqrt(squares / max(count - 1, 1))
    return moments


def _long_tails(features: Features) -> Floats:
    """Counts and amounts, mostly: standardised as they are, all but their few largest values would look alike."""
    tails, rows = [], features.table[:: 1 + len(features) // 10_000]
    for column in np.flatnonzero(np.array(features.levels) == 0):
        sizes = np.abs(rows[:, column])
        if len(sizes := np.sort(sizes[sizes > 0])):
            knee, middle, high = np.interp(QUANTILES * (len(sizes) - 1), np.arange(len(sizes)), sizes)
            tails += [(column, knee)] * bool(high > LONG_TAIL * middle)
    return np.array(tails).reshape(-1, 2)


def busiest(matrix: Matrix, most: int) -> Ints:
    """The columns that the most rows have a value in, in their own order."""
    filled = np.asarray((matrix != 0).sum(axis=0))
    return np.sort(np.argsort(-filled, kind="stable")[: min(most, np.count_nonzero(filled))])


def picked(matrix: Matrix, columns: Ints) -> Matrix:
    """`columns` are in their own order, so that all of them need no copy."""
    if len(columns) == matrix.shape[1]:
        return matrix
    return matrix.take(columns, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, columns]


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def narrowed(matrix: sparse.csr_array) -> sparse.csr_array:
    """With 32-bit indices, which are all that several scikit-learn estimators accept."""
    return sparse.csr_array(
        (matrix.data, np.asarray(matrix.indices, np.int32), np.asarray(matrix.indptr, np.int32)), matrix.shape
    )


def _encoded(columns: list[Column], frame: pl.DataFrame) -> Features:
    named = frame.to_dict()
    if lacking := [column.name for column in columns if column.name not in named]:
        raise lacking_feature(lacking[0].removeprefix("candidate."))
    parts = [column.encode(named[column.name]) for column in columns]
    plain = [values for some, _ in parts for values in some]
    table = np.empty((frame.height, len(plain)), np.float32, order="F")
    with np.errstate(over="ignore"):
        for number, values in enumerate(plain):
            table[:, number] = values
    table[np.isinf(table)] = np.nan
    rare = [matrix for _, matrix in parts if matrix is not None]
    rare = rare or [sparse.csr_array((frame.height, 0), dtype=np.float32)]
    stacked = sparse.hstack(rare, format="csr") if len(rare) > 1 else rare[0]
    return Features(table, tuple(level for column in columns for level in column.levels), stacked)
