"""What stands before the first bar of a Vowpal Wabbit line: `action[:cost[:probability]] ... ['tag]`."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from replay.logs.formats.parsing.scalars import (
    BAR,
    COLON,
    TAB,
    Offsets,
    Records,
    byte_at,
    find,
    number,
    skip_blanks,
    skip_word,
)
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.parsing.words import Bytes, kernel

_APOSTROPHE = ord("'")
_LINE = np.dtype(
    [("cost", "f8"), ("probability", "f8")]
    + [(name, "i4") for name in ("first", "bar", "tag", "tag_end", "entries", "logged", "parts", "fault")]
)
_BAD_LABEL, _TAB_IN_LABEL, _TOUCHES_BAR, _NO_BAR = 1, 2, 3, 4
TAB_IN_LABEL = "there is a tab before the first |, where Vowpal Wabbit would lose the label; use a space"
TOUCHES_BAR = "the label touches the |, where Vowpal Wabbit would take it for a tag; put a space between them"
NO_BAR = "the line has no |"
_FAULTS = {
    _BAD_LABEL: "the label is not action:cost:probability, with numbers for the last two",
    _TAB_IN_LABEL: TAB_IN_LABEL,
    _TOUCHES_BAR: TOUCHES_BAR,
    _NO_BAR: NO_BAR,
}


class Labels:
    """For each line: its count of `entries`, and the cost, probability and place among `actions` of the logged one.

    `parts` counts the logged entry's parts: under 2 on an unlabelled line, and 2 if the probability is missing.
    """

    def __init__(self, data: bytes) -> None:
        self.lines = lines = Spans.lines(data)
        self.found: Records = np.zeros(len(lines), _LINE).view(np.recarray)
        actions = np.empty(len(data) // 2 + 1)
        self.actions = actions[: _read_labels(lines.text, lines.start, lines.end, self.found, actions)]

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        return self.found.first == self.lines.end

    @cached_property
    def area(self) -> Spans:
        return Spans(self.lines.text, self.found.first, self.found.bar)

    @property
    def untagged(self) -> Spans:
        """The area without its tag, before which stands an apostrophe or a space."""
        found = self.found
        end = np.where(found.tag_end > 0, np.maximum(found.tag - 1, found.first), found.bar)
        return Spans(self.lines.text, found.first, end)

    @property
    def tags(self) -> Spans:
        return Spans(self.lines.text, self.found.tag, self.found.tag_end)

    @cached_property
    def features(self) -> Spans:
        return Spans(self.lines.text, self.found.bar, self.lines.end)

    def faults(self) -> dict[str, NDArray[np.bool_]]:
        codes = np.ascontiguousarray(self.found.fault)
        return {cause: codes == code for code, cause in _FAULTS.items()}


@kernel
def _read_labels(text: Bytes, start: Offsets, end: Offsets, found: Records, actions: NDArray[np.float64]) -> int:
    count = 0
    for index in range(len(start)):
        line = found[index]
        line.first = at = skip_blanks(text, start[index], end[index])
        line.bar = bar = find(text, at, end[index], BAR)
        if at < bar == end[index]:
            line.fault = _NO_BAR
        while at < bar:
            stop = skip_word(text, at, bar)
            after = skip_blanks(text, stop, bar)
            if find(text, stop, after, TAB) < after:
                line.fault = _TAB_IN_LABEL
            if after == bar and byte_at(text, at) == _APOSTROPHE:
                line.tag, line.tag_end = at + 1, stop
            elif stop == bar < end[index]:
                line.tag, line.tag_end = at, stop
                if not line.entries and _entry(text, at, stop)[3] == 3:
                    line.fault = _TOUCHES_BAR
            else:
                actions[count], cost, probability, parts = _entry(text, at, stop)
                if not parts:
                    line.fault = line.fault or _BAD_LABEL
                if not line.probability > 0 and (parts > line.parts or probability > 0):
                    line.logged, line.cost, line.probability, line.parts = count, cost, probability, parts
                count += 1
                line.entries += 1
            at = after
    return count


@kernel
def _entry(text: Bytes, at: int, end: int) -> tuple[float, float, float, int]:
    """The action, cost and probability, and how many of them there are: 0 if the entry is malformed."""
    first = find(text, at, end, COLON)
    action = number(text, at, first)
    if first == end:
        return action, np.nan, np.nan, 1
    second = find(text, first + 1, end, COLON)
    cost = number(text, first + 1, second)
    if second == end:
        return action, cost, np.nan, 0 if np.isnan(cost) else 2
    probability = number(text, second + 1, end)
    return action, cost, probability, 0 if np.isnan(cost) or np.isnan(probability) else 3
