"""The policy protocol."""

from __future__ import annotations

from abc import ABC, abstractmethod

from replay.arrays import Floats
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs


class Policy(ABC):
    """Gives each action on offer a probability, from the context alone."""

    @property
    def needs(self) -> Needs:
        """What must be read for it. Without `choices`, it knows only its probability of the logged action."""
        return CHOICES

    @abstractmethod
    def probabilities(self, contexts: Contexts) -> Floats:
        """Rows × choices. A row falls short of 1 only by what goes to actions outside the log."""

    def logged_probability(self, batch: Batch) -> Floats:
        """Its probability of each logged action, which is all that inverse-propensity replay asks."""
        return batch.at_logged(self.probabilities(batch))

    def check(self, log: Log) -> None:  # noqa: B027
        """Refuse a log that the policy cannot be meant for."""

    def doubts(self, log: Log) -> list[str]:
        """Reasons why this log can give no verdict on it, whatever the figures say."""
        return []
