"""Which assumption about the slots of a page an evaluation rests on, and how its result says so."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from replay.errors import ReplayError, listed, suggestion
from replay.estimators.evidence import Evidence
from replay.estimators.interference import Interference
from replay.estimators.pages import ADDITIVE, CASCADE, INDEPENDENT, PAGE_MODELS, WHOLE
from replay.logs.log import Log
from replay.logs.page_facts import PageFacts
from replay.logs.roles import CONDITIONAL, MARGINAL, OF_PAGE
from replay.policies.base import Policy, TargetPolicy

FLAG = "--page-model"
KINDS = {
    MARGINAL: "marginal: each is a slot's chance whatever the other slots show",
    CONDITIONAL: "conditional: each is a slot's chance given the slots above it",
    OF_PAGE: "those of whole pages",
}
ASSUMPTIONS = {
    INDEPENDENT: "A slot's {} is assumed not to depend on what the other slots show",
    CASCADE: "A slot's {} may depend on the slots above it, and is assumed not to depend on those below",
    WHOLE: "Nothing is assumed about how the slots affect each other",
    ADDITIVE: "A page's {} is assumed to be a sum of parts, each of which depends on one slot alone",
}
CONTRADICTIONS = {
    INDEPENDENT: "The slots affect each other: a slot's {} depends on what the others show",
    CASCADE: "A slot's {} depends on the slots below it",
    ADDITIVE: "The slots affect each other: a page's {} is not a sum of a part for each slot",
}
GAPS = "If pages truly have gaps, number each one's slots from 1, and give the position in --context."
NEEDS_CONDITIONAL = (
    "Log each slot's chance given the slots above it, and say --slot-propensity conditional; or give production's"
    " rule with --logger."
)


@dataclass(frozen=True)
class PageModel:
    name: str
    facts: PageFacts
    kind: str  # Of the propensities in a batch.
    column_kind: str  # Of a policy that is a column of probabilities.
    knows_above: bool  # Production's chances given the slots above are known, and not just assumed.

    @classmethod
    def of(cls, log: Log, policies: Iterable[TargetPolicy], asked: str | None = None) -> PageModel | None:
        """None for a log without slots. By default it is the one that assumes most and that the log allows."""
        if asked not in (None, *PAGE_MODELS):
            raise ReplayError(f"There is no page model {asked!r}. {suggestion(str(asked), PAGE_MODELS)}")
        roles, facts, logger = log.roles, PageFacts.of(log), log.propensity_model
        if not facts and not roles.slot and asked not in (None, INDEPENDENT):
            raise ReplayError(f"{FLAG} {asked} is for a log of pages. Name the column of the slots with --slot.")
        if not facts or not log.paging:
            return None
        shared = listed(sorted(name or str(roles.outcome) for name in facts.page_outcomes))
        whole_only = {
            f"{FLAG} {asked}": asked not in (None, INDEPENDENT),
            f"--slot-propensity {roles.logged_kind}": roles.logged_kind != MARGINAL,
            f"An outcome of the whole page, as {shared} is,": shared,
        }
        if not facts.has_pages and (what := next((each for each, holds in whole_only.items() if holds), None)):
            raise ReplayError(
                f"{what} needs whole pages, but {log.paging.lacking}. A page is all the rows that share an --id. {GAPS}"
            )
        if shared and asked in (INDEPENDENT, CASCADE):
            raise ReplayError(
                f"{FLAG} {asked} needs each slot's own outcome, but {shared} is one for the whole page. Use"
                f" {ADDITIVE} or {WHOLE}."
            )
        knows_above = roles.logged_kind != MARGINAL or facts.is_even or bool(logger and logger.given_above)
        has_column = not all(isinstance(each, Policy) for each in policies)
        own = ADDITIVE if shared else INDEPENDENT
        # A model that assumes less is right wherever the first is, so it may stand in for it.
        names = [asked or own, *([CASCADE] * (own == INDEPENDENT) + [WHOLE]) * (asked in (None, INDEPENDENT))]
        models = [cls(name, facts, roles.logged_kind, str(roles.slot_propensity), knows_above) for name in names]
        if model := next((each for each in models if not each._obstacle(has_column)), None):
            return model
        what = (
            f"{FLAG} {asked} cannot be used here"
            if asked
            else "No page model can judge this log" + f", whose {shared} is the whole page's" * bool(shared)
        )
        raise ReplayError(f"{what}. {models[-1]._obstacle(has_column)}")

    @property
    def is_chained(self) -> bool:
        return self.name in (CASCADE, WHOLE)

    @property
    def assumes_independent_draws(self) -> bool:
        if self.name == ADDITIVE:
            return not self.facts.is_exclusive
        return self.is_chained and not self.knows_above

    def _obstacle(self, has_column: bool) -> str | None:
        facts, column = self.facts, self.column_kind if has_column else None
        if self.is_chained:
            if facts.is_exclusive and not self.knows_above:
                return (
                    f"The propensities are taken as marginal, which does not give a page's chance. {NEEDS_CONDITIONAL}"
                )
            if facts.is_exclusive and column == MARGINAL:
                return "A prob: column of marginal chances does not give a page's. Give the policy's scores or actions."
            is_short = column == OF_PAGE and self.name == CASCADE
            return f"A prob: column of whole pages' chances needs {FLAG} {WHOLE}." if is_short else None
        if facts.hides_taken:
            return f"A slot's candidates lack what stands above it. List all of the page's, or use {FLAG} {WHOLE}."
        if self.name == INDEPENDENT:
            return None if column in (None, MARGINAL) else "A prob: column must then hold marginal chances."
        if facts.is_exclusive and not (facts.is_even and facts.has_one_offer and not has_column):
            return (
                "It needs slots that production draws independently of each other; or pages that it ranks evenly at"
                f" random, and a policy that is not a prob: column. Use {FLAG} {WHOLE}."
            )
        is_lumped = OF_PAGE in (self.kind, column) and not facts.is_even
        return f"It needs each slot's own chance. Use {FLAG} {WHOLE}." if is_lumped or column == OF_PAGE else None

    @property
    def assumes_even_draws(self) -> bool:
        is_ranking = self.name == ADDITIVE and self.facts.is_exclusive
        return is_ranking or (self.is_chained and self.kind == MARGINAL and self.facts.is_even)

    def notes(self, log: Log, repeaters: list[str]) -> Iterator[str]:
        """`repeaters` are the policies that are taken as they stand in each slot."""
        facts, outcome, kind = self.facts, log.roles.outcome, KINDS[self.kind]
        origin = "worked out as" if log.loggers is not None else "taken as"
        yield f"Propensities are {origin} {kind}. {ASSUMPTIONS[self.name].format(outcome)} ({FLAG} {self.name})."
        if self.assumes_independent_draws:
            yield "Production is assumed to draw each slot independently of the others."
        elif self.assumes_even_draws and self.kind == MARGINAL and log.loggers is None:
            yield "The propensities are even, so production is assumed to draw every page with the same chance."
        order = f"Policies fill the slots in the order {listed(facts.slots.labels, 6)}"
        order += ", and show no action twice." if facts.may_collide else "."
        if facts.has_pages:
            yield f"{order} The slots of a page are taken to depend on each other."
        elif log.paging:
            yield f"{order} Each slot is judged by itself and the assumption is untested, since {log.paging.lacking}."
            if facts.may_collide:
                yield f"A policy is taken to have filled all the slots above each row. {GAPS}"
        if repeaters and facts.shares_actions:
            yield f"Taken as stated in each slot, even if that repeats an action on a page: {listed(repeaters)}."

    def against_draws(self, found: Interference, evidence: Evidence) -> str | None:
        """The pseudo-inverse's weights average 1 in any case, so only those of pairs can show this."""
        is_needed = self.name == ADDITIVE and self.assumes_independent_draws
        reason = f"Production does not draw its slots independently, as {FLAG} {ADDITIVE} needs. Use {WHOLE}."
        return (
            f"{reason} {NEEDS_CONDITIONAL}"
            if is_needed and found.is_off_centre(evidence.sums.weights.largest**2)
            else None
        )

    def against_assumption(self, outcome: str) -> str:
        weaker = f"{CASCADE} or {WHOLE}" if self.name == INDEPENDENT else WHOLE
        advice = f" {NEEDS_CONDITIONAL}" * (self.facts.is_exclusive and not self.knows_above)
        return f"{CONTRADICTIONS[self.name].format(outcome)}. Use {FLAG} {weaker}.{advice}"
