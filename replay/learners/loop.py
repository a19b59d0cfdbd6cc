"""The one loop that runs every discrete learner, live and on logs.

An algorithm is two steps over its `memory`, given what it has `seen` of a row:

    p, q = weigh(memory, seen, now)                 its probability of each action, and the weights behind those
    memory = update(memory, seen, now, q, told)     what it makes of the outcome

The modes differ only in where the action comes from, and in the probability that divides its loss.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from replay.arrays import Floats, Ints
from replay.compiling import built, kernel
from replay.learners.rates import Round

IPS, REJECTION, LIVE, PREDICT = range(4)


class Rounds(NamedTuple):
    """Arrays with an entry per row. Those that a mode has no use for are empty."""

    position: Ints  # rows that came before this one
    weight: Floats
    column: Ints  # read from a log; written when live, like `loss`
    loss: Floats
    propensity: Floats
    draw: Floats  # uniform; in rejection mode, already divided by the constant c
    own_draw: Floats  # uniform, for a learner that has a choice of its own to make
    losses: Floats  # live: (rows, C), of which the learner is told one a row
    table: Floats  # written when live or predicting: (rows, C) probabilities
    target: Floats  # written: the learner's probability of the row's action
    baseline: Floats  # written: the baseline that earlier rows fixed
    probability: Floats  # written: what divided the loss; 0 where the learner was told nothing

    def part(self, rows: slice) -> Rounds:
        return Rounds._make(array[rows] for array in self)


class Feedback(NamedTuple):
    """What a learner is told of a round."""

    action: int  # Its place among those on offer.
    loss: float
    baseline: float
    probability: float  # With which the action was drawn, by the learner or by the logger.
    draw: float


class Ledger(NamedTuple):
    """What the loop carries from one row to the next."""

    rounds: int
    events: float
    baseline: float


@kernel
def offered(codes: Ints) -> Ints:
    """A row's actions, without the padding that follows them."""
    count = len(codes)
    while count > 1 and codes[count - 1] < 0:
        count -= 1
    return codes[:count]


@kernel
def draw_from(weights: Floats, draw: float) -> int:
    """The index that a uniform draw lands on, among weights that sum to 1."""
    last = 0
    for index in range(len(weights)):
        if weights[index] > 0:
            last = index
            draw -= weights[index]
            if draw < 0:
                break
    return last


@kernel
def replayed(mode: int, target: float, propensity: float, draw: float) -> float:
    """The probability to divide a logged loss by, or 0 to pass the row over."""
    if mode == IPS:
        return propensity
    return target if draw * propensity < target else 0.0


@kernel
def opening_baseline(tracks: bool, events: float, baseline: float, loss: float) -> float:
    """A running mean opens at the first loss: any other start would depend on how the loss is coded."""
    return loss if tracks and events == 0 else baseline


@kernel
def tracked(events: float, mean: float, loss: float, weight: float) -> tuple[float, float]:
    return events + weight, mean + (loss - mean) * (weight / (events + weight))


@cache
def learning_loop[Memory](
    weigh: Callable[..., tuple[Floats, Floats]], update: Callable[..., Memory]
) -> Callable[..., tuple[int, Memory, Ledger]]:
    def loop(
        memory: Memory,
        seen: np.ndarray,
        mode: int,
        rounds: Rounds,
        ledger: Ledger,
        now: Round,
        tracks: bool,
        until: int,
    ) -> tuple[int, Memory, Ledger]:
        """Run the rows, stopping early after round `until`. Returns how many were run."""
        position, weight, column, loss, propensity, draw, own_draw, losses, table, target, baselines, used = rounds
        row, (played, events, baseline) = 0, ledger
        while row < len(position) and played < until:
            now = Round(1 + (position[row] if mode in (IPS, LIVE) else played), now.schedule, now.explores)
            p, q = weigh(memory, seen[row], now)
            if mode in (IPS, REJECTION):
                target[row] = p[column[row]]
                uniform = draw[row] if mode == REJECTION else 0.0
                used[row] = replayed(mode, target[row], propensity[row] / weight[row], uniform)
            else:
                for action in range(len(p)):
                    table[row, action] = p[action]
                used[row] = 0.0
            if mode == LIVE:
                column[row] = draw_from(p, draw[row])
                loss[row], used[row] = losses[row, column[row]], p[column[row]]
            baselines[row] = opening_baseline(tracks, events, baseline, loss[row])
            if used[row] > 0:
                played, baseline = now.t, baselines[row]
                told = Feedback(column[row], loss[row], baseline, used[row], own_draw[row])
                memory = update(memory, seen[row], now, q, told)
                if tracks:
                    events, baseline = tracked(events, baseline, loss[row], weight[row] if mode == IPS else 1.0)
            row += 1
        return row, memory, Ledger(played, events, baseline)

    return built(loop, weigh, update)
