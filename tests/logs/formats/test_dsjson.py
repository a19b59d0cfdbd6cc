import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import replay
from replay.errors import ReplayError
from replay.logs.formats.source import FAULT, IGNORED
from tests.logs.formats.writers import named, read, saved, uniform_ips


def record(context=None, **changes):
    label = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1, "a": [2, 1]}
    whole = label | {"c": {"_multi": [{"id": "x"}, {"id": "y"}], **(context or {})}} | changes
    return json.dumps({key: value for key, value in whole.items() if value is not None}) + "\n"


def test_pdrop_weighs_the_event_and_leaves_its_propensity(tmp_path):
    path = saved(tmp_path, record(pdrop=0.75) + record(_label_cost=0))
    assert uniform_ips(path)[0] == pytest.approx(4 * -1 * 0.5 / 0.5 / (4 + 1))


def test_lines_that_are_no_events_are_counted(tmp_path):
    lines = ['[{"offset":1}]\n', '{"RewardValue":1,"EventId":"e"}\n', "\n", record(), record(_skipLearn=True)]
    path = saved(tmp_path, "".join([*lines, record(_label_cost=None), record(a=[]), record(_skipLearn=False)]))
    assert read(path)[IGNORED].to_list() == [
        *("checkpoint", "dangling reward", None, "event marked _skipLearn"),
        *("unlabelled event", "event with no ranked actions", None),
    ]
    assert uniform_ips(path)[:2] == (-1, 2)


def test_labels_in_any_case_and_order_and_plain_json(tmp_path):
    late = '{"c":{"_multi":[{"_tag":"caf\\u00e9"},{}]},"_label_Cost":"2","_label_probability":1,"_label_Action":1}\n'
    plain = '{"u":3,"_multi":[{},{"_tag":7}],"_label_cost":-0.0,"_label_probability":0.5,"_labelIndex":1}\n'
    frame = read(saved(tmp_path, late + plain))
    assert frame.select("action", "cost").rows() == [("café", 2), ("7", 0)]
    assert named(frame["features"][1]) == {"u": 3}


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ({"k": 2.5, "z": 0, "s": "3", "t": True, "f": False, "n": None}, {"k": 2.5, "s=3": 1, "t": 1}),
        ({"u": {"a": 1, "v": {"k": 2}, "b": 3}}, {"u^a": 1, "v^k": 2, "u^b": 3}),
        ({"n": [4, 0, None, 6], "m": [7]}, {"n^0": 4, "n^2": 6, "m^0": 7}),
        ({"n": [{"a": 1}, {"b": "é"}]}, {"n^a": 1, "n^b=é": 1}),
        ({"d": {"_text": "a  b a"}, "_hidden": {"k": 1}, "_id": "x"}, {"d^a": 2, "d^b": 1}),
    ],
)
def test_features(tmp_path, context, expected):
    assert named(read(saved(tmp_path, record(context)))["features"][0]) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (record(_label_ca={"action": 1}), "continuous-action"),
        (record({"_multi": [{"_slot_id": 0}], "_slots": [{}]}), "slate"),
        (record({"_slots": [{}]}), "conditional-bandit"),
        (record(o=[{"v": 1, "_definitely_bad": True}]), "interaction-grounded"),
        (record(_labelIndex=2), "_labelIndex"),
        (record(pdrop=1), "pdrop"),
        (record(_label_cost="NaN"), "finite number"),
        (record(_label_probability=None), "the value is empty"),
        (record({"_multi": [{"__aid": 1}, {}]}), "outside the line"),
        (record()[:-9] + "\n", "not one whole JSON object"),
        ('{"c":' + "[" * 100_000 + "\n", "nested deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_line_and_cause(tmp_path, line, cause):
    with pytest.raises(ReplayError, match=f"line 2.*{cause}"):
        uniform_ips(saved(tmp_path, record() + line))


def test_since_uses_the_timestamp(tmp_path):
    days = [record(Timestamp=f"2024-03-0{day}T10:00:00.1234567Z") for day in (1, 2, 3)]
    assert replay.scan(saved(tmp_path, "".join(days)), since="2024-03-02").census().rows == 2


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{]é,: ', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('k"}', max_size=2), inner, max_size=3),
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(JSON)
def test_a_line_is_sound_just_when_pythons_parser_says_so(tmp_path, value):
    def is_sound(line):
        try:
            return isinstance(json.loads(line), dict)
        except ValueError:
            return False

    whole = json.dumps({"k": value}, ensure_ascii=False)
    # Escapes and digits are left alone, as the reader checks those only when it uses them.
    cuts = [at for at, mark in enumerate(whole) if mark in '{}[],:"' and "\\" not in whole]
    lines = [whole, *(whole[:at] for at in range(1, len(whole))), *(whole[:at] + whole[at + 1 :] for at in cuts)]
    faults = read(saved(tmp_path, "\n".join(lines)), format="dsjson")[FAULT]
    assert ["JSON" not in fault for fault in faults] == list(map(is_sound, lines))
