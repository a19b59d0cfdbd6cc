"""Training on a log whose action is an amount."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from replay.errors import ReplayError
from replay.learners.domains import Box
from replay.learners.fkm import Fkm, FkmState
from replay.learners.protocol import Problem, Tally
from replay.logs.log import Log
from replay.logs.needs import NOTHING
from replay.policies.continuous import Smoothed, logged_span
from replay.policies.fingerprint import Fingerprint
from replay.policies.learned import LearnedPolicy, Provenance
from replay.training.replaying import Entrant, Run
from replay.training.split import Split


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

    def policy(self, split: Split, explore: float, earlier: LearnedPolicy | None) -> LearnedPolicy:
        if explore:
            raise ReplayError("A continuous policy explores within its bandwidth already. Leave out --explore.")
        runs = self.log.between(0, self.rows).map(lambda batch: Fingerprint.stretches(batch, self.rows))
        history = Provenance.of(self.winner.learner, self.log, split.rows, NOTHING, list(runs), earlier)
        return LearnedPolicy(self.winner.agent, 0.0, None, None, history, pl.DataFrame({"position": [0]}))


def train_fkm(
    learner: Fkm, log: Log, problem: Problem, state: FkmState | None = None
) -> tuple[Smoothed, FkmState, Tally]:
    """Replay a log in order, from the start or from `state`. Without a domain, the learner takes the logged span."""
    if not log.roles.continuous:
        raise ReplayError("fkm learns an amount, so it needs a log whose action is one: say --continuous.")
    if state is None:
        low, high = logged_span(log)
        if learner.domain is None and not low < high:
            raise ReplayError(f"{log.name} needs two different amounts before fkm can learn from it.")
        # A slope is the steadier the nearer the baseline is to the mean loss, so that is tracked.
        state = replace(learner, domain=learner.domain or Box(low, high)).start(replace(problem, usual_loss=None))
        _check_domain(state, low, high)
    tally = Tally()
    for action, reward, density, weight in log.map(lambda b: (b.action.to_numpy(), b.reward, b.propensity, b.events)):
        tally += state.replay(action[:, None], 0.0 - reward, density, weight)
    return Smoothed(state.action.item(), state.bandwidth.item()), state, tally


def _check_domain(state: FkmState, low: float, high: float) -> None:
    if len(state.x) != 1:
        raise ReplayError("A log holds one amount a row, so the domain of fkm must be an interval: Box(low, high).")
    if abs(state.domain.center.item() - (low + high) / 2) + state.domain.scale.item() > 1.1 * (high - low) / 2:
        raise ReplayError(
            f"The domain of fkm goes beyond the logged amounts, which run from {low:.4g} to {high:.4g}."
            " The log cannot speak for the rest: narrow the domain, or leave it out."
        )
