"""EXP3: Hedge on importance-weighted losses (Auer, Cesa-Bianchi, Freund and Schapire, 2002).

S-EXP3 runs a copy of it in each cell of the contexts, and EXP3 is the case of one cell.
"""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from replay.arrays import Floats, Ints
from replay.errors import ReplayError, number_or_word
from replay.learners import hedge
from replay.learners.compiling import fill, kernel
from replay.learners.loop import Rounds
from replay.learners.offers import gather, grown, offered, scatter
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import ADAPTIVE, THEORY, Schedule, restarts
from replay.learners.state import Learner, State, plain

MOST_WEIGHTS = 50_000_000


class Memory(NamedTuple):
    codes: Ints
    cells: Ints
    schedule: Schedule
    explores: bool
    regret: Floats  # (S, N)
    gap: Floats  # one for each cell, like the next two
    visits: Floats
    tuned_for: Floats
    eta: Floats  # this round's, like the rest
    q: Floats
    y: Floats
    ones: Floats


@kernel
def weigh(m: Memory, row: int, t: int, p: Floats) -> None:
    """p(i) ∝ exp(-η · estimated loss of i so far), among the actions on offer, on the cell's own clock."""
    cell, n = m.cells[row], offered(m.codes[row])
    visit = m.visits[cell] + 1
    if restarts(m.schedule, visit, m.tuned_for, cell):
        fill(m.regret[cell], 0.0)
    m.eta[0] = hedge.rate(m.schedule, visit, n, n, m.gap[cell])
    gather(m.regret[cell], m.codes[row], m.y[:n])
    hedge.weigh(m.y[:n], m.ones, m.eta[0], m.q[:n])
    scatter(m.q[:n], hedge.exploration(visit, n) if m.explores else 0.0, p)


@kernel
def update(m: Memory, row: int, column: int, loss: float, baseline: float, divisor: float) -> None:
    """The estimate is l / p(a) for the action played, and 0 for the others."""
    cell, n = m.cells[row], offered(m.codes[row])
    m.visits[cell] += 1
    estimate = (loss - baseline) / divisor
    fill(m.y, m.q[column] * estimate)
    m.y[column] -= estimate
    for i in range(n):
        m.regret[cell, m.codes[row, i]] += m.y[i]
    if m.schedule.kind == ADAPTIVE:
        m.gap[cell] += hedge.mixability_gap(m.q[:n], m.y[:n], m.eta[0])


@dataclass(kw_only=True)
class Exp3State(State):
    steps: ClassVar = (weigh, update)

    regret: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    gap: Floats = field(default_factory=lambda: np.zeros(0))
    visits: Floats = field(default_factory=lambda: np.zeros(0))
    tuned_for: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def skips(self) -> bool:
        return super().skips and self.rate not in ("doubling", "anytime")  # Those count the visits to each cell.

    def memory(self, seen: Observations, rounds: Rounds, frozen: bool) -> Memory:
        codes = plain(seen.codes, np.int32)
        cells = np.zeros(len(codes), np.int64) if seen.cells is None else plain(seen.cells, np.int64)
        self._make_room(int(cells.max()) + 1, int(codes.max()) + 1)
        schedule = self.schedule
        if schedule.kind == THEORY:  # Each copy is tuned for its even share of the rounds.
            schedule = Schedule(THEORY, schedule.value / self.problem.cells)
        learned = (self.regret, self.gap, self.visits, self.tuned_for)
        scratch = (np.zeros(1), *np.ones((3, codes.shape[1])))
        return Memory(codes, cells, schedule, self.explores and not frozen, *learned, *scratch)

    def _make_room(self, cells: int, actions: int) -> None:
        cells, actions = max(cells, self.regret.shape[0]), max(actions, self.regret.shape[1])
        if cells * actions > MOST_WEIGHTS:
            raise ReplayError(
                f"s-exp3 would keep {cells:,} contexts × {actions:,} actions, over its limit of {MOST_WEIGHTS:,} "
                "weights. Give it fewer context columns, or use exp4."
            )
        self.regret = grown(self.regret, (cells, actions))
        self.gap, self.visits, self.tuned_for = (grown(a, (cells,)) for a in (self.gap, self.visits, self.tuned_for))


@dataclass
class Exp3(Learner):
    """Compete with the best single action, whatever the context, at a regret of sqrt(2 T N ln N)."""

    name: ClassVar = "exp3"
    sees: ClassVar[str] = "actions"

    rate: float | str = "adaptive"
    baseline: float | str = "auto"

    def start(self, problem: Problem) -> Exp3State:
        return Exp3State(**self._basics(problem))

    def bound(self, problem: Problem, rounds: Floats) -> Floats:
        schedule = Schedule.of(self.rate, problem.horizon)
        return hedge.bound(schedule, rounds, problem.actions, problem.actions, problem.cells)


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
