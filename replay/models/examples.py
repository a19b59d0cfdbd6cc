"""Logged rows as our own estimators take them: a sample in memory, and behind it the whole log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.logs.census import Census
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.sample import Thinning
from replay.models.encoding import Encoder, Pairs


class Examples(NamedTuple):
    encoder: Encoder
    rows: Batch
    pairs: Pairs  # Each row with its logged action.
    share: Floats  # The target, from 0 to 1.
    weight: Floats


class Whole(NamedTuple):
    """The rows that a sample was drawn from, and the census of a log that holds them."""

    log: Log
    census: Census

    @property
    def rows(self) -> int:
        first, stop = self.log.window
        return self.census.rows if stop is None else round((stop - first) * self.log.density)

    @property
    def unusual_rows(self) -> float:
        return self.census.unusual_rows * self.rows / self.census.rows

    def before(self, position: int) -> Whole:
        return Whole(self.log.between(0, position), self.census)


@dataclass(frozen=True)
class Stream:
    """Those rows as examples. A pass keeps `ratio` with the usual outcome for each of the others."""

    whole: Whole
    needs: Needs
    examples: Callable[[Batch], Examples]

    def size(self, ratio: float) -> float:
        return self.whole.rows * Thinning.of(self.whole.census, ratio, 0).kept_share

    def sum(self, function: Callable[[Examples], Floats], ratio: float, seed: int) -> Floats:
        """On a cluster, all of this work is spread."""
        nothing: Floats = np.zeros(1)
        return self.whole.log.fold(self._on_batches(function, ratio, seed, nothing), self.needs)[0]

    def map[T](self, function: Callable[[Examples], T], ratio: float, seed: int) -> Iterator[T]:
        results = self.whole.log.map(self._on_batches(function, ratio, seed, None), self.needs)
        return (each for each in results if each is not None)

    def _on_batches[T](
        self, function: Callable[[Examples], T], ratio: float, seed: int, empty: T
    ) -> Callable[[Batch], T]:
        thin, examples = Thinning.of(self.whole.census, ratio, seed), self.examples
        return lambda batch: function(examples(kept)) if len(kept := thin(batch)) else empty


class Layout(ABC):
    """What a fitted estimator knows."""

    @abstractmethod
    def log_odds(self, encoder: Encoder, contexts: Contexts, pairs: Pairs) -> Floats:
        """In the shape of `pairs.index`."""


class PairEstimator(ABC):
    """Settings only. Unlike scikit-learn's estimators, it is given the context and the action apart."""

    @abstractmethod
    def fit(self, sample: Examples, seed: int, stream: Stream | None = None) -> Layout: ...
