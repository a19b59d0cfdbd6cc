"""What training makes: a frozen policy, the trainer that can carry on, and their provenance."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, listed
from replay.logs.batch import Batch, Contexts
from replay.logs.cells.spelling import Spelling
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.logs.roles import spelled_in
from replay.logs.slots import Slots
from replay.models.actions import ActionModel
from replay.models.base import Model
from replay.models.rules.tree import RuleTree
from replay.policies.base import Policy, TargetPolicy, in_full
from replay.policies.constrained import Constrained, Constraints
from replay.policies.drawing import Drawing
from replay.policies.filled import Arranged
from replay.policies.mixtures import Exploring
from replay.training.provenance import Provenance
from replay.training.trainers.base import Trainer
from replay.training.trainers.experts import ExpertTrainer

LOGGER = "logger"  # The default expert whose model is of production's choices.
OWN_ROWS = "It was trained on rows of this log, which flatter it. Evaluate it on later rows."
OWN_USERS = " Where users keep their action, those must be other users' rows too."


@dataclass(frozen=True, eq=False, repr=False)
class Trained(Policy):
    frozen: TargetPolicy  # It alone predicts, a slot at a time if there are several.
    actions: pl.Series | None  # None where each row lists its candidates, or the action is an amount.
    candidates: str | None
    lists: Spelling | None  # How the candidates were written.
    trainer: Trainer
    history: Provenance
    probe: pl.DataFrame  # Made-up rows, by which a saved policy is checked when it is loaded.
    slots: Slots | None = None  # Those of the pages that it fills.

    @property
    def served(self) -> TargetPolicy:
        return Arranged(in_full(self.frozen), self.slots) if self.slots else self.frozen

    @property
    def has_whole_ids(self) -> bool:
        """Its actions are all plain whole numbers, so predictions and SQL give them as numbers."""
        ids = self.actions
        return ids is not None and ids.cast(pl.Int64, strict=False).cast(pl.String).equals(ids)

    @property
    def explore(self) -> float:
        return self.frozen.epsilon if isinstance(self.frozen, Exploring | Constrained) else 0.0

    @property
    def constraints(self) -> Constraints:
        return self.frozen.constraints if isinstance(self.frozen, Constrained) else Constraints()

    @property
    def needs(self) -> Needs:
        return self.served.needs

    @property
    def scorer(self) -> Model | None:
        return self.frozen.scorer

    @property
    def played_scorer(self) -> Model | None:
        return self.frozen.played_scorer

    @cached_property
    def outcome_model(self) -> Model:
        """Its own scorer; or where that does not predict the outcome, its heaviest expert that does."""
        experts = self.trainer.experts if isinstance(self.trainer, ExpertTrainer) else {}
        ranked = sorted(experts, key=lambda name: -self.history.weights.get(name, 0.0))
        imitation = experts[LOGGER].scorer if LOGGER in experts else None
        for model in (self.scorer, *(experts[name].scorer for name in ranked)):
            if model and not isinstance(model, ActionModel | RuleTree) and not (model is imitation and model.is_reward):
                return model
        raise ReplayError(
            "This policy has no model of the outcome, so it has no scores."
            " Train one with the default learner and experts, or with an --expert such as logistic."
        )

    @property
    def readings(self) -> dict[str, str]:
        """How each of the user's fitted models was read."""
        experts = self.trainer.experts if isinstance(self.trainer, ExpertTrainer) else {}
        return {name: reading for name, expert in experts.items() if (reading := expert.reading)}

    def probabilities(self, contexts: Contexts) -> Floats:
        return in_full(self.served).probabilities(contexts)

    def preferences(self, contexts: Contexts) -> Floats:
        return in_full(self.frozen).preferences(contexts)

    @property
    def ranks(self) -> bool:
        return True

    def drawing(self, contexts: Contexts) -> Drawing:
        return in_full(self.served).drawing(contexts)

    def logged_probability(self, batch: Batch) -> Floats:
        return self.served.logged_probability(batch)

    def shares_between(self, contexts: Contexts, edges: Floats) -> Floats:
        return self.frozen.shares_between(contexts, edges)

    def check(self, log: Log) -> None:
        """A log of other actions altogether would make every score a guess."""
        self.frozen.check(log)
        if self.candidates and not log.roles.candidates and (listed_in := spelled_in(self.candidates, log.columns)):
            raise ReplayError(f"The policy chooses among each row's candidates. Add --candidates {listed_in}.")
        is_fixed = not log.roles.candidates and log.action_features is None
        if is_fixed and self.actions is not None and not self.actions.is_in(log.actions().implode()).any():
            raise ReplayError(
                f"The policy's actions ({listed(self.actions, 5)}) are not the log's ({listed(log.actions(), 5)})."
                " Check --action."
            )

    def doubts(self, log: Log) -> list[str]:
        own = [OWN_ROWS + OWN_USERS * bool(log.roles.cluster)] * self.history.has_rows_of(log)
        return list(dict.fromkeys([*self.frozen.doubts(log), *self.history.leaks, *own]))
