"""The trainer of Monster, whose oracle sees the encoded contexts."""

from dataclasses import dataclass, replace

from replay.arrays import Floats
from replay.learners.monster import MonsterState
from replay.learners.protocol import Observations
from replay.logs.batch import Contexts
from replay.logs.needs import Needs
from replay.models.actions import ActionModel
from replay.models.encoding import ContextEncoder
from replay.policies.adapters import Computed, name_of
from replay.policies.base import Policy
from replay.policies.fixed import Uniform
from replay.policies.greedy import Argmax
from replay.training.trainers.base import ActionTrainer
from replay.training.trainers.oracle import BestClass


@dataclass(eq=False)
class MonsterTrainer(ActionTrainer):
    state: MonsterState
    encoder: ContextEncoder

    @property
    def needs(self) -> Needs:
        return self.encoder.needs

    def observe(self, contexts: Contexts) -> Observations:
        return replace(super().observe(contexts), features=self.encoder.matrix(contexts))

    def freeze(self) -> Policy:
        """The best policy so far."""
        if not self.state.policies:
            return Uniform()
        if isinstance(best := self.state.policies[0], BestClass):
            return Argmax(ActionModel(self.encoder, self.ids, best.model))
        return Computed(name_of(self.state.oracle), self._best, self.needs)

    def _best(self, contexts: Contexts) -> Floats:
        seen = self.observe(contexts)
        assert seen.codes is not None
        return self.state.policies[0](seen.features, seen.codes)
