"""`replay.Live`: a learner played one round at a time, on the code that replays logs."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import cast

import numpy as np
import polars as pl

from replay.api.specs import all_opened
from replay.arrays import draws_at, pick
from replay.errors import ReplayError, listed
from replay.learners import Exp4, Fkm, LearnerLike, as_learner
from replay.learners.fkm import FkmState
from replay.learners.protocol import Logged, Problem
from replay.learners.reduction import recorded
from replay.learners.state import Learner, State
from replay.logs.batch import Contexts
from replay.logs.catalogue import declared_actions
from replay.logs.formats import Data
from replay.logs.rows import as_contexts, one_row
from replay.training.playing import contexts_log, played
from replay.training.trainers import trainer_for
from replay.training.trainers.base import DiscreteTrainer
from replay.training.trainers.experts import LiveExpertTrainer
from replay.training.trainers.monster import MonsterTrainer
from replay.training.trainers.tables import Exp3Trainer


@dataclass(eq=False)
class Decision:
    """Log `action` and `probability` with the outcome, and the log can be replayed."""

    action: object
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
        learner: LearnerLike,
        actions: int | Iterable[object] | None = None,
        *,
        examples: Data | None = None,
        rounds: int | None = None,
        seed: int = 0,
    ) -> None:
        self.learner, self._decisions = as_learner(learner), 0
        self._problem = Problem(mode="live", horizon=rounds, seed=seed)
        self._trainer: DiscreteTrainer | None = None
        if isinstance(self.learner, Fkm):
            self._walker = self.learner.start(self._problem)
            return
        if not isinstance(actions, int | Iterable) or isinstance(actions, str):
            raise ReplayError(f"actions must be a list of ids or a count, not {actions!r}.")
        self.actions: list[object] = list(range(actions) if isinstance(actions, int) else actions)
        self._ids = _ids_of(self.actions)
        if examples is not None:
            self._trainer = self._started(examples)

    def choose(
        self, context: Mapping[str, object] | None = None, candidates: Iterable[object] | None = None
    ) -> Decision:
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
        self, context: Mapping[str, object] | None = None, candidates: Iterable[object] | None = None
    ) -> dict[object, float]:
        """What `choose` would draw from."""
        if isinstance(self.learner, Fkm):
            raise ReplayError("fkm plays amounts, which have no probabilities. Its best guess is live.state.action.")
        trainer, contexts, offered = self._round(context or {}, candidates)
        return dict(zip(offered, trainer.probabilities(contexts)[0].tolist(), strict=True))

    @property
    def state(self) -> FkmState | State | None:
        """What the learner has learned. Without examples, it starts with the first context."""
        return self._walker if isinstance(self.learner, Fkm) else self._trainer.state if self._trainer else None

    def _action(self, context: Mapping[str, object], candidates: Iterable[object] | None) -> Decision:
        trainer, contexts, offered = self._round(context, candidates)
        trainer.meet(contexts)
        seen = trainer.observe(contexts)
        p = trainer.state.probabilities(seen)
        column = pick(p, draws_at(contexts.position, self._problem.seed, "predict"))
        probability = p[0, column]

        def report(loss: float) -> None:
            trainer.state.replay(seen, Logged(column, np.array([loss]), probability, np.ones(1)))
            if isinstance(trainer, LiveExpertTrainer):
                trainer.pass_on(played(contexts, column, probability, np.array([loss])))

        return Decision(offered[column[0]], float(probability[0]), report)

    def _amount(self) -> Decision:
        direction = self._walker.directions(self._decisions, 1)
        action = self._walker.propose(direction[0])

        def report(loss: float) -> None:
            self._walker.play(recorded, np.array([loss]), direction)

        return Decision(action.item() if len(action) == 1 else action, None, report)

    def _round(
        self, context: Mapping[str, object], candidates: Iterable[object] | None
    ) -> tuple[DiscreteTrainer, Contexts, list[object]]:
        if not isinstance(context, Mapping):
            raise ReplayError(f"context must be a dict of names and values, not {context!r:.60}.")
        trainer = self._trainer or self._start_unseen(context)
        offered = self.actions if candidates is None else list(candidates)
        offers = None if candidates is None else _ids_of(offered).implode()
        columns, position = one_row(context, trainer.needs.names), np.array([self._decisions])
        return trainer, as_contexts(columns, trainer.needs, position, self._ids, offers), offered

    def _started(self, examples: Data) -> DiscreteTrainer:
        problem = replace(self._problem, actions=len(self.actions))
        return trainer_for(with_experts_opened(self.learner), contexts_log(examples, self._ids), problem)

    def _start_unseen(self, context: Mapping[str, object]) -> DiscreteTrainer:
        trainer = self._started(pl.DataFrame(one_row(context, list(context))))
        if _must_see_examples(trainer, any(isinstance(value, float) for value in context.values())):
            raise ReplayError(f"{self.learner.name} must see typical contexts first: give Live examples=FRAME.")
        self._trainer = trainer
        return trainer


def with_experts_opened(learner: Learner) -> Learner:
    if not isinstance(learner, Exp4) or learner.experts is None:
        return learner
    experts = all_opened(learner.experts, "experts").items()
    inner = {name: with_experts_opened(each) if isinstance(each, Learner) else each for name, each in experts}
    return replace(learner, experts=inner)


def _must_see_examples(trainer: DiscreteTrainer, has_fractions: bool) -> bool:
    if isinstance(trainer, LiveExpertTrainer):
        return bool(trainer.pool.unfitted) or any(_must_see_examples(each, has_fractions) for each in trainer.learners)
    return isinstance(trainer, MonsterTrainer) or (
        has_fractions and isinstance(trainer, Exp3Trainer) and bool(trainer.cells)
    )


def _ids_of(actions: list[object]) -> pl.Series:
    try:
        return cast(pl.Series, declared_actions(actions))
    except ReplayError as error:
        raise ReplayError(f"Name one or more actions, each once, not [{listed(actions)}].") from error
