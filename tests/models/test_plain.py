"""Trees and logistic regressions as plain arrays give scikit-learn's own answers."""

from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pytest
import skops.io
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import replay
from replay.models.plain import converted, peek, plain_of

CATEGORIES = {"categorical_features": [False, True, False, True], "max_iter": 8}
MODELS = [
    DecisionTreeClassifier(max_depth=6),
    DecisionTreeRegressor(max_leaf_nodes=30),
    RandomForestClassifier(5, min_samples_leaf=5),
    ExtraTreesRegressor(4, min_samples_leaf=5),
    HistGradientBoostingClassifier(max_iter=8),
    HistGradientBoostingClassifier(**CATEGORIES),
    HistGradientBoostingRegressor(**CATEGORIES),
]


def read_out(model):
    return converted(*peek(skops.io.dumps(model)))


def rows(seed, levels):
    """Two numbers and two columns of codes with gaps, a tenth of each missing."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(2, 2000)), rng.integers(levels, size=(2, 2000))
    table = np.column_stack([numbers[0], 3 * codes[0], numbers[1], codes[1]])
    target = (numbers[0] > 0.3) + codes[0] % 2 + (codes[1] % 3 == 0) * (numbers[1] < 0)
    return np.where(rng.random(table.shape) < 0.1, np.nan, table), target


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("estimator", MODELS, ids=lambda each: type(each).__name__)
def test_the_answers_are_scikit_learns(estimator, classes):
    (table, target), fresh = rows(0, 40), rows(1, 50)[0]
    labels = target if is_regressor(estimator) else np.array(list("wxyz"), object)[target % classes]
    model = clone(estimator).set_params(random_state=0).fit(table, labels)
    method = "predict" if is_regressor(model) else "predict_proba"
    for trees in plain_of(model), read_out(model):
        np.testing.assert_allclose(getattr(trees, method)(fresh), getattr(model, method)(fresh), atol=1e-12)
        assert is_regressor(model) or trees.predict(fresh).tolist() == model.predict(fresh).tolist()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("estimator", [LogisticRegression(), DummyClassifier()], ids=["logistic", "prior"])
def test_logistic_answers_are_scikit_learns(estimator, classes):
    (table, target), fresh = rows(0, 4), np.nan_to_num(rows(1, 5)[0])
    model = clone(estimator).fit(np.nan_to_num(table), target % classes)
    for plain in plain_of(model), read_out(model):
        np.testing.assert_allclose(plain.predict_proba(sparse.csr_array(fresh)), model.predict_proba(fresh), atol=1e-12)
        assert plain.predict(fresh).tolist() == model.predict(fresh).tolist()


def test_a_missing_value_is_refused_as_scikit_learn_refuses_it():
    table, target = rows(0, 4)
    with pytest.raises(ValueError, match="missing"):
        plain_of(LogisticRegression().fit(np.nan_to_num(table), target)).predict_proba(table)


def test_sparse_inputs_and_numbers_on_a_threshold():
    table = np.array([[0.1], [0.1 + 1e-7], [0.0], [0.3]])
    model = DecisionTreeRegressor().fit(table, np.arange(4.0))
    fresh = np.linspace(0.1, 0.1 + 1e-7, 50)[:, None]
    np.testing.assert_array_equal(plain_of(model).predict(sparse.csr_array(fresh)), model.predict(fresh))


@pytest.mark.filterwarnings("ignore:The solver 'liblinear'")
def test_what_they_cannot_stand_for_is_left_to_skops():
    table, target = rows(0, 40)
    others = [
        RandomForestClassifier(),
        LogisticRegression(solver="liblinear").fit(np.nan_to_num(table[:, :1]), target % 2),
        DecisionTreeClassifier().fit(table, np.column_stack([target, target % 2])),
        HistGradientBoostingRegressor(loss="poisson", max_iter=2).fit(table, target),
        HistGradientBoostingRegressor(**CATEGORIES).fit(table * 10, target),
    ]
    assert [plain_of(each) for each in others] == [read_out(each) for each in others] == [None] * 5


@pytest.mark.parametrize("field", ["children", "feature", "roots"])
def test_arrays_that_do_not_fit_together_are_never_walked(field):
    table, target = rows(0, 5)
    trees = plain_of(DecisionTreeRegressor(max_depth=3).fit(table, target))
    with pytest.raises(ValueError, match="do not fit"):
        replace(trees, **{field: getattr(trees, field) + 10_000}).predict(table)


def test_a_file_holds_the_built_in_experts_as_arrays(clicks, context, tmp_path):
    experts = ["tree", "forest", "boosting", "classify:tree", "classify:boosting", "logistic", "classify:logistic"]
    experts += [DummyClassifier()]
    policy = replay.train(replay.scan(clicks[:4000], context=context), experts=experts, rate=1e-6).policy
    path = policy.save(tmp_path / "policy.replay")
    assert not [name for name in ZipFile(path).namelist() if name.endswith(".skops")]
    np.testing.assert_allclose(replay.load(path).predict_proba(clicks[-500:]), policy.predict_proba(clicks[-500:]))
