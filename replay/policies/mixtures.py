"""Policies made of others."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.models.base import Model
from replay.policies.base import Policy, TargetPolicy, Wrapping, in_full
from replay.policies.drawing import Drawing

LEAST_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class Mixture(Policy):
    """Follows each expert for its share of the traffic."""

    experts: list[TargetPolicy]
    weights: Floats

    @cached_property
    def needs(self) -> Needs:
        return Needs.union([CHOICES, *(expert.needs for expert in self.experts)])

    @property
    def scorer(self) -> Model | None:
        """Experts that tie for the lead may be one and the same."""
        first, *others = (expert.scorer for _, expert in self._followed)
        return first if all(other is first for other in others) else None

    @cached_property
    def played_scorer(self) -> Model | None:
        return self.scorer if all(expert.played_scorer for _, expert in self._followed) else None

    def preferences(self, contexts: Contexts) -> Floats:
        return sum((share * expert.preferences(contexts) for share, expert in self._followed), np.zeros(1))

    def probabilities(self, contexts: Contexts) -> Floats:
        if len(self._followed) == 1:
            return self._followed[0][1].probabilities(contexts)
        return reduce(iadd, (share * expert.probabilities(contexts) for share, expert in self._followed))

    @property
    def ranks(self) -> bool:
        return any(expert.ranks for _, expert in self._followed)

    def drawing(self, contexts: Contexts) -> Drawing:
        return Drawing.mixing([(share, expert.drawing(contexts)) for share, expert in self._followed])

    def doubts(self, log: Log) -> list[str]:
        """An expert may itself be a trained policy, which has seen these rows."""
        return [doubt for expert in self.experts for doubt in expert.doubts(log)]

    @cached_property
    def _followed(self) -> list[tuple[float, Policy]]:
        weights = self.weights * (self.weights > LEAST_WEIGHT)
        shares = zip(weights / weights.sum(), self.experts, strict=True)
        return [(share, in_full(expert)) for share, expert in shares if share]


@dataclass(frozen=True, eq=False)
class Exploring(Wrapping):
    """Spreads a share of the traffic evenly, and leaves the rest to the policy."""

    policy: Policy
    epsilon: float

    @property
    def needs(self) -> Needs:
        return self.policy.needs | CHOICES

    @property
    def reading(self) -> str | None:
        return self.policy.reading and f"{self.policy.reading}; a share of {self.epsilon:g} is spread evenly"

    def probabilities(self, contexts: Contexts) -> Floats:
        mixed = (1 - self.epsilon) * self.policy.probabilities(contexts)
        mixed += contexts.choices.uniform(self.epsilon)
        return mixed

    def drawing(self, contexts: Contexts) -> Drawing:
        evenly = Drawing.of(np.zeros(contexts.choices.codes.shape))
        return Drawing.mixing([(1 - self.epsilon, self.policy.drawing(contexts)), (self.epsilon, evenly)])
