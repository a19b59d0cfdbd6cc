"""The rules that turn a scorer into a policy."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.models.base import Model
from replay.policies.base import Policy, TargetPolicy
from replay.policies.drawing import Drawing


@dataclass(frozen=True, eq=False)
class Rule(Policy):
    model: Model

    @property
    def needs(self) -> Needs:
        return self.model.needs

    @property
    def scorer(self) -> Model:
        return self.model

    def check(self, log: Log) -> None:
        self.model.check(log)

    def doubts(self, log: Log) -> list[str]:
        return self.model.doubts(log)


@dataclass(frozen=True, eq=False)
class Argmax(Rule):
    """The action with the best score."""

    @property
    def played_scorer(self) -> Model:
        return self.model

    @property
    def reading(self) -> str | None:
        return self.model.reading and f"a scorer, whose highest score wins: {self.model.reading}"

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.remembered((self.model, "best"), lambda: contexts.choices.best(self.model.scores(contexts)))

    def drawing(self, contexts: Contexts) -> Drawing:
        return Drawing.of(self.preferences(contexts))


@dataclass(frozen=True, eq=False)
class Boltzmann(Rule):
    """Chances in proportion to exp(score / temperature)."""

    temperature: float

    @property
    def reading(self) -> str | None:
        return self.model.reading and f"a scorer, in a softmax at {self.temperature:g}: {self.model.reading}"

    def probabilities(self, contexts: Contexts) -> Floats:
        choices, scores = contexts.choices, self.model.values(contexts).astype(float, copy=False)
        scores = scores if choices.fixed else np.where(choices.offered, scores, -np.inf)
        best = np.nan_to_num(scores.max(axis=1, keepdims=True), neginf=0.0)
        return choices.normalised(np.exp((scores - best) / self.temperature))


@dataclass(frozen=True, eq=False)
class PolicyScores(Model):
    """The scores of a policy that has some. Its checks and doubts go with them."""

    policy: TargetPolicy

    @property
    def _model(self) -> Model:
        assert self.policy.scorer
        return self.policy.scorer

    @property
    def needs(self) -> Needs:
        return self._model.needs

    @property
    def is_reward(self) -> bool:
        return self._model.is_reward

    @property
    def reading(self) -> str | None:
        return self._model.reading

    def scores(self, contexts: Contexts) -> Floats:
        return self._model.values(contexts)

    def check(self, log: Log) -> None:
        self.policy.check(log)

    def doubts(self, log: Log) -> list[str]:
        return self.policy.doubts(log)
