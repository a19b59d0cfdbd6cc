"""A context that gives away the action is reported as that, and as nothing else."""

import numpy as np
import polars as pl

import replay
from replay.training.trained import OWN_ROWS


def test_held_out_rows_are_not_taken_for_the_training_rows():
    rng, rows, chances = np.random.default_rng(1), 40_000, np.array([0.4, 0.15, 0.15, 0.15, 0.15])
    ad = rng.choice(5, rows, p=chances)
    columns = {"age": rng.integers(18, 70, rows), "bid": np.array([1.0, 1.4, 0.6, 2.0, 0.8])[ad]}
    frame = pl.DataFrame(columns | {"ad": ad, "propensity": chances[ad], "click": rng.random(rows) < 0.05})
    reasons = replay.train(replay.scan(frame, context="age,bid"), experts="effects").holdout.policies[0].reasons
    assert any("gives away the logged action" in each for each in reasons)
    assert not any(each.startswith(OWN_ROWS) for each in reasons)
