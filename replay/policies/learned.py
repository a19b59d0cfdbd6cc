"""A trained policy: what `train` judges, what is saved, and what is put to work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, listed
from replay.files import PathName
from replay.logs.batch import Batch, Contexts
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.policies.base import Policy
from replay.policies.counts import ActionCounts
from replay.policies.fingerprint import Fingerprint, any_in
from replay.render.document import Document, Printable

RECENT_COUNTS = 4  # Each costs a pass, so those of a policy's last few training logs are kept.
MISTAKEN = 1e-3  # The chance that another log's counts pass for one of them.
OWN_ROWS = "It was trained on rows of this log, which flatter it. Evaluate it on later rows."
OWN_USERS = " Where users keep their action, those must be other users' rows too."


@dataclass(frozen=True)
class Provenance:
    """How a policy came to be."""

    learner: str
    rows: int
    outcome: str
    higher_is_better: bool
    context: list[str]
    weights: dict[str, float] = field(default_factory=dict)  # By expert.
    default_experts: bool = False
    leaks: list[str] = field(default_factory=list)
    fingerprints: list[Fingerprint] = field(default_factory=list)
    holdout: dict[str, Any] | None = None  # As `evaluate --json` gives it.
    counts: list[ActionCounts] = field(default_factory=list)  # For training rows that are much alike.

    @classmethod
    def of(
        cls, learner: str, log: Log, rows: int, needs: Needs, stretches: list[Batch], earlier: LearnedPolicy | None
    ) -> Provenance:
        roles, fingerprint = log.roles, Fingerprint.of(Batch.concat(stretches), needs)
        context = [name for name in dict.fromkeys([*roles.context, *needs.names]) if name in needs.names]
        history = cls(learner, rows, str(roles.outcome), roles.higher_is_better, context, fingerprints=[fingerprint])
        if earlier is None:
            return history
        past = earlier.history
        fingerprints, counts = [*past.fingerprints, fingerprint], past.counts[1 - RECENT_COUNTS :]
        return replace(history, rows=past.rows + rows, leaks=past.leaks, fingerprints=fingerprints, counts=counts)

    def has_rows_of(self, log: Log) -> bool:
        recent = [] if log.roles.continuous else self.counts
        return any_in(self.fingerprints, log) or any(each.is_in(log, MISTAKEN / len(recent)) for each in recent)


@dataclass(frozen=True, eq=False, repr=False)
class LearnedPolicy(Policy, Printable):
    """What `train` makes and `load` opens. It predicts, decides and saves itself, and can be evaluated or resumed."""

    core: Policy
    explore: float
    actions: pl.Series | None  # None where each row lists its candidates, or the action is an amount.
    candidates: str | None
    history: Provenance
    probe: pl.DataFrame  # Made-up rows, by which a saved policy is checked when it is loaded.

    @property
    def needs(self) -> Needs:
        return self.core.needs

    def probabilities(self, contexts: Contexts) -> Floats:
        probabilities = self.core.probabilities(contexts)
        if not self.explore:
            return probabilities
        mixed = (1 - self.explore) * probabilities
        mixed += contexts.choices.uniform(self.explore)
        return mixed

    def logged_probability(self, batch: Batch) -> Floats:
        floor = self.explore / batch.choices.counts if self.explore else 0.0
        return (1 - self.explore) * self.core.logged_probability(batch) + floor

    def check(self, log: Log) -> None:
        """A log of other actions altogether would make every score a guess."""
        self.core.check(log)
        is_fixed = not log.roles.candidates and log.action_features is None
        if is_fixed and self.actions is not None and not self.actions.is_in(log.actions.implode()).any():
            raise ReplayError(
                f"The policy's actions ({listed(self.actions, 5)}) are not the log's ({listed(log.actions, 5)})."
                " Check --action."
            )

    def doubts(self, log: Log) -> list[str]:
        own = [OWN_ROWS + OWN_USERS * bool(log.roles.cluster)] * self.history.has_rows_of(log)
        return list(dict.fromkeys([*self.core.doubts(log), *self.history.leaks, *own]))

    def predict_proba(self, contexts: Any, **options: Any) -> Floats:
        """Rows × actions, the columns following `actions`; with candidates, each row's own list, padded with 0.

        `contexts` is anything that `replay.scan` reads, and `options` are those of `replay.predict`.
        """
        from replay.policies.prediction import probabilities_of

        return probabilities_of(self, contexts, **options)

    def predict(self, contexts: Any, seed: int | None = None, **options: Any) -> pl.DataFrame:
        """An `action` drawn for each context, and its `propensity`."""
        from replay.policies.prediction import predictions

        return pl.concat(predictions(self, contexts, seed=seed, **options))

    def decide(
        self,
        context: Mapping[str, Any],
        candidates: Iterable[object] | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[Any, float]:
        """One action and its propensity, for a context given as a dict."""
        from replay.policies.prediction import decide

        return decide(self, context, candidates, rng)

    def save(self, path: PathName) -> Path:
        from replay.policies.storage import save

        return save(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What `replay show --json` prints."""
        facts = {name: value for name, value in vars(self.history).items() if name not in ("fingerprints", "counts")}
        actions = None if self.actions is None else self.actions.to_list()
        return facts | {"explore": self.explore, "actions": actions, "candidates": self.candidates}

    def document(self) -> Document:
        from replay.policies.view import describe_policy

        return describe_policy(self)
