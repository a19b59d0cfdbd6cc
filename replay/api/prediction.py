"""A trained policy put to work on new contexts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np
import polars as pl

from replay.arrays import Floats, draws_at, pick
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.formats import Data
from replay.logs.log import Log, checked_log
from replay.logs.needs import CHOICES
from replay.logs.passes import Scheduler
from replay.logs.rows import as_contexts, one_row, value_in
from replay.logs.scan import scan_contexts
from replay.logs.writing import write_frames
from replay.policies.continuous import Smoothed
from replay.training.trained import Trained

MAX_PROBABILITY_COLUMNS = 10_000


class Options(TypedDict, total=False):
    candidates: str | None
    actions: str | Iterable[object] | None
    action_features: Data | None
    format: str | None
    scheduler: Scheduler | None


def draws(policy: Trained, table: Log, seed: int | None, all: bool) -> Iterator[pl.DataFrame]:
    stream = np.random.SeedSequence(seed).generate_state(1).item()
    columns = table.actions() if all else None
    if columns is not None and len(columns) > MAX_PROBABILITY_COLUMNS:
        raise ReplayError(f"--all would add {len(columns):,} columns; the limit is {MAX_PROBABILITY_COLUMNS:,}.")

    def decided(batch: Contexts) -> pl.DataFrame:
        frame = _drawn(policy, batch, draws_at(batch.position, stream, "predict"))
        if columns is None:
            return frame
        wide = np.zeros((len(batch), len(columns) + 1))
        np.put_along_axis(wide, np.asarray(batch.choices.codes_in(columns)), _offered(policy, batch), axis=1)
        return frame.hstack(pl.DataFrame(wide[:, :-1], [f"p:{action}" for action in columns], orient="row"))

    frames = _mapped(policy, table, decided)
    yield next(frames, pl.DataFrame(schema={"action": pl.String, "propensity": pl.Float64}))
    yield from frames


def predictions(policy: Trained, contexts: Data | Log, options: Options, seed: int | None, all: bool) -> pl.DataFrame:
    return pl.concat(draws(policy, table_of(policy, contexts, options), seed, all))


def write(policy: Trained, contexts: Data | Log, options: Options, seed: int | None, all: bool, output: Path) -> None:
    table = table_of(policy, contexts, options)
    write_frames(draws(policy, table, seed, all), output, table.paths)


def probabilities(policy: Trained, contexts: Data | Log, options: Options) -> Floats:
    table = table_of(policy, contexts, options)
    parts = list(_mapped(policy, table, lambda batch: _offered(policy, batch)))
    width = max((part.shape[1] for part in parts), default=0)
    return np.vstack([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts] or [np.zeros((0, 0))])


def decision(
    policy: Trained, context: Mapping[str, object], candidates: Iterable[object] | None, draw: float
) -> tuple[object, float]:
    given: object = candidates
    if given is None and policy.candidates:
        given = value_in(context, policy.candidates)
    offered = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
    spelled = given if offered is None else [*map(str, offered)]
    offers = None if given is None and not policy.candidates else pl.Series("candidates", [spelled])
    row = as_contexts(
        one_row(context, policy.needs.names), policy.needs, np.zeros(1, int), policy.actions, offers, policy.lists
    )
    action, propensity = _drawn(policy, row, np.array([draw])).row(0)
    if offered is not None:  # It comes back as it was given.
        action = offered[as_ids(row.frame["candidates"].explode()).to_list().index(str(action))]
    return action, propensity


def _mapped[T](policy: Trained, table: Log, function: Callable[[Contexts], T]) -> Iterator[T]:
    """Where rows list their candidates, declared actions are those of them that may still be served."""
    allowed = (
        table.declared_actions if table.roles.candidates and isinstance(table.declared_actions, pl.Series) else None
    )

    def on_offer(batch: Contexts) -> T:
        batch = batch if allowed is None else replace(batch, allowed=allowed)
        if allowed is not None and not (counts := batch.choices.counts).all():
            row = batch.position[counts.argmin()] + 1
            raise ReplayError(f"Context {row:,} has no candidate that is in --actions. Add one, or leave that row out.")
        return function(batch)

    return table.map(on_offer, policy.needs | CHOICES)


def _drawn(policy: Trained, contexts: Contexts, draws: Floats) -> pl.DataFrame:
    if isinstance(policy.frozen, Smoothed):
        return pl.DataFrame(list(policy.frozen.draw(contexts, draws)), ["action", "propensity"], orient="col")
    probabilities, choices = _offered(policy, contexts), contexts.choices
    drawn = np.arange(len(contexts)), pick(probabilities, draws)
    actions = _typed(choices.ids, policy).gather(choices.codes[drawn])
    return pl.DataFrame({"action": actions, "propensity": probabilities[drawn]})


def table_of(policy: Trained, contexts: Data | Log, options: Options) -> Log:
    if isinstance(contexts, Log):
        if options:
            raise ReplayError(f"The log is already open, so give {listed(options)} to replay.scan.")
        contexts = replace(checked_log(contexts, needs_propensities=False), known_lists=policy.lists)
        if not contexts.roles.action:
            return contexts
        # Its rows are only contexts now, and the actions that it happens to show are not all that are on offer.
        roles = replace(contexts.roles, action=None, propensity=None, outcome=None)
        actions = None if roles.candidates else policy.actions
        return replace(contexts, roles=roles, formulas={}, declared_actions=actions)
    return scan_contexts(
        contexts, known_actions=policy.actions, known_candidates=policy.candidates, known_lists=policy.lists, **options
    )


def _offered(policy: Trained, contexts: Contexts) -> Floats:
    """A decision must fall on an action that is on offer, so what an expert gave to others is shared among those."""
    probabilities = contexts.remembered(policy, lambda: policy.probabilities(contexts))
    return contexts.choices.normalised(probabilities)


def _typed(ids: pl.Series, policy: Trained) -> pl.Series:
    """Ids that are all plain whole numbers come back as numbers, unless rows bring their own."""
    numbers = ids.cast(pl.Int64, strict=False)
    is_whole = policy.actions is not None and ids.equals(policy.actions) and numbers.cast(pl.String).equals(ids)
    return numbers if is_whole else ids
