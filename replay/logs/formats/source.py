"""What every format provides: frames of named columns, in file order."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError

FRAME_ROWS = 1 << 17
MAX_CANDIDATES = 50_000

# Optional columns that a reader adds to its frames.
ROW = "__row"  # What `locate` takes. Without it, rows are counted from 1.
DEPTH = "__depth"  # In a log of pages, how many slots stand above the row.
FAULT = "__fault"  # Why the record cannot be read, or null: it is refused, or skipped on request.
IGNORED = "__ignored"  # Why the record is no event (a checkpoint, say), or null: it is counted and passed over.

# A cell that holds any number of named features, as Vowpal Wabbit's examples do.
SPARSE = pl.List(pl.Struct({"name": pl.String, "value": pl.Float32}))


def common_type(name: str, held: Iterable[pl.DataType], fix: str) -> pl.DataType:
    """The one type that holds what a column holds in several files."""
    try:
        return pl.concat([pl.DataFrame(schema={name: dtype}) for dtype in held], how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError as error:
        raise ReplayError(f"The files hold different things in column {name!r}. {fix}") from error


class Source(ABC):
    """One file, part of a file or in-memory frame. It pickles, so that a worker can read it."""

    name: str
    format: str
    untyped = False  # Every value is text, as in CSV.
    records: int | None = None  # How many it is expected to hold, where that is known without reading it.
    keeps_empty_rows = False  # A row of empty cells is a context all the same, and is owed its prediction.

    @property
    @abstractmethod
    def schema(self) -> Mapping[str, pl.DataType]:
        """The columns on offer."""

    @abstractmethod
    def frames(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Those columns, a bounded frame at a time. Text named in `numeric` may come already parsed."""

    @property
    def options(self) -> Json:
        """The arguments of `scan` that the format itself settles, such as which column is the action."""
        return {}

    def is_text(self, name: str) -> bool:
        """Whether the column's text may stand for numbers. A format with types keeps only labels as text."""
        return self.untyped

    @property
    def decimals(self) -> Mapping[str, str]:
        """The decimal mark of each column of text for which the file's head shows one."""
        return {}

    @property
    def outcomes(self) -> Mapping[str, int]:
        """What became of the rows of a second table that was joined to the log. Only its first part says."""
        return {}

    @property
    def doubts(self) -> Sequence[str]:
        """What that join showed, which leaves the log unable to give a verdict."""
        return ()

    def stored_type(self, name: str) -> pl.DataType | None:
        """The type that the file gives the column, however it is read. None for text that may stand for numbers."""
        return None if self.is_text(name) else self.schema[name]

    def offering(self, actions: pl.Series) -> Source:
        """This source, told of all the actions, for a format whose records may leave them unsaid."""
        return self

    def split(self) -> Sequence[Source]:
        """Consecutive parts that can be read apart."""
        return [self]

    def head(self, records: int) -> Source:
        """This source, told that no more than so many of its records will be read."""
        return self

    def locate(self, row: int) -> str:
        """Where a user finds that row."""
        return f"{self.name}, row {row}"


class Wrapped(Source):
    """It is as its part is, in all that a subclass does not change."""

    def __init__(self, part: Source) -> None:
        self.part, self.name, self.format = part, part.name, part.format

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        return self.part.schema

    @property
    def options(self) -> Json:
        return self.part.options

    @property
    def decimals(self) -> Mapping[str, str]:
        return self.part.decimals

    @property
    def outcomes(self) -> Mapping[str, int]:
        return self.part.outcomes

    @property
    def doubts(self) -> Sequence[str]:
        return self.part.doubts

    def is_text(self, name: str) -> bool:
        return self.part.is_text(name)

    def locate(self, row: int) -> str:
        return self.part.locate(row)
