"""Names for the NumPy arrays that pass between the parts, and the few operations that all of them share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Flags = NDArray[np.bool_]
Json = dict[str, Any]  # Plain values by name. Its reader knows what each is, and a type checker cannot.
type Matrix = Floats | csr_array

# Streams keep one seed's draws for different purposes independent of each other.
STREAMS = ("sample", "fold", "rejection", "predict", "shuffle", "learner", "holdout", "thinning")


def owners(counts: Ints) -> NDArray[np.int64]:
    """The group of each item, for groups of those sizes."""
    return np.arange(len(counts)).repeat(counts)


@contextmanager
def one_thread() -> Iterator[None]:
    """For small matrix products. Where the cores are busy, BLAS's threads make those hundreds of times slower."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def draws_at(positions: Ints, seed: int, stream: str) -> Floats:
    """A uniform draw in [0, 1) for each row position, the same however the log is cut up (SplitMix64)."""
    start = np.random.SeedSequence([seed, STREAMS.index(stream)]).generate_state(1, np.uint64)
    return (mixed(positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start) >> np.uint64(11)) * 2.0**-53


def mixed(state: Ints) -> Ints:
    """64-bit words scrambled, one to one. Stored fingerprints depend on it, so it must never change."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def pick(probabilities: Floats, draws: Floats) -> Ints:
    """The column that each row's uniform draw lands on."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= draws[:, None] * cumulative[:, -1:]).sum(axis=1)


def stacked(tables: Iterable[np.ndarray], padding: float) -> np.ndarray:
    """Each below the one before, with the narrower ones padded."""
    parts = list(tables)
    width = max((part.shape[1] for part in parts), default=0)
    return np.vstack([grown(part, (0, width), padding) for part in parts] or [np.zeros((0, 0))])


def as_floats(given: object) -> Floats:
    """A user's numbers. What is none comes back empty, to be refused for its shape."""
    try:
        return np.array(given, dtype=float)
    except TypeError, ValueError:
        return np.empty(0)


def grown(array: Floats, shape: tuple[int, ...], fill: float = 0.0) -> Floats:
    """The array, at least that large."""
    missing = [(0, max(0, wanted - size)) for size, wanted in zip(array.shape, shape, strict=True)]
    return np.pad(array, missing, constant_values=fill) if any(after for _, after in missing) else array
