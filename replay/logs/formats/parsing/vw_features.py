"""Features in Vowpal Wabbit's text syntax, which the Criteo and Yahoo files borrow: `|space:2 name:0.5 colour:red`."""

from functools import partial

import numpy as np
import polars as pl

from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.arrow import ParsedFeatures
from replay.logs.formats.parsing.scalars import (
    BAR,
    COLON,
    SPACE,
    ZERO,
    Offsets,
    byte_at,
    copy,
    is_digit,
    number,
    skip_blanks,
    skip_word,
    write_integer,
)
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.parsing.words import WORD, Bytes, below, equal, first_of, kernel, word_at

CARET, EQUALS = b"^="
SLACK = 24 + WORD  # Room for the marks and the number in a name.
_ALL = 1 << 62


def features(spans: Spans, magnitudes: int = _ALL) -> pl.Series:
    """A SPARSE cell for each span. After its first `magnitudes` features, numbers are category codes."""
    fill = partial(_fill, spans.text, spans.start, spans.end, magnitudes)
    return arrow.sparse(fill, len(spans), int(spans.size.sum()))


@kernel
def _fill(text: Bytes, start: Offsets, end: Offsets, magnitudes: int, out: ParsedFeatures) -> bool:
    names, count = out.names, 0
    for span in range(len(start)):
        stop = end[span]
        at = skip_blanks(text, start[span], stop)
        space, space_end, scale, nameless, seen = at, at, 1.0, 0, 0
        while at < stop:
            opens = byte_at(text, at) == BAR
            name = at + opens
            name_end = _skip_name(text, name, stop)
            value, value_start, at = _value(text, name_end, stop)
            if opens:
                space, space_end, scale, nameless = name, name_end, 1.0 if np.isnan(value) else value, 0
            else:
                category = np.isnan(value) or seen >= magnitudes
                value, cursor = 1.0 if category else value * scale, out.ends[count]
                if cursor + space_end - space + at - name + SLACK > len(names):
                    return False
                cursor = write_space(text, space, space_end, names, cursor)
                if name < name_end:
                    cursor = copy(text, _skip_zeros(text, name, name_end), name_end, names, cursor)
                else:
                    cursor, nameless = write_integer(nameless, names, cursor), nameless + 1
                if category:
                    names[cursor] = EQUALS
                    cursor = copy(text, value_start, at, names, cursor + 1)
                count, seen = keep(out, count, cursor, value), seen + 1
            at = skip_blanks(text, at, stop)
        out.cells[span + 1] = count
    return True


@kernel
def write_space(text: Bytes, start: int, end: int, names: Bytes, cursor: int) -> int:
    """Begin a feature's name with its namespace, if it has one."""
    cursor = copy(text, start, end, names, cursor)
    names[cursor] = CARET
    return cursor + (end > start)


@kernel
def keep(out: ParsedFeatures, count: int, name_end: int, value: float) -> int:
    """Finish the feature whose name was just written, unless it is zero, and give the new count."""
    out.ends[count + 1], out.values[count] = name_end, value
    return count + (abs(value) > 0)


@kernel
def _skip_name(text: Bytes, at: int, end: int) -> int:
    while at < end:
        word = word_at(text, at)
        found = below(word, SPACE + 1) | equal(word, COLON) | equal(word, BAR)
        if found:
            return min(at + first_of(found), end)
        at += WORD
    return end


@kernel
def _skip_zeros(text: Bytes, start: int, end: int) -> int:
    """A name of digits alone is an index, so 007 is 7."""
    at = start
    while at < end - 1 and byte_at(text, at) == ZERO:
        at += 1
    for place in range(at, end if at > start else at):
        if not is_digit(byte_at(text, place)):
            return start
    return at


@kernel
def _value(text: Bytes, at: int, end: int) -> tuple[float, int, int]:
    """The value after a name, NaN if it is text, and its span. Text may hold a bar, which ends a number."""
    if at == end or byte_at(text, at) != COLON:
        return 1.0, at, at
    stop = _skip_name(text, at + 1, end)
    value = number(text, at + 1, stop)
    if np.isnan(value) or (stop < end and byte_at(text, stop) == COLON):
        return np.nan, at + 1, skip_word(text, stop, end)
    return value, at + 1, stop
