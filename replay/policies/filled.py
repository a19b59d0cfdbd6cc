"""The wrapper that makes a policy fill a page, without showing an action twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from replay.arrays import Floats, Ints, stacked
from replay.logs.batch import MAX_CELLS, Batch, Contexts
from replay.logs.layout import Layout
from replay.logs.log import Log
from replay.logs.needs import CHOICES, Needs
from replay.logs.slots import Slots
from replay.models.base import Model
from replay.pages import Pages
from replay.policies.base import Policy, TargetPolicy
from replay.policies.drawing import ALL_PAGES, Drawing, follow, marginals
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
    def made_up(cls, policy: Policy, slots: Slots | None, contexts: Contexts, lengths: Ints) -> Page:
        """A page of that many slots for each row, all with the row's own context."""
        own, pages = np.arange(len(contexts)).repeat(lengths), Pages.of(lengths)
        if slots and (readings := slots.read_as(policy.needs)):
            # Experts that are asked about the same rows share these, and so their encoding.
            label = slots, lengths.tobytes(), readings
            rows = contexts.remembered(label, lambda: slots.placed(contexts.take(own), pages.depths, policy.needs))
            drawing = _drawing(policy, rows)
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
class Filled(Policy):
    """Its probabilities are each slot's marginal ones. A row without its page is given one, from its own context."""

    policy: Policy
    slots: Slots
    is_logger: bool = False  # It drew the pages that it is asked about.
    most: int = ALL_PAGES

    @cached_property
    def needs(self) -> Needs:
        return self.policy.needs | self.slots.needs | CHOICES

    @property
    def scorer(self) -> Model | None:
        return self.policy.scorer

    @property
    def reading(self) -> str | None:
        return self.policy.reading

    def check(self, log: Log) -> None:
        self.policy.check(log)

    def doubts(self, log: Log) -> list[str]:
        return self.policy.doubts(log)

    def drawing(self, contexts: Contexts) -> Drawing:
        return self.policy.drawing(contexts)

    def probabilities(self, contexts: Contexts) -> Floats:
        return contexts.remembered((id(self.policy), self.is_logger, "marginals"), lambda: self._marginals(contexts))

    def _marginals(self, contexts: Contexts) -> Floats:
        if isinstance(self.policy, Uniform) and contexts.choices.fixed:
            return contexts.choices.uniform()
        if contexts.pages:
            shown = contexts.chosen if self.is_logger and isinstance(contexts, Batch) else NO_COLUMNS
            return Page.of(self.policy, contexts).marginals(shown, self.most)
        tables = (
            Page.made_up(self.policy, self.slots, rows, lengths).marginals(most=self.most)[lengths.cumsum() - 1]
            for rows, lengths in affordable(contexts, self.slots.of(contexts) + 1)
        )
        return stacked(tables, 0.0)


def affordable(contexts: Contexts, lengths: Ints) -> Iterator[tuple[Contexts, Ints]]:
    """The rows, cut so that pages of those lengths can be made up for them."""
    step = max(4 * MAX_CELLS // (int(lengths.max()) * contexts.choices.codes.shape[1]), 1)
    for start in range(0, len(contexts), step):
        rows = slice(start, start + step)
        yield contexts if step >= len(contexts) else contexts.take(rows), lengths[rows]


def _drawing(policy: Policy, contexts: Contexts) -> Drawing:
    return contexts.remembered((id(policy), "drawing"), lambda: policy.drawing(contexts))


def given_above(policy: Policy, batch: Batch) -> Floats:
    """Rows × choices: each slot's chances, had the policy shown what the log did in the slots above."""
    if isinstance(policy, Filled):
        return Page.of(policy.policy, batch).given(batch.chosen)
    return policy.probabilities(batch)


def filling(policy: TargetPolicy, layout: Layout | None) -> TargetPolicy:
    """The policy as it would act on a log's pages.

    One that ranks never repeats an action. One that names its actions is held to that where production is seen to be.
    """
    if layout is None or not isinstance(policy, Policy):
        return policy
    is_held = layout.may_collide if policy.ranks else layout.is_exclusive
    return Filled(policy, layout.slots) if is_held else policy
