"""No period's policy owes anything to its future, or to the users and copies that judge it."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import replay
from benchmarks import flaws
from benchmarks.backtests import Days, played, timed

pytestmark = pytest.mark.usefixtures("few_trees")
WORLD = Days(days=7, rows=300, gain=1.5)


def scanned(frame, **options):
    return replay.scan(frame, context="kind,x", categorical="kind", time="at", **options)


def straggling(rng):
    frame = WORLD.frame()
    minutes = pl.duration(minutes=pl.Series(rng.integers(0, 120, len(frame))))
    return frame.with_columns(at=pl.col("at") + minutes, x=rng.normal(size=len(frame)))


def fingerprints(result, visitors):
    """Scores too, where there are any: a leak need not change the best action."""
    for policy in (each.policy for each in result.periods):
        scores = visitors.map(policy.scorer.scores, policy.needs) if policy.scorer else []
        yield np.hstack([played(policy, visitors), *scores])


@pytest.mark.parametrize(
    ("options", "delay"),
    [
        ({}, 0),
        ({"experts": ["logistic", "uniform"], "rate": "theory"}, 30),
        ({"learner": "s-exp3"}, 5),
        ({"learner": "exp3", "mode": "rejection", "rate": 0.01}, 0),
    ],
    ids=["default", "estimator", "s-exp3", "rejection"],
)
def test_another_future_leaves_the_policy_as_it_was(options, delay, monkeypatch):
    monkeypatch.setattr("replay.backtesting.walk.RECENT_ROWS", 200)  # Sampling rates must not leak either.
    monkeypatch.setattr("replay.backtesting.walk.EARLY_SAMPLE_ROWS", 500)
    frame, start = straggling(np.random.default_rng(0)), datetime(2025, 3, 7)
    is_unknown = pl.col("at") >= start - timedelta(hours=delay)
    changes = {"reward": 7 - 7 * pl.col("reward") * (pl.col("ad") == 0), "x": 100 + pl.col("x"), "kind": pl.lit("0")}
    changes |= {"propensity": pl.col("propensity") / 10}
    other = frame.with_columns(
        pl.when(is_unknown).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )
    # So many more rows that their outcome becomes the usual one.
    tail = other.tail(200).with_columns(at=frame["at"].max())
    other = pl.concat([other, *[tail] * 20, tail.with_columns(at=pl.col("at") + timedelta(1))])
    one, two = (replay.backtest(scanned(each), delay=f"{delay}h", **options) for each in (frame, other))
    visitors = scanned(frame.head(200))
    pairs = zip(one.periods, fingerprints(one, visitors), fingerprints(two, visitors), strict=False)
    same = {period.start.day: np.array_equal(ours, theirs) for period, ours, theirs in pairs}
    assert same == {day: day <= 7 for day in range(2 + delay // 24, 9)} | ({3: True} if delay > 24 else {})


def test_rows_that_straggle_are_judged_in_the_period_of_their_time():
    frame = straggling(np.random.default_rng(1))
    for period in replay.backtest(scanned(frame), "exp3").periods[1:]:
        start = period.start.replace(tzinfo=None)
        assert period.rows == frame["at"].is_between(start, start + timedelta(1), closed="left").sum()
        assert period.training_rows == (frame["at"] >= start).arg_max()


def test_an_action_is_not_played_before_it_was_first_shown():
    early, late = Days(days=3, ads=2).frame(), Days(days=3).frame()
    frame = timed(pl.concat([early, late]), 6)
    log = replay.scan(frame, time="at")
    shares = [played(each.policy, log)[0, 2] for each in replay.backtest(log, "exp3", explore=0.3).periods]
    assert shares[:3] == [0, 0, 0]
    assert min(shares[3:]) >= 0.1


@pytest.mark.parametrize("window", ["30h", timedelta(hours=30)], ids=str)
def test_outcomes_that_are_on_their_way_are_not_learned_from(window):
    frame = Days(days=6, rows=240, rate=0.3).frame().with_row_index("request_id")
    clicks = frame.filter(pl.col("reward") > 0).select("request_id", pl.col("at") + timedelta(hours=1))
    log = replay.scan(frame.drop("reward"), outcomes=clicks, window=window, time="at")
    assert [each.training_rows for each in replay.backtest(log, "exp3").periods] == [180, 420, 660]
    assert replay.backtest(log, "exp3", delay="2d").periods[0].training_rows == 240
    with pytest.raises(replay.ReplayError, match=r"--delay 1h is shorter than --window"):
        replay.backtest(log, "exp3", delay="1h")
    with pytest.raises(replay.ReplayError, match="as in --window 24h"):
        replay.backtest(replay.scan(frame.drop("reward"), outcomes=clicks, time="at"), "exp3")


@pytest.mark.parametrize("window", ["30h", timedelta(hours=30)], ids=str)
def test_a_converted_log_remembers_its_window(window, tmp_path):
    frame = Days(days=6, rows=240, rate=0.3).frame().with_row_index("request_id")
    clicks = frame.filter(pl.col("reward") > 0).select("request_id", pl.col("at") + timedelta(hours=1))
    replay.convert(frame.drop("reward"), tmp_path / "once.parquet", outcomes=clicks, window=window, time="at")
    replay.convert(tmp_path / "once.parquet", tmp_path / "twice.parquet")
    log = replay.scan(tmp_path / "twice.parquet")
    assert [each.training_rows for each in replay.backtest(log, "exp3").periods] == [180, 420, 660]
    with pytest.raises(replay.ReplayError, match=r"--delay 1h is shorter than --window"):
        replay.backtest(log, "exp3", delay="1h")


def test_a_date_may_stand_for_its_last_second():
    log = replay.scan(Days(days=4).frame().with_columns(pl.col("at").dt.date()), time="at")
    for delay, rows in (None, [1000, 2000, 3000]), ("1h", [1000, 2000]), ("24h", [1000, 2000]), ("25h", [1000]):
        assert [each.training_rows for each in replay.backtest(log, "exp3", delay=delay).periods] == rows


def test_knowing_the_users_earns_no_verdict():
    case = flaws.trained_on_buckets(np.random.default_rng(0), timed=True)
    log = replay.scan(case.frame, **case.scan)
    flattered, result = (replay.backtest(log, every="2h", cluster=each, **case.options) for each in ("none", None))
    assert flattered.policies[0].lift.value > 4 * (result.policies[0].lift.high - result.policies[0].lift.low) / 3.92
    assert result.policies[0].lift.low < 0 < result.policies[0].lift.high
    assert any("one user_id in three" in note for note in result.notes)


@pytest.mark.parametrize("hours", [0, 24])
def test_copies_that_come_in_a_later_period_are_kept_apart(hours):
    frame = Days(days=4, gain=1, rate=0.3).frame().with_row_index("request_id")
    frame = frame.with_columns(x=np.random.default_rng(0).normal(size=len(frame)))
    copies = frame.gather_every(4).with_columns(pl.col("at") + timedelta(hours=hours)).filter(pl.col("at").dt.day() < 5)
    result = replay.backtest(scanned(pl.concat([frame, copies]).sort("at")), experts=DecisionTreeRegressor())
    assert any("one request_id in three" in note for note in result.notes) == bool(hours)
    assert abs(result.policies[0].lift.value) < 4 * (2 * 2 * 0.21 / result.rows) ** 0.5
