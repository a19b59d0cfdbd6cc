"""One source's raw frames made into batches. Every row passes through here once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats
from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.formats.source import FAULT, IGNORED, ROW, Source
from replay.logs.needs import Kind, Needs, key
from replay.logs.roles import Roles, find_column
from replay.logs.selection import Selection
from replay.logs.validation import RANGES, Fault, convert, repeats
from replay.logs.values import none_blank


@dataclass
class Tally:
    """What became of the records that were read."""

    rows: int = 0  # Handed to the job.
    placed: int = 0  # Given a position. A row keeps it even if a column that only this job reads is bad.
    skipped: Counter[str] = field(default_factory=Counter)  # Invalid, by cause.
    ignored: Counter[str] = field(default_factory=Counter)  # No events, by cause.

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.rows + other.rows,
            self.placed + other.placed,
            self.skipped + other.skipped,
            self.ignored + other.ignored,
        )


@dataclass(frozen=True)
class PropensityModel:
    """Stands in for the propensities that a log lacks."""

    needs: Needs
    predict: Callable[[Batch], Floats]
    rows: int  # That it was fitted on.


@dataclass(frozen=True, eq=False)
class Reader:
    roles: Roles
    needs: Needs
    types: Mapping[str, pl.DataType] = field(default_factory=dict)  # Of context columns, for sources of text.
    actions: pl.Series | None = None
    action_features: pl.DataFrame | None = None
    selection: Selection = field(default_factory=Selection)
    skip_invalid: bool = False
    propensity_model: PropensityModel | None = None
    numbered: bool = False  # Add each row's number in its source, as "row".

    def batches(self, source: Source, tally: Tally, start: int = 0) -> Iterator[Batch]:
        """The source's valid rows, with positions from `start`. `tally` is kept up to date."""
        wanted = {*self._role_columns.values(), *self._job_columns.values()}
        actual = {name: find_column(name, source.schema, source.name) for name, _ in wanted}
        textual = {name for name, kind in wanted if not self._is_numeric(name, kind)}
        numeric = {actual[name] for name in actual.keys() - textual}
        read, offset = 0, start - tally.placed
        for raw in source.frames(sorted(set(actual.values())), numeric):
            rows = _Rows(raw, source, actual, read, tally, self.skip_invalid)
            read += raw.height
            for batch in self._validated(rows, offset + tally.placed):
                tally.rows += len(batch)
                yield batch

    @cached_property
    def _role_columns(self) -> dict[str, tuple[str, Kind]]:
        roles = self.roles
        named = {
            "action": (roles.action, Kind.NUMBER if roles.continuous else Kind.ID),
            "propensity": (roles.propensity_column, Kind.POSITIVE if roles.continuous else Kind.PROPENSITY),
            "reward": (roles.outcome, Kind.NUMBER),
            "weight": (roles.weight, Kind.POSITIVE),
            "candidates": (roles.candidates, Kind.ID_LIST),
            "time": (roles.time if self.selection.is_timed else None, Kind.TIME),
        }
        return {role: (name, kind) for role, (name, kind) in named.items() if name}

    @cached_property
    def _job_columns(self) -> dict[str, tuple[str, Kind]]:
        columns = sorted((self.needs | self.selection.needs).columns, key=lambda column: key(*column))
        return {key(*column): column for column in columns}

    def _is_numeric(self, name: str, kind: Kind) -> bool:
        typed = kind is Kind.CONTEXT and self.types.get(name, pl.String()).is_numeric()
        return typed or kind in RANGES or kind is Kind.MEASURE

    def _validated(self, rows: _Rows, start: int) -> Iterator[Batch]:
        rows.drop_non_events()
        columns, faults = self._converted(rows, self._role_columns)
        job_columns, job_faults = self._converted(rows, self._job_columns)
        frame = pl.DataFrame(columns | job_columns or None, height=rows.frame.height)
        batch = Batch(frame, self.actions, self.action_features)
        selected = self.selection.rows(batch)
        valid = rows.admit(faults + self._choice_faults(batch), selected)
        position = np.arange(start, start + len(batch)) if valid is None else start + valid.cumsum() - 1
        rows.tally.placed += len(batch) if valid is None else int(valid.sum())
        valid = rows.admit(job_faults, valid)
        batch.frame.insert_column(batch.frame.width, pl.Series("position", position))
        batch = batch.with_columns(row=rows.numbers) if self.numbered else batch
        batch = batch if valid is None else batch.take(valid)
        if not self.roles.higher_is_better:
            batch = batch.with_columns(reward=0.0 - batch.reward)
        if len(batch):
            yield from self._with_propensities(batch)

    def _converted(
        self, rows: _Rows, wanted: Mapping[str, tuple[str, Kind]]
    ) -> tuple[dict[str, pl.Series], list[Fault]]:
        columns, faults = {}, []
        for label, (name, kind) in wanted.items():
            if label == "action" and kind is Kind.ID and none_blank(rows.column(name)):
                columns[label] = rows.column(name)
                continue
            is_text = rows.source.untyped and not rows.column(name).dtype.is_nested()
            dtype = self.types.get(name) if is_text and kind is Kind.CONTEXT else None
            columns[label], bad = convert(rows.column(name), kind, dtype)
            if bad is not None:
                faults.append(Fault(bad, name, kind.value))
        return columns, faults

    def _choice_faults(self, batch: Batch) -> list[Fault]:
        action, candidates = self.roles.action, self.roles.candidates
        faults = []
        if action and (candidates or self.actions is not None):
            outside = np.concatenate([piece.chosen < 0 for piece in (batch.pieces() if candidates else [batch])])
            among = f"its row's {candidates}" if candidates else "those in --actions"
            faults.append(Fault(outside, action, f"one of {among}"))
        if candidates:
            twice = np.concatenate([repeats(piece.choices.codes) for piece in batch.pieces()])
            faults.append(Fault(twice, candidates, "a list that names each action once"))
        return [fault for fault in faults if fault.rows.any()]

    def _with_propensities(self, batch: Batch) -> Iterable[Batch]:
        """Working them out takes rows × choices arrays, so then the batch is cut to fit."""
        if model := self.propensity_model:
            return (piece.with_columns(propensity=model.predict(piece)) for piece in batch.pieces())
        if self.roles.propensity == "uniform" and self.needs.choices:
            return (piece.with_columns(propensity=1 / piece.choices.counts) for piece in batch.pieces())
        return [batch]


@dataclass
class _Rows:
    """A raw frame that knows where its rows came from, and so can refuse one by name."""

    frame: pl.DataFrame
    source: Source
    actual: Mapping[str, str]  # This source's spelling of each column.
    before: int  # Rows of the source ahead of this frame.
    tally: Tally
    skip_invalid: bool

    def column(self, name: str) -> pl.Series:
        return self.frame[self.actual[name]]

    @property
    def numbers(self) -> pl.Series:
        return self.frame[ROW] if ROW in self.frame else pl.Series(ROW, np.arange(self.frame.height) + self.before + 1)

    def drop_non_events(self) -> None:
        for label, counter in ((IGNORED, self.tally.ignored), (FAULT, self.tally.skipped)):
            if label not in self.frame or self.frame[label].null_count() == self.frame.height:
                continue
            marked = self.frame[label].is_not_null()
            if label == FAULT and not self.skip_invalid:
                first = int(marked.arg_true()[0])
                raise self._refusal(first, f": {self.frame[FAULT][first].rstrip('.')}.")
            counter.update(dict(self.frame[label].drop_nulls().value_counts().iter_rows()))
            self.frame = self.frame.with_columns(self.numbers).filter(~marked)

    def admit(self, faults: list[Fault], among: Flags | None) -> Flags | None:
        """Which rows are left once the faults are skipped; None stands for all. Without leave to skip, refuse."""
        if not faults:
            return among
        left = np.ones(self.frame.height, bool) if among is None else among.copy()
        found = [(int((fault.rows & left).argmax()), fault) for fault in faults if (fault.rows & left).any()]
        if found and not self.skip_invalid:
            row, fault = min(found, key=lambda pair: pair[0])
            value = self.column(fault.column).slice(row, 1).to_list()[0]
            shown = "empty" if value in (None, "") else repr(value)[:80]
            raise self._refusal(row, f", column {fault.column!r}: the value is {shown}, but must be {fault.must_be}.")
        for _, fault in found:
            self.tally.skipped += Counter({fault.cause: int((fault.rows & left).sum())})
            left &= ~fault.rows
        return left

    def _refusal(self, index: int, problem: str) -> ReplayError:
        place = self.source.locate(self.numbers[index])
        return ReplayError(f"{place}{problem} Mend it, or drop such rows with --skip-invalid.")
