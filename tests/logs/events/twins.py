"""A clean log, from which each test makes the raw tables that an ad server would have written."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import replay

ADS = np.array(["a", "b", "c"])
START = datetime(2025, 3, 1)


def click_rates(x):
    return 0.05 + 0.25 * (np.digitize(x, [-0.4, 0.4])[:, None] == np.arange(3))


def clean(rows=3000, seed=0, logger=None):
    """A request every five minutes. `logger` gives the chances from the scores, and by default is their softmax."""
    rng = np.random.default_rng(seed)
    x, scores = rng.normal(size=rows).round(2), rng.random((rows, 3)).round(3)
    chances = softmax(scores / 0.5, axis=1) if logger is None else logger(scores)
    shown = np.arange(rows), (chances.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    return pl.DataFrame(
        {
            "request_id": rng.permutation(rows) + 1000,
            "at": [START + timedelta(minutes=5 * row) for row in range(rows)],
            "x": x,
            "pctr": scores.tolist(),
            "old": ADS[scores.argmax(axis=1)],
            "ad": ADS[shown[1]],
            "propensity": chances[shown],
            "click": (rng.random(rows) < click_rates(x)[shown]).astype(int),
        }
    )


def figures(log, policies=("uniform", "always:a")):
    found = replay.evaluate(log, policies)
    return [found.rows, *(each for own in found.policies for each in (own.value, own.low, own.high, own.lift.low))]


def assert_same(raw, twin, policies=("uniform", "always:a")):
    """In evaluating, and in training."""
    assert figures(raw, policies) == pytest.approx(figures(twin, policies))
    ours, theirs = (replay.train(log, experts="effects") for log in (raw, twin))
    assert ours.holdout.policies[0].value == pytest.approx(theirs.holdout.policies[0].value)
    assert ours.holdout.policies[0].verdict == theirs.holdout.policies[0].verdict == "better"
