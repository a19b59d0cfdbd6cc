"""`replay.Live`: a learner played one round at a time, on the code that replays logs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, cast

import numpy as np
import polars as pl

from replay.agents.agent import Agent
from replay.agents.observer import CellObserver, FeatureObserver
from replay.arrays import draws_at, pick
from replay.errors import ReplayError, listed
from replay.learners import Fkm, as_learner
from replay.learners.protocol import Logged, Problem
from replay.learners.reduction import recorded
from replay.logs.batch import Batch, Contexts
from replay.logs.formats import open_sources
from replay.logs.log import Log
from replay.logs.needs import Needs, key
from replay.logs.roles import Roles
from replay.logs.scan import declared_actions
from replay.logs.validation import convert


@dataclass(eq=False)
class Decision:
    """Log `action` and `probability` with the outcome, and the log can be replayed."""

    action: Any
    probability: float | None  # None for a continuous action.
    _report: Callable[[float], None] | None = field(repr=False)


class Live:
    """Give a context, get an action and its probability, report the outcome.

    Args:
        learner: One of ours, its name, or your own.
        actions: Their ids, or a count. `Fkm` takes its domain instead.
        examples: A frame or file of typical contexts, from which numbers are binned and features encoded.
        rounds: How many there will be. Only the theory's rate needs to know.
    """

    def __init__(
        self,
        learner: Any,
        actions: int | Iterable[Any] | None = None,
        *,
        examples: Any = None,
        rounds: int | None = None,
        seed: int = 0,
    ) -> None:
        self.learner, self._decisions = as_learner(learner), 0
        self._problem = Problem(mode="live", horizon=rounds, seed=seed)
        self._agent: Agent | None = None
        if isinstance(self.learner, Fkm):
            self._walker = self.learner.start(self._problem)
            return
        if not isinstance(actions, int | Iterable) or isinstance(actions, str):
            raise ReplayError(f"actions must be a list of ids or a count, not {actions!r}.")
        self.actions = list(range(actions) if isinstance(actions, int) else actions)
        self._ids = _ids_of(self.actions)
        if examples is not None:
            self._start(examples)

    def choose(self, context: Mapping[str, Any] | None = None, candidates: Iterable[Any] | None = None) -> Decision:
        """Draw an action, from among the `candidates` if given. They may include actions that are new."""
        decision = self._amount() if isinstance(self.learner, Fkm) else self._action(context or {}, candidates)
        self._decisions += 1
        return decision

    def learn(self, decision: Decision, loss: float | None = None, *, reward: float | None = None) -> None:
        """Report what came of a decision. Other decisions may have been made in between."""
        given = reward if loss is None else loss
        if (loss is None) == (reward is None) or not isinstance(given, Real | np.bool_) or not math.isfinite(given):
            raise ReplayError(f"Give one finite number, as loss= or as reward=, not loss={loss!r}, reward={reward!r}.")
        if not isinstance(decision, Decision) or decision._report is None:
            raise ReplayError("learn takes a decision that choose returned, and takes each one once.")
        report, decision._report = decision._report, None
        report(float(given) if reward is None else 0.0 - float(given))

    def probabilities(
        self, context: Mapping[str, Any] | None = None, candidates: Iterable[Any] | None = None
    ) -> dict[Any, float]:
        """What `choose` would draw from."""
        if isinstance(self.learner, Fkm):
            raise ReplayError("fkm plays amounts, which have no probabilities. Its best guess is live.state.action.")
        agent, contexts, offered = self._round(context or {}, candidates)
        p = agent.state.probabilities(agent.observer.observe(contexts), frozen=False)[0]
        return dict(zip(offered, p.tolist(), strict=True))

    @property
    def state(self) -> Any:
        """What the learner has learned. Without examples, it starts with the first context."""
        return self._walker if isinstance(self.learner, Fkm) else self._agent and self._agent.state

    def _action(self, context: Mapping[str, Any], candidates: Iterable[Any] | None) -> Decision:
        agent, contexts, offered = self._round(context, candidates)
        agent.observer.meet(contexts)
        seen = agent.observer.observe(contexts)
        p = agent.state.probabilities(seen, frozen=False)
        column = pick(p, draws_at(contexts.position, self._problem.seed, "predict"))
        probability = p[0, column]

        def report(loss: float) -> None:
            agent.state.replay(seen, Logged(column, np.array([loss]), probability, np.ones(1)))
            if agent.pupils:
                agent.teach(played(contexts, column, probability, np.array([loss])))

        return Decision(offered[column[0]], float(probability[0]), report)

    def _amount(self) -> Decision:
        direction = self._walker.directions(self._decisions, 1)
        action = self._walker.propose(direction[0])

        def report(loss: float) -> None:
            self._walker.play(recorded, np.array([loss]), direction)

        return Decision(action.item() if len(action) == 1 else action, None, report)

    def _round(self, context: Mapping[str, Any], candidates: Iterable[Any] | None) -> tuple[Agent, Contexts, list[Any]]:
        if not isinstance(context, Mapping):
            raise ReplayError(f"context must be a dict of names and values, not {context!r:.60}.")
        agent = self._agent or self._start_unseen(context)
        columns = {"position": pl.Series([self._decisions]), **_columns(context, agent.needs)}
        if candidates is None:
            return agent, Contexts(pl.DataFrame(columns), self._ids), self.actions
        offered = list(candidates)
        return agent, Contexts(pl.DataFrame(columns | {"candidates": _ids_of(offered).implode()})), offered

    def _start(self, examples: Any) -> Agent:
        problem = replace(self._problem, actions=len(self.actions))
        self._agent = Agent.start(self.learner, contexts_log(examples, self._ids), problem)
        return self._agent

    def _start_unseen(self, context: Mapping[str, Any]) -> Agent:
        agent = self._start(pl.DataFrame({name: [value] for name, value in context.items()}))
        fractions = any(isinstance(value, float) for value in context.values())
        for each in (agent, *agent.pupils):
            if isinstance(each.observer, FeatureObserver) or (fractions and isinstance(each.observer, CellObserver)):
                self._agent = None
                raise ReplayError(f"{self.learner.name} must see typical contexts first: give Live examples=FRAME.")
        return agent


def contexts_log(contexts: Any, ids: pl.Series) -> Log:
    """A table of contexts alone, against which experts are checked and observers fitted."""
    blank = isinstance(contexts, pl.DataFrame) and not contexts.width
    # Twice over, because a label that is seen only once is taken for an id and forgotten.
    sources = 2 * tuple(open_sources(pl.DataFrame({"round": [0]}) if blank else contexts, None))
    return Log(sources, Roles(context=() if blank else tuple(sources[0].schema)), ids, progress=False)


def played(contexts: Contexts, column: Any, probability: Any, loss: Any) -> Batch:
    """Live rounds as rows of a log."""
    action = contexts.choices.ids.gather(contexts.choices.codes[np.arange(len(column)), column])
    rows = contexts.with_columns(action=action, propensity=probability, reward=0.0 - loss)
    return Batch(rows.frame, rows.actions)


def _ids_of(actions: list[Any]) -> pl.Series:
    try:
        return cast(pl.Series, declared_actions(actions))
    except ReplayError as error:
        raise ReplayError(f"Name one or more actions, each once, not [{listed(actions)}].") from error


def _columns(context: Mapping[str, Any], needs: Needs) -> dict[str, pl.Series]:
    columns = {}
    for name, kind in needs.columns:
        if name not in context:
            raise ReplayError(f"The context has no {name!r}. It must hold {listed(needs.names)}; None is a value.")
        columns[key(name, kind)], bad = convert(pl.Series(name, [context[name]]), kind)
        if bad is not None:
            raise ReplayError(f"In the context, {name!r} is {context[name]!r:.60}, but must be {kind.value}.")
    return columns
