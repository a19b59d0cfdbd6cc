"""The trainers of EXP3, S-EXP3 and ε-greedy, which keep a number for each action."""

from dataclasses import dataclass, replace

from replay.learners.epsilon_greedy import EpsilonGreedyState
from replay.learners.exp3 import Exp3State
from replay.learners.protocol import Observations
from replay.learners.rates import ADAPTIVE, FIXED
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.models.cells import Cells
from replay.policies.tables import Shares, SoftmaxTable
from replay.training.trainers.base import ActionTrainer


@dataclass(eq=False)
class Exp3Trainer(ActionTrainer):
    state: Exp3State
    cells: Cells | None = None

    @property
    def needs(self) -> Needs:
        return self.cells.needs | CHOICES if self.cells else CHOICES

    def observe(self, contexts: Contexts) -> Observations:
        return replace(super().observe(contexts), cells=self.cells.numbers(contexts) if self.cells else None)

    def meet(self, contexts: Contexts) -> None:
        super().meet(contexts)
        self.cells = self.cells and self.cells.with_keys(self.cells.found_in(contexts))

    def meet_log(self, log: Log) -> None:
        super().meet_log(log)
        self.cells = self.cells and self.cells.with_those_of(log)

    def freeze(self) -> SoftmaxTable:
        cells, kind = len(self.cells.keys) if self.cells else 1, self.state.schedule.kind
        self.state.make_room(cells, len(self.ids))
        scores, rates = self.state.memory.regret[:cells, : len(self.ids)].copy(), self.state.rates[:cells]
        return SoftmaxTable(
            self.cells, self.ids, scores, rates, "none" if kind == FIXED else "log" if kind == ADAPTIVE else "root"
        )


@dataclass(eq=False)
class EpsilonGreedyTrainer(ActionTrainer):
    state: EpsilonGreedyState

    def freeze(self) -> Shares:
        return Shares(self.ids, self.state.shares(len(self.ids)))
