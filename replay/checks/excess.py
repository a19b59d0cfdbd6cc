"""The search for actions that were shown too often, over every way to group a table's parts."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, Ints
from replay.checks.impressions import Impressions
from replay.estimators.balance import credit, needed


@dataclass(frozen=True)
class Cell:
    """Where a test found most: an action, or all of them, in a group of parts."""

    evidence: float
    level: int
    group: int
    action: int | None
    ratio: float


def excesses(impressions: Impressions, levels: list[Ints], limit: float, tests: int) -> tuple[Floats, Floats, float]:
    """The share of each cell's weight in excess, the share missing, and the most credit that any test got."""
    excess, missing, most = np.zeros_like(impressions.due), np.zeros_like(impressions.due), 0.0
    for groups in levels:
        grouped = impressions.grouped(groups)
        for cells in grouped, grouped.pooled():
            real = credit(cells.excess(limit), needed(tests))
            if not real.any():
                continue
            share = real * (1 - cells.allowed(limit) / cells.weight.clip(1e-300))
            # Rows that were given one action too often were taken from the others, if those are short by as much.
            displaced = (share * cells.shown).sum(axis=1) / cells.events[:, 0].clip(1e-300)
            rest = (cells.weight * (real == 0)).sum(axis=1) / (cells.due * (real == 0)).sum(axis=1).clip(1e-300)
            lacking = np.minimum(displaced, 1 - rest).clip(0) / rest.clip(0.01)
            excess, missing = (
                np.maximum(excess, share[groups]),
                np.maximum(missing, (lacking[:, None] * (real == 0))[groups]),
            )
            most = max(most, float(real.max()))
    return excess, missing, most


def clearest(impressions: Impressions, levels: list[Ints], limits: Floats | float, limit: float, enough: float) -> Cell:
    """All actions together, if that is enough for an alarm; otherwise wherever the evidence is strongest."""
    found = []
    for level, groups in enumerate(levels):
        grouped = impressions.grouped(groups)
        for cells, bound, is_pooled in (grouped.pooled(), limit, True), (grouped, limits, False):
            evidence = cells.excess(bound)
            group, action = map(int, np.unravel_index(evidence.argmax(), evidence.shape))
            ratio = float(cells.ratio[group, action])
            found.append(Cell(float(evidence.max()), level, group, None if is_pooled else action, ratio))
    return max(found, key=lambda cell: (cell.action is None and cell.evidence > enough, cell.evidence))
