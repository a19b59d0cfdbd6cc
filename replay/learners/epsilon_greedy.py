"""ε-greedy: online gradient descent on the simplex (Zinkevich, 2003), fed importance-weighted losses.

Playing p = (1 - ε) x + ε / N keeps each estimate under N / ε, so regret is at most 1 / (2η) + η T N² / (2ε²) + ε T.
The theory's η = ε / (N sqrt(T)) and ε = sqrt(N) / T^(1/4) make that 2 sqrt(N) T^(3/4).
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from replay.arrays import Floats, Ints, grown
from replay.compiling import kernel
from replay.errors import ReplayError, number_or_word
from replay.learners.loop import Feedback, offered
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import ADAPTIVE, FIXED, THEORY, Round, Schedule, horizon, restarts
from replay.learners.state import Learner, State


class Simplex(NamedTuple):
    mass: Floats  # x, up to a factor. An action starts with 1.
    epsilon: float  # 0 where the schedule sets it.
    squares: float = 0.0  # Of the gradients so far.
    tuned_for: float = 0.0


@kernel
def exploration(simplex: Simplex, n: int, now: Round) -> float:
    rounds = horizon(now.schedule, now.t)
    scheduled = (n / rounds) ** (1 / 3) if now.schedule.kind == ADAPTIVE else math.sqrt(n / math.sqrt(rounds))
    return simplex.epsilon if simplex.epsilon > 0 else min(1.0, scheduled)


@kernel
def weigh(simplex: Simplex, codes: Ints, now: Round) -> tuple[Floats, Floats]:
    mass = simplex.mass.take(offered(codes))
    n, total = len(mass), mass.sum()
    x = mass / total if total > 0 and not restarts(now, simplex.tuned_for) else np.ones(n) / n
    epsilon = exploration(simplex, n, now)
    return (1 - epsilon) * x + epsilon / n, x


@kernel
def update(simplex: Simplex, codes: Ints, now: Round, x: Floats, told: Feedback) -> Simplex:
    """x ← the nearest point of the simplex to x - η · estimate."""
    if restarts(now, simplex.tuned_for):
        simplex.mass.fill(1.0)
    estimate = (told.loss - told.baseline) / told.probability
    n, rounds, squares = len(x), horizon(now.schedule, now.t), simplex.squares + estimate**2
    if estimate != 0:
        eta = now.schedule.value if now.schedule.kind == FIXED else exploration(simplex, n, now) / n / math.sqrt(rounds)
        eta = 1 / math.sqrt(2 * squares) if now.schedule.kind == ADAPTIVE else eta
        x[told.action] = min(x[told.action] - eta * estimate, 2.0)  # More projects to the same corner, less exactly.
        project(x)
        total = simplex.mass.take(codes[:n]).sum()
        for column in range(n):
            simplex.mass[codes[column]] = x[column] * (total if total > 0 else 1.0)
    return Simplex(simplex.mass, simplex.epsilon, squares, rounds)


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

    memory: Simplex

    def shares(self, actions: int) -> Floats:
        """The frozen policy plays the actions on offer in proportion to these."""
        is_stale = restarts(self.next_round, self.memory.tuned_for)
        return np.ones(actions) if is_stale else grown(self.memory.mass, (actions,), fill=1.0)[:actions].copy()

    def inputs(self, seen: Observations) -> Ints:
        assert seen.codes is not None
        self.memory = self.memory._replace(mass=grown(self.memory.mass, (int(seen.codes.max()) + 1,), fill=1.0))
        return np.array(seen.codes, np.int32, order="C")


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
        return EpsilonGreedyState(**self._basics(problem), memory=Simplex(np.ones(0), self.epsilon or 0.0))

    def bound(self, problem: Problem, rounds: Floats) -> Floats | None:
        schedule = Schedule.of(self.rate, problem.horizon)
        if schedule.kind == FIXED or self.epsilon is not None:
            return None
        tuned_for = schedule.value if schedule.kind == THEORY else rounds
        return math.sqrt(problem.actions) * (tuned_for + 3 * rounds) / (2 * tuned_for**0.25) * schedule.price(0.75)
