"""A pass on a Dask cluster: a task for each part, with results taken in log order.

A task only reads, so Dask may run it again when a worker dies, and each part's result is still used once.
"""

import ctypes
import math
import pickle
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, islice, takewhile, tee

from replay.errors import ReplayError
from replay.logs.formats.source import Source
from replay.logs.formats.streams import Stretch
from replay.logs.formats.text import Extent, TextSource, parts_of
from replay.logs.needs import NOTHING
from replay.logs.passes import HEAP_BYTES, Scheduler, Step, Task

try:
    import cloudpickle
    from distributed import Client, KilledWorker
except ImportError as error:
    raise ReplayError("--scheduler needs Dask. Install this package with its extra: bandit-replay[dask].") from error

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def split_on_cluster(scheduler: Scheduler, sources: Sequence[Source]) -> list[Source]:
    """With text files in parts too. The workers count each part's lines and records, which needs no validation."""
    stretches = {source: source.stretches() for source in sources if isinstance(source, TextSource)}
    # Nothing depends on what the last file holds, unless it is cut.
    stretches = {file: own for file, own in stretches.items() if len(own) > 1 or file is not sources[-1]}
    parts = _surveyed(scheduler, stretches) if stretches else {}
    return [part for source in sources for part in parts.get(source) or source.split()]


def _surveyed(scheduler: Scheduler, stretches: dict[TextSource, list[Stretch]]) -> dict[Source, Sequence[Source]]:
    with _connected(scheduler) as client:

        def again(part: TextSource) -> Extent | None:
            return next(_in_order(client, TextSource.survey, [(part,)]))

        guesses = ((file.within(stretch),) for file, own in stretches.items() for stretch in own)
        found = _in_order(client, TextSource.survey, guesses)
        return {
            file: list(parts_of(file, own, list(islice(found, len(own))), again)) for file, own in stretches.items()
        }


def run_on_cluster[T](
    scheduler: Scheduler, task: Task[T], parts: Sequence[Source], sizes: list[int]
) -> Iterator[Step[T]]:
    """As `run_here`."""
    with _connected(scheduler) as client:
        if len(sizes) < len(parts):
            yield from _first_pass(client, task, parts, sizes)
        else:
            spans = zip(parts, accumulate(sizes, initial=0), sizes, strict=False)
            within = ((part, start) for part, start, size in spans if task.overlaps(start, size))
            yield from _in_order(client, task.whole, within)


def _first_pass[T](client: Client, task: Task[T], parts: Sequence[Source], sizes: list[int]) -> Iterator[Step[T]]:
    """A part's positions depend on the rows in those before it. In most logs each record is a row, so that is tried.

    Once a part has another size than expected, what was started after it is dropped, and the rest are counted first.
    """
    reader, stop = task.reader, math.inf if task.window[1] is None else task.window[1]
    counting = Task(replace(reader, needs=NOTHING, propensity_model=None), len, (0, None), fold=True)
    is_trusted = reader.selection.where is None and not reader.selection.is_timed
    found: list[int] = []
    start = 0
    while (rest := parts[len(found) :]) and start < stop:
        records = [part.records for part in rest[:-1] if part.records is not None]
        if is_trusted and len(records) == len(rest) - 1:
            expected: Iterable[int] = records
        else:
            expected = _in_order(client, partial(_size, counting), zip(rest[:-1]))
        starts, due = tee(takewhile(lambda first: first < stop, accumulate(expected, initial=start)))
        next(due)
        for results, tally in _in_order(client, task.whole, zip(rest, starts, strict=False)):
            yield results, tally
            found.append(tally.placed)
            start += tally.placed
            if start != next(due, None):
                break
        is_trusted = False
    if task.window[1] is None:
        sizes[:] = found


def _size(counting: Task[int], part: Source) -> int:
    try:
        return counting.whole(part, 0)[1].placed
    except ReplayError:  # The pass itself will come to this fault, or to an earlier one.
        return 0


@contextmanager
def _connected(scheduler: Scheduler) -> Iterator[Client]:
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(str(scheduler), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ReplayError(f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`.") from error
    with client:
        yield client


def _in_order[*Arguments, T](
    client: Client, function: Callable[[*Arguments], T], calls: Iterable[tuple[*Arguments]]
) -> Iterator[T]:
    """Only a few parts run ahead of the one that is awaited, so that results do not pile up."""
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        raise ReplayError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from error
    # As a task, and not as scattered data, it is sent once and outlives the worker that holds it.
    shared = client.submit(bytes, cloudpickle.dumps(function), pure=False)
    futures = (client.submit(_run, shared, pickle.dumps(arguments), pure=False) for arguments in calls)
    running = deque(islice(futures, 2 * sum(client.nthreads().values()) + 1))
    while running:
        try:
            yield running.popleft().result()
        except KilledWorker as error:
            raise ReplayError("Workers kept dying on one part of the log. Give them more memory.") from error
        except ModuleNotFoundError as error:
            raise ReplayError(
                f"The workers cannot import {error.name!r}, which a policy or model uses. Install it on them, start"
                " them with its folder in PYTHONPATH, or leave out --scheduler."
            ) from error
        running.extend(islice(futures, 1))


@cache
def _keep_freed_memory() -> None:
    """Dask has glibc hand freed memory back at once, so that each batch would have to fault its pages in again.

    These are the thresholds that glibc comes to by itself in a local run.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in (_M_MMAP_THRESHOLD, HEAP_BYTES), (_M_TRIM_THRESHOLD, 2 * HEAP_BYTES):
            ctypes.CDLL(None).mallopt(option, size)


def _run(function: bytes, arguments: bytes) -> object:
    _keep_freed_memory()
    return pickle.loads(function)(*pickle.loads(arguments))
