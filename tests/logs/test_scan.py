from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from replay import ReplayError
from replay.logs.needs import CHOICES, Needs
from replay.logs.sample import draw_sample

HEADER = "action,propensity,reward\n"


def written(tmp_path, text, name="log.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def rewards(log):
    return np.concatenate(list(log.map(lambda batch: batch.reward))).tolist()


def test_usual_names_are_found_in_any_case(tmp_path):
    roles = replay.scan(written(tmp_path, "Item_ID,PScore,COST\na,0.5,1\n")).roles
    assert (roles.action, roles.propensity, roles.outcome, roles.higher_is_better) == (
        "Item_ID",
        "PScore",
        "COST",
        False,
    )


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("action,item_id,propensity,click", {}, "'action' and 'item_id'"),
        ("action,propensity,click,loss", {}, "'click' and 'loss'"),
        ("action,prob,pscore,click", {}, "'prob' and 'pscore'"),
        ("action,propensity,click,x", {"context": "click"}, "the outcome"),
        ("action,propensity,click,user", {"context": "usr"}, "Did you mean 'user'"),
        ("action,propensity,click,x", {"context": "u_*"}, "No column matches"),
        ("action,propensity,click,x", {"where": "click = 1"}, "bias"),
        ("action,propensity,click,x", {"where": "ACTION = 'a'"}, "bias"),
        ("action,propensity,click,x", {"where": "x ="}, "SQL"),
        ("action,propensity,click,x", {"since": "2024-01-01"}, "--time"),
        ("action,propensity,click,x", {"actions": "a,a"}, "once"),
        ("action,propensity,click,x", {"actions": 10**7}, "1,000,000"),
    ],
)
def test_unclear_options_are_refused(tmp_path, header, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.scan(written(tmp_path, f"{header}\n1,1,1,1\n"), **options)


def test_context_is_never_guessed(clicks):
    with pytest.raises(ReplayError, match="--context device,country,hour,age,interest,returning"):
        replay.train(replay.scan(clicks))


def test_a_pattern_passes_over_the_action_and_outcome(clicks, context):
    assert list(replay.scan(clicks, context="*").roles.context) == context


@pytest.mark.parametrize(
    ("cell", "shown"), [("0", "0"), ("", "empty"), ("NaN", "nan"), ("-0.2", "-0.2"), ("1.5", "1.5")]
)
def test_a_bad_propensity_is_named(tmp_path, cell, shown):
    path = written(tmp_path, f"{HEADER}a,0.5,1\nb,0.5,0\na,{cell},1\n")
    with pytest.raises(ReplayError, match=f"(?i)log.csv, row 3.*'propensity'.*{shown}"):
        replay.evaluate(replay.scan(path), "uniform")
    log = replay.scan(path, skip_invalid=True)
    assert rewards(log) == [1, 0]
    assert log.tally().skipped == {"propensity is not a probability above 0 and at most 1": 1}


def test_the_first_bad_row_is_the_one_named(tmp_path):
    with pytest.raises(ReplayError, match=r"row 2.*'reward'.*'lots'"):
        rewards(replay.scan(written(tmp_path, f"{HEADER}a,0.5,1\nb,0.5,lots\n,2,1\n")))


def test_leading_zeros_make_another_ad(tmp_path):
    log = replay.scan(written(tmp_path, f"{HEADER}007,0.5,1\n7,0.5,0\n7.0,0.5,0\n10,0.5,0\n"))
    assert log.actions().to_list() == ["007", "7", "10"]


def test_a_late_fraction_and_numbered_files_are_read_in_order(tmp_path):
    for number in (1, 2, 10):
        written(tmp_path, HEADER + "a,1,0\n" * 200 + f"a,1,{number}.5\n", f"part{number}.csv")
    assert [reward for reward in rewards(replay.scan(tmp_path)) if reward] == [1.5, 2.5, 10.5]


def test_text_late_in_a_numeric_context_is_refused_with_its_fix(tmp_path):
    path = written(tmp_path, "zip," + HEADER + "1000,a,1,0\n" * 60_000 + "EC1,a,1,0\n")
    with pytest.raises(ReplayError, match=r"row 60001.*'EC1'.*--categorical"):
        replay.scan(path).fold(len, Needs.of(["zip"]))
    assert replay.scan(path, categorical="zip").fold(len, Needs.of(["zip"]))[0] == 60_001


@pytest.mark.parametrize(
    ("shown", "expected"),
    [([0, 2], ["0", "1", "2"]), ([1, 3], ["1", "2", "3"]), (["a", "b"], ["a", "b", "(never shown 1)"])],
)
def test_a_count_of_actions_includes_those_never_shown(shown, expected):
    frame = pl.DataFrame({"action": shown, "propensity": 0.4, "click": 1})
    assert replay.scan(frame, actions=3).actions().to_list() == expected
    with pytest.raises(ReplayError, match="shows 2"):
        _ = replay.scan(frame, actions=1).actions()


@pytest.mark.parametrize("cell", ["a|b|c", "a b c", '"a, b, c"', "\"['a', 'b', 'c']\"", "a;b;c"])
def test_candidates_as_text(tmp_path, cell):
    log = replay.scan(written(tmp_path, f"pool,{HEADER}{cell},b,0.5,1\n"), candidates="pool")
    assert replay.evaluate(log, "uniform")["uniform"].estimates["ips"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("pool", "message"), [(["b", "c"], "its row's pool"), (["a", "a"], "once"), ([], "one")])
def test_bad_candidates_are_refused(pool, message):
    frame = pl.DataFrame({"action": "a", "propensity": 0.5, "click": 1, "pool": [["a", "b"], pool]})
    with pytest.raises(ReplayError, match=f"row 2.*{message}"):
        replay.evaluate(replay.scan(frame, candidates="pool"), "uniform")


def test_arrays_follow_the_candidates_and_not_the_ids():
    pools = np.arange(10_000).reshape(-1, 5)
    frame = pl.DataFrame({"pool": pools, "action": pools[:, 2], "propensity": 0.2, "click": 1})
    shapes = list(replay.scan(frame, candidates="pool").map(lambda batch: batch.choices.codes.shape, CHOICES))
    assert shapes == [(2000, 5)]


@pytest.fixture
def days():
    times = [datetime(2024, 3, 1) + timedelta(hours=6 * n) for n in range(20)]
    return pl.DataFrame({"at": times, "x": np.arange(20) % 2, "action": "a", "propensity": 1.0, "reward": range(20)})


def test_since_until_and_where(days, tmp_path):
    days.write_csv(tmp_path / "days.csv")
    for data in (days, tmp_path / "days.csv"):
        log = replay.scan(data, time="at", since="2024-03-02", until="2024-03-04", where="x = 1")
        assert rewards(log) == [5, 7, 9, 11]
        assert log.locate(1).split(", ")[1].startswith("row 8")
    with pytest.raises(ReplayError, match="No row"):
        replay.evaluate(replay.scan(days, where="x = 5"), "uniform")


def test_training_refuses_rows_out_of_time_order(days):
    assert replay.train(replay.scan(days, time="at"), "exp3").rows == 20
    for shuffled in (pl.concat([days[10:], days[:10]]), [days[10:], days[:10]]):
        with pytest.raises(ReplayError, match=r"out of time order.*2024-03-01"):
            replay.train(replay.scan(shuffled, time="at"), "exp3")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=8), min_size=1, max_size=4), st.data())
def test_a_window_holds_the_same_rows_however_the_log_is_cut(parts, data):
    valid = [True, *parts[0]], *parts[1:]
    counter = iter(range(100))
    frames = [
        pl.DataFrame({"action": "a", "propensity": [float(ok) for ok in part], "reward": [next(counter) for _ in part]})
        for part in valid
    ]
    expected = pl.concat(frames).filter(propensity=1)["reward"].to_list()
    start = data.draw(st.integers(0, len(expected) - 1))
    stop = data.draw(st.integers(start + 1, len(expected)))
    log = replay.scan(frames, skip_invalid=True)
    assert rewards(log.between(start, stop)) == expected[start:stop]
    assert rewards(log) == expected
    assert rewards(log.between(start, stop)) == expected[start:stop]


def test_a_sample_is_bounded_keeps_the_clicks_and_weighs_up_to_the_log(clicks):
    sample = draw_sample(replay.scan(clicks), CHOICES, size=3000)
    assert len(sample) == pytest.approx(3000, abs=4 * 3000**0.5)
    assert sample.reward.sum() == clicks["click"].sum()
    assert sample.events.sum() == pytest.approx(len(clicks), abs=4 * (sample.events**2).sum() ** 0.5)


def test_padding_and_a_trailing_zero_do_not_make_new_ids_in_a_long_log():
    frame = pl.DataFrame({"ad": ["7", "a"] * 2000 + ["7.0", "a "], "prob": 0.5, "click": 0})
    assert replay.scan(frame).actions().to_list() == ["7", "a"]
    with pytest.raises(ReplayError, match="row 4003"):
        replay.evaluate(replay.scan(pl.concat([frame, frame[:1].with_columns(ad=pl.lit("\u00a0"))])), "prob:prob")
