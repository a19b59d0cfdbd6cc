"""The one loop that runs every discrete learner, live and on logs.

An algorithm is two steps over its `memory`, a tuple of arrays:

    weigh(memory, row, t, p)                           fill p with the chance of each column in round t
    update(memory, row, column, loss, baseline, divisor)    learn from the row that was just weighed

The modes differ only in where the action comes from, and in the probability that divides its loss.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from replay.arrays import Floats, Ints
from replay.learners.compiling import kernel

IPS, REJECTION, LIVE, PREDICT = range(4)


class Rounds(NamedTuple):
    """Arrays with an entry per row. Those that a mode has no use for are empty."""

    position: Ints  # rows that came before this one
    weight: Floats
    column: Ints  # read from a log; written when live, like `loss`
    loss: Floats
    propensity: Floats
    draw: Floats  # uniform; in rejection mode, already divided by the constant c
    losses: Floats  # live: (rows, C), of which the learner is told one a row
    table: Floats  # written when live or predicting: (rows, C) probabilities
    chance: Floats  # written: the learner's probability of the row's action
    baseline: Floats  # written: the baseline that earlier rows fixed
    divisor: Floats  # written: 0 where the learner was told nothing

    def part(self, rows: slice) -> "Rounds":
        return Rounds._make(array[rows] for array in self)


class Ledger(NamedTuple):
    """What the loop carries from one row to the next."""

    rounds: int
    events: float
    baseline: float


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
def feedback(mode: int, rounds: Rounds, row: int, p: Floats) -> float:
    """Settle the row's action and loss. Returns the probability to divide the loss by, or 0 to pass the row over."""
    if mode in (LIVE, PREDICT):
        for column in range(len(p)):
            rounds.table[row, column] = p[column]
    if mode == PREDICT:
        return 0.0
    if mode == LIVE:
        rounds.column[row] = draw_from(p, rounds.draw[row])
        rounds.loss[row] = rounds.losses[row, rounds.column[row]]
        return p[rounds.column[row]]
    rounds.chance[row] = p[rounds.column[row]]
    logged = rounds.propensity[row] / rounds.weight[row]
    if mode == IPS:
        return logged
    return rounds.chance[row] if rounds.draw[row] * logged < rounds.chance[row] else 0.0


@kernel
def opening_baseline(tracks: bool, events: float, baseline: float, loss: float) -> float:
    """A running mean opens at the first loss: any other start would depend on how the loss is coded."""
    return loss if tracks and events == 0 else baseline


@kernel
def tracked(events: float, mean: float, loss: float, weight: float) -> tuple[float, float]:
    return events + weight, mean + (loss - mean) * (weight / (events + weight))


def learning_loop(weigh: Callable[..., None], update: Callable[..., None]) -> Callable[..., tuple[int, Ledger]]:
    def loop(
        memory: Any, mode: int, rounds: Rounds, ledger: Ledger, tracks: bool, until: int, p: Floats
    ) -> tuple[int, Ledger]:
        """Run the rows, stopping early after round `until`. Returns how many were run."""
        played, events, baseline = ledger
        row = 0
        while row < len(rounds.position) and played < until:
            t = 1 + (rounds.position[row] if mode in (IPS, LIVE) else played)
            weigh(memory, row, t, p)
            rounds.divisor[row] = divisor = feedback(mode, rounds, row, p)
            rounds.baseline[row] = opening_baseline(tracks, events, baseline, rounds.loss[row])
            if divisor > 0:
                baseline = rounds.baseline[row]
                update(memory, row, rounds.column[row], rounds.loss[row], baseline, divisor)
                played = t
                if tracks:
                    weight = rounds.weight[row] if mode == IPS else 1.0
                    events, baseline = tracked(events, baseline, rounds.loss[row], weight)
            row += 1
        return row, Ledger(played, events, baseline)

    return loop
