"""A pass on a Dask cluster: a task for each part, with results taken in log order.

A task only reads, so Dask may run it again when a worker dies, and each part's result is still used once.
"""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, islice

from replay.errors import ReplayError
from replay.logs.formats.source import Source
from replay.logs.needs import NOTHING
from replay.logs.passes import Scheduler, Step, Task

try:
    import cloudpickle
    from distributed import Client, KilledWorker
except ImportError as error:
    raise ReplayError("--scheduler needs Dask. Install this package with its extra: bandit-replay[dask].") from error

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


def run_on_cluster[T](
    scheduler: Scheduler, task: Task[T], parts: Sequence[Source], sizes: list[int]
) -> Iterator[Step[T]]:
    """As `run_here`. A part cannot know its rows' positions until those before it are counted, so that comes first."""
    with _connected(scheduler) as client:
        if len(sizes) < len(parts):
            counting = Task(replace(task.reader, needs=NOTHING, propensity_model=None), len, (0, None), fold=True)
            sizes[:] = [tally.placed for _, tally in _in_order(client, counting, [(part, 0) for part in parts])]
        spans = zip(parts, accumulate(sizes, initial=0), sizes, strict=False)
        yield from _in_order(client, task, [(part, start) for part, start, size in spans if task.overlaps(start, size)])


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


def _in_order[T](client: Client, task: Task[T], spans: list[tuple[Source, int]]) -> Iterator[Step[T]]:
    """Only a few parts run ahead of the one that is awaited, so that results do not pile up."""
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        raise ReplayError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from error
    # As a task, and not as scattered data, it is sent once and outlives the worker that holds it.
    shared = client.submit(bytes, cloudpickle.dumps(task), pure=False)
    futures = (client.submit(_run, shared, pickle.dumps(part), start, pure=False) for part, start in spans)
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


def _run(task: bytes, part: bytes, start: int) -> Step[object]:
    return pickle.loads(task).whole(pickle.loads(part), start)
