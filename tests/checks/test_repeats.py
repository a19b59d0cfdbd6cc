"""Repeated events: how they are found, and what --dedupe makes of them."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import flaws
from replay.checks import repeats, sketch


def even(rows=6000, **settings):
    return flaws.even(np.random.default_rng(0), rows, **settings)


def found(data, **options):
    return [each for each in replay.audit(replay.scan(data, **options)).findings if each.check == "repeats"]


def figures(data, **options):
    return replay.evaluate(replay.scan(data, **options), "always:1").to_frame()


@pytest.mark.parametrize("named", [True, False])
def test_dedupe_gives_the_clean_logs_result(named, tmp_path):
    case = flaws.fanned_out(np.random.default_rng(0), 20_000, named=named)
    clean = case.frame.unique(maintain_order=True)
    for number, part in enumerate(case.frame.iter_slices(7001)):
        part.write_csv(tmp_path / f"part{number}.csv")
    result = replay.evaluate(replay.scan(tmp_path, dedupe=True), "always:1")
    assert result.to_frame().rows() == [pytest.approx(row) for row in figures(clean).rows()]
    assert list(result.to_dict()["ignored"].values()) == [len(case.frame) - len(clean)]


def test_dedupe_keeps_the_first_row_of_an_id_and_every_row_without_one(cli):
    frame = {"RequestID": ["a", "b", "a", None, None, "b"], "ad": range(6), "prob": 0.5, "click": [1, 0, 0, 0, 0, 1]}
    pl.DataFrame(frame).write_csv("log.csv")
    cli("convert", "log.csv", "--dedupe", "-o", "once.parquet")
    assert pl.read_parquet("once.parquet")["ad"].to_list() == ["0", "1", "3", "4"]


def test_a_bad_row_is_still_named_after_dedupe(tmp_path):
    (tmp_path / "log.csv").write_text("event_id,ad,prob,click\n1,a,.5,0\n1,a,.5,0\n2,b,7,0\n")
    with pytest.raises(replay.ReplayError, match="row 3 "):
        replay.evaluate(replay.scan(tmp_path, dedupe=True), "uniform")


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("first", ["a", "z"])
def test_a_file_and_its_copy_in_another_format(tmp_path, stamped, first):
    frame = even()
    if stamped:
        at = pl.Series([datetime(2026, 1, 1) + timedelta(seconds=7 * row) for row in range(len(frame))])
        frame = frame.with_columns(at=at, score=pl.Series(np.linspace(0, 1, len(frame)), dtype=pl.Float32))
    frame.write_csv(tmp_path / f"{first}.csv")
    frame.write_parquet(tmp_path / "m.parquet")
    (finding,) = found(tmp_path)
    assert finding.level == "alarm"
    assert ("--dedupe" in finding.advice) == stamped
    if stamped:
        assert "m.parquet" in finding.message
        assert figures(tmp_path, dedupe=True).rows() == [pytest.approx(row) for row in figures(frame).rows()]


def test_overlapping_exports_of_rows_that_are_much_alike():
    frame = even(20_000)
    (finding,) = found([frame[:12_000], frame[8000:]])
    assert "in the same order: frame 1" in finding.message
    assert "--dedupe" not in finding.advice


def test_rows_in_pairs_where_there_are_only_four_kinds():
    frame = even(ads=2).drop("device")
    assert found(frame) == []
    assert "2 times in a row" in found(frame[np.arange(12_000) // 2])[0].message


@pytest.mark.parametrize("kinds", [3, 100, 3000, 100_000])
@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_rows_alike_by_chance_are_no_repeats(kinds, rate):
    rng = np.random.default_rng(kinds)
    for site in rng.integers(kinds, size=20_000), rng.zipf(1.3, 20_000) % kinds:
        frame = even(20_000, rate=rate).with_columns(site=site)
        assert found(frame) == found(frame.with_columns(seconds=pl.col("click") * 5)) == []


def test_two_visits_from_each_user_are_no_repeats():
    users = even(5000).with_row_index("person")
    again = users.with_columns(pl.col("click").shuffle(seed=1))
    assert found(pl.concat([users, again])) == []


def test_dedupe_of_rows_alike_by_chance_gives_no_verdict():
    case = flaws.sound(np.random.default_rng(0), power=8)
    judged = replace(case, frame=case.frame.with_columns(pl.col("x").round(1))).scanned(dedupe=True).judged()
    assert judged.verdict == "not enough data"
    assert "alike by chance" in judged.reasons[0]


def test_a_few_repeats_cost_no_verdict():
    case = flaws.sound(np.random.default_rng(0), kind="ids", power=8)
    judged = replace(case, frame=pl.concat([case.frame, case.frame[:3]])).judged()
    assert judged.verdict == "better"
    assert judged.allowances[0].startswith("3 of the rows")


def test_the_slots_of_a_page_may_share_an_id():
    frame = even().with_columns(request_id=pl.int_range(pl.len()) // 3, place=pl.int_range(pl.len()) % 3)
    assert "--slot" in found(frame)[0].advice
    assert found(frame, slot="place") == found(frame, id="none") == []


@pytest.mark.parametrize("named", [True, False])
def test_a_log_far_larger_than_the_sketch(named, monkeypatch, tmp_path):
    monkeypatch.setattr(sketch, "CAPACITY", 2048)
    monkeypatch.setattr(repeats, "WHOLE_CELLS", 40_000)
    frame = flaws.doubled(np.random.default_rng(0), 50_000, named=named).frame
    for number, part in enumerate(frame.iter_slices(30_000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    (finding,) = found(tmp_path)
    assert finding.message.startswith("About ")
    assert int(finding.message.split()[1].replace(",", "")) == pytest.approx(50_000, rel=4 / 1024**0.5)


def test_an_ids_rows_that_differ_in_their_outcome_are_to_be_added_up(tmp_path):
    """Ad 1 sells more often, and the others sell more: a join leaves a row for each purchase."""
    frame = even(40_000, rate=0.1).with_row_index("request_id").with_columns(pl.col("click") * 1.0)
    frame = frame.filter((pl.col("ad") == 1) | (pl.col("click") == 0) | (pl.col("request_id") % 3 > 0))
    more = frame.filter(pl.col("ad") != 1, click=1).with_columns(click=2.0)
    joined = pl.concat([frame, more]).sort("request_id", maintain_order=True)
    assert "added up" in found(joined)[0].advice
    assert "--dedupe" not in found(joined)[0].advice
    replay.convert(joined, tmp_path / "first.parquet", dedupe=True)
    assert figures(frame)["verdict"][0] == "better"
    assert figures(joined, dedupe=True)["verdict"][0] == figures(tmp_path)["verdict"][0] == "not enough data"


def test_copies_that_dedupe_cannot_see_are_still_caught():
    frame = even().with_columns(x=np.random.default_rng(1).random(6000))
    assert "--dedupe cannot" in found([frame, frame.with_columns(pl.col("x").round(6))], dedupe=True)[0].advice


@pytest.mark.parametrize("appended", [False, True])
def test_copies_past_the_head_of_a_long_log(monkeypatch, appended):
    monkeypatch.setattr(repeats, "WHOLE_CELLS", 40_000)
    frame = even(200_000, stamped=True)
    assert "identical rows past the first 8,000" in repr(replay.audit(replay.scan(frame)))
    again = frame[20_000:].filter(pl.col("seen") % 3 == 0, ad=1, click=1)
    frame = pl.concat([frame, again])
    assert found(frame if appended else frame.sort("seen"))[0].message.startswith(f"{len(again):,} of the rows")
