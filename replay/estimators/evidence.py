"""From one batch of weights and rewards to the mergeable evidence about a policy."""

from dataclasses import dataclass, field
from math import sqrt

import numpy as np
from scipy.special import ndtri, stdtrit

from replay.arrays import Floats, Ints
from replay.estimators.betting import Bets, Bounds
from replay.estimators.covariance import Buckets, Covariance, Signs
from replay.estimators.family import Estimator, Predictions
from replay.estimators.moments import Moments, Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.sums import Additive, WeightSums, split

RIVAL = "rival "  # It starts the names of the rival's means.


@dataclass(frozen=True)
class Request:
    """The optional sums that a pass should keep."""

    estimators: dict[str, Estimator] = field(default_factory=dict)
    bounds: Bounds | None = None  # asks for the anytime interval


@dataclass(frozen=True)
class Weighed:
    """A policy's view of some rows."""

    weights: Floats
    model: Predictions | None = None
    outside: Floats | None = None  # Its probability of actions that production could not take, if it has any.
    of_slots: Floats | None = None  # Where weights may be below 0, those that they are made of, which may not.

    def take(self, rows: Ints | slice) -> Weighed:
        outside, of_slots = (None if each is None else each[rows] for each in (self.outside, self.of_slots))
        return Weighed(self.weights[rows], self.model and self.model.take(rows), outside, of_slots)

    def means(self, rewards: Rewards, prefix: str = "") -> dict[str, tuple[Floats, Floats]]:
        """Those that its value is made of, under the names in `value_signs`."""
        # A softmax can give weights whose squares underflow, and variances divide by them.
        weights = self.weights * (np.abs(self.weights) > 1e-60)
        means = {"weights": (weights, rewards.values)}
        if model := self.model:
            reached = np.ones(len(weights)) if model.reached is None else model.reached
            means |= {"direct": (reached, model.direct), "predicted": (weights, model.predicted)}
        return {prefix + name: mean for name, mean in means.items()}


def value_signs(is_modelled: bool, prefix: str = "") -> Signs:
    """Self-normalised IPS, or with a model self-normalised DR."""
    signs = {"weights": 1.0} | ({"direct": 1.0, "predicted": -1.0} if is_modelled else {})
    return {prefix + name: sign for name, sign in signs.items()}


@dataclass(frozen=True)
class Evidence(Additive):
    """What a log says about one policy. The optional parts are None unless they were asked for."""

    sums: WeightSums
    covariance: Covariance | None = None
    value_bets: Bets | None = None
    lift_bets: Bets | None = None
    estimates: dict[str, Floats] = field(default_factory=dict)
    unsupported: float = 0.0  # events' worth of probability on actions that the log does not know
    signed: int = 0  # batches in which weights may be below 0, so that a weighted mean may leave the rewards' range

    @classmethod
    def of(
        cls,
        own: Weighed,
        rewards: Rewards,
        request: Request,
        rival: Weighed | None = None,
        buckets: Buckets | None = None,
        known: WeightSums | None = None,
    ) -> Evidence:
        """`rival` is the policy to beat, if that is not production; `known`, its sums on another outcome."""
        bounds, covariance, model = request.bounds, None, own.model
        weights, theirs = own.weights, rival.weights if rival else None
        if model or buckets is not None:
            means = {"logged": (np.ones(len(weights)), rewards.values), **own.means(rewards)}
            means |= rival.means(rewards, RIVAL) if rival else {}
            weights, theirs = means["weights"][0], means[f"{RIVAL}weights"][0] if rival else None
            if buckets is not None:
                favoured, avoided = split(weights, theirs)
                means |= {"favoured": (favoured, rewards.values), "avoided": (avoided, rewards.values)}
            means |= {"explained": (weights, model.explained)} if model and model.explained is not None else {}
            covariance = Covariance.of(means, rewards, buckets)
        return cls(
            known.on(weights, rewards, theirs) if known else WeightSums.of(weights, rewards, theirs),
            covariance,
            Bets.of(weights, rewards, bounds) if bounds else None,
            Bets.of(weights - 1, rewards, bounds) if bounds and rival is None else None,
            {name: estimator.sums(weights, rewards, model) for name, estimator in request.estimators.items()},
            0.0 if own.outside is None else float(rewards.weigh(own.outside).sum()),
            own.of_slots is not None,
        )

    @classmethod
    def of_production(cls, outcomes: Outcomes, rewards: Rewards, request: Request, buckets: Buckets | None) -> Evidence:
        """The same with every weight 1, which needs no further work unless something optional was asked for."""
        if request.bounds:
            return cls.of(Weighed(np.ones(outcomes.rows)), rewards, Request(bounds=request.bounds), buckets=buckets)
        logged, nothing, covariance = outcomes.logged, Moments.empty(rewards.pivot), None
        if buckets is not None:
            own = Covariance.of({"logged": (np.ones(outcomes.rows), rewards.values)}, rewards, buckets)
            totals = np.hstack([own.totals, own.totals, 0 * own.totals, 0 * own.totals])
            covariance = Covariance(("logged", "weights", "favoured", "avoided"), own.pivots.repeat(4), totals, None)
        return cls(WeightSums(logged, nothing, nothing, logged.square, 0.0), covariance)

    @property
    def clusters(self) -> Covariance | None:
        return self.covariance if self.covariance and self.covariance.clustered else None

    def shortfall(self, outcomes: Outcomes) -> tuple[float, float]:
        """The weight that should be in the log and is not, since weights average 1, and its standard error."""
        missing = outcomes.events - self.sums.weights.total
        variance = self.sums.excess - missing**2 / outcomes.rows
        if self.clusters:
            mean_weight = self.sums.weights.total / outcomes.events
            gaps = self.clusters.weights("weights") - mean_weight * self.clusters.weights("logged")
            variance = max(variance, float(gaps @ gaps))
        return missing, sqrt(max(variance, 0.0))

    def dependence(self, outcomes: Outcomes, alpha: float, **signs: float) -> float:
        """How many times over clusters count the same evidence in a signed sum of means (the design effect).

        The policy's own rows may miss the few keenest users, so we also carry over the correlation within clusters
        that the whole log shows, and take the larger answer. Student's t allows for few clusters.
        """
        clusters = self.clusters
        if not clusters:
            return 1.0
        sides = [side for name in signs if (side := getattr(self.sums, name)).total]
        own = _ratio(clusters.variance(**signs), sum(side.variance for side in sides))
        rows_together = _ratio(clusters.bunching(**signs), sum(1 / side.effective_rows for side in sides))
        overall = _ratio(clusters.variance(logged=1), outcomes.logged.variance)
        all_together = _ratio(clusters.bunching(logged=1), 1 / outcomes.logged.effective_rows)
        correlation = min((overall - 1) / (all_together - 1), 1.0) if all_together > 1 else 0.0
        count = max(min(clusters.clusters(name) for name in signs), 2.0)
        student = (stdtrit(count - 1, alpha / 2) / ndtri(alpha / 2)) ** 2 * count / (count - 1)
        return float(student * max(own, 1 + correlation * (rows_together - 1)))


def _ratio(clustered: float, independent: float) -> float:
    """Clusters are never taken to add information."""
    return max(clustered / independent, 1.0) if independent else 1.0
