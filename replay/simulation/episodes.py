"""One learner played live against one environment, with one seed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.errors import ReplayError
from replay.learners import Exp4, Fkm
from replay.learners.protocol import Observations, Problem
from replay.learners.state import Learner
from replay.logs.batch import MAX_CELLS, Contexts
from replay.logs.needs import Needs
from replay.logs.rows import as_contexts
from replay.simulation.environment import ContinuousEnvironment, Environment, Panel
from replay.training.playing import contexts_log, played
from replay.training.trainers import trainer_for
from replay.training.trainers.base import DiscreteTrainer

POINTS = 50
EXAMPLES = 5000
RIVALS = {"actions": "the best action", "cells": "the best action for each context", "advice": "the best expert"}


def checkpoints(horizon: int) -> Ints:
    """The rounds at which curves are read: close enough for a linear axis and for a logarithmic one."""
    both = np.concatenate([np.linspace(1, horizon, POINTS), np.geomspace(1, horizon, POINTS)])
    return np.unique(both.round().astype(int))


class Episode(ABC):
    """Iterating plays it, a stretch of rounds at a time. Losses are expected ones, given what the learner played."""

    rival: str

    def __init__(self, learner: Learner, problem: Problem) -> None:
        self.learner, self.problem, self.horizon = learner, problem, problem.horizon or 0
        self.rng = np.random.default_rng([problem.seed, 1])
        self.loss = 0.0
        self.regret: list[float] = []  # At each checkpoint.
        self.width = 1  # Of the arrays that a round takes.

    def __iter__(self) -> Iterator[int]:
        step = max(MAX_CELLS // self.width, 1)
        for first, last in pairwise([0, *checkpoints(self.horizon)]):
            for start in range(first, last, step):
                rounds = np.arange(start, min(start + step, last))
                self.loss += self.play(rounds)
                yield len(rounds)
            self.regret.append(self.loss - self.rival_loss(last))

    @abstractmethod
    def play(self, rounds: Ints) -> float: ...

    @abstractmethod
    def rival_loss(self, rounds: int) -> float: ...


@dataclass(eq=False)
class PanelTrainer(DiscreteTrainer):
    panel: Panel

    @property
    def needs(self) -> Needs:
        return Needs.of(self.panel.columns, choices=True)

    def observe(self, contexts: Contexts) -> Observations:
        return Observations(advice=self.panel.advise(contexts.table(self.panel.columns)))


class DiscreteEpisode(Episode):
    def __init__(self, learner: Learner, world: Environment, problem: Problem) -> None:
        super().__init__(learner, replace(problem, actions=len(world.ids)))
        self.world, self.trainer = world, self._start(world)
        self.problem = self.trainer.state.problem
        self.width = self.problem.actions * max(self.problem.experts, 8)
        self.clairvoyant = learner.sees not in RIVALS and world.is_iid
        self.rival = "the best possible policy" if self.clairvoyant else RIVALS.get(learner.sees, RIVALS["actions"])
        self.totals = np.zeros((0, self.problem.experts or self.problem.actions))  # Of each rival, in each cell.

    def play(self, rounds: Ints) -> float:
        draw = self.world.draw(rounds, self.horizon, self.rng)
        contexts = as_contexts(draw.contexts.to_dict(), self.trainer.needs, rounds, self.world.ids)
        self.trainer.meet(contexts)
        seen = self.trainer.observe(contexts)
        column, p = self.trainer.state.play(seen, draw.losses)
        at = np.arange(len(rounds)), column
        self.last = draw.contexts, played(contexts, column, p[at], draw.losses[at])
        self.trainer.pass_on(self.last[1])
        self._score_rivals(seen, draw.expected)
        return float((p * draw.expected).sum())

    def rival_loss(self, rounds: int) -> float:
        return float(self.totals.min(axis=1).sum())

    def frame(self) -> pl.DataFrame:
        """The last stretch, as a log."""
        contexts, batch = self.last
        if taken := {"action", "propensity", "loss"} & set(contexts.columns):
            raise ReplayError(f"The log needs the name {taken.pop()!r}, which a context column has. Rename that one.")
        return contexts.with_columns(action=batch.action, propensity=batch.propensity, loss=0.0 - batch.reward)

    def _start(self, world: Environment) -> DiscreteTrainer:
        learner = self.learner
        if isinstance(learner, Exp4) and learner.experts is None:
            if isinstance(panel := world.panel(), Panel):
                return PanelTrainer(learner.start(replace(self.problem, experts=panel.size)), panel)
            learner = replace(learner, experts=panel)
        examples = world.draw(np.arange(EXAMPLES), EXAMPLES, np.random.default_rng(0)).contexts
        return trainer_for(learner, contexts_log(examples, world.ids), self.problem)

    def _score_rivals(self, seen: Observations, expected: Floats) -> None:
        if seen.advice is not None:
            expected = (expected.ravel() @ seen.advice.reshape(expected.size, -1))[None]
        elif self.clairvoyant:
            expected = expected.min(axis=1, keepdims=True)
        cells = np.zeros(len(expected), int) if seen.cells is None else seen.cells
        self.totals = np.pad(self.totals, [(0, max(cells.max() + 1 - len(self.totals), 0)), (0, 0)])
        np.add.at(self.totals, cells, expected)


class ContinuousEpisode(Episode):
    rival = "the best point"

    def __init__(self, learner: Fkm, world: ContinuousEnvironment, problem: Problem) -> None:
        own = learner.domain
        if own is not None and len(own.center) != len(world.best_action):
            raise ReplayError(f"The domain of fkm must have {len(world.best_action)} dimensions here, or be left out.")
        lipschitz = world.lipschitz if own is None else None
        learner = replace(learner, domain=own or world.domain)
        super().__init__(learner, replace(problem, lipschitz=lipschitz))
        self.world, self.state = world, learner.start(self.problem)
        self.width = 8 * len(world.best_action)

    def play(self, rounds: Ints) -> float:
        drawn, directions = self.world.draw(len(rounds), self.rng), self.state.directions(rounds[0], len(rounds))
        return float(self.world.expected_loss(self.state.play(self.world.loss, drawn, directions).action).sum())

    def rival_loss(self, rounds: int) -> float:
        return float(rounds * self.world.expected_loss(self.world.best_action[None])[0])
