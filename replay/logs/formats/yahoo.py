"""Yahoo's front-page logs R6A and R6B: `TIME SHOWN CLICK |user features |ARTICLE features |ARTICLE features ...`."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import owners
from replay.logs.formats import streams
from replay.logs.formats.events import Causes, EventSource, EventsWithCandidates, count_in, last_in, standard
from replay.logs.formats.parsing import vw_features
from replay.logs.formats.parsing.ids import candidate_ids
from replay.logs.formats.parsing.scalars import BAR
from replay.logs.formats.parsing.spans import Spans


class Visits(EventsWithCandidates):
    def __init__(self, data: bytes) -> None:
        lines, self.line = Spans.filled_lines(data)
        label, rest = lines.cut(BAR)
        time, shown, click, extra, _ = label.words(4)
        section, self.user = rest.cut(BAR)[0].words(1)
        self.time, self.click = time.numbers(), click.numbers()
        self.sound = section.equals(b"user") & (extra.size == 0) & ~np.isnan(self.time) & np.isin(self.click, (0, 1))

        articles, self.offsets = rest.sections(BAR)
        self.names, self.descriptions = articles.words(1)
        counts = np.diff(self.offsets)
        matches = self.ids == shown.strings().gather(owners(counts))
        self.chosen = last_in(self.offsets, matches.to_numpy())
        self.labelled = np.ones(len(lines), bool)
        self.propensity = 1 / np.maximum(counts, 1)  # The article was drawn uniformly from the line's pool.

    @property
    def features(self) -> pl.Series:
        return vw_features.features(self.user)

    def find_ids(self) -> pl.Series:
        return candidate_ids(self.names, self.names, self.offsets)

    def find_features(self) -> pl.Series:
        return vw_features.features(self.descriptions)

    def ignored(self) -> Causes:
        return {"shown article outside the pool": self.sound & (self.chosen < 0) & (np.diff(self.offsets) > 0)}

    def faults(self) -> Causes:
        return {
            "the line does not start 'TIME ARTICLE CLICK |user'": ~self.sound,
            "an article has no id": count_in(self.offsets, self.names.size == 0) > 0,
            **super().faults(),
        }


class Yahoo(EventSource):
    format = "yahoo"
    columns: ClassVar = {
        **standard("action", "propensity", "click", "features", "candidates", "candidate_features"),
        "time": pl.Int64(),
    }

    def events(self, data: bytes, columns: Sequence[str]) -> Visits:
        return Visits(data)

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        described = b"|id-" not in streams.head(self.path)  # R6B's articles have no features.
        return {name: dtype for name, dtype in self.columns.items() if described or name != "candidate_features"}
