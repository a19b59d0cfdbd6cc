"""`replay.predict`: a trained policy put to work on new contexts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from replay.arrays import Floats, draws_at, pick
from replay.errors import ReplayError, listed
from replay.files import PathName
from replay.logs.batch import Contexts
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Kind, key
from replay.logs.scan import scan_contexts
from replay.logs.validation import convert
from replay.logs.values import as_ids
from replay.logs.writing import write_frames
from replay.policies.learned import LearnedPolicy
from replay.policies.spec import loaded

MAX_PROBABILITY_COLUMNS = 10_000


def predict(policy: LearnedPolicy | PathName, contexts: Any, output: PathName, **options: Any) -> Path:
    """Stream contexts to a file of actions and propensities. `options` are those of `predictions`."""
    inputs = [policy] if isinstance(policy, str | Path) else []
    policy = as_learned(policy)
    scanning = {name: options.pop(name) for name in list(options) if name not in ("seed", "all")}
    table = _table(policy, contexts, **scanning)
    return write_frames(predictions(policy, table, **options), output, [*inputs, *table.paths])


def predictions(
    policy: LearnedPolicy, contexts: Any, *, seed: int | None = None, all: bool = False, **options: Any
) -> Iterator[pl.DataFrame]:
    """Frames of `action` and `propensity`, a row for each context.

    Args:
        seed: Makes the draws repeatable. Without one they are fresh, as true propensities need them to be.
        all: Add a column `p:<action>` for each action.
        options: `candidates`, `actions`, `action_features`, `format` and `scheduler`, as in `replay.scan`.
    """
    table = _table(policy, contexts, **options)
    stream = np.random.SeedSequence(seed).generate_state(1).item()
    columns = table.actions if all else None
    if columns is not None and len(columns) > MAX_PROBABILITY_COLUMNS:
        raise ReplayError(f"--all would add {len(columns):,} columns; the limit is {MAX_PROBABILITY_COLUMNS:,}.")

    def decided(batch: Contexts) -> pl.DataFrame:
        frame = _drawn(policy, batch, draws_at(batch.position, stream, "predict"))
        if columns is None:
            return frame
        wide = np.zeros((len(batch), len(columns) + 1))
        np.put_along_axis(wide, np.asarray(batch.choices.codes_in(columns)), _offered(policy, batch), axis=1)
        return frame.hstack(pl.DataFrame(wide[:, :-1], [f"p:{action}" for action in columns], orient="row"))

    frames = table.map(decided, policy.needs | CHOICES)
    yield next(frames, pl.DataFrame(schema={"action": pl.String, "propensity": pl.Float64}))
    yield from frames


def probabilities_of(policy: LearnedPolicy, contexts: Any, **options: Any) -> Floats:
    table = _table(policy, contexts, **options)
    parts = list(table.map(lambda batch: _offered(policy, batch), policy.needs | CHOICES))
    width = max((part.shape[1] for part in parts), default=0)
    return np.vstack([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts] or [np.zeros((0, 0))])


def decide(
    policy: LearnedPolicy,
    context: Mapping[str, Any],
    candidates: Iterable[object] | None,
    rng: np.random.Generator | None,
) -> tuple[Any, float]:
    columns = {"position": pl.Series([0])}
    if candidates is None and policy.candidates:
        candidates = _value(context, policy.candidates)
    offered = candidates if candidates is None or isinstance(candidates, str) else list(candidates)
    if offered is not None or policy.candidates:
        spelled = [*map(str, offered)] if isinstance(offered, list) else offered
        columns["candidates"] = _converted("candidates", spelled, Kind.ID_LIST)
    columns |= {key(name, kind): _converted(name, _value(context, name), kind) for name, kind in policy.needs.columns}
    draws = (rng or np.random.default_rng()).random(1)
    action, propensity = _drawn(policy, Contexts(pl.DataFrame(columns), policy.actions), draws).row(0)
    if isinstance(offered, list):  # It comes back as it was given.
        action = offered[as_ids(columns["candidates"].explode()).to_list().index(str(action))]
    return action, propensity


def _drawn(policy: LearnedPolicy, contexts: Contexts, draws: Floats) -> pl.DataFrame:
    if hasattr(policy.core, "draw"):
        return pl.DataFrame(list(policy.core.draw(contexts, draws)), ["action", "propensity"], orient="col")
    probabilities, choices = _offered(policy, contexts), contexts.choices
    drawn = np.arange(len(contexts)), pick(probabilities, draws)
    actions = _typed(choices.ids, policy).gather(choices.codes[drawn])
    return pl.DataFrame({"action": actions, "propensity": probabilities[drawn]})


def as_learned(given: Any) -> LearnedPolicy:
    policy = loaded(given)
    if not isinstance(policy, LearnedPolicy):
        raise ReplayError(f"{given!r:.80} is no trained policy. Give a file written by `replay train -o FILE`.")
    return policy


def _table(policy: LearnedPolicy, contexts: Any, **options: Any) -> Log:
    if isinstance(contexts, Log):
        if options:
            raise ReplayError(f"The log is already open, so give {listed(options)} to replay.scan.")
        if not contexts.roles.action:
            return contexts
        # Its rows are only contexts now, and the actions that it happens to show are not all that are on offer.
        roles = replace(contexts.roles, action=None, propensity=None, outcome=None)
        return replace(contexts, roles=roles, declared_actions=None if roles.candidates else policy.actions)
    return scan_contexts(contexts, known_actions=policy.actions, known_candidates=policy.candidates, **options)


def _offered(policy: LearnedPolicy, contexts: Contexts) -> Floats:
    """A decision must fall on an action that is on offer, so what an expert gave to others is shared among those."""
    probabilities = contexts.remembered(policy, lambda: policy.probabilities(contexts))
    totals = probabilities.sum(axis=1, keepdims=True)
    return np.divide(probabilities, totals, out=contexts.choices.uniform().copy(), where=totals > 0)


def _typed(ids: pl.Series, policy: LearnedPolicy) -> pl.Series:
    """Ids that are all plain whole numbers come back as numbers, unless rows bring their own."""
    numbers = ids.cast(pl.Int64, strict=False)
    is_whole = policy.actions is not None and ids.equals(policy.actions) and numbers.cast(pl.String).equals(ids)
    return numbers if is_whole else ids


def _value(context: Mapping[str, Any], name: str) -> Any:
    if name not in context:
        raise ReplayError(f"The context lacks {name!r}, which the policy reads. Give None if the value is missing.")
    return context[name]


def _converted(name: str, value: Any, kind: Kind) -> pl.Series:
    column, bad = convert(pl.Series(name, [value]), kind)
    if bad is not None:
        raise ReplayError(f"{name} is {value!r}, but must be {kind.value.split(' (')[0]}.")
    return column
