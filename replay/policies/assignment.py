"""Whether rows were given to their loggers at random, as the mixture's propensity requires.

A sample has one row for each user at most. Its columns are `arm`, `position`, `reward`, `common` (the weight under
what all the loggers have in common) and, under their keys in a batch, what was known beforehand.
"""

from itertools import combinations

import numpy as np
import polars as pl
from scipy.special import chdtrc

from replay.estimators.moments import Moments, Rewards

SAMPLE_ROWS = 200_000
FALSE_ALARMS = 1e-4
PARTS = 12  # Of a column.
CLEAR, ENOUGH_ROWS = 4.0, 30  # The first is in standard errors.


def why_not_random(sample: pl.DataFrame) -> str | None:
    columns = [name for name in sample.columns if ":" in name]
    for name in columns:
        if _chance_of(sample["arm"], sample[name]) < FALSE_ALARMS / len(columns):
            return f"it goes with {name.partition(':')[2]}"
    arms = [
        Moments.of(part["common"].to_numpy(), Rewards.of(part["reward"].to_numpy()))
        for part in sample.partition_by("arm")
    ]
    for one, other in combinations([each for each in arms if each.effective_rows >= ENOUGH_ROWS], 2):
        spread = max(each.variance * each.effective_rows for each in (one, other))
        if abs(one.above(other)) > CLEAR * np.sqrt(spread / one.effective_rows + spread / other.effective_rows):
            return "the loggers' outcomes differ where they act alike"
    return None


def is_interleaved(sample: pl.DataFrame) -> bool:
    """An export may as well have one logger's rows after the other's."""
    return _chance_of(sample["arm"], sample["position"]) > 10 * FALSE_ALARMS


def _chance_of(arms: pl.Series, values: pl.Series) -> float:
    """Of their going together so closely, if they are independent (Pearson's test)."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        parts = (values.rank("min").cast(pl.Int64) * PARTS // (len(values) + 1)).fill_null(PARTS)
    else:
        labels = values.cast(pl.String).fill_null("").alias("label")
        common = labels.value_counts().sort("count", "label", descending=True)["label"].head(PARTS)
        parts = labels.replace_strict(common, pl.int_range(len(common), eager=True), default=PARTS)
    counts = np.zeros((arms.to_numpy().max(initial=0) + 1, PARTS + 1))
    np.add.at(counts, (arms.to_numpy(), parts.to_numpy()), 1)
    counts = counts[counts.sum(axis=1) >= ENOUGH_ROWS][:, counts.sum(axis=0) >= ENOUGH_ROWS]
    if min(counts.shape) < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = (np.square(counts - expected) / expected.clip(1.0)).sum()
    return float(chdtrc((counts.shape[0] - 1) * (counts.shape[1] - 1), statistic))
