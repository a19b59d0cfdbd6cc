"""What a job asks to be read. Nothing else leaves the file."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from replay.logs.cells.spelling import DATE, Spelling


class Kind(Enum):
    """How a column is read. The value completes the sentence "it must be ..."."""

    CONTEXT = "of the type of the rows before it (if the column holds labels, name it in --categorical)"
    CATEGORY = "a label or empty"
    MEASURE = "a number or empty (if the column holds labels, name it in --categorical)"
    MOMENT = "a date, a time or empty"
    ID = "filled in"
    NUMBER = "a finite number"
    PROBABILITY = "a probability from 0 to 1"
    PROPENSITY = "a probability above 0 and at most 1 (divide percentages by 100)"
    POSITIVE = "a number above 0"
    ID_LIST = "a list of one or more action ids, parted as in the other rows"
    TIME = DATE
    STORED = "anything at all"
    CELL = "anything"  # It only sorts rows into groups, so what cannot be read counts as empty.


Reading = Kind | Spelling  # A model reads each column by the spelling that it was fitted on.


def without_advice(must_be: str) -> str:
    """A reading's `value`, for a message in which the advice in its brackets has no place."""
    return must_be.split(" (")[0]


@dataclass(frozen=True)
class Needs:
    columns: frozenset[tuple[str, Reading]] = frozenset()
    choices: bool = False  # Arrays with a column per action will be built, so batches are cut to fit.
    actions: bool = False  # The log's actions must be listed, even if no such array is built.

    @classmethod
    def of(cls, names: Iterable[str], kind: Kind = Kind.CONTEXT, choices: bool = False) -> Needs:
        return cls(frozenset((name, kind) for name in names), choices)

    @classmethod
    def union(cls, several: Iterable[Needs]) -> Needs:
        total = cls()
        for needs in several:
            total |= needs
        return total

    def __or__(self, other: Needs) -> Needs:
        return Needs(self.columns | other.columns, self.choices or other.choices, self.actions or other.actions)

    @property
    def names(self) -> list[str]:
        return sorted({name for name, _ in self.columns})

    @property
    def keys(self) -> list[str]:
        return sorted(key(*column) for column in self.columns)

    @property
    def inputs(self) -> list[tuple[str, Reading]]:
        """The columns that serve as context, and not as a policy's ready-made answers."""
        context = (Kind.CONTEXT, Kind.CATEGORY, Kind.MEASURE, Kind.MOMENT)
        found = (column for column in self.columns if column[1] in context or isinstance(column[1], Spelling))
        return sorted(found, key=lambda column: key(*column))


NOTHING = Needs()
CHOICES = Needs(choices=True)


def key(name: str, kind: Reading) -> str:
    """A column's name inside a batch, where it may stand once for each way of reading it."""
    return f"{kind.name}:{name}"


def metric_key(name: str) -> str:
    """That of a further outcome, which is read as the reward is."""
    return f"reward {name}"
