"""What a policy thinks each action is worth, for rules to be fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.models.rules.gains import Gains
from replay.models.rules.tree import RuleTree
from replay.policies.base import UNSCORED, Policy, TargetPolicy, in_full
from replay.policies.constrained import Constrained
from replay.policies.filled import Filled
from replay.policies.mixtures import Exploring


@dataclass(frozen=True)
class Teacher:
    """A policy without its exploration, which no rule should imitate."""

    policy: Policy

    @classmethod
    def of(cls, policy: TargetPolicy) -> Teacher:
        if isinstance(policy, Filled):
            return cls(replace(policy, policy=cls.of(policy.policy).policy))
        if isinstance(policy, Constrained):
            return cls(replace(policy, epsilon=0.0))
        return cls.of(policy.policy) if isinstance(policy, Exploring) else cls(in_full(policy))

    @property
    def rules(self) -> RuleTree | None:
        """Those that it plays, if it is made of rules already."""
        model = self.policy.played_scorer
        return model if isinstance(model, RuleTree) else None

    def worth(self, contexts: Contexts) -> Floats:
        """Rows × choices. Scores tell a close call from a clear one, but speak only for a plain `Argmax`."""
        if model := self.policy.played_scorer:
            values = model.values(contexts)
            if (np.abs(values[contexts.choices.offered]) < -UNSCORED).all():
                return values
        return self.policy.probabilities(contexts)

    def gains(self, rows: Batch) -> Gains:
        return Gains.of(rows, self.policy.probabilities, self.worth)
