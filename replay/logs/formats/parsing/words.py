"""Eight bytes at a time, as one integer whose lowest byte comes first.

Names and numbers are short and of any length, so a loop over their bytes spends its time on a mispredicted exit.
A test of a word sets the top bit of each byte that passes it. It may also set that of later bytes, but of no earlier.
"""

import numpy as np
from numpy.typing import NDArray

from replay.compiling import compiled

Bytes = NDArray[np.uint8]
Word = np.uint64

# Callers allocate, so the loops need no reference counting, which would cost more than their work.
kernel = compiled(nogil=True, _nrt=False, forceinline=True, error_model="numpy")

WORD = 8  # Each buffer has so many spare bytes at its end, since a word may reach past what is wanted of it.
ONES, _TOPS = Word(0x0101010101010101), Word(0x8080808080808080)
_PLACES = Word(0x0001020304050607)
_FIRST = np.array([(1 << 8 * count) - 1 for count in range(WORD + 1)], Word)


def padded(data: bytes) -> Bytes:
    return np.frombuffer(data + bytes(WORD), np.uint8)[: len(data)]


@kernel
def word_at(text: Bytes, at: int) -> Word:
    """The compiler makes one load of this."""
    word = Word(0)
    for offset in range(WORD):
        word |= Word(text[Word(at) + Word(offset)]) << Word(8 * offset)
    return word


@kernel
def put_word(word: Word, out: Bytes, at: int) -> None:
    for offset in range(WORD):
        out[Word(at) + Word(offset)] = word >> Word(8 * offset)


@kernel
def leading(word: Word, count: int) -> Word:
    """With only its first so many bytes."""
    return word & _FIRST[Word(min(count, WORD))]


@kernel
def below(word: Word, byte: int) -> Word:
    return (word - ONES * Word(byte)) & ~word & _TOPS


@kernel
def above(word: Word, byte: int) -> Word:
    return ((word + ONES * Word(127 - byte)) | word) & _TOPS


@kernel
def equal(word: Word, byte: int) -> Word:
    return below(word ^ (ONES * Word(byte)), 1)


@kernel
def first_of(passed: Word) -> int:
    """The place of the first byte that passed a test. There must be one."""
    lowest = passed & (Word(0) - passed)
    return int(np.int64(((lowest >> Word(7)) * _PLACES) >> Word(56)))


@kernel
def decimal(digits: Word) -> int:
    """The number that has a digit in each byte. Neighbours are joined into twos, then fours, then all eight."""
    twos = (digits * Word(10) + (digits >> Word(8))) & Word(0x00FF00FF00FF00FF)
    fours = (twos * Word(100) + (twos >> Word(16))) & Word(0x0000FFFF0000FFFF)
    return int(np.int64((fours * Word(10_000) + (fours >> Word(32))) & Word(0xFFFFFFFF)))


@kernel
def is_same(one: Bytes, at: int, other: Bytes, other_at: int, size: int, ignored: int) -> bool:
    """Whether so many bytes are equal in all but the `ignored` bits."""
    differences, offset = Word(0), 0
    while offset < size:
        differences |= leading(word_at(one, at + offset) ^ word_at(other, other_at + offset), size - offset)
        offset += WORD
    return not differences & ~(ONES * Word(ignored))
