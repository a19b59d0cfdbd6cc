"""What every model does."""

from abc import ABC, abstractmethod

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import Needs


class Model(ABC):
    """A scorer: it gives a number to each (context, action) pair."""

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def scores(self, contexts: Contexts) -> Floats:
        """Rows × choices. Higher is better."""

    def values(self, contexts: Contexts) -> Floats:
        """The scores on their own scale, for what weighs them and does not just rank them."""
        return self.scores(contexts)

    @property
    def is_reward(self) -> bool:
        """Whether its values are rewards even where the outcome is a loss. Otherwise they are in the outcome's sign."""
        return False

    @property
    def reading(self) -> str | None:
        """How a user's model was read, in a phrase."""
        return None

    def check(self, log: Log) -> None:  # noqa: B027
        """As a policy's."""

    def doubts(self, log: Log) -> list[str]:
        """As a policy's."""
        return []


class OutcomeModel(Model):
    @abstractmethod
    def expected(self, contexts: Contexts) -> Floats:
        """Rows × choices, in the target's own unit."""

    def values(self, contexts: Contexts) -> Floats:
        return self.expected(contexts)

    @property
    def is_reward(self) -> bool:
        return True
