"""Filling a page from the top down, on arrays. Each slot is drawn from the actions that no slot above has taken."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from replay.arrays import Flags, Floats, Ints, mixed
from replay.compiling import compiled, kernel

ALL_PAGES = 512  # Marginal chances are exact where a policy has up to so many ways to fill the slots above.
SAMPLED_PAGES = 64  # Beyond that, they are the mean over so many of its pages.
SHORTFALL = 1e-3  # Probabilities that add up to within this of 1 were only rounded.

kernel(mixed)


class Drawing(NamedTuple):
    """A policy as parts, of which each slot follows one at random. All are parts × rows, or that × choices.

    A part draws in proportion to its `chances` of what is left. If it has none, it takes the best by its `liking`.
    """

    shares: Floats
    chances: Floats
    outside: Floats  # Its chance of actions that are not on offer.
    liking: Floats  # Minus infinity is for an action that is banned.

    @classmethod
    def of(cls, liking: Floats, chances: Floats | None = None) -> Drawing:
        rows = len(liking)
        outside = np.zeros(rows) if chances is None else 1 - chances.sum(axis=1)
        chances = np.zeros(liking.shape) if chances is None else chances
        parts = np.ones(rows), chances, outside * (outside > SHORTFALL), liking
        return cls(*(np.array(each, float, copy=None, order="C")[None] for each in parts))

    @classmethod
    def mixing(cls, several: Sequence[tuple[float, Drawing]]) -> Drawing:
        scaled = (each._replace(shares=share * each.shares) for share, each in several if share)
        return cls(*map(np.concatenate, zip(*scaled, strict=True)))

    def take(self, rows: Ints) -> Drawing:
        return Drawing(*(each.take(rows, axis=1) for each in self))


@compiled(forceinline=True, error_model="numpy")
def _chances(out: Floats, at: int, drawing: Drawing, codes: Ints, row: int, taken: Flags) -> None:
    """One slot's, into row `at` of `out`. `taken` is by code, and its last entry stands for padding."""
    shares, chances, outside, liking = drawing
    width = codes.shape[1]
    for column in range(width):
        out[at, column] = 0.0
    for part in range(len(shares)):
        total, top, ties = outside[part, row], -np.inf, 0
        for column in range(width):
            total += chances[part, row, column] * (not taken[codes[row, column]])
        if total > 0:
            scale = shares[part, row] / total
            for column in range(width):
                out[at, column] += scale * chances[part, row, column] * (not taken[codes[row, column]])
            continue
        for column in range(width):
            if not taken[codes[row, column]]:
                value = liking[part, row, column]
                top, ties = max(top, value), 1 if value > top else ties + (value == top)
        for column in range(width if top > -np.inf else 0):
            if liking[part, row, column] == top and not taken[codes[row, column]]:
                out[at, column] += shares[part, row] / ties


@compiled(forceinline=True, error_model="numpy")
def landing(table: Floats, row: int, draw: float) -> tuple[int, float]:
    """The column that a uniform draw lands on, and its share of the row. NaN takes the likeliest; -1 is for none."""
    total, below, likeliest = 0.0, 0.0, 0
    for column in range(table.shape[1]):
        total += table[row, column]
    for column in range(table.shape[1]):
        below += table[row, column]
        if below > draw * total:
            return column, table[row, column] / total
        likeliest = column if table[row, column] > table[row, likeliest] else likeliest
    return (likeliest, table[row, likeliest] / total) if total > 0 else (-1, 0.0)


@compiled(nogil=True)
def landings(table: Floats, draws: Floats) -> tuple[Ints, Floats]:
    columns, chances = np.empty(len(draws), np.intp), np.empty(len(draws))
    for row in range(len(draws)):
        columns[row], chances[row] = landing(table, row, draws[row])
    return columns, chances


@compiled(forceinline=True)
def _nothing_taken(codes: Ints) -> Flags:
    taken = np.zeros(codes.max() + 2, np.bool_)
    taken[-1] = True
    return taken


@compiled(nogil=True)
def arrange(liking: Floats, codes: Ints, bounds: Ints) -> None:
    """Makes each slot's favourite the action that it gets if the page's best pair of slot and action is settled first.

    It stops where a slot's best actions tie, so that their order cannot matter.
    """
    taken = _nothing_taken(codes)
    for page in range(len(bounds) - 1):
        settled = np.full(bounds[page + 1] - bounds[page], -1)
        for _ in settled:
            top, slot, best, is_tied = -np.inf, -1, -1, False
            for place in range(len(settled)):
                for column in range(codes.shape[1] if settled[place] < 0 else 0):
                    if not taken[codes[bounds[page] + place, column]]:
                        value = liking[bounds[page] + place, column]
                        is_tied = is_tied or (value == top and place == slot)
                        if value > top:
                            top, slot, best, is_tied = value, place, column, False
            if slot < 0 or is_tied:
                break
            settled[slot], liking[bounds[page] + slot, best] = codes[bounds[page] + slot, best], np.inf
            taken[settled[slot]] = True
        taken[settled] = settled < 0


@compiled(nogil=True, error_model="numpy")
def follow(drawing: Drawing, codes: Ints, bounds: Ints, columns: Ints, draws: Floats) -> Floats:
    """Rows × choices: each slot's chances given the `columns` above it. With `draws`, those are drawn on the way."""
    table, taken = np.zeros(codes.shape), _nothing_taken(codes)
    for page in range(len(bounds) - 1):
        for row in range(bounds[page], bounds[page + 1]):
            _chances(table, row, drawing, codes, row, taken)
            if len(draws):
                columns[row] = landing(table, row, draws[row])[0]
            taken[codes[row, columns[row]] if columns[row] >= 0 else -1] = True
        for row in range(bounds[page], bounds[page + 1]):
            if columns[row] >= 0:
                taken[codes[row, columns[row]]] = False
    return table


@compiled(nogil=True, error_model="numpy")
def marginals(drawing: Drawing, codes: Ints, bounds: Ints, shown: Ints, seeds: Ints, most: int) -> Floats:
    """Rows × choices: each slot's chances whatever the others show, by a walk over the ways to fill those above.

    Where there are more than `most` ways, the walk follows a sample of them, which leaves the chances unbiased. To
    leave their inverses unbiased, the page that was `shown` by these very chances must be one of the sample.
    """
    width, depth = codes.shape[1], np.diff(bounds).max()
    table, taken = np.zeros(codes.shape), _nothing_taken(codes)
    # For each level, the chance and the sampled pages of each step down. The last column takes nothing on offer.
    steps, samples = np.zeros((depth, width + 1)), np.zeros((depth, width + 1))
    rooms, path = np.zeros(depth + 1), np.zeros(depth, np.int64)
    for page in range(len(bounds) - 1):
        top, last, seed = bounds[page], bounds[page + 1] - bounds[page] - 1, np.uint64(seeds[page])
        level, chance, count, rooms[0], shown_to = 0, 1.0, float(SAMPLED_PAGES), most, 0 if len(shown) else -1
        while level >= 0:
            row = top + level
            _chances(steps, level, drawing, codes, row, taken)
            for column in range(width):
                table[row, column] += chance * steps[level, column]
            path[level] = width if level == last else -1
            if level < last:
                here = steps[level]
                here[width] = 1 - here[:width].sum() if here[:width].sum() < 1 - 1e-9 else 0.0
                ways, branches = 1.0, int(np.count_nonzero(here))
                for below in range(last - level):
                    ways *= max(branches - below, 1)
                rooms[level + 1] = max(rooms[level] / branches, 1.0) if ways <= rooms[level] else 1.0
                if ways > rooms[level]:
                    seed = _sample(steps, samples, level, int(count), shown[row] if shown_to == level else -1, seed)
                for column in range(width + 1):
                    samples[level, column] = max(round(count * here[column]), 1)
                    here[column] *= chance
            level = _step(steps, path, level, codes, top, taken)
            if level >= 0:
                chance, count = steps[level, path[level]], samples[level, path[level]]
                shown_to = min(shown_to, level)
                shown_to += shown_to == level and path[level] == shown[top + level]
                level += 1
    return table


@compiled(forceinline=True, error_model="numpy")
def _sample(steps: Floats, counts: Floats, level: int, size: int, first: int, seed: np.uint64) -> np.uint64:
    """Puts the shares in a sample in place of a level's chances, and returns the next seed. It includes any `first`."""
    counts[level] = 0.0
    for number in range(size):
        seed += np.uint64(0x9E3779B97F4A7C15)
        column = landing(steps, level, (mixed(seed) >> np.uint64(11)) * 2.0**-53)[0]  # type: ignore[arg-type]
        counts[level, first if number == 0 and first >= 0 and steps[level, first] > 0 else column] += 1
    for column in range(steps.shape[1]):
        steps[level, column] = counts[level, column] / size
    return seed


@compiled(forceinline=True)
def _step(steps: Floats, path: Ints, level: int, codes: Ints, top: int, taken: Flags) -> int:
    """Moves the path on to its next step, at the lowest level that has one left. It returns that level, or -1."""
    width = codes.shape[1]
    while level >= 0:
        if 0 <= path[level] < width:
            taken[codes[top + level, path[level]]] = False
        for column in range(path[level] + 1, width + 1):
            if steps[level, column] > 0:
                path[level] = column
                taken[codes[top + level, column] if column < width else -1] = True
                return level
        level -= 1
    return level
