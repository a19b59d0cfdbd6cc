"""Several learners replayed over the same rows in one pass, sharing what they observe."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from replay.agents.observer import AdviceObserver
from replay.arrays import Flags
from replay.learners.protocol import Logged, Observations, Tally
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.policies.learned import LearnedPolicy
from replay.training.split import Split

CURVE_POINTS = 100


@dataclass(frozen=True)
class Point:
    row: int
    tally: Tally
    logged_loss: float
    weights: list[float]


@dataclass(eq=False)
class Entrant:
    """A learner in a training run, and its record since the first scored row."""

    name: str
    learner: str
    agent: Any  # The policy, with its `state`, and for discrete actions its `observer`.
    tally: Tally = field(default_factory=Tally)
    logged_loss: float = 0.0  # Production's total, on the same rows.
    curve: list[Point] = field(default_factory=list)

    @property
    def mode(self) -> str:
        return self.agent.state.problem.mode

    @property
    def is_advised(self) -> bool:
        return isinstance(getattr(self.agent, "observer", None), AdviceObserver)

    @property
    def weights(self) -> list[float]:
        return self.agent.state.weights.tolist() if self.is_advised else []


@dataclass
class Run(ABC):
    """Learners that have been through the first `rows` of a log."""

    log: Log
    entrants: list[Entrant]
    rows: int

    @property
    def winner(self) -> Entrant:
        """It is chosen on the replayed rows, before the held-out ones are touched."""
        return min(self.entrants, key=lambda each: np.inf if each.tally.mean_loss is None else each.tally.mean_loss)

    @property
    def experts(self) -> list[str]:
        return []

    @abstractmethod
    def policy(self, split: Split, explore: float, earlier: LearnedPolicy | None) -> LearnedPolicy:
        """The winner, frozen."""


def replay(log: Log, entrants: list[Entrant], keep: float | None, rows: int) -> None:
    """Observing can run anywhere, on a cluster too. Learning happens here, in log order."""
    observers = {id(each.agent.observer): each.agent.observer for each in entrants}
    wants = [(id(each.agent.observer), each.agent.state.needs) for each in entrants]
    marks = np.unique(np.linspace(0, rows, CURVE_POINTS + 1).astype(int))

    def observe(batch: Batch) -> tuple[np.ndarray, dict[int, Any]]:
        seen = {}
        for label, observer in observers.items():
            needed: Flags = np.logical_or.reduce([want(0.0 - batch.reward) for whose, want in wants if whose == label])
            seen[label] = (*observer.logged(batch, needed), np.flatnonzero(needed))
        return batch.position, seen

    needs = Needs.union(observer.needs for observer in observers.values())
    for position, seen in log.map(observe, needs):
        ahead = marks[(marks > position[0]) & (marks <= position[-1] + 1)]
        ends = dict(zip(np.searchsorted(position, ahead).tolist(), ahead.tolist(), strict=True))
        for entrant in entrants:
            start = 0
            for stop in sorted({*ends, len(position)}):
                _learn(entrant, seen[id(entrant.agent.observer)], slice(start, stop), keep)
                if stop in ends:
                    entrant.curve.append(Point(ends[stop], entrant.tally, entrant.logged_loss, entrant.weights))
                start = stop


def _learn(entrant: Entrant, rounds: tuple[Observations, Logged, np.ndarray], rows: slice, keep: float | None) -> None:
    seen, logged, observed = rounds
    state, part = entrant.agent.state, Logged._make(column[rows] for column in logged)
    wanted = rows.start + np.flatnonzero(state.needs(part.loss))
    first, last = np.searchsorted(observed, [rows.start, rows.stop])
    own = slice(first, last) if last - first == len(wanted) else np.searchsorted(observed, wanted)
    entrant.tally += state.replay(seen[own], part, keep)
    entrant.logged_loss += float(part.loss @ part.weight)
