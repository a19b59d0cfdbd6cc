"""Training on a log whose action is an amount."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from replay.continuous import Smoothed, train_fkm
from replay.errors import ReplayError
from replay.learners import Fkm
from replay.learners.fkm import FkmState
from replay.learners.protocol import Problem
from replay.logs.log import Log
from replay.logs.needs import NOTHING
from replay.policies.fingerprint import Fingerprint
from replay.policies.learned import LearnedPolicy, Provenance
from replay.training.replaying import Entrant, Run


@dataclass(frozen=True, eq=False)
class Tuned(Smoothed):
    """The amount that FKM settled on, and the state from which it can carry on."""

    state: FkmState = field(kw_only=True)


@dataclass
class AmountRun(Run):
    @classmethod
    def of(cls, learners: dict[str, Any], log: Log, rows: int, problem: Problem, earlier: Any = None) -> AmountRun:
        if not all(isinstance(learner, Fkm) for learner in learners.values()):
            raise ReplayError("This log's action is an amount, which only --learner fkm can learn.")
        if problem.mode != "ips":
            raise ReplayError(
                "No logged amount equals the learner's, so fkm cannot use --mode rejection. Leave it out."
            )
        training, entrants = log.between(0, rows), []
        for name, learner in learners.items():
            played, state, tally = train_fkm(learner, training, problem, earlier and deepcopy(earlier.core.state))
            tuned = Tuned(played.action, played.bandwidth, state=state)
            entrants.append(Entrant(name, learner.name, tuned, tally, 0.0 - training.census.total_reward))
        return cls(log, entrants, rows)

    def policy(self, explore: float, earlier: LearnedPolicy | None) -> LearnedPolicy:
        if explore:
            raise ReplayError("A continuous policy explores within its bandwidth already. Leave out --explore.")
        runs = self.log.between(0, self.rows).map(lambda batch: Fingerprint.stretches(batch, self.rows))
        history = Provenance.of(self.winner.learner, self.log, self.rows, NOTHING, list(runs), earlier)
        return LearnedPolicy(self.winner.agent, 0.0, None, None, history, pl.DataFrame({"position": [0]}))
