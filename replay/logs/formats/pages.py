"""What the formats of pages share. A record is a page, and is read as a row for each of its slots."""

from functools import cached_property

import numpy as np
import polars as pl

from replay.arrays import Json, owners
from replay.logs.formats.events import Causes, EventsWithCandidates, Mask, count_in, unless
from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.scalars import Offsets

MAX_OFFERS = 1_000_000  # Each slot's row lists the candidates again, so a short record can fill much memory.
SLOT: dict[str, pl.DataType] = {"slot": pl.Int64()}


def page_options(slot_propensity: str, page_outcome: str | None = None) -> Json:
    options: Json = {"slot": "slot", "paged": True, "slot_propensity": slot_propensity}
    return options | {"page_outcome": page_outcome} if page_outcome else options


def runs(starts: Offsets | int, counts: Offsets) -> Offsets:
    """So many consecutive numbers from each start, end to end."""
    return np.arange(counts.sum()) + (starts - (counts.cumsum() - counts)).repeat(counts)


class PageEvents(EventsWithCandidates):
    """Page p has the slots from `slot_offsets[p]` up to `slot_offsets[p + 1]`, and its ids are those of all of them.

    `chosen` and the columns in `of_slots` have an entry for each slot. All else has one for each page.
    """

    slot_offsets: Offsets
    of_slots = frozenset({"slot", "action", "candidates", "candidate_features"})

    @cached_property
    def page(self) -> Offsets:
        """Each slot's."""
        return owners(np.diff(self.slot_offsets))

    @cached_property
    def slot(self) -> Offsets:
        return runs(1, np.diff(self.slot_offsets))

    @property
    def depth(self) -> Offsets:
        """How many of each page's slots are read, from the top."""
        return np.diff(self.slot_offsets)

    @cached_property
    def too_large(self) -> Mask:
        return np.diff(self.slot_offsets) * np.diff(self.offsets) > MAX_OFFERS

    def find_offers(self) -> tuple[Offsets, Offsets]:
        """The slots' candidates, as places among the ids, and how many each slot has."""
        counts = np.where(self.too_large, 0, np.diff(self.offsets))[self.page]
        return runs(self.offsets[self.page], counts), counts

    @cached_property
    def offers(self) -> tuple[Offsets, Offsets]:
        return self.find_offers()

    @property
    def candidates(self) -> pl.Series:
        return self._offered(self.ids)

    @property
    def candidate_features(self) -> pl.Series:
        return self._offered(self.find_features())

    def in_rows(self, name: str, values: pl.Series) -> pl.Series:
        pages, slots = self._rows
        if name not in self.of_slots:
            return values.gather(pages)
        return values if np.array_equal(slots, np.arange(len(values))) else values.gather(unless(slots < 0, slots))

    def in_any_slot(self, found: Mask) -> Mask:
        return count_in(self.slot_offsets, found) > 0

    def page_faults(self) -> Causes:
        return {
            **EventsWithCandidates.faults(self),
            "the page has no slots": np.diff(self.slot_offsets) == 0,
            f"the page's slots times its actions are over the limit of {MAX_OFFERS:,}": self.too_large,
        }

    def _offered(self, values: pl.Series) -> pl.Series:
        places, counts = self.offers
        return arrow.lists(values.gather(places), arrow.offsets_of(counts))

    @cached_property
    def _rows(self) -> tuple[Offsets, Offsets]:
        """Each row's page and slot. A page with no slots still has a row, to carry its mark."""
        depth = self.depth
        pages, slots = owners(depth.clip(1)), runs(self.slot_offsets[:-1], depth.clip(1))
        return pages, np.where(depth[pages] > 0, slots, -1)
