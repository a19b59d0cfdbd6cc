"""The smallest steps, which all the other loops share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay.logs.formats.parsing.words import (
    ONES,
    WORD,
    Bytes,
    Word,
    above,
    below,
    decimal,
    equal,
    first_of,
    kernel,
    leading,
    put_word,
    word_at,
)

Offsets = NDArray[np.int64]
Records = Any  # A NumPy structured array, whose fields Numba reads as attributes.

SPACE, TAB, NEWLINE, BAR, COLON, COMMA = b" \t\n|:,"
ZERO, NINE, PLUS, MINUS, POINT, LETTER_E = b"09+-.e"
LOWER_CASE = 0x20
_POWERS = np.array([float(f"1e{power}") for power in range(309)])


@kernel
def byte_at(text: Bytes, at: int) -> int:
    """`text[at]`, without the test for a negative index."""
    return text[np.uint64(at)]


@kernel
def is_blank(byte: int) -> bool:
    return byte <= SPACE and byte != NEWLINE


@kernel
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= NINE


@kernel
def skip_blanks(text: Bytes, at: int, end: int) -> int:
    while at < end and is_blank(byte_at(text, at)):
        at += 1
    return at


@kernel
def skip_word(text: Bytes, at: int, end: int) -> int:
    while at < end:
        found = below(word_at(text, at), SPACE + 1)
        if found:
            return min(at + first_of(found), end)
        at += WORD
    return end


@kernel
def find(text: Bytes, at: int, end: int, byte: int) -> int:
    """Where the byte first stands, or `end`."""
    while at < end:
        found = equal(word_at(text, at), byte)
        if found:
            return min(at + first_of(found), end)
        at += WORD
    return end


@kernel
def number(text: Bytes, at: int, end: int) -> float:
    """The decimal number that fills the span, or NaN. Up to 15 digits are rounded exactly."""
    sign = -1.0 if byte_at(text, at) == MINUS else 1.0
    at += byte_at(text, at) == MINUS or byte_at(text, at) == PLUS
    if 0 < end - at <= WORD:
        short = _short_number(word_at(text, at), end - at)
        if short >= 0:
            return sign * short
    whole, digits, power, fraction = 0, 0, 0, False
    while at < end:
        byte = byte_at(text, at)
        if is_digit(byte):
            digits += 1
            if whole < 10**17:
                whole, power = whole * 10 + (byte - ZERO), power - fraction
            else:
                power += not fraction
        elif byte == POINT and not fraction:
            fraction = True
        else:
            break
        at += 1
    if digits and at + 1 < end and byte_at(text, at) | LOWER_CASE == LETTER_E:
        negative = byte_at(text, at + 1) == MINUS
        at += 1 + ((negative or byte_at(text, at + 1) == PLUS) and at + 2 < end)
        exponent = 0
        while at < end and is_digit(byte_at(text, at)):
            exponent, at = min(exponent * 10 + (byte_at(text, at) - ZERO), 9999), at + 1
        power += -exponent if negative else exponent
    if not digits or at < end:
        return np.nan
    scale = _POWERS[abs(power)] if abs(power) < len(_POWERS) else np.inf
    return sign * (whole / scale if power < 0 else whole * scale)


@kernel
def _short_number(word: Word, size: int) -> float:
    """The word's first bytes as digits with perhaps a point among them, or -1. Most numbers need no loop."""
    points = leading(equal(word, POINT), size)
    point = first_of(points) if points else size
    digits = size - (point < size)
    after = word >> Word(8)
    values = leading((after ^ leading(after ^ word, point)) ^ (ONES * Word(ZERO)), digits)
    if not digits or above(values, 9):
        return -1.0
    return decimal(values << Word(8 * (WORD - digits))) / _POWERS[Word(digits - point)]


@kernel
def copy(text: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    """Append a span to `out`, and say where that now ends. Up to a word after that is overwritten."""
    put_word(word_at(text, start), out, at)
    if end - start > WORD:
        for offset in range(WORD, end - start, WORD):
            put_word(word_at(text, start + offset), out, at + offset)
    return at + end - start


@kernel
def write_integer(value: int, out: Bytes, at: int) -> int:
    end, rest = at + 1, value // 10
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, at - 1, -1):
        out[place], value = ZERO + value % 10, value // 10
    return end
