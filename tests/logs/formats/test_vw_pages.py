"""Conditional-bandit and slate logs, as Vowpal Wabbit's own parser reads them."""

import json
from pathlib import Path

import pytest

import replay
from replay.errors import ReplayError
from replay.logs.formats import pages
from replay.logs.formats.source import FAULT, IGNORED, ROW
from tests.logs.formats.writers import make_events, named, read, saved, write_log

SAMPLES = Path(__file__).parents[4] / "shared/data/vw-pages"
CCB = "ccb shared |u a\nccb action |a x\nccb action |a y\nccb action |a x\n"
SLATE = "slates shared 0.8 |u a\nslates action 1 |a\nslates action 0 |b\nslates action 1 |c\nslates action 0 |b\n"
OUTCOME = {"_label_cost": -1, "_a": [1, 0], "_p": [0.75, 0.25]}
OTHER = {"_label_cost": 0.5, "_a": 2, "_p": 0.5}
SHOWN = [{"_a": 0, "_p": 1.0}, {"_a": [1, 0], "_p": [0.6, 0.4]}]


def ccb(*labels):
    return CCB + "".join(f"ccb slot {label}|s\n" for label in labels)


def slate(*labels):
    return SLATE + "".join(f"slates slot {label}|s\n" for label in labels)


def ccb_json(slots, outcomes, **others):
    context = {"u": 1, "_multi": [{"x": 1}, {"y": 1}, {"x": 1}], "_slots": slots}
    return json.dumps({"c": context, "_outcomes": outcomes, **others}) + "\n"


def slate_json(outcomes, homes=(1, 0, 1)):
    context = {"u": 1, "_multi": [{"_slot_id": home, "x": 1} for home in homes], "_slots": [{"a": 1}, {"b": 1}]}
    return json.dumps({"_label_cost": 2, "_outcomes": outcomes, "c": context}) + "\n"


def theirs(text):
    """For each labelled slot: its number, the places of its candidates and of its action, its cost and its chance."""
    vw = pytest.importorskip("vowpalwabbit", reason="the peer Vowpal Wabbit is not installed")
    is_json, is_slate = text.startswith("{"), text.startswith("slates") or "_slot_id" in text
    parser = vw.Workspace(f"{'--slates' if is_slate else '--ccb_explore_adf'} --quiet{' --dsjson' * is_json}")
    rows = []
    for record in filter(str.strip, text.splitlines() if is_json else text.split("\n\n")):
        examples = parser.parse(record.strip())
        labels = [example.get_label() for example in examples]
        actions, slots = ([label for label in labels if label.type == kind] for kind in (1, 2))
        for number, slot in enumerate(slots):
            if is_slate and slot.probabilities:
                own = [place for place, action in enumerate(actions) if action.slot_id == number]
                shown = slot.probabilities[0]
                rows.append((number + 1, own, own[shown.action], labels[0].cost, shown.score))
            elif not is_slate and slot.outcome:
                own, shown = sorted(set(slot.explicit_included_actions)), slot.outcome.action_probs[0]
                rows.append((number + 1, own or [*range(len(actions))], shown.action, slot.outcome.cost, shown.score))
    return rows


def check(path):
    expected, frame = theirs(path.read_text()), read(path)
    assert not frame[FAULT].count()
    rows, ids = frame.filter(frame[IGNORED].is_null()).to_dicts(), {}
    assert len(rows) == len(expected) > 0
    for row, (slot, own, shown, cost, chance) in zip(rows, expected, strict=True):
        assert (row["slot"], own[row["candidates"].index(row["action"])]) == (slot, shown)
        assert (row["cost"], row["propensity"]) == pytest.approx((cost, chance))
        for place, id in zip(own, row["candidates"], strict=True):
            assert ids.setdefault((row[ROW], place), id) == id
    assert len({(page, id) for (page, _), id in ids.items()}) == len(ids)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="Vowpal Wabbit's samples of pages are not here")
@pytest.mark.parametrize(
    "name",
    ["ccb_losses.txt", "ccb_reuse_medium.dsjson", "ccb_simple_pdrop.json", "ccb_test.dat", "slates_simple.txt"],
)
def test_the_samples(name):
    check(SAMPLES / name)


DOUBTFUL = {
    "every chance": ccb("1:-1:0.5,0:0.25,2:0.25 0,1,2 ", "2:0:1 "),
    "included first": ccb("2,1 1:-1:0.5 "),
    "one included": ccb("2:-1:1 2 ", "0:1e-1:.5 "),
    "included twice, and a last comma": ccb("1:-1:0.5 1,1,2, "),
    "tags": ccb("1:-1:0.5 'top ", "0:0:0.5 0,2 low", "2:0:1 7"),
    "padding": CCB + "ccb  slot  1:0:0.5  2,1 |s\n",
    "no shared line": ccb("1:0:0.5 ").partition("\n")[2],
    "unlabelled below": ccb("1:0:0.5 ", "0,2 ", ""),
    "slate": slate("1:0.8 ", "0:0.6,1:0.4 'low "),
    "_inc": ccb_json([{"_inc": [1, 0]}, {"_inc": []}], [OUTCOME, OTHER]),
    "_inc in the outcome": ccb_json([{}], [OUTCOME | {"_inc": [0, 1]}]),
    "label in the slot": ccb_json([OUTCOME, OTHER], []),
    "fewer outcomes": ccb_json([{}, {}], [OUTCOME]),
    "ids out of order": ccb_json([{"_id": "a"}, {"_id": "b"}], [OUTCOME | {"_id": "b"}, OTHER | {"_id": "a"}]),
    "slate as JSON": slate_json(SHOWN),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_doubtful_cases(tmp_path, case):
    check(saved(tmp_path, DOUBTFUL[case]))


@pytest.mark.parametrize("format", ["ccb", "slates", "ccb_dsjson", "slates_dsjson"])
def test_generated_pages(tmp_path, format):
    check(write_log(tmp_path, format, make_events(30)))


def test_a_slots_features_join_the_shared_ones_and_each_candidate_keeps_its_own(tmp_path):
    text = CCB + "ccb slot 1:0:0.5 1,2 |s wide:2\nccb slot 0:0:1 |\n"
    slots = [{"_inc": [1, 2], "_id": "top", "s": {"wide": 2}}, {}]
    record = ccb_json(slots, [OUTCOME, OTHER], pdrop=0.75).replace('"u": 1', '"u": {"a": 1}')
    for content, space in (text, "a^"), (record, ""):
        frame = read(saved(tmp_path, content))
        assert [named(cell) for cell in frame["features"]] == [{"u^a": 1, "s^wide": 2}, {"u^a": 1}]
        offered = [[name for each in cell for name in named(each)] for cell in frame["candidate_features"]]
        assert offered == [[space + name for name in names] for names in ("yx", "xyx")]
    assert frame["weight"].to_list() == [4, 4]


def test_only_labelled_top_slots_make_a_shorter_page(tmp_path):
    text = "\n".join([ccb("1:0:0.5 ", ""), ccb("", "1:0:0.5 "), ccb("", "")])
    lines = [ccb_json([{}, {}], outcomes) for outcomes in ([OUTCOME, {"_a": 0, "_p": 1}], [{}, OUTCOME], [])]
    gap = "page with an unlabelled slot above a labelled one"
    for content in text, "".join(lines):
        assert read(saved(tmp_path, content)).select("slot", IGNORED).rows() == [
            *((1, None), (1, gap), (2, gap), (1, "unlabelled event"), (2, "unlabelled event"))
        ]
        assert read(saved(tmp_path, content), ["features"])[IGNORED].to_list() == [None, gap, gap, None, None]


def test_lines_that_are_no_pages_are_counted(tmp_path):
    page = [{}, {}], [OUTCOME, OTHER]
    text = '[{"offset":1}]\n{"RewardValue":1,"EventId":"e"}\n' + ccb_json(*page, _skipLearn=True) + ccb_json(*page)
    assert read(saved(tmp_path, text))[IGNORED].to_list() == [
        *("checkpoint", "dangling reward", "event marked _skipLearn", "event marked _skipLearn", None, None)
    ]


FAULTS = {
    "touches the |": [
        ccb("1:0:0.5", "0:0:0.5 "),
        ccb("1:0:0.5 1,2"),
        slate("1:0.8 ", "0:1 ").replace("0.8 |u", "0.8|u"),
    ],
    "a label is not": [ccb("1:0.5 "), ccb("1:0:0.5 1, 2 "), ccb("1:0:0.5 2:0:0.5 "), slate("1:0:0.8 ", "0:1 ")],
    "includes an action that the page lacks": [ccb("1:0:0.5 1,3 "), ccb_json([{"_inc": [1, "a"]}], [OUTCOME])],
    "shows an action that the page lacks": [ccb("3:0:0.5 "), ccb_json([{}], [{"_label_cost": 1}])],
    "does not include": [ccb("1:0:0.5 0,2 "), ccb_json([{"_inc": [0]}], [OUTCOME])],
    "the same action": [ccb("1:0:0.5 ", "1:0:0.5 "), ccb_json([{}, {}], [OUTCOME, OUTCOME])],
    "no slots": [CCB, ccb_json([], [])],
    "no actions": ["ccb shared |u\nccb slot 0:0:1 |s\n", slate_json(SHOWN, homes=[1, 1])],
    "not in the order": [ccb("1:0:0.5 ") * 2, ccb("1:0:0.5 ") + "ccb action |a\n"],
    "does not start with": [CCB + "ccb slots 1:0:0.5 |s\n"],
    "only spaces": [CCB + " \nccb slot 1:0:0.5 |s\n"],
    "names no slot": [slate("1:0.8 "), slate_json(SHOWN, homes=[0, 1, 1, 2])],
    "not every slot says": [slate("1:0.8 ", ""), slate_json(SHOWN[:1])],
    "shows an action that it lacks": [slate("2:0.8 ", "0:1 "), slate_json(SHOWN[::-1])],
    "more entries than _slots": [ccb_json([{}], [OUTCOME, OTHER])],
    "differ in length": [ccb_json([{}], [OUTCOME | {"_p": [1]}])],
    "_inc is not a list": [ccb_json([{"_inc": 1}], [OUTCOME])],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_marks_its_whole_page_and_no_other(tmp_path, cause):
    for page in FAULTS[cause]:
        if page.startswith("{"):
            sound = slate_json(SHOWN) if "_slot_id" in page else ccb_json([{}, {}], [OUTCOME, OTHER])
        else:
            sound = slate("1:0.8 ", "0:1 ") if page.startswith("slates") else ccb("1:0:0.5 ", "0:0:0.5 ")
        frame = read(saved(tmp_path, "\n".join([sound, page, sound])))
        assert frame[FAULT][[0, 1, -2, -1]].count() == 0
        assert set(frame[ROW][2:-2]) == {sound.count("\n") + 2}
        assert {cause in fault for fault in frame[FAULT][2:-2]} == {True}, page


def test_a_page_over_the_limit_lists_no_candidates(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "MAX_OFFERS", 5)
    frame = read(saved(tmp_path, ccb("1:0:0.5 1,2 ", "0:0:0.5 ") + "\n" + ccb("1:0:0.5 1,2 ")))
    assert frame["candidates"].list.len().to_list() == [0, 0, 2]
    assert "over the limit" in frame[FAULT][0]


KINDS = {"cb_adf": "single-action", "dsjson": "single-action", "ccb": "conditional-bandit", "slates": "slate"}


@pytest.mark.parametrize("formats", [("cb_adf", "ccb", "slates"), ("dsjson", "ccb_dsjson", "slates_dsjson")])
def test_a_record_of_another_kind_is_refused_even_with_skip_invalid(tmp_path, formats):
    paths = {format: write_log(tmp_path, format, make_events(2)) for format in formats}
    for first, second in ((one, other) for one in formats for other in formats if one != other):
        text, kind = paths[first].read_bytes(), KINDS[second.removesuffix("_dsjson")]
        line = text.count(b"\n") + 1
        with pytest.raises(ReplayError, match=f"line {line}: this is a {kind}.* read as {first}. .*of their own"):
            replay.scan(saved(tmp_path, text + paths[second].read_bytes()), skip_invalid=True).tally()
        with pytest.raises(ReplayError, match="same kind of page"):
            replay.scan([paths[first], paths[second]])
