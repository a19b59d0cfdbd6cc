"""From bandit to full-information convex optimisation (Flaxman, Kalai and McMahan, 2005).

One observed loss, times a score, is an unbiased gradient of the loss smoothed over a ball of radius δ. Any
first-order learner can follow those gradients on K_δ = (1 - δ) K, from which every point within δ lies in K.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from replay.arrays import Floats
from replay.compiling import built, kernel
from replay.learners.domains import project
from replay.learners.loop import Ledger, opening_baseline, tracked
from replay.learners.rates import Round, Schedule, horizon, restarts


class Walk(NamedTuple):
    schedule: Schedule
    width: float  # δ = min(widest, width / T^power)
    power: float
    widest: float
    is_ball: bool
    center: Floats
    scale: Floats
    x: Floats
    average: Floats  # of x, each round counting in proportion to its number
    gradient: Floats


class Probes(NamedTuple):
    """Arrays with an entry per row."""

    weight: Floats
    direction: Floats  # live: (rows, n), on the unit sphere
    action: Floats  # (rows, n): read from a log, written when live
    density: Floats  # of the logged action
    loss: Floats  # written, like the rest
    baseline: Floats
    ratio: Floats  # the learner's density over the logger's


@kernel
def radius(walk: Walk, t: int) -> float:
    return min(walk.widest, walk.width / horizon(walk.schedule, t) ** walk.power)


@kernel
def on_sphere(walk: Walk, probes: Probes, row: int, delta: float) -> None:
    """Play y = x + δ u, and score it n u / δ. In one dimension u is ±1: this is the central difference."""
    n = len(walk.x)
    for i in range(n):
        probes.action[row, i] = walk.center[i] + walk.scale[i] * (walk.x[i] + delta * probes.direction[row, i])
        walk.gradient[i] = n / delta * probes.direction[row, i]
    probes.ratio[row] = 1.0


@kernel
def on_log(walk: Walk, probes: Probes, row: int, delta: float) -> None:
    """Score a logged y by ∇ₓK(y - x) / μ(y), where K ∝ 1 - |z|² is Epanechnikov's kernel, and z = (y - x) / δ."""
    n = len(walk.x)
    peak, distance = (n + 2) / 2 * math.gamma(n / 2 + 1) / probes.density[row], 0.0
    for i in range(n):
        walk.gradient[i] = z = ((probes.action[row, i] - walk.center[i]) / walk.scale[i] - walk.x[i]) / delta
        peak /= math.sqrt(math.pi) * delta * walk.scale[i]
        distance += z**2
    probes.ratio[row] = peak * max(1 - distance, 0.0)
    for i in range(n):
        walk.gradient[i] *= 2 * peak / delta if distance < 1 else 0.0


@kernel
def recorded(losses: Floats, row: int, action: Floats) -> float:
    """The loss function of a log, or of a round that has been played already."""
    return losses[row]


@cache
def reduction_loop[Inner](
    probe: Callable[..., None], loss_of: Callable[..., float], step: Callable[..., Inner]
) -> Callable[..., tuple[Inner, Ledger]]:
    """`loss_of(world, row, action)` is the loss. `step(learner, x, gradient, t, δ)` moves x and returns itself."""

    def loop(
        walk: Walk, probes: Probes, world: object, learner: Inner, ledger: Ledger, tracks: bool
    ) -> tuple[Inner, Ledger]:
        t, events, baseline = ledger
        for row in range(len(probes.weight)):
            t += 1
            delta = radius(walk, t)
            probe(walk, probes, row, delta)
            probes.loss[row] = loss = loss_of(world, row, probes.action[row])
            probes.baseline[row] = baseline = opening_baseline(tracks, events, baseline, loss)
            for i in range(len(walk.x)):
                walk.gradient[i] *= probes.weight[row] * (loss - baseline)
            learner = step(learner, walk.x, walk.gradient, t, delta)
            project(walk.x, 1 - delta, walk.is_ball)
            for i in range(len(walk.x)):
                walk.average[i] += (walk.x[i] - walk.average[i]) * 2 / (t + 1)
            if restarts(Round(t + 1, walk.schedule, False), horizon(walk.schedule, t)):
                walk.x.fill(0.0)
            if tracks:
                events, baseline = tracked(events, baseline, loss, probes.weight[row])
        return learner, Ledger(t, events, baseline)

    return built(loop, probe, loss_of, step)
