"""Lines of JSON as a tape: a token for each value, in the order of the text, that knows where its contents end."""

# Numba compiles == to quicker code than `in`.
# ruff: noqa: SIM109

from contextlib import suppress
from functools import cache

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
    NINE,
    PLUS,
    Offsets,
    Records,
    byte_at,
    is_blank,
    is_digit,
)
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.parsing.words import WORD, Bytes, above, below, equal, first_of, is_same, kernel, word_at
from replay.logs.formats.streams import MAX_DEPTH

QUOTE, BACKSLASH, OBJECT, ARRAY, UNDERSCORE, TRUE, NULL = b'"\\{[_tn'
_SLASH = ord("/")
ABSENT, BROKEN, TOO_DEEP = 0, -1, -2
_SLOTS = 256
_USUAL_TOKEN_BYTES = 5  # Or more.
_TO_CLOSE = 2  # From { to }, and from [ to ].
_TOKEN = np.dtype([(name, "i4") for name in ("start", "end", "key", "key_end", "parent", "next")])
_WORDS = np.frombuffer(b"true null false", np.uint8).reshape(3, 5)


class Tape:
    """`roots` holds each line's token, or BROKEN or TOO_DEEP. Token 0 stands for any value that is ABSENT."""

    def __init__(self, data: bytes, lines: Spans) -> None:
        self.text = lines.text
        self.has_escapes = b"\\" in data
        self.roots = np.empty(len(lines), np.int64)
        # Room for a token at every byte would be mapped and cleared afresh for each block, and is seldom needed.
        for room in len(self.text) // _USUAL_TOKEN_BYTES, len(self.text):
            self.tokens: Records = np.empty(room + 3, _TOKEN)
            self.tokens[ABSENT] = (len(self.text) - 1, len(self.text) - 1, 0, 0, 0, 1)
            if _read_lines(self.text, lines.start, lines.end, self.tokens, self.roots):
                break

    def members(self, objects: Offsets, *keys: str) -> NDArray[np.int64]:
        """For each key, its value in each object. Keys that begin with an underscore match in any case."""
        wanted, table, others = _looked_up(keys)
        found = np.zeros((len(keys), len(objects)), np.int64)
        _find_members(self.text, self.tokens, objects, wanted.text, wanted.start, wanted.end, table, others, found)
        return found

    def items(self, arrays: Offsets) -> tuple[Offsets, Offsets]:
        """All the arrays' items, and the offsets that group them."""
        items, offsets = np.empty(len(self.tokens), np.int64), np.zeros(len(arrays) + 1, np.int64)
        _list_items(self.text, self.tokens, arrays, items, offsets)
        return items[: offsets[-1]].copy(), offsets

    def kinds(self, tokens: Offsets) -> Bytes:
        """Each value's first byte, which tells its type."""
        kinds = np.empty(tokens.shape, np.uint8)
        _find_kinds(self.text, self.tokens, tokens.ravel(), kinds.ravel())
        return kinds

    def spans(self, tokens: Offsets) -> Spans:
        """The values as written, but strings without their quotes, and null as nothing."""
        start, end = np.empty((2, len(tokens)), np.int64)
        _find_spans(self.text, self.tokens, tokens.ravel(), start, end)
        return Spans(self.text, start, end)

    def unescaped(self, strings: pl.Series) -> pl.Series:
        """Undo JSON's escapes in the few strings that have them."""
        if self.has_escapes:
            escaped = strings.str.contains("\\", literal=True) & ~strings.str.starts_with("{")
            with suppress(pl.exceptions.ComputeError):  # Half a surrogate pair, say, stays as written.
                decoded = ('"' + strings.filter(escaped) + '"').str.json_decode(pl.String)
                return strings.scatter(escaped.arg_true(), decoded)
        return strings


@cache
def _looked_up(keys: tuple[str, ...]) -> tuple[Spans, Offsets, Offsets]:
    """The keys, a hash table of their places, and for each the place of another in its slot, or -1."""
    wanted = Spans.lines("".join(f"{key}\n" for key in keys).encode())
    table, others = np.full(_SLOTS, -1), np.empty(len(keys), np.int64)
    for key, (start, end) in enumerate(zip(wanted.start, wanted.end, strict=True)):
        slot = _slot(wanted.text, start, end)
        others[key], table[slot] = table[slot], key
    return wanted, table, others


@kernel
def token_at(tokens: Records, index: int) -> Records:
    """`tokens[index]`, without the test for a negative index."""
    return tokens[np.uint64(index)]


@kernel
def _slot(text: Bytes, start: int, end: int) -> int:
    return (37 * (end - start) + (byte_at(text, (start + end) >> 1) | LOWER_CASE)) & (_SLOTS - 1)


@kernel
def _read_lines(text: Bytes, starts: Offsets, ends: Offsets, tokens: Records, roots: Offsets) -> bool:
    """Whether the tokens had room."""
    count = 1
    for line in range(len(starts)):
        if count + ends[line] - starts[line] + 1 >= len(tokens):
            return False
        outcome = _read_line(text, starts[line], tokens, count)
        roots[line] = count if outcome > 0 else outcome
        count = max(count, outcome)
    return True


@kernel
def _read_line(text: Bytes, at: int, tokens: Records, count: int) -> int:
    """Add a line's tokens, and give their new count, or what went wrong."""
    parent, inside, depth = ABSENT, NEWLINE, 0
    while True:
        token = token_at(tokens, count)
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
            closed = token_at(tokens, parent)
            closed.end, closed.next = at + 1, count
            parent, depth, at = closed.parent, depth - 1, _skip_blanks(text, at + 1)
            inside = byte_at(text, token_at(tokens, parent).start)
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
        word = word_at(text, at + 1)
        found = equal(word, QUOTE) | equal(word, BACKSLASH) | equal(word, NEWLINE)
        if not found:
            at += WORD
            continue
        at += 1 + first_of(found)
        byte = byte_at(text, at)
        if byte == QUOTE:
            return at + 1
        if byte == NEWLINE:
            return BROKEN
        if byte_at(text, at + 1) != NEWLINE:
            at += 1


@kernel
def _skip_literal(text: Bytes, at: int) -> int:
    """Past true, false, null, or what looks like a number: its digits are checked when it is used."""
    byte = byte_at(text, at)
    if is_digit(byte) or byte == MINUS:
        return _skip_number(text, at)
    word = 0 if byte == TRUE else 1 if byte == NULL else 2
    for offset in range(4 + (word == 2)):
        if byte_at(text, at + offset) != _WORDS[word, offset]:
            return BROKEN
    return at + 4 + (word == 2)


@kernel
def _skip_number(text: Bytes, at: int) -> int:
    while True:
        word = word_at(text, at)
        # From + to 9 there are the signs, the point, the digits and these two.
        found = below(word, PLUS) | above(word, NINE) | equal(word, COMMA) | equal(word, _SLASH)
        if found:
            at += first_of(found)
            if byte_at(text, at) | LOWER_CASE != LETTER_E:
                return at
            at += 1
        else:
            at += WORD


@kernel
def has_key(text: Bytes, token: Records, keys: Bytes, start: int, end: int) -> bool:
    if token.key_end - token.key != end - start:
        return False
    fold = LOWER_CASE if keys[start] == UNDERSCORE else 0
    return is_same(text, token.key, keys, start, end - start, fold)


@kernel
def _find_members(
    text: Bytes,
    tokens: Records,
    objects: Offsets,
    keys: Bytes,
    start: Offsets,
    end: Offsets,
    table: Offsets,
    others: Offsets,
    found: Offsets,
) -> None:
    for index in range(len(objects)):
        member = objects[index] + 1
        while member < token_at(tokens, objects[index]).next:
            token = token_at(tokens, member)
            key = table[_slot(text, token.key, token.key_end)]
            while key >= 0:
                if has_key(text, token, keys, start[key], end[key]):
                    found[key, index] = member
                key = others[key]
            member = token.next


@kernel
def _find_kinds(text: Bytes, tokens: Records, values: Offsets, kinds: Bytes) -> None:
    for index in range(len(values)):
        kinds[index] = byte_at(text, token_at(tokens, values[index]).start)


@kernel
def _find_spans(text: Bytes, tokens: Records, values: Offsets, start: Offsets, end: Offsets) -> None:
    for index in range(len(values)):
        token = token_at(tokens, values[index])
        kind = byte_at(text, token.start)
        end[index] = token.end - (kind == QUOTE)
        start[index] = token.end if kind == NULL else token.start + (kind == QUOTE)


@kernel
def _list_items(text: Bytes, tokens: Records, arrays: Offsets, items: Offsets, offsets: Offsets) -> None:
    count = 0
    for index in range(len(arrays)):
        array, item = token_at(tokens, arrays[index]), arrays[index] + 1
        while item < array.next and byte_at(text, array.start) == ARRAY:
            items[count], item, count = item, token_at(tokens, item).next, count + 1
        offsets[index + 1] = count
