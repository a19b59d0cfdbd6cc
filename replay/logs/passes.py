"""One pass over a log's parts: here, in order, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple, Protocol

import numpy as np

from replay.logs.batch import Batch
from replay.logs.formats.source import Source
from replay.logs.formats.streams import runs
from replay.logs.keys import Fold
from replay.logs.reader import Reader
from replay.logs.tally import Tally

Window = tuple[int, int | None]  # Positions from, and up to.
HEAP_BYTES = 30 << 20
FEW_BYTES = 1 << 20
type Step[T] = tuple[list[T], Tally]  # Some of a job's results, and what was read to get them.


class Tracker(Protocol):
    def __call__[T](self, items: Iterator[T], size: Callable[[T], int], label: str, total: int | None) -> Iterator[T]:
        """The same items, shown as they go by."""


class DaskClient(Protocol):
    def scheduler_info(self) -> object: ...


Scheduler = str | DaskClient


class Both[T, U](NamedTuple):
    """Two sums, taken in one pass."""

    first: T
    second: U

    def __add__(self, other: Both[T, U]) -> Both[T, U]:  # type: ignore[override]
        return Both(*map(add, self, other, strict=True))


@dataclass(frozen=True)
class Task[T]:
    """What to do with each part. It is the same code on a worker and here."""

    reader: Reader
    function: Callable[[Batch], T]
    window: Window
    fold: bool
    share: Fold | None = None
    skipped: int = 0  # Taken off each position.

    def read(self, part: Source, start: int, tally: Tally) -> Iterator[Batch]:
        """The part's rows within the window. A page is where its top slot is."""
        first, stop = self.window
        for batch in self.reader.batches(part, tally, start):
            if stop is not None and batch.position[0] >= stop:
                break
            if batch.position[0] < first or (stop is not None and batch.position[-1] >= stop):
                batch = batch.take((batch.page >= first) & (batch.page < (stop or float("inf"))))
            batch = batch.with_columns(position=batch.position - self.skipped) if self.skipped else batch
            if self.share and len(batch):
                batch = batch.take(self.share.rows(batch))
            if len(batch):
                yield batch

    def steps(self, batches: Iterator[Batch], tally: Tally) -> Iterator[Step[T]]:
        """`tally` is complete once the batches have been read."""
        # Once it has freed a block this large, glibc keeps each batch's memory for the next, which saves a third.
        np.empty(HEAP_BYTES, np.uint8)
        for batch in _gathered(batches):
            for piece in batch.pieces() if self.reader.needs.choices else [batch]:
                yield [self.function(piece)], Tally(rows=len(piece))
        yield [], replace(tally, rows=0)

    def whole(self, part: Source, start: int) -> Step[T]:
        tally = Tally()
        return merged(self.steps(self.read(part, start, tally), tally), self.fold)

    def overlaps(self, start: int, size: int) -> bool:
        first, stop = self.window
        return start + size >= first and (stop is None or start < stop)


def _gathered(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Small batches joined, so that a job's fixed costs are not paid once for each small file."""
    for run in runs(batches, lambda batch: batch.frame.schema, lambda batch: batch.frame.estimated_size(), FEW_BYTES):
        yield Batch.concat(run) if len(run) > 1 else run[0]


def merged[T](steps: Iterable[Step[T]], fold: bool) -> Step[T]:
    results: list[T] = []
    total = Tally()
    for new, tally in steps:
        results += new
        results = [reduce(add, results)] if fold and results else results
        total += tally
    return results, total


def run_here[T](task: Task[T], parts: Sequence[Source], sizes: list[int]) -> Iterator[Step[T]]:
    """`sizes` holds the rows in each part. A pass fills it in, so that later ones can leap to their window."""
    tally = Tally()

    def batches() -> Iterator[Batch]:
        start = 0
        for index, part in enumerate(parts):
            known, before = index < len(sizes), tally.placed
            if task.window[1] is not None and start >= task.window[1]:
                return
            if not known or task.overlaps(start, sizes[index]):
                yield from task.read(part, start, tally)
            size = sizes[index] if known else tally.placed - before
            if len(sizes) == index and task.window[1] is None:
                sizes.append(size)
            start += size

    return task.steps(batches(), tally)
