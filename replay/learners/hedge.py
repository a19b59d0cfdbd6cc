"""Hedge, the full-information learner inside EXP3, S-EXP3, EXP3 over experts and EXP4.

It keeps each choice's cumulative regret: the learner's estimated loss minus the choice's own. That gives the same
weights as cumulative losses do, and leaves a choice where it stands while it is not on offer.
"""

import math

import numpy as np

from replay.arrays import Floats
from replay.learners.compiling import kernel
from replay.learners.rates import ADAPTIVE, ANYTIME, FIXED, THEORY, Schedule, horizon

_TAYLOR = tuple(1 / math.factorial(power) for power in reversed(range(16)))


@kernel
def decay(x: float) -> float:
    """exp(x) for x ≤ 0, to 12 digits and never below exp(-200). Unlike math.exp, it compiles to vector code."""
    x = max(x, -200.0) / 256
    y = 0.0
    for coefficient in _TAYLOR:
        y = y * x + coefficient
    for _ in range(8):
        y *= y
    return y


@kernel
def largest(values: Floats) -> float:
    top = values[0]
    for j in range(len(values)):
        top = max(top, values[j])
    return top


@kernel
def rate(schedule: Schedule, t: float, choices: int, variance: float, gap: float) -> float:
    """η in round t. The estimates' second moment is at most `variance`: N for EXP3 and EXP4, M over experts."""
    if schedule.kind == FIXED:
        return schedule.value
    if schedule.kind == ADAPTIVE:  # AdaHedge. Until there is a gap all regrets are equal, and any rate will do.
        return math.log(choices) / gap if gap > 0 else 0.0
    factor = 1 if schedule.kind == ANYTIME else 2
    return math.sqrt(factor * math.log(choices) / (horizon(schedule, t) * variance))


@kernel
def exploration(t: float, variance: float) -> float:
    """The share of play that is spread evenly when a loss may fall below the baseline and so starve a choice."""
    return min(0.5, math.sqrt(variance / t))


@kernel
def weigh(regret: Floats, prior: Floats, eta: float, q: Floats) -> None:
    """q ∝ prior · exp(η · regret)."""
    top = largest(regret)
    total = 0.0
    for j in range(len(q)):
        q[j] = prior[j] * decay(eta * (regret[j] - top))
        total += q[j]
    for j in range(len(q)):
        q[j] /= total


@kernel
def mixability_gap(q: Floats, regret: Floats, eta: float) -> float:
    """One round's expected loss minus its mix loss, given that round's regrets. AdaHedge adds these up."""
    top = largest(regret)
    if eta == 0:  # It stands for an infinite rate here.
        return max(top, 0.0)
    total = 0.0
    for j in range(len(q)):
        total += q[j] * decay(eta * (regret[j] - top))
    return max(top + math.log(total) / eta, 0.0)


def bound(schedule: Schedule, rounds: Floats, choices: int, variance: float, copies: int = 1) -> Floats:
    """Expected regret of so many independent copies, which share the rounds: S ln M / η + η T N / 2, at its η."""
    if choices < 2:
        return np.zeros(len(rounds))
    if schedule.kind in (FIXED, THEORY):
        eta = rate(schedule, 1, choices, variance / copies, 0.0)
        return copies * math.log(choices) / eta + eta * rounds * variance / 2
    return np.sqrt(2 * rounds * variance * copies * math.log(choices)) * schedule.price(0.5)
