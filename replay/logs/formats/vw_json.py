"""Vowpal Wabbit's `--cb --json`: an event on each line, with a numbered action and no `_multi`."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Json
from replay.logs.formats.dsjson import LABEL, JsonEvents
from replay.logs.formats.events import Causes, EventSource, standard
from replay.logs.formats.parsing.json_labels import JsonLabels
from replay.logs.formats.parsing.json_tape import ABSENT


class CbJsonEvents(JsonEvents):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        tape, own = self.tape, self.top["_label"]
        self.context = np.where(self.top["c"] != ABSENT, self.top["c"], self.records)
        keys = JsonLabels.of_keys(tape, np.array([self.top[key] for key in LABEL]), tape.members(self.context, *LABEL))
        self.take_label(JsonLabels.of_values(tape, own).otherwise(keys))
        self.action = self.label.action.numbers()

    def faults(self) -> Causes:
        is_numbered = (self.action >= 1) & (self.action == np.floor(self.action))
        return {
            **super().faults(),
            "the label's action is not one whole number from 1 up": self.labelled & ~is_numbered,
        }


class CbJson(EventSource):
    format = "cb_json"
    columns: ClassVar = {"action": pl.Int64(), **standard("propensity", "cost", "weight", "features")}

    @property
    def options(self) -> Json:
        return {**super().options, "first_action": 1}

    def events(self, data: bytes, columns: Sequence[str]) -> CbJsonEvents:
        return CbJsonEvents(data)
