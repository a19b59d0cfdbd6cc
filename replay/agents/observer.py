"""From a batch of rows to the arrays that a learner sees. There is an observer for each value of `Learner.sees`.

`observe` and `logged` change nothing, so they can run anywhere. An observer numbers actions and cells only in `meet`
and `meet_log`. Those that it has not met share one spare number, on which nothing should be learned.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import iadd
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from replay.agents.cells import Cells, extended
from replay.arrays import Flags, Floats, Ints
from replay.errors import ReplayError
from replay.learners.exp3 import SExp3
from replay.learners.protocol import Logged, Observations, Problem
from replay.learners.state import Learner, State
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.logs.sample import draw_sample
from replay.logs.values import index_in
from replay.policies.base import Policy

if TYPE_CHECKING:
    from replay.experts.columns import Columns
    from replay.experts.encoding import Inputs

SAMPLE_ROWS = 20_000
NEGLIGIBLE = 1e-12


@dataclass
class Observer:
    @property
    def needs(self) -> Needs:
        return CHOICES

    def observe(self, contexts: Contexts) -> Observations:
        raise NotImplementedError

    def meet(self, contexts: Contexts) -> None:
        """Get ready to learn from these rows."""

    def meet_log(self, log: Log) -> None:
        """Get ready to learn from a whole log, such as the next day's."""

    def start(self, learner: Learner, problem: Problem) -> State:
        """Start the learner, adding to the problem what only the observer knows."""
        return learner.start(problem)

    def logged(self, batch: Batch, needed: Flags) -> tuple[Observations, Logged]:
        """The arguments of `state.replay`, where `needed` is `state.needs(-batch.reward)`."""
        column, wanted = np.zeros(len(batch), np.int64), batch if needed.all() else batch.take(needed)
        seen, column[needed] = self._at_logged(wanted)
        return seen, Logged(column, 0.0 - batch.reward, batch.propensity, batch.events)

    def probabilities(self, state: Any, contexts: Contexts) -> Floats:
        """The frozen policy: rows × choices."""
        return state.probabilities(self.observe(contexts))

    def _at_logged(self, batch: Batch) -> tuple[Observations, Ints | int]:
        return (self.observe(batch), batch.chosen) if len(batch) else (Observations(codes=np.zeros((0, 1), int)), 0)


@dataclass
class AdviceObserver(Observer):
    experts: list[Policy]

    @property
    def needs(self) -> Needs:
        return Needs.union(expert.needs for expert in self.experts)

    def start(self, learner: Learner, problem: Problem) -> State:
        return learner.start(replace(problem, experts=len(self.experts)))

    def observe(self, contexts: Contexts) -> Observations:
        """For live play, where an expert can only choose among the actions on offer."""
        on_offer = replace(contexts.choices, fixed=False)
        advice = [on_offer.confine(expert.probabilities(contexts)) for expert in self.experts]
        return Observations(advice=np.stack(advice, axis=2))

    def probabilities(self, state: Any, contexts: Contexts) -> Floats:
        weights = np.where(state.weights > NEGLIGIBLE, state.weights, 0.0)
        shares = zip(weights / weights.sum(), self.experts, strict=True)
        parts = (share * expert.probabilities(contexts) for share, expert in shares if share)
        return reduce(iadd, parts)

    def _at_logged(self, batch: Batch) -> tuple[Observations, int]:
        advice = np.empty((len(batch), len(self.experts)))
        for number, expert in enumerate(self.experts if len(batch) else ()):
            advice[:, number] = expert.logged_probability(batch)
        return Observations(advice=advice), 0


@dataclass
class ActionObserver(Observer):
    ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String), kw_only=True)  # A place is a code.

    def observe(self, contexts: Contexts) -> Observations:
        choices = contexts.choices
        codes = np.arange(len(self.ids)) if choices.ids.equals(self.ids) else index_in(choices.ids, self.ids)
        return Observations(codes=choices.spread(np.where(codes < 0, len(self.ids), codes).astype(np.int32), -1))

    def meet(self, contexts: Contexts) -> None:
        self._add(contexts.choices.ids)

    def meet_log(self, log: Log) -> None:
        self._add(log.actions)

    def _add(self, ids: pl.Series) -> None:
        if not ids.equals(self.ids):
            self.ids = extended(self.ids, ids)


@dataclass
class CellObserver(ActionObserver):
    cells: Cells

    @property
    def needs(self) -> Needs:
        return Needs.of(self.cells.columns, choices=True)

    def start(self, learner: Learner, problem: Problem) -> State:
        return learner.start(replace(problem, cells=max(len(self.cells.keys), 1)))

    def observe(self, contexts: Contexts) -> Observations:
        return replace(super().observe(contexts), cells=self.cells.numbers(contexts))

    def meet(self, contexts: Contexts) -> None:
        super().meet(contexts)
        self.cells.add(self.cells.found_in(contexts))

    def meet_log(self, log: Log) -> None:
        super().meet_log(log)
        for keys in log.map(self.cells.found_in, Needs.of(self.cells.columns)):
            self.cells.add(keys)


@dataclass
class FeatureObserver(ActionObserver):
    inputs: Inputs
    columns: Columns

    @classmethod
    def fit(cls, log: Log, purpose: str, seed: int) -> FeatureObserver:
        from replay.experts.columns import Columns
        from replay.experts.encoding import Inputs

        log.context(purpose)
        inputs = replace(Inputs.of(log), candidate_features=None)
        return cls(inputs, Columns.fit(inputs.frame(_sample(log, inputs.needs, seed))))

    @property
    def needs(self) -> Needs:
        return self.inputs.needs

    def start(self, learner: Any, problem: Problem) -> State:
        from replay.agents.oracle import as_oracle

        return replace(learner, oracle=as_oracle(learner.oracle, problem.seed)).start(problem)

    def observe(self, contexts: Contexts) -> Observations:
        features = self.columns.matrix(self.columns.features(self.inputs.frame(contexts)))
        return replace(super().observe(contexts), features=features)


@dataclass
class RecordObserver(Observer):
    """A dict and a list of ids for each row, as a user's own learner takes them."""

    columns: tuple[str, ...]

    @property
    def needs(self) -> Needs:
        return Needs.of(self.columns, choices=True)

    def observe(self, contexts: Contexts) -> Observations:
        choices, records = contexts.choices, np.empty((len(contexts), 2), dtype=object)
        ids = choices.ids.to_list()
        records[:, 0] = contexts.table(self.columns).to_dicts() or [{} for _ in records]
        for record, codes in zip(records, choices.codes, strict=True):
            record[1] = ids if choices.fixed else [ids[code] for code in codes if code >= 0]
        return Observations(codes=choices.codes, records=records)


def observer_for(learner: Learner, log: Log, experts: Sequence[Policy] = (), seed: int = 0) -> Observer:
    """The observer that the learner needs, fitted to the log and ready to learn from it."""
    observer: Observer
    if learner.sees == "advice":
        observer = AdviceObserver(list(experts))
    elif learner.sees == "actions":
        observer = ActionObserver()
    elif learner.sees == "records":
        observer = RecordObserver(log.roles.context)
    elif isinstance(learner, SExp3):
        columns = log.context(learner.name)
        observer = CellObserver(Cells.fit(_sample(log, Needs.of(columns), seed), columns, learner.bins))
    elif learner.sees == "features":
        observer = FeatureObserver.fit(log, learner.name, seed)
    else:
        raise ReplayError(f"{learner.name} learns an amount, so it needs a log whose action is one: say --continuous.")
    observer.meet_log(log)
    return observer


def _sample(log: Log, needs: Needs, seed: int) -> Contexts:
    if log.roles.outcome is None:  # Examples of contexts, for live play.
        return Contexts.concat(list(log.between(0, SAMPLE_ROWS).map(lambda batch: batch, needs)))
    return draw_sample(log, needs, SAMPLE_ROWS, seed)
