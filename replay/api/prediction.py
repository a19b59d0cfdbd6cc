"""A trained policy put to work on new contexts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import TypedDict

import numpy as np
import polars as pl

from replay.api.pages import MAX_PLACES, Shown
from replay.arrays import Floats, draws_at, stacked
from replay.errors import ReplayError, listed
from replay.logs.batch import Contexts
from replay.logs.cells.ids import as_ids
from replay.logs.formats import Data
from replay.logs.keys import Key
from replay.logs.log import Log, checked_log
from replay.logs.needs import NOTHING, Kind, Needs
from replay.logs.passes import Scheduler
from replay.logs.roles import spelled_in, usual_column
from replay.logs.rows import as_contexts, one_row
from replay.logs.scan import scan_contexts
from replay.logs.writing import write_frames
from replay.policies.base import in_full
from replay.policies.continuous import Smoothed
from replay.policies.drawing import landings
from replay.training.trained import Trained

MAX_COLUMNS = 10_000
type Decision = tuple[object, float]  # An action and its propensity.


class Options(TypedDict, total=False):
    candidates: str | None
    actions: str | Iterable[object] | None
    action_features: Data | None
    format: str | None
    scheduler: Scheduler | None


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
    depth = _depth(asked.top) if asked.top is not None else len(policy.slots or ()) * _lacks_slot(policy, table)
    page_id = Key((table.roles.id,)) if table.roles.id and table.paging and table.paging.shares_ids else None
    length = max(depth, len(policy.slots or ()))

    def drawn(batch: Contexts) -> pl.DataFrame:
        if not depth and not policy.slots:
            return _drawn(policy, batch, draws_at(batch.position, stream, "predict"))
        _check_allowed(policy, batch)
        own = policy.slots.of(batch) if policy.slots else np.zeros(len(batch), int)
        served, ids = in_full(policy.served), typed_ids(batch.choices.ids, policy)
        if batch.pages and policy.slots:
            own, shown = batch.pages.depths, Shown.as_given(served, batch, length, stream)
        else:  # Rows with one id, or that run down the slots, get the same draws, and so one page.
            shown = Shown.drawn(
                served, batch, page_id.hashes(batch) if page_id else batch.position - own, length, stream
            )
        return pl.DataFrame([*islice(shown.at(own, ids), 2), *shown.columns(depth, ids)])

    def by_action(batch: Contexts, values: Floats, prefix: str, absent: float) -> pl.DataFrame:
        wide = batch.choices.scatter(values, ids, absent)
        return pl.DataFrame(wide, [f"{prefix}:{id}" for id in ids], orient="row", nan_to_null=True)

    def decided(batch: Contexts) -> pl.DataFrame:
        parts = [drawn(batch)]
        parts += [by_action(batch, _offered(policy, batch), "p", 0.0)] if asked.all else []
        parts += [by_action(batch, _expected(policy, batch), "s", np.nan)] if asked.scores else []
        made = [column for part in parts for column in part]
        # A log's own action and propensity may be kept beside the new ones.
        names = {name: f"logged {name}" if any(name == each.name for each in made) else name for name in kept}
        return pl.DataFrame([*(batch.column(name, Kind.STORED).alias(names[name]) for name in kept), *made])

    frames = _mapped(policy, table, decided, Needs.of(kept, Kind.STORED) | (page_id.needs if page_id else NOTHING))
    yield next(frames, pl.DataFrame(schema={"action": pl.String, "propensity": pl.Float64}))
    yield from frames


def predictions(policy: Trained, contexts: Data | Log, options: Options, asked: Asked) -> pl.DataFrame:
    return pl.concat(draws(policy, table_of(policy, contexts, options), asked))


def write(policy: Trained, contexts: Data | Log, options: Options, asked: Asked, output: Path) -> None:
    table = table_of(policy, contexts, options)
    write_frames(draws(policy, table, asked), output, table.paths)


def probabilities(policy: Trained, contexts: Data | Log, options: Options) -> Floats:
    return stacked(_mapped(policy, table_of(policy, contexts, options), partial(_offered, policy)), 0.0)


def scores(policy: Trained, contexts: Data | Log, options: Options) -> Floats:
    return stacked(_mapped(policy, table_of(policy, contexts, options), partial(_expected, policy)), np.nan)


def ranks(policy: Trained, contexts: Data | Log, options: Options, top: int) -> np.ndarray:
    def ranked(batch: Contexts) -> pl.DataFrame:
        _check_allowed(policy, batch)
        shown = Shown.likeliest(in_full(policy.served), batch, max(depth, len(policy.slots or ())))
        return pl.DataFrame(shown.columns(depth, typed_ids(batch.choices.ids, policy)))

    depth = _depth(top)
    return by_slot(
        pl.concat(list(_mapped(policy, table_of(policy, contexts, options), ranked)) or [pl.DataFrame()]), top
    )


def by_slot(pages: pl.DataFrame, depth: int, kind: str = "action") -> np.ndarray:
    """Rows × slots, from the columns of that kind."""
    frame = pages.select(pl.col(rf"^{kind}_\d+$"))
    has_gaps = kind == "action" and any(column.has_nulls() for column in frame)  # NumPy would make floats of the ids.
    return np.array(frame.rows(), object) if has_gaps else frame.to_numpy().reshape(-1, depth)


def _depth(top: int) -> int:
    if not isinstance(top, Integral) or not 1 <= top <= MAX_PLACES:
        raise ReplayError(f"The number of actions to rank is {top!r:.60}, but must be from 1 to {MAX_PLACES:,}.")
    return top


def _expected(policy: Trained, contexts: Contexts) -> Floats:
    model = policy.outcome_model
    values = model.values(contexts).astype(float)
    values = 0.0 - values if model.is_reward and not policy.history.higher_is_better else values
    return np.where(contexts.choices.offered & np.isfinite(values), values, np.nan)


def decision(policy: Trained, context: Mapping[str, object], offered: object, draw: float) -> Decision:
    """`offered` is a list of candidates, or a cell that spells them, or None."""
    spelled = [*map(str, offered)] if isinstance(offered, list) else offered
    offers = None if offered is None and not policy.candidates else pl.Series("candidates", [spelled])
    row = as_contexts(
        one_row(context, policy.needs.names), policy.needs, np.zeros(1, int), policy.actions, offers, policy.lists
    )
    action, propensity = _drawn(policy, row, np.array([draw])).row(0)
    if isinstance(offered, list):  # It comes back as it was given.
        action = offered[as_ids(row.frame["candidates"].explode()).to_list().index(str(action))]
    return action, propensity


def _mapped[T: (pl.DataFrame, Floats)](
    policy: Trained, table: Log, function: Callable[[Contexts], T], more: Needs = NOTHING
) -> Iterator[T]:
    """Where rows list their candidates, declared actions are those of them that may still be served."""
    allowed = (
        table.declared_actions if table.roles.candidates and isinstance(table.declared_actions, pl.Series) else None
    )

    slots = policy.slots if _lacks_slot(policy, table) else None  # The contexts are then those of the top slot.
    needs = Needs(policy.needs.columns - (slots.read_as(policy.needs) if slots else set()), choices=True)

    def on_offer(batch: Contexts) -> T:
        batch = batch if allowed is None else replace(batch, allowed=allowed)
        batch = slots.placed(batch, np.zeros(len(batch), int), policy.needs) if slots else batch
        if allowed is not None and not (counts := batch.choices.counts).all():
            row = batch.position[counts.argmin()] + 1
            raise ReplayError(f"Context {row:,} has no candidate that is in --actions. Add one, or leave that row out.")
        found = function(batch)
        return found[np.lexsort((batch.frame["row"].to_numpy(), batch.page))] if batch.pages else found

    return table.map(on_offer, needs | more)


def _lacks_slot(policy: Trained, table: Log) -> bool:
    return bool(policy.slots and not spelled_in(policy.slots.column, table.columns))


def _drawn(policy: Trained, contexts: Contexts, draws: Floats) -> pl.DataFrame:
    if isinstance(policy.frozen, Smoothed):
        return pl.DataFrame(list(policy.frozen.draw(contexts, draws)), ["action", "propensity"], orient="col")
    columns, chances = landings(_probabilities(policy, contexts), draws)
    if not chances.all():
        columns, chances = landings(_offered(policy, contexts), draws)
    codes = columns if contexts.choices.fixed else contexts.choices.codes[np.arange(len(contexts)), columns]
    return pl.DataFrame({"action": typed_ids(contexts.choices.ids, policy).gather(codes), "propensity": chances})


def table_of(policy: Trained, contexts: Data | Log, options: Options) -> Log:
    """Contexts that name their slots are pages, where a format or an id says which belong together."""
    table = _opened(policy, contexts, options)
    if not (slot := spelled_in(policy.slots.column, table.columns) if policy.slots else None) or table.roles.slot:
        return table
    spare = set(table.columns) - set(policy.needs.names)
    id = table.roles.id if isinstance(contexts, Log) else usual_column("page", spare) or usual_column("id", spare)
    paged = bool(table.sources[0].options.get("paged"))
    return table.with_roles(replace(table.roles, slot=slot, id=id, paged=paged))


def _opened(policy: Trained, contexts: Data | Log, options: Options) -> Log:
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
    _check_allowed(policy, contexts)
    chances = _probabilities(policy, contexts)  # A policy that has none says so here.
    return contexts.choices.normalised(chances)


def _check_allowed(policy: Trained, contexts: Contexts) -> None:
    if policy.constraints and not (totals := _probabilities(policy, contexts).sum(axis=1)).all():
        row = contexts.position[totals.argmin()] + 1
        raise ReplayError(
            f"Context {row:,} offers only actions that the policy excludes. Offer another, or leave that row out."
        )


def _probabilities(policy: Trained, contexts: Contexts) -> Floats:
    return contexts.remembered(policy, lambda: policy.probabilities(contexts))


def typed_ids(ids: pl.Series, policy: Trained) -> pl.Series:
    """Ids that are all plain whole numbers come back as numbers, unless rows bring their own."""
    return (
        ids.cast(pl.Int64)
        if policy.actions is not None and ids.equals(policy.actions) and policy.has_whole_ids
        else ids
    )
