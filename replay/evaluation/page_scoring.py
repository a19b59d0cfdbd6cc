"""From a policy to its weights on a batch of whole pages, by the page model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.estimators import pages as formulas
from replay.estimators.evidence import Weighed
from replay.estimators.interference import strata_of
from replay.evaluation.page_model import NEEDS_CONDITIONAL, PageModel
from replay.evaluation.scoring import Scored, scored, scored_by
from replay.logs.batch import Batch
from replay.logs.needs import Needs
from replay.logs.page_facts import are_even
from replay.logs.reader import PropensityModel
from replay.logs.roles import CONDITIONAL, MARGINAL, OF_PAGE
from replay.logs.validation import SMALLEST
from replay.pages import Pages
from replay.policies.base import Policy, TargetPolicy, in_full
from replay.policies.filled import Filled, given_above

if TYPE_CHECKING:
    from replay.evaluation.reward import RewardModel


@dataclass(frozen=True)
class PageScoring:
    model: PageModel
    logger: PropensityModel | None
    reward_model: RewardModel | None

    @property
    def needs(self) -> Needs:
        """Working out one kind of propensity from another takes the number of actions on offer."""
        model = self.model
        return Needs(choices=model.kind == OF_PAGE or (model.is_chained and model.facts.is_even))

    def counted(self, batch: Batch) -> Batch:
        """Where a page has one outcome, its rows together stand for one event."""
        assert batch.pages
        is_shared = self.model.facts.has_page_outcome
        return batch.with_columns(weight=batch.events / batch.pages.lengths) if is_shared else batch

    def __call__(self, policy: TargetPolicy, batch: Batch) -> Scored:
        pages = batch.pages
        assert pages
        production = _Production(self.model, self.logger, batch, pages)
        if self.model.assumes_even_draws and not production.is_even:
            raise ReplayError(
                "The propensities are those of evenly drawn pages in the log's first rows, but not in later ones."
                f" Judge the two stretches separately. {NEEDS_CONDITIONAL}"
            )
        if self.model.is_chained:
            return self._chained(policy, production)
        support = self.logger.support if self.logger else None
        found = scored(policy, batch, support, self.reward_model)
        weights = found.target / production.marginal
        found = replace(found, weighed=replace(found.weighed, weights=weights))
        found = found if self.model.kind == MARGINAL else replace(found, target=weights * batch.propensity)
        if self.model.name == formulas.INDEPENDENT:
            weaker = production.with_neighbours(weights)
            if isinstance(policy, Filled) and self.model.facts.is_exclusive:
                # A neighbour cannot show this slot's action, so its chance of that is made up for.
                there, anywhere = _in_any_slot(policy, batch, pages)
                weaker *= (pages.lengths - 1) / (pages.lengths - 1 - anywhere + there).clip(1e-9)
            own = (found.target, weights) if production.marginal is batch.propensity else None
            return replace(found, weaker=weaker, strata=strata_of(pages.depths, own))
        if not self.model.facts.is_exclusive:
            total, weaker = formulas.pseudo_inverse(pages, weights), formulas.in_pairs(pages, weights)
        else:
            there, anywhere = _in_any_slot(in_full(policy), batch, pages)
            total = formulas.pseudo_inverse_of_rankings(pages, there, anywhere, batch.choices.counts.astype(float))
            weaker = pages.product(batch.at_logged(given_above(in_full(policy), batch)) / production.conditional)
        return replace(
            found,
            weighed=replace(found.weighed, weights=total, of_slots=weights),
            weaker=weaker,
            strata=strata_of(pages.depths),
        )

    def beside(self, policy: TargetPolicy, batch: Batch) -> Scored | None:
        """Each row weighed by its neighbours' weights alone, against what those come to if they were open to it."""
        pages, facts = batch.pages, self.model.facts
        if not pages or not isinstance(policy, Policy) or self.model.kind != MARGINAL:
            return None
        there, anywhere = _in_any_slot(policy, batch, pages)
        weights, others = there / batch.propensity, pages.lengths - 1.0
        due = (others - anywhere + there).clip(0) if facts.is_exclusive else others
        strata = strata_of(pages.depths, (batch.propensity, weights))
        return Scored(there, Weighed(due), weaker=pages.sum(weights) - weights, strata=strata)

    def _chained(self, policy: TargetPolicy, production: _Production) -> Scored:
        batch, pages, model = production.batch, production.pages, self.reward_model
        if isinstance(policy, Policy):
            expected = batch.remembered(model, lambda: model.expected(batch)) if model else None
            found = scored_by(given_above(policy, batch), batch, expected)
        else:
            found = scored(policy, batch, None, model)
        target = np.where(pages.depths > 0, 1.0, found.target) if self._is_of_page(policy) else found.target
        ratios = target / production.conditional
        running, whole = pages.running_product(ratios), pages.product(ratios)
        weighed, reached = found.weighed, pages.above(running)
        weighed = Weighed(
            running if self.model.name == formulas.CASCADE else whole,
            weighed.model and replace(weighed.model, reached=reached if isinstance(policy, Policy) else None),
            None if weighed.outside is None else weighed.outside * reached,
        )
        is_as_written = not isinstance(policy, Policy) and self.model.column_kind == self.model.kind != OF_PAGE
        return Scored(
            target if is_as_written else ratios * batch.propensity,
            weighed,
            weaker=whole if self.model.name == formulas.CASCADE else None,
            strata=strata_of(pages.depths),
        )

    def _is_of_page(self, policy: TargetPolicy) -> bool:
        return self.model.column_kind == OF_PAGE and not isinstance(policy, Policy)


@dataclass(frozen=True, eq=False)
class _Production:
    """Its chances of both kinds, on one batch.

    Where one kind cannot be had from the other, the slots that it leaves open are taken to be drawn evenly. That
    weighs each page as a policy would that fills them so, which is right if the page model is.
    """

    model: PageModel
    logger: PropensityModel | None
    batch: Batch
    pages: Pages

    @cached_property
    def conditional(self) -> Floats:
        batch, pages, kind = self.batch, self.pages, self.model.kind
        if self.logger and self.logger.given_above:
            return batch.remembered(self.logger.given_above, partial(self.logger.given_above, batch))
        if kind == OF_PAGE:
            return np.where(pages.depths > 0, 1.0, pages.product(batch.propensity * self._left)) / self._left
        return 1 / self._left if kind == MARGINAL and self.model.facts.is_even else batch.propensity

    @cached_property
    def marginal(self) -> Floats:
        batch, kind, is_exclusive = self.batch, self.model.kind, self.model.facts.is_exclusive
        if kind == MARGINAL or (kind == CONDITIONAL and not is_exclusive):
            return batch.propensity
        chances = self.conditional.copy()
        for lower, upper in self.pages.pairs():
            others = self._left[upper] - is_exclusive * batch.choices.offer(upper, batch.code[lower])
            chances[lower] *= self.conditional[upper] * others.clip(1)
        return chances.clip(SMALLEST)

    @property
    def is_even(self) -> bool:
        if self.model.kind == MARGINAL:
            return are_even(self.batch.propensity, 1 / self.batch.choices.counts)
        return are_even(self.conditional, 1 / self._left)

    def with_neighbours(self, weights: Floats) -> Floats:
        if self.marginal is self.batch.propensity:
            return formulas.with_neighbours(self.pages, weights)
        # These weights hold those of the slots above already, which must count once for the page.
        alone = weights * self.marginal * self.batch.choices.counts
        return formulas.with_neighbours(self.pages, alone) / self.pages.product(self.conditional * self._left)

    @cached_property
    def _left(self) -> Floats:
        """How many actions each slot had to choose from."""
        batch, left = self.batch, self.batch.choices.counts.astype(float)
        for lower, upper in self.pages.pairs() if self.model.facts.is_exclusive else ():
            left[lower] -= batch.choices.offer(lower, batch.code[upper])
        return left.clip(1)


def _in_any_slot(policy: Policy, batch: Batch, pages: Pages) -> tuple[Floats, Floats]:
    """Its chances of showing each row's action in that row's slot, and anywhere on the page."""
    table, codes = policy.probabilities(batch), batch.choices.codes
    there = batch.at_logged(table)
    anywhere = there.copy()
    for pair in pages.pairs():
        for rows, others in pair, pair[::-1]:
            if batch.choices.fixed:
                anywhere[rows] += table[others, batch.code[rows]]
            else:
                anywhere[rows] += np.einsum("ij,ij->i", table[others], codes[others] == batch.code[rows, None])
    return there, anywhere
