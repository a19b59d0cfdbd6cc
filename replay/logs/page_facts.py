"""How production fills its pages, as the head of the log shows it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.batch import Batch
from replay.logs.events.paging import Paging
from replay.logs.keys import Key
from replay.logs.log import Log
from replay.logs.needs import CHOICES, NOTHING, metric_key
from replay.logs.roles import MARGINAL, OF_PAGE
from replay.logs.slots import Slots

HEAD_ROWS = 100_000
FEW = 0.25  # Of the repeats that chance would give. A faulty page here and there does not make them allowed.
TELLING_PAGES = 3
ROUNDING = 5e-3  # As a share of a propensity.


@dataclass(frozen=True)
class PageFacts:
    slots: Slots
    has_pages: bool
    shares_actions: bool  # Otherwise each slot has actions of its own.
    page_outcomes: frozenset[str]  # Those that are the same on all the rows of a page. The main one is "".
    repeats: bool = False  # Production shows an action in two slots of a page.
    hides_taken: bool = False  # A slot's candidates lack what production showed above it.
    has_one_offer: bool = False  # The slots of a page have the same candidates.
    is_even: bool = False  # The propensities are those of pages that are drawn evenly at random.

    @classmethod
    def of(cls, log: Log) -> PageFacts | None:
        """None unless the log has several slots."""
        if not (paging := log.paging) or len(paging.slots) < 2:
            return None
        return log.remembered(cls, lambda whole: cls._of(whole, paging))

    @classmethod
    def _of(cls, log: Log, paging: Paging) -> PageFacts | None:
        roles, head = log.roles, log.head(HEAD_ROWS).without_propensities
        page = Key((str(roles.id),) if paging.shares_ids and paging.lacking else ())
        if not (
            batches := list(head.map(lambda batch: batch, page.needs | (CHOICES if roles.candidates else NOTHING)))
        ):
            return None  # The job's own pass says why there are no rows.
        rows = Batch.concat(batches)
        outcomes = {"": "reward"} | {
            name.removeprefix(metric_key("")): name for name in log.formulas if name != "reward"
        }
        of_page = {name for name, column in outcomes.items() if _is_of_page(rows.frame[column], page.hashes(rows))}
        shared = frozenset(of_page | ({""} if roles.outcome == roles.page_outcome else set()))
        if not rows.pages:
            return cls(paging.slots, False, paging.shares_actions, shared)
        pairs, alike, by_chance, upper_offered, lower_offered, same = np.sum([*map(_counts, rows.pieces())], axis=0)
        is_shared = bool(upper_offered or lower_offered) if roles.candidates else paging.shares_actions
        repeats = bool(alike > FEW * (by_chance if roles.candidates else pairs / len(rows.shown.ids.labels)))
        return cls(
            paging.slots,
            has_pages=True,
            shares_actions=is_shared,
            page_outcomes=shared,
            repeats=repeats,
            hides_taken=bool(lower_offered and not upper_offered),
            has_one_offer=bool(same == pairs or not roles.candidates),
            is_even=_is_even(log, rows, is_shared and not repeats),
        )

    @property
    def has_page_outcome(self) -> bool:
        return "" in self.page_outcomes

    @property
    def is_exclusive(self) -> bool:
        """What one slot takes, the others cannot have. Such slots are not drawn independently."""
        return self.has_pages and self.shares_actions and not self.repeats

    @property
    def may_collide(self) -> bool:
        """Slots that repeat an action and share one outcome are the parts of a design, and no ranking."""
        return self.shares_actions and not (self.repeats and self.has_page_outcome)


def are_even(propensities: Floats, due: Floats) -> bool:
    """But for rounding to four decimals, or to three digits."""
    return np.allclose(propensities, due, ROUNDING, 5.1e-5 * (due.min() > 1e-3))


def _is_even(log: Log, rows: Batch, is_exclusive: bool) -> bool:
    roles, pages, loggers = log.roles, rows.pages, log.loggers
    assert pages
    if not roles.propensity_column:
        rules = loggers.values() if isinstance(loggers, dict) else [loggers or roles.propensity]
        return all(isinstance(each, str) and each == "uniform" for each in rules)
    if roles.candidates:
        counts = rows.listed_counts.to_numpy()
    elif rows.frame["propensity"].round_sig_figs(6).n_unique() > pages.lengths.max():  # It spares listing the actions.
        return False
    else:
        counts = np.full(len(rows), len(log.actions()))
    due = 1 / (counts - pages.depths * (is_exclusive and roles.logged_kind != MARGINAL)).clip(1)
    return are_even(rows.propensity, pages.product(due) if roles.logged_kind == OF_PAGE else due)


def _counts(rows: Batch) -> np.ndarray:
    """Over the pairs of slots on a page."""
    assert rows.pages
    counts, shown = np.zeros(6), rows.shown.codes
    ordered = np.sort(rows.choices.codes, axis=1) if "candidates" in rows.frame else None
    for lower, upper in rows.pages.pairs():
        counts[:2] += len(lower), (shown[lower] == shown[upper]).sum()
        if ordered is not None:
            below, above = rows.choices.offer(lower, rows.code[upper]), rows.choices.offer(upper, rows.code[lower])
            same = (ordered[lower] == ordered[upper]).all(axis=1)
            counts[2:] += (below / rows.choices.counts[lower]).sum(), below.sum(), above.sum(), same.sum()
    return counts


def _is_of_page(outcomes: pl.Series, pages: Ints) -> bool:
    rows = pl.DataFrame({"page": pages, "outcome": outcomes}).group_by("page")
    long = rows.agg(pl.len(), low=pl.min("outcome"), high=pl.max("outcome")).filter(pl.col("len") > 1)
    return (
        long["low"].equals(long["high"])
        and len(long) - long["low"].unique_counts().to_numpy().max(initial=0) >= TELLING_PAGES
    )
