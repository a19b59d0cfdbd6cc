"""Several learners replayed over the same rows in one pass."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from replay.arrays import Ints
from replay.learners.protocol import Totals
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.training.trainers.base import Lesson, Trainer
from replay.training.trainers.experts import ExpertTrainer

CURVE_POINTS = 100


@dataclass(frozen=True)
class Point:
    row: int
    totals: Totals
    logged_loss: float
    weights: dict[str, float]


@dataclass(eq=False)
class Entrant:
    """A learner in a training run, and its record since the first scored row."""

    name: str
    learner: str
    trainer: Trainer
    totals: Totals = field(default_factory=Totals)
    logged_loss: float = 0.0  # Production's total, on the same rows.
    curve: list[Point] = field(default_factory=list)
    left_at: dict[str, Totals] = field(default_factory=dict)  # As they stood when each expert was set aside.

    @property
    def weights(self) -> dict[str, float]:
        return self.trainer.weights if isinstance(self.trainer, ExpertTrainer) else {}

    @property
    def errors(self) -> list[float | None]:
        """The standard error of the mean at each point of the curve, from how the stretches between them vary."""
        played, loss = (np.array([getattr(each.totals, name) for each in self.curve]) for name in ("played", "loss"))
        if np.count_nonzero(steps := np.diff(played, prepend=0)) < 2:
            return [None] * len(played)
        variance = np.square(np.diff(loss, prepend=0) - steps * loss[-1] / played[-1]).sum() / played[-1]
        return [float(np.sqrt(variance / each)) if each else None for each in played]

    def learn(self, lesson: Lesson, keep: float | None) -> None:
        self.totals += self.trainer.learn(lesson, keep)
        self.logged_loss += float(lesson.logged.loss @ lesson.logged.weight)


def replay(log: Log, entrants: list[Entrant], keep: float | None, rows: int) -> None:
    """Lessons can be made anywhere, on a cluster too. Learning happens here, in log order."""
    trainers, marks = [each.trainer for each in entrants], np.unique(np.linspace(0, rows, CURVE_POINTS + 1).astype(int))

    def prepare(batch: Batch) -> tuple[Ints, list[Lesson]]:
        return batch.position, [trainer.lesson(batch) for trainer in trainers]

    for position, lessons in log.map(prepare, Needs.union(trainer.needs for trainer in trainers)):
        ahead = marks[(marks > position[0]) & (marks <= position[-1] + 1)]
        ends = dict(zip(np.searchsorted(position, ahead).tolist(), ahead.tolist(), strict=True))
        for entrant, lesson in zip(entrants, lessons, strict=True):
            for start, stop in pairwise([0, *sorted({*ends, len(position)})]):
                entrant.learn(lesson.between(start, stop), keep)
                if stop in ends:
                    entrant.curve.append(Point(ends[stop], entrant.totals, entrant.logged_loss, entrant.weights))
