"""EXP4: Hedge over experts, all of whom learn from every action (Auer, Cesa-Bianchi, Freund and Schapire, 2002)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.learners import hedge
from replay.learners.compiling import fill, kernel
from replay.learners.loop import Rounds
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import ADAPTIVE, Schedule, restarts
from replay.learners.state import Learner, State, plain


class Memory(NamedTuple):
    advice: Floats  # π: (rows, C, M)
    luck: Floats  # a uniform draw per row, for EXP3 over experts
    schedule: Schedule
    variance: float
    explores: bool
    prior: Floats
    regret: Floats
    gap: Floats
    tuned_for: Floats
    eta: Floats  # this round's, like the rest
    q: Floats
    trust: Floats  # q, with exploration
    y: Floats


@kernel
def weigh(m: Memory, row: int, t: int, p: Floats) -> None:
    """p(i) = Σ q(j) π_j(i)."""
    experts = len(m.q)
    if restarts(m.schedule, t, m.tuned_for, 0):
        fill(m.regret, 0.0)
    m.eta[0] = hedge.rate(m.schedule, t, experts, m.variance, m.gap[0])
    hedge.weigh(m.regret, m.prior, m.eta[0], m.q)
    spread = hedge.exploration(t, m.variance) if m.explores else 0.0
    for j in range(experts):
        m.trust[j] = (1 - spread) * m.q[j] + spread / experts
    for column in range(len(p)):
        total = 0.0
        for j in range(experts):
            total += m.trust[j] * m.advice[row, column, j]
        p[column] = total


@kernel
def update(m: Memory, row: int, column: int, loss: float, baseline: float, divisor: float) -> None:
    """y(j) = π_j(a) · l / p(a)."""
    estimate = (loss - baseline) / divisor
    for j in range(len(m.y)):
        m.y[j] = m.advice[row, column, j] * estimate
    charge(m)


@kernel
def charge(m: Memory) -> None:
    """Hedge's step on the experts' estimated losses y."""
    expected = 0.0
    for j in range(len(m.y)):
        expected += m.q[j] * m.y[j]
    for j in range(len(m.y)):
        m.y[j] = expected - m.y[j]
        m.regret[j] += m.y[j]
    if m.schedule.kind == ADAPTIVE:
        m.gap[0] += hedge.mixability_gap(m.q, m.y, m.eta[0])


@dataclass(kw_only=True)
class Exp4State(State):
    steps: ClassVar = (weigh, update)

    variance: float
    prior: Floats
    regret: Floats
    gap: Floats
    tuned_for: Floats

    @property
    def weights(self) -> Floats:
        """The frozen policy is the mixture of the experts with these weights."""
        memory = self._memory(np.empty((0, 0, 0)), explores=False)
        weigh(memory, 0, self.rounds + 1, np.empty(0))
        return memory.q

    def memory(self, seen: Observations, rounds: Rounds, frozen: bool) -> Memory:
        advice = plain(seen.advice).reshape(*seen.shape, -1)
        if advice.shape[2] != len(self.prior):
            raise ReplayError(f"The learner has {len(self.prior)} experts, but got advice from {advice.shape[2]}.")
        return self._memory(advice, explores=self.explores and not frozen)

    def _memory(self, advice: Floats, explores: bool) -> Memory:
        learned = (self.prior, self.regret, self.gap, self.tuned_for)
        scratch = (np.zeros(1), *np.zeros((3, len(self.prior))))
        return Memory(advice, np.empty(0), self.schedule, float(self.variance), explores, *learned, *scratch)


@dataclass
class Exp4(Learner):
    """Compete with the best of M experts, at a regret of sqrt(2 T N ln M).

    `experts` are policies or classifiers to fit, in a list or by name. `prior` gives their starting weights.
    """

    name: ClassVar = "exp4"
    sees: ClassVar = "advice"
    state: ClassVar = Exp4State

    experts: Sequence[Any] | Mapping[str, Any] | None = None
    rate: float | str = "adaptive"
    baseline: float | str = "auto"
    prior: Sequence[float] | Floats | None = None

    def start(self, problem: Problem) -> Exp4State:
        return self.state(
            **self._basics(problem),
            variance=self._variance(problem),
            prior=self._prior(problem.experts),
            regret=np.zeros(problem.experts),
            gap=np.zeros(1),
            tuned_for=np.zeros(1),
        )

    def bound(self, problem: Problem, rounds: Floats) -> Floats:
        return hedge.bound(Schedule.of(self.rate, problem.horizon), rounds, problem.experts, self._variance(problem))

    def _variance(self, problem: Problem) -> float:
        return float(problem.actions)

    def _prior(self, experts: int) -> Floats:
        if experts < 1:
            raise ReplayError(f"{self.name} needs at least one expert.")
        try:
            prior = np.ones(experts) if self.prior is None else np.array(self.prior, dtype=float)
        except (TypeError, ValueError):
            prior = np.empty(0)
        if prior.shape != (experts,) or not (np.isfinite(prior) & (prior > 0)).all():
            raise ReplayError(f"prior must hold a positive weight for each of {experts} experts, not {self.prior!r}.")
        return prior / prior.sum()
