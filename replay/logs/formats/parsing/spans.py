"""Many stretches of one block of text, cut up and converted all at once."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from replay.arrays import owners
from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.scalars import (
    NEWLINE,
    SPACE,
    Offsets,
    byte_at,
    copy,
    find,
    number,
    skip_blanks,
    skip_word,
)
from replay.logs.formats.parsing.words import WORD, Bytes, is_same, kernel, padded
from replay.logs.formats.streams import count

_RETURN = ord("\r")


@dataclass
class Spans:
    text: Bytes
    start: Offsets
    end: Offsets

    def __post_init__(self) -> None:
        # One layout, so that each loop is compiled once.
        self.start, self.end = np.ascontiguousarray(self.start, np.int64), np.ascontiguousarray(self.end, np.int64)

    @classmethod
    def lines(cls, data: bytes) -> Spans:
        text = padded(data)
        start, end = np.empty((2, count(data, b"\n")), np.int64)
        _find_lines(text, start, end)
        return cls(text, start, end)

    @classmethod
    def filled_lines(cls, data: bytes) -> tuple[Spans, Offsets]:
        """The lines that are not blank, without their indent, and their numbers from 0."""
        lines = cls.lines(data)
        indented = lines.text[lines.start] <= SPACE
        lines = cls(lines.text, np.where(indented, lines.where(indented).words(1)[0].start, lines.start), lines.end)
        numbers = np.flatnonzero(lines.size)
        return lines[numbers], numbers

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: np.ndarray) -> Spans:
        return Spans(self.text, self.start[which], self.end[which])

    @property
    def size(self) -> Offsets:
        return self.end - self.start

    def where(self, keep: NDArray[np.bool_] | np.bool_, other: Spans | None = None) -> Spans:
        """These spans where `keep` holds; elsewhere the other's, or empty ones."""
        start, end = (other.start, other.end) if other is not None else (self.end, self.end)
        return Spans(self.text, np.where(keep, self.start, start), np.where(keep, self.end, end))

    def starts_with(self, prefix: bytes) -> NDArray[np.bool_]:
        found = np.empty(len(self), np.bool_)
        _each_starts_with(self.text, self.start, self.end, padded(prefix), found)
        return found

    def equals(self, word: bytes) -> NDArray[np.bool_]:
        return self.starts_with(word) & (self.size == len(word))

    def words(self, count: int) -> list[Spans]:
        """The first `count` words, and then the rest."""
        pieces, rest = [], self
        for _ in range(count):
            start, end = np.empty_like(self.start), np.empty_like(self.start)
            _first_words(self.text, rest.start, rest.end, start, end)
            pieces.append(Spans(self.text, start, end))
            rest = Spans(self.text, end, self.end)
        return [*pieces, rest]

    def cut(self, byte: int) -> tuple[Spans, Spans]:
        """What stands before the first such byte, and after it."""
        at = np.empty_like(self.start)
        _find_each(self.text, self.start, self.end, byte, at)
        return Spans(self.text, self.start, at), Spans(self.text, np.minimum(at + 1, self.end), self.end)

    def sections(self, byte: int) -> tuple[Spans, Offsets]:
        """What follows each such byte, up to the next, and the offsets that group these by span."""
        marks = np.append(np.flatnonzero(self.text == byte), len(self.text))
        first, last = np.searchsorted(marks, self.start), np.searchsorted(marks, self.end)
        offsets = arrow.offsets_of(last - first)
        owner = owners(last - first)
        mark = np.arange(offsets[-1]) + (first - offsets[:-1])[owner]
        return Spans(self.text, marks[mark] + 1, np.minimum(marks[mark + 1], self.end[owner])), offsets

    def numbers(self) -> NDArray[np.float64]:
        """NaN where a span is no number."""
        values = np.empty(len(self))
        _number_each(self.text, self.start, self.end, values)
        return values

    def strings(self) -> pl.Series:
        offsets = arrow.offsets_of(self.size)
        out = np.empty(offsets[-1] + WORD, np.uint8)
        _copy_each(self.text, self.start, self.end, out)
        return arrow.strings(out, offsets)


@kernel
def _find_lines(text: Bytes, start: Offsets, end: Offsets) -> None:
    at = 0
    for line in range(len(start)):
        stop = find(text, at, len(text), NEWLINE)
        start[line], end[line] = at, stop - (stop > at and byte_at(text, stop - 1) == _RETURN)
        at = stop + 1


@kernel
def _each_starts_with(text: Bytes, start: Offsets, end: Offsets, prefix: Bytes, found: NDArray[np.bool_]) -> None:
    for span in range(len(start)):
        found[span] = end[span] - start[span] >= len(prefix) and is_same(text, start[span], prefix, 0, len(prefix), 0)


@kernel
def _first_words(text: Bytes, start: Offsets, end: Offsets, word_start: Offsets, word_end: Offsets) -> None:
    for span in range(len(start)):
        word_start[span] = skip_blanks(text, start[span], end[span])
        word_end[span] = skip_word(text, word_start[span], end[span])


@kernel
def _find_each(text: Bytes, start: Offsets, end: Offsets, byte: int, at: Offsets) -> None:
    for span in range(len(start)):
        at[span] = find(text, start[span], end[span], byte)


@kernel
def _number_each(text: Bytes, start: Offsets, end: Offsets, values: NDArray[np.float64]) -> None:
    for span in range(len(start)):
        values[span] = number(text, start[span], end[span])


@kernel
def _copy_each(text: Bytes, start: Offsets, end: Offsets, out: Bytes) -> None:
    at = 0
    for span in range(len(start)):
        at = copy(text, start[span], end[span], out, at)
