import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError
from replay.logs.events import engine
from tests.logs.events.twins import ADS, assert_same, clean, figures

CLEAN = clean().drop("old").with_columns(candidates=pl.lit(ADS.tolist()))
TWIN = CLEAN.with_columns(about=pl.col("pctr").list.eval(pl.struct(pctr=pl.element())))
POLICIES = "uniform", "scores:pctr"


def long_form(rows):
    """The propensity, the click and the price paid stand on the shown row alone."""
    is_shown, long = pl.col("candidates") == pl.col("ad"), rows.explode("candidates", "pctr")
    own = [pl.when(is_shown).then(each) for each in ("propensity", "click", (pl.col("pctr") / 2).alias("paid"))]
    return long.with_columns(*own, ad="candidates", won=is_shown.cast(int)).drop("candidates")


LONG = long_form(CLEAN)


def twin():
    return replay.scan(TWIN, candidates="candidates", candidate_features="about", context="x")


@pytest.mark.parametrize("kept", ["frame", "files", "scattered"])
def test_it_gives_what_its_twin_does(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "FRAME_ROWS", 2048)
    data = LONG.sort("ad", maintain_order=True) if kept == "scattered" else LONG
    if kept != "frame":
        data[:4000].with_columns(pl.col("won").cast(bool)).write_csv(tmp_path / "part1.csv")
        data[4000:].write_parquet(tmp_path / "part2.parquet")
        data = tmp_path
    raw = replay.scan(data, shown="won", context="x")
    assert_same(raw, twin(), POLICIES)
    assert dict(raw.source)["candidate features"] == "pctr"


def test_with_a_second_table_and_productions_rule_it_is_converted(cli):
    LONG.drop("click", "propensity").write_csv("candidates.csv")
    CLEAN.filter(click=1).select("request_id").write_csv("clicks.csv")
    flags = ["--shown", "won", "--outcomes", "clicks.csv", "--logger", "softmax:0.5:scores:pctr", "--context", "x"]
    cli("convert", "candidates.csv", *flags, "-o", "log.parquet")
    assert_same(replay.scan("log.parquet"), twin(), POLICIES)


def test_a_policy_learns_from_what_varies_and_is_served_with_it(tmp_path):
    by_score = LONG.with_columns(click=pl.col("pctr") > 0.7)
    run = replay.train(replay.scan(by_score, shown="won"), experts="effects")
    policy = replay.load(run.policy.save(tmp_path / "p.replay"))
    offers = {"candidate_features": [{"pctr": 0.2}, {"pctr": 0.9}]}
    assert policy.decide(offers, ["a", "b"]) == ("b", 1.0)
    assert replay.scan(by_score, shown="won", candidate_features="none").roles.candidate_features is None


def test_untidy_rows_change_nothing():
    """An empty candidate, a winner that is logged twice, a stray empty cell, and a type that DuckDB would change."""
    empty = LONG[:1].with_columns(
        ad=pl.lit(None, pl.String), won=pl.lit(0, pl.Int64), pctr=0.99, x=pl.lit(None, pl.Float64)
    )
    rows = pl.concat([empty, LONG.with_columns(won=pl.lit(0, pl.Int64)), LONG.filter(won=1)]).with_columns(
        took=pl.duration(seconds=1)
    )
    raw = replay.scan(rows, shown="won", context="x", dedupe=True)
    assert figures(raw, POLICIES) == pytest.approx(figures(twin(), POLICIES))
    assert raw.roles.context == ("x",)


def test_a_column_with_a_roles_usual_name_is_a_feature_unless_it_has_that_role():
    rows = LONG.with_columns(
        cost="pctr", watch_time="pctr", chance=pl.col("pctr") / pl.col("pctr").sum().over("request_id")
    )
    raw = replay.scan(rows, shown="won", reward="click")
    assert dict(raw.source)["candidate features"] == "pctr, cost, watch_time, chance"
    shown = rows.filter(won=1)
    found = replay.evaluate(raw, "prob:chance").policies[0].estimates["ips"]
    assert found == pytest.approx((shown["chance"] / shown["propensity"] * shown["click"]).mean())


def test_a_feature_that_stops_varying_must_be_named():
    policy, flat = (
        replay.train(replay.scan(LONG, shown="won"), experts="effects").policy,
        LONG.with_columns(pctr=0.5, bid="pctr"),
    )
    with pytest.raises(ReplayError, match="--candidate-features"):
        replay.evaluate(replay.scan(flat, shown="won"), policy)
    assert replay.evaluate(replay.scan(flat, shown="won", candidate_features="pctr"), policy).rows == len(CLEAN)


def test_an_event_with_nothing_shown_is_counted_and_one_with_two_is_refused():
    unshown = LONG.with_columns(LONG["won"].clone().scatter([0, 1, 2, 30, 31, 32], 0))
    result = replay.evaluate(replay.scan(unshown, shown="won"), "uniform")
    assert (result.rows, list(result.to_dict()["ignored"].values())) == (len(CLEAN) - 2, [2])
    with pytest.raises(ReplayError, match=r"row 31: its request_id has more than one row that was shown.*--slot"):
        replay.evaluate(
            replay.scan(LONG.with_columns(LONG["won"].clone().scatter([30, 31], 1)), shown="won"), "uniform"
        )


@pytest.mark.parametrize(
    ("slots", "offers"),
    [([1, None, 2, None], [list("abcd")] * 2), ([1, 1, 2, 2], [list("ab"), list("cd")])],
)
def test_each_slot_of_a_page_is_a_decision(slots, offers):
    page = pl.DataFrame(
        {"request_id": 1, "slot": slots, "ad": list("abcd"), "won": [1, 0, 1, 0], "prob": 0.5, "click": 0}
    )
    frame = next(replay.scan(page, shown="won", slot="slot").map(lambda batch: batch.frame))
    assert (frame["action"].to_list(), frame["candidates"].to_list()) == (["a", "c"], offers)


@pytest.mark.parametrize(
    ("column", "value"), [("pctr", "high"), ("won", "maybe"), ("request_id", ""), ("propensity", "7")]
)
def test_a_bad_row_is_named_by_its_own_file_and_row(column, value, tmp_path, monkeypatch):
    monkeypatch.setattr("replay.logs.spellings.HEAD_ROWS", 100)
    rows = LONG.sort("ad", maintain_order=True).cast({column: pl.String})
    bad = int(np.flatnonzero(rows["won"][5000:].cast(int))[0])
    rows[:5000].write_csv(tmp_path / "a.csv")
    rows[5000:].with_columns(rows[column][5000:].scatter(bad, value)).write_csv(tmp_path / "b.csv")
    with pytest.raises(ReplayError, match=f"b.csv, row {bad + 1} .line {bad + 2}., column '{column}'"):
        figures(replay.scan(tmp_path, shown="won"), POLICIES)


@pytest.mark.parametrize("rows", [LONG, LONG.drop("propensity"), LONG.rename({"won": "is_shown"}).sort("ad")])
def test_without_the_flag_it_is_recognised(rows):
    with pytest.raises(ReplayError, match=r"say --shown (won|is_shown)\."):
        replay.scan(rows)
    assert replay.scan(rows, shown="none", propensity="uniform").roles.candidates is None
