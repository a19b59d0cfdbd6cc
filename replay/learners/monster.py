"""Taming the Monster, or ILOVETOCONBANDITS (Agarwal, Hsu, Kale, Langford, Li and Schapire, 2014).

After each doubling of the rounds it finds weights Q over a few policies which have low regret on the past, and yet
explore enough that every policy in the oracle's class is estimated the more exactly the better it looks.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from replay.arrays import Floats, Ints, Matrix
from replay.compiling import kernel
from replay.errors import ReplayError
from replay.learners.history import History
from replay.learners.loop import IPS, PREDICT, REJECTION, Feedback, Rounds
from replay.learners.protocol import Observations, Problem
from replay.learners.rates import Round
from replay.learners.state import Learner, State, plain

PSI = 1.0  # The paper's 100 serves its proof.
MOST_STEPS = 200
MOST_ROWS, MOST_ENTRIES = 20_000, 500_000  # of the history after thinning
STRETCH = 8192  # rows scored at once

Rule = Callable[[Matrix, Ints], Floats]  # features and codes -> (rows, C) probabilities


@runtime_checkable
class Oracle(Protocol):
    def best(self, features: Matrix, codes: Ints, rewards: Floats) -> Rule:
        """The policy of its class that collects most of these (rows, C) rewards."""


def smoothed(mixture: Floats, codes: Ints, m: float) -> Floats:
    """Q^m(a | x) = (1 - N m) Q(a | x) + m."""
    on_offer = codes >= 0
    actions = on_offer.sum(axis=1, keepdims=True)
    floor = np.minimum(m, 1 / actions)
    return (1 - actions * floor) * mixture + floor * on_offer


def optimise(
    past: History, m: float, oracle: Oracle, known: list[Rule], calls: int, steps: int = MOST_STEPS
) -> tuple[list[Rule], Floats, int]:
    """The paper's coordinate descent. Returns policies, their weights Q, and the index of the best so far.

    A step on a known policy costs no oracle call, so the oracle is asked only when none of those has D > 0.
    """
    n = int((past.codes >= 0).sum(axis=1).max())
    share = (past.weight / past.weight.sum())[:, None]
    rewards = np.zeros(past.codes.shape)
    rewards[np.arange(len(past)), past.column] = share[:, 0] * past.gain / past.probability

    policies = [oracle.best(past.features, past.codes, rewards), *known]
    choices = sparse.vstack([_choices(policy, past) for policy in policies], format="csr")
    q = np.zeros(len(policies))
    asked = False
    for _ in range(steps):
        earned = choices @ rewards.ravel()
        allowed = 2 * n + (earned.max() - earned) / (PSI * m)  # 2N + b
        q *= 2 * n / max(q @ allowed, 2 * n)
        inverse = 1 / np.maximum(smoothed((q @ choices).reshape(rewards.shape), past.codes, m), m)
        v = choices @ (share * inverse).ravel()
        worst = int(np.argmax(v - allowed))
        if (d := v[worst] - allowed[worst]) > 0:
            q[worst] += (v[worst] + d) / (2 * (1 - n * m) * (choices[[worst]] @ (share * inverse**2).ravel())[0])
            asked = False
        elif asked or calls == 0:
            break
        else:
            policies.append(oracle.best(past.features, past.codes, share * inverse + rewards / (PSI * m)))
            choices = sparse.vstack([choices, _choices(policies[-1], past)], format="csr")
            q, asked, calls = np.append(q, 0.0), True, calls - 1
    return policies, q / max(q.sum(), 1.0), int(np.argmax(choices @ rewards.ravel()))


def _choices(policy: Rule, past: History) -> sparse.csr_array:
    """One long row, nearly all zeros."""
    return sparse.csr_array(policy(past.features, past.codes).reshape(1, -1))


@kernel
def weigh(memory: None, p: Floats, now: Round) -> tuple[Floats, Floats]:
    """Within an epoch nothing changes, so whole stretches of rows are scored ahead."""
    return p, p


@kernel
def update(memory: None, seen: Floats, now: Round, p: Floats, told: Feedback) -> None:
    """It learns between epochs."""


@dataclass(kw_only=True)
class MonsterState(State):
    steps: ClassVar = (weigh, update)

    oracle: Oracle
    searches: int
    epoch_end: int = 16
    floor: float = 1.0
    policies: list[Rule] = field(default_factory=list)  # the best so far comes first
    q: Floats = field(default_factory=lambda: np.zeros(0))
    past: History | None = None

    @property
    def skips(self) -> bool:
        return False

    def inputs(self, seen: Observations) -> Floats:
        assert seen.codes is not None
        mixture = np.zeros(seen.shape)
        for weight, policy in zip(self.q, self.policies, strict=True):
            mixture += weight * policy(seen.features, seen.codes)
        return plain(smoothed(mixture, seen.codes, self.floor))

    def run(self, mode: int, seen: Observations, rounds: Rounds, until: int = sys.maxsize) -> int:
        if mode == PREDICT:
            return super().run(mode, seen, rounds)
        most = min(MOST_ROWS, max(MOST_ENTRIES // self.problem.actions, 500))
        start = 0
        while start < len(rounds.position):
            until = min(self.epoch_end, self.rounds + 2 * most - len(self.past or ()))
            ahead = slice(start, start + (STRETCH if mode == REJECTION else min(STRETCH, until - self.rounds)))
            done = slice(start, start + super().run(mode, seen[ahead], rounds.part(ahead), until=until))
            self._remember(seen[done], rounds.part(done), weighted=mode == IPS, most=most)
            if self.past and self.rounds >= self.epoch_end:
                self._refit(self.past)
            start = done.stop
        return start

    def _remember(self, seen: Observations, rounds: Rounds, weighted: bool, most: int) -> None:
        kept = np.flatnonzero(rounds.probability > 0)
        seen, weight = seen[kept], rounds.weight[kept] if weighted else np.ones(len(kept))
        assert seen.codes is not None
        new = History(
            seen.features, seen.codes, rounds.column[kept], rounds.loss[kept], rounds.probability[kept] * weight, weight
        )
        self.past = self.past + new if self.past else new
        if len(self.past) >= 2 * most:
            self.past = self.past.thinned(most, np.random.default_rng([self.problem.seed, self.rounds]))

    def _refit(self, past: History) -> None:
        self.epoch_end *= 2
        if not past.gain.any():
            return  # Until two outcomes differ, uniform play is as good as any.
        n = int((past.codes >= 0).sum(axis=1).max())
        self.floor = min(1 / (2 * n), 1 / math.sqrt(n * self.rounds))  # Without the paper's ln(16 t² |Π| / δ).
        policies, q, leader = optimise(past, self.floor, self.oracle, self.policies, self.searches)
        q[leader] += 1 - q.sum()
        order = [leader, *(index for index, weight in enumerate(q) if weight and index != leader)]
        self.policies, self.q = [policies[index] for index in order], q[order]


@dataclass
class Monster(Learner):
    """Compete with every policy that a classifier can express, at a regret of order sqrt(T N ln M) on i.i.d. rounds.

    `oracle` is an unfitted scikit-learn classifier: logistic regression unless given. In each epoch it is fitted once
    to find the best policy, and up to `searches` times more to find policies that are explored too little.
    """

    name: ClassVar = "monster"
    sees: ClassVar = "features"

    oracle: object = None
    searches: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.searches, int) or self.searches < 0:
            raise ReplayError(f"searches must be a whole number, 0 or more, not {self.searches!r}.")

    def start(self, problem: Problem) -> MonsterState:
        if not isinstance(self.oracle, Oracle):
            raise ReplayError(
                "To start Monster by hand, give it an oracle with a method best(features, codes, rewards)."
            )
        return MonsterState(**self._basics(problem), oracle=self.oracle, searches=self.searches)
