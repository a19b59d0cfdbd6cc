"""What the formats that define their own columns share. A column is worked out only if it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.arrays import Json
from replay.errors import ReplayError
from replay.logs.formats.parsing import arrow, groups
from replay.logs.formats.parsing.scalars import Offsets
from replay.logs.formats.source import FAULT, IGNORED, MAX_CANDIDATES, ROW, SPARSE
from replay.logs.formats.streams import Block
from replay.logs.formats.text import LineSource

Mask = NDArray[np.bool_]
Causes = dict[str, Mask]

_TYPES: dict[str, pl.DataType] = {
    "action": pl.String(),
    "propensity": pl.Float64(),
    "cost": pl.Float64(),
    "click": pl.Float64(),
    "weight": pl.Float64(),
    "features": SPARSE,
    "candidates": pl.List(pl.String),
    "candidate_features": pl.List(SPARSE),
    "time": pl.String(),
}
_ROLES = {"cost": "loss", "click": "reward", "features": "context"}
_LABEL = {"action", "propensity", "cost", "click"}

SINGLE, CCB, SLATE, BANNER = "single-action", "conditional-bandit (ccb)", "slate", "multi-slot banner"
_FIXES = {
    SINGLE: "Put such records in a file of their own, which is read as cb_adf or dsjson.",
    CCB: "Put such records in a file of their own, which is read as ccb or ccb_dsjson.",
    SLATE: "Put such records in a file of their own, which is read as slates or slates_dsjson.",
    BANNER: "The log's first banners have one slot each, so say --format criteo_pages.",
}
_NO_FIX = "Only logs that record discrete actions and their outcomes can be read."


def standard(*columns: str) -> dict[str, pl.DataType]:
    """The schema of columns whose names settle their roles."""
    return {name: _TYPES[name] for name in columns}


class Events(ABC):
    """The events in one block, with an attribute for each column."""

    line: Offsets  # Where each starts, counted from 0 within the block.
    labelled: Mask

    @abstractmethod
    def faults(self) -> Causes: ...

    def ignored(self) -> Causes:
        return {}

    def unsupported(self) -> Causes:
        """Kinds of record that make the whole log unfit."""
        return {}

    def in_rows(self, name: str, values: pl.Series) -> pl.Series:
        """That column with an entry for each row. An event is one row, unless it is a page."""
        return values


class EventsWithCandidates(Events):
    """Event e offers `ids[offsets[e]:offsets[e + 1]]`, and took `ids[chosen[e]]`, or none if that is -1."""

    offsets: Offsets
    chosen: Offsets

    @abstractmethod
    def find_ids(self) -> pl.Series: ...

    @abstractmethod
    def find_features(self) -> pl.Series:
        """A SPARSE cell for each of the ids."""

    @cached_property
    def ids(self) -> pl.Series:
        return self.find_ids()

    @property
    def action(self) -> pl.Series:
        return self.ids.gather(unless(self.chosen < 0, self.chosen))

    @property
    def candidates(self) -> pl.Series:
        return arrow.lists(self.ids, self.offsets)

    @property
    def candidate_features(self) -> pl.Series:
        return arrow.lists(self.find_features(), self.offsets)

    def faults(self) -> Causes:
        counts = np.diff(self.offsets)
        return {
            "the event has no actions to choose from": counts == 0,
            f"the event has more actions than the limit of {MAX_CANDIDATES:,}": counts > MAX_CANDIDATES,
        }


class EventSource(LineSource):
    columns: ClassVar[Mapping[str, pl.DataType]]

    @abstractmethod
    def events(self, data: bytes, columns: Sequence[str]) -> Events: ...

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        return self.columns

    @property
    def options(self) -> Json:
        roles = {_ROLES.get(name, name): name for name in self.schema if name in _TYPES and name in self.columns}
        return {**roles, "context": ["features"]}

    def parse(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        events = self.events(block.data, columns)
        lines = block.line + events.line
        for kind, found in events.unsupported().items():
            if found.any():
                raise ReplayError(
                    f"{self.locate(lines[found.argmax()])}: this is a {kind} record, in a log that is read as"
                    f" {self.format}. {_FIXES.get(kind, _NO_FIX)}"
                )
        frame = {
            name: pl.Series(name, getattr(events, name)).cast(self.columns[name], strict=False) for name in columns
        }
        frame[ROW] = pl.Series(lines)
        frame |= _verdicts(events, needs_label=not _LABEL.isdisjoint(columns))
        return pl.DataFrame({name: events.in_rows(name, values) for name, values in frame.items()})


def _verdicts(events: Events, needs_label: bool) -> dict[str, pl.Series]:
    """What is no event is not also at fault, and only a sound event counts as unlabelled."""
    ignored, faults = events.ignored(), events.faults()
    causes = {**ignored, **faults, **({"unlabelled event": ~events.labelled} if needs_label else {})}
    causes = {cause: found for cause, found in causes.items() if found.any()}
    if not causes:
        return {}
    first = np.select(list(causes.values()), range(len(causes)), len(causes))
    return {
        column: pl.Series([*(c if (c in faults) == is_fault else None for c in causes), None], dtype=pl.String)[first]
        for column, is_fault in ((FAULT, True), (IGNORED, False))
    }


def unless(missing: Mask, values: np.ndarray | pl.Series) -> pl.Series:
    """The values, with null where they are missing."""
    series = pl.Series(values)
    return pl.select(pl.when(pl.Series(~missing)).then(series)).to_series() if missing.any() else series


def count_in(offsets: Offsets, found: Mask) -> Offsets:
    """How many are found in each group."""
    counts = np.zeros(len(offsets) - 1, np.int64)
    if found.any():
        groups.count(offsets, found, counts)
    return counts


def last_in(offsets: Offsets, found: Mask) -> Offsets:
    """The index of the last that is found in each group, or -1."""
    places = np.full(len(offsets) - 1, -1)
    groups.find_last(offsets, found, places)
    return places
