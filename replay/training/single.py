"""The best that can be done without a context, against which personalising is judged."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.estimators.beta import Interval
from replay.estimators.verdict import Verdict
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.ids import index_in
from replay.policies.base import Policy


@dataclass(frozen=True)
class Personalisation:
    """The trained policy against the best single action, on the held-out rows."""

    action: str
    lift: Interval
    verdict: Verdict
    value: float  # The single action's.


@dataclass(frozen=True, eq=False)
class Ranking(Policy):
    """Of the actions on offer, the one that comes first."""

    ids: pl.Series

    def without(self, banned: tuple[str, ...]) -> Ranking | None:
        left = self.ids.filter(~self.ids.is_in(banned))
        return Ranking(left) if len(left) else None

    @property
    def ranks(self) -> bool:
        return True

    def preferences(self, contexts: Contexts) -> Floats:
        places = index_in(contexts.choices.ids, self.ids)
        return contexts.choices.spread(-np.where(places < 0, len(self.ids), places).astype(float))

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.choices.best(self.preferences(contexts))


@dataclass(frozen=True, eq=False)
class ActionSums:
    """For each action, sums over its rows weighted by the inverse propensity."""

    frame: pl.DataFrame

    @classmethod
    def of(cls, batch: Batch) -> ActionSums:
        weight, shown = batch.events / batch.propensity, batch.shown
        terms = {"weight": weight, "square": weight**2, "reward": weight * batch.reward}
        terms["reward square"] = terms["reward"] * batch.reward
        sums = {name: np.bincount(shown.codes, values, len(shown.ids.labels)) for name, values in terms.items()}
        return cls(pl.DataFrame({"action": shown.ids.labels} | sums))

    def __add__(self, other: ActionSums) -> ActionSums:
        return ActionSums(pl.concat([self.frame, other.frame]).group_by("action").sum())

    def ranking(self) -> Ranking:
        """By mean outcome, shrunk by as much as it is uncertain, so that a lucky rare action does not come first."""
        frame = self.frame.sort("action")
        weight, square, reward, reward_square = frame.drop("action").to_numpy().T
        means, rows = reward / weight, weight**2 / square
        overall = np.average(means, weights=rows)
        noise = max(reward_square.sum() / weight.sum() - (reward.sum() / weight.sum()) ** 2, 1e-300)
        between = np.average((means - overall) ** 2 - noise / rows, weights=rows)
        shrunk = (means - overall) * rows / (rows + noise / max(between, noise / rows.sum()))
        return Ranking(frame["action"].gather(np.argsort(-shrunk, kind="stable")))
