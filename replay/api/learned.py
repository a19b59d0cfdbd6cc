"""A trained policy as users hold it, and `replay.load` and `replay.predict`."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Unpack, overload

import numpy as np
import polars as pl

from replay.api import prediction
from replay.api.deciding import Decider, NeedsFrameError
from replay.api.forking import dice, fork_safe
from replay.api.prediction import Asked, Options
from replay.api.recipe import constraints_of
from replay.api.specs import is_saved
from replay.arrays import Floats, Json
from replay.errors import ReplayError
from replay.files import PathName, check_output
from replay.logs.cells.ids import extended
from replay.logs.formats import Data
from replay.logs.log import Log, checked_log
from replay.logs.roles import split_names
from replay.logs.rows import value_in
from replay.policies.constrained import Ids, Share, Shares, unlimited
from replay.policies.production import with_propensities
from replay.render.document import Document
from replay.render.result import Printable
from replay.storage import file
from replay.training.description import describe_policy
from replay.training.pricing import as_served
from replay.training.probe import covering
from replay.training.trained import Trained

MET_CANDIDATES = 50_000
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

    def scores(self, contexts: Data | Log, **options: Unpack[Options]) -> Floats:
        """Each action's expected outcome, in the outcome's own unit. The columns are as above, padded with NaN."""
        return fork_safe(prediction.scores, self, contexts, _listed(options))

    @overload
    def rank(self, contexts: Data | Log, k: int, **options: Unpack[Options]) -> np.ndarray: ...

    @overload
    def rank(
        self,
        contexts: Data | Log,
        k: int,
        *,
        propensities: Literal[True],
        seed: int | None = None,
        **options: Unpack[Options],
    ) -> tuple[np.ndarray, Floats]: ...

    def rank(
        self,
        contexts: Data | Log,
        k: int,
        *,
        propensities: bool = False,
        seed: int | None = None,
        **options: Unpack[Options],
    ) -> np.ndarray | tuple[np.ndarray, Floats]:
        """Rows × k action ids: the policy's likeliest page, with no repeats. None fills a row that has too few.

        With `propensities`, each page is drawn as `predict` draws it, and comes with its slots' marginal propensities.
        """
        if not propensities:
            return fork_safe(prediction.ranks, self, contexts, _listed(options), k)
        pages = self.predict(contexts, seed, top=k, **options)
        return prediction.by_slot(pages, k), prediction.by_slot(pages, k, "propensity")

    def predict(
        self,
        contexts: Data | Log,
        seed: int | None = None,
        *,
        all: bool = False,
        scores: bool = False,
        top: int | None = None,
        keep: str | Iterable[str] = (),
        **options: Unpack[Options],
    ) -> pl.DataFrame:
        """An `action` drawn for each context, and its `propensity`. The arguments are those of `replay.predict`."""
        asked = Asked(seed, all, scores, top, split_names(keep))
        return fork_safe(prediction.predictions, self, contexts, _listed(options), asked)

    def constrain(
        self,
        log: Log,
        *,
        exclude: Ids | None = None,
        max_share: Shares | None = None,
        max_change: Share | None = None,
        seed: int = 0,
    ) -> LearnedPolicy:
        """A copy within those limits, as in `train`, priced on the log's traffic. Its other limits stay.

        No outcome is used, so the same log can then judge it, unless it was trained on that log.
        """
        log = with_propensities(checked_log(log).renumbered(), seed)
        self.check(log)
        limits = constraints_of(log, self, exclude, max_share, max_change)
        if self.actions is not None and log.declared_actions is None and not log.roles.candidates:
            log = replace(log, declared_actions=extended(self.actions, log.actions()))
        frozen = as_served(unlimited(self.frozen), self.explore, limits, log, seed)
        history = replace(self.history, holdout=None, refitted=False)
        probe = covering(self.probe, self.trainer.needs | frozen.needs, log)
        limited = replace(self, frozen=frozen, history=history, probe=probe)
        vars(limited)["inputs"] = [*self.inputs, *log.paths]
        return limited

    def decide(
        self,
        context: Mapping[str, object],
        candidates: Iterable[object] | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[object, float]:
        """One action and its propensity, for a context given as a dict."""
        draw = dice.random() if rng is None else rng.random()
        given = value_in(context, self.candidates) if candidates is None and self.candidates else candidates
        offered = None if given is None or isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        try:
            if decider := self._decider if given is None else offered and self._decider_among(offered):
                return decider.decide(context, draw, offered)
        except NeedsFrameError, KeyError:
            pass  # The way of a batch reads any value, and says what is wrong with one.
        read = {name: context[name] for name in self.needs.names if name in context}
        return fork_safe(prediction.decision, self, read, given if offered is None else offered, draw)

    @cached_property
    def _decider(self) -> Decider | None:
        return fork_safe(Decider.of, self)

    def _decider_among(self, offered: list[object]) -> Decider | None:
        """A candidate that is new has it made again."""
        decider: Decider | None = vars(self).get("_among")
        if "_among" not in vars(self) or (decider and not all(str(each) in decider.codes for each in offered)):
            met = [*decider.codes][-MET_CANDIDATES:] if decider else []
            decider = vars(self)["_among"] = fork_safe(Decider.of, self, [*met, *map(str, offered)])
        return decider

    def save(self, path: PathName) -> Path:
        return fork_safe(file.write, self, path, self.inputs)

    def to_dict(self) -> Json:
        """What `replay show --json` prints."""
        facts, actions = vars(self.history), None if self.actions is None else self.actions.to_list()
        own: Json = {"explore": self.explore, "actions": actions, "candidates": self.candidates}
        own["slots"] = self.slots.labels.to_list() if self.slots else None
        own["limits"] = self.constraints.to_dict() if self.constraints else None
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
    scores: bool = False,
    top: int | None = None,
    keep: str | Iterable[str] = (),
    **options: Unpack[Options],
) -> Path:
    """Stream contexts to a file of `action` and `propensity`, a row for each.

    Args:
        seed: Makes the draws repeatable. Without one they are fresh, as true propensities need them to be.
        all: Add a column `p:<action>` for each action.
        scores: Add a column `s:<action>` with each action's expected outcome.
        top: Draw a page of so many slots, as `action_1`, `propensity_1`, `conditional_propensity_1` and so on.
            A policy that was trained on pages draws one unasked, unless each context names its slot.
        keep: Columns of the contexts to copy, such as an id.
        options: `candidates`, `actions`, `action_features`, `format` and `scheduler`, as in `replay.scan`.
    """
    if not isinstance(policy, Trained) and not is_saved(policy):
        raise not_trained(policy)
    trained, own = (policy, []) if isinstance(policy, Trained) else (load(policy), [policy])
    check_output(output, own)
    asked = Asked(seed, all, scores, top, split_names(keep))
    fork_safe(prediction.write, trained, contexts, _listed(options), asked, Path(output))
    return Path(output)


def not_trained(given: object) -> ReplayError:
    return ReplayError(f"{given!r:.80} is not a trained policy. Give a file written by `replay train -o FILE`.")


def _listed(options: Options) -> Options:
    """A generator could not be sent to another process."""
    actions = options.get("actions")
    return {**options, "actions": list(actions)} if isinstance(actions, Iterator) else options
