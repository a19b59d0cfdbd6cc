"""How production fills its pages, as the head of the log shows it."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Ints
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids
from replay.logs.log import Log
from replay.logs.needs import CHOICES, NOTHING
from replay.logs.slots import Slots
from replay.pages import Pages

HEAD_ROWS = 100_000
FEW = 0.25  # Of the repeats that chance would give. A faulty page here and there does not make them allowed.
TELLING_PAGES = 10


@dataclass(frozen=True)
class PageFacts:
    slots: Slots
    has_pages: bool
    shares_actions: bool  # Otherwise each slot has actions of its own.
    repeats: bool = False  # Production shows an action in two slots of a page.
    hides_taken: bool = False  # A slot's candidates lack what production showed above it.
    has_one_offer: bool = False  # The slots of a page have the same candidates.
    is_even: bool = False  # Every propensity is one over the number of actions on offer.
    has_page_outcome: bool = False  # One outcome stands on all the rows of a page.

    @classmethod
    def of(cls, log: Log) -> PageFacts | None:
        """None unless the log has several slots."""
        if not (paging := log.paging) or len(paging.slots) < 2:
            return None
        return log.remembered(cls, lambda whole: cls._of(whole, paging.slots))

    @classmethod
    def _of(cls, log: Log, slots: Slots) -> PageFacts | None:
        roles, head = log.roles, log.head(HEAD_ROWS).without_propensities
        needs = slots.needs | (CHOICES if roles.candidates else NOTHING)
        if not (batches := list(head.map(lambda batch: batch, needs))):
            return None  # The job's own pass says why there are no rows.
        rows = Batch.concat(batches)
        seen = rows.frame.select(slot=slots.of(rows), action=as_ids(rows.action)).unique()
        is_shared = bool(seen["action"].is_duplicated().any())
        if not rows.pages:
            return cls(slots, False, is_shared)
        pairs, alike, by_chance, upper_offered, lower_offered, same, uneven = np.sum(
            [*map(_counts, rows.pieces())], axis=0
        )
        if roles.candidates:
            is_shared = bool(upper_offered or lower_offered)
        else:
            same, by_chance = pairs, pairs / seen["action"].n_unique()
            uneven = roles.propensity_column and (
                np.ptp(rows.propensity) > 1e-4 or _are_uneven(rows, len(log.actions()))
            )
        return cls(
            slots,
            has_pages=True,
            shares_actions=is_shared,
            repeats=bool(alike > FEW * by_chance),
            hides_taken=bool(lower_offered and not upper_offered),
            has_one_offer=bool(same == pairs),
            is_even=not uneven if roles.propensity_column else roles.propensity == "uniform",
            has_page_outcome=roles.outcome == roles.page_outcome or _is_of_page(rows.reward, rows.pages),
        )

    @property
    def is_exclusive(self) -> bool:
        """What one slot takes, the others cannot have. Such slots are not drawn independently."""
        return self.has_pages and self.shares_actions and not self.repeats

    @property
    def may_collide(self) -> bool:
        """Slots that repeat an action and share one outcome are the parts of a design, and no ranking."""
        return self.shares_actions and not (self.repeats and self.has_page_outcome)


def _counts(rows: Batch) -> np.ndarray:
    """Over the pairs of slots on a page."""
    assert rows.pages
    counts, shown = np.zeros(7), rows.shown.codes
    for lower, upper in rows.pages.pairs():
        counts[:2] += len(lower), (shown[lower] == shown[upper]).sum()
        if "candidates" in rows.frame:
            choices, ordered = rows.choices, np.sort(rows.choices.codes, axis=1)
            below, above = choices.offer(lower, rows.code[upper]), choices.offer(upper, rows.code[lower])
            same = (ordered[lower] == ordered[upper]).all(axis=1)
            counts[2:6] += (below / choices.counts[lower]).sum(), below.sum(), above.sum(), same.sum()
    if "candidates" in rows.frame and "propensity" in rows.frame:
        counts[6] = _are_uneven(rows, rows.choices.counts)
    return counts


def _are_uneven(rows: Batch, actions: Ints | int) -> bool:
    """Beyond rounding to four decimals."""
    return bool(np.abs(rows.propensity - 1 / actions).max() > 5.1e-5)


def _is_of_page(outcomes: np.ndarray, pages: Pages) -> bool:
    of_long = outcomes[(pages.depths == 0) & (pages.lengths > 1)]
    unusual = len(of_long) - np.unique(of_long, return_counts=True)[1].max(initial=0)
    return bool(unusual >= TELLING_PAGES and np.array_equal(outcomes, outcomes[pages.tops]))
