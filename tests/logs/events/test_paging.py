"""Rows become pages in the same way, however the log is ordered, cut up or spelled."""

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks.page_worlds import PageWorld

WORLD = PageWorld.of(3, 6)
PAGES = WORLD.log(np.random.default_rng(0), 1500, WORLD.best()).drop("^old_.*$")
SCAN = {"slot": "slot", "propensity": "conditional", "slot_propensity": "conditional"}


def answer(data, **scan):
    result = replay.evaluate(replay.scan(data, **SCAN | scan), "softmax:1:scores:new_*", page_model="cascade")
    return result.rows, result.pages, pytest.approx(result.policies[0].estimates["ips"])


def named(*labels):
    return PAGES.with_columns(pl.col("slot").replace_strict([1, 2, 3], labels))


FORMS = {
    "bottom first": lambda: PAGES.sort("request_id", -pl.col("slot")),
    "slot by slot": lambda: PAGES.sort("slot"),
    "shuffled": lambda: PAGES.sample(fraction=1, shuffle=True, seed=0),
    "a page in two frames": lambda: [PAGES[:1000], PAGES[1000:]],
    "ids as text": lambda: PAGES.with_columns(pl.format("r{}", "request_id")),
    "a finer id too": lambda: PAGES.with_row_index("impression_id"),
    "from 0": lambda: named(0, 5, 10),
    "numbered words": lambda: named("pos_2", "pos_9", "pos_10").reverse(),
    "words": lambda: named("Top", "middle", "bottom").reverse(),
    "other words": lambda: named("main", "aside", "end"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_log_does_not_matter(form):
    assert answer(FORMS[form]()) == answer(PAGES)


def test_nor_do_frames_and_pieces_that_would_end_within_a_page(tmp_path, monkeypatch):
    expected = answer(PAGES)
    PAGES.write_parquet(tmp_path / "pages.parquet", row_group_size=100)
    monkeypatch.setattr("replay.logs.formats.columns.FlatSchema.frame_rows", lambda *_, **__: 500)
    monkeypatch.setattr("replay.logs.batch.MAX_CELLS", 4000)
    assert answer(tmp_path / "pages.parquet") == expected
    log = replay.scan(tmp_path / "pages.parquet", **SCAN)
    assert [each.census().rows for each in (log.between(0, 1000), log.between(1000, None))] == [1002, 3498]


def test_a_converted_log_keeps_its_pages(tmp_path):
    replay.convert(FORMS["shuffled"](), tmp_path / "pages.parquet", **SCAN)
    assert answer(tmp_path / "pages.parquet", **dict.fromkeys(SCAN)) == answer(PAGES)


def test_copies_go_before_pages_are_formed():
    assert answer(pl.concat([PAGES, PAGES[100:200]]), dedupe=True) == answer(PAGES)


def test_a_bad_row_takes_its_page_along():
    broken = PAGES.with_columns(conditional=pl.when(pl.int_range(pl.len()) != 4).then("conditional"))
    with pytest.raises(replay.ReplayError, match="row 5"):
        answer(broken)
    assert answer(broken, skip_invalid=True) == answer(PAGES.filter(pl.col("request_id") != 1))


def test_a_page_lies_at_the_time_of_its_top_slot():
    timed = PAGES.with_columns(at=pl.datetime(2026, 1, 1) + pl.duration(seconds=pl.int_range(pl.len())))
    assert answer(timed, time="at", since="2026-01-01 00:00:04") == answer(PAGES[6:])


def test_rows_that_were_sampled_singly_are_judged_by_their_slot_and_clustered_by_their_id():
    some = PAGES.sample(fraction=0.5, seed=0)
    with_id, without = (
        replay.evaluate(replay.scan(some, slot="slot", propensity="marginal", id=id), "scores:new_*")
        for id in (None, "none")
    )
    assert with_id.policies[0].estimates == pytest.approx(without.policies[0].estimates)
    assert "lack a slot" in with_id.notes[1]


def test_the_slots_of_a_page_are_one_cluster():
    alike = PAGES.with_columns(click=(pl.col("request_id") % 5 == 1) | (pl.int_range(pl.len()) == 1))
    widths = [
        (found := replay.evaluate(replay.scan(alike, slot="slot", propensity="marginal", id=id), "uniform").logged).high
        - found.low
        for id in (None, "none")
    ]
    assert widths[0] / widths[1] == pytest.approx(np.sqrt(3), rel=0.1)


def test_too_many_slots_are_refused():
    with pytest.raises(replay.ReplayError, match="limit for --slot"):
        answer(PAGES.with_columns(slot=pl.int_range(pl.len())))


def test_such_rows_are_refused_where_whole_pages_are_needed():
    some = PAGES.sample(fraction=0.9, seed=0)
    for scan in {}, {"propensity": "marginal", "slot_propensity": None, "reward": "page_clicks"}:
        with pytest.raises(replay.ReplayError, match="needs whole pages, but many values of request_id lack a slot"):
            replay.evaluate(replay.scan(some, **SCAN | scan), "uniform")


def test_a_stray_empty_id_or_pages_of_one_length_with_gaps_are_still_pages():
    assert answer(PAGES.with_columns(PAGES["request_id"].clone().scatter(2, None)))[1] == 1501
    assert answer(PAGES.with_columns(slot=2 * pl.col("slot") + pl.col("request_id") % 2)) == answer(PAGES)
