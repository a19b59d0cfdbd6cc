"""The trainer of FKM, on a log of continuous actions."""

from dataclasses import dataclass, replace

import numpy as np

from replay.errors import ReplayError
from replay.learners.domains import Box
from replay.learners.fkm import Fkm, FkmState
from replay.learners.protocol import Logged, Observations, Problem, Totals
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.policies.continuous import Smoothed, logged_span
from replay.training.trainers.base import Lesson, Trainer


@dataclass(eq=False)
class FkmTrainer(Trainer):
    state: FkmState

    @classmethod
    def start(cls, learner: Fkm, log: Log, problem: Problem) -> FkmTrainer:
        """Without a domain, the learner takes the logged span."""
        low, high = logged_span(log)
        if learner.domain is None and not low < high:
            raise ReplayError(f"{log.name} needs two different amounts before fkm can learn from it.")
        domain = learner.domain or Box(low, high)
        if len(domain.center) != 1:
            raise ReplayError("A log holds one amount a row, so the domain of fkm must be an interval: Box(low, high).")
        if abs(domain.center.item() - (low + high) / 2) + domain.scale.item() > 1.1 * (high - low) / 2:
            raise ReplayError(
                f"The domain of fkm goes beyond the logged amounts, which run from {low:.4g} to {high:.4g}."
                " The log cannot speak for the rest: narrow the domain, or leave it out."
            )
        return cls(replace(learner, domain=domain).start(problem))

    def lesson(self, batch: Batch) -> Lesson:
        logged = Logged(batch.action.to_numpy(), 0.0 - batch.reward, batch.propensity, batch.events)
        return Lesson(logged, Observations(), np.arange(0))

    def learn(self, lesson: Lesson, keep: float | None = None) -> Totals:
        amount, loss, density, weight = lesson.logged
        return self.state.replay(amount[:, None].astype(float), loss, density, weight)

    def freeze(self) -> Smoothed:
        return Smoothed(self.state.action.item(), self.state.bandwidth.item())
