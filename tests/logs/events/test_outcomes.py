import re
import tempfile
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError
from replay.logs.formats import columnar
from tests.logs.events.twins import START, assert_same, clean, figures

CLEAN = clean().drop("pctr")
IMPRESSIONS = CLEAN.drop("click")
CLICKS = CLEAN.filter(click=1).select("request_id", clicked_at=pl.col("at") + timedelta(minutes=1))


def after(rows, **delay):
    return rows.select("request_id", clicked_at=pl.col("at") + timedelta(**delay))


@pytest.mark.parametrize("kept", ["frames", "csv", "parquet and csv"])
def test_the_raw_tables_give_what_their_twin_does(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "PART_ROWS", 700)
    unclicked = CLEAN.filter(click=0)
    strays = pl.DataFrame({"request_id": [1, 2, None], "clicked_at": [START] * 3})
    extra = [after(CLEAN.filter(click=1)[:30], minutes=2), CLICKS[:5], after(unclicked[:20], hours=25), strays]
    tables = IMPRESSIONS, pl.concat([CLICKS, *extra]).sample(fraction=1, shuffle=True, seed=0)
    if kept != "frames":
        for number, part in enumerate(IMPRESSIONS.iter_slices(1700)):
            (part.write_csv if kept == "csv" else part.write_parquet)(tmp_path / f"part{number}.{kept.split()[0]}")
        tables[1].write_csv(tmp_path / "clicks.csv", datetime_format="%d.%m.%Y %H:%M", separator=";")
        tables = tmp_path / "part*", tmp_path / "clicks.csv"
    raw = replay.scan(tables[0], outcomes=tables[1], window="24h", context="x")
    end = max(CLEAN["at"].max(), CLICKS["clicked_at"].max())
    twin = CLEAN.filter(pl.col("at") <= end - timedelta(days=1))
    assert_same(raw, replay.scan(twin, context="x"))
    result, clicks = replay.evaluate(raw, "uniform"), twin["click"].sum()
    assert result.to_dict()["outcomes"] == {
        **{"matched": clicks, "repeated": 35, "late": 20, "early": 0},
        **{"too_recent": len(CLICKS) - clicks, "unmatched": 3},
    }
    assert list(result.to_dict()["ignored"].values()) == [len(CLEAN) - len(twin)]
    assert "20 came after the window" in " ".join(str(result).split())


def test_distinct_purchases_add_up_and_copies_do_not():
    impressions = pl.DataFrame({"request_id": ["r1", "r2", "r3", "r4"], "ad": "a", "propensity": 1.0})
    rows = [("r1", 1, "$5.00"), ("r1", 2, "$5.00"), ("r1", 2, "$5.00"), ("r3", 3, "$1,000.50")]
    orders = pl.DataFrame(rows, ["request_id", "order", "amount"], orient="row")
    log = replay.scan(impressions, outcomes=orders, reward="amount")
    assert np.concatenate(list(log.map(lambda batch: batch.reward))).tolist() == [10, 0, 1000.5, 0]
    assert replay.scan(impressions, outcomes=orders, loss="amount").census().mean_reward == -1010.5 / 4
    assert replay.scan(impressions, outcomes=orders).census().mean_reward == 0.5


def test_a_table_of_outcomes_may_list_unclicked_impressions():
    listed = pl.concat([CLEAN.select("request_id", "click")] * 2)
    assert figures(replay.scan(IMPRESSIONS, outcomes=listed)) == pytest.approx(figures(replay.scan(CLEAN)))


def test_clicks_that_were_exported_first_set_the_end():
    early = CLICKS.filter(pl.col("clicked_at") < START + timedelta(days=6))
    twin = CLEAN.filter(pl.col("at") <= early["clicked_at"].max() - timedelta(hours=1))
    assert figures(replay.scan(IMPRESSIONS, outcomes=early, window="1 hour")) == pytest.approx(
        figures(replay.scan(twin))
    )


def test_stray_times_and_few_clicks_do_not_move_the_end():
    def rows(impressions, clicks):
        return replay.scan(impressions, outcomes=clicks, window="1d").census().rows

    future = pl.DataFrame({"request_id": [1], "clicked_at": [START + timedelta(days=3650)]})
    assert rows(IMPRESSIONS, pl.concat([CLICKS, future])) == rows(IMPRESSIONS, CLICKS) < len(IMPRESSIONS)
    assert rows(IMPRESSIONS[::288], after(IMPRESSIONS[:1], minutes=1)) == len(IMPRESSIONS[::288]) - 1


@pytest.mark.parametrize(
    ("clicks", "doubt"),
    [
        (
            CLICKS.with_columns(pl.col("request_id") * (1 + 10**6 * (pl.col("request_id") % 3 == 0))),
            "match no impression",
        ),
        (CLICKS.filter(pl.col("clicked_at").dt.day() != 4), "No impression from 2025-03-0[34]"),
        (CLICKS.with_columns(pl.col("clicked_at") + timedelta(hours=2)), "after the window"),
    ],
)
def test_outcomes_that_seem_to_be_lost_cost_the_verdict(clicks, doubt, tmp_path):
    best = (pl.col("x") / 0.8).round().clip(-1, 1).cast(int).replace_strict([-1, 0, 1], list("abc"))
    sound, log = (replay.scan(IMPRESSIONS, outcomes=each, window="1h") for each in (CLICKS, clicks))
    assert replay.evaluate(sound, best).any_better
    found = replay.evaluate(log, best).policies[0]
    assert found.verdict == "not enough data"
    assert re.search(doubt, " ".join(found.reasons))
    assert not replay.audit(log).sound
    with pytest.raises(ReplayError, match=doubt):
        replay.convert(log, tmp_path / "log.parquet")


def test_on_a_page_a_click_goes_to_its_own_slot():
    page = pl.DataFrame({"request_id": 1, "slot": [1, 2], "ad": ["a", "b"], "propensity": 0.5})
    for clicks in page[1:].select("request_id", "slot"), page[1:].select("request_id", "ad"):
        assert next(replay.scan(page, slot="slot", outcomes=clicks).map(lambda batch: batch.reward)).tolist() == [0, 1]
    with pytest.raises(ReplayError, match="needs the slot's column"):
        replay.scan(page, slot="slot", outcomes=page.select("request_id"))


def test_it_is_converted_audited_and_rid_of_repeats(cli, tmp_path):
    pl.concat([IMPRESSIONS, IMPRESSIONS[:50]]).write_csv("shown.csv")
    CLICKS.write_csv("clicks.csv")
    flags = ["shown.csv", "--outcomes", "clicks.csv", "--dedupe"]
    cli("convert", *flags, "-o", "log.parquet")
    assert figures(replay.scan("log.parquet")) == pytest.approx(figures(replay.scan(CLEAN)))
    assert cli("audit", *flags, "--json")["outcomes"]["matched"] == len(CLICKS)
    assert "clicks.csv" in cli("evaluate", *flags, "--policy", "uniform", "--report", "clicks.csv", status=2)
    assert "replay convert" in cli("evaluate", *flags, "--policy", "uniform", "--scheduler", "127.0.0.1:1", status=2)


def emptied(frame, column, row):
    return frame.with_columns(frame[column].clone().scatter(row, None))


@pytest.mark.parametrize(
    ("impressions", "clicks", "options", "message"),
    [
        (IMPRESSIONS, CLICKS.with_columns(pl.format("r{}", "request_id").alias("request_id")), {}, "like 'r1"),
        (IMPRESSIONS, CLEAN.select("request_id", converted="click"), {}, "--reward converted"),
        (IMPRESSIONS, CLICKS.clear(), {}, "no rows"),
        (IMPRESSIONS, CLICKS.rename({"request_id": "id"}), {}, "no column 'request_id' to join on"),
        (IMPRESSIONS.drop("request_id"), CLICKS, {}, "--id"),
        (IMPRESSIONS, after(CLEAN.filter(click=1), hours=-2), {"window": "1d"}, "one time zone"),
        (IMPRESSIONS, CLICKS, {"window": "24"}, "with its unit"),
        (IMPRESSIONS, CLICKS.with_columns(loaded_at="clicked_at"), {"window": "1d"}, "--outcome-time"),
        (IMPRESSIONS, CLICKS, {"reward": "amount"}, "clicks.csv has no column 'amount'"),
        (IMPRESSIONS, emptied(CLICKS, "clicked_at", 7), {"window": "1d"}, "clicks.csv, row 8 .line \\d+."),
        (emptied(IMPRESSIONS, "request_id", 2500), CLICKS, {}, "shown.csv, row 2501 .line \\d+.: its request_id"),
        (emptied(IMPRESSIONS, "propensity", 2500), CLICKS, {}, "shown.csv, row 2501 .line \\d+., column 'propensity'"),
    ],
)
def test_what_cannot_be_joined_is_refused_and_leaves_no_file(
    impressions, clicks, options, message, tmp_path, monkeypatch
):
    impressions.write_csv(tmp_path / "shown.csv")
    clicks.write_csv(tmp_path / "clicks.csv")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(ReplayError, match=message):
        replay.evaluate(replay.scan(tmp_path / "shown.csv", outcomes=tmp_path / "clicks.csv", **options), "uniform")
    assert list(scratch.iterdir()) == []
