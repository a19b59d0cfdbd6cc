"""What every model does."""

from abc import ABC, abstractmethod

from replay.arrays import Floats
from replay.logs.batch import Contexts
from replay.logs.needs import Needs


class Model(ABC):
    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def scores(self, contexts: Contexts) -> Floats:
        """Rows × choices. Higher is better."""


class OutcomeModel(Model):
    @abstractmethod
    def expected(self, contexts: Contexts) -> Floats:
        """Rows × choices, in the target's own unit."""
