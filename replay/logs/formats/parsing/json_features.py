"""Features from JSON objects, by Vowpal Wabbit's rules: a value's namespace is the innermost key around it."""

# Numba compiles == to quicker code than `in`.
# ruff: noqa: SIM109

from functools import partial

import numpy as np
import polars as pl

from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.arrow import ParsedFeatures
from replay.logs.formats.parsing.json_tape import ARRAY, OBJECT, QUOTE, TRUE, UNDERSCORE, Tape, has_key, token_at
from replay.logs.formats.parsing.scalars import (
    Offsets,
    Records,
    byte_at,
    copy,
    number,
    skip_blanks,
    skip_word,
    write_integer,
)
from replay.logs.formats.parsing.vw_features import EQUALS, SLACK, keep, write_space
from replay.logs.formats.parsing.words import WORD, Bytes, kernel

_TEXT = np.frombuffer(b"_text".ljust(WORD), np.uint8)
_TEXT_SIZE = len("_text")


def features(tape: Tape, objects: Offsets) -> pl.Series:
    """A SPARSE cell for each object."""
    fill = partial(_fill, tape.text, tape.tokens, objects)
    return arrow.sparse(fill, len(objects), len(tape.text), tape.unescaped)


@kernel
def _fill(text: Bytes, tokens: Records, objects: Offsets, out: ParsedFeatures) -> bool:
    names, count = out.names, 0
    for cell in range(len(objects)):
        root = objects[cell]
        index, position = root + 1, 0
        while index < token_at(tokens, root).next:
            token = token_at(tokens, index)
            kind, hidden = byte_at(text, token.start), token.key and byte_at(text, token.key) == UNDERSCORE
            index = token.next if hidden else index + 1
            if kind == OBJECT or kind == ARRAY:
                position = 0 if token.key else position
                continue
            space, space_end = _namespace(tokens, token.parent, root)
            longest = space_end - space + token.key_end - token.key + token.end - token.start + SLACK
            if hidden:
                if kind == QUOTE and has_key(text, token, _TEXT, 0, _TEXT_SIZE):
                    count = _add_words(text, token, space, space_end, longest, out, count)
                    if count < 0:
                        return False
                continue
            if out.ends[count] + longest > len(names):
                return False
            value = 1.0 if kind == QUOTE or kind == TRUE else number(text, token.start, token.end)
            cursor = write_space(text, space, space_end, names, out.ends[count])
            cursor = copy(text, token.key, token.key_end, names, cursor)
            if kind == QUOTE:
                names[cursor] = EQUALS
                cursor = copy(text, token.start + 1, token.end - 1, names, cursor + (token.key > 0))
            elif not token.key and not np.isnan(value):
                cursor, position = write_integer(position, names, cursor), position + 1
            count = keep(out, count, cursor, value)
        out.cells[cell + 1] = count
    return True


@kernel
def _namespace(tokens: Records, index: int, root: int) -> tuple[int, int]:
    while index != root and not token_at(tokens, index).key:
        index = token_at(tokens, index).parent
    return (0, 0) if index == root else (token_at(tokens, index).key, token_at(tokens, index).key_end)


@kernel
def _add_words(
    text: Bytes, token: Records, space: int, space_end: int, longest: int, out: ParsedFeatures, count: int
) -> int:
    """A feature for each word of a `_text`. Gives the new count, or -1 for want of room."""
    at = skip_blanks(text, token.start + 1, token.end - 1)
    while at < token.end - 1:
        if out.ends[count] + longest > len(out.names):
            return -1
        end = skip_word(text, at, token.end - 1)
        cursor = write_space(text, space, space_end, out.names, out.ends[count])
        count = keep(out, count, copy(text, at, end, out.names, cursor), 1.0)
        at = skip_blanks(text, end, token.end - 1)
    return count
