"""The wrapper that makes a policy fill a page, without showing an action twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from replay.arrays import Floats, Ints, stacked
from replay.logs.batch import MAX_CELLS, Batch, Contexts
from replay.logs.needs import CHOICES, Needs
from replay.logs.page_facts import PageFacts
from replay.logs.slots import Slots
from replay.pages import Pages
from replay.policies.base import Policy, TargetPolicy, Wrapping
from replay.policies.drawing import ALL_PAGES, Drawing, arrange, follow, marginals
from replay.policies.fixed import Uniform

NO_COLUMNS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Page:
    """A policy's view of some whole pages."""

    drawing: Drawing
    codes: Ints
    pages: Pages
    seeds: Ints

    @classmethod
    def of(cls, policy: Policy, contexts: Contexts) -> Page:
        assert contexts.pages
        codes, pages = np.ascontiguousarray(contexts.choices.codes, np.int32), contexts.pages
        return cls(_drawing(policy, contexts), codes, pages, contexts.position[pages.bounds[:-1]])

    @classmethod
    def made_up(cls, policy: Policy, contexts: Contexts, length: int) -> Page:
        """A page of that many slots for each row, all with the row's own context."""
        own, pages = np.arange(len(contexts)).repeat(length), Pages.of(np.full(len(contexts), length))
        if isinstance(policy, Filled) and policy.reads_slot:
            slots, needs = policy.slots, policy.needs

            def rows() -> Contexts:
                placed = slots.placed(contexts.take(own), pages.depths, needs)
                return placed.with_columns(depth=pages.depths, position=np.arange(len(own)))

            # Experts that are asked about the same rows share these, and so their encoding.
            drawing = _drawing(policy, contexts.remembered((slots, length, slots.read_as(needs)), rows))
        else:
            drawing = _drawing(policy, contexts).take(own)
        return cls(drawing, contexts.choices.codes.take(own, axis=0).astype(np.int32), pages, contexts.position)

    def marginals(self, shown: Ints = NO_COLUMNS, most: int = ALL_PAGES) -> Floats:
        """`shown` are the columns of the pages that this very policy drew, if it drew any."""
        return marginals(self.drawing, self.codes, self.pages.bounds, shown.astype(np.int64), self.seeds, most)

    def given(self, columns: Ints) -> Floats:
        return follow(self.drawing, self.codes, self.pages.bounds, columns.astype(np.int64), np.zeros(0))

    def drawn(self, draws: Floats) -> tuple[Ints, Floats]:
        """Each slot's column, or -1 if nothing is left for it; and the chances given the slots above."""
        columns = np.zeros(len(draws), np.int64)
        return columns, follow(self.drawing, self.codes, self.pages.bounds, columns, draws)


@dataclass(frozen=True, eq=False)
class Filled(Wrapping):
    """Its probabilities are each slot's marginal ones. A row without its page is given one, from its own context."""

    policy: Policy
    slots: Slots
    is_logger: bool = False  # It drew the pages that it is asked about.
    most: int = ALL_PAGES

    @cached_property
    def needs(self) -> Needs:
        return self.policy.needs | self.slots.needs | CHOICES

    def drawing(self, contexts: Contexts) -> Drawing:
        return self.policy.drawing(contexts)

    @property
    def ranks(self) -> bool:
        return True

    @property
    def reads_slot(self) -> bool:
        return bool(self.slots.read_as(self.policy.needs))

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.remembered((self, "marginals"), lambda: self._marginals(contexts))

    def _marginals(self, contexts: Contexts) -> Floats:
        if isinstance(self.policy, Uniform) and contexts.choices.fixed:
            return contexts.choices.uniform()
        if contexts.pages:
            shown = contexts.chosen if self.is_logger and isinstance(contexts, Batch) else NO_COLUMNS
            return Page.of(self, contexts).marginals(shown, self.most)
        length, tables = len(self.slots), []
        for rows in affordable(contexts, length):
            own = length * np.arange(len(rows)) + self.slots.of(rows)
            tables.append(Page.made_up(self, rows, length).marginals(most=self.most)[own])
        return stacked(tables, 0.0)


@dataclass(frozen=True, eq=False)
class Arranged(Filled):
    """For a policy that has learned what each slot is worth. The best action gets the best slot, top or not."""

    def drawing(self, contexts: Contexts) -> Drawing:
        drawing = self.policy.drawing(contexts)
        if not contexts.pages or not self.reads_slot:
            return drawing
        liking, codes = drawing.liking.copy(), np.ascontiguousarray(contexts.choices.codes, np.int32)
        for table in liking:
            arrange(table, codes, contexts.pages.bounds)
        return drawing._replace(liking=liking)


def affordable(contexts: Contexts, length: int) -> Iterator[Contexts]:
    """The rows, cut so that a page of that length can be made up for each."""
    step = max(4 * MAX_CELLS // (length * contexts.choices.codes.shape[1]), 1)
    for start in range(0, len(contexts), step):
        yield contexts if step >= len(contexts) else contexts.take(slice(start, start + step))


def _drawing(policy: Policy, contexts: Contexts) -> Drawing:
    if not isinstance(policy, Filled):
        return policy.drawing(contexts)
    return contexts.remembered((policy, "drawing"), lambda: policy.drawing(contexts))


def given_above(policy: Policy, batch: Batch) -> Floats:
    """Rows × choices: each slot's chances, had the policy shown what the log did in the slots above."""
    if isinstance(policy, Filled):
        return Page.of(policy, batch).given(batch.chosen)
    return policy.probabilities(batch)


def filling(policy: TargetPolicy, facts: PageFacts | None) -> TargetPolicy:
    """The policy as it would act on a log's pages.

    One that ranks never repeats an action. One that names its actions is held to that where production is seen to be.
    """
    if facts is None or not isinstance(policy, Policy):
        return policy
    is_held = facts.may_collide if policy.ranks else facts.is_exclusive
    return Filled(policy, facts.slots) if is_held else policy
