"""Vowpal Wabbit's candidates, which have no ids: only features, and perhaps a tag that it merely echoes."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import owners
from replay.logs.formats import streams
from replay.logs.formats.events import EventSource, EventsWithCandidates
from replay.logs.formats.parsing.ids import candidate_ids
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.source import Source


class TaggedEvents(EventsWithCandidates):
    tags_are_ids = True

    @abstractmethod
    def names(self, untagged: bool) -> tuple[Spans, Spans]:
        """Each candidate's tag, and its description, which holds no label. `untagged` if it may hold no tag either."""

    def find_ids(self) -> pl.Series:
        tags, descriptions = self.names(untagged=not self.tags_are_ids)
        return candidate_ids(tags.where(np.bool_(self.tags_are_ids)), descriptions, self.offsets)

    def tags_name_events(self) -> bool:
        """They do if an event's lines share one, or if none comes again although the descriptions do."""
        tags, descriptions = self.names(untagged=True)
        if not (tagged := tags.size > 0).any():
            return False
        event = owners(np.diff(self.offsets))
        lines = pl.DataFrame({"event": event, "tag": tags.strings(), "text": descriptions.strings()}).filter(tagged)
        pairs = lines.n_unique(["event", "tag"])
        never_again = pairs == lines["tag"].n_unique() and lines["text"].n_unique() <= len(lines) / 2 and len(lines) > 3
        return pairs <= len(lines) / 2 or never_again


class TaggedSource(EventSource):
    @abstractmethod
    def tagged_events(self, data: bytes) -> TaggedEvents: ...

    @cached_property
    def tags_are_ids(self) -> bool:
        head = streams.head(self.path, 1 << 20)
        return not self.tagged_events(head if head.endswith(b"\n") else head + b"\n").tags_name_events()

    def following(self, first: Source) -> None:
        if isinstance(first, TaggedSource):
            self.tags_are_ids = first.tags_are_ids

    def events(self, data: bytes, columns: Sequence[str]) -> TaggedEvents:
        events = self.tagged_events(data)
        events.tags_are_ids = self.tags_are_ids
        return events
