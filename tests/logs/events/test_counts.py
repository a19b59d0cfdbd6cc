import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError
from replay.logs.events import counts
from tests.logs.events.twins import clean, figures

SINGLE = clean(6000, logger=lambda scores: np.tile([0.5, 0.3, 0.2], (len(scores), 1))).select(
    "ad", "propensity", "click", day=pl.col("at").dt.date(), x=(pl.col("x") / 0.8).round().clip(-1, 1)
)


def counted(*more):
    columns = ["ad", "propensity", "click", "x", *more]
    return SINGLE.group_by(columns).len("n").sort(columns)


@pytest.mark.parametrize("frame_rows", [500, 100_000])
@pytest.mark.parametrize("time", [None, "day"])
def test_counts_give_what_the_single_events_do(time, frame_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(counts, "FRAME_ROWS", frame_rows)
    counted(*filter(None, [time])).write_csv(tmp_path / "counts.csv")
    raw, twin = (
        replay.scan(tmp_path / "counts.csv", count="n", context="x", time=time),
        replay.scan(SINGLE, context="x"),
    )
    assert figures(raw) == pytest.approx(figures(twin))
    assert replay.audit(raw).sound
    ours, theirs = (replay.train(log, experts="effects") for log in (raw, twin))
    assert ours.holdout.policies[0].verdict == "better"
    np.testing.assert_array_equal(ours.policy.predict_proba(SINGLE), theirs.policy.predict_proba(SINGLE))
    replay.convert(raw, tmp_path / "log.parquet")
    assert figures(replay.scan(tmp_path / "log.parquet")) == pytest.approx(figures(twin))


@pytest.mark.parametrize("cells", [["9,500", "12"], ["9.500", "12"], ["9500.000", "12.000"], ["9 500", "12"]])
def test_a_count_is_read_however_it_is_written(cells, tmp_path):
    pl.DataFrame({"ad": "a", "prob": 1, "click": [0, 1], "n": cells}).write_csv(tmp_path / "counts.csv")
    assert replay.scan(tmp_path / "counts.csv", count="n").census().rows == 9512


TOTALS = SINGLE.group_by("ad", "propensity").agg(n=pl.len(), clicks=pl.sum("click"), ctr=pl.mean("click"))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (counted().rename({"n": "count"}), {"count": None}, "say --count count"),
        (counted().with_columns(n=pl.int_range(pl.len()) / 2), {}, "row 2, column 'n'.*--weight"),
        (counted().with_columns(n=10**10), {}, "the limit is"),
        (counted(), {"context": "x,n"}, "no other role"),
        (counted(), {"dedupe": True}, "Leave out --dedupe"),
        (TOTALS, {"reward": "clicks"}, "looks like a total or a mean"),
        (TOTALS.with_columns(revenue=pl.col("clicks") * 1.5), {"reward": "revenue"}, "looks like a total or a mean"),
        (TOTALS, {"reward": "ctr"}, "looks like a total or a mean"),
    ],
)
def test_what_is_no_count_of_identical_events_is_refused(table, options, message):
    with pytest.raises(ReplayError, match=message):
        figures(replay.scan(table, **{"count": "n"} | options))


def test_a_bad_count_is_found_after_many_empty_rows(tmp_path):
    (tmp_path / "a.csv").write_text("ad,prob,click,n\n" + "a,1,0,5\n" + "\n" * 40 + "a,1,1,-2\n")
    (tmp_path / "b.csv").write_text("ad,prob,click,n\na,1,0,7\n")
    with pytest.raises(ReplayError, match=r"a\.csv.*line 43"):
        replay.evaluate(replay.scan(tmp_path, count="n"), "uniform")
