"""From a fit on a sample to the fit on the whole log, by one Newton step.

The log gives each cell's slope and curvature, as sums that merge. The sample gives what no such sums could hold: how
the cells overlap. The step is then found by backfitting on the sample, with shrinkage as before.
"""

from collections.abc import Sequence

import numpy as np

from replay.arrays import Floats
from replay.models.effects.fitting import Fit, TermFit, derivatives
from replay.models.effects.kernels import Basis, add_effects, sum_by_cell
from replay.models.examples import Examples

Crossed = tuple[Basis, Basis, Floats]  # A term's two bases on some rows, and its effects.


def summed(rows: Examples, start: Floats, terms: Sequence[Crossed]) -> Floats:
    """The slope, its square and the curvature over all the rows; then the slope and curvature of each term's cells."""
    scores, own_row = start.astype(np.float32)[:, None], np.arange(len(start), dtype=np.int32)[:, None]
    for context, action, effects in terms:
        if effects.any():
            add_effects(scores, effects, context, action, own_row)
    slope, curvature = derivatives(scores[:, 0], rows.share.astype(np.float32), rows.weight.astype(np.float32))
    totals = [np.sum(each, dtype=float) for each in (slope, slope**2, curvature)]
    cells = (sum_by_cell(slope, curvature, context, action, len(effects)).ravel() for context, action, effects in terms)
    return np.concatenate([totals, *cells])


class Refit(Fit):
    """It carries on from a fit, on the quadratic that the sums of `summed` give."""

    def __init__(self, fit: Fit, sums: Floats) -> None:
        vars(self).update(vars(fit))
        (slope, squares, curvature), ends = sums[:3], np.cumsum([2 * len(block.effects) for block in fit.blocks])
        dispersion = max(squares / curvature, 1e-3 * fit.dispersion)
        self.dispersion, self._start, self._total_slope = 1.0, fit.scores.copy(), slope / dispersion
        self.curvature = fit.curvature * np.float32(curvature / dispersion / fit.curvature.sum(dtype=float))
        self._linearise()
        one_row, self._whole = self.curvature.mean(dtype=float), {}
        for block, cells in zip(fit.blocks, np.split(sums[3:] / dispersion, ends), strict=False):
            slopes, curvatures = cells.reshape(2, -1)
            # The fewer of a cell's rows the sample has, the less it can tell of them, and the shorter the step.
            unknown = (curvatures - super()._sums_of(block)[1]).clip(0) + np.sqrt(curvatures * one_row)
            self._whole[block] = slopes + unknown * block.effects, unknown

    def _linearise(self) -> None:
        self.slope = self.curvature * (self._start - self.scores)

    def _rescale(self) -> None:
        """The whole log has settled the dispersion."""

    def _slope_of_intercept(self) -> float:
        return super()._slope_of_intercept() + self._total_slope

    def _sums_of(self, block: TermFit) -> Floats:
        pull, unknown = self._whole[block]
        return super()._sums_of(block) + np.stack([pull - unknown * block.effects, unknown])
