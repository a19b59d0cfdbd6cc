"""What one light pass over a log finds: its size, its actions and the shape of its outcome."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.cells.ids import extended, sorted_ids

MAX_ACTIONS = 1_000_000
COMMON_REWARDS = 16


@dataclass(frozen=True, eq=False)
class Census:
    rows: int
    events: float
    total_reward: float
    lowest_reward: float
    highest_reward: float
    smallest_propensity: float  # NaN unless the log has a column of them.
    smallest_chance: float  # The same, over the event weight.
    most_candidates: int  # In one row; 0 where rows list none.
    rewards: Counter[float]  # Rows at each of the commonest rewards.
    actions: pl.Series  # Those shown. Empty where actions are amounts, or rows list their own candidates.

    @classmethod
    def of(cls, batch: Batch) -> Census:
        offers = "candidates" in batch.frame
        listed = offers or batch.frame["action"].dtype.is_float()
        propensity = batch.propensity if "propensity" in batch.frame else np.full(1, np.nan)
        common = batch.frame["reward"].value_counts(name="rows").top_k(COMMON_REWARDS, by="rows")
        return cls(
            rows=len(batch),
            events=float(batch.events.sum()),
            total_reward=float((batch.events * batch.reward).sum()),
            lowest_reward=float(batch.reward.min()),
            highest_reward=float(batch.reward.max()),
            smallest_propensity=float(propensity.min()),
            smallest_chance=float((propensity / batch.events).min()),
            most_candidates=int(batch.frame["candidates"].list.len().to_numpy().max()) if offers else 0,
            rewards=Counter(dict(common.iter_rows())),
            actions=pl.Series(dtype=pl.String) if listed else batch.shown.ids.labels,
        )

    def __add__(self, other: Census) -> Census:
        return Census(
            self.rows + other.rows,
            self.events + other.events,
            self.total_reward + other.total_reward,
            min(self.lowest_reward, other.lowest_reward),
            max(self.highest_reward, other.highest_reward),
            min(self.smallest_propensity, other.smallest_propensity),
            min(self.smallest_chance, other.smallest_chance),
            max(self.most_candidates, other.most_candidates),
            Counter(dict((self.rewards + other.rewards).most_common(COMMON_REWARDS))),
            _within_limit(extended(self.actions, other.actions)),
        )

    @property
    def mean_reward(self) -> float:
        return self.total_reward / self.events

    @property
    def usual_reward(self) -> float:
        """The commonest reward, such as "no click"; the lowest of them on a tie."""
        return min(self.rewards, key=lambda reward: (-self.rewards[reward], reward))

    @property
    def unusual_rows(self) -> int:
        return self.rows - self.rewards[self.usual_reward]


@dataclass(frozen=True, eq=False)
class Offered:
    """The ids among a log's candidates."""

    ids: pl.Series

    @classmethod
    def of(cls, batch: Batch) -> Offered:
        return cls(batch.choices.ids)

    def __add__(self, other: Offered) -> Offered:
        return Offered(_within_limit(pl.concat([self.ids, other.ids]).unique()))


def _within_limit(ids: pl.Series) -> pl.Series:
    if len(ids) > MAX_ACTIONS:
        raise ReplayError(
            f"The log has more than {MAX_ACTIONS:,} distinct actions, which is the limit. Check --action;"
            " if the action is an amount, such as a price, say --continuous."
        )
    return ids


def complete_actions(shown: pl.Series, count: int) -> pl.Series:
    """The ids for `--actions COUNT`: those shown, and the ones that the count implies."""
    if len(shown) > count:
        raise ReplayError(f"--actions is {count}, but the log shows {len(shown):,} different actions. Raise it.")
    for first in (0, 1):
        numbered = pl.int_range(first, first + count, eager=True).cast(pl.String)
        if shown.is_in(numbered.implode()).all():
            return numbered
    unshown = pl.Series([f"(never shown {number + 1})" for number in range(count - len(shown))], dtype=pl.String)
    return pl.concat([sorted_ids(shown), unshown])
