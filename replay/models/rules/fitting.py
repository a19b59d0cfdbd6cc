"""Rules from gains."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.batch import Contexts
from replay.logs.needs import Reading
from replay.models.rules.bins import Binned
from replay.models.rules.conditions import as_tested, is_blank, is_testable
from replay.models.rules.gains import Gains
from replay.models.rules.rounding import as_branches
from replay.models.rules.search import TreeSearch
from replay.models.rules.tree import Branch, RuleTree, leaves_of, routes_of

USUAL_RULES = 8
THOROUGH, QUICK = (6, 4, 2), (2, 2)  # The splits that are tried at each depth.
SEARCHED_COLUMNS, SEARCHED_ACTIONS = 24, 24
PRICE = 0.005  # A rule must add this share of all that there is to gain.
NOISE = 2.0  # Where the gains are noisy, it must add so many standard errors of one action's total.
FEW_OFFERS = 10  # An action that a rule's rows were offered so few times is taken halfway to the average.

type Readings = Iterable[tuple[str, Reading]]


def fit_rules(
    gains: Gains, inputs: Readings, most: int = USUAL_RULES, tries: tuple[int, ...] = THOROUGH, is_noisy: bool = False
) -> RuleTree:
    """The fewest rules that keep nearly all the gain."""
    rows, readings = gains.rows, testable(gains.rows, inputs)
    columns = {name: as_tested(rows.column(name, kind), kind).alias(name) for name, kind in readings.items()}
    root = _searched(gains, list(columns.values()), most, tries, is_noisy) if columns else None
    routes = list(routes_of(root))
    used = {each.column: readings[each.column] for route in routes for each, _ in route}
    table = _leaf_scores(gains, leaves_of(root, columns, len(rows)), len(routes))
    return RuleTree(used, root, gains.ids, table, [name for name in used if is_blank(columns[name]).any()])


def testable(rows: Contexts, inputs: Readings) -> dict[str, Reading]:
    return {name: kind for name, kind in inputs if is_testable(rows.column(name, kind), kind)}


def _searched(
    gains: Gains, columns: list[pl.Series], most: int, tries: tuple[int, ...], is_noisy: bool
) -> Branch | None:
    weight, table = gains.rows.events, gains.table[:, : max(SEARCHED_ACTIONS, most)].astype(float)
    binned = Binned.of(columns)
    if len(columns) > SEARCHED_COLUMNS:
        binned = binned.only(np.sort(binned.ranked(table, weight)[:SEARCHED_COLUMNS]))
    table *= weight[:, None]
    if not (at_stake := (table.max(axis=1) - table.mean(axis=1)).sum()) > 0:
        return None
    price = NOISE * np.sqrt(np.square(table).sum() / table.shape[1]) if is_noisy else PRICE * at_stake
    search = TreeSearch(binned, table, weight, price, tries)
    return as_branches(search, search.best(most), np.arange(len(table)))


def _leaf_scores(gains: Gains, leaves: Ints, count: int) -> Floats:
    """Each rule's mean gains. The action that is played more wins a tie, so that a rule always names one."""
    weights = (leaves == np.arange(count)[:, None]) * (gains.rows.events / gains.rows.events.mean())
    means = weights @ gains.table / (weights @ gains.offered + FEW_OFFERS)
    return means - 1e-9 * (np.abs(means).max() or 1.0) * np.arange(len(gains.ids))
