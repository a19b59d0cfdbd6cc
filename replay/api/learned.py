"""A trained policy as users hold it, and `replay.load` and `replay.predict`."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from replay.api import prediction
from replay.api.forking import fork_safe
from replay.api.prediction import Options
from replay.api.specs import is_saved
from replay.arrays import Floats, Json
from replay.errors import ReplayError
from replay.files import PathName, check_output
from replay.logs.formats import Data
from replay.logs.log import Log
from replay.logs.roles import split_names
from replay.render.document import Document
from replay.render.result import Printable
from replay.storage import file
from replay.training.description import describe_policy
from replay.training.trained import Trained

SHOWN = (
    "learner",
    "rows",
    "outcome",
    "higher_is_better",
    "context",
    "weights",
    "default_experts",
    "leaks",
    "holdout",
    "refitted",
)


class LearnedPolicy(Trained, Printable):
    """What `train` makes and `load` opens. It predicts, decides and saves itself, and can be evaluated or resumed."""

    inputs: Sequence[str] = ()  # What training read, which saving may not overwrite.

    def predict_proba(self, contexts: Data | Log, **options: Unpack[Options]) -> Floats:
        """Rows × actions, the columns following `actions`; with candidates, each row's own list, padded with 0.

        `contexts` is anything that `replay.scan` reads, and `options` are as they are there.
        """
        return fork_safe(prediction.probabilities, self, contexts, _listed(options))

    def predict(
        self, contexts: Data | Log, seed: int | None = None, *, all: bool = False, **options: Unpack[Options]
    ) -> pl.DataFrame:
        """An `action` drawn for each context, and its `propensity`. The arguments are those of `replay.predict`."""
        return fork_safe(prediction.predictions, self, contexts, _listed(options), seed, all)

    def decide(
        self,
        context: Mapping[str, object],
        candidates: Iterable[object] | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[object, float]:
        """One action and its propensity, for a context given as a dict."""
        offered = candidates if candidates is None or isinstance(candidates, str) else list(candidates)
        read = {name: context[name] for name in (*self.needs.names, self.candidates) if name and name in context}
        return fork_safe(prediction.decision, self, read, offered, (rng or np.random.default_rng()).random())

    def save(self, path: PathName) -> Path:
        return fork_safe(file.write, self, path, self.inputs)

    def to_dict(self) -> Json:
        """What `replay show --json` prints."""
        facts, actions = vars(self.history), None if self.actions is None else self.actions.to_list()
        own = {"explore": self.explore, "actions": actions, "candidates": self.candidates}
        return {name: facts[name] for name in SHOWN} | own

    def document(self) -> Document:
        return describe_policy(self)


def load(path: PathName, trust: str | Iterable[str] = ()) -> LearnedPolicy:
    """Open a saved policy. `trust` names the types and functions in it, beyond the known ones, that may be used."""
    return LearnedPolicy(**vars(fork_safe(operator.call, partial(file.read, path, split_names(trust)))))


def predict(
    policy: LearnedPolicy | PathName,
    contexts: Data | Log,
    output: PathName,
    *,
    seed: int | None = None,
    all: bool = False,
    **options: Unpack[Options],
) -> Path:
    """Stream contexts to a file of `action` and `propensity`, a row for each.

    Args:
        seed: Makes the draws repeatable. Without one they are fresh, as true propensities need them to be.
        all: Add a column `p:<action>` for each action.
        options: `candidates`, `actions`, `action_features`, `format` and `scheduler`, as in `replay.scan`.
    """
    if not isinstance(policy, Trained) and not is_saved(policy):
        raise ReplayError(f"{policy!r:.80} is no trained policy. Give a file written by `replay train -o FILE`.")
    trained, own = (policy, []) if isinstance(policy, Trained) else (load(policy), [policy])
    check_output(output, own)
    fork_safe(prediction.write, trained, contexts, _listed(options), seed, all, Path(output))
    return Path(output)


def _listed(options: Options) -> Options:
    """A generator could not be sent to another process."""
    actions = options.get("actions")
    return {**options, "actions": list(actions)} if isinstance(actions, Iterator) else options
