"""The point estimators, which are all one formula:

    value = mean of [ direct + damp(w) (r - predicted) ]

With no reward model, `direct` and `predicted` are 0 and this is inverse propensity scoring (IPS). With one, `direct`
is the model's reward under the policy and `predicted` that of the logged action, and this is doubly robust (DR)
estimation (Dudík, Langford and Li, 2011). Clipping, Switch-DR (Wang, Agarwal and Dudík, 2017) and shrinkage (Su,
Dimakopoulou, Krishnamurthy and Dudík, 2020) differ only in how they damp heavy weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from replay.arrays import Floats, Ints
from replay.errors import ReplayError, suggestion
from replay.estimators.moments import Rewards, dot
from replay.estimators.outcomes import Outcomes

GRID = (*(2.0**power for power in range(11)), inf)


@dataclass(frozen=True)
class Predictions:
    """A model's view of one batch. Where it knows only the context, `direct` and `predicted` are the same."""

    direct: Floats
    predicted: Floats
    explained: Floats | None = None  # A reward model's prediction for the logged action, whatever the policy.
    reached: Floats | None = None  # Where `direct` is given the slots above, their weight (Kiyohara et al., 2022).

    def take(self, rows: Ints | slice) -> Predictions:
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if each is not None})

    @property
    def weighed(self) -> Floats:
        return self.direct if self.reached is None else self.direct * self.reached


def _clip(weights: Floats, threshold: float) -> Floats:
    return weights.clip(-threshold, threshold)


def _switch(weights: Floats, threshold: float) -> Floats:
    return weights * (np.abs(weights) <= threshold)


def _shrink(weights: Floats, threshold: float) -> Floats:
    return weights / (1 + weights * weights / threshold)


@dataclass(frozen=True)
class Damped:
    """The formula at one threshold, or at a grid of them from which the data choose. The last must damp nothing."""

    needs_model: bool
    thresholds: tuple[float, ...]
    damp: Callable[[Floats, float], Floats] = _clip

    @property
    def tuned(self) -> bool:
        return len(self.thresholds) > 1

    def sums(self, weights: Floats, rewards: Rewards, model: Predictions | None) -> Floats:
        """For each threshold, Σ k t and Σ k² t² of the rows' terms t."""
        used = model if self.needs_model else None
        direct, residual = (used.weighed, rewards.values - used.predicted) if used else (0.0, rewards.values)
        terms = (rewards.weigh(direct + self.damp(weights, threshold) * residual) for threshold in self.thresholds)
        return np.array([(term.sum(), dot(term, term)) for term in terms])

    def estimate(self, sums: Floats, weight: float, outcomes: Outcomes) -> tuple[float, float | None]:
        """The value and threshold with the least estimated error: variance, plus squared distance from no damping."""
        total, square = sums.T
        error = square - total**2 / outcomes.rows + (total - total[-1]) ** 2
        best = len(error) - 1 - int(np.argmin(error[::-1]))  # ties go to the least damping
        threshold = self.thresholds[best]
        return float(total[best] / outcomes.events), threshold if threshold < inf else None


@dataclass(frozen=True)
class SelfNormalised:
    """DR with the correction divided by Σ w in place of the number of events."""

    needs_model = True
    tuned = False

    def sums(self, weights: Floats, rewards: Rewards, model: Predictions | None) -> Floats:
        assert model
        return np.array(
            [rewards.weigh(model.weighed).sum(), dot(rewards.weigh(weights), rewards.values - model.predicted)]
        )

    def estimate(self, sums: Floats, weight: float, outcomes: Outcomes) -> tuple[float, None]:
        return float(sums[0] / outcomes.events + (sums[1] / weight if weight else 0.0)), None


@dataclass(frozen=True)
class OptimalBaseline:
    """DR around the constant reward of least variance, Σ w (w - 1) r / Σ w (w - 1) (Gupta et al., 2024)."""

    needs_model = False
    tuned = False

    def sums(self, weights: Floats, rewards: Rewards, model: Predictions | None) -> Floats:
        weighed = rewards.weigh(weights)
        excess = weighed * (weights - 1)
        return np.array([dot(weighed, rewards.values), dot(excess, rewards.values), excess.sum()])

    def estimate(self, sums: Floats, weight: float, outcomes: Outcomes) -> tuple[float, None]:
        baseline = sums[1] / sums[2] if sums[2] else outcomes.logged.mean
        return float(baseline + (sums[0] - baseline * weight) / outcomes.events), None


Estimator = Damped | SelfNormalised | OptimalBaseline

MARGINALISED = "mips"
ALWAYS = ("ips", "snips")  # these come free with the interval's own sums
WITH_MODEL = ("dm", "dr", "sndr")
ESTIMATORS: dict[str, Estimator] = {
    "ips_clipped": Damped(False, GRID),
    "ips_baseline": OptimalBaseline(),
    "dm": Damped(True, (0.0,)),
    "dr": Damped(True, (inf,)),
    "sndr": SelfNormalised(),
    "switch_dr": Damped(True, GRID, _switch),
    "shrunk_dr": Damped(True, tuple(threshold**2 for threshold in GRID), _shrink),
}


def estimator_named(name: str) -> Estimator:
    """An estimator of the table, or one with its threshold given, as in `switch_dr_at_10`."""
    base, given, threshold = name.partition("_at_")
    if base not in ESTIMATORS:
        raise ReplayError(
            f"Unknown estimator {name!r}. {suggestion(base, [*ALWAYS, *ESTIMATORS, MARGINALISED, 'all'])}"
        )
    estimator = ESTIMATORS[base]
    if not given:
        return estimator
    if not isinstance(estimator, Damped) or not estimator.tuned:
        raise ReplayError(f"The estimator {base!r} has no threshold. Ask for {base!r} alone.")
    if not threshold.replace(".", "", 1).isdecimal() or not float(threshold):
        raise ReplayError(f"The threshold in {name!r} must be a positive number, as in '{base}_at_10'.")
    return Damped(estimator.needs_model, (float(threshold),), estimator.damp)
