"""A trainer is a learner's state, and what turns rows into the arrays that it sees."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.learners.protocol import Logged, Observations, Totals
from replay.learners.state import Progress, State
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import extended, index_in
from replay.logs.log import Log
from replay.logs.needs import CHOICES, NOTHING, Needs
from replay.logs.sample import draw_sample
from replay.policies.adapters import Computed, name_of
from replay.policies.base import TargetPolicy

EXAMPLE_ROWS = 20_000


class Lesson(NamedTuple):
    """A batch as a learner takes it."""

    logged: Logged
    seen: Observations
    observed: Ints  # The rows that `seen` covers. The others can change no weight.

    def between(self, start: int, stop: int) -> Lesson:
        own = slice(*np.searchsorted(self.observed, [start, stop]))
        return Lesson(
            Logged._make(each[start:stop] for each in self.logged), self.seen[own], self.observed[own] - start
        )


@dataclass(eq=False)
class Trainer(ABC):
    state: Progress

    @property
    def needs(self) -> Needs:
        return NOTHING

    def meet_log(self, log: Log) -> None:  # noqa: B027
        """Get ready to learn from a whole log, such as the next day's."""

    @abstractmethod
    def lesson(self, batch: Batch) -> Lesson:
        """It changes nothing, so it can run on any worker."""

    @abstractmethod
    def learn(self, lesson: Lesson, keep: float | None = None) -> Totals:
        """`keep` is the constant of rejection sampling."""

    @abstractmethod
    def freeze(self) -> TargetPolicy:
        """What it has learned, as a policy that explores no more."""


@dataclass(eq=False)
class DiscreteTrainer(Trainer):
    state: State

    @property
    def needs(self) -> Needs:
        return CHOICES

    @abstractmethod
    def observe(self, contexts: Contexts) -> Observations: ...

    def meet(self, contexts: Contexts) -> None:
        """Get ready to learn from these rows."""

    def probabilities(self, contexts: Contexts) -> Floats:
        """What it would play next."""
        return self.state.probabilities(self.observe(contexts))

    def lesson(self, batch: Batch) -> Lesson:
        needed, column = self.state.needs(0.0 - batch.reward), np.zeros(len(batch), np.int64)
        # Learners with one baseline need the same rows, and so share what is worked out for those.
        wanted = (
            batch if needed.all() else batch.remembered(("unlike", self.state.baseline), lambda: batch.take(needed))
        )
        seen, column[needed] = self._at_logged(wanted)
        return Lesson(Logged(column, 0.0 - batch.reward, batch.propensity, batch.events), seen, np.flatnonzero(needed))

    def learn(self, lesson: Lesson, keep: float | None = None) -> Totals:
        return self.state.replay(lesson.seen, lesson.logged, keep)

    def replay(self, batch: Batch, keep: float | None = None) -> Totals:
        """Learn from rows that it has not met."""
        self.meet(batch)
        totals = self.learn(self.lesson(batch), keep)
        self.pass_on(batch)
        return totals

    def pass_on(self, played: Batch) -> None:
        """To the experts that learn as the rounds go by, if it has any."""

    def freeze(self) -> TargetPolicy:
        """The learner is code that is not ours, so the policy can only ask it."""
        return Computed(name_of(self.state.memory), self.probabilities, self.needs)

    def _at_logged(self, batch: Batch) -> tuple[Observations, Ints | int]:
        return (self.observe(batch), batch.chosen) if len(batch) else (Observations(codes=np.zeros((0, 1), int)), 0)


@dataclass(eq=False)
class ActionTrainer(DiscreteTrainer):
    """It numbers the actions as it meets them. Those that it has not met share the number after the last."""

    ids: pl.Series

    def observe(self, contexts: Contexts) -> Observations:
        choices = contexts.choices
        codes = np.arange(len(self.ids)) if choices.ids.equals(self.ids) else index_in(choices.ids, self.ids)
        return Observations(codes=choices.spread(np.where(codes < 0, len(self.ids), codes).astype(np.int32), -1))

    def meet(self, contexts: Contexts) -> None:
        self.ids = extended(self.ids, contexts.choices.ids)

    def meet_log(self, log: Log) -> None:
        self.ids = extended(self.ids, log.actions())


def examples(log: Log, needs: Needs, seed: int) -> Contexts:
    """Rows that show what the contexts are like. In live play the log holds nothing else."""
    if log.roles.outcome is None:
        return Contexts.concat(list(log.between(0, EXAMPLE_ROWS).map(lambda batch: batch, needs)))
    return draw_sample(log, needs, EXAMPLE_ROWS, seed)
