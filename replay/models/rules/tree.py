"""The fitted rules. Each is a leaf of one small tree, so every row meets exactly one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.batch import Contexts
from replay.logs.cells.ids import index_in
from replay.logs.needs import Needs, Reading
from replay.models.base import Model
from replay.models.rules.conditions import Condition, as_tested

MAX_RULES = 64
type Route = tuple[tuple[Condition, bool], ...]  # The conditions on the way to a leaf, and whether each holds.


@dataclass(frozen=True)
class Branch:
    condition: Condition
    yes: Branch | None  # None is a leaf.
    no: Branch | None


def routes_of(node: Branch | None, above: Route = ()) -> Iterator[Route]:
    """The side that passes a condition comes before the side that does not."""
    if node is None:
        yield above
    else:
        yield from routes_of(node.yes, (*above, (node.condition, True)))
        yield from routes_of(node.no, (*above, (node.condition, False)))


def leaves_of(root: Branch | None, columns: dict[str, pl.Series], rows: int) -> Ints:
    """Each row's place among the routes."""
    routes, leaves = list(routes_of(root)), np.zeros(rows, np.intp)
    passes = {each: each.holds(columns[each.column]) for each in {each for route in routes for each, _ in route}}
    for number, route in enumerate(routes[1:], 1):
        leaves[np.logical_and.reduce([passes[each] == holds for each, holds in route])] = number
    return leaves


@dataclass(frozen=True, eq=False)
class RuleTree(Model):
    """Each rule scores every action, so where its best is not on offer, it falls to its next best."""

    columns: dict[str, Reading]
    root: Branch | None
    ids: pl.Series
    table: Floats  # Rules × ids.
    gaps: list[str]  # The columns that had missing values, which the rules' wording then speaks of.

    def __post_init__(self) -> None:
        """It may come from a file."""
        if self.ids.dtype != pl.String or not 0 < len(self.ids) == self.ids.drop_nulls().n_unique():
            raise ValueError("the rules' actions must be distinct ids")
        if self.table.shape != (len(self.routes), len(self.ids)) or len(self.routes) > MAX_RULES:
            raise ValueError(f"there must be at most {MAX_RULES} rules, each with a score for each action")
        if not np.isfinite(self.table).all():
            raise ValueError("the rules' scores must be finite")
        if any(each.column not in self.columns for route in self.routes for each, _ in route):
            raise ValueError("a rule tests a column that is not read")

    @cached_property
    def routes(self) -> list[Route]:
        return list(islice(routes_of(self.root), MAX_RULES + 1))

    @property
    def needs(self) -> Needs:
        return Needs(frozenset(self.columns.items()), choices=True)

    @property
    def actions(self) -> list[str]:
        """Each rule's first choice."""
        return self.ids.gather(self.table.argmax(axis=1)).to_list()

    def tested(self, contexts: Contexts) -> dict[str, pl.Series]:
        return {name: as_tested(contexts.column(name, kind), kind) for name, kind in self.columns.items()}

    def leaves(self, contexts: Contexts) -> Ints:
        """Each row's rule, counted from 0."""
        return contexts.remembered(self, lambda: leaves_of(self.root, self.tested(contexts), len(contexts)))

    def scores(self, contexts: Contexts) -> Floats:
        """An action that the rules do not know comes after all those that they do."""
        choices, last = contexts.choices, self.table.min() - (np.ptp(self.table) or 1.0)
        table = np.column_stack([self.table, np.full(len(self.table), last)])[:, index_in(choices.ids, self.ids)]
        leaves = self.leaves(contexts)
        return table[leaves] if choices.fixed else table[leaves[:, None], choices.codes]
