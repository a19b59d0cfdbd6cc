"""Propensities for a log that has none: from production's own rule, from the observed shares, or from a model."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats, Ints, draws_at
from replay.errors import ReplayError, listed
from replay.estimators.sums import Additive
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids, index_in
from replay.logs.events.assembly import TIMED_BY
from replay.logs.log import Log
from replay.logs.needs import NOTHING, Kind, Needs, key
from replay.logs.page_facts import PageFacts
from replay.logs.reader import PropensityModel
from replay.logs.roles import FROM_LOGGER, OF_PAGE
from replay.policies.assignment import SAMPLE_ROWS, is_interleaved, why_not_random
from replay.policies.base import Policy, TargetPolicy, in_full
from replay.policies.filled import Filled, filling, given_above
from replay.policies.resolving import as_policy
from replay.policies.specs import named

MOST_PAGES = 20_000  # Ways to fill the slots above a row, each of which is then worked through.
MOST_COLUMNS = 100  # Of the context, the first so many are tested against the loggers' rows.


def with_propensities(log: Log, seed: int) -> Log:
    """The log, with what stands in for its propensities if it has no column of them."""
    if not log.propensity_model and log.roles.logged_kind == OF_PAGE and log.has_pages:
        return replace(log, propensity_model=PropensityModel(NOTHING, _shared_out, str(log.roles.propensity)))
    if log.propensity_model or log.roles.propensity not in ("estimate", FROM_LOGGER):
        return log
    if log.roles.propensity == FROM_LOGGER:
        return replace(log, propensity_model=_from_loggers(log, seed))
    if not log.roles.context and log.roles.has_fixed_actions:
        return replace(log, propensity_model=_observed_shares(log))
    from replay.models.propensity import logger_of  # It loads scikit-learn.

    return replace(log, propensity_model=logger_of(log, seed))


def _shared_out(batch: Batch) -> Floats:
    """A page's propensity in equal factors, so that a learner meets weights of the size that one slot has."""
    assert batch.pages
    return batch.propensity[batch.pages.tops] ** (1 / batch.pages.lengths)


def _observed_shares(log: Log) -> PropensityModel:
    def count(batch: Batch) -> Counter[str]:
        return Counter(dict(zip(batch.shown.ids.labels, np.bincount(batch.shown.codes, batch.weight), strict=True)))

    events = log.fold(count)[0]
    ids, shares = pl.Series(list(events)), np.array(list(events.values())) / events.total()
    note = (
        "Each action's propensity is its share of the log. The figures hold only if production chose at random with"
        " fixed shares, as in an A/B test. If it looked at anything, name that in --context."
    )
    return PropensityModel(NOTHING, partial(_share_of, ids, shares), "the observed shares", note)


def _share_of(ids: pl.Series, shares: Floats, batch: Batch) -> Floats:
    return shares[index_in(batch.shown.ids.labels, ids)][batch.shown.codes]


@dataclass(frozen=True, eq=False)
class Production:
    loggers: dict[str, TargetPolicy]
    column: str | None  # That names each row's logger.
    shares: Floats | None = None  # With them, every row has the mixture's propensity, and not its own logger's.

    @property
    def needs(self) -> Needs:
        own = Needs.of(filter(None, [self.column]), Kind.ID)
        return Needs.union([own, *(logger.needs for logger in self.loggers.values())])

    def arms(self, batch: Batch) -> Ints:
        """Each row's logger, by its number."""
        if not self.column:
            return np.zeros(len(batch), np.intp)
        labels = batch.column(self.column, Kind.ID)
        names = as_ids(pl.Series(list(self.loggers)))
        is_truth = names.str.to_lowercase().is_in(["true", "false"]).all()
        arms = (
            index_in(as_ids(labels).str.to_lowercase(), names.str.to_lowercase())
            if is_truth
            else index_in(labels, names)
        )
        if (arms < 0).any():
            name = as_ids(labels)[int(arms.argmin())]
            raise ReplayError(
                f"{self.column} is {name!r} on some rows, but the loggers are named {listed(self.loggers)}."
                f" Add --logger {name}=SPEC, or leave those rows out with --where."
            )
        return arms

    def chances(self, batch: Batch) -> Floats:
        """Loggers × rows: of the action that was shown."""
        return np.array([logger.logged_probability(batch) for logger in self.loggers.values()], float)

    def propensities(self, batch: Batch) -> Floats:
        chances = self.chances(batch)
        return chances[self.arms(batch), np.arange(len(batch))] if self.shares is None else self.shares @ chances

    def given_above(self, batch: Batch) -> Floats:
        """On pages: its chance of each slot's action, given those above."""
        assert batch.pages
        chances = np.array([batch.at_logged(given_above(in_full(each), batch)) for each in self.loggers.values()])
        if self.shares is None:
            return chances[self.arms(batch), np.arange(len(batch))]
        down_to = self.shares @ np.array([batch.pages.running_product(each) for each in chances])
        return down_to / batch.pages.above(down_to)

    def table(self, batch: Batch) -> Floats:
        """Rows × choices: the same for every action."""
        tables = np.array([in_full(logger).probabilities(batch) for logger in self.loggers.values()])
        arms, rows = self.arms(batch), np.arange(len(batch))
        return tables[arms, rows] if self.shares is None else np.tensordot(self.shares, tables, 1)

    def support(self, batch: Batch) -> Flags:
        """Rows × choices: those that production might have shown."""

        def find() -> Flags:
            arms, shares = self.arms(batch), self.shares
            counts = [(arms == arm)[:, None] if shares is None else shares[arm] > 0 for arm in range(len(self.loggers))]
            able = (in_full(logger).probabilities(batch) > 0 for logger in self.loggers.values())
            return reduce(or_, (could & counted for could, counted in zip(able, counts, strict=True)))

        return batch.remembered((self, "support"), find)


@dataclass(frozen=True)
class _Compared(Additive):
    """The loggers beside what was shown."""

    events: Floats  # Of each logger.
    impossible: int  # Rows whose action their logger never takes.
    examples: list[tuple[int, str]]
    gaps: int  # How often a logger gives an offered action no chance.
    sample: list[pl.DataFrame]

    def __add__(self, other: _Compared) -> _Compared:
        return replace(super().__add__(other), examples=(self.examples + other.examples)[:1])


def _from_loggers(log: Log, seed: int) -> PropensityModel:
    given, column = named(log.loggers, "loggers"), log.roles.logged_by
    if len(given) > 1 and not column:
        raise ReplayError(
            "With several loggers, name the column that says which one logged each row: --logged-by COLUMN."
        )
    loggers = {name: as_policy(each, log, f"The logger {name!r}") for name, each in given.items()}
    if facts := PageFacts.of(log):
        loggers = {name: _as_on_pages(each, facts, log) for name, each in loggers.items()}
    production = Production(loggers, column)
    if log.roles.action in production.needs.names:
        raise ReplayError(
            f"--logger reads {log.roles.action!r}, the action that was shown. Give the rule that chose it."
        )
    found = _compared(production, log, seed)
    if found.impossible:
        position, action = found.examples[0]
        raise ReplayError(
            f"{found.impossible:,} rows show an action that --logger never takes there, such as {action!r} at"
            f" {log.locate(position)}. Describe all that production did: its exploration with epsilon:EPS:SPEC, and"
            " other rules with --logged-by."
        )
    description, note, is_in_order = listed(f"--logger {name}" for name in loggers), None, True
    if found.sample:
        sample = pl.concat(found.sample, how="vertical_relaxed").unique("unit", keep="first", maintain_order=True)
        if why := why_not_random(sample.drop("unit")):
            note = f"Each row has its own logger's propensity, since {column} was not assigned at random: {why}."
        else:
            production, is_in_order = (
                replace(production, shares=found.events / found.events.sum()),
                is_interleaved(sample),
            )
            note = (
                f"Every row has the propensity of the loggers' mixture, which takes {column} to be assigned at random."
            )
    support = production.support if found.gaps else None
    table = production.table if all(isinstance(each, Policy) for each in loggers.values()) else None
    above = production.given_above if table and log.has_pages else None
    return PropensityModel(
        production.needs, production.propensities, description, note, None, support, is_in_order, table, above
    )


def _as_on_pages(logger: TargetPolicy, facts: PageFacts, log: Log) -> TargetPolicy:
    """Without the page that was shown, its chances cannot rest on a sample of pages."""
    if facts.repeats or not isinstance(filled := filling(logger, facts), Filled):
        return logger
    if facts.has_pages:
        return replace(filled, is_logger=True)
    actions = log.census().most_candidates or len(log.actions())
    if math.perm(actions, min(len(facts.slots) - 1, actions)) > MOST_PAGES:
        raise ReplayError(
            f"With {actions:,} actions and {len(facts.slots)} slots, --logger needs whole pages, but"
            f" {log.paging and log.paging.lacking}. Name the page's id with --id, or log the propensities."
        )
    return replace(filled, most=MOST_PAGES)


def _compared(production: Production, log: Log, seed: int) -> _Compared:
    loggers, roles, cluster = list(production.loggers.values()), log.roles, log.cluster_key
    are_several, are_whole = len(loggers) > 1, all(isinstance(each, Policy) for each in loggers)
    beforehand = [roles.time, dict(log.assembly).get(TIMED_BY), *roles.context[:MOST_COLUMNS]]
    known = [name for name in beforehand if name and name not in (roles.cluster, roles.logged_by)]
    tested = (
        Needs.union([Needs.of(known, Kind.CELL), *(logger.needs for logger in loggers)]) if are_several else NOTHING
    )
    # A logger's probability of the action that was shown does depend on who showed it.
    keys = [key(*each) for each in tested.columns if each[1] is not Kind.PROBABILITY]
    rate = SAMPLE_ROWS / log.census().rows if are_several else 0.0

    def compare(batch: Batch) -> _Compared:
        arms, chances = production.arms(batch), production.chances(batch)
        own = chances[arms, np.arange(len(batch))]
        wrong = np.flatnonzero(own <= 0)
        tables = (in_full(logger).probabilities(batch) for logger in loggers if are_whole and not roles.continuous)
        gaps = sum(int(np.count_nonzero((table <= 0) & batch.choices.offered)) for table in tables)
        examples = [(int(batch.position[row]), str(batch.action[int(row)])) for row in wrong[:1]]
        sample = []
        if rate:
            columns = {"arm": arms, "position": batch.position, "reward": batch.reward}
            columns |= {"common": batch.events * chances.min(axis=0) / own.clip(1e-300)}
            columns |= {"unit": cluster.hashes(batch) if cluster else batch.position}
            frame = pl.DataFrame(columns).with_columns(batch.frame[name] for name in sorted(keys))
            sample = [frame.select(~pl.selectors.nested()).filter(draws_at(batch.position, seed, "sample") < rate)]
        return _Compared(np.bincount(arms, batch.events, len(loggers)), len(wrong), examples, gaps, sample)

    return log.fold(compare, production.needs | tested | (cluster.needs if cluster and are_several else NOTHING))[0]
