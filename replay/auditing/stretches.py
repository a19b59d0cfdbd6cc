"""The log cut, in its own order, into equal stretches."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Ints


@dataclass(frozen=True)
class Stretches:
    start: int
    stop: int

    @property
    def count(self) -> int:
        """Sixteen, or a lower power of two where that would leave under a hundred rows in each."""
        return next(count for count in (16, 8, 4, 2, 1) if count == 1 or 100 * count <= self.stop - self.start)

    def of(self, positions: Ints) -> Ints:
        return (positions.astype(np.intp) - self.start) * self.count // (self.stop - self.start)

    @property
    def spans(self) -> list[range]:
        """The halves, the quarters and so on, so that a fault of any length nearly fills one of them."""
        sizes = [size for size in (8, 4, 2, 1) if size < self.count]
        return [range(first, first + size) for size in sizes for first in range(0, self.count, size)]

    def rows(self, span: range) -> tuple[int, int]:
        """Its first and last row, counting the log's valid rows from 1."""
        before, last = (self.start - (self.start - self.stop) * edge // self.count for edge in (span.start, span.stop))
        return before + 1, last

    def name(self, span: range) -> str:
        return "rows {:,} to {:,}".format(*self.rows(span))
