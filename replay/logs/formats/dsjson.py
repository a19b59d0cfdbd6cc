"""DSJSON, the log of the Decision Service and Azure Personalizer, and Vowpal Wabbit's plain `--json` sibling."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from replay.logs.formats import jsonl, streams
from replay.logs.formats.events import CCB, SLATE, Causes, Events, count_in, last_in, standard, unless
from replay.logs.formats.parsing import json_features
from replay.logs.formats.parsing.json_labels import JsonLabels
from replay.logs.formats.parsing.json_tape import ABSENT, ARRAY, NULL, OBJECT, TOO_DEEP, TRUE, Tape
from replay.logs.formats.parsing.scalars import Offsets
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.tagged import TaggedEvents, TaggedSource

LABEL = ("_label_Action", "_label_cost", "_label_probability")
_NO_FEATURE = r'"_(?:tag|label)"\s*:\s*(?:"(?:[^"\\]|\\.)*"|\{[^}]*\}|[-\w.]+)'
_KEYS = (
    *(*LABEL, "_labelIndex", "_label", "c", "_multi", "a", "o", "pdrop"),
    *("_skipLearn", "Timestamp", "RewardValue", "_label_ca", "pdf", "_outcomes"),
)


class JsonEvents(Events):
    """What an event has with or without a list of actions."""

    context: Offsets

    def __init__(self, data: bytes) -> None:
        self.lines, self.line = Spans.filled_lines(data)
        self.tape = Tape(data, self.lines)
        self.records = np.maximum(self.tape.roots, ABSENT)
        self.top = dict(zip(_KEYS, self.tape.members(self.records, *_KEYS), strict=True))
        self.dropped = np.where(self._has("pdrop"), self.tape.spans(self.top["pdrop"]).numbers(), 0)

    def take_label(self, label: JsonLabels) -> None:
        self.label, self.labelled, self.cost = label, label.cost.size > 0, label.cost.numbers()
        self.propensity = unless(label.probability.size == 0, label.probability.numbers())

    def _has(self, key: str) -> np.ndarray:
        return (self.top[key] != ABSENT) & (self.tape.kinds(self.top[key]) != NULL)

    @property
    def weight(self) -> np.ndarray:
        return 1 / (1 - np.where(self.dropped < 1, self.dropped, np.nan))

    @property
    def features(self) -> pl.Series:
        return json_features.features(self.tape, self.context)

    def ignored(self) -> Causes:
        return {
            "checkpoint": self.lines.starts_with(b"["),
            "dangling reward": (self.top["c"] == ABSENT) & (self.top["RewardValue"] != ABSENT) & ~self.labelled,
            "event marked _skipLearn": self.tape.kinds(self.top["_skipLearn"]) == TRUE,
        }

    def faults(self) -> Causes:
        return {
            jsonl.TOO_DEEP: self.tape.roots == TOO_DEEP,
            jsonl.BROKEN: self.tape.kinds(self.records) != OBJECT,
            "pdrop is not a number from 0 up to, but below, 1": ~((self.dropped >= 0) & (self.dropped < 1)),
        }


class MultiEvents(JsonEvents, TaggedEvents):
    """Events that list their actions in `_multi`."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        tape, top = self.tape, self.top
        self.context = np.where(top["_multi"] != ABSENT, self.records, top["c"])
        multi, self.slots, *self.inner_label = tape.members(self.context, "_multi", "_slots", "_labelIndex", *LABEL)
        self.entries, self.offsets = tape.items(multi)
        self.tags, self.slot_ids, self.references, self.own_labels = tape.members(
            self.entries, "_tag", "_slot_id", "__aid", "_label"
        )
        self.has_label = self.own_labels != ABSENT

    @property
    def time(self) -> pl.Series:
        return unless(~self._has("Timestamp"), self.tape.spans(self.top["Timestamp"]).strings())

    def names(self, untagged: bool) -> tuple[Spans, Spans]:
        tags, descriptions = self.tape.spans(self.tags), self.tape.spans(self.entries)
        if not self.has_label.any() and not (untagged and tags.size.any()):
            return tags, descriptions
        bare = (
            descriptions.strings()
            .str.replace_all(rf"{_NO_FEATURE}\s*,\s*", "")
            .str.replace(rf"(,\s*)?{_NO_FEATURE}", "")
        )
        lines = Spans.lines(f"{pl.concat([tags.strings(), bare]).str.join(chr(10)).item()}\n".encode())
        return lines[np.arange(len(tags))], lines[np.arange(len(tags), len(lines))]

    def find_ids(self) -> pl.Series:
        return self.tape.unescaped(super().find_ids())

    def find_features(self) -> pl.Series:
        return json_features.features(self.tape, self.entries)

    def unsupported(self) -> Causes:
        outcomes, offsets = self.tape.items(self.top["o"])
        return {
            "continuous-action": self._has("_label_ca") | self._has("pdf"),
            SLATE: count_in(self.offsets, self.slot_ids != ABSENT) > 0,
            CCB: (self.slots != ABSENT) | self._has("_outcomes"),
            "interaction-grounded learning": count_in(offsets, self.tape.members(outcomes, "_definitely_bad")[0] > 0)
            > 0,
        }

    def faults(self) -> Causes:
        return {
            **JsonEvents.faults(self),
            **TaggedEvents.faults(self),
            "an action in _multi is not an object": count_in(self.offsets, self.tape.kinds(self.entries) != OBJECT) > 0,
            "an action is stored outside the line (__aid)": count_in(self.offsets, self.references != ABSENT) > 0,
        }


class DsjsonEvents(MultiEvents):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        tape, top = self.tape, self.top
        index, *inner = self.inner_label
        label = JsonLabels.of_keys(tape, np.array([top[key] for key in LABEL]), np.array(inner))
        given = tape.spans(np.where(index != ABSENT, index, top["_labelIndex"]))
        place = np.where(given.size > 0, given.numbers(), label.action.numbers() - 1)
        placed = (place >= 0) & (place < np.diff(self.offsets)) & (place == np.floor(place))
        self.chosen = np.where(placed, self.offsets[:-1] + place, -1).astype(np.int64)
        if self.has_label.any():  # Plain JSON labels the action itself.
            labels = JsonLabels.of_values(tape, self.own_labels)
            self.has_label = labels.cost.size > 0
            carrier = last_in(self.offsets, self.has_label)
            label, self.chosen = labels.at(carrier).otherwise(label), np.where(carrier >= 0, carrier, self.chosen)
        self.take_label(label)

    def ignored(self) -> Causes:
        """Vowpal Wabbit passes over a Decision Service line that ranks no actions."""
        tape, ranked = self.tape, self.top["a"]
        is_unranked = (tape.kinds(ranked) != ARRAY) | (tape.tokens["next"][ranked] == ranked + 1)
        is_service = (self.top["c"] != ABSENT) & (self.top["_multi"] == ABSENT)
        return {**super().ignored(), "event with no ranked actions": is_service & is_unranked & self.labelled}

    def faults(self) -> Causes:
        return {
            **super().faults(),
            "_labelIndex is missing or points to no action in _multi": self.labelled & (self.chosen < 0),
            "the event has more than one labelled action": count_in(self.offsets, self.has_label) > 1,
            "_label stands outside _multi, where it labels no action": self._has("_label") & ~self.labelled,
        }


class Dsjson(TaggedSource):
    format = "dsjson"
    columns = standard("action", "propensity", "cost", "weight", "time", "features", "candidates", "candidate_features")

    def tagged_events(self, data: bytes) -> MultiEvents:
        return DsjsonEvents(data)

    def stored_schema(self) -> Mapping[str, pl.DataType]:
        timed = b'"Timestamp"' in streams.head(self.path)
        return {name: dtype for name, dtype in self.columns.items() if timed or name != "time"}
