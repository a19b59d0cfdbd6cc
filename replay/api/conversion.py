"""`replay.convert`: any log rewritten as Parquet that reads back to the same results with no options."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import polars as pl

from replay.api.scanning import scan
from replay.arrays import Json
from replay.checks.repeats import wrongly_dropped
from replay.errors import ReplayError
from replay.estimators.sums import Additive
from replay.files import PathName, check_output
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids, as_text, is_missing
from replay.logs.cells.numbers import as_numbers, is_in_doubt
from replay.logs.cells.spelling import BARE, Spelling
from replay.logs.formats import Data, look_for, stored_options
from replay.logs.formats.source import common_type
from replay.logs.log import Log, checked_log
from replay.logs.needs import Kind, Needs, Reading
from replay.logs.roles import NO_COLUMN, find_column
from replay.logs.tally import LeftOut, Tally
from replay.logs.writing import write_frames
from replay.policies.production import with_propensities
from replay.policies.specs import free_name, named

_FRACTION = r"^-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|e[-+]\d+)$"


def convert(log: Log | Data, path: PathName, **options: object) -> Tally:
    """Write a log's valid, selected rows to a Parquet file, with the role of each column, and say what was read.

    Args:
        log: A `Log`, or anything that `scan` takes, with its `options`.
        path: The file to write. Its name ends in .parquet.
    """
    if isinstance(log, Log) and options:
        raise ReplayError(f"The log is already open, so give {', '.join(options)} to replay.scan.")
    log = checked_log(log if isinstance(log, Log) else scan(log, **cast(Json, options)))
    if Path(path).suffix.lower() != ".parquet":
        raise ReplayError(f"A converted log is Parquet, so its name must end in .parquet, unlike {path}.")
    check_output(path, log.paths)
    look_for(None, log.sources)
    log = with_propensities(log, 0) if log.loggers is not None else replace(log, propensity_model=None)
    if doubts := log.sources[0].doubts:
        raise ReplayError(f"The log was not converted, since the new file would hide this problem: {' '.join(doubts)}")
    stored = _stored_types(log)
    text = log.spellings(name for name, dtype in stored.items() if dtype is None)
    found = log.fold(partial(_TextTypes.of, text), Needs.of(text, Kind.STORED))[0].types if text else {}
    types = {name: dtype or found[name].dtype(name in log.roles.context) for name, dtype in stored.items()}
    columns = {name: (_reading(log, name, text.get(name), dtype), dtype) for name, dtype in types.items()}
    table = _Table(_role_columns(log), log.roles.higher_is_better, columns)
    # The converted log is read as this one is, even if the rows that showed how are left out.
    kept = [name for name, dtype in types.items() if dtype == pl.String and _is_text(log, name)]
    orders = {name: each.order for name, each in log.spellings(kept).items() if each.order}
    tally, metadata = (
        Tally(),
        stored_options.pack(_options(log) | {"text": kept, "orders": orders}, log.action_features),
    )

    def frames() -> Iterator[pl.DataFrame]:
        yield from log.map(table, Needs(frozenset((name, kind) for name, (kind, _) in columns.items())), tally)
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
    own = {"action": roles.action, "propensity": roles.propensity_column or _worked_out(log), "reward": roles.outcome}
    return {
        role: name for role, name in (own | {"weight": roles.weight, "candidates": roles.candidates}).items() if name
    }


def _worked_out(log: Log) -> str | None:
    """The column for the propensities of loggers that the file cannot hold, such as models."""
    if log.loggers is None or all(map(stored_options.is_storable, named(log.loggers).values())):
        return None
    return free_name("propensity", log.columns)


def _stored_types(log: Log) -> dict[str, pl.DataType | None]:
    """The other columns to write. Those without a role are left out if some file lacks them, or holds other things."""
    types: dict[str, pl.DataType | None] = {}
    taken, roles = _role_columns(log).values(), log.roles
    used = {*roles.context, *log.categorical, roles.candidate_features, roles.time, roles.id, roles.cluster}
    for name in log.columns:
        if name in used:
            types[name] = _common_type(log, name)
        elif name not in (*taken, dict(log.assembly).get("count")) and not (
            name == "candidates" and log.sources[0].format.startswith("cb")
        ):
            with suppress(ReplayError):
                types[name] = _common_type(log, name)
    return types


def _common_type(log: Log, name: str) -> pl.DataType | None:
    """A type that fits the column in every source, or None if it is text whose type has yet to be found."""
    sources = [(source, find_column(name, source.schema, source.name)) for source in log.sources]
    if len({source.schema[own] for source, own in sources}) > 1:  # A file with no value may give the column any type.
        sources = [(s, own) for s, own in sources if any(frame[own].count() for frame in s.frames([own]))] or sources
    held = {source.stored_type(own) for source, own in sources}
    if None in held:
        return None
    types = {pl.String() if dtype == pl.Object else dtype for dtype in held if dtype}
    return common_type(name, types, "Convert them separately.")


def _is_text(log: Log, name: str) -> bool:
    return any(source.is_text(find_column(name, source.schema, source.name)) for source in log.sources)


def _reading(log: Log, name: str, spelling: Spelling | None, dtype: pl.DataType) -> Reading:
    """Numbers with a decimal comma are read by each file's own mark, which their text alone would not keep."""
    if spelling is None or "," not in spelling.decimal or not spelling.is_number:
        return Kind.STORED
    if dtype == pl.String and {source.decimals.get(name) for source in log.sources} & {".", BARE}:
        raise ReplayError(f"The files write column {name!r} with different decimal marks. Convert them separately.")
    return Kind.STORED if dtype == pl.String else spelling


@dataclass(frozen=True)
class _Forms:
    """How a column's cells are written, over the whole log. It becomes numbers only if those lose nothing."""

    kinds: frozenset[str] = frozenset()  # Of truth, whole, fraction, padded (a fraction that ends in 0) and text.
    decimals: frozenset[int] = frozenset()  # The lengths of the fractions.

    @classmethod
    def of(cls, cells: pl.Series, spelling: Spelling, actions: pl.Series) -> _Forms:
        text = as_text(cells).unique().str.strip_chars()
        if spelling.is_label and spelling.holds != "nothing":
            return cls(frozenset({"text"}))
        named = text.filter(text.is_in(actions.implode()) & text.ne_missing(as_ids(as_numbers(text))))
        text = text.filter(~is_missing(text))
        if "," in spelling.decimal:
            is_read = as_numbers(text, spelling).is_not_null() | is_in_doubt(text, "")
            return cls(frozenset({"fraction" if is_read.all() and not spelling.sign else "text"}))
        cell = pl.first()
        form = (
            (pl.when(cell.str.contains(r"(?i)^(true|false)$")).then(pl.lit("truth")))
            .when(cell.str.contains(r"^-?(0|[1-9]\d{0,14})$"))
            .then(pl.lit("whole"))
            .when(~cell.str.contains(_FRACTION) | (cell.str.replace_all(r"^[-0.]+|\.|[eE].*", "").str.len_bytes() > 17))
            .then(pl.lit("text"))
            .when(cell.str.contains(r"\.\d+0$"))
            .then(pl.lit("padded"))
            .otherwise(pl.lit("fraction"))
        )
        kinds = {*text.to_frame().select(form).to_series().unique(), *["text"] * (len(named) > 0)}
        return cls(frozenset(kinds), frozenset(text.str.extract(r"\.(\d+)$").str.len_bytes().drop_nulls().unique()))

    def __add__(self, other: _Forms) -> _Forms:
        return _Forms(self.kinds | other.kinds, self.decimals | other.decimals)

    def dtype(self, is_context: bool) -> pl.DataType:
        """1.10 may be a version. It is taken for 1.1 only in a context column whose cells all have as many decimals."""
        if self.kinds in ({"truth"}, {"whole"}):
            return pl.Boolean() if "truth" in self.kinds else pl.Int64()
        loses = self.kinds & {"truth", "text"} or (
            "padded" in self.kinds and (len(self.decimals) > 1 or not is_context)
        )
        return pl.String() if loses else pl.Float64()


@dataclass(frozen=True)
class _TextTypes(Additive):
    types: dict[str, _Forms]

    @classmethod
    def of(cls, spellings: Mapping[str, Spelling], batch: Batch) -> _TextTypes:
        actions = as_ids(batch.action.unique()).head(0 if batch.action.dtype.is_float() else len(batch))
        return cls(
            {name: _Forms.of(batch.column(name, Kind.STORED), each, actions) for name, each in spellings.items()}
        )


@dataclass(frozen=True)
class _Table:
    """A batch under the log's own column names, in the types to be written."""

    roles: Mapping[str, str]
    higher_is_better: bool
    others: Mapping[str, tuple[Reading, pl.DataType]]

    def __call__(self, batch: Batch) -> pl.DataFrame:
        columns = {name: self._role(batch, role) for role, name in self.roles.items()}
        others = {name: _typed(batch.column(name, kind), dtype) for name, (kind, dtype) in self.others.items()}
        return pl.DataFrame(columns | others)

    def _role(self, batch: Batch, role: str) -> pl.Series:
        values = batch.action if role == "action" else batch.frame[role]
        if role == "candidates":
            return values.cast(pl.List(pl.String))
        if role == "reward" and not self.higher_is_better:
            return 0.0 - values
        return values if values.dtype.is_float() else values.cast(pl.String)


def _typed(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if not values.count():
        return pl.Series(values.name, [None], dtype).clear(len(values))
    if values.dtype == pl.String and dtype != pl.String:
        whole = values.str.strip_chars().cast(dtype, strict=False) if dtype.is_integer() else None
        values = as_numbers(values).fill_nan(None) if whole is None else whole
    return as_text(values) if dtype == pl.String else values.cast(dtype)


def _options(log: Log) -> Json:
    roles = asdict(log.roles)
    del roles["outcome_columns"], roles["unvouched"]
    outcome = {"reward" if roles.pop("higher_is_better") else "loss": roles.pop("outcome")}
    declared = log.declared_actions
    return {
        **roles,
        **outcome,
        **{role: roles[role] or NO_COLUMN for role in ("id", "cluster", "weight")},
        **({"propensity": column, "logged_by": None, "slot_propensity": None} if (column := _worked_out(log)) else {}),
        "logger": None if column or log.loggers is None else named(log.loggers),
        "categorical": log.categorical,
        "actions": declared.to_list() if isinstance(declared, pl.Series) else declared,
        "joined_within": log.attribution_window,
        "first_action": log.sources[0].options.get("first_action"),
    }
