import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from replay.errors import ReplayError
from replay.logs.formats import events, open_sources
from replay.logs.formats.parsing.spans import Spans
from replay.logs.formats.source import FAULT, IGNORED
from tests.logs.formats.writers import make_events, named, read, saved, uniform_ips, write_log

SAMPLES = Path(__file__).parents[4] / "shared/data/vw"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())["files"] if SAMPLES.is_dir() else {}


@pytest.mark.skipif(not EXPECTED, reason="Vowpal Wabbit's sample files are not here")
@pytest.mark.parametrize("name", EXPECTED or ["absent"])
def test_vowpal_wabbits_own_files(name):
    expected, path = EXPECTED[name], SAMPLES / name
    if "refuse_as" in expected:
        with pytest.raises(ReplayError, match=expected["refuse_as"]):
            uniform_ips(path, format=expected["format"])
        return
    frame = read(path, ["action", "cost", "propensity", *open_sources(path)[0].options.keys() & {"candidates"}])
    labelled = frame.filter(pl.col(IGNORED).is_null())
    assert open_sources(path)[0].format == expected["format"]
    assert frame.height - labelled.height == expected["unlabelled_or_skipped_events"]
    assert labelled["cost"].sum() == pytest.approx(expected["sum_cost"])
    assert labelled["propensity"].min() == pytest.approx(expected["min_propensity"])
    if "K" in expected:
        chosen = (labelled["action"] - 1).to_list()
    else:
        chosen = [ids.index(action) for action, ids in labelled.select("action", "candidates").iter_rows()]
    assert chosen == expected["chosen_actions_0based"]
    ips = pytest.approx(expected.get("ips_uniform_pdrop_weighted", expected["ips_uniform"]))
    assert uniform_ips(path, actions=expected.get("K"))[:2] == (ips, expected["labelled_events"])


@pytest.mark.parametrize("format", ["cb", "cb_adf", "dsjson"])
def test_labels_are_those_that_vowpal_wabbit_reads(tmp_path, format):
    vw = pytest.importorskip("vowpalwabbit")
    path = write_log(tmp_path, format, make_events(200))
    workspace = vw.Workspace({"cb": "--cb 6", "cb_adf": "--cb_adf", "dsjson": "--cb_adf --dsjson"}[format], quiet=True)
    theirs = []
    for record in path.read_text("utf-8").strip().split("\n\n" if format == "cb_adf" else "\n"):
        parsed = workspace.parse(record)
        examples = [parsed] if format == "cb" else parsed[1:]
        costs = [
            (place, cost)
            for place, e in enumerate(examples)
            for cost in e.get_label(vw.LabelType.CONTEXTUAL_BANDIT).costs
        ]
        ((place, logged),) = [(place, cost) for place, cost in costs if cost.probability > 0]
        chosen, count = (logged.action, len(costs)) if format == "cb" else (place, len(examples))
        theirs.append((chosen, count, logged.cost, logged.probability))
    ours = [
        (action if format == "cb" else ids.index(action), len(ids), cost, propensity)
        for action, ids, cost, propensity in read(path).select("action", "candidates", "cost", "propensity").iter_rows()
    ]
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)  # It holds 32-bit floats.


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(-1e30, 1e30).filter(lambda x: x == 0 or abs(x) > 1e-30), min_size=1),
    st.sampled_from(["r", ".6f", ".8e", "+.3G"]),
)
def test_numbers_are_those_that_python_reads(values, style):
    texts = [repr(value) if style == "r" else format(value, style) for value in values]
    ours = Spans.lines("".join(f"{text}\n" for text in texts).encode()).numbers()
    np.testing.assert_allclose(ours, [float(text) for text in texts], rtol=1e-15)


def test_what_is_no_number():
    assert np.isnan(Spans.lines(b"\n-\n.\n1e\n1e+\n1.2.3\n5px\ne5\n--1\nnan\n").numbers()).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "|user age:0.5 returning |page:2 depth:3 lang:fr",
            {"user^age": 0.5, "user^returning": 1, "page^depth": 6, "page^lang=fr": 1},
        ),
        ("| a b|c d:1.5e1|e f", {"a": 1, "b": 1, "c^d": 15, "e^f": 1}),
        ("|f :4 :0 :5 |g :6", {"f^0": 4, "f^2": 5, "g^0": 6}),
        ("| 007 7:2 00x a:0", {"7": 3, "00x": 1}),
        ("| c:red|m\tt:12:30 # 日本:2", {"c=red|m": 1, "t=12:30": 1, "#": 1, "日本": 2}),
        ("|", {}),
        ("|" + "n" * 900 + " a" * 900, {"n" * 900 + "^a": 900}),
    ],
    ids=range(7),
)
def test_features(tmp_path, text, expected):
    assert named(read(saved(tmp_path, f"1:0:0.5 {text}\n"), ["features"])["features"][0]) == expected


def test_cb_actions_count_from_one(tmp_path):
    path = saved(tmp_path, "2:-1:0.5 'visit | a\n\n3:0:0.25 | b\n| unlabelled\n")
    assert replay.scan(path, actions=4).actions().to_list() == ["1", "2", "3", "4"]
    assert uniform_ips(path, actions=4)[:2] == (pytest.approx(-1 / 4 / 0.5 / 2), 2)


def test_cb_lines_without_a_list_offer_every_action(tmp_path):
    path = saved(tmp_path, "1 3:1:0.5 | a\n2:1:0.5 | a\n")
    assert uniform_ips(path, actions=4)[0] == pytest.approx((1 / 2 / 0.5 + 1 / 4 / 0.5) / 2)
    with pytest.raises(ReplayError, match=r"line 2: .*--actions"):
        uniform_ips(path)


def test_a_late_cb_list_is_not_overlooked(tmp_path):
    path = saved(tmp_path, "2:0:0.5 | a\n" * 9999 + "1 3:1:0.5 | a\n")
    with pytest.raises(ReplayError, match=r"line 10000: .*--candidates"):
        uniform_ips(path, actions=4)
    assert uniform_ips(path, actions=4, candidates="candidates")[0] == pytest.approx(1 / 10_000)


def test_cb_eval_lines_carry_a_policy(tmp_path):
    log = replay.scan(saved(tmp_path, "2 2:1:0.25 | a\n3 1:1:0.5 | a\n"), format="cb_eval", actions=3)
    assert replay.evaluate(log, {"it": "choice:choice"}).to_dict()["policies"][0]["estimates"]["ips"] == 2


@pytest.mark.parametrize(
    ("format", "record", "cause"),
    [
        ("cb", "2:1:0.5| a", "touches the"),
        ("cb", "2:1:0.5\t| a", "tab"),
        ("cb", "2:1:0.5:7 | a", "not action:cost:probability"),
        ("cb", "2:nan:0.5 | a", "not action:cost:probability"),
        ("cb", "0:1:0.5 | a", "whole number from 1"),
        ("cb", "red:1:0.5 | a", "whole number from 1"),
        ("cb", "2:1:0.", "has no |"),
        ("cb", "2:1:1.5 | a", "the value is 1.5"),
        ("cb", "2:1:0 | a", "the value is 0"),
        ("cb", "2:1 | a", "the value is empty"),
        ("cb", "ca 1.5:0:0.2 | a", "continuous"),
        ("cb_adf", "0:1:0.5 | a\n0:1:0.5 | b", "more than one labelled"),
        ("cb_adf", "0:1:0.5 | a\n \n| b", "only spaces"),
        ("cb_adf", "0:1:0.5 | a\nshared | s", "not the first"),
        ("cb_adf", "shared|s t\n0:1:0.5 | a", "shared touches"),
        ("cb_adf", "0:1:0.5 1:2 | a\n| b", "more than one label"),
        ("cb_adf", "shared | s", "no actions"),
        ("cb_adf", "ccb shared | s\nccb action | a", "ccb"),
        ("cb_adf", "slates shared 1 | s\nslates action 0 | a", "slate"),
        ("cb_adf", "shared graph 0,0,1 | s\n0:1:0.5 | a", "graph"),
    ],
)
def test_refusals_name_line_and_cause(tmp_path, format, record, cause):
    with pytest.raises(ReplayError, match="line 3") as refusal:
        uniform_ips(saved(tmp_path, f"1:0:0.5 | a\n\n{record}\n"), format=format)
    assert cause in str(refusal.value)


def test_adf_ids_follow_the_action_and_not_its_place(tmp_path):
    long = "|item " + "é" * 80
    text = f"shared\n0:1:0.5 |item  red \n{long}1\nbuy|item blue\n\n{long}2\n{long}1\n |item red\n7:1:0.5 |item red\n"
    first, second = read(saved(tmp_path, text)).to_dicts()
    assert first["candidates"][::2] == ["|item red", "buy"]
    assert second["candidates"][1:] == [first["candidates"][1], "|item red", "|item red#2"]
    assert second["candidates"][0] != second["candidates"][1]
    assert len(second["candidates"][0].encode()) <= 64
    assert (first["action"], second["action"]) == ("|item red", "|item red#2")


def test_shared_and_action_features_stay_apart(tmp_path):
    (event,) = read(saved(tmp_path, "shared |u hour:9\n|i red\n0:-1:0.8 |i blue\n|\n")).to_dicts()
    assert named(event["features"]) == {"u^hour": 9}
    assert list(map(named, event["candidate_features"])) == [{"i^red": 1}, {"i^blue": 1}, {}]


def test_unlabelled_events_are_contexts_to_predict_for(tmp_path):
    frame = read(saved(tmp_path, "| a\n| b\n\n| c\n| d\n"), ["features", "candidates"])
    assert frame.select("candidates", IGNORED).rows() == [(["| a", "| b"], None), (["| c", "| d"], None)]


def test_the_limit_on_candidates(tmp_path):
    frame = read(saved(tmp_path, "0:1:0.5 | a\n" + "| a\n" * events.MAX_CANDIDATES), ["action"])
    assert "limit" in frame[FAULT][0]
