"""`find_leaks` on a weighted sample, as training calls it."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import alarms
from replay.auditing.leaks import find_leaks
from replay.logs.needs import Needs
from replay.logs.sample import draw_sample

ACTION, CLICK, ROW = pl.col("action"), pl.col("click"), pl.int_range(pl.len())
HONEST = {
    "segment": pl.col("segment"),
    "x": pl.col("x"),
    "request": pl.format("r{}", ROW),
    "clock": datetime(2024, 1, 1) + pl.duration(seconds=ROW),
    "empty": pl.lit(None, pl.Float64),
    "tags": pl.concat_list("segment", ROW % 3),
}
LEAKS = {
    "name": (pl.format("ad {}", ACTION), "action"),
    "price": (ACTION + 0.2 * (ROW * 1.0).sin(), "action"),
    "noisy_copy": (pl.when(ROW % 2 == 0).then(ACTION).otherwise(ROW // 2 % 8), "action"),
    "order": (pl.when(CLICK == 1).then(pl.format("o{}", ROW)), "outcome"),
    "seconds": (CLICK * 30 + (ROW * 1.0).sin(), "outcome"),
}


@pytest.mark.parametrize("size", [10_000, 60_000])
@pytest.mark.parametrize("logger", [{"sharpness": 0.5}, {"epsilon": 0.2}])
def test_leaks_of_any_type_are_told_from_honest_columns(size, logger):
    case = alarms.ads(np.random.default_rng(0), 60_000, rate=0.02, signal=1.5, **logger)
    frame = case.changed(**HONEST, **{name: values for name, (values, _) in LEAKS.items()}).frame
    names = [*HONEST, *LEAKS]
    sample = draw_sample(log := replay.scan(frame), Needs.of(names), size)
    found = {leak.column: leak.gives_away for leak in find_leaks(sample, sample.table(names), log)}
    assert found == {name: kind for name, (_, kind) in LEAKS.items()}


@pytest.mark.usefixtures("few_trees")
def test_training_on_a_leak_is_never_better():
    case = alarms.ads(np.random.default_rng(0), 20_000, actions=4, sharpness=0).leaking(ACTION + 100 * CLICK)
    (judged,) = replay.train(case.scan()).to_dict()["holdout"]["policies"]
    assert judged["verdict"] != "better"
    assert any("'late' gives away" in reason for reason in judged["reasons"])
