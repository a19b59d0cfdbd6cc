"""EXP4: Hedge over experts, all of whom learn from every action (Auer, Cesa-Bianchi, Freund and Schapire, 2002).

`advice[i, j]` is π_j(i), expert j's probability of action i. On a log the logger's probability stands for p(a).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from replay.arrays import Floats, as_floats
from replay.compiling import kernel
from replay.errors import ReplayError
from replay.learners.hedge import Hedge, bound, charged, explored, forgiven, weights
from replay.learners.loop import Feedback
from replay.learners.protocol import Logged, Observations, Problem, Totals
from replay.learners.rates import Round, Schedule
from replay.learners.state import Learner, State, plain


@kernel
def weigh(hedge: Hedge, advice: Floats, now: Round) -> tuple[Floats, Floats]:
    q = weights(hedge, now)  # q(j) ∝ exp(-η Σ y(j)), summed over earlier rounds
    p = advice @ explored(q, hedge, now)  # p(i) = Σ q(j) π_j(i)
    return p, q


@kernel
def update(hedge: Hedge, advice: Floats, now: Round, q: Floats, told: Feedback) -> Hedge:
    estimate = (told.loss - told.baseline) / told.probability  # l̂(a) = l / p(a), and 0 for the other actions
    y = advice[told.action] * estimate  # y(j) = Σ π_j(i) l̂(i)
    return forgiven(charged(hedge, q, y, now), now)


@dataclass(kw_only=True)
class Exp4State(State):
    steps: ClassVar = (weigh, update)
    memory: Hedge

    @property
    def weights(self) -> Floats:
        return weights(self.memory, self.next_round)

    @property
    def frozen_weights(self) -> Floats:
        """A hedge pays only while there is more to learn. At the textbook's rates it stays, as in the textbook."""
        if self.rate != "adaptive":
            return self.weights
        leads = self.weights >= self.weights.max() * (1 - 1e-9)
        return leads / leads.sum()

    def replay_estimates(self, losses: Floats, weight: Floats) -> Totals:
        """Learn from rows × experts estimates of the loss, such as doubly robust ones, in place of those by IPS."""
        ones = np.ones(len(weight))  # A loss of 1 at a propensity of 1 charges each expert its advice.
        logged = Logged(np.zeros(len(weight), np.int64), self.baseline + ones, ones, weight)
        return self.replay(Observations(advice=losses - self.baseline), logged)

    def restart(self, prior: Floats) -> None:
        """With other experts, and the rate as it stands, so that a short log cannot overturn a long one by chance."""
        self.problem = replace(self.problem, experts=len(prior))
        self.memory = self.memory._replace(prior=prior, regret=np.zeros(len(prior)))

    def dismiss(self, expert: int, heir: int) -> None:
        """It gets no more weight. It is taken to advise as its heir does, so that it cannot run away with the lead."""
        prior, regret = self.memory.prior.copy(), self.memory.regret.copy()
        prior[expert], regret[expert] = 0.0, regret[heir]
        self.memory = self.memory._replace(prior=prior, regret=regret)

    def inputs(self, seen: Observations) -> Floats:
        assert seen.advice is not None
        if (given := seen.advice.shape[-1]) != len(self.memory.prior):
            raise ReplayError(f"The learner has {len(self.memory.prior)} experts, but got advice from {given}.")
        return plain(seen.advice).reshape(*seen.shape, given)


@dataclass
class Exp4(Learner):
    """Compete with the best of M experts, at a regret of sqrt(2 T N ln M).

    `experts` are policies or classifiers to fit, in a list or by name. `prior` gives their starting weights.
    """

    name: ClassVar = "exp4"
    sees: ClassVar = "advice"
    state: ClassVar = Exp4State
    experts: Sequence[object] | Mapping[str, object] | None = None
    rate: float | str = "adaptive"
    baseline: float | str = "auto"
    prior: ArrayLike | None = None

    def start(self, problem: Problem) -> Exp4State:
        hedge = Hedge(self._prior(problem.experts), np.zeros(problem.experts), self._variance(problem))
        return self.state(**self._basics(problem), memory=hedge)

    def bound(self, problem: Problem, rounds: Floats) -> Floats:
        return bound(Schedule.of(self.rate, problem.horizon), rounds, problem.experts, self._variance(problem))

    @property
    def is_textbook(self) -> bool:
        return super().is_textbook and self.prior is None

    def _variance(self, problem: Problem) -> float:
        return float(problem.actions)

    def _prior(self, experts: int) -> Floats:
        if experts < 1:
            raise ReplayError(f"{self.name} needs at least one expert.")
        prior = np.ones(experts) if self.prior is None else as_floats(self.prior)
        if prior.shape != (experts,) or not (np.isfinite(prior) & (prior > 0)).all():
            raise ReplayError(f"prior must hold a positive weight for each of {experts} experts, not {self.prior!r}.")
        return prior / prior.sum()
