"""Tags and labels mean what Vowpal Wabbit's own package takes them for."""

import json

import numpy as np
import pytest

import replay
from replay.logs.formats import open_sources
from replay.logs.formats.source import FAULT, IGNORED
from tests.logs.formats.writers import saved

vw = pytest.importorskip("vowpalwabbit", reason="the peer Vowpal Wabbit is not installed")

ADS = [{"x": 1}, {"y": 1}]
UNPLACED = {"_label_cost": 2, "_label_probability": 0.25, "_label_Action": 2}
KEYS = UNPLACED | {"_labelIndex": 1}
RECORD = {"Action": 2, "Cost": 3, "Probability": 0.25}
LINES = {
    "text in an action": ("--cb_adf --json", {"u": 1, "_multi": [ADS[0], {"_label": "0:1:.5", "y": 1}]}),
    "record in an action": ("--cb_adf --json", {"u": 1, "_multi": [{"_label": RECORD, "x": 1}, ADS[1]]}),
    "text in c": ("--cb_adf --dsjson", {"a": [2, 1], "c": {"_multi": [ADS[0], {"_label": "0:-1:.5", "y": 1}]}}),
    "keys in c": ("--cb_adf --dsjson", {"a": [2, 1], "c": {**KEYS, "_multi": ADS}}),
    "keys twice": ("--cb_adf --dsjson", {**KEYS, "a": [2, 1], "c": {"_label_cost": 7, "_multi": ADS}}),
    "no a": ("--cb_adf --dsjson", {**KEYS, "c": {"_multi": ADS}}),
    "no _multi, text": ("--cb 3 --json", {"_label": "2:1:.5", "u": 1}),
    "no _multi, keys": ("--cb 3 --json", {"_label_Action": 3, "_label_Cost": 3, "_label_Probability": 0.25, "u": 1}),
    "no _multi, record": ("--cb 3 --json", {"_label": RECORD, "u": 1}),
    "no _multi, in c": ("--cb 3 --dsjson", {**UNPLACED, "a": [2, 1, 3], "c": {"u": 1}}),
}


def theirs(flags, line):
    """The action's number from 1, its cost and its probability; None if the line teaches nothing."""
    parsed = vw.Workspace(f"{flags} --quiet").parse(line)
    for place, example in enumerate(parsed if isinstance(parsed, list) else [parsed]):
        for label in example.get_label(vw.LabelType.CONTEXTUAL_BANDIT).costs:
            if label.probability > 0:
                return place if "adf" in flags else label.action, label.cost, label.probability
    return None


@pytest.mark.parametrize("case", LINES)
def test_json_labels(tmp_path, case):
    flags, line = LINES[case][0], json.dumps(LINES[case][1])
    (source,) = open_sources(saved(tmp_path, line))
    row = next(source.frames(list(source.schema))).row(0, named=True)
    number = row["candidates"].index(row["action"]) + 1 if "adf" in flags else row["action"]
    assert not row.get(FAULT)
    assert (None if row.get(IGNORED) else (number, row["cost"], row["propensity"])) == theirs(flags, line)
    assert (theirs(flags, line) is None) == (case == "no a")


def test_a_label_inside_an_action_is_no_part_of_its_id(tmp_path):
    events = [{"_multi": [{"_label": f"0:{cost}:.5", "x": 1}, {"y": 1}]} for cost in (0, 1)]
    events += [{"_multi": [{"x": 1}, {"y": 1, "_label": RECORD}]}]
    assert len(replay.scan(saved(tmp_path, "\n".join(map(json.dumps, events)))).actions()) == 2


def test_nor_is_a_tag_that_names_the_event(tmp_path):
    events = [{**KEYS, "_multi": [{"_tag": f"e{n}", "x": 1}, {"y": 1, "_tag": f"e{n}"}]} for n in range(5)]
    log = replay.scan(saved(tmp_path, "\n".join(map(json.dumps, events))))
    assert log.actions().to_list() == ['{"x":1}', '{"y":1}']


def events(tag, count=300):
    for event, shown in enumerate(np.random.default_rng(0).integers(3, size=count).tolist()):
        label = f"0:{-int(shown == 1)}:0.333"
        yield ["shared |u x", *(f"{label * (ad == shown)} {tag(event, ad, shown)}|a id{ad}" for ad in range(3))]


@pytest.mark.parametrize(
    "tag",
    [
        lambda e, ad, shown: f"'event{e}",
        lambda e, ad, shown: f"e{e}_{ad}",
        lambda e, ad, shown: f"e{e}" * (ad == shown),
    ],
    ids=["on each line", "numbered", "on the labelled line"],
)
def test_a_tag_that_names_the_event_changes_nothing(tmp_path, tag):
    def learned(tag):
        model = vw.Workspace("--cb_explore_adf --quiet")
        for event in events(tag):
            model.learn(event)
        text = "".join("\n".join(event) + "\n\n" for event in events(tag))
        log = replay.scan([saved(tmp_path, text, "1"), saved(tmp_path, text[: text.index("\n\n")], "2")])
        return model.predict(event), log.actions().to_list()

    assert learned(tag) == learned(lambda *_: "")
    assert len(learned(tag)[1]) == 3


def test_a_tag_that_comes_again_is_the_id(tmp_path):
    text = "".join("\n".join(event) + f" price:{n}\n\n" for n, event in enumerate(events(lambda e, ad, _: f"ad{ad}")))
    assert replay.scan(saved(tmp_path, text)).actions().to_list() == ["ad0", "ad1", "ad2"]
