"""Scorers that are columns of the log, or another scorer times a column."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs
from replay.models.base import Model
from replay.models.users.feed import Feed

EMPTY_SCORE = -np.inf  # For an empty score. Such an action is never the best.


@dataclass(frozen=True, eq=False)
class ColumnScores(Model):
    """A column for each action."""

    columns: dict[str, str]  # By action id.
    may_be_empty: bool = False  # As they are for actions that a row does not offer.

    @property
    def _kind(self) -> Kind:
        return Kind.MEASURE if self.may_be_empty else Kind.NUMBER

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns.values(), self._kind, choices=True)

    def table(self, contexts: Contexts) -> Floats:
        """Rows × its own actions."""
        return _filled(contexts.table(list(self.columns.values()), self._kind).to_numpy(order="c"))

    def scores(self, contexts: Contexts) -> Floats:
        return contexts.choices.gather(self.table(contexts), pl.Series(list(self.columns)), absent=EMPTY_SCORE)


@dataclass(frozen=True, eq=False)
class FeatureScores(Model):
    """One column with a number for each pair: a list beside the candidates, or a feature of the actions."""

    feed: Feed

    @property
    def name(self) -> str:
        return self.feed.inputs[0].name

    @property
    def needs(self) -> Needs:
        return self.feed.needs

    def scores(self, contexts: Contexts) -> Floats:
        return contexts.choices.laid_out(_filled(pl.concat(self.feed.pairs(contexts)).to_series().to_numpy()))


@dataclass(frozen=True, eq=False)
class Scaled(Model):
    """A scorer times a column, such as a bid. With `lowest`, a lower product is a higher score."""

    model: Model
    times: FeatureScores | None = None
    lowest: bool = False

    @property
    def needs(self) -> Needs:
        return self.model.needs | self.times.needs if self.times else self.model.needs

    @property
    def is_reward(self) -> bool:
        return self.lowest or self.model.is_reward

    @property
    def reading(self) -> str:
        scores = self.model.reading or "its scores"
        is_idle = self.times and not self.times.feed.tells_actions_apart
        scores += f", times {self.times.name}" if self.times else ""
        return scores + " (which is the same for all of a row's actions)" * bool(is_idle) + ", negated" * self.lowest

    def scores(self, contexts: Contexts) -> Floats:
        values = self.model.values(contexts)
        factors = self.times.scores(contexts) if self.times else np.ones(1)
        if self.times and not np.isfinite(factors).all():
            raise ReplayError(f"{self.times.name!r} is empty for some actions on offer. Give each one a number.")
        is_scored = values != EMPTY_SCORE
        return np.multiply(values, -factors if self.lowest else factors, out=np.array(values, float), where=is_scored)

    def check(self, log: Log) -> None:
        self.model.check(log)

    def doubts(self, log: Log) -> list[str]:
        return self.model.doubts(log)


def _filled(scores: Floats) -> Floats:
    return np.where(np.isnan(scores), EMPTY_SCORE, scores)
