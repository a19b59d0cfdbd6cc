"""A model's columns, found in a log. Where they cannot be given as they were fitted on, it is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Ints
from replay.errors import ReplayError, suggestion
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.cells.spelling import Spelling
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Kind, Needs
from replay.logs.roles import spelled_in
from replay.logs.spellings import Spellings
from replay.models.users.feed import Feed, Input, Library, features_of
from replay.models.users.records import Use

HEAD_ROWS, TRIAL_PAIRS = 2000, 4000
ZONED = r":\d\d(\.\d+)? ?[-+]\d\d"


def head_of(log: Log, needs: Needs, rows: int = HEAD_ROWS) -> Batch:
    """Its first rows, on which a model is tried."""
    first = replace(log.head(rows), progress=None)
    batches = list(first.map(lambda batch: batch, needs | CHOICES))
    if not batches:
        raise log.empty(first.tally())
    return next(Batch.concat(batches).pieces())


def some_cells(head: Batch) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(head.choices.counts.sum())[:TRIAL_PAIRS])


@dataclass(frozen=True)
class Catalogue:
    """All that a model may read of a (context, action) pair."""

    log: Log
    who: str  # For messages.

    @property
    def action(self) -> str:
        """Live play has no column of actions, and so no name for one but that in a table of their features."""
        table = self.log.action_features
        return self.log.roles.action or ("action" if table is None else table.columns[0])

    @cached_property
    def features(self) -> dict[str, Input]:
        """The action, and what describes it."""
        listed = self.log.roles.candidate_features
        rows = (
            head_of(self.log, Needs.of([listed]), 1)
            if listed
            else Contexts(pl.DataFrame(), None, self.log.action_features)
        )
        action = Input(
            self.action, "action", self.action, known=pl.Series(dtype=pl.Int64) if self._is_numbered else None
        )
        return {each.name: each for each in (action, *features_of(rows, listed))}

    def look_at(self, names: Sequence[str]) -> None:
        """The log's head is read once for them all, and not once for each."""
        self.log.spellings(filter(None, (spelled_in(name, self.log.columns) for name in names)))

    def find(self, name: str) -> Input:
        """In the type that the log gives it. A feature hides a column of its name, which is the shown action's."""
        log, found = self.log, spelled_in(name, self.features)
        if found == name or (found and name not in log.columns):
            return replace(self.features[found], name=name)
        column = self._column(name)
        if role := log.roles.after_action.get(column):
            raise ReplayError(
                f"{self.who} reads {column!r}, the {role}, which is not known when an action is chosen."
                f" Fit it without that column.{log.roles.how_to_vouch(column)}"
            )
        lists = self._beside_candidates(column)
        return Input(name, "list", column, lists) if lists else Input(name, "row", column)

    def values(self, name: str) -> pl.Series:
        """Those of the first pairs, as a frame that was read from the log would have them."""
        feed = self.feed([self._as_read(self.find(name))])
        head = head_of(self.log, feed.needs)
        return next(feed.pairs(head, some_cells(head))).to_series()

    def fitted(self, name: str, uses: Sequence[Use], library: Library) -> Input:
        """In the type that the model's parts take it in."""
        if not uses:
            return Input(name, "unused", "")
        own, takes = self.find(name), {use.takes for use in uses}
        own = replace(own, spells_blanks=self._is_text(own) and library == "pandas")
        if labels := [use.labels for use in uses if use.labels.count()]:
            known = pl.concat(each for each in labels if each.dtype == labels[0].dtype).unique(maintain_order=True)
            self._check_distinct(name, known)
            is_exact = known.dtype == pl.String or known.dtype.is_integer()
            kind = Kind.CATEGORY if is_exact else Kind.MOMENT if known.dtype.is_temporal() else Kind.MEASURE
            return _read_as(replace(own, known=known, is_category="categories" in takes), kind)
        if takes & {"code", "passed"}:
            return self._as_read(own)
        # Labels are read as they are, so that the refusal can name the model.
        is_label = own.place == "row" and self._spelling(own).holds in ("label", "time")
        return _read_as(replace(own, known=pl.Series(dtype=pl.Float64)), Kind.CATEGORY if is_label else Kind.MEASURE)

    def reread(self, own: Input) -> Input:
        """The other way in which a text file is often read: with its dates parsed, and its actions as text."""
        is_time = self._is_text(own) and own.place == "row" and self._spelling(own).holds == "time"
        if is_time and not self.values(own.name).str.contains(ZONED).any():  # Parsing would move those to UTC.
            return replace(own, kind=Kind.MOMENT, known=pl.Series(dtype=pl.Datetime))
        return replace(own, known=None) if self._is_text(own) and own.place == "action" else own

    def _as_read(self, own: Input) -> Input:
        is_whole = self._is_text(own) and own.place == "row" and self._spelling(own).holds == "whole"
        return _read_as(replace(own, known=pl.Series(dtype=pl.Int64)), Kind.CATEGORY) if is_whole else own

    def _is_text(self, own: Input) -> bool:
        return own.column in self.log.columns and self.log.sources[0].is_text(own.column)

    def feed(self, inputs: Sequence[Input], library: Library = "polars") -> Feed:
        table, described = self.log.action_features, [each.column for each in inputs if each.place == "table"]
        kept = table.select(pl.nth(0), *dict.fromkeys(described)) if table is not None and described else None
        return Feed(list(inputs), library, kept)

    @property
    def _is_numbered(self) -> bool:
        """Whether a frame that was read from this log would have the actions as whole numbers."""
        source, name = self.log.sources[0], self.log.roles.action
        if name and not source.is_text(name):
            return source.schema[name].is_numeric() and self.log.spellings([name])[name].holds == "whole"
        numbers = self.log.actions().cast(pl.Int64, strict=False)
        return numbers.cast(pl.String).equals(self.log.actions())

    def _spelling(self, own: Input) -> Spelling:
        """--categorical is for the models that we fit. A fitted one got the column as it stands."""
        if own.column in self.log.categorical:
            return Spellings(self.log.sources).of([own.column])[own.column]
        return self.log.spellings([own.column])[own.column]

    def _column(self, name: str) -> str:
        try:
            return self.log.column(name)
        except ReplayError as error:
            raise ReplayError(
                f"{self.who} reads {name!r}, which the log lacks. {suggestion(name, self.log.columns)} If it describes"
                " the actions, give it in --action-features. If you made it from other columns, put that step in a"
                " pipeline with the model, or give a function of the pairs that makes it and calls the model."
            ) from error

    def _beside_candidates(self, column: str) -> Spelling | None:
        """How to read it, if it lists a value for each candidate, or for each of the actions that were listed."""
        spelling = self.log.spellings([column])[column]
        is_ordered = self.log.roles.candidates or isinstance(self.log.declared_actions, pl.Series)
        if not is_ordered or spelling.holds not in ("list", "vector"):
            return None
        any_length = replace(spelling, length=0)
        head = head_of(self.log, Needs(frozenset([(column, any_length)])))
        lengths = head.column(column, any_length).list.len().to_numpy()
        return any_length if np.array_equal(lengths, head.listed_counts) else None

    def _check_distinct(self, name: str, known: pl.Series) -> None:
        labels = known.drop_nulls()
        if labels.dtype == pl.String and len(alike := labels.filter(as_ids(labels).is_duplicated())):
            raise ReplayError(
                f"{self.who} was fitted on the labels {alike.head(2).to_list()} in {name!r}, which are read as one."
                " Clean that column, and fit it again."
            )


def _read_as(own: Input, kind: Kind) -> Input:
    return replace(own, kind=kind) if own.place == "row" else own
