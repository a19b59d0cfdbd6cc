"""Vowpal Wabbit's `--cb` text: an event on each line, such as `2:-1:0.25 |user age:0.4`. Actions count from 1."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Json
from replay.logs.formats import streams
from replay.logs.formats.events import CCB, SLATE, Causes, Events, EventSource, count_in, standard, unless
from replay.logs.formats.parsing import arrow, vw_features
from replay.logs.formats.parsing.vw_labels import Labels

_OTHER_KINDS = {
    b"ccb ": CCB,
    b"slates ": SLATE,
    b"ca ": "continuous-action",
    b"shared graph": "graph-feedback",
}


def other_kinds(labels: Labels) -> Causes:
    """The lines that belong to Vowpal Wabbit's other bandit formats."""
    if labels.found.entries.max(initial=0) < 2:
        return {}
    return {kind: labels.area.starts_with(words) for words, kind in _OTHER_KINDS.items()}


class CbEvents(Events):
    """A line that lists no actions offers them all: `everything`, if the user has said what they are."""

    def __init__(self, data: bytes, leading: int, with_lists: bool, everything: pl.Series | None) -> None:
        self.labels = Labels(data)
        self.leading, self.with_lists, self.everything = leading, with_lists, everything
        self.line = np.flatnonzero(~self.labels.blank)
        self.found = self.labels.found if len(self.line) == len(self.labels.found) else self.labels.found[self.line]
        self.offsets = arrow.offsets_of(self.found.entries)
        self.labelled = self.found.parts >= 2
        self.lists = self.found.entries - leading > self.labelled
        self.cost = self.found.cost

    @property
    def action(self) -> np.ndarray:
        return np.append(self.labels.actions, np.nan)[self.found.logged]

    @property
    def choice(self) -> np.ndarray:
        return np.append(self.labels.actions, np.nan)[self.offsets[:-1]]

    @property
    def propensity(self) -> pl.Series:
        return unless(self.found.parts < 3, self.found.probability)

    @property
    def candidates(self) -> pl.Series:
        listed = arrow.lists(pl.Series(self.labels.actions), self.offsets).list.slice(self.leading)
        everything = None if self.everything is None else self.everything.cast(pl.Float64, strict=False).implode()
        return pl.select(pl.when(pl.Series(self.lists)).then(listed).otherwise(pl.lit(everything))).to_series()

    @property
    def features(self) -> pl.Series:
        return vw_features.features(self.labels.features[self.line])

    def faults(self) -> Causes:
        actions = self.labels.actions
        misnumbered = ~((actions >= 1) & (actions < 2**32) & (actions == np.floor(actions)))
        faults = {cause: found[self.line] for cause, found in self.labels.faults().items()}
        faults["an action is not a whole number from 1 up (is this --format cb_adf?)"] = (
            count_in(self.offsets, misnumbered) > 0
        )
        faults["the evaluated policy's action is missing"] = self.found.entries < self.leading + self.labelled
        if self.everything is None or not self.with_lists:
            mixed = "only some lines list their actions, so say --actions COUNT --candidates candidates"
            faults[mixed] = (self.lists != self.with_lists) & self.labelled
        return faults

    def unsupported(self) -> Causes:
        return {kind: found[self.line] for kind, found in other_kinds(self.labels).items()}


class Cb(EventSource):
    format = "cb"
    columns: ClassVar = {
        "action": pl.Int64(),
        **standard("propensity", "cost", "features"),
        "candidates": pl.List(pl.Int64),
    }
    leading = 0  # Entries that stand before the label proper.
    everything: pl.Series | None = None

    @property
    def options(self) -> Json:
        options = {**super().options, "first_action": 1}
        if not self._has_lists:
            del options["candidates"]
        return options

    @cached_property
    def _has_lists(self) -> bool:
        first = CbEvents(streams.head(self.path) + b"\n", self.leading, False, None)
        return bool(first.lists[(first.found.fault == 0) & (first.labelled | ~first.labelled.any())].any())

    def offering(self, actions: pl.Series) -> Cb:
        informed = copy.copy(self)
        informed.everything = actions
        return informed

    def events(self, data: bytes, columns: Sequence[str]) -> CbEvents:
        # Comparing whole rows asks for every column, also of a file that lists no actions.
        with_lists = "candidates" in columns and (self.everything is not None or self._has_lists)
        return CbEvents(data, self.leading, with_lists, self.everything)


class CbEval(Cb):
    """`--cb --eval`: each line starts with the action of a policy to judge, which is the column `choice`."""

    format = "cb_eval"
    columns: ClassVar = {**Cb.columns, "choice": pl.Int64()}
    leading = 1
