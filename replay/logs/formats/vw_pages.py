"""What Vowpal Wabbit's two kinds of page mean, whether they are written as text or as JSON."""

from functools import cached_property

import numpy as np

from replay.arrays import owners
from replay.logs.formats.events import Causes, Mask, count_in
from replay.logs.formats.pages import PageEvents
from replay.logs.formats.parsing import arrow
from replay.logs.formats.parsing.scalars import Offsets

PARTLY_LABELLED = "page with an unlabelled slot above a labelled one"


def _is_below(numbers: np.ndarray, limits: Offsets) -> Mask:
    """Which are places in lists of those lengths."""
    return (numbers >= 0) & (numbers < limits) & (numbers == np.floor(numbers))


class CcbPages(PageEvents):
    """A conditional bandit: the slots draw in turn from the page's actions, and each has its own cost."""

    of_slots = PageEvents.of_slots | {"propensity", "cost", "features"}
    has_outcome: Mask
    pick: np.ndarray  # Each slot's action, counted from 0 among the page's.
    included: tuple[Offsets, np.ndarray]  # A slot and an action, for each that a slot lists as open to it.

    @cached_property
    def labelled(self) -> Mask:  # type: ignore[override]
        return self.in_any_slot(self.has_outcome)

    @cached_property
    def chosen(self) -> Offsets:  # type: ignore[override]
        is_known = self.has_outcome & _is_below(self.pick, np.diff(self.offsets)[self.page])
        return np.where(is_known, self.offsets[self.page] + self.pick, -1).astype(np.int64)

    @property
    def depth(self) -> Offsets:
        """A slot's chance depends only on those above it, so labelled top slots are a page of their own."""
        return np.where(self.labelled & ~self.has_gap, count_in(self.slot_offsets, self.has_outcome), super().depth)

    @cached_property
    def has_gap(self) -> Mask:
        return self.in_any_slot(self.has_outcome & (self.slot > 1) & ~np.roll(self.has_outcome, 1))

    def partly_labelled(self) -> Causes:
        """A label that is lost to a fault leaves a gap too, and that must be refused."""
        if not self.has_gap.any():
            return {}
        return {PARTLY_LABELLED: self.has_gap & ~np.logical_or.reduce(list(self.faults().values()))}

    def find_offers(self) -> tuple[Offsets, Offsets]:
        places, counts = super().find_offers()
        slots, actions = self.included
        if not len(slots):
            return places, counts
        # Taken as a set, and in the page's order, since a list's own order may give the shown action away.
        is_open, is_known = self._is_open.repeat(counts), _is_below(actions, counts[slots])
        is_open[arrow.offsets_of(counts)[slots[is_known]] + actions[is_known].astype(np.int64)] = True
        return places[is_open], count_in(arrow.offsets_of(counts), is_open)

    def page_faults(self) -> Causes:
        slots, actions = self.included
        strays = slots[~_is_below(actions, np.diff(self.offsets)[self.page[slots]])]
        may_show = self._is_open | self._among(slots[actions == self.pick[slots]])
        times_shown = np.bincount(self.chosen + 1, minlength=1)[self.chosen + 1]
        in_slots = {
            "a slot includes an action that the page lacks; actions count from 0": self._among(strays),
            "a slot shows an action that the page lacks; actions count from 0": self.has_outcome & (self.chosen < 0),
            "a slot shows an action that it does not include": self.has_outcome & ~may_show,
            "two slots show the same action": (self.chosen >= 0) & (times_shown > 1),
        }
        return super().page_faults() | {cause: self.in_any_slot(found) for cause, found in in_slots.items()}

    @cached_property
    def _is_open(self) -> Mask:
        return ~self._among(self.included[0])

    def _among(self, slots: Offsets) -> Mask:
        return np.bincount(slots, minlength=len(self.page)) > 0


class SlatePages(PageEvents):
    """A slate: each slot draws from actions of its own, and the page has one cost."""

    of_slots = PageEvents.of_slots | {"propensity", "features"}
    has_outcome: Mask
    pick: np.ndarray  # Each slot's action, counted from 0 among that slot's.
    homes: np.ndarray  # Each action's slot, counted from 0 within the page.

    @cached_property
    def chosen(self) -> Offsets:  # type: ignore[override]
        places, counts = self.offers
        is_known = self.has_outcome & _is_below(self.pick, counts)
        among_offers = np.where(is_known, arrow.offsets_of(counts)[:-1] + self.pick, -1).astype(np.int64)
        return np.append(places, -1)[among_offers]

    def find_offers(self) -> tuple[Offsets, Offsets]:
        housed = np.flatnonzero(self._has_home)
        slots = self.slot_offsets[owners(np.diff(self.offsets))[housed]] + self.homes[housed].astype(np.int64)
        return housed[np.argsort(slots, kind="stable")], np.bincount(slots, minlength=len(self.page))

    def page_faults(self) -> Causes:
        return super().page_faults() | {
            "an action names no slot that the page has; slots count from 0": (
                count_in(self.offsets, ~self._has_home) > 0
            ),
            "a slot has no actions": self.in_any_slot(self.offers[1] == 0),
            # The cost is owed to every slot, so the labelled ones are no page of their own.
            "the slate has a cost, but not every slot says what it showed": (
                self.labelled & self.in_any_slot(~self.has_outcome)
            ),
            "a slot shows an action that it lacks; each slot's actions count from 0": self.in_any_slot(
                self.has_outcome & (self.chosen < 0)
            ),
        }

    @cached_property
    def _has_home(self) -> Mask:
        return _is_below(self.homes, np.diff(self.slot_offsets).repeat(np.diff(self.offsets)))
