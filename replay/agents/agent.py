"""A learner at work: its state, and the observer through which it sees. As a policy it is the learner frozen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from replay.agents.observer import AdviceObserver, Observer, observer_for
from replay.arrays import Floats
from replay.errors import ReplayError
from replay.learners import Monster, OwnLearner, as_learner
from replay.learners.protocol import Problem, Tally
from replay.learners.state import Learner, State
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.policies.base import Policy
from replay.policies.fixed import Uniform
from replay.policies.spec import as_policy, loaded, named


@dataclass(eq=False)
class Agent(Policy):
    observer: Observer
    state: State

    @classmethod
    def start(cls, learner: Learner, log: Log, problem: Problem, experts: Any = None) -> Agent:
        """`log` shows what the contexts are like. `experts` serve a learner that needs some and has none."""
        panel = []
        if learner.sees == "advice":
            given = getattr(learner, "experts", None) or experts
            if not given:
                raise ReplayError(f"{learner.name} needs experts: give it policies, classifiers or other learners.")
            panel = [_expert(each, name, log, problem) for name, each in named(given, "experts").items()]
            if _needs_uniform(panel) and getattr(learner, "prior", None) is None:
                panel.append(Uniform())
        observer = observer_for(learner, log, panel, problem.seed)
        return cls(observer, observer.start(learner, problem))

    @property
    def needs(self) -> Needs:
        return self.observer.needs | CHOICES

    def probabilities(self, contexts: Contexts) -> Floats:
        return self.observer.probabilities(self.state, contexts)

    def doubts(self, log: Log) -> list[str]:
        """An expert may itself be a trained policy, which has seen these rows."""
        return [doubt for expert in self._experts for doubt in expert.doubts(log)]

    def replay(self, batch: Batch, keep: float | None = None) -> Tally:
        """Learn from rows that have been played, by this agent or by another."""
        self.observer.meet(batch)
        tally = self.state.replay(*self.observer.logged(batch, self.state.needs(0.0 - batch.reward)), keep)
        self.teach(batch)
        return tally

    @property
    def pupils(self) -> list[Agent]:
        """The experts that are learners themselves, and so give advice that depends on the past."""
        return [expert for expert in self._experts if isinstance(expert, _Pupil)]

    @property
    def _experts(self) -> list[Policy]:
        return self.observer.experts if isinstance(self.observer, AdviceObserver) else []

    def teach(self, batch: Batch) -> None:
        for pupil in self.pupils:
            pupil.replay(batch)


class _Pupil(Agent):
    """It learns from the rounds that its master plays, as from a log, and its advice explores."""

    def probabilities(self, contexts: Contexts) -> Floats:
        return self.state.probabilities(self.observer.observe(contexts), frozen=False)


def _needs_uniform(panel: list[Policy]) -> bool:
    """An expert that learns must be shown actions that no expert would advise yet."""
    return any(isinstance(expert, _Pupil) for expert in panel) and Uniform() not in panel


def _expert(given: Any, name: str, log: Log, problem: Problem) -> Policy:
    given = loaded(given)
    if hasattr(given, "fit") and not hasattr(given, "classes_"):
        given = Monster(given, searches=0)  # That is the classifier, refitted whenever the rounds double.
    if isinstance(given, Learner | OwnLearner):
        return _Pupil.start(as_learner(given), log, replace(problem, mode="live"))
    return as_policy(given, log, f"The expert {name}")
