"""The policy protocol."""

from abc import ABC, abstractmethod

import numpy as np

from replay.arrays import Flags, Floats
from replay.errors import ReplayError
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.models.base import Model
from replay.policies.drawing import Drawing

UNSCORED = -1e30  # The worth of an action with an empty score. It comes last, but is not banned.


class TargetPolicy(ABC):
    """All that inverse-propensity replay asks of a policy."""

    @property
    def needs(self) -> Needs:
        """What must be read for it. Without `choices`, it is asked only for the target probability."""
        return CHOICES

    @abstractmethod
    def logged_probability(self, batch: Batch) -> Floats:
        """The target probability: its probability of each logged action, or its density at each logged amount."""

    @property
    def shortcoming(self) -> str:
        return "The policy gives only the logged action's probability, but this job needs every action's."

    @property
    def scorer(self) -> Model | None:
        """The scores by which it chooses, if it has any."""
        return None

    @property
    def played_scorer(self) -> Model | None:
        """Its scorer, if it simply plays the best score."""
        return None

    @property
    def reading(self) -> str | None:
        """How the user's model in it was read, in a line."""
        return None

    def shares_between(self, contexts: Contexts, edges: Floats) -> Floats:
        """For a continuous action, rows × ranges: the share of it below the first edge, between each two, and above."""
        return in_full(self).probabilities(contexts)

    def check(self, log: Log) -> None:  # noqa: B027
        """Refuse a log that the policy cannot be meant for."""

    def doubts(self, log: Log) -> list[str]:
        """Reasons why this log can give no verdict on it, whatever the figures say."""
        return []


class Policy(TargetPolicy):
    """Gives each action on offer a probability, from the context alone."""

    @abstractmethod
    def probabilities(self, contexts: Contexts) -> Floats:
        """Rows × choices. A row falls short of 1 only by what goes to actions outside the log."""

    def logged_probability(self, batch: Batch) -> Floats:
        return batch.at_logged(self.probabilities(batch))

    def preferences(self, contexts: Contexts) -> Floats:
        """Rows × choices, by which equally likely actions are ranked. Minus infinity is for one that is banned."""
        return self.scorer.values(contexts).clip(UNSCORED) if self.scorer else np.zeros(contexts.choices.codes.shape)

    @property
    def ranks(self) -> bool:
        """Whether it has a second choice. Otherwise it only names an action, or gives each its share."""
        return self.scorer is not None

    def drawing(self, contexts: Contexts) -> Drawing:
        """How it chooses once some actions are taken, as they are further down a page."""
        return Drawing.of(self.preferences(contexts), self.probabilities(contexts))


class Plain(Policy):
    """Where every row has the same actions, it can be judged with no table of them, however many there are."""

    @abstractmethod
    def in_short(self, batch: Batch) -> tuple[Floats, Floats, Flags | None]:
        """Its probability of each logged action, the events it sends to each action, and rows that it sends to none."""


class Wrapping(Policy):
    """It is as the policy that it wraps is, in all that a subclass does not change."""

    policy: Policy

    @property
    def scorer(self) -> Model | None:
        return self.policy.scorer

    @property
    def reading(self) -> str | None:
        return self.policy.reading

    @property
    def ranks(self) -> bool:
        return self.policy.ranks

    def preferences(self, contexts: Contexts) -> Floats:
        return self.policy.preferences(contexts)

    def check(self, log: Log) -> None:
        self.policy.check(log)

    def doubts(self, log: Log) -> list[str]:
        return self.policy.doubts(log)


def in_full(policy: TargetPolicy) -> Policy:
    """The policy, for a job that needs its probability of every action."""
    if not isinstance(policy, Policy):
        raise ReplayError(policy.shortcoming)
    return policy
