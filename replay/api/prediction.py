"""A trained policy put to work on new contexts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TypedDict

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints, draws_at
from replay.compiling import compiled
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.formats import Data
from replay.logs.log import Log, checked_log
from replay.logs.needs import CHOICES, NOTHING, Kind, Needs
from replay.logs.passes import Scheduler
from replay.logs.rows import as_contexts, one_row, value_in
from replay.logs.scan import scan_contexts
from replay.logs.writing import write_frames
from replay.policies.continuous import Smoothed
from replay.training.trained import Trained

MAX_COLUMNS = 10_000
type Decision = tuple[object, float]  # An action and its propensity.


class Options(TypedDict, total=False):
    candidates: str | None
    actions: str | Iterable[object] | None
    action_features: Data | None
    format: str | None
    scheduler: Scheduler | None


@compiled(forceinline=True, error_model="numpy")
def landing(probabilities: Floats, row: int, draw: float) -> tuple[int, float]:
    """The column that a uniform draw lands on, and its share of the row."""
    total = below = 0.0
    for column in range(probabilities.shape[1]):
        total += probabilities[row, column]
    for column in range(probabilities.shape[1]):
        below += probabilities[row, column]
        if below > draw * total:
            return column, probabilities[row, column] / total
    return 0, 0.0


@compiled(nogil=True)
def _landings(probabilities: Floats, draws: Floats) -> tuple[Ints, Floats]:
    columns, chances = np.empty(len(draws), np.intp), np.empty(len(draws))
    for row in range(len(draws)):
        columns[row], chances[row] = landing(probabilities, row, draws[row])
    return columns, chances


@dataclass(frozen=True)
class Asked:
    """What `predict` writes beside each action and its propensity."""

    seed: int | None = None
    all: bool = False
    scores: bool = False
    top: int | None = None
    keep: Sequence[str] = ()


def draws(policy: Trained, table: Log, asked: Asked) -> Iterator[pl.DataFrame]:
    stream = np.random.SeedSequence(asked.seed).generate_state(1).item()
    ids = table.actions() if asked.all or asked.scores else pl.Series(dtype=pl.String)
    if len(ids) > MAX_COLUMNS:
        raise ReplayError(f"--all or --scores would add {len(ids):,} columns; the limit is {MAX_COLUMNS:,}.")
    kept = list(dict.fromkeys(map(table.column, asked.keep)))
    depth = 0 if asked.top is None else _depth(asked.top)

    def by_action(batch: Contexts, values: Floats, prefix: str, absent: float) -> pl.DataFrame:
        wide = np.full((len(batch), len(ids) + 1), absent)
        np.put_along_axis(wide, np.asarray(batch.choices.codes_in(ids)), values, axis=1)
        return pl.DataFrame(wide[:, :-1], [f"{prefix}:{id}" for id in ids], orient="row", nan_to_null=True)

    def decided(batch: Contexts) -> pl.DataFrame:
        parts = [_drawn(policy, batch, draws_at(batch.position, stream, "predict"))]
        parts += [_ranked(policy, batch, depth)] if depth else []
        parts += [by_action(batch, _offered(policy, batch), "p", 0.0)] if asked.all else []
        parts += [by_action(batch, _expected(policy, batch), "s", np.nan)] if asked.scores else []
        made = [column for part in parts for column in part]
        # A log's own action and propensity may be kept beside the new ones.
        names = {name: f"logged {name}" if any(name == each.name for each in made) else name for name in kept}
        return pl.DataFrame([*(batch.column(name, Kind.STORED).alias(names[name]) for name in kept), *made])

    frames = _mapped(policy, table, decided, Needs.of(kept, Kind.STORED))
    yield next(frames, pl.DataFrame(schema={"action": pl.String, "propensity": pl.Float64}))
    yield from frames


def predictions(policy: Trained, contexts: Data | Log, options: Options, asked: Asked) -> pl.DataFrame:
    return pl.concat(draws(policy, table_of(policy, contexts, options), asked))


def write(policy: Trained, contexts: Data | Log, options: Options, asked: Asked, output: Path) -> None:
    table = table_of(policy, contexts, options)
    write_frames(draws(policy, table, asked), output, table.paths)


def probabilities(policy: Trained, contexts: Data | Log, options: Options) -> Floats:
    return _stacked(_mapped(policy, table_of(policy, contexts, options), partial(_offered, policy)), 0.0)


def scores(policy: Trained, contexts: Data | Log, options: Options) -> Floats:
    return _stacked(_mapped(policy, table_of(policy, contexts, options), partial(_expected, policy)), np.nan)


def ranks(policy: Trained, contexts: Data | Log, options: Options, top: int) -> np.ndarray:
    depth = _depth(top)
    parts = list(_mapped(policy, table_of(policy, contexts, options), lambda batch: _ranked(policy, batch, depth)))
    frame = pl.concat(parts) if parts else pl.DataFrame()
    has_gaps = any(column.has_nulls() for column in frame)  # NumPy would make floats of whole ids beside a gap.
    return np.array(frame.rows(), object) if has_gaps else frame.to_numpy().reshape(-1, depth)


def _stacked(tables: Iterable[Floats], padding: float) -> Floats:
    parts = list(tables)
    width = max((part.shape[1] for part in parts), default=0)
    padded = [np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=padding) for part in parts]
    return np.vstack(padded or [np.zeros((0, 0))])


def _depth(top: int) -> int:
    if not isinstance(top, Integral) or not 1 <= top <= MAX_COLUMNS:
        raise ReplayError(f"The number of actions to rank is {top!r:.60}, but must be from 1 to {MAX_COLUMNS:,}.")
    return top


def _ranked(policy: Trained, contexts: Contexts, depth: int) -> pl.DataFrame:
    """The likeliest first, and then by preference. Places are left empty where too few actions may be played."""
    choices, chances = contexts.choices, _offered(policy, contexts)
    liking = np.where(choices.offered, policy.preferences(contexts), -np.inf)
    order = np.lexsort((-liking, -chances))[:, :depth]
    codes = np.full((len(contexts), depth), len(choices.ids))
    codes[:, : order.shape[1]] = np.take_along_axis(
        np.where(liking > -np.inf, choices.codes, len(choices.ids)), order, 1
    )
    ids = typed_ids(choices.ids, policy).clone().extend_constant(None, 1)
    return pl.DataFrame({f"action_{place + 1}": ids.gather(codes[:, place]) for place in range(depth)})


def _expected(policy: Trained, contexts: Contexts) -> Floats:
    model = policy.outcome_model
    values = model.values(contexts).astype(float)
    values = 0.0 - values if model.is_reward and not policy.history.higher_is_better else values
    return np.where(contexts.choices.offered & np.isfinite(values), values, np.nan)


def decision(
    policy: Trained, context: Mapping[str, object], candidates: Iterable[object] | None, draw: float
) -> Decision:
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


def _mapped[T](policy: Trained, table: Log, function: Callable[[Contexts], T], more: Needs = NOTHING) -> Iterator[T]:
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

    return table.map(on_offer, policy.needs | CHOICES | more)


def _drawn(policy: Trained, contexts: Contexts, draws: Floats) -> pl.DataFrame:
    if isinstance(policy.frozen, Smoothed):
        return pl.DataFrame(list(policy.frozen.draw(contexts, draws)), ["action", "propensity"], orient="col")
    columns, chances = _landings(_probabilities(policy, contexts), draws)
    if not chances.all():
        columns, chances = _landings(_offered(policy, contexts), draws)
    codes = columns if contexts.choices.fixed else contexts.choices.codes[np.arange(len(contexts)), columns]
    return pl.DataFrame({"action": typed_ids(contexts.choices.ids, policy).gather(codes), "propensity": chances})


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
    chances = _probabilities(policy, contexts)
    if policy.constraints and not (totals := chances.sum(axis=1)).all():
        row = contexts.position[totals.argmin()] + 1
        raise ReplayError(
            f"Context {row:,} offers only actions that the policy excludes. Offer another, or leave that row out."
        )
    return contexts.choices.normalised(chances)


def _probabilities(policy: Trained, contexts: Contexts) -> Floats:
    return contexts.remembered(policy, lambda: policy.probabilities(contexts))


def typed_ids(ids: pl.Series, policy: Trained) -> pl.Series:
    """Ids that are all plain whole numbers come back as numbers, unless rows bring their own."""
    numbers = ids.cast(pl.Int64, strict=False)
    is_whole = policy.actions is not None and ids.equals(policy.actions) and numbers.cast(pl.String).equals(ids)
    return numbers if is_whole else ids
