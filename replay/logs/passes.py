"""One pass over a log's parts: here, in order, or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from replay.logs.batch import Batch
from replay.logs.formats.source import Source
from replay.logs.reader import Reader, Tally

Window = tuple[int, int | None]  # Positions from, and up to.
HEAP_BYTES = 30 << 20
Step = tuple[list[Any], Tally]  # Some of a job's results, and what was read to get them.


@dataclass(frozen=True)
class Task:
    """What to do with each part. It is the same code on a worker and here."""

    reader: Reader
    function: Callable[[Batch], Any]
    window: Window
    fold: bool

    def steps(self, part: Source, start: int) -> Iterator[Step]:
        # Once it has freed a block this large, glibc keeps each batch's memory for the next, which saves a third.
        np.empty(HEAP_BYTES, np.uint8)
        tally = Tally()
        first, stop = self.window
        for batch in self.reader.batches(part, tally, start):
            if stop is not None and batch.position[0] >= stop:
                break
            if batch.position[0] < first or (stop is not None and batch.position[-1] >= stop):
                batch = batch.take((batch.position >= first) & (batch.position < (stop or float("inf"))))
            if len(batch):
                yield [self.function(batch)], Tally(rows=len(batch))
        yield [], Tally(0, tally.placed, tally.skipped, tally.ignored)

    def whole(self, part: Source, start: int) -> Step:
        return merged(self.steps(part, start), self.fold)

    def overlaps(self, start: int, size: int) -> bool:
        first, stop = self.window
        return start + size >= first and (stop is None or start < stop)


def merged(steps: Iterable[Step], fold: bool) -> Step:
    results: list[Any] = []
    total = Tally()
    for new, tally in steps:
        results += new
        results = [reduce(add, results)] if fold and results else results
        total += tally
    return results, total


def run_here(task: Task, parts: Sequence[Source], sizes: list[int]) -> Iterator[Step]:
    """`sizes` holds the rows in each part. A pass fills it in, so that later ones can leap to their window."""
    start = 0
    for index, part in enumerate(parts):
        known = index < len(sizes)
        if task.window[1] is not None and start >= task.window[1]:
            return
        size = sizes[index] if known else 0
        if not known or task.overlaps(start, size):
            for step in task.steps(part, start):
                yield step
            size = size if known else step[1].placed
        if len(sizes) == index and task.window[1] is None:
            sizes.append(size)
        start += size
