"""Ids for candidates, which must name the same action in every event."""

# Numba compiles == to quicker code than `in`.
# ruff: noqa: SIM109

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.scalars import COLON, COMMA, SPACE, Bytes, Offsets, byte_at, kernel, write_integer
from replay.logs.formats.parsing.spans import Spans

LONGEST_ID = 64
_DIGEST_DIGITS = 16
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_TILDE, _HASH = b"~#"


def candidate_ids(tags: Spans, descriptions: Spans, offsets: Offsets) -> pl.Series:
    """Each candidate's tag, or else its description, which ends in a digest when it is long.

    The second of two like candidates in an event gets the ending #2, and so on.
    """
    tagged = tags.size > 0
    spans = tags.where(tagged, descriptions)
    out = np.empty(spans.size.sum() + 12 * len(spans), np.uint8)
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
            at, digest = _write_squeezed(text, start[span], end[span], tagged[span], out, ends[span])
            if at - ends[span] > LONGEST_ID and not tagged[span]:
                at = _shorten(out, ends[span], digest)
            slot = np.int64(digest >> np.uint64(8)) % slots
            while copies[slot] and digests[slot] != digest:
                slot = (slot + 1) % slots
            digests[slot] = digest
            copies[slot] += 1
            if copies[slot] > 1:
                out[at] = _HASH
                at = write_integer(copies[slot], out, at + 1)
            ends[span + 1] = at


@kernel
def _write_squeezed(text: Bytes, start: int, end: int, verbatim: bool, out: Bytes, at: int) -> tuple[int, np.uint64]:
    """Copy and hash a span, leaving out padding that changes no meaning."""
    while end > start and byte_at(text, end - 1) <= SPACE:
        end -= 1
    digest, last = _FNV_START, SPACE
    for place in range(start, end):
        byte = max(byte_at(text, place), SPACE)
        if byte != SPACE or verbatim or not (last == SPACE or last == COLON or last == COMMA):
            out[np.uint64(at)], at = byte, at + 1
            digest = (digest ^ np.uint64(byte)) * _FNV_PRIME
        last = byte
    return at, digest


@kernel
def _shorten(out: Bytes, start: int, digest: np.uint64) -> int:
    at = start + LONGEST_ID - _DIGEST_DIGITS - 1
    while out[at] & 0xC0 == 0x80:  # Inside a character.
        at -= 1
    out[at] = _TILDE
    for digit in range(_DIGEST_DIGITS):
        out[at + 1 + digit] = _HEX[(digest >> np.uint64(4 * digit)) & np.uint64(15)]
    return at + 1 + _DIGEST_DIGITS
