"""ε-greedy: online gradient descent on the simplex (Zinkevich, 2003), fed importance-weighted losses.

Playing p = (1 - ε) x + ε / N keeps each estimate under N / ε, so regret is at most 1 / (2η) + η T N² / (2ε²) + ε T.
The theory's η = ε / (N sqrt(T)) and ε = sqrt(N) / T^(1/4) make that 2 sqrt(N) T^(3/4).
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from replay.arrays import Floats, Ints
from replay.errors import ReplayError, number_or_word
from replay.learners.compiling import fill, kernel
from replay.learners.loop import Rounds
from replay.learners.offers import gather, grown, offered, scatter
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import ADAPTIVE, FIXED, THEORY, Schedule, horizon, restarts
from replay.learners.state import Learner, State, plain


class Memory(NamedTuple):
    codes: Ints
    schedule: Schedule
    epsilon: float  # negative where the schedule sets it
    mass: Floats  # x, up to a factor; an action starts with 1
    squares: Floats  # of the gradients so far
    tuned_for: Floats
    eta: Floats  # this round's, like the rest
    total: Floats  # the mass of the actions on offer
    x: Floats


@kernel
def weigh(m: Memory, row: int, t: int, p: Floats) -> None:
    n = offered(m.codes[row])
    if restarts(m.schedule, t, m.tuned_for, 0):
        fill(m.mass, 1.0)
    gather(m.mass, m.codes[row], m.x[:n])
    total = 0.0
    for i in range(n):
        total += m.x[i]
    m.total[0] = total
    for i in range(n):
        m.x[i] = m.x[i] / total if total > 0 else 1 / n
    rounds = horizon(m.schedule, t)
    epsilon = m.epsilon
    if epsilon < 0:
        epsilon = min(1.0, (n / rounds) ** (1 / 3) if m.schedule.kind == ADAPTIVE else math.sqrt(n / math.sqrt(rounds)))
    m.eta[0] = m.schedule.value if m.schedule.kind == FIXED else epsilon / (n * math.sqrt(rounds))
    scatter(m.x[:n], epsilon, p)


@kernel
def update(m: Memory, row: int, column: int, loss: float, baseline: float, divisor: float) -> None:
    """x ← the nearest point of the simplex to x - η · estimate."""
    estimate = (loss - baseline) / divisor
    if estimate == 0:
        return
    n = offered(m.codes[row])
    m.squares[0] += estimate**2
    eta = 1 / math.sqrt(2 * m.squares[0]) if m.schedule.kind == ADAPTIVE else m.eta[0]
    m.x[column] = min(m.x[column] - eta * estimate, 2.0)  # Any more projects to the same corner, less exactly.
    project(m.x[:n])
    for i in range(n):
        m.mass[m.codes[row, i]] = m.x[i] * (m.total[0] if m.total[0] > 0 else 1.0)


@kernel
def project(x: Floats) -> None:
    """Onto the simplex: lower all entries by the one amount that leaves their positive parts summing to 1."""
    cut, count = -1e300, len(x) + 1
    while True:
        total, above = 0.0, 0
        for i in range(len(x)):
            total += x[i] if x[i] > cut else 0.0
            above += x[i] > cut
        if above >= count or above == 0:
            break
        cut, count = (total - 1) / above, above
    for i in range(len(x)):
        x[i] = max(x[i] - cut, 0.0)


@dataclass(kw_only=True)
class EpsilonGreedyState(State):
    steps: ClassVar = (weigh, update)

    epsilon: float | None
    mass: Floats = field(default_factory=lambda: np.ones(0))
    squares: Floats = field(default_factory=lambda: np.zeros(1))
    tuned_for: Floats = field(default_factory=lambda: np.zeros(1))

    def memory(self, seen: Observations, rounds: Rounds, frozen: bool) -> Memory:
        codes = plain(seen.codes, np.int32)
        self.mass = grown(self.mass, (int(codes.max()) + 1,), fill=1.0)
        epsilon = 0.0 if frozen else float(self.epsilon or -1)
        scratch = (np.zeros(1), np.zeros(1), np.zeros(codes.shape[1]))
        return Memory(codes, self.schedule, epsilon, self.mass, self.squares, self.tuned_for, *scratch)


@dataclass
class EpsilonGreedy(Learner):
    """Compete with the best single action, at a regret of order sqrt(N) T^(3/4). `epsilon` fixes the exploration."""

    name: ClassVar = "epsilon-greedy"
    sees: ClassVar = "actions"

    rate: float | str = "adaptive"
    baseline: float | str = "auto"
    epsilon: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon is not None:
            self.epsilon = float(number_or_word("epsilon", self.epsilon, (), positive=True))
            if self.epsilon > 1:
                raise ReplayError(f"epsilon is a share of the rounds, so it is at most 1, not {self.epsilon:g}.")

    def start(self, problem: Problem) -> EpsilonGreedyState:
        return EpsilonGreedyState(**self._basics(problem), epsilon=self.epsilon)

    def bound(self, problem: Problem, rounds: Floats) -> Floats | None:
        schedule = Schedule.of(self.rate, problem.horizon)
        if schedule.kind == FIXED or self.epsilon is not None:
            return None
        tuned_for = schedule.value if schedule.kind == THEORY else rounds
        return math.sqrt(problem.actions) * (tuned_for + 3 * rounds) / (2 * tuned_for**0.25) * schedule.price(0.75)
