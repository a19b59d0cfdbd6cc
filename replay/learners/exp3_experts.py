"""EXP3 over experts: each expert is an arm, and only the one that was followed learns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from replay.arrays import Floats
from replay.compiling import kernel
from replay.learners.exp4 import Exp4, Exp4State, weigh
from replay.learners.hedge import Hedge, charged, explored
from replay.learners.loop import Feedback, draw_from
from replay.learners.protocol import Problem
from replay.learners.rates import Round


@kernel
def update(hedge: Hedge, advice: Floats, now: Round, q: Floats, told: Feedback) -> Hedge:
    """y(j) = l / q(j) for the expert j that was followed.

    Drawing j from q and then the action from π_j is the same as drawing the action from the mixture p and then
    j in proportion to q(j) π_j(a). The second order also works where a logger drew the action; live, it has p(a) too.
    """
    trust = explored(q, hedge, now)
    shares = trust * advice[told.action]
    p = shares.sum()
    followed = draw_from(shares, told.draw * p)
    y = np.zeros(len(q))
    y[followed] = (told.loss - told.baseline) / trust[followed] * p / told.probability
    return charged(hedge, q, y, now)


class Exp3ExpertsState(Exp4State):
    steps: ClassVar = (weigh, update)


@dataclass
class Exp3Experts(Exp4):
    """Compete with the best of M experts, at a regret of sqrt(2 T M ln M). The settings are those of `Exp4`."""

    name: ClassVar = "exp3-experts"
    state: ClassVar = Exp3ExpertsState

    def _variance(self, problem: Problem) -> float:
        return float(problem.experts)
