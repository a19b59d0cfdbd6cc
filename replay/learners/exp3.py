"""EXP3: Hedge on importance-weighted losses (Auer, Cesa-Bianchi, Freund and Schapire, 2002).

S-EXP3 runs a copy of it in each cell of the contexts, and EXP3 is the case of one cell.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from replay.arrays import Floats, Ints, grown
from replay.compiling import kernel
from replay.errors import ReplayError, number_or_word
from replay.learners.hedge import Hedge, bound, charged, explored, rate, weights
from replay.learners.loop import Feedback, offered
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import THEORY, Round, Schedule, restarts
from replay.learners.state import Learner, State

MOST_WEIGHTS = 50_000_000


class Copies(NamedTuple):
    """A Hedge for each cell."""

    regret: Floats  # (S, N)
    gap: Floats  # (S,), like the rest
    tuned_for: Floats
    visits: Floats


@kernel
def copy_for(copies: Copies, cell: int, actions: Ints, now: Round) -> tuple[Hedge, Round]:
    """The cell's Hedge over the actions on offer, and the round on the cell's own clock."""
    n = len(actions)
    hedge = Hedge(np.ones(n), copies.regret[cell].take(actions), float(n), copies.gap[cell], copies.tuned_for[cell])
    return hedge, Round(int(copies.visits[cell]) + 1, now.schedule, now.explores)


@kernel
def weigh(copies: Copies, seen: Ints, now: Round) -> tuple[Floats, Floats]:
    hedge, visit = copy_for(copies, seen[0], offered(seen[1:]), now)
    q = weights(hedge, visit)  # p(i) ∝ exp(-η Σ l̂(i)), summed over the cell's earlier rounds
    return explored(q, hedge, visit), q


@kernel
def update(copies: Copies, seen: Ints, now: Round, q: Floats, told: Feedback) -> Copies:
    cell, actions = seen[0], offered(seen[1:])
    hedge, visit = copy_for(copies, cell, actions, now)
    estimate = np.zeros(len(actions))
    estimate[told.action] = (told.loss - told.baseline) / told.probability  # l̂(a) = l / p(a)
    after = charged(hedge, q, estimate, visit)

    if restarts(visit, hedge.tuned_for):
        copies.regret[cell].fill(0.0)  # Of the actions that are not on offer too.
    for column, action in enumerate(actions):
        copies.regret[cell, action] = after.regret[column]
    copies.gap[cell], copies.tuned_for[cell], copies.visits[cell] = after.gap, after.tuned_for, visit.t
    return copies


@dataclass(kw_only=True)
class Exp3State(State):
    steps: ClassVar = (weigh, update)
    memory: Copies

    @property
    def skips(self) -> bool:
        return super().skips and self.rate not in ("doubling", "anytime")  # Those count the visits to each cell.

    @property
    def schedule(self) -> Schedule:
        whole = super().schedule  # Each copy is tuned for its even share of the rounds.
        return Schedule(THEORY, whole.value / self.problem.cells) if whole.kind == THEORY else whole

    @property
    def rates(self) -> Floats:
        """Each cell's η on its next visit, between two actions; 0 where it would start afresh."""
        schedule, (_, gaps, tuned_for, visits) = self.schedule, self.memory
        cells = zip(visits + 1, gaps, tuned_for, strict=True)
        return np.array(
            [0.0 if restarts(Round(t, schedule), h) else rate(schedule, t, 2, 2, gap) for t, gap, h in cells]
        )

    def inputs(self, seen: Observations) -> Ints:
        """Each row's cell, and then its actions."""
        assert seen.codes is not None
        cells = np.zeros(len(seen.codes), np.int32) if seen.cells is None else seen.cells
        self.make_room(int(cells.max()) + 1, int(seen.codes.max()) + 1)
        return np.ascontiguousarray(np.column_stack([cells.astype(np.int32), seen.codes]), np.int32)

    def make_room(self, cells: int, actions: int) -> None:
        regret, *per_cell = self.memory
        cells, actions = max(cells, regret.shape[0]), max(actions, regret.shape[1])
        if cells * actions > MOST_WEIGHTS:
            raise ReplayError(
                f"s-exp3 would keep {cells:,} contexts × {actions:,} actions, over its limit of {MOST_WEIGHTS:,} "
                "weights. Give it fewer context columns, or use exp4."
            )
        self.memory = Copies(grown(regret, (cells, actions)), *(grown(each, (cells,)) for each in per_cell))


@dataclass
class Exp3(Learner):
    """Compete with the best single action, whatever the context, at a regret of sqrt(2 T N ln N)."""

    name: ClassVar = "exp3"
    sees: ClassVar[str] = "actions"

    rate: float | str = "adaptive"
    baseline: float | str = "auto"

    def start(self, problem: Problem) -> Exp3State:
        return Exp3State(**self._basics(problem), memory=Copies(np.zeros((0, 0)), *np.zeros((3, 0))))

    def bound(self, problem: Problem, rounds: Floats) -> Floats:
        schedule = Schedule.of(self.rate, problem.horizon)
        return bound(schedule, rounds, problem.actions, problem.actions, problem.cells)


@dataclass
class SExp3(Exp3):
    """Compete with the best action for each of S contexts, at a regret of sqrt(2 T N S ln N).

    A numeric context column is cut at its quantiles into `bins` parts.
    """

    name: ClassVar = "s-exp3"
    sees: ClassVar = "cells"

    bins: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.bins = max(1, int(number_or_word("bins", self.bins, (), positive=True)))
