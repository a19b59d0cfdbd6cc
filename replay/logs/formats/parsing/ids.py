"""Ids for candidates, which must name the same action in every event."""

# Numba compiles == to quicker code than `in`.
# ruff: noqa: SIM109

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.scalars import COLON, COMMA, SPACE, Offsets, byte_at, copy, write_integer
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.parsing.words import WORD, Bytes, Word, below, equal, kernel, leading, word_at

LONGEST_ID = 64
_DIGEST_DIGITS = 16
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_MIXER = Word(0x9E3779B97F4A7C15)
_TILDE, _HASH = b"~#"


def candidate_ids(tags: Spans, descriptions: Spans, offsets: Offsets) -> pl.Series:
    """Each candidate's tag, or else its description, which ends in a digest when it is long.

    The second of two like candidates in an event gets the ending #2, and so on.
    """
    tagged = tags.size > 0
    spans = tags.where(tagged, descriptions)
    out = np.empty(spans.size.sum() + 12 * len(spans) + WORD, np.uint8)
    ends = np.zeros(len(spans) + 1, np.int64)
    slots = 4 * np.diff(offsets).max(initial=0) + 1
    digests, copies = np.empty(slots, np.uint64), np.empty(slots, np.int64)
    _write_ids(spans.text, spans.start, spans.end, tagged, offsets, digests, copies, out, ends)
    return arrow.strings(out, ends)


@kernel
def _write_ids(
    text: Bytes,
    start: Offsets,
    end: Offsets,
    tagged: NDArray[np.bool_],
    offsets: Offsets,
    digests: NDArray[np.uint64],
    copies: Offsets,
    out: Bytes,
    ends: Offsets,
) -> None:
    for event in range(len(offsets) - 1):
        slots = 4 * (offsets[event + 1] - offsets[event])
        for slot in range(slots):
            copies[slot] = 0
        for span in range(offsets[event], offsets[event + 1]):
            at = _write_squeezed(text, start[span], end[span], tagged[span], out, ends[span])
            digest = _quick_digest(out, ends[span], at)
            if at - ends[span] > LONGEST_ID and not tagged[span]:
                at = _shorten(out, ends[span], at)
            slot = int(np.int64(((digest >> Word(32)) * Word(slots)) >> Word(32)))
            while copies[slot] and digests[slot] != digest:
                slot = slot + 1 if slot + 1 < slots else 0
            digests[slot] = digest
            copies[slot] += 1
            if copies[slot] > 1:
                out[at] = _HASH
                at = write_integer(copies[slot], out, at + 1)
            ends[span + 1] = at


@kernel
def _write_squeezed(text: Bytes, start: int, end: int, verbatim: bool, out: Bytes, at: int) -> int:
    """Copy a span, leaving out padding that changes no meaning."""
    while end > start and byte_at(text, end - 1) <= SPACE:
        end -= 1
    if not _may_be_padded(text, start, end):
        return copy(text, start, end, out, at)
    last = SPACE
    for place in range(start, end):
        byte = max(byte_at(text, place), SPACE)
        if byte != SPACE or verbatim or not (last == SPACE or last == COLON or last == COMMA):
            out[np.uint64(at)], at = byte, at + 1
        last = byte
    return at


@kernel
def _may_be_padded(text: Bytes, start: int, end: int) -> bool:
    found, last = Word(0), Word(SPACE)
    for at in range(start, end, WORD):
        word = word_at(text, at)
        before, last = word << Word(8) | last, word >> Word(56)
        after_mark = equal(before, SPACE) | equal(before, COLON) | equal(before, COMMA)
        found |= leading(below(word, SPACE) | (equal(word, SPACE) & after_mark), end - at)
    return bool(found)


@kernel
def _quick_digest(text: Bytes, start: int, end: int) -> Word:
    """Enough to tell an event's candidates apart."""
    digest = Word(end - start) * _MIXER
    for at in range(start, end, WORD):
        digest = (digest ^ leading(word_at(text, at), end - at)) * _MIXER
        digest = (digest ^ digest >> Word(32)) * _MIXER
    return digest


@kernel
def _shorten(out: Bytes, start: int, end: int) -> int:
    """Saved policies hold these ids, so the digest must stay as it is."""
    digest = _FNV_START
    for place in range(start, end):
        digest = (digest ^ Word(byte_at(out, place))) * _FNV_PRIME
    at = start + LONGEST_ID - _DIGEST_DIGITS - 1
    while out[at] & 0xC0 == 0x80:  # Inside a character.
        at -= 1
    out[at] = _TILDE
    for digit in range(_DIGEST_DIGITS):
        out[at + 1 + digit] = _HEX[(digest >> np.uint64(4 * digit)) & np.uint64(15)]
    return at + 1 + _DIGEST_DIGITS
