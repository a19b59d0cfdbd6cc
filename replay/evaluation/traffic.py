"""Where production and each policy send their traffic."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.logs.batch import Batch
from replay.logs.cells.ids import index_in

MAX_IDS = 50_000


def sent(batch: Batch, probabilities: Floats) -> Floats:
    """The events that a policy sends to each of the batch's ids."""
    if batch.choices.fixed and probabilities.strides[0] == 0:  # the same for every row
        return probabilities[0] * batch.events.sum()
    return batch.choices.totals(probabilities if batch.weight is None else probabilities * batch.weight[:, None])


@dataclass(frozen=True, eq=False)
class Traffic:
    """Events by action. Past `MAX_IDS` it gives up and holds no policy, so that it cannot grow with the log."""

    ids: pl.Series
    logged: Floats
    policies: dict[str, Floats]

    @classmethod
    def of(cls, batch: Batch, policies: dict[str, Floats]) -> Traffic:
        choices = batch.choices
        return cls(choices.ids, np.bincount(batch.code, batch.weight, len(choices.ids)).astype(float), policies)

    def __add__(self, other: Traffic) -> Traffic:
        if not (self.policies and other.policies) or max(len(self.ids), len(other.ids)) > MAX_IDS:
            return Traffic(self.ids.clear(), np.zeros(0), {})
        ids = self.ids if self.ids.equals(other.ids) else pl.concat([self.ids, other.ids]).unique().sort()
        ours, theirs = (slice(None) if each.ids.equals(ids) else index_in(each.ids, ids) for each in (self, other))

        def added(a: Floats, b: Floats) -> Floats:
            total = np.zeros(len(ids))
            total[ours] = a
            total[theirs] += b
            return total

        policies = {name: added(events, other.policies[name]) for name, events in self.policies.items()}
        return Traffic(ids, added(self.logged, other.logged), policies)

    def of_policy(self, name: str) -> tuple[pl.Series, Floats] | None:
        return (self.ids, self.policies[name]) if name in self.policies else None

    def moves(self, name: str, baseline: str | None = None, most: int = 12) -> list[Move]:
        """The actions whose share changes most, from the largest gain to the largest loss."""
        logged, own = self.logged / self.logged.sum(), self.policies[name] / self.logged.sum()
        rival = self.policies[baseline] / self.logged.sum() if baseline in self.policies else None
        largest = np.argsort(-np.abs(own - (logged if rival is None else rival)), kind="stable")[:most].tolist()
        moves = (
            Move(
                self.ids[index], float(logged[index]), float(own[index]), None if rival is None else float(rival[index])
            )
            for index in largest
        )
        return sorted(moves, key=lambda move: -move.gain)


@dataclass(frozen=True)
class Move:
    """One action's share of traffic."""

    action: str
    logged: float
    policy: float
    baseline: float | None  # The baseline policy's, if there is one and its probabilities are known.

    @property
    def gain(self) -> float:
        return self.policy - (self.logged if self.baseline is None else self.baseline)
