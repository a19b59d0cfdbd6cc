"""An unfitted estimator is as good an expert, and as true a reward model, however it is wrapped."""

import numpy as np
import polars as pl
import pytest
import sklearn
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import replay

ROWS = 9000
RNG = np.random.default_rng(0)
CONTEXTS = pl.DataFrame({"x": RNG.normal(size=ROWS), "device": RNG.choice(["tv", "phone"], ROWS)})
TASTES = CONTEXTS.select(a="x", b=-pl.col("x"), c=2 * (pl.col("device") == "tv") - 1.0).to_numpy()
RATES, SHOWN = expit(TASTES - 2.5), RNG.integers(3, size=ROWS)
CLICKED = RNG.random(ROWS) < RATES[np.arange(ROWS), SHOWN]
FRAME = CONTEXTS.with_columns(ad=np.array(list("abc"))[SHOWN], propensity=1 / 3, click=CLICKED.astype(int))
LOG = replay.scan(FRAME, context="x,device")


def picking(text, numbers=("x",), *later):
    columns = make_column_transformer((OneHotEncoder(), text), (make_pipeline(SimpleImputer()), numbers))
    return make_pipeline(columns, *later, LogisticRegression())


WRAPPED = {
    "search": GridSearchCV(LogisticRegression(), {"alpha": [1e6, 1]}, cv=2),
    "calibrated": CalibratedClassifierCV(LogisticRegression(), cv=2),
    "bagging": BaggingClassifier(LogisticRegression(), 3),
    "one against the rest": OneVsRestClassifier(LogisticRegression()),
    "vote": VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())]),
    "stack": StackingClassifier([("a", LogisticRegression())], cv=2),
    "balanced": LogisticRegression(class_weight="balanced"),
    "support vectors": LinearSVC(),
    "bagged margins": BaggingClassifier(LinearSVC(), 2),
    "vote of margins": VotingClassifier([("a", LogisticRegression()), ("b", RidgeClassifier())]),
    "ridge": make_pipeline(StandardScaler(), RidgeClassifier()),
    "selector of objects": picking(
        make_column_selector(dtype_include=object), make_column_selector(dtype_include="number")
    ),
    "selector of categories": picking(make_column_selector(dtype_include="category"), ["x"]),
    "search of columns": GridSearchCV(picking(["device"], ["x"]), {"logisticregression__alpha": [1e6, 1]}, cv=2),
    "naming the action": picking(["device", "ad"], ["x"]),
}


def share_of_the_gain(policy):
    earned, even = (policy.predict_proba(CONTEXTS) * RATES).sum(axis=1).mean(), RATES.mean()
    return (earned - even) / (RATES.max(axis=1).mean() - even)


@pytest.mark.parametrize("name", WRAPPED)
def test_as_an_expert(name):
    assert share_of_the_gain(replay.train(LOG, experts=[WRAPPED[name]], holdout=0).policy) > 0.95


@pytest.mark.parametrize("model", [*WRAPPED.values(), SGDClassifier()], ids=[*WRAPPED, "hinge"])
def test_as_a_reward_model(model):
    found = replay.evaluate(LOG, "always:a", reward_model=model, estimators="dm").policies[0].estimates["dm"]
    assert found == pytest.approx(RATES[:, 0].mean(), abs=4 * np.sqrt(RATES[:, 0].mean() * 3 / ROWS))


@pytest.mark.parametrize("name", ["search", "support vectors"])
def test_with_features_of_the_actions_it_is_one_model_with_crosses(name):
    log = replay.scan(FRAME, context="x,device", action_features=pl.DataFrame({"ad": list("abc"), "size": [1, 2, 4]}))
    assert share_of_the_gain(replay.train(log, experts=[WRAPPED[name]], holdout=0).policy) > 0.9


@pytest.mark.parametrize("name", ["search of columns", "vote", "ridge", "calibrated"])
def test_with_weights_and_metadata_routing(name):
    log = replay.scan(FRAME.with_columns(w=RNG.integers(1, 3, ROWS)), context="x,device", weight="w")
    with sklearn.config_context(enable_metadata_routing=True):
        assert share_of_the_gain(replay.train(log, experts=[WRAPPED[name]], holdout=0).policy) > 0.9


@pytest.mark.parametrize("name", ["support vectors", "naming the action", "selector of objects"])
def test_it_is_saved_and_opened_without_trust(name, tmp_path):
    policy = replay.train(LOG, experts=[WRAPPED[name]], holdout=0).policy
    opened = replay.load(policy.save(tmp_path / "p.replay"))
    np.testing.assert_array_equal(opened.predict_proba(CONTEXTS), policy.predict_proba(CONTEXTS))


@pytest.mark.parametrize(
    "model", [GaussianNB(), GridSearchCV(HistGradientBoostingClassifier(), {"max_iter": [9]}, cv=2)]
)
def test_one_that_takes_no_sparse_matrix_gets_a_column_of_many_labels(model):
    frame = FRAME.with_columns(site=pl.format("s{}", pl.Series(RNG.integers(150, size=ROWS))))
    assert replay.train(replay.scan(frame, context="x,device,site"), experts=[model]).weights


@pytest.mark.parametrize("expert", [replay.ActionClassifier(XGBClassifier(n_estimators=5)), WRAPPED["search"]])
def test_an_ad_with_no_click_or_one(expert):
    rare = FRAME.with_columns(click=pl.col("click") * (pl.col("ad") != "b"))
    for frame in rare, pl.concat([FRAME.filter(ad="b", click=1)[:1], rare]):
        policy = replay.train(replay.scan(frame, context="x,device"), experts=[expert], holdout=0).policy
        assert policy.predict_proba(CONTEXTS)[:, 1].mean() < 0.05


@pytest.mark.usefixtures("few_trees")
def test_every_expert_that_a_result_names_can_be_asked_for(trained):
    log = replay.scan(FRAME[:2000], context="x,device")
    run = replay.train(log, experts=[*trained.weights, "always:a"])
    assert list(run.weights) == [*trained.weights, "always:a"]
    assert len(set(run.replay.experts.values())) > 5
