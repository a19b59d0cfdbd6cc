"""What the order of the rows shows: a file that was sorted, and runs of rows that come twice."""

from dataclasses import dataclass
from math import gcd

import numpy as np

from replay.arrays import Floats, Ints, mixed
from replay.checks.draws import Draws
from replay.checks.sketch import Sketch
from replay.estimators.moments import Rewards
from replay.logs.batch import Batch

RUN = 16  # Rises of the outcome. So many, with their actions and the gaps between them, never recur by chance.
RHYTHM_ROWS = 2048
FAR = 11
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Order:
    first: int  # Position.
    last: int
    # How often, from one row to the next, the action changes, the outcome rises, and the propensity rises and falls.
    steps: Ints
    # The rows between changes are all multiples of `rhythm`, as where each row stands twice in a row.
    rhythm: int
    beats: int  # The changes that bear it out.
    runs: Sketch
    echoes: Ints  # Unusual outcomes that recur, with their action, on the next row; and a few rows on, as by chance.

    @classmethod
    def of(cls, batch: Batch, draws: Draws, rewards: Rewards) -> Order:
        reward, chance, position = batch.reward, batch.propensity, batch.position
        changes, rises = draws.shown[1:] != draws.shown[:-1], np.flatnonzero(reward[1:] > reward[:-1]) + 1
        steps = [np.count_nonzero(changes), *_ups_and_downs(chance), len(rises)]
        head = slice(min(RHYTHM_ROWS, len(batch) - 1))
        beats = np.diff(np.flatnonzero(changes[head] | (np.diff(reward[: head.stop + 1]) != 0)))
        rhythm = int(np.gcd.reduce(beats))
        runs, echoes = _runs(batch, draws, rises), _echoes(draws, rewards)
        return cls(int(position[0]), int(position[-1]), np.array(steps), rhythm, len(beats), runs, echoes)

    def __add__(self, other: Order) -> Order:
        rhythm, beats = gcd(self.rhythm, other.rhythm), self.beats + other.beats
        runs, echoes = self.runs + other.runs, self.echoes + other.echoes
        return Order(self.first, other.last, self.steps + other.steps, rhythm, beats, runs, echoes)

    @property
    def stutters(self) -> bool:
        """As a log does in which a join has repeated some rows."""
        near, far = self.echoes
        return bool(near > far + 4 * np.sqrt(near + far))

    def is_sorted(self, rows_by_action: Floats, informative_share: float) -> bool:
        """By the action, the propensity or the outcome. Weights then owe nothing to a stretch of the file."""
        changes, up, down, rises = self.steps
        rows = rows_by_action.sum()
        by_action = changes <= 0.05 * (rows - rows_by_action @ rows_by_action / rows)
        by_propensity = max(up, down) > 0 and min(up, down) <= max(2, max(up, down) / 50)
        return bool(by_action or by_propensity or rises < 0.1 * rows * informative_share - 0.5)


def _ups_and_downs(values: Floats) -> list[int]:
    """Where the first rows go both ways often, they stand for the rest."""
    for rows in values[:RHYTHM_ROWS], values:
        steps = [np.count_nonzero(rows[1:] > rows[:-1]), np.count_nonzero(rows[1:] < rows[:-1])]
        if min(steps) > 100:
            break
    return [int(count) * len(values) // len(rows) for count in steps]


def _echoes(draws: Draws, rewards: Rewards) -> Ints:
    values, counts = rewards.values, []
    at = np.arange(len(values)) if isinstance(rewards.away, slice) else rewards.away
    at = at[at < len(values) - FAR]
    for step in 1, FAR:
        same = at[values[at] == values[at + step]]
        counts.append(np.count_nonzero(draws.shown[same] == draws.shown[same + step]))
    return np.array(counts)


def _runs(batch: Batch, draws: Draws, rises: Ints) -> Sketch:
    """A hash for each run of rows. Starting them at the rises of the outcome lets a click log skip most rows."""
    at = rises[1:]
    hashes = draws.actions.keys[draws.shown[at]] + np.diff(rises).astype(np.uint64)
    for values in batch.reward, batch.propensity:
        hashes = hashes * _ODD + values[at].astype(np.float32).view(np.uint32)
    hashes = mixed(hashes)
    width = 1
    while width < RUN:
        hashes, width = hashes[:-width] * np.uint64(pow(int(_ODD), width, 1 << 64)) + hashes[width:], 2 * width
    return Sketch.of(mixed(hashes), position=batch.position[at[: len(hashes)]])
