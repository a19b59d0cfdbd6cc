"""A slice of benchmarks/plans.py."""

import numpy as np
import pytest

from benchmarks.plans import KEPT_ASIDE, TUNING, Regime

QUICK = [Regime("clicks", 3, 0.2, 0.5, 0.3, 0.5), Regime("context", 3, 10.0, 0.5, 0.3, 0.015, "dense", context=2.0)]
COUNTED = [regime for regime in TUNING + KEPT_ASIDE if regime.counted][::4]


@pytest.mark.parametrize("regime", QUICK + COUNTED, ids=lambda regime: regime.name)
def test_the_planned_sizes_detect_the_lift_four_times_in_five(regime):
    rng, logs = np.random.default_rng(0), 60
    plan = regime.plan(rng)
    (rows,), split = (option.rows for option in plan.options), plan.ab_test.rows
    found = [(regime.detects(rows, rng, both=False)[0], regime.confirms(split, rng)) for _ in range(logs)]
    assert np.mean(found, axis=0) == pytest.approx([0.8, 0.8], abs=3 * (0.8 * 0.2 / logs) ** 0.5)
