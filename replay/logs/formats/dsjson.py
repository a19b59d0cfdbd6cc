"""DSJSON, the log of the Decision Service and Azure Personalizer, and Vowpal Wabbit's plain `--json` sibling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from replay.logs.formats import jsonl, streams
from replay.logs.formats.events import Causes, EventSource, EventsWithCandidates, count_in, standard, unless
from replay.logs.formats.parsing import json_features
from replay.logs.formats.parsing.ids import candidate_ids
from replay.logs.formats.parsing.json_tape import ABSENT, ARRAY, NULL, OBJECT, TOO_DEEP, TRUE, Tape
from replay.logs.formats.parsing.spans import Spans

_KEYS = (
    *("_label_cost", "_label_probability", "_labelIndex", "_label_Action", "c", "_multi", "a", "o", "pdrop"),
    *("_skipLearn", "Timestamp", "RewardValue", "_label_ca", "pdf", "_outcomes"),
)


class DsjsonEvents(EventsWithCandidates):
    def __init__(self, data: bytes) -> None:
        self.lines, self.line = Spans.filled_lines(data)
        self.tape = tape = Tape(data, self.lines)
        records = np.maximum(tape.roots, ABSENT)
        self.top = top = dict(zip(_KEYS, tape.members(records, *_KEYS), strict=True))
        self.context = np.where(top["_multi"] != ABSENT, records, top["c"])
        multi, self.slots = tape.members(self.context, "_multi", "_slots")
        self.entries, self.offsets = tape.items(multi)
        self.tags, self.slot_ids, self.references = tape.members(self.entries, "_tag", "_slot_id", "__aid")

        self.labelled = self._has("_label_cost")
        self.cost = self._number("_label_cost")
        self.propensity = unless(~self._has("_label_probability"), self._number("_label_probability"))
        self.dropped = np.where(self._has("pdrop"), self._number("pdrop"), 0)
        index = np.where(self._has("_labelIndex"), self._number("_labelIndex"), self._number("_label_Action") - 1)
        placed = (index >= 0) & (index < np.diff(self.offsets)) & (index == np.floor(index))
        self.chosen = np.where(placed, self.offsets[:-1] + index, -1).astype(np.int64)

    def _has(self, key: str) -> np.ndarray:
        return (self.top[key] != ABSENT) & (self.tape.kinds(self.top[key]) != NULL)

    def _number(self, key: str) -> np.ndarray:
        return self.tape.spans(self.top[key]).numbers()

    @property
    def weight(self) -> np.ndarray:
        return 1 / (1 - np.where(self.dropped < 1, self.dropped, np.nan))

    @property
    def time(self) -> pl.Series:
        return unless(~self._has("Timestamp"), self.tape.spans(self.top["Timestamp"]).strings())

    @property
    def features(self) -> pl.Series:
        return json_features.features(self.tape, self.context)

    def find_ids(self) -> pl.Series:
        return self.tape.unescaped(
            candidate_ids(self.tape.spans(self.tags), self.tape.spans(self.entries), self.offsets)
        )

    def find_features(self) -> pl.Series:
        return json_features.features(self.tape, self.entries)

    def unsupported(self) -> Causes:
        outcomes, offsets = self.tape.items(self.top["o"])
        return {
            "continuous-action": self._has("_label_ca") | self._has("pdf"),
            "slate": count_in(self.offsets, self.slot_ids != ABSENT) > 0,
            "conditional-bandit (ccb)": (self.slots != ABSENT) | self._has("_outcomes"),
            "interaction-grounded learning": count_in(offsets, self.tape.members(outcomes, "_definitely_bad")[0] > 0)
            > 0,
        }

    def ignored(self) -> Causes:
        tape, top = self.tape, self.top
        return {
            "checkpoint": self.lines.starts_with(b"["),
            "dangling reward": (self.context == ABSENT) & (top["RewardValue"] != ABSENT),
            "event marked _skipLearn": tape.kinds(top["_skipLearn"]) == TRUE,
            "event with no ranked actions": (tape.kinds(top["a"]) == ARRAY)
            & (tape.tokens["next"][top["a"]] == top["a"] + 1),
        }

    def faults(self) -> Causes:
        tape = self.tape
        return {
            jsonl.TOO_DEEP: tape.roots == TOO_DEEP,
            jsonl.BROKEN: tape.kinds(np.maximum(tape.roots, ABSENT)) != OBJECT,
            **super().faults(),
            "an action in _multi is not an object": count_in(self.offsets, tape.kinds(self.entries) != OBJECT) > 0,
            "an action is stored outside the line (__aid)": count_in(self.offsets, self.references != ABSENT) > 0,
            "_labelIndex is missing or points to no action in _multi": self.labelled & (self.chosen < 0),
            "pdrop is not a number from 0 up to, but below, 1": ~((self.dropped >= 0) & (self.dropped < 1)),
        }


class Dsjson(EventSource):
    format = "dsjson"
    columns = standard("action", "propensity", "cost", "weight", "time", "features", "candidates", "candidate_features")

    def events(self, data: bytes, columns: Sequence[str]) -> DsjsonEvents:
        return DsjsonEvents(data)

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        timed = b'"Timestamp"' in streams.head(self.path)
        return {name: dtype for name, dtype in self.columns.items() if timed or name != "time"}
