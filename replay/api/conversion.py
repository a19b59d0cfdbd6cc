"""`replay.convert`: any log rewritten as Parquet that reads back to the same results with no options."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import polars as pl

from replay.arrays import Json
from replay.checks.repeats import wrongly_dropped
from replay.errors import ReplayError
from replay.files import PathName, check_output
from replay.logs.batch import Batch
from replay.logs.formats import Data, stored_options
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.logs.roles import NO_COLUMN, OPTIONAL_CONVENTIONS, find_column
from replay.logs.scan import scan
from replay.logs.tally import LeftOut, Tally
from replay.logs.values import as_ids, as_numbers, type_of_text
from replay.logs.writing import write_frames


def convert(log: Log | Data, path: PathName, **options: object) -> Tally:
    """Write a log's valid, selected rows to a Parquet file, with the role of each column, and say what was read.

    Args:
        log: A `Log`, or anything that `scan` takes, with its `options`.
        path: The file to write. Its name ends in .parquet.
    """
    if isinstance(log, Log) and options:
        raise ReplayError(f"The log is already open, so give {', '.join(options)} to replay.scan.")
    log = log if isinstance(log, Log) else scan(log, **cast(Json, options))
    if Path(path).suffix.lower() != ".parquet":
        raise ReplayError(f"A converted log is Parquet, so its name must end in .parquet, unlike {path}.")
    check_output(path, log.paths)
    log = replace(log, propensity_model=None)
    stored = _stored_types(log)
    # The context is read as every job reads it. Other text keeps its spelling unless all of it is numbers.
    loose = {name for name, dtype in stored.items() if dtype is None} - {*log.roles.context, *log.categorical}
    kinds = {name: Kind.CATEGORY if name in loose else Kind.CONTEXT for name in stored}
    text = {name: kind for name, kind in kinds.items() if stored[name] is None}
    commas = frozenset[str]().union(*(source.comma_columns for source in log.sources))
    found = log.fold(partial(_TextTypes.of, text, commas), Needs(frozenset(text.items())))[0].types if text else {}
    kinds |= {name: Kind.MEASURE for name in loose if found[name].is_numeric()}
    columns = {name: (kinds[name], dtype or found[name]) for name, dtype in stored.items()}
    table = _Table(_role_columns(log), log.roles.higher_is_better, columns)
    tally, metadata = Tally(), stored_options.pack(_options(log), log.action_features)

    def frames() -> Iterator[pl.DataFrame]:
        yield from log.map(table, Needs(frozenset(kinds.items())), tally)
        if not tally.rows:
            raise log.empty(tally)
        dropped = wrongly_dropped(log) if log.dedupe else None
        rows = round(tally.rows * dropped.share / (1 - dropped.share)) if dropped else 0
        lost = LeftOut(rows, rows, rows * dropped.reward) if dropped and dropped.reward is not None else LeftOut(rows)
        # A file's metadata is written last, so it can still take this in.
        metadata.update(stored_options.pack_left_out(tally + log.left_out_before + Tally(lost=lost)))

    write_frames(frames(), path, log.paths, metadata)
    return tally


def _role_columns(log: Log) -> dict[str, str]:
    """The columns that every batch holds, validated, and their names in the log."""
    roles = log.roles
    named = {"action": roles.action, "propensity": roles.propensity_column, "reward": roles.outcome}
    return {
        role: name for role, name in (named | {"weight": roles.weight, "candidates": roles.candidates}).items() if name
    }


def _stored_types(log: Log) -> dict[str, pl.DataType | None]:
    """The other columns to write. Those without a role are left out if they hold lists or some file lacks them."""
    types: dict[str, pl.DataType | None] = {}
    taken = _role_columns(log).values()
    used = {*log.roles.context, *log.categorical, log.roles.candidate_features, log.roles.time}
    for name, dtype in log.sources[0].schema.items():
        if name in used:
            types[name] = _common_type(log, name)
        elif name not in taken and not dtype.is_nested() and dtype != pl.Object:
            with suppress(ReplayError):
                types[name] = _common_type(log, name)
    return types


def _common_type(log: Log, name: str) -> pl.DataType | None:
    """A type that fits the column in every source, or None if it is text whose type has yet to be found."""
    held = {(source.untyped, source.schema[find_column(name, source.schema, source.name)]) for source in log.sources}
    try:
        common = pl.concat([pl.DataFrame(schema={name: dtype}) for _, dtype in held], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise ReplayError(f"The files hold different things in column {name!r}. Convert them apart.") from error
    return None if (True, pl.String()) in held else common.dtypes[0]


@dataclass(frozen=True)
class _TextTypes:
    """The narrowest type that holds every value, however late it comes."""

    types: dict[str, pl.DataType]

    @classmethod
    def of(cls, kinds: Mapping[str, Kind], commas: frozenset[str], batch: Batch) -> _TextTypes:
        def type_of(name: str, kind: Kind) -> pl.DataType:
            if kind is Kind.CONTEXT:
                return batch.column(name).dtype
            text = batch.column(name, kind).drop_nulls().unique().cast(pl.String)
            plain = text.str.replace_many({".": "", ",": "."}) if name in commas else text
            found = type_of_text(plain, strays=0)
            return pl.String() if found != pl.String and _are_labels(text, as_numbers(plain), batch) else found

        return cls({name: type_of(name, kind) for name, kind in kinds.items()})

    def __add__(self, other: _TextTypes) -> _TextTypes:
        return _TextTypes({name: _wider(dtype, other.types[name]) for name, dtype in self.types.items()})


def _are_labels(text: pl.Series, numbers: pl.Series, batch: Batch) -> bool:
    """Whether, as numbers, distinct cells would run together (1.1 and 1.10) or stop naming an action."""
    respelled = text.filter(text.ne_missing(as_ids(numbers)))
    if respelled.is_empty():
        return False
    names_action = not batch.action.dtype.is_float() and respelled.is_in(batch.action.cast(pl.String).implode()).any()
    return names_action or numbers.drop_nulls().is_duplicated().any()


def _wider(one: pl.DataType, other: pl.DataType) -> pl.DataType:
    known = {one, other} - {pl.Null()}
    if len(known) < 2:
        return known.pop() if known else pl.Null()
    return pl.Float64() if all(dtype.is_numeric() for dtype in known) else pl.String()


@dataclass(frozen=True)
class _Table:
    """A batch under the log's own column names, in the types to be written."""

    roles: Mapping[str, str]
    higher_is_better: bool
    others: Mapping[str, tuple[Kind, pl.DataType]]

    def __call__(self, batch: Batch) -> pl.DataFrame:
        columns = {name: self._role(batch, role) for role, name in self.roles.items()}
        return pl.DataFrame(
            columns | {name: _typed(batch.column(name, kind), dtype) for name, (kind, dtype) in self.others.items()}
        )

    def _role(self, batch: Batch, role: str) -> pl.Series:
        values = batch.action if role == "action" else batch.frame[role]
        if role == "candidates":
            return values.cast(pl.List(pl.String))
        if role == "reward" and not self.higher_is_better:
            return 0.0 - values
        return values if values.dtype.is_float() else values.cast(pl.String)


def _typed(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if values.dtype == pl.String and dtype != pl.String:
        values = as_numbers(values).fill_nan(None)
    return values.cast(pl.Float64 if dtype == pl.Null else dtype)


def _options(log: Log) -> Json:
    roles = asdict(log.roles)
    outcome = {"reward" if roles.pop("higher_is_better") else "loss": roles.pop("outcome")}
    declared = log.declared_actions
    return {
        **roles,
        **outcome,
        **{role: roles[role] or NO_COLUMN for role in OPTIONAL_CONVENTIONS},
        "categorical": log.categorical,
        "actions": declared.to_list() if isinstance(declared, pl.Series) else declared,
        "first_action": log.sources[0].options.get("first_action"),
    }
