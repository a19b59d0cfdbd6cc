"""The one batch type: validated rows, with their parts as arrays."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints
from replay.errors import ReplayError
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.choices import Choices
from replay.logs.distinct import Distinct
from replay.logs.needs import Kind, Reading, key, metric_key
from replay.pages import Pages

MAX_CELLS = 1 << 21  # Rows × choices in one batch.


@dataclass(frozen=True, eq=False)
class Contexts:
    """What a policy may see: the rows as they stood before the action."""

    frame: pl.DataFrame  # Roles under their own names ("action", "reward", ...), other columns under `key`.
    actions: pl.Series | None = None  # The ids open to every row, unless the rows list their candidates.
    action_features: pl.DataFrame | None = None  # A side table; its first column is the id.
    allowed: pl.Series | None = None  # If given, no other candidate is on offer.

    def __len__(self) -> int:
        return self.frame.height

    def column(self, name: str, kind: Reading = Kind.CONTEXT) -> pl.Series:
        """A column that was asked for in `Needs`, under that kind."""
        return self.frame[key(name, kind)]

    def table(self, names: Sequence[str], kind: Kind = Kind.CONTEXT) -> pl.DataFrame:
        return pl.DataFrame({name: self.column(name, kind) for name in names})

    @cached_property
    def position(self) -> Ints:
        """Each row's place among the valid rows of the whole log, from 0."""
        return self.frame["position"].to_numpy()

    @cached_property
    def page(self) -> Ints:
        """The position of the top of each row's page. Without pages, that is the row's own."""
        return self.position - self.frame["depth"].to_numpy() if "depth" in self.frame else self.position

    @cached_property
    def pages(self) -> Pages | None:
        """None unless every row has the slots above it here, as in a pass over a log of pages."""
        if "depth" not in self.frame:
            return None
        pages = Pages(self.frame["depth"].to_numpy())
        is_whole = (pages.tops >= 0).all() and np.array_equal(self.position[pages.tops], self.page)
        return pages if is_whole else None

    @cached_property
    def choices(self) -> Choices:
        if "candidates" in self.frame:
            listed = Choices.listed(self.frame["candidates"])
            return listed if self.allowed is None else listed.among(self.allowed)
        assert self.actions is not None, "ask for Needs(choices=True)"
        return Choices.everywhere(self.actions, len(self))

    @property
    def listed_counts(self) -> pl.Series:
        """The length of each row's list of candidates, with any that are empty or not allowed."""
        return self.frame["candidates"].list.len() if "candidates" in self.frame else pl.Series(self.choices.counts)

    def beside_candidates(self, name: str, kind: Reading = Kind.CONTEXT) -> pl.Series:
        """The entries of a column that lists one for each candidate: those of the actions on offer, row by row."""
        lists, choices = self.column(name, kind), self.choices
        lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
        counts = self.listed_counts
        if not isinstance(lists.dtype, pl.List) or lists.list.len().ne_missing(counts).any():
            raise ReplayError(f"Column {name!r} must list one entry for each candidate.")
        if np.array_equal(counts, choices.counts):
            return lists.explode()
        return lists.explode().filter(choices.offered[np.arange(choices.codes.shape[1]) < counts.to_numpy()[:, None]])

    @cached_property
    def memory(self) -> dict[Hashable, object]:
        return {}

    def remembered[T](self, label: Hashable, compute: Callable[[], T]) -> T:
        """Work that several policies share, such as encoding, done once for these rows."""
        if (found := self.memory.get(label)) is None:
            found = self.memory[label] = compute()
        return found  # type: ignore[return-value]

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: Flags | Ints | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(self, frame=self.frame[rows])

    def with_columns(self, **columns: np.ndarray | pl.Series) -> Self:
        return replace(self, frame=self.frame.with_columns(pl.Series(name, new) for name, new in columns.items()))

    def pieces(self) -> Iterator[Self]:
        """The same rows, cut so that a rows × choices array stays small."""
        if "candidates" in self.frame:
            width = int(self.frame["candidates"].list.len().fill_null(1).to_numpy().max(initial=1))
        else:
            width = 1 if self.actions is None else len(self.actions)
        # Halving keeps one very wide row from shrinking the pieces far from it.
        halves = self.halves() if len(self) * width > MAX_CELLS else ()
        yield from (piece for half in halves for piece in half.pieces()) if halves else [self]

    def halves(self) -> tuple[Self, ...]:
        """Cut between two pages. There are none if it has only one."""
        middle = len(self) // 2
        if self.pages:
            middle = int(self.pages.tops[middle] or self.pages.lengths[0] % len(self))
        return (self.take(slice(middle)), self.take(slice(middle, None))) if middle else ()

    @classmethod
    def concat(cls, several: Sequence[Self]) -> Self:
        return replace(several[0], frame=pl.concat([each.frame for each in several], how="vertical_relaxed"))


@dataclass(frozen=True, eq=False)
class Batch(Contexts):
    """Contexts, and what the logger did and earned."""

    @cached_property
    def action(self) -> pl.Series:
        """The logged ids, as text or integers; a continuous log's amounts. Text is cleaned only for a job that asks."""
        action = self.frame["action"]
        return as_ids(action) if action.dtype == pl.String else action

    @cached_property
    def shown(self) -> Distinct:
        """The same as a code for each row."""
        return Distinct(self.frame["action"])

    @cached_property
    def chosen(self) -> Ints:
        """The logged action's column in a rows × choices array."""
        return self.choices.column_of(index_in(self.shown.ids.labels, self.choices.ids).take(self.shown.codes))

    @cached_property
    def code(self) -> Ints:
        """Its place among the ids of `choices`."""
        return self.chosen if self.choices.fixed else self.at_logged(self.choices.codes)

    @cached_property
    def propensity(self) -> Floats:
        return self.frame["propensity"].to_numpy()

    @cached_property
    def reward(self) -> Floats:
        """Higher is better: a loss is negated."""
        return self.frame["reward"].to_numpy()

    def metric(self, name: str) -> Floats:
        """A further outcome that the log was told to measure, in its own sign."""
        return self.frame[metric_key(name)].to_numpy()

    @cached_property
    def weight(self) -> Floats | None:
        """The events that each row stands for; None where each stands for one."""
        return self.frame["weight"].to_numpy() if "weight" in self.frame else None

    @property
    def events(self) -> Floats:
        """`weight`, with the ones written out."""
        return np.ones(len(self)) if self.weight is None else self.weight

    def at_logged(self, per_choice: np.ndarray) -> np.ndarray:
        return per_choice[np.arange(len(self)), self.chosen]
