"""Loss sequences that are hard for a learner: in each, uniform play breaks the regret bounds."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError
from replay.simulation.environment import Draw, Environment, Panel, check_count

MOST_ADVICE = 20_000_000


@dataclass(frozen=True)
class Sequence(Environment):
    """The context is a segment, with a best action of its own. Half of the segments share theirs.

    Each expert picks one action for each segment. One of them picks the best, and the rest pick at random.
    """

    actions: int = 5
    segments: int = 4
    experts: int = 16
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("actions", self.actions, 2, 10_000)
        check_count("segments", self.segments, 1, 10_000)
        check_count("experts", self.experts, 1, 100_000)

    @abstractmethod
    def by_rank(self, rounds: Ints, horizon: int) -> Floats:
        """(rows, N) expected losses, those of the segment's best action first."""

    @property
    def ids(self) -> pl.Series:
        return pl.int_range(self.actions, eager=True).cast(pl.String)

    def draw(self, rounds: Ints, horizon: int, rng: np.random.Generator) -> Draw:
        segment = rng.integers(self.segments, size=len(rounds))
        rank = (np.arange(self.actions) - self._best[segment, None]) % self.actions
        expected = np.take_along_axis(self.by_rank(rounds, horizon), rank, axis=1)
        contexts = pl.DataFrame({"segment": "s" + pl.Series(segment).cast(pl.String)})
        return Draw(contexts, expected, 1.0 * (rng.random(expected.shape) < expected))

    def panel(self) -> Panel:
        if self.segments * self.actions * self.experts > MOST_ADVICE:
            raise ReplayError(f"segments × actions × experts must be at most {MOST_ADVICE:,}. Ask for fewer.")
        picks = np.random.default_rng([self.seed, 1]).integers(self.actions, size=(self.segments, self.experts))
        picks[:, -1] = self._best
        advice = 1.0 * (picks[:, None, :] == np.arange(self.actions)[:, None])
        return Panel(lambda rows: advice[rows["segment"].str.slice(1).cast(int).to_numpy()], ("segment",), self.experts)

    @cached_property
    def _best(self) -> Ints:
        best = np.random.default_rng([self.seed, 0]).integers(self.actions, size=self.segments)
        best[::2] = best[0]
        return best


class Stochastic(Sequence):
    """The best action loses 30% of the time, and the others 60% to 70%."""

    name: ClassVar = "stochastic"

    def by_rank(self, rounds: Ints, horizon: int) -> Floats:
        return np.tile([0.3, *np.linspace(0.6, 0.7, self.actions - 1)], (len(rounds), 1))


class Drifting(Sequence):
    """Each action's loss rises and falls three times, out of step with the others. One is lower on the whole."""

    name: ClassVar = "drifting"
    is_iid: ClassVar = False

    def by_rank(self, rounds: Ints, horizon: int) -> Floats:
        rank = np.arange(self.actions)
        phase = 3 * rounds[:, None] / horizon + rank / self.actions
        return np.where(rank == 0, 0.3, 0.65) + 0.3 * np.sin(2 * np.pi * phase)


class Adversarial(Sequence):
    """A decoy loses nothing for a quarter of the run, and everything after. The best action starts as the worst.

    The others take turns at looking good, in spells that end just as a follower of the leader would arrive.
    """

    name: ClassVar = "adversarial"
    is_iid: ClassVar = False

    def by_rank(self, rounds: Ints, horizon: int) -> Floats:
        spell = np.sqrt(rounds).astype(int)[:, None]
        losses = 1.0 * ((spell + np.arange(self.actions)) % 3 > 0)
        early = rounds < horizon / 4
        losses[:, 0], losses[:, 1] = early, ~early
        return losses
