"""The audit's figures, its notes, and the ways to show it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal

import replay
from benchmarks import alarms
from replay_cli.main import main

OBD = Path(__file__).parents[3] / "shared/data/obd"


def ads(rows=8000, **options):
    return alarms.ads(np.random.default_rng(0), rows, **options)


def said(audit, check):
    return " ".join(f"{each.message} {each.advice}" for each in audit.findings if each.check == check)


def statuses(audit):
    return {check.name: check.status for check in audit.checks}


def test_four_rows_by_pencil_and_paper():
    frame = pl.DataFrame({"ad": list("aaab"), "prob": [0.8, 0.8, 0.5, 0.2], "click": [1, 0, 0, 0], "k": [1, 2, 2, 5]})
    audit = replay.audit(replay.scan(frame, weight="k"))
    assert audit.actions["mean_weight"].to_list() == pytest.approx([(1.25 + 2.5 + 4) / 10, 25 / 10])
    assert audit.actions["share"].to_list() == [0.5, 0.5]
    assert audit.ess == pytest.approx(32.75**2 / (1.25**2 + 2.5**2 + 4**2 + 25**2))
    assert (audit.rows, audit.events, audit.mean_outcome, audit.sound) == (4, 10, 0.1, True)


def test_an_action_is_due_traffic_only_where_it_was_a_candidate():
    frame = pl.DataFrame({"ad": ["a", "b"], "offers": ["a|b", "a|b|c|d"], "prob": [0.5, 0.25], "click": [0, 1]})
    audit = replay.audit(replay.scan(frame, candidates="offers"))
    assert audit.actions["mean_weight"].to_list() == pytest.approx([4 / 3, 4 / 3, 0, 0])
    assert "2 of 4 actions were never shown: c, d. A uniform policy would send 25.0%" in said(audit, "coverage")


def test_a_steady_log_has_nothing_to_report():
    assert set(statuses(ads(30_000).audit()).values()) == {"passed"}


def test_checks_that_do_not_apply_say_so():
    assert statuses(alarms.blind(np.random.default_rng(0), 500).audit())["leaks"] == "not run"
    continuous = alarms.amounts(np.random.default_rng(0), 500).audit()
    assert statuses(continuous)["propensities"] != "not run"
    assert "the action is an amount" in repr(continuous)


def test_rows_without_exploration_are_counted():
    fixed = pl.col("segment") == 0
    case = ads().changed(action=pl.col("action") * ~fixed, propensity=pl.when(fixed).then(1).otherwise("propensity"))
    audit = case.audit()
    assert audit.sound
    assert f"On {case.frame.select(fixed.mean()).item():.1%} of the traffic" in said(audit, "coverage")


def test_estimated_propensities_without_overlap_are_an_alarm():
    frame = ads(3000).changed(action=pl.col("segment")).frame
    audit = replay.audit(replay.scan(frame, propensity="estimate", context="segment"))
    assert "the context determines the action" in audit.alarms[0].message


def test_drift_in_the_outcome_the_logger_and_the_traffic():
    late = alarms.LAST_QUARTER
    audit = ads(versions=2, sharpness=1.5).changed(click=pl.col("click") * ~late, x=pl.col("x") + late).audit()
    drift = said(audit, "drift")
    assert "The mean click is 0 in rows 6,001 to 8,000" in drift
    assert "had not arrived" in drift
    assert "The logger changed" in drift
    assert "The traffic changed in x:" in drift


def test_the_dominant_row_is_named_by_file_after_skipped_rows(tmp_path):
    frame = ads(400).frame
    frame[3, "propensity"], frame[250, "propensity"] = 0.0, 1e-4
    frame[:200].write_csv(tmp_path / "part1.csv")
    frame[200:].write_csv(tmp_path / "part2.csv")
    audit = replay.audit(replay.scan(tmp_path, skip_invalid=True))
    assert "part2.csv, row 51" in said(audit, "dominant rows")
    assert audit.to_dict()["skipped"] == 1


def test_file_splits_change_nothing(tmp_path):
    case = alarms.DAMAGED["last quarter's × 0.5"][1](np.random.default_rng(0), 5000)
    for index, (start, stop) in enumerate([(0, 1), (1, 1700), (1700, 5000)]):
        case.frame[start:stop].write_parquet(tmp_path / f"{index}.parquet")
    whole, split = case.audit(), replay.audit(replay.scan(tmp_path, context=case.context), by="segment")
    assert split.findings == whole.findings != []
    for table in ("actions", "stretches", "segments"):
        assert_frame_equal(getattr(split, table), getattr(whole, table))


@pytest.mark.parametrize("name", ["leak: time spent after a click", "predicted click rate (30%)"])
def test_the_coding_of_the_outcome_changes_no_alarm(name):
    case = alarms.DAMAGED[name][1](np.random.default_rng(0), 5000)
    as_loss = case.changed(missed=100 * (1 - pl.col("click"))).frame
    recoded = replay.audit(replay.scan(as_loss, loss="missed", context=case.context), by="segment")
    assert recoded.alarms == case.audit().alarms != []


ROW = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from([1e-9, 0.01, 0.5, 1.0]),
    st.sampled_from([0.0, 1.0, -3.5]),
    st.sampled_from([None, "", "u"]),
    st.sampled_from([None, 0.0, float("nan"), float("inf")]),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(ROW, min_size=1, max_size=6), st.sampled_from([1, 300]))
def test_any_valid_log_gives_a_result_that_can_be_shown(rows, copies):
    schema = {"ad": pl.String, "prob": pl.Float64, "reward": pl.Float64, "user": pl.String, "x": pl.Float64}
    frame = pl.DataFrame(rows * copies, schema, orient="row")
    audit = replay.audit(replay.scan(frame, context="user,x"), by="user")
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["rows"] == audit.actions["rows"].sum() == len(frame)
    assert all(finding.advice for finding in audit.findings)
    assert audit.to_frame().height == len(audit.findings)
    assert ("No alarm" in repr(audit)) == audit.sound


@pytest.mark.parametrize(("by", "words"), [("nowhere", "no column"), ("click", "before the action"), ("x", "500")])
def test_a_bad_by_is_refused(by, words):
    with pytest.raises(replay.ReplayError, match=words):
        replay.audit(ads(1000).scan(), by=by)


def test_the_command_prints_what_the_library_returns(tmp_path):
    ads(1000).changed(action=pl.format("<b>${}$", "action")).frame.write_csv(path := tmp_path / "log.csv")
    page = tmp_path / "audit.html"
    run = CliRunner().invoke(main, ["audit", str(path), "--by", "segment", "--json", "--report", str(page)])
    assert json.loads(run.stdout) == replay.audit(replay.scan(str(path)), by="segment").to_dict()
    assert "&lt;b&gt;$0$" in page.read_text()


def test_the_main_plot_marks_each_action():
    audit = ads(1000).audit()
    marks = audit.plot(ax=Figure().subplots()).lines[0].get_ydata()
    assert list(marks) == audit.actions["mean_weight"].to_list()


@pytest.mark.skipif(not OBD.exists(), reason="the Open Bandit sample is absent")
def test_the_open_bandit_samples():
    random, men, women = (
        replay.audit(replay.scan(OBD / f"{name}.csv")) for name in ("random/men/men", "bts/men/men", "bts/women/women")
    )
    assert random.findings == men.alarms == women.alarms == []
    assert men.ess == pytest.approx(655.7, abs=0.1)
    assert men.segments["segment"].to_list() == ["1", "2", "3"]
    assert "row 8410" in said(women, "dominant rows")
