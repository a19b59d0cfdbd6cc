"""`--action-groups`: which group each action is in, how likely production made each, and whether only groups matter."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError, suggestion
from replay.estimators.balance import credit, needed
from replay.estimators.beta import Interval
from replay.estimators.evidence import Evidence, Request, Weighed
from replay.estimators.intervals import Limits, spanning
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import CHANCE, Flaw, Margin
from replay.evaluation.options import seen_range
from replay.evaluation.question import Question
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids, extended
from replay.logs.log import Log
from replay.logs.needs import CHOICES, NOTHING, Kind, Needs
from replay.logs.reader import PropensityModel
from replay.logs.roles import spelled_in
from replay.policies.fixed import Uniform
from replay.policies.marginal import Groups, Marginalised

FLAG = "--action-groups"
EXPLOITED = 2.5  # A policy may pick actions that stand so many standard deviations from their group's mean.
FALSE_ALARMS = 2e-3
STEADY = 1.02  # Propensities this close together differ by rounding at most.


def with_catalogue(log: Log, column: str) -> Log:
    """Its groups speak for the actions in the side table that the log happens not to show."""
    table, roles = log.action_features, log.roles
    is_open = roles.has_fixed_actions and roles.propensity_column and log.declared_actions is None
    if table is None or not is_open or not spelled_in(column, table.columns[1:]):
        return log
    return replace(log, declared_actions=extended(log.actions(), table[:, 0]))


@dataclass(frozen=True, eq=False)
class _ByAction:
    """For each action, with a the inverse propensity and x an outcome less a pivot."""

    sums: pl.DataFrame  # Σ a, Σ a², Σ a⁴; and for each outcome Σ a x, Σ a² x, Σ a² x².
    pairs: pl.DataFrame  # Each action beside each group that the log gives it.

    def __add__(self, other: _ByAction) -> _ByAction:
        extremes = [pl.min("least"), pl.max("most"), pl.max("uneven")]
        sums = (
            pl.concat([self.sums, other.sums])
            .group_by("id")
            .agg(pl.exclude("least", "most", "uneven").sum(), *extremes)
        )
        return _ByAction(sums, pl.concat([self.pairs, other.pairs]).unique())


@dataclass(frozen=True, eq=False)
class Grouping:
    column: str
    groups: Groups
    production: PropensityModel
    flaws: dict[str, list[Flaw]]  # By outcome.

    @classmethod
    def of(cls, log: Log, column: str, question: Question, seed: int) -> Grouping:
        log.actions()  # It refuses amounts.
        features = [] if log.action_features is None else log.action_features.columns[1:]
        if not isinstance(column, str) or not (name := spelled_in(column, features) or spelled_in(column, log.columns)):
            known = suggestion(str(column), [*features, *log.columns])
            raise ReplayError(
                f"{FLAG} must name a column of the log or of --action-features, unlike {column!r}. {known}"
            )
        own = None if name in features else name
        kind = Kind.CONTEXT if own and log.sources[0].schema[own].is_nested() else Kind.CATEGORY
        first = next(log.head(1).without_propensities.map(question.outcomes), {})
        pivots = {outcome: float(values[0]) for outcome, values in first.items()}
        needs = Needs.of(filter(None, [own]), kind, choices=bool(log.roles.candidates))
        found = log.fold(partial(_by_action, question, pivots, own, kind), needs)[0]
        pairs = found.pairs
        if not own and (table := log.action_features) is not None:
            pairs = pl.DataFrame({"id": table[:, 0], "group": as_ids(table[name])})
        sums = found.sums.sort("id")
        groups = _groups(pairs, sums["id"], name)
        flaws = {
            each: _uneven(sums, groups, number, name, each or question.outcome) for number, each in enumerate(pivots)
        }
        return cls(name, groups, _production(log, groups, sums, seed), flaws)


def _by_action(question: Question, pivots: dict[str, float], column: str | None, kind: Kind, batch: Batch) -> _ByAction:
    a, ids = batch.events / batch.propensity, batch.action.cast(pl.String)
    terms = {"events": batch.events, "a": a, "aa": a * a, "aaaa": a**4}
    for number, (name, values) in enumerate(question.outcomes(batch).items()):
        ax = a * (values - pivots[name])
        terms |= {f"ax{number}": ax, f"aax{number}": a * ax, f"aaxx{number}": ax * ax}
    offers = batch.choices.counts if "candidates" in batch.frame else 1 / batch.propensity
    extremes = {"least": batch.propensity, "most": batch.propensity, "uneven": np.abs(batch.propensity * offers - 1)}
    sums = pl.DataFrame({"id": ids} | terms | extremes).group_by("id")
    summed = sums.agg(pl.col(list(terms)).sum(), pl.min("least"), pl.max("most"), pl.max("uneven"))
    if column and kind is Kind.CONTEXT:
        choices = batch.choices
        ids, groups = choices.ids.gather(choices.codes[choices.offered]), batch.beside_candidates(column)
    else:
        groups = batch.column(column, kind) if column else ids
    pairs = pl.DataFrame({"id": ids, "group": groups}).unique()
    return _ByAction(summed, pairs.with_columns(as_ids(pairs["group"])))


def _groups(pairs: pl.DataFrame, shown: pl.Series, column: str) -> Groups:
    """An action with no group stands alone."""
    pairs = pairs.drop_nulls().unique().sort("id", "group")
    if len(twice := pairs.filter(pl.col("id").is_duplicated())):
        (action, one), (_, other) = twice.head(2).rows()
        raise ReplayError(
            f"{FLAG} must give each action one group, but {column} is both {one!r} and {other!r} for {action!r}."
            " Name a property of the action, such as its category."
        )
    numbers, ids = pairs["group"].rank("dense").to_numpy().astype(np.intp) - 1, extended(pairs["id"], shown)
    return Groups(ids, np.append(numbers, numbers.max(initial=-1) + 1 + np.arange(len(ids) - len(numbers))))


def _production(log: Log, groups: Groups, sums: pl.DataFrame, seed: int) -> PropensityModel:
    """Its chance of each logged group, which the propensity of one action does not give."""
    model, roles = log.propensity_model, log.roles
    if model and model.table:
        return groups.under(model.table, model.needs)
    if roles.propensity == "uniform" or (roles.candidates and sums["uneven"].to_numpy().max() < STEADY - 1):
        return groups.under(Uniform().probabilities, CHOICES)
    if not roles.candidates and (sums["most"] <= STEADY * sums["least"]).all():
        events = np.bincount(groups.of_ids(sums["id"]), sums["events"].to_numpy())
        return PropensityModel(NOTHING, partial(_share, groups, events / events.sum()), "the observed shares")
    if roles.candidates or not roles.context:
        raise ReplayError(
            f"{FLAG} needs production's chance of each group, and its propensities vary from row to row. Give its rule"
            f" with --logger{'' if roles.candidates else ', or name all that it looked at in --context'}."
        )
    from replay.models.propensity import logger_of  # It loads scikit-learn.

    return logger_of(log.without_propensities, seed, groups.as_actions)


def _share(groups: Groups, shares: Floats, batch: Batch) -> Floats:
    return shares[groups.shown(batch)]


def _uneven(sums: pl.DataFrame, groups: Groups, number: int, column: str, outcome: str) -> list[Flaw]:
    """If only groups matter, two rows of one action are no more alike than any two of its group.

    The statistic adds up the products of such pairs' residuals, and so holds with only a few rows for each action.
    """
    group = groups.of_ids(sums["id"])
    a, aa, aaaa, ax, aax, aaxx = sums["a", "aa", "aaaa", *(f"{n}{number}" for n in ("ax", "aax", "aaxx"))].to_numpy().T

    def pooled(values: Floats) -> Floats:
        return np.bincount(group, values)[group]

    mean = pooled(ax) / pooled(a)
    squares = (aaxx - 2 * mean * aax + mean**2 * aa).clip(0)
    variance, is_tested = pooled(squares) / pooled(aa), pooled(np.ones(len(a))) > 1
    products = float((((ax - mean * a) ** 2 - squares) / aa)[is_tested].sum())
    noise = float((2 * variance**2 * (1 - aaaa / aa**2).clip(0))[is_tested].sum())
    # With few actions the statistic is skewed, as a chi-square is.
    freedom = max(2 * float(variance[is_tested].sum()) ** 2 / noise, 1.0) if noise > 0 else 1.0
    ratio = 1 + products * np.sqrt(2 / freedom / noise) if products > 0 and noise > 0 else 1.0
    if not (real := float(credit(freedom / 2 * (ratio - 1 - np.log(ratio)), needed(1)))):
        return []
    spread = np.sqrt(products / float((a**2 / aa - 1)[is_tested].sum()))
    reason = (
        f"Actions that share a {column} do not earn the same: their mean {outcome} has a standard deviation of about"
        f" {spread:.2g}. {f'Use finer groups, or leave out {FLAG}.' if real == 1 else CHANCE}"
    )
    return [Flaw("groups", reason, (Margin(*[real * EXPLOITED * spread] * 2),), certain=real == 1)]


def ungrouped(policies: dict[str, Marginalised], question: Question, batch: Batch) -> np.ndarray:
    """Outcomes × policies: the evidence without the groups, which assumes nothing of them."""
    weighed = [Weighed(batch.at_logged(each.table(batch)) / batch.propensity) for each in policies.values()]
    outcomes = (Rewards.of(values, batch.weight) for values in question.outcomes(batch).values())
    return np.array([[Evidence.of(each, rewards, Request()) for each in weighed] for rewards in outcomes])


def contradiction(outcomes: Outcomes, grouped: Evidence, alone: Evidence, column: str, outcome: str) -> list[str]:
    """The policy's own actions may be the few that stand out in their groups."""
    limits = Limits(spanning(outcomes, *seen_range(outcomes.lowest, outcomes.highest, True)))
    one, other = (limits.value(each, FALSE_ALARMS) for each in (alone, grouped))
    reason = (
        f"The actions that it picks differ in {outcome} from the others that share their {column}."
        f" Use finer groups, or leave out {FLAG}."
    )
    return [reason] * bool(abs(one.value - other.value) > np.hypot(*_reaches(one, other)))


def _reaches(one: Interval, other: Interval) -> tuple[float, float]:
    """Of each interval toward the other."""
    low, high = sorted((one, other), key=lambda each: each.value)
    return low.high - low.value, high.value - high.low
