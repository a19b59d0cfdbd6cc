"""Short days, other file types and reused policies must not change what a policy has learned."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import replay
from replay import ReplayError

pytestmark = pytest.mark.usefixtures("few_trees")

RNG = np.random.default_rng(0)
KIND, SHOWN = RNG.integers(3, size=(2, 3000))
LOG = pl.DataFrame({"kind": KIND, "ad": SHOWN, "prob": 1 / 3, "click": RNG.random(3000) < 0.1 + 0.5 * (KIND == SHOWN)})


def trained(frame, context="kind", **options):
    return replay.train(replay.scan(frame, context=context), holdout=0, **options).policy


def accuracy(policy, contexts):
    return policy.predict_proba(contexts)[np.arange(3000), KIND].mean()


@pytest.fixture(scope="module")
def policy():
    return trained(LOG)


@pytest.mark.parametrize("day", [LOG[:50].with_columns(click=False), LOG.filter(pl.col("ad") != 2)[:200]])
def test_a_day_without_clicks_or_without_an_action_loses_nothing(policy, day):
    assert accuracy(trained(day, resume=policy), LOG) > 0.95


def test_resuming_refuses_what_it_would_ignore(policy):
    with pytest.raises(ReplayError, match="lacks z"):
        trained(LOG.with_columns(z=1), "kind,z", resume=policy)
    with pytest.raises(ReplayError, match="--continuous"):
        replay.train(replay.FloorPrice().log(100), resume=policy)


def test_an_expert_that_was_trained_on_the_held_out_rows_gets_no_verdict():
    noise = LOG.with_columns(x=np.random.default_rng(1).random(3000), click=pl.col("click").shuffle(0))
    old = trained(noise, "x", experts=[DecisionTreeClassifier()])
    judged = replay.train(replay.scan(noise, context="x"), experts=[old, "uniform"]).holdout.policies[0]
    assert judged.lift.low > 0
    assert judged.verdict == "not enough data"


@pytest.mark.parametrize("learner", ["exp4", "s-exp3"])
@pytest.mark.parametrize(
    "values",
    [
        [datetime(2024, 3, 1) + timedelta(hours=8 * kind) for kind in range(3)],
        [datetime(2024, 3, 4 + kind).date() for kind in range(3)],
        pl.Series([0.1, 0.2, 0.3], dtype=pl.Float32),
    ],
)
def test_a_column_means_the_same_in_every_kind_of_file(learner, values, tmp_path):
    frame = LOG.with_columns(kind=pl.Series(values).gather(KIND))
    frame.write_csv(path := tmp_path / "log.csv")
    for source, contexts in (frame, path), (path, frame), (frame, frame.to_pandas()):
        assert accuracy(trained(source, learner=learner), contexts) > 0.9


def test_a_vector_stays_one_when_its_numbers_are_whole_or_text(tmp_path):
    frame = LOG.with_columns(kind=pl.Series(np.eye(3)[KIND]).arr.to_list())
    frame.write_ndjson(path := tmp_path / "log.jsonl")
    assert accuracy(trained(path), frame) > 0.95
    assert trained(frame).decide({"kind": [0, 0, 1]})[0] == 2


@pytest.mark.parametrize("text", ["kind,x\n0,1\n,\n2,1\n", "kind\n0\n\n2\n"])
def test_a_context_with_every_value_missing_keeps_its_row(policy, text, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    assert policy.predict(tmp_path / "rows.csv")["action"].to_list()[::2] == [0, 2]


def test_unlabelled_vw_lines_are_contexts_even_to_a_policy_that_reads_none(tmp_path):
    (tmp_path / "rows.vw").write_text("| a\n| b\n")
    assert trained(LOG, learner="exp3").predict(tmp_path / "rows.vw").height == 2


def test_an_open_log_is_offered_all_of_the_policys_actions(policy):
    rows = LOG.filter(pl.col("ad") == 0)
    np.testing.assert_array_equal(policy.predict_proba(replay.scan(rows)), policy.predict_proba(rows))


@pytest.mark.parametrize(("candidates", "action"), [("1|2", "2"), ([1, 2], 2), ([1.0, 2.0], 2.0)])
def test_a_decision_is_one_of_the_candidates_as_given(policy, candidates, action):
    assert policy.decide({"kind": 2}, candidates)[0] == action


def test_classifiers_of_the_action_take_pipelines_and_many_labels():
    frame = LOG.with_columns(site=(pl.int_range(pl.len()) % 400).cast(pl.String))
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), LogisticRegression())
    for expert in "classify:boosting", replay.ActionClassifier(pipeline):
        assert accuracy(trained(frame, "kind,site", experts=[expert]), frame) > 0.9
