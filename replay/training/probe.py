"""Made-up rows that look like a log's. A policy file keeps its answers on them, and so holds no logged row."""

import numpy as np
import polars as pl

from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.models.columns import commonest
from replay.training.pricing import even_sample

ROWS = 32
SEEN_VALUES = 20_000  # Of a column, or of the entries of its lists.
COMMON = 5  # A value on fewer rows than this could point to somebody.


def made_up_rows(logged: pl.DataFrame, needs: Needs) -> pl.DataFrame:
    rng, columns, offers = np.random.default_rng(0), {"position": pl.Series(np.arange(ROWS))}, None
    if "candidates" in logged:
        ids = commonest(logged["candidates"].explode()).head(ROWS)
        offers = min(_usual_length(logged["candidates"]), len(ids))
        columns["candidates"] = pl.Series([ids.gather(rng.permutation(len(ids))[:offers]) for _ in range(ROWS)])
    for name in needs.keys:
        lengths = logged[name].list.len() if offers and isinstance(logged[name].dtype, pl.List) else None
        is_beside = lengths is not None and lengths.equals(logged["candidates"].list.len())
        columns[name] = _made_up(logged[name], ROWS, rng, offers if is_beside else None)
    return pl.DataFrame(columns)


def covering(probe: pl.DataFrame, needs: Needs, log: Log) -> pl.DataFrame:
    """Made anew if it lacks a column, such as one that only the stand-in for production reads."""
    return probe if set(needs.keys) <= set(probe.columns) else made_up_rows(even_sample(log, needs, 0).frame, needs)


def _made_up(values: pl.Series, count: int, rng: np.random.Generator, length: int | None = None) -> pl.Series:
    """`length` is that of each list, if it is not the usual one."""
    dtype, values = values.dtype, values[:: 1 + len(values) // SEEN_VALUES]
    if isinstance(dtype, pl.Struct):
        fields = {field.name: _made_up(field, count, rng) for field in values.struct.unnest()}
        return pl.DataFrame(fields).to_struct()
    if isinstance(dtype, pl.List | pl.Array):
        lists = values.arr.to_list() if isinstance(dtype, pl.Array) else values
        length = length or _usual_length(lists)
        entries = _made_up(lists.gather_every(1 + len(lists) * length // SEEN_VALUES).explode(), count * length, rng)
        return pl.Series([entries.slice(row * length, length) for row in range(count)]).cast(dtype)
    # In NumPy, since each of Polars' queries takes a while to start, and there may be thousands of columns.
    _, firsts, counts = np.unique(values.hash().to_numpy(), return_index=True, return_counts=True)
    common = np.sort(firsts[counts >= COMMON])
    numbers = values.drop_nulls().to_physical() if dtype.is_numeric() or dtype.is_temporal() else None
    if numbers is not None and 2 * counts[counts >= COMMON].sum() < len(values) and len(numbers):
        spread = np.nan_to_num(numbers.cast(pl.Float64).to_numpy()).clip(-1e30, 1e30)
        low, high = np.quantile(spread, [0.05, 0.95])
        drawn = rng.uniform(low, high, count)
        return pl.Series(drawn).cast(numbers.dtype, strict=False).cast(dtype)
    known = values[common] if len(common) else values.clear(1)
    return known[rng.integers(len(known), size=count)]


def _usual_length(lists: pl.Series) -> int:
    return max(int(np.median(lists.list.len().fill_null(0).to_numpy())), 1)
