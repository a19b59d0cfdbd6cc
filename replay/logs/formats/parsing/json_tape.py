"""Lines of JSON as a tape: a token for each value, in the order of the text, that knows where its contents end."""

# Numba compiles == to quicker code than `in`.
# ruff: noqa: SIM109

from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.logs.formats.parsing.scalars import (
    COLON,
    COMMA,
    LETTER_E,
    LOWER_CASE,
    MINUS,
    NEWLINE,
    PLUS,
    POINT,
    Bytes,
    Offsets,
    Records,
    byte_at,
    is_blank,
    is_digit,
    kernel,
)
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.streams import MAX_DEPTH

QUOTE, BACKSLASH, OBJECT, ARRAY, UNDERSCORE, TRUE, NULL = b'"\\{[_tn'
ABSENT, BROKEN, TOO_DEEP = 0, -1, -2
_TO_CLOSE = 2  # From { to }, and from [ to ].
_TOKEN = np.dtype([(name, "i4") for name in ("start", "end", "key", "key_end", "parent", "next")])
_WORDS = np.frombuffer(b"true null false", np.uint8).reshape(3, 5)


class Tape:
    """`roots` holds each line's token, or BROKEN or TOO_DEEP. Token 0 stands for any value that is ABSENT."""

    def __init__(self, data: bytes, lines: Spans) -> None:
        self.text = lines.text
        self.has_escapes = b"\\" in data
        self.tokens: Records = np.empty(len(self.text) + 2, _TOKEN)
        self.tokens[ABSENT] = (len(self.text) - 1, len(self.text) - 1, 0, 0, 0, 1)
        self.roots = np.empty(len(lines), np.int64)
        _read_lines(self.text, lines.start, self.tokens, self.roots)

    def members(self, objects: Offsets, *keys: str) -> NDArray[np.int64]:
        """For each key, its value in each object. Keys that begin with an underscore match in any case."""
        wanted = Spans.lines("".join(f"{key}\n" for key in keys).encode())
        found = np.zeros((len(keys), len(objects)), np.int64)
        _find_members(self.text, self.tokens, objects, wanted.text, wanted.start, wanted.end, found)
        return found

    def items(self, arrays: Offsets) -> tuple[Offsets, Offsets]:
        """All the arrays' items, and the offsets that group them."""
        items, offsets = np.empty(len(self.tokens), np.int64), np.zeros(len(arrays) + 1, np.int64)
        _list_items(self.text, self.tokens, arrays, items, offsets)
        return items[: offsets[-1]].copy(), offsets

    def kinds(self, tokens: Offsets) -> Bytes:
        """Each value's first byte, which tells its type."""
        return self.text[self.tokens["start"][tokens]]

    def spans(self, tokens: Offsets) -> Spans:
        """The values as written, but strings without their quotes, and null as nothing."""
        kinds = self.kinds(tokens)
        quoted = kinds == QUOTE
        spans = Spans(self.text, self.tokens["start"][tokens] + quoted, self.tokens["end"][tokens] - quoted)
        return spans.where(kinds != NULL)

    def unescaped(self, strings: pl.Series) -> pl.Series:
        """Undo JSON's escapes in the few strings that have them."""
        if self.has_escapes:
            escaped = strings.str.contains("\\", literal=True) & ~strings.str.starts_with("{")
            with suppress(pl.exceptions.ComputeError):  # Half a surrogate pair, say, stays as written.
                decoded = ('"' + strings.filter(escaped) + '"').str.json_decode(pl.String)
                return strings.scatter(escaped.arg_true(), decoded)
        return strings


@kernel
def _read_lines(text: Bytes, starts: Offsets, tokens: Records, roots: Offsets) -> None:
    count = 1
    for line in range(len(starts)):
        outcome = _read_line(text, starts[line], tokens, count)
        roots[line] = count if outcome > 0 else outcome
        count = max(count, outcome)


@kernel
def _read_line(text: Bytes, at: int, tokens: Records, count: int) -> int:
    """Add a line's tokens, and give their new count, or what went wrong."""
    parent, inside, depth = ABSENT, NEWLINE, 0
    while True:
        token = tokens[count]
        token.key = token.key_end = 0
        at = _skip_blanks(text, at)
        if inside == OBJECT:
            end = _skip_string(text, at) if byte_at(text, at) == QUOTE else BROKEN
            if end == BROKEN or byte_at(text, _skip_blanks(text, end)) != COLON:
                return BROKEN
            token.key, token.key_end = at + 1, end - 1
            at = _skip_blanks(text, _skip_blanks(text, end) + 1)
        byte = byte_at(text, at)
        count += 1
        token.start, token.parent, token.next = at, parent, count
        if byte == OBJECT or byte == ARRAY:
            parent, inside, depth = count - 1, byte, depth + 1
            if depth > MAX_DEPTH:
                return TOO_DEEP
            at = _skip_blanks(text, at + 1)
            if byte_at(text, at) != inside + _TO_CLOSE:
                continue
        else:
            token.end = at = _skip_string(text, at) if byte == QUOTE else _skip_literal(text, at)
            if at == BROKEN:
                return BROKEN
            at = _skip_blanks(text, at)
        while depth and byte_at(text, at) == inside + _TO_CLOSE:
            closed = tokens[parent]
            closed.end, closed.next = at + 1, count
            parent, depth, at = closed.parent, depth - 1, _skip_blanks(text, at + 1)
            inside = byte_at(text, tokens[parent].start)
        if not depth:
            return count if byte_at(text, at) == NEWLINE else BROKEN
        if byte_at(text, at) != COMMA:
            return BROKEN
        at += 1


@kernel
def _skip_blanks(text: Bytes, at: int) -> int:
    while is_blank(byte_at(text, at)):
        at += 1
    return at


@kernel
def _skip_string(text: Bytes, at: int) -> int:
    while True:
        at += 1
        byte = byte_at(text, at)
        if byte == QUOTE:
            return at + 1
        if byte == NEWLINE:
            return BROKEN
        if byte == BACKSLASH and byte_at(text, at + 1) != NEWLINE:
            at += 1


@kernel
def _skip_literal(text: Bytes, at: int) -> int:
    """Past true, false, null, or what looks like a number: its digits are checked when it is used."""
    byte = byte_at(text, at)
    if is_digit(byte) or byte == MINUS:
        while is_digit(byte) or byte == POINT or byte == MINUS or byte == PLUS or byte | LOWER_CASE == LETTER_E:
            at += 1
            byte = byte_at(text, at)
        return at
    word = 0 if byte == TRUE else 1 if byte == NULL else 2
    for offset in range(4 + (word == 2)):
        if byte_at(text, at + offset) != _WORDS[word, offset]:
            return BROKEN
    return at + 4 + (word == 2)


@kernel
def has_key(text: Bytes, token: Records, keys: Bytes, start: int, end: int) -> bool:
    if token.key_end - token.key != end - start:
        return False
    fold = LOWER_CASE if keys[start] == UNDERSCORE else 0
    offset = 0
    while offset < end - start and byte_at(text, token.key + offset) | fold == byte_at(keys, start + offset) | fold:
        offset += 1
    return offset == end - start


@kernel
def _find_members(
    text: Bytes, tokens: Records, objects: Offsets, keys: Bytes, start: Offsets, end: Offsets, found: Offsets
) -> None:
    for index in range(len(objects)):
        member = objects[index] + 1
        while member < tokens[objects[index]].next:
            for key in range(len(start)):
                if has_key(text, tokens[member], keys, start[key], end[key]):
                    found[key, index] = member
            member = tokens[member].next


@kernel
def _list_items(text: Bytes, tokens: Records, arrays: Offsets, items: Offsets, offsets: Offsets) -> None:
    count = 0
    for index in range(len(arrays)):
        array, item = tokens[arrays[index]], arrays[index] + 1
        while item < array.next and byte_at(text, array.start) == ARRAY:
            items[count], item, count = item, tokens[item].next, count + 1
        offsets[index + 1] = count
