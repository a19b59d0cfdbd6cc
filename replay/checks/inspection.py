"""What each batch adds to the checks of a log."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.checks.axis import PARTS, Axis
from replay.checks.draws import AmountRanges, Draws
from replay.checks.order import Order
from replay.checks.rounding import Written, by_written_value
from replay.checks.sketch import Sketch
from replay.checks.slots import untaken
from replay.checks.table import CellSums, Crosstab, Weighting
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.sums import Additive
from replay.logs.batch import Batch
from replay.logs.distinct import Distinct
from replay.logs.keys import Key
from replay.logs.log import Log, shared_columns
from replay.logs.needs import NOTHING, Kind, Needs
from replay.logs.page_facts import PageFacts
from replay.logs.reader import Support
from replay.logs.roles import CONDITIONAL
from replay.logs.sample import draw_sample

GROUPS = 64  # Within a part of the log, more actions than this are tested in groups.
MAX_SEGMENTS = 500
MAX_COLUMNS = 100  # Of the context, the first so many are checked.
CLUSTER_BUCKETS = 256
CERTAIN = 1 - 1e-9
FLOOR = 1 / 256  # Capping can only lower a sum, and keeps one huge weight from hiding an excess in all the others.
ALONG, ACTIONS, CLUSTERS = "along", "actions", "clusters"


@dataclass(frozen=True)
class Largest:
    """Maxima, which merge."""

    inverse: float  # Of the propensity, over the number of any candidates.
    chance: float  # Below 1.
    events: float
    candidates: int

    def __add__(self, other: Largest) -> Largest:
        return Largest(**{name: max(own, getattr(other, name)) for name, own in vars(self).items()})


@dataclass(frozen=True)
class Target:
    """A policy's probabilities of the logged actions."""

    total: float
    distance: float  # The most by which one differs from the propensity.
    is_column: bool
    written: Written

    def __add__(self, other: Target) -> Target:
        distance = max(self.distance, other.distance)
        return Target(self.total + other.total, distance, self.is_column, self.written + other.written)


@dataclass(frozen=True, eq=False)
class MetricTables(Additive):
    """A further outcome over time, since it may arrive later than the main one."""

    outcomes: Outcomes
    tables: dict[str, Crosstab]
    columns: dict[str, Crosstab]


@dataclass(frozen=True, eq=False)
class Inspection(Additive):
    outcomes: Outcomes
    tables: dict[str, Crosstab]  # Along the log, by action, and by bucket of clusters.
    columns: dict[str, Crosstab]
    order: Order
    largest: Largest
    total_propensity: float
    propensities: Written
    targets: dict[str, Target]
    ids: Sketch | None
    metrics: dict[str, MetricTables]

    @property
    def all_tables(self) -> list[Crosstab]:
        return [*self.tables.values(), *self.columns.values()]

    def with_policies(self, judged: Inspection) -> Inspection:
        """This inspection of a whole log, with the policies' weights on the rows that judge them."""

        def joined(ours: dict[str, Crosstab], theirs: dict[str, Crosstab]) -> dict[str, Crosstab]:
            return {name: table.with_policies(theirs[name]) for name, table in ours.items()}

        return replace(self, tables=joined(self.tables, judged.tables), columns=joined(self.columns, judged.columns))


@dataclass(frozen=True)
class Inspector:
    """It holds no rows, so that it can run on any worker."""

    columns: dict[str, Kind]
    id: Key | None
    cluster: Key | None
    ranges: AmountRanges | None
    is_written: bool  # The propensities are a column of probabilities.
    has_candidates: bool
    start: int  # The log's first position.
    support: Support | None
    time: str | None

    @classmethod
    def of(cls, log: Log, by: Iterable[str] = (), seed: int = 0, inputs: Iterable[str] = ()) -> Inspector:
        """`inputs` are the columns that policies read, which must have been known beforehand as the context was."""
        roles, schema = log.roles, log.sources[0].schema
        known = dict.fromkeys([roles.time, *roles.context, *map(log.column, inputs)])
        named = [name for name in known if name and name not in (roles.id, roles.cluster, *roles.after_action)]
        shared = set(shared_columns(log.sources)) if named else set()
        plain = [name for name in named if name in shared and not _is_opaque(schema[name])]
        segments = dict.fromkeys(filter(None, (*by, roles.slot)), Kind.CATEGORY)
        amounts = draw_sample(log, NOTHING, seed=seed).action.to_numpy() if roles.continuous else None
        return cls(
            dict.fromkeys(plain[:MAX_COLUMNS], Kind.CELL) | segments,
            None if log.dedupe else log.id_key,
            log.cluster_key,
            None if amounts is None else AmountRanges.of(amounts),
            roles.propensity_column is not None and not roles.continuous,
            bool(roles.candidates),
            log.window[0],
            untaken if log.has_pages and roles.logged_kind == CONDITIONAL and _are_exclusive(log) else log.support,
            roles.time,
        )

    @property
    def needs(self) -> Needs:
        keys = (key.needs for key in (self.id, self.cluster) if key)
        return Needs.union([Needs(frozenset(self.columns.items()), self.has_candidates or bool(self.support)), *keys])

    def __call__(self, batch: Batch) -> Inspection:
        return Sheet(self, batch, Rewards.of(batch.reward, batch.weight)).inspection()


def _are_exclusive(log: Log) -> bool:
    return bool((facts := PageFacts.of(log)) and facts.is_exclusive)


def events_by(hashes: Ints, batch: Batch, **more: Ints) -> Sketch:
    """The rows under each hash, with what tells a copy from another event."""
    action = batch.shown.ids.keys[batch.shown.codes]
    return Sketch.of(hashes, action=action, reward=batch.reward, position=batch.position, **more)


def _is_opaque(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype in (pl.Object, pl.Binary)


class Sheet:
    """One batch's tables, to which policies are added one at a time."""

    def __init__(
        self, inspector: Inspector, batch: Batch, rewards: Rewards, metrics: dict[str, Rewards] | None = None
    ) -> None:
        self.inspector, self.batch, self.rewards, self.metrics = inspector, batch, rewards, metrics or {}
        self.draws = draws = Draws.of(batch, inspector.ranges, inspector.support and inspector.support(batch))
        grouped = _in_groups(draws)
        self.tables = {ALONG: CellSums(*Axis.of_rows(batch.position, inspector.start), rewards, grouped)}
        if grouped.actions.shift:
            self.tables[ACTIONS] = CellSums(Axis.whole(), np.zeros(len(batch), np.intp), rewards, draws)
        if inspector.cluster:
            buckets = Axis.of_keys("label", inspector.cluster.hashes(batch) >> np.uint64(56), CLUSTER_BUCKETS)
            self.tables[CLUSTERS] = CellSums(*buckets, rewards, grouped)
        self.columns = {
            name: CellSums(*_parts(batch.column(name, kind), kind), rewards, grouped)
            for name, kind in inspector.columns.items()
        }
        for cells in chain.from_iterable(each.values() for each in self._over_time):
            cells.outcomes += self.metrics.values()
        self.propensities = self._by_value(batch.propensity) if inspector.is_written else None
        self.targets: dict[str, Target] = {}
        self.largest = self._add_logger()

    def add(self, name: str, target: Floats, weights: Floats, is_column: bool) -> None:
        """A policy's probabilities of the logged actions, and its weights."""
        weighed, written = self.rewards.weigh(weights), self._by_value(target) if is_column else None
        self._add(name, weighed, self.propensities, written)
        propensity = self.batch.propensity
        is_near = np.abs(target[:64] - propensity[:64]).max() < 0.01
        distance = float(np.abs(target - propensity).max()) if is_near else 1.0
        self.targets[name] = Target(float(self.rewards.weigh(target).sum()), distance, is_column, _written(written))

    def inspection(self, outcomes: Outcomes | None = None, of_metrics: dict[str, Outcomes] | None = None) -> Inspection:
        """`outcomes` spares working them out again."""
        batch, draws, key = self.batch, self.draws, self.inspector.id
        tables = {name: cells.table() for name, cells in self.tables.items()}
        return Inspection(
            outcomes or Outcomes.of(self.rewards),
            {ACTIONS: tables[ALONG].pooled(draws.actions)} | tables,
            {name: cells.table() for name, cells in self.columns.items()},
            Order.of(batch, draws, self.rewards),
            self.largest,
            float(self.rewards.weigh(batch.propensity).sum()),
            _written(self.propensities),
            self.targets,
            events_by(key.hashes(batch), batch) if key else None,
            {
                name: MetricTables(
                    each, *({n: cells.table(number) for n, cells in some.items()} for some in self._over_time)
                )
                for number, (name, each) in enumerate((of_metrics or {}).items(), 1)
            },
        )

    @property
    def _over_time(self) -> tuple[dict[str, CellSums], dict[str, CellSums]]:
        """The tables, and the columns, that late outcomes are sought in."""
        tables = {name: cells for name, cells in self.tables.items() if name != ACTIONS}
        return tables, {name: cells for name, cells in self.columns.items() if name == self.inspector.time}

    def _add_logger(self) -> Largest:
        chance, choices, events = self.draws.chance, self.draws.choices, self.batch.weight
        least, most, drawn = float(chance.min()), float(chance.max()), events
        if most >= CERTAIN and not self.inspector.ranges:  # A density may exceed 1.
            drawn, most = self.batch.events * (chance < CERTAIN), float(chance.max(initial=0, where=chance < CERTAIN))
        shares = 1.0 if drawn is None else drawn
        shares = shares if choices is None else shares / choices
        self._add(Weighting.ROWS, None)
        self._add_unless_same(Weighting.LOGGED, events, Weighting.ROWS if events is None else None)
        self._add_unless_same(Weighting.DRAWN, drawn, Weighting.LOGGED if drawn is events else None)
        self._add(Weighting.INVERSE, shares / chance, self.propensities)
        capped = shares / chance.clip(FLOOR) if least < FLOOR else None
        self._add_unless_same(Weighting.CAPPED, capped, Weighting.INVERSE if capped is None else None)
        if choices is None:
            return Largest(1 / least, most, 1.0 if events is None else float(events.max()), 0)
        for cells in self._all:
            cells.add_offers(np.asarray(shares))
        return Largest(float(1 / (chance * choices).min()), most, float(self.batch.events.max()), int(choices.max()))

    @property
    def _all(self) -> list[CellSums]:
        return [*self.tables.values(), *self.columns.values()]

    def _add(self, name: Weighting | str, weights: Floats | None, *more: CellSums | None) -> None:
        squares = None if weights is None else weights * weights
        for cells in *self._all, *filter(None, more):
            cells.add(name, weights, squares)

    def _add_unless_same(self, name: Weighting, weights: Floats | None, same: Weighting | None) -> None:
        if same is None:
            return self._add(name, weights)
        for cells in self._all:
            cells.sums[name] = cells.sums[same]

    def _by_value(self, values: Floats) -> CellSums | None:
        parts = by_written_value(values)
        return CellSums(*parts, self.rewards) if parts else None


def _written(cells: CellSums | None) -> Written:
    return Written(cells.table() if cells else None)


def _parts(values: pl.Series, kind: Kind) -> tuple[Axis, Ints]:
    return Axis.of_labels(Distinct(values), MAX_SEGMENTS) if kind is Kind.CATEGORY else Axis.of(values, PARTS)


def _in_groups(draws: Draws) -> Draws:
    groups = draws.actions.within(GROUPS)
    if not groups.shift:
        return replace(draws, actions=groups)
    places = groups.places(draws.actions)
    return replace(
        draws, actions=groups, shown=places[draws.shown], offers=draws.offers and draws.offers.regrouped(places)
    )
