"""Vowpal Wabbit's `--cb_adf` text: a shared line, a line for each action, and an empty line to end the event."""

from functools import cached_property

import numpy as np
import polars as pl

from replay.logs.formats.events import Causes, Mask, count_in, last_in, standard, unless
from replay.logs.formats.parsing import vw_features
from replay.logs.formats.parsing.scalars import Offsets
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.parsing.vw_labels import Labels
from replay.logs.formats.streams import Block
from replay.logs.formats.tagged import TaggedEvents, TaggedSource
from replay.logs.formats.vw_cb import other_kinds


class Paragraphs(TaggedEvents):
    """Events of several lines each, parted by empty ones."""

    shared: Mask  # For each line.
    action_lines: Offsets

    def __init__(self, data: bytes) -> None:
        self.labels = Labels(data)
        self.empty = empty = self.labels.lines.size == 0
        self.line = np.flatnonzero(~empty & np.concatenate([[True], empty[:-1]]))
        self.line_offsets = np.append(self.line, len(empty))

    @property
    def features(self) -> pl.Series:
        return vw_features.features(self.labels.features[self.line].where(self.shared[self.line]))

    @cached_property
    def descriptions(self) -> Spans:
        return self.labels.features[self.action_lines]

    def names(self, untagged: bool) -> tuple[Spans, Spans]:
        return self.labels.tags[self.action_lines], self.descriptions

    def find_features(self) -> pl.Series:
        return vw_features.features(self.descriptions)

    def ignored(self) -> Causes:
        return {"line of spaces": count_in(self.line_offsets, ~self.labels.blank) == 0}

    def space_faults(self) -> Causes:
        return {"a line holds only spaces, which does not end an event; empty it": self.labels.blank & ~self.empty}

    def by_event(self, in_lines: Causes) -> Causes:
        return {cause: count_in(self.line_offsets, found) > 0 for cause, found in in_lines.items() if found.any()}


class AdfEvents(Paragraphs):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        labels = self.labels
        self.shared = labels.area.starts_with(b"shared")
        self.shared[self.shared] = labels.area[self.shared].words(1)[0].equals(b"shared")
        self.action_lines = np.flatnonzero(~self.empty & ~self.shared)
        self.offsets = np.searchsorted(self.action_lines, self.line_offsets)

        self.has_cost = labels.found.parts >= 2
        self.chosen = last_in(self.offsets, self.has_cost[self.action_lines])
        self.labelled = self.chosen >= 0
        logged = np.append(self.action_lines, 0)[self.chosen]
        self.cost = labels.found.cost[logged]
        self.propensity = unless(labels.found.parts[logged] < 3, labels.found.probability[logged])

    def faults(self) -> Causes:
        labels = self.labels
        late = self.shared.copy()
        late[self.line] = False
        bare = self.shared & (labels.found.bar == labels.lines.end)
        in_lines = {
            **self.space_faults(),
            "a shared line is not the first of its event; put an empty line before it": late,
            "the word shared touches the |, where Vowpal Wabbit would take it for a tag; put a space between them": (
                self.shared & (labels.found.entries == 0)
            ),
            **{cause: found & ~bare for cause, found in labels.faults().items()},
            "a line has more than one label": labels.found.entries > 1,
        }
        return {
            **self.by_event(in_lines),
            "the event has more than one labelled line": count_in(self.line_offsets, self.has_cost) > 1,
            **super().faults(),
        }

    def unsupported(self) -> Causes:
        return self.by_event(other_kinds(self.labels))


class CbAdf(TaggedSource):
    format = "cb_adf"
    columns = standard("action", "propensity", "cost", "features", "candidates", "candidate_features")

    def tagged_events(self, data: bytes) -> Paragraphs:
        return AdfEvents(data)

    def records_in(self, block: Block) -> int:
        return block.data.count(b"\n\r\n" if block.data.endswith(b"\r\n") else b"\n\n")

    def whole_records(self, data: bytes) -> int:
        plain = data.rfind(b"\n\n")
        windows = data.rfind(b"\n\r\n", plain + 1)
        return windows + 3 if windows >= 0 else plain + 2 if plain >= 0 else 0
