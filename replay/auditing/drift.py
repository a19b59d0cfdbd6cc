"""What changes along the log. Estimates stay right for the log as a whole, but may not hold for what comes next."""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.auditing.cells import common_levels, is_ordered, ranges
from replay.auditing.subject import Subject
from replay.checks.findings import Finding
from replay.errors import listed
from replay.estimators.balance import needed

CHECK = "drift"
OUTCOME_CHANGE = 0.1  # Of the mean's distance from the usual outcome.
MOVED = 0.1  # Of the traffic.
RECENT = "To judge today's traffic, keep the recent rows with --since or --where."


def check_drift(subject: Subject) -> Iterator[Finding]:
    yield from _outcome(subject)
    sample, stretches, context = subject.sample, subject.stretches, subject.context
    stretch, tests = stretches.of(sample.position), context.width + 1

    def shift(values: pl.Series, ordered: bool) -> tuple[float, range]:
        cells = ranges(values, 8) if ordered else common_levels(values, len(values) // 200)
        return _shift(cells, sample.events, stretch, stretches.spans, tests)

    moved, span = shift(sample.action, subject.log.roles.continuous)
    if moved:
        message = f"The logger changed: {moved:.0%} of the traffic goes to other actions in {stretches.name(span)}."
        advice = f'Estimates allow for it, but "production" is the average of its versions. {RECENT}'
        yield Finding(CHECK, "note", message, advice)
    clocks = [column.name for column in context if column.dtype.is_temporal()]
    columns = context.drop(*clocks, subject.log.roles.time or "", strict=False)
    shifts = {column.name: shift(column, is_ordered(column)) for column in columns}
    if names := sorted((name for name in shifts if shifts[name][0]), key=lambda name: -shifts[name][0]):
        moved, span = shifts[names[0]]
        message = (
            f"The traffic changed in {listed(names, 5)}: {moved:.0%} of it has other values of {names[0]}"
            f" in {stretches.name(span)}."
        )
        yield Finding(CHECK, "note", message, f"Check that the columns kept their meaning. {RECENT}")


def _outcome(subject: Subject) -> Iterator[Finding]:
    outcomes, stretches = subject.survey.logged_along, subject.stretches
    whole, usual = reduce(add, outcomes.values()), subject.log.census().usual_reward
    spread = whole.variance * whole.total  # For one event.
    found = []
    for span in stretches.spans:
        sides = [[each for index, each in outcomes.items() if (index in span) == side] for side in (True, False)]
        if not all(sides):
            continue
        inside, outside = (reduce(add, side) for side in sides)
        # A stretch that happens to lack the rare, large outcomes has too little variance of its own.
        variance = sum(max(side.variance, spread / side.total) for side in (inside, outside))
        gap = inside.above(outside)
        if variance and abs(gap) > OUTCOME_CHANGE * abs(whole.mean - usual):
            found.append((gap**2 / (2 * variance), span.start, span, inside.mean, outside.mean))
    if not found or (top := max(found, key=lambda each: each[:2]))[0] < needed(2 * len(stretches.spans)):
        return
    _, _, span, here, elsewhere = top
    message = (
        f"The mean {subject.log.roles.outcome} is {subject.outcome(here):.4g} in {stretches.name(span)},"
        f" and {subject.outcome(elsewhere):.4g} elsewhere."
    )
    late = span.stop == stretches.count and abs(here - usual) < abs(elsewhere - usual)
    advice = "If the last outcomes had not arrived yet, cut those rows off with --until or --where." if late else RECENT
    yield Finding(CHECK, "note", message, advice)


def _shift(cells: Ints, events: Floats, stretch: Ints, spans: list[range], tests: int) -> tuple[float, range]:
    """The largest share of traffic that is clearly in other cells in a span than in the rest, or 0."""
    count, size = spans[-1].stop, int(cells.max()) + 1
    table = np.bincount(stretch * size + cells, events, count * size).reshape(count, size)
    squares, usual = np.bincount(stretch, events**2, count), table.sum(axis=0) / events.sum()
    found = [(0.0, spans[0])]
    for span in spans:
        inside = np.isin(np.arange(count), span)
        sides = [side for side in (inside, ~inside) if table[side].any()]
        if len(sides) < 2:
            continue
        here, elsewhere = (table[side].sum(axis=0) / table[side].sum() for side in sides)
        noise = sum(squares[side].sum() / table[side].sum() ** 2 for side in sides)
        gap = np.abs(here - elsewhere)
        evidence = gap**2 / (2 * noise * (np.maximum(usual, here) + noise))
        by_chance = np.sqrt(2 / np.pi * noise * usual).sum()
        if evidence.max() > needed(2 * tests * len(spans) * size) and gap.sum() - by_chance > 2 * MOVED:
            found.append((float(gap.sum() / 2), span))
    return max(found, key=lambda each: each[0])
