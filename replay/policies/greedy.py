"""The best action by a model's scores."""

from dataclasses import dataclass

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.logs.needs import Needs
from replay.models.base import Model
from replay.policies.base import Policy


@dataclass(frozen=True)
class Argmax(Policy):
    model: Model

    @property
    def needs(self) -> Needs:
        return self.model.needs

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.remembered(self, lambda: contexts.choices.best(self.model.scores(contexts)))
