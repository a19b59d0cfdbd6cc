"""What a policy thinks each action is worth, for rules to be fitted to."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.models.base import Model
from replay.models.rules.gains import Gains
from replay.models.rules.tree import RuleTree
from replay.policies.base import Policy, TargetPolicy, in_full
from replay.policies.greedy import Argmax
from replay.policies.mixtures import NEGLIGIBLE, Exploring, Mixture


@dataclass(frozen=True)
class Teacher:
    """A policy without its exploration, which no rule should imitate."""

    policy: Policy

    @classmethod
    def of(cls, policy: TargetPolicy) -> Teacher:
        return cls.of(policy.policy) if isinstance(policy, Exploring) else cls(in_full(policy))

    @property
    def rules(self) -> RuleTree | None:
        """Those that it plays, if it is made of rules already."""
        model = _played_model(self.policy)
        return model if isinstance(model, RuleTree) else None

    def worth(self, contexts: Contexts) -> Floats:
        """Rows × choices. Scores tell a close call from a clear one, but speak only for a plain `Argmax`."""
        if model := _played_model(self.policy):
            values = model.values(contexts)
            if (np.abs(values[contexts.choices.offered]) < 1e30).all():
                return values
        return self.policy.probabilities(contexts)

    def gains(self, rows: Batch) -> Gains:
        return Gains.of(rows, self.policy.probabilities, self.worth)


def _played_model(policy: TargetPolicy) -> Model | None:
    if isinstance(policy, Mixture):
        followed = (each for each, weight in zip(policy.experts, policy.weights, strict=True) if weight > NEGLIGIBLE)
        first, *others = map(_played_model, followed)
        return first if all(other is first for other in others) else None
    return policy.model if type(policy) is Argmax else None
