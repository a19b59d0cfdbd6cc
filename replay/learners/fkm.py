"""FKM: the reduction of reduction.py around online gradient descent (Flaxman, Kalai and McMahan, 2005).

For L-Lipschitz convex losses in [0, 1], on a set between the unit ball and a ball of radius R, regret is at most
R² / (2η) + η T n² / (2δ²) + (2 + R) L δ T.
The theory takes η = R δ / (n sqrt(T)) and δ = sqrt(R n / (2 + R)) / T^(1/4).
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from replay.arrays import Floats, as_floats, draws_at
from replay.compiling import kernel
from replay.errors import ReplayError, number_or_word
from replay.learners.domains import Ball, Box, squared_norm
from replay.learners.protocol import Problem, Totals
from replay.learners.rates import ADAPTIVE, FIXED, THEORY, Schedule, horizon
from replay.learners.reduction import Probes, Walk, on_log, on_sphere, radius, recorded, reduction_loop
from replay.learners.state import Learner, Progress, plain

WIDEST = 0.5


@runtime_checkable
class FirstOrder(Protocol):
    def step(self, point: Floats, gradient: Floats, /) -> ArrayLike: ...


class Descent(NamedTuple):
    schedule: Schedule
    reach: float
    squares: float  # of the gradients so far


@kernel
def descend(descent: Descent, x: Floats, gradient: Floats, t: int, delta: float) -> Descent:
    """x ← x - η g."""
    schedule, reach, squares = descent.schedule, descent.reach, descent.squares + squared_norm(gradient)
    if schedule.kind == ADAPTIVE:
        eta = reach / math.sqrt(2 * squares) if squares > 0 else 0.0
    elif schedule.kind == FIXED:
        eta = schedule.value
    else:
        eta = reach * delta / (len(x) * math.sqrt(horizon(schedule, t)))
    for i in range(len(x)):
        x[i] -= eta * gradient[i]
    return Descent(schedule, reach, squares)


def own_step(learner: FirstOrder, x: Floats, gradient: Floats, t: int, delta: float) -> FirstOrder:
    point = as_floats(learner.step(x.copy(), gradient.copy()))
    if point.shape != x.shape or not np.isfinite(point).all():
        raise ReplayError(f"first_order.step must return the next point, {len(x)} finite numbers, not {point}.")
    x[:] = point
    return learner


@dataclass(kw_only=True)
class FkmState(Progress):
    domain: Box | Ball
    delta: float | None
    first_order: FirstOrder | None = None
    x: Floats
    average: Floats
    squares: float = 0.0

    @property
    def action(self) -> Floats:
        """The best guess so far: the average point, which is far steadier than the last."""
        return self.domain.center + self.domain.scale * self.average

    @property
    def bandwidth(self) -> Floats:
        """δ in the action's own units."""
        return self.domain.scale * radius(self._walk(), max(self.rounds, 1))

    def expect(self, usual_loss: float, is_settled: bool) -> None:
        """A slope is the steadier the nearer the baseline is to the mean loss, so that is tracked."""

    def directions(self, first: int, count: int) -> Floats:
        """Points of the unit sphere for so many rounds, the same however the rounds are batched."""
        n = len(self.x)
        normal = ndtri(draws_at(np.arange(first * n, (first + count) * n), self.problem.seed, "learner") + 2.0**-55)
        return normal.reshape(count, n) / np.linalg.norm(normal.reshape(count, n), axis=1, keepdims=True)

    def propose(self, direction: Floats) -> Floats:
        """The action that the next round would play in this direction."""
        probes, walk = self._probes(1, direction=direction[None]), self._walk()
        on_sphere(walk, probes, 0, radius(walk, self.rounds + 1))
        return probes.action[0]

    def play(self, loss_of: Callable[..., float], world: object, directions: Floats) -> Probes:
        """Play live against `loss_of(world, row, action)`, a round for each direction."""
        return self._run(on_sphere, loss_of, world, self._probes(len(directions), direction=plain(directions)))

    def replay(self, action: Floats, loss: Floats, density: Floats, weight: Floats) -> Totals:
        """Learn from a batch of a log whose propensities are densities. `action` is (rows, n)."""
        given = self._probes(len(loss), action=plain(action), density=plain(density), weight=plain(weight))
        probes = self._run(on_log, recorded, plain(loss), given)
        total = float(weight @ (probes.baseline + probes.ratio * (loss - probes.baseline)))
        events = float(weight.sum())
        return Totals(rows=len(loss), events=events, kept=len(loss), played=events, loss=total)

    def _run(self, probe: Callable[..., None], loss_of: Callable[..., float], world: object, probes: Probes) -> Probes:
        if self.first_order is None:
            loop, descent = (
                reduction_loop(probe, loss_of, descend),
                Descent(self.schedule, self.domain.reach, self.squares),
            )
            descent, self.ledger = loop(self._walk(), probes, world, descent, self.ledger, self.tracks)
            self.squares = descent.squares
        else:
            own = reduction_loop(probe, loss_of, own_step)
            _, self.ledger = own(self._walk(), probes, world, self.first_order, self.ledger, self.tracks)
        self.rows = self.rounds
        return probes

    def _walk(self) -> Walk:
        if self.delta is not None:
            shape = (float(self.delta), 0.0, 1.0)
        elif self.problem.mode == "live":
            shape = (_width(self.domain), 1 / 4, WIDEST)
        else:  # Few logged actions fall near x, so the ball shrinks more slowly: at the best pace for a slope.
            shape = (1.0, 1 / (6 + len(self.x)), WIDEST)
        place = (isinstance(self.domain, Ball), self.domain.center, self.domain.scale)
        return Walk(self.schedule, *shape, *place, self.x, self.average, np.zeros(len(self.x)))

    def _probes(self, rows: int, **given: Floats) -> Probes:
        points = [np.zeros((rows, len(self.x))) for _ in range(2)]
        return Probes(np.ones(rows), *points, *np.zeros((4, rows)))._replace(**given)


def _width(domain: Box | Ball) -> float:
    return math.sqrt(domain.reach * len(domain.center) / (2 + domain.reach))


@dataclass
class Fkm(Learner):
    """Compete with the best point of a `Box` or a `Ball`, at a regret of order T^(3/4) if the losses are convex.

    `delta` fixes the radius of exploration, as a share of the domain's. `first_order` replaces gradient descent: its
    `step(point, gradient)` returns the next point, on the unit box or ball, and is projected for it.
    """

    name: ClassVar = "fkm"
    sees: ClassVar = "nothing"

    domain: Box | Ball | None = None
    rate: float | str = "adaptive"
    baseline: float | str = "auto"
    delta: float | None = None
    first_order: FirstOrder | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.domain, Box | Ball | None):
            raise ReplayError(f"domain must be a replay.Box(low, high) or a replay.Ball, not {self.domain!r}.")
        if self.delta is not None:
            self.delta = float(number_or_word("delta", self.delta, (), positive=True))
            if self.delta >= 1:
                raise ReplayError(f"delta is a share of the domain's radius, so it is under 1, not {self.delta:g}.")
        if not isinstance(self.first_order, FirstOrder | None):
            raise ReplayError("first_order must have a method step(point, gradient) that returns the next point.")

    def start(self, problem: Problem) -> FkmState:
        if self.domain is None:
            raise ReplayError("fkm needs to know its actions: give it a domain, such as replay.Box(0, 5).")
        if problem.mode == "rejection":
            raise ReplayError("fkm plays continuous actions, which no logged action matches exactly. Use the ips mode.")
        (x, average), inner = np.zeros((2, len(self.domain.center))), deepcopy(self.first_order)
        basics = self._basics(problem)
        return FkmState(**basics, domain=self.domain, delta=self.delta, first_order=inner, x=x, average=average)

    def bound(self, problem: Problem, rounds: Floats) -> Floats | None:
        schedule = Schedule.of(self.rate, problem.horizon)
        if self.domain is None or problem.lipschitz is None or self.first_order is not None or schedule.kind == FIXED:
            return None
        n, reach = len(self.domain.center), self.domain.reach
        tuned_for = schedule.value if schedule.kind == THEORY else rounds
        delta = self.delta or np.minimum(WIDEST, _width(self.domain) / tuned_for**0.25)
        descent = reach * n * (tuned_for + rounds) / (2 * delta * np.sqrt(tuned_for))
        return (descent + (2 + reach) * problem.lipschitz * delta * rounds) * schedule.price(0.75)
