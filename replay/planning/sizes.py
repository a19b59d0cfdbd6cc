"""From the pilot's sums to the rows that each way of testing needs."""

from dataclasses import dataclass
from functools import cached_property

from replay.estimators.power import Earnings, Prospect, Weighing
from replay.planning.pilot import Pilot


@dataclass(frozen=True)
class Sizer:
    pilot: Pilot
    alpha: float
    lift: float  # As a reward for each event.

    @cached_property
    def untried(self) -> float:
        return self.pilot.untried.share(self.pilot.outcomes.events)

    @cached_property
    def moved(self) -> float:
        """What leaves production's actions is measured well, since its weights are at most 1."""
        return max(self.pilot.avoided.events / self.pilot.outcomes.events, self.untried)

    @cached_property
    def earnings(self) -> Earnings:
        return self.pilot.earned.of_moved

    @cached_property
    def unexplained(self) -> float:
        """The share of the moved traffic's variance that `evaluate` cannot take off with the context."""
        residuals, variance = self.pilot.residuals, self.earnings.variance
        return residuals.of_moved.variance / variance if residuals and variance else 1.0

    @property
    def largest_lift(self) -> float:
        """If all the moved traffic earned the best reward that the log shows."""
        return self.moved * (self.pilot.outcomes.highest - self.earnings.mean)

    @cached_property
    def design_effect(self) -> float:
        """Of a split by users."""
        return self.pilot.production.dependence(self.pilot.outcomes, self.alpha, weights=1)

    def exploring(self, share: float, index: int) -> int | None:
        """Each row explores by its own draw, so a user's keenness falls on both sides, and cancels."""
        pilot = self.pilot
        if self.untried and not share:
            return None
        tried, fresh = pilot.favoured.weighing(self.moved - self.untried, index), pilot.fresh.weighing(self.untried, 0)
        favoured = (
            Weighing(tried.square + fresh.square / share, max(tried.largest, fresh.largest / share)) if share else tried
        )
        avoided = pilot.avoided.weighing(self.moved, index)
        prospect = Prospect(
            pilot.outcomes, self.alpha, self.moved, self.earnings, favoured, avoided, unexplained=self.unexplained
        )
        return prospect.rows_to_detect(self.lift)

    def splitting(self) -> int | None:
        """An A/B test compares its arms' plain means, also where they act alike."""
        outcomes, arm = self.pilot.outcomes, Weighing(2.0, 2.0)
        earnings = Earnings(outcomes.logged.mean, outcomes.variance)
        prospect = Prospect(outcomes, self.alpha, 1.0, earnings, arm, arm, self.design_effect, supported=True)
        return prospect.rows_to_detect(self.lift)
