"""Typed tables as the log sees them: tidy names, nested records spread out, frames of a bounded size."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from replay.errors import ReplayError, listed
from replay.logs.formats.source import FRAME_ROWS

MAX_COLUMNS = 20_000
UNNAMED = "__column_"
_FRAME_CELLS = 1 << 22
_CELLS_IN_A_LIST = 64


def cells_in_row(dtypes: Iterable[pl.DataType]) -> int:
    return sum(_CELLS_IN_A_LIST if dtype.is_nested() else 1 for dtype in dtypes)


def frame_rows(dtypes: Iterable[pl.DataType], most: int = FRAME_ROWS) -> int:
    """How many rows of such columns make a frame: fewer when they are many."""
    return min(most, _FRAME_CELLS // max(cells_in_row(dtypes), 1) + 1)


def tidy_names(source: str, names: Iterable[str]) -> list[str]:
    """Names without padding. A column that has none is called after its place."""
    tidy = [name.strip() or f"{UNNAMED}{place}" for place, name in enumerate(names, 1)]
    if len(tidy) > MAX_COLUMNS:
        raise ReplayError(f"{source} has {len(tidy):,} columns, and the limit is {MAX_COLUMNS:,}. Keep those in use.")
    if len(set(tidy)) < len(tidy):
        repeated = [repr(name) for name, times in Counter(tidy).items() if times > 1]
        raise ReplayError(f"{source} has more than one column named {listed(repeated)}. Rename or remove the copies.")
    return tidy


class FlatSchema:
    """The flat view of a schema: field `age` of a struct `user` is the column `user.age`."""

    def __init__(self, source: str, schema: Mapping[str, pl.DataType]) -> None:
        leaves = list(_leaves(schema))
        names = tidy_names(source, (".".join(route) for route, _ in leaves))
        self.routes = {name: route for name, (route, _) in zip(names, leaves, strict=True)}
        self.schema = {name: dtype for name, (_, dtype) in zip(names, leaves, strict=True)}

    def roots(self, names: Iterable[str]) -> list[str]:
        """The stored columns that hold these."""
        return list(dict.fromkeys(self.routes[name][0] for name in names))

    def take(self, frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
        return pl.DataFrame([self._leaf(frame, name) for name in names])

    def frame_rows(self, names: Iterable[str], most: int = FRAME_ROWS) -> int:
        return frame_rows((self.schema[name] for name in names), most)

    def _leaf(self, frame: pl.DataFrame, name: str) -> pl.Series:
        root, *fields = self.routes[name]
        values = frame.get_column(root)
        for field in fields:
            values = values.struct.unnest().get_column(field)
        return values.alias(name)


def _leaves(schema: Mapping[str, pl.DataType]) -> Iterator[tuple[tuple[str, ...], pl.DataType]]:
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            yield from (((name, *route), leaf) for route, leaf in _leaves(pl.Schema(dtype.to_schema())))
        else:
            yield (name,), dtype
