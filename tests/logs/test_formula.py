"""An outcome that is an expression, wherever its columns come from."""

import polars as pl
import pytest

import replay
from replay import ReplayError

ROWS = pl.DataFrame(
    {
        "request_id": [1, 2, 3, 4],
        "device": ["tv", "tv", "phone", "phone"],
        "ad": ["a", "b", "a", "b"],
        "propensity": 0.5,
        "click": [1, 0, 1, 1],
        "bid": [2.0, 3.0, 2.0, 3.0],
        "fee": [0.5, 0.25, 0.5, 0.25],
    }
)
PROFITS = [1.5, -0.25, 1.5, 2.75]


def outcomes(log):
    return [reward for batch in log.map(lambda batch: batch.reward.tolist()) for reward in batch]


def metric(log, expression):
    return replay.evaluate(log, "uniform", metrics={"m": expression}).logged_metrics["m"].value


@pytest.mark.parametrize(
    "given", ["click * bid - fee", "CLICK*Bid-fee", pl.col("click") * pl.col("bid") - pl.col("fee")]
)
@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_it_is_worked_out_alike_from_every_format(tmp_path, given, ending):
    path, typed = tmp_path / f"log.{ending}", ROWS.with_columns(pl.col("click").cast(pl.Boolean))
    {"csv": typed.write_csv, "parquet": typed.write_parquet, "jsonl": typed.write_ndjson}[ending](path)
    assert outcomes(replay.scan(path, reward=given)) == PROFITS
    assert outcomes(replay.scan(path, loss=given)) == [-each for each in PROFITS]


def test_money_and_decimal_commas_are_numbers(tmp_path):
    (tmp_path / "log.csv").write_text("ad;propensity;click;bid\na;0,5;1;€1,50\nb;0,5;0;€2,00\n")
    assert outcomes(replay.scan(tmp_path / "log.csv", reward="click * bid")) == [1.5, 0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("device = 'tv' AND click = 1", [1, 0, 0, 0]),
        ("CASE WHEN ad = 'a' THEN click ELSE 0 END", [1, 0, 1, 0]),
        ("click / 2", [0.5, 0, 0.5, 0.5]),
        ("click * 100 * small", [10_000, 0, 10_000, 10_000]),
        ("seen AND NOT hidden", [1, 0, 1, 0]),
        ("seen - hidden", [1, 0, 1, 0]),
    ],
)
def test_conditions_and_narrow_integers(given, expected):
    frame = ROWS.with_columns(small=pl.lit(100, pl.Int8), seen=True, hidden=pl.col("ad") == "b")
    assert outcomes(replay.scan(frame.cast({"click": pl.Int8}), reward=given)) == expected


def test_a_column_goes_before_an_expression_that_is_spelled_like_it():
    assert outcomes(replay.scan(ROWS.with_columns(pl.lit(7).alias("bid-fee")), reward="bid-fee")) == [7] * 4


def test_an_empty_cell_is_named_and_stands_for_the_missing_outcome():
    frame = ROWS.with_columns(sale=pl.Series([4.0, None, 2.0, None]))
    with pytest.raises(ReplayError, match=r"row 2, column 'sale': the value is empty.*--missing-outcome 0"):
        outcomes(replay.scan(frame, reward="sale - fee"))
    assert outcomes(replay.scan(frame, reward="sale - fee", missing_outcome=0)) == [3.5, -0.25, 1.5, -0.25]
    assert outcomes(replay.scan(frame, reward="sale IS NOT NULL", missing_outcome=0)) == [1, 0, 1, 0]
    assert outcomes(replay.scan(frame, reward="COALESCE(sale, 1)")) == [4, 1, 2, 1]


def test_the_missing_outcome_fills_neither_other_columns_nor_a_division_by_zero():
    frame = ROWS.with_columns(sale=pl.Series([4.0, None, 2.0, None]), free=0)
    assert metric(replay.scan(frame, reward="sale", missing_outcome=0), "sale * 2") == 3
    for expression, advice in ("sale", "COALESCE"), ("sale * 2", "COALESCE"), ("free / free", "--ratio"):
        with pytest.raises(ReplayError, match=advice):
            metric(replay.scan(frame, missing_outcome=0), expression)


def test_rows_skipped_for_a_metric_count_as_lost():
    log = replay.scan(ROWS.with_columns(sale=pl.Series([4.0, None, 2.0, 1.0])), skip_invalid=True)
    assert replay.evaluate(log, "uniform", metrics="sale").tally.lost.rows == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("click * bidd", "Did you mean 'bid'"),
        ("click rate", "neither a column nor an SQL expression"),
        ("fee / click", "row 2.*fee / click is a finite number"),
        ("click - avg(click)", "each row alone"),
        (pl.col("click").cum_sum(), "each row alone"),
        ("device * 2", "Read as text.*device"),
        ("upper(device)", "not a number"),
        ("1 + 1", "must name each column"),
        (["click", "bid"], "is neither"),
    ],
)
def test_a_bad_one_is_refused(given, message):
    with pytest.raises(ReplayError, match=message):
        outcomes(replay.scan(ROWS, reward=given))


def test_its_columns_cannot_leak():
    assert replay.scan(ROWS, reward="click * bid - fee", context="*").roles.context == ("request_id", "device")
    for options, advice in (
        ({"context": "click"}, "Take it out"),
        ({"where": "click = 1"}, "before the action.$"),
        ({"where": "fee > 0.3"}, "name it in --context"),
    ):
        with pytest.raises(ReplayError, match=advice):
            replay.scan(ROWS, reward="click * bid - fee", **options)
    with pytest.raises(ReplayError, match=r"the outcome.*that column.$"):
        replay.evaluate(
            replay.scan(ROWS, reward="click * bid"), pl.when(click=1).then(pl.lit("a")).otherwise(pl.lit("b"))
        )
    with pytest.raises(ReplayError, match="Take it out of --context"):
        replay.evaluate(replay.scan(ROWS, context="*"), "uniform", metrics="fee")
    assert outcomes(replay.scan(ROWS, reward="click - fee", context="fee", where="fee > 0.3")) == [0.5, 0.5]


def test_a_feature_or_a_list_stands_for_the_action_that_was_shown():
    features = pl.DataFrame({"ad": ["b", "a"], "bid": [3.0, 2.0]})
    assert outcomes(replay.scan(ROWS.drop("bid"), reward="click * bid - fee", action_features=features)) == PROFITS
    listed = ROWS.with_columns(pool=pl.lit(["b", "a"]), bid=pl.lit([3.0, 2.0]))
    assert outcomes(replay.scan(listed, reward="click * bid - fee", candidates="pool")) == PROFITS
    others = ROWS.with_columns(ad=pl.lit("c"), bid=pl.Series([9.0, 8, 7, 6]), click=0, won=0)
    long = pl.concat([ROWS.with_columns(won=1), others], how="vertical_relaxed").drop("fee")
    assert outcomes(replay.scan(long, reward="click * bid", shown="won")) == [2, 0, 2, 3]


def test_a_second_table_gives_several_outcomes():
    events = [
        (1, "click", 0, 0),
        (1, "click", 0, 1),
        (1, "buy", 2, 5),
        (1, "buy", 1, 4),
        (3, "hide", 0, 0),
        (4, "click", 0, 0),
    ]
    table = pl.DataFrame(events, ["request_id", "event", "items", "each"], orient="row")
    shown = ROWS.drop("click")
    log = replay.scan(shown, outcomes=table, reward="event = 'click'")
    assert outcomes(log) == [1, 0, 0, 1]
    assert metric(log, "items * each") == 14 / 4  # Row by row, and then added up.
    assert metric(log, "event = 'hide'") == 1 / 4
    assert metric(log, "items * bid") == 6 / 4
    assert metric(log, "fee") == 0.375
    assert outcomes(replay.scan(shown, outcomes=table, reward="click * bid")) == [2, 0, 2, 3]


def test_a_total_is_no_metric_of_counted_rows():
    counts = pl.DataFrame(
        {"ad": list("aabb"), "click": [0, 1, 0, 1], "n": [900, 100, 800, 200], "total_cost": [0, 50, 0, 90]}
    )
    log = replay.scan(counts, count="n", propensity="uniform")
    assert metric(log, "click * 2") == pytest.approx(0.3)
    with pytest.raises(ReplayError, match="looks like a total"):
        metric(log, "total_cost")


def test_convert_keeps_its_values_and_never_runs_what_a_file_says(tmp_path):
    replay.convert(ROWS, tmp_path / "log.parquet", reward="click * bid - fee")
    assert outcomes(replay.scan(tmp_path / "log.parquet")) == PROFITS
    ROWS.write_parquet(tmp_path / "told.parquet", metadata={"replay.options": '{"reward": "click * bid"}'})
    with pytest.raises(ReplayError, match="no column"):
        replay.scan(tmp_path / "told.parquet")
