import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import replay
from replay import ReplayError

FRAME = pl.DataFrame(
    {
        "device": ["phone", "phone", "desk", "desk"],
        "ad": [2, 10, 2, 10],
        "propensity": [0.5, 0.5, 0.8, 0.2],
        "click": [1, 0, 1, 1],
        "new": [2, 2, 10, 10],
        "p_new": [0.7, 0.3, 0.7, 0.3],
        "s_2": [1, 1, 0, 5],
        "s_10": [0, 0, 1, 5],
    }
)
SEVENTY_THIRTY = (0.7 / 0.5 + 0.7 / 0.8 + 0.3 / 0.2) / 4
BY_DEVICE = (1 / 0.5 + 1 / 0.2) / 4


def ips(policy, frame=FRAME, **options):
    return replay.evaluate(replay.scan(frame, context="device", **options), {"it": policy})["it"].estimates["ips"]


def pipeline():
    steps = make_column_transformer((OneHotEncoder(), ["device"])), DecisionTreeClassifier()
    return make_pipeline(*steps).fit(pd.DataFrame({"device": ["phone", "desk"]}), [2, 10])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("prob:p_new", SEVENTY_THIRTY),
        (lambda frame: np.tile([0.7, 0.3], (len(frame), 1)), SEVENTY_THIRTY),
        (lambda frame: pd.DataFrame({10: [0.3] * len(frame), 2: 0.7}), SEVENTY_THIRTY),
        # As text, the classes sort as "10", "2": the opposite of the log's order.
        (DummyClassifier().fit(np.zeros((10, 1)), ["2"] * 7 + ["10"] * 3), SEVENTY_THIRTY),
        (replay.Greedy(DummyClassifier().fit(np.zeros((3, 1)), [2, 2, 10])), (1 / 0.5 + 1 / 0.8) / 4),
        ("always:10", 1 / 0.2 / 4),
        ("choice:NEW", BY_DEVICE),
        ("scores:s_*", (1 / 0.5 + 0.5 / 0.2) / 4),
        (pl.when(pl.col("device") == "phone").then(2).otherwise(10), BY_DEVICE),
        (lambda frame: [2 if device == "phone" else 10 for device in frame["device"]], BY_DEVICE),
        (pipeline(), BY_DEVICE),
    ],
)
def test_pencil_and_paper(policy, expected):
    assert ips(policy) == pytest.approx(expected)


def test_an_object_in_a_file_or_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_rules.py").write_text(
        "def rule(frame):\n    return (frame['device'] == 'desk').cast(int) * 8 + 2\n"
    )
    assert ips("my_rules.py:rule") == ips("my_rules:rule") == pytest.approx(BY_DEVICE)
    with pytest.raises(ReplayError, match=r"has no 'rules'\. It has rule"):
        ips("my_rules.py:rules")


def test_the_best_ad_is_not_among_the_candidates():
    frame = FRAME.with_columns(pool=pl.Series([[2, 3, 4], [10, 2], [2, 10], [10, 3]]))
    assert ips("always:10", frame, candidates="pool") == pytest.approx((1 / 3 / 0.5 + 1 / 0.2) / 4)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (42, "The policy 'it' is 42, which is not a policy"),
        ("unifrom", "is not a policy"),
        ("always:3", "no action '3'"),
        ("choice:click", "the outcome"),
        ("scores:t_*", "No column matches"),
        ("prob:s_2", r"row 4, column 's_2'"),
        ("missing.replay", "no policy file"),
        ("chioce:new", "no module 'chioce'"),
        (LogisticRegression(), "is not fitted"),
        (DummyClassifier().fit([[0], [1]], [0, 1]), "are not the log's actions"),
        (pl.col("p_new"), "prob:COLUMN"),
        (lambda frame: np.ones((len(frame), 2)), "adding up to 1"),
        (lambda frame: np.ones((len(frame), 3)) / 3, "shape"),
        (lambda frame: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_what_is_no_policy_gets_one_clear_error(policy, message):
    with pytest.raises(ReplayError, match=message):
        ips(policy)
