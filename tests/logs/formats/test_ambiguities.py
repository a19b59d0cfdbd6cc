"""Input that could be read in two ways gets the right one, or a refusal."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import replay
from replay import ReplayError

ROWS = pl.DataFrame({"ad": ["a", "b"] * 2, "prob": 0.5, "click": [1, 0, 0, 0], "x": [1, 2, 3, 4]})


def production(data, **options):
    return replay.evaluate(replay.scan(data, **options), "uniform").logged.value


def test_files_that_disagree_on_their_roles_are_refused(tmp_path):
    plain, weighted, lost = paths = [tmp_path / f"{name}.parquet" for name in "abc"]
    for path, options in zip(paths, [{}, {"weight": "x"}, {"loss": "click"}], strict=True):
        replay.convert(ROWS, path, **options)
    for other, role in (weighted, "weight"), (lost, "loss"):
        with pytest.raises(ReplayError, match=f"the {role} is"):
            replay.scan([plain, other])
    assert production([plain, weighted], weight="x") == pytest.approx(0.1)
    with pytest.raises(ReplayError, match="more than once"):
        replay.scan([tmp_path, plain])


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ('ad,prob,reward,offers\n1,1,1.250,"1,2"\n2,1,0,"1,2"\n', 0.625),
        ("ad;prob;reward;os\n1;0,5;1.250;17.2\n2;0,5;12,50;17.2\n", 631.25),
    ],
)
def test_another_column_does_not_decide_the_decimal_mark(tmp_path, text, mean):
    (tmp_path / "log.csv").write_text(text)
    assert production(tmp_path / "log.csv") == pytest.approx(mean)


def test_a_decimal_comma_settles_the_points_before_it_or_comes_too_late(tmp_path):
    (tmp_path / "log.csv").write_text("ad;prob;reward\n" + "1;1;1.250\n" * 99 + "2;1;12,50\n")
    assert production(tmp_path / "log.csv") == pytest.approx((99 * 1250 + 12.5) / 100)
    (tmp_path / "log.csv").write_text("ad;prob;reward\n" + "1;1;1.250\n" * 50_000 + "2;1;12,50\n")
    with pytest.raises(ReplayError, match=r"row 50001.*12,50"):
        production(tmp_path / "log.csv")


def test_convert_keeps_what_columns_without_a_role_mean(tmp_path):
    rows = "1.1;0,5;0;1.10;2.1;1,125\n1.10;0,5;1;1.10;2.10;1.250\nnone;0,5;0;none;2.1;0,5\n"
    (tmp_path / "log.csv").write_text("ad;prob;click;new;version;price\n" + rows)
    replay.convert(tmp_path / "log.csv", tmp_path / "log.parquet")
    assert pl.read_parquet(tmp_path / "log.parquet").select("new", "version", "price").rows() == [
        ("1.10", "2.1", 1.125),
        ("1.10", "2.10", 1250),
        ("none", "2.1", 0.5),
    ]


@pytest.mark.parametrize("offers", ["7|8|9.0", "[7.0, 8.0, 9.0]", [" 7", "8.0", "9 "], [7.0, 8.0, 9.0]])
def test_candidates_are_spelled_as_actions_are(offers, tmp_path):
    frame = pl.DataFrame({"ad": [7, 8], "prob": 0.5, "click": [0, 1], "offers": [offers] * 2})
    replay.convert(frame, tmp_path / "log.parquet", candidates="offers")
    for data in frame, tmp_path / "log.parquet":
        judged = replay.evaluate(replay.scan(data, candidates="offers"), "uniform").policies[0]
        assert judged.mean_weight == pytest.approx(2 / 3)


@pytest.mark.parametrize("clock", ["", "10", "1000", "100000"])
def test_dates_run_together_are_dates(clock):
    frame = ROWS.with_columns(at=pl.Series([int(f"2040030{day}{clock}") for day in range(1, 5)]))
    assert production(frame, time="at", until="2040-03-03") == 0.5
    with pytest.raises(ReplayError, match="must be a date"):
        replay.scan(frame, time="at", since="2040")


def test_dates_durations_and_intervals_serve_as_columns():
    frame = ROWS.with_columns(day=pl.date_range(date(2024, 3, 1), date(2024, 3, 4)), wait=timedelta(1) * pl.col("x"))
    assert production(frame, where="day < '2024-03-03'") == production(frame, where="wait < 200000") == 0.5
    binned = frame.to_pandas().assign(band=pd.cut(np.arange(4), 2))
    assert len(replay.evaluate(replay.scan(binned), "uniform", by="band").segments) == 2


def test_a_repeated_flag_is_not_lost(cli):
    ROWS.write_csv("log.csv")
    evaluate = "evaluate", "log.csv", "--policy", "uniform"
    assert cli(*evaluate, "--where", "x = 1 OR x = 4", "--where", "x < 3", "--json")["rows"] == 1
    assert "one column" in cli(*evaluate, "--by", "x", "--by", "x", status=2)
