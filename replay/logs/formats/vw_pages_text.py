"""Vowpal Wabbit's pages as text: a shared line, a line for each action and for each slot, and an empty line."""

from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Json, owners
from replay.logs.formats.events import CCB, SINGLE, SLATE, Causes, Mask, count_in
from replay.logs.formats.pages import SLOT, PageEvents, page_options
from replay.logs.formats.parsing import vw_features
from replay.logs.formats.parsing.scalars import COLON, COMMA
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.parsing.vw_labels import NO_BAR, TAB_IN_LABEL, TOUCHES_BAR
from replay.logs.formats.vw_adf import CbAdf, Paragraphs
from replay.logs.formats.vw_pages import CcbPages, SlatePages
from replay.logs.roles import CONDITIONAL, MARGINAL

_WORDS = {"ccb": CCB, "slates": SLATE}


class TextPages(Paragraphs, PageEvents):
    """Each line starts with `word` and its kind. `first` and `second` are the words after those, if not its tag."""

    word: ClassVar[str]
    label_fault: ClassVar[str]

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.lead, kind, self.first, self.second, rest = self.labels.untagged.words(4)
        self.has_more = rest.words(1)[0].size > 0
        is_own = self.lead.equals(self.word.encode())
        self.shared, self.is_action, self.is_slot = (
            is_own & kind.equals(name) for name in (b"shared", b"action", b"slot")
        )
        self.action_lines, self.slot_lines = np.flatnonzero(self.is_action), np.flatnonzero(self.is_slot)
        self.offsets = np.searchsorted(self.action_lines, self.line_offsets)
        self.slot_offsets = np.searchsorted(self.slot_lines, self.line_offsets)

    @property
    def features(self) -> pl.Series:
        own = vw_features.features(self.labels.features[self.slot_lines])
        return super().features.gather(self.page).list.concat(own)

    def unsupported(self) -> Causes:
        leads = {kind: self.lead.equals(word.encode()) for word, kind in _WORDS.items()}
        has_none = count_in(self.line_offsets, leads[CCB] | leads[SLATE]) == 0
        has_label = count_in(self.line_offsets, self.labels.found.parts == 3) > 0
        del leads[_WORDS[self.word]]
        return self.by_event(leads) | {SINGLE: has_none & has_label}

    def line_faults(self, wants_word: Mask, is_malformed: Mask) -> Causes:
        """For the lines that could take a further word, and those whose words are wrong."""
        word, of_labels = self.word, self.labels.faults()
        is_known = self.shared | self.is_action | self.is_slot
        is_late = self.shared | (self.is_action & np.roll(self.is_slot, 1))
        is_late[self.line] = False
        return self.by_event(
            {
                **self.space_faults(),
                **{cause: of_labels[cause] for cause in (TAB_IN_LABEL, NO_BAR)},
                TOUCHES_BAR: wants_word & self._ends_in_numbers,
                f"a line does not start with '{word} shared', '{word} action' or '{word} slot' and a space": (
                    ~is_known & ~self.labels.blank
                ),
                "the lines are not in the order shared, actions, slots; put an empty line between pages": is_late,
                self.label_fault: is_malformed | self.has_more,
            }
        )

    @cached_property
    def _ends_in_numbers(self) -> Mask:
        """Where the word that touches the bar, and so is a tag, looks like a part of the label."""
        tags, found = self.labels.tags, np.zeros(len(self.shared), bool)
        touches = (tags.size > 0) & (tags.end == self.labels.area.end) & (tags.text[tags.start - 1] != ord("'"))
        found[touches] = tags[touches].strings().str.contains(r"^[-+.\d][-+.\d:,eE]*$").to_numpy()
        return found


def _has(spans: Spans, byte: int) -> Mask:
    return spans.cut(byte)[0].size < spans.size


class CcbTextEvents(TextPages, CcbPages):
    """`ccb slot ACTION:COST:PROBABILITY,ACTION:PROBABILITY,... INCLUDED,...`, of which both parts are optional."""

    word = "ccb"
    label_fault = "a label is not 'ccb slot action:cost:probability', with any included actions after it, as in 0,2,3"

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        first, second = self.first[self.slot_lines], self.second[self.slot_lines]
        leads = _has(first, COLON) | (first.size == 0)
        label_is_second = ~leads & _has(second, COLON)
        label = first.where(leads, second.where(label_is_second))
        self.listed = second.where(leads, first)
        self.has_two_lists = ~leads & ~label_is_second & (second.size > 0)
        self.has_outcome = label.size > 0
        action, rest = label.cut(COMMA)[0].cut(COLON)
        self.pick, self.cost, self.propensity = (part.numbers() for part in (action, *rest.cut(COLON)))

        head, (others, offsets) = self.listed.cut(COMMA)[0], self.listed.sections(COMMA)
        slots = np.concatenate([np.arange(len(head)), owners(np.diff(offsets))])
        is_given = np.concatenate([head.size, others.size]) > 0
        self.included = slots[is_given], np.concatenate([head.numbers(), others.numbers()])[is_given]

    def ignored(self) -> Causes:
        return super().ignored() | self.partly_labelled()

    def faults(self) -> Causes:
        is_malformed, wants_word = ~self.is_slot & (self.first.size > 0), np.zeros_like(self.is_slot)
        is_unread = self.has_outcome & np.isnan(self.pick + self.cost + self.propensity)
        is_malformed[self.slot_lines] = is_unread | self.has_two_lists | _has(self.listed, COLON)
        wants_word[self.slot_lines] = ~self.has_outcome | _has(self.labels.tags[self.slot_lines], COMMA)
        return self.line_faults(wants_word, is_malformed) | self.page_faults()


class SlateTextEvents(TextPages, SlatePages):
    """`slates shared COST`, `slates action SLOT` and `slates slot ACTION:PROBABILITY,...`."""

    word = "slates"
    label_fault = "a label is not 'slates shared cost', 'slates action slot' or 'slates slot action:probability'"

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        cost, label = self.first[self.line].where(self.shared[self.line]), self.first[self.slot_lines]
        self.labelled, self.cost = cost.size > 0, cost.numbers()
        self.homes, self.has_outcome = self.first[self.action_lines].numbers(), label.size > 0
        self.pick, self.propensity = (part.numbers() for part in label.cut(COMMA)[0].cut(COLON))

    def faults(self) -> Causes:
        is_malformed = self.second.size > 0
        is_malformed[self.line] |= self.labelled & np.isnan(self.cost)
        is_malformed[self.slot_lines] |= self.has_outcome & np.isnan(self.pick + self.propensity)
        return self.line_faults(self.first.size == 0, is_malformed) | self.page_faults()


class Ccb(CbAdf):
    format = "ccb"
    columns: ClassVar = {**CbAdf.columns, **SLOT}

    @property
    def options(self) -> Json:
        return super().options | page_options(CONDITIONAL)

    def tagged_events(self, data: bytes) -> CcbTextEvents:
        return CcbTextEvents(data)


class Slates(CbAdf):
    format = "slates"
    columns = Ccb.columns

    @property
    def options(self) -> Json:
        return super().options | page_options(MARGINAL, "cost")

    def tagged_events(self, data: bytes) -> SlateTextEvents:
        return SlateTextEvents(data)
