"""What a rule may ask of one column. Whatever does not pass falls to the other side, as in an SQL CASE."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Flags
from replay.logs.cells.ids import as_ids
from replay.logs.cells.spelling import Spelling
from replay.logs.needs import Kind, Reading

# A number counts as missing unless it is below this, which is the one test for NaN that all databases agree on.
CEILING = 1e308
BLANK = ""  # The label of an empty cell.


@dataclass(frozen=True)
class Between:
    """A number from `low` up to, but not including, `high`. A missing one never passes."""

    column: str
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if not all(each is None or abs(each) < CEILING for each in (self.low, self.high)):
            raise ValueError("a rule's threshold must be a finite number")

    def holds(self, values: pl.Series) -> Flags:
        numbers = values.to_numpy()
        is_below = numbers < (CEILING if self.high is None else self.high)
        return is_below if self.low is None else is_below & (numbers >= self.low)


@dataclass(frozen=True)
class OneOf:
    """One of these labels."""

    column: str
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.labels:
            raise ValueError("a rule must list some labels")

    def holds(self, values: pl.Series) -> Flags:
        return values.is_in(self.labels).to_numpy()


Condition = Between | OneOf


def is_truth(reading: Reading) -> bool:
    return isinstance(reading, Spelling) and reading.holds == "truth"


def is_testable(values: pl.Series, reading: Reading) -> bool:
    """Databases have no common way to read lists, vectors, times or durations."""
    if isinstance(reading, Spelling):
        return reading.holds in ("label", "truth", "whole", "number")
    return values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.String, pl.Categorical, pl.Enum)


def as_tested(values: pl.Series, reading: Reading) -> pl.Series:
    """A batch's column as conditions take it: numbers in double precision, or labels with none missing."""
    if values.dtype.is_numeric() and is_truth(reading):
        values = values.fill_nan(None).cast(pl.Boolean)
    elif values.dtype.is_numeric() and reading is not Kind.CATEGORY:
        return values.cast(pl.Float64)
    return as_ids(values).fill_null(BLANK)


def is_blank(values: pl.Series) -> Flags:
    return (values == BLANK).to_numpy() if values.dtype == pl.String else ~np.less(values.to_numpy(), CEILING)
