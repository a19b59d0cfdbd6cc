"""EXP3 over experts: each expert is an arm, and only the one that was followed learns."""

from dataclasses import dataclass
from typing import ClassVar

from replay.learners.compiling import fill, kernel
from replay.learners.exp4 import Exp4, Exp4State, Memory, charge, weigh
from replay.learners.loop import Rounds, draw_from
from replay.learners.protocol import Observations, Problem


@kernel
def update(m: Memory, row: int, column: int, loss: float, baseline: float, divisor: float) -> None:
    """y(j) = l / q(j) for the expert j that was followed.

    Drawing j from q and then the action from π_j is the same as drawing the action from the mixture p and then
    j in proportion to q(j) π_j(a). The second order also works where a logger drew the action; live, p / divisor is 1.
    """
    p = 0.0
    for j in range(len(m.y)):
        m.y[j] = m.trust[j] * m.advice[row, column, j]
        p += m.y[j]
    followed = draw_from(m.y, m.luck[row] * p)
    fill(m.y, 0.0)
    m.y[followed] = (loss - baseline) / m.trust[followed] * p / divisor
    charge(m)


@dataclass(kw_only=True)
class Exp3ExpertsState(Exp4State):
    steps: ClassVar = (weigh, update)

    def memory(self, seen: Observations, rounds: Rounds, frozen: bool) -> Memory:
        return super().memory(seen, rounds, frozen)._replace(luck=self._draws(rounds, "learner"))


@dataclass
class Exp3Experts(Exp4):
    """Compete with the best of M experts, at a regret of sqrt(2 T M ln M). The settings are those of `Exp4`."""

    name: ClassVar = "exp3-experts"
    state: ClassVar = Exp3ExpertsState

    def _variance(self, problem: Problem) -> float:
        return float(problem.experts)
