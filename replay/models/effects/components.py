"""What correlated numbers have in common. Terms are fitted one at a time, which is slow to find that by itself."""

from dataclasses import dataclass

import numpy as np

from replay.arrays import Floats, Ints
from replay.models.columns import Features, moments

MAX_COLUMNS = 512
MAX_COMPONENTS = 24
LEAST_VARIANCE = 1.25  # Independent columns give components with a variance of 1.


@dataclass(frozen=True)
class Components:
    """The leading principal components of the numeric columns."""

    columns: Ints
    centre: Floats
    loadings: Floats  # Columns × components.

    @classmethod
    def fit(cls, features: Features) -> Components:
        rows = features.table[:: 1 + len(features) // 20_000]
        varies = np.fmax.reduce(rows) > np.fmin.reduce(rows)
        columns = np.flatnonzero(varies & (np.array(features.levels) == 0))[:MAX_COLUMNS]
        standard = rows[:, columns]
        centre, spread = moments(np.ascontiguousarray(standard.T)).astype(np.float32)
        standard = np.nan_to_num((standard - centre) / spread, copy=False)
        variances, directions = np.linalg.eigh((standard.T @ standard).astype(float) / len(rows))
        leading = directions[:, variances > LEAST_VARIANCE][:, -MAX_COMPONENTS:]
        return cls(columns, centre, (leading / spread[:, None]).astype(np.float32))

    def of(self, features: Features) -> Floats:
        """Rows × components."""
        if not self.loadings.size:
            return np.zeros((len(features), 0), np.float32)
        centred = features.table[:, self.columns] - self.centre
        return np.where(np.isnan(centred), 0, centred) @ self.loadings
