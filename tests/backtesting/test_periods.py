"""Where periods begin, which are judged, and the logs and flags that are refused."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import replay
from benchmarks.backtests import Days

FRAME = Days(days=6, rows=240, rate=0.3).frame()
DAY = pl.col("at").dt.day()


def periods(frame, **options):
    return replay.backtest(replay.scan(frame), "exp3", **{"time": "at"} | options).periods


@pytest.mark.parametrize(
    ("every", "stretch", "names"),
    [
        ("1d", 0.5, ["2025-03-02", "2025-03-03", "2025-03-04"]),
        ("6h", 0.1, ["2025-03-01 12:00", "2025-03-01 18:00"]),
        (timedelta(days=2), 1, ["2025-03-03", "2025-03-05", "2025-03-07"]),
        ("1w", 2, ["2025-03-03", "2025-03-10"]),  # Mondays.
        ("1mo", 12, ["2025-04-01", "2025-05-01"]),
    ],
    ids=str,
)
def test_periods_begin_where_the_calendars_do(every, stretch, names):
    frame = FRAME.with_columns(at=datetime(2025, 3, 1, 7, 20) + (pl.col("at") - pl.col("at").min()) * stretch)
    found = periods(frame, every=every)
    assert [each.name for each in found] == names
    assert found[0].training_rows + sum(each.rows for each in found) == len(frame)  # The last is only a part of one.


def test_judging_waits_for_some_clicks_and_passes_over_empty_periods():
    frame = FRAME.with_columns(pl.col("reward") * (DAY > 1)).filter(DAY.is_in([3, 5]).not_())
    assert [(each.start.day, each.rows, each.training_rows) for each in periods(frame)] == [
        (4, 240, 480),
        (6, 240, 720),
    ]


def test_a_policy_stays_where_nothing_new_is_known():
    found = periods(FRAME.filter(DAY != 2), delay="1d")
    assert [each.retraining for each in found] == ["from scratch", "unchanged", "replayed", "replayed"]


def test_a_period_without_clicks_corrects_nothing():
    frame = Days(days=6, rows=100, rate=0.15).frame().with_columns(pl.col("reward") * (DAY != 4))
    result = replay.backtest(replay.scan(frame, context="kind", time="at"))
    assert result.periods[3].retraining == "corrected"
    assert result.periods[3].policy.scorer.members == result.periods[2].policy.scorer.members


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"time": None}, "--time COLUMN"),
        (FRAME, {"time": "reward"}, "--time"),
        (FRAME.reverse(), {}, "out of time order.* Sort the log by at"),
        (FRAME, {"every": "1"}, "--every is '1', but must be a length of time"),
        (FRAME, {"every": "0d"}, "--every is '0d'"),
        (FRAME, {"delay": "soon"}, "--delay is 'soon'"),
        (FRAME, {"every": "12m"}, "720 periods of 12m, and the limit is 500"),
        (FRAME, {"every": "1mo"}, "one period of 1mo.* shorter --every"),
        (FRAME, {"delay": "5d"}, "shorter --every or --delay"),
        (FRAME.with_columns(pl.col("reward") * (DAY == 6)), {}, "10 rows with an unusual reward"),
        (FRAME.with_columns(pl.col("at").dt.date()), {"every": "6h"}, "dates without times"),
        (FRAME.with_columns(user_id="ad"), {}, "too few values of user_id"),
        (FRAME, {"explore": 2}, "--explore is 2"),
        (FRAME, {"experts": "tree"}, "exp3 takes no experts"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_refusal_names_the_cause(frame, options, message):
    with pytest.raises(replay.ReplayError, match=message):
        periods(frame, **options)
