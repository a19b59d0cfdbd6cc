"""Vowpal Wabbit's pages as DSJSON: `c._slots` lists the slots, and `_outcomes` what each showed, in the same order."""

from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Json, owners
from replay.logs.formats.dsjson import Dsjson, MultiEvents
from replay.logs.formats.events import CCB, SINGLE, SLATE, Causes, unless
from replay.logs.formats.pages import SLOT, PageEvents, page_options
from replay.logs.formats.parsing import json_features
from replay.logs.formats.parsing.json_tape import ABSENT, ARRAY, OBJECT
from replay.logs.formats.parsing.scalars import Offsets
from replay.logs.formats.vw_pages import CcbPages, SlatePages
from replay.logs.roles import CONDITIONAL, MARGINAL

_OF_SLOT = ("_label_cost", "_a", "_p", "_inc")


class JsonPages(MultiEvents, PageEvents):
    kind: ClassVar[str]

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        tape = self.tape
        self.slot_entries, self.slot_offsets = tape.items(self.slots)
        outcomes, offsets = tape.items(self.top["_outcomes"])
        self.outcome_counts = np.diff(offsets)
        places = np.where(self.slot <= self.outcome_counts[self.page], offsets[self.page] + self.slot - 1, -1)
        self.outcomes = np.append(outcomes, ABSENT)[places]
        # Plain JSON keeps these keys in the slot itself.
        given = tape.members(self.outcomes, *_OF_SLOT)
        keys = np.where(given != ABSENT, given, tape.members(self.slot_entries, *_OF_SLOT))
        self.of_slot = dict(zip(_OF_SLOT, keys, strict=True))
        (action, self.ranked), (chance, self.chances) = (self._first_of(self.of_slot[key]) for key in ("_a", "_p"))
        self.pick = tape.spans(action).numbers()
        self.propensity = unless(self.chances == 0, tape.spans(chance).numbers())

    def _first_of(self, values: Offsets) -> tuple[Offsets, Offsets]:
        """The first item of each array, and how many it has. A single value is an array of one."""
        is_array = self.tape.kinds(values) == ARRAY
        counts = np.where(is_array, np.diff(self.tape.items(values)[1]), self.tape.spans(values).size > 0)
        return np.where(counts > 0, values + is_array, ABSENT), counts

    @property
    def features(self) -> pl.Series:
        return super().features.gather(self.page).list.concat(json_features.features(self.tape, self.slot_entries))

    def unsupported(self) -> Causes:
        kinds = super().unsupported()
        has_actions = np.diff(self.offsets) > 0
        kinds[SINGLE] = has_actions & ~kinds[CCB] & ~kinds[SLATE]
        kinds[CCB] &= has_actions & ~kinds[SLATE]
        del kinds[self.kind]
        return kinds

    def faults(self) -> Causes:
        kinds = self.tape.kinds
        return {
            **super().faults(),
            "an entry of _slots or _outcomes is not an object": self.in_any_slot(
                (kinds(self.slot_entries) != OBJECT) | ((self.outcomes != ABSENT) & (kinds(self.outcomes) != OBJECT))
            ),
            "_outcomes has more entries than _slots": self.outcome_counts > np.diff(self.slot_offsets),
            "a slot's _a and _p differ in length": self.in_any_slot(self.ranked != self.chances),
            **self.page_faults(),
        }


class CcbJsonEvents(JsonPages, CcbPages):
    kind = CCB

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        cost = self.tape.spans(self.of_slot["_label_cost"])
        self.has_outcome, self.cost = cost.size > 0, cost.numbers()
        actions, offsets = self.tape.items(self.of_slot["_inc"])
        self.included = owners(np.diff(offsets)), self.tape.spans(actions).numbers()

    def ignored(self) -> Causes:
        return super().ignored() | self.partly_labelled()

    def faults(self) -> Causes:
        lists = self.of_slot["_inc"]
        is_single = (self.tape.kinds(lists) != ARRAY) & (self.tape.spans(lists).size > 0)
        return super().faults() | {"a slot's _inc is not a list": self.in_any_slot(is_single)}


class SlateJsonEvents(JsonPages, SlatePages):
    kind = SLATE

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        cost = self.tape.spans(self.top["_label_cost"])
        self.labelled, self.cost = cost.size > 0, cost.numbers()
        self.homes, self.has_outcome = self.tape.spans(self.slot_ids).numbers(), self.ranked > 0


class CcbDsjson(Dsjson):
    format = "ccb_dsjson"
    columns: ClassVar = {**Dsjson.columns, **SLOT}

    @property
    def options(self) -> Json:
        return super().options | page_options(CONDITIONAL)

    def tagged_events(self, data: bytes) -> CcbJsonEvents:
        return CcbJsonEvents(data)


class SlatesDsjson(Dsjson):
    format = "slates_dsjson"
    columns = CcbDsjson.columns

    @property
    def options(self) -> Json:
        return super().options | page_options(MARGINAL, "cost")

    def tagged_events(self, data: bytes) -> SlateJsonEvents:
        return SlateJsonEvents(data)
