"""Hedge, the full-information learner inside EXP3, S-EXP3, EXP3 over experts and EXP4.

It keeps each choice's cumulative regret: the learner's estimated loss minus the choice's own. That gives the same
weights as cumulative losses do, and leaves a choice where it stands while it is not on offer.
"""

import math
from typing import NamedTuple

import numpy as np

from replay.arrays import Floats
from replay.compiling import kernel
from replay.learners.rates import ADAPTIVE, ANYTIME, FIXED, THEORY, Round, Schedule, horizon, restarts

FAINTEST = -200.0  # The lowest exponent, so that no weight underflows to 0.
GREATEST_LAG = 14.0  # In log-weight: about one in a million.


class Hedge(NamedTuple):
    prior: Floats
    regret: Floats
    variance: float  # The most that the estimates' second moment can be: N for EXP3 and EXP4, M over experts.
    gap: float = 0.0  # AdaHedge's Δ.
    tuned_for: float = 0.0  # The horizon when it last learned.


@kernel
def rate(schedule: Schedule, t: float, choices: int, variance: float, gap: float) -> float:
    """η in round t."""
    if schedule.kind == FIXED:
        return schedule.value
    if schedule.kind == ADAPTIVE:  # AdaHedge. Until there is a gap all regrets are equal, and any rate will do.
        return math.log(choices) / gap if gap > 0 else 0.0
    factor = 1 if schedule.kind == ANYTIME else 2
    return math.sqrt(factor * math.log(choices) / (horizon(schedule, t) * variance))


@kernel
def weights(hedge: Hedge, now: Round) -> Floats:
    """q(j) ∝ prior(j) · exp(η · regret(j))."""
    if restarts(now, hedge.tuned_for):
        return hedge.prior / hedge.prior.sum()
    eta = rate(now.schedule, now.t, len(hedge.prior), hedge.variance, hedge.gap)
    q, top, total = np.empty(len(hedge.prior)), largest(hedge.regret), 0.0
    for j in range(len(q)):
        q[j] = hedge.prior[j] * math.exp(max(eta * (hedge.regret[j] - top), FAINTEST))
        total += q[j]
    for j in range(len(q)):
        q[j] /= total
    return q


@kernel
def explored(q: Floats, hedge: Hedge, now: Round) -> Floats:
    """A share of play is spread evenly where a loss may fall below the baseline, and so starve a choice."""
    if not now.explores:
        return q
    share = min(0.5, math.sqrt(hedge.variance / now.t))
    return (1 - share) * q + share / len(q)


@kernel
def charged(hedge: Hedge, q: Floats, losses: Floats, now: Round) -> Hedge:
    """Hedge after a round in which it held the weights q, and its choices lost so much."""
    expected, gap = 0.0, hedge.gap
    for j in range(len(q)):
        expected += q[j] * losses[j]
    regret = expected - losses
    if now.schedule.kind == ADAPTIVE:
        gap += mixability_gap(q, regret, rate(now.schedule, now.t, len(q), hedge.variance, gap))
    if not restarts(now, hedge.tuned_for):
        for j in range(len(q)):
            regret[j] += hedge.regret[j]
    return Hedge(hedge.prior, regret, hedge.variance, gap, horizon(now.schedule, now.t))


@kernel
def forgiven(hedge: Hedge, now: Round) -> Hedge:
    """At the adaptive rate no choice falls so far behind that it could not recover when the world changes."""
    if now.schedule.kind == ADAPTIVE and hedge.gap > 0 and len(hedge.prior) > 1:
        floor = largest(hedge.regret) - GREATEST_LAG / rate(now.schedule, now.t, len(hedge.prior), 0.0, hedge.gap)
        for j in range(len(hedge.regret)):
            hedge.regret[j] = max(hedge.regret[j], floor)
    return hedge


@kernel
def mixability_gap(q: Floats, regret: Floats, eta: float) -> float:
    """One round's expected loss minus its mix loss, given that round's regrets. AdaHedge adds these up."""
    top, total = largest(regret), 0.0
    if eta == 0:  # It stands for an infinite rate here.
        return max(top, 0.0)
    for j in range(len(q)):
        total += q[j] * math.exp(max(eta * (regret[j] - top), FAINTEST))
    return max(top + math.log(total) / eta, 0.0)


@kernel
def largest(values: Floats) -> float:
    top = values[0]
    for j in range(len(values)):
        top = max(top, values[j])
    return top


def bound(schedule: Schedule, rounds: Floats, choices: int, variance: float, copies: int = 1) -> Floats:
    """Expected regret of so many independent copies, which share the rounds: S ln M / η + η T N / 2, at its η."""
    if choices < 2:
        return np.zeros(len(rounds))
    if schedule.kind in (FIXED, THEORY):
        eta = rate(schedule, 1, choices, variance / copies, 0.0)
        return copies * math.log(choices) / eta + eta * rounds * variance / 2
    return np.sqrt(2 * rounds * variance * copies * math.log(choices)) * schedule.price(0.5)
