"""However a model was fitted and the log is kept, our estimate is the one from its answers on the user's frame."""

import warnings
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import replay
from replay import ReplayError
from replay.storage.codec import Builder

ROWS, ADS = 1200, 4
LABELS, NUMBERS = ["ad", "zip", "device", "hour"], ["age", "ad", "hour"]
EVERY = [*LABELS, "age", "new"]


def logged(seed):
    """Ads numbered from 0, codes with leading zeros, missing text and numbers, and a number that is a label."""
    rng = np.random.default_rng(seed)
    zips, devices, hour, ad = (rng.integers(size, size=ROWS) for size in (4, 3, 3, ADS))
    age = rng.normal(size=ROWS).round(2)
    rate = expit(1.5 * (ad == zips) + 1.5 * (ad == devices) + (ad == hour + 1) + age * (ad - 1.5) / 2 - 2)
    columns = {
        "zip": np.array(["00501", "02134", "10001", "90210"])[zips],
        "device": [["tv", "phone", None][each] for each in devices],
        "hour": hour * 8,
        "age": age,
        "new": rng.random(ROWS) < 0.5,
    }
    return pl.DataFrame(columns | {"ad": ad, "propensity": 1 / ADS, "click": (rng.random(ROWS) < rate).astype(int)})


PAST, NOW = logged(0), logged(1)


def encoded(last, encoder=None, picks=LABELS):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, picks), (StandardScaler(), ["age"])), last)


def crossed(last=None, **options):
    return encoded(make_pipeline(PolynomialFeatures(interaction_only=True), last or LogisticRegression()), **options)


def with_a_column_made(frame):
    return frame.assign(late=frame["hour"] > 10)


def as_records(frame):
    return frame.drop(columns="device").to_dict("records")


def passing():
    options = {"remainder": "passthrough", "verbose_feature_names_out": False}
    return make_column_transformer((StandardScaler(), ["age"]), **options).set_output(transform="pandas")


def tree():
    return DecisionTreeClassifier(min_samples_leaf=15, random_state=0)


def filled(**options):
    return make_pipeline(SimpleImputer(**options), OneHotEncoder(handle_unknown="ignore", sparse_output=False))


def boosting(kind, **options):
    return kind(n_estimators=15, n_jobs=1, **options)


class Native:
    """Trains a library's own booster."""

    def __init__(self, library):
        self.library = library

    def fit(self, table, target):
        if self.library is lightgbm:
            return lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(table, target), 15)
        return xgboost.train(
            {"objective": "binary:logistic"}, xgboost.DMatrix(table, target, enable_categorical=True), 15
        )


FRAMES, ALL_THREE = ("pandas", "polars"), ("pandas", "polars", "array")
BOOSTERS = {
    "LightGBM": lambda: boosting(lightgbm.LGBMClassifier, verbose=-1),
    "LightGBM regressor": lambda: boosting(lightgbm.LGBMRegressor, verbose=-1),
    "LightGBM booster": lambda: Native(lightgbm),
    "XGBoost": lambda: boosting(xgboost.XGBClassifier, enable_categorical=True),
    "XGBoost regressor": lambda: boosting(xgboost.XGBRegressor, enable_categorical=True),
    "XGBoost booster": lambda: Native(xgboost),
    "calibrated LightGBM": lambda: CalibratedClassifierCV(boosting(lightgbm.LGBMClassifier, verbose=-1), cv=2),
    "histogram boosting": lambda: HistGradientBoostingClassifier(max_iter=15),
}
ON_NUMBERS = {
    "tree": tree,
    "forest": lambda: RandomForestClassifier(5, min_samples_leaf=10, random_state=0),
    "gradient boosting": lambda: GradientBoostingClassifier(n_estimators=15),
    "neighbours": lambda: KNeighborsClassifier(25),
    "network": lambda: make_pipeline(StandardScaler(), MLPClassifier(8, solver="lbfgs", max_iter=30, random_state=0)),
    "polynomial": lambda: make_pipeline(PolynomialFeatures(), StandardScaler(), LogisticRegression()),
    "union": lambda: make_pipeline(make_union(StandardScaler(), PolynomialFeatures()), GaussianNB()),
    "bagging": lambda: BaggingClassifier(tree(), 3, max_features=2, random_state=1),
}
ON_LABELS = {
    "one-hot": crossed,
    "ordinal": lambda: encoded(tree(), OrdinalEncoder(encoded_missing_value=-1)),
    "target encoder": lambda: encoded(tree(), TargetEncoder()),
    "margins": lambda: crossed(LinearSVC()),
    "ridge": lambda: crossed(Ridge()),
    "transformed target": lambda: TransformedTargetRegressor(crossed(PoissonRegressor(alpha=0.01))),
    "search": lambda: GridSearchCV(encoded(tree()), {"decisiontreeclassifier__max_depth": [5, 7]}, cv=2),
    "calibrated": lambda: CalibratedClassifierCV(crossed(LinearSVC()), cv=2),
    "vote": lambda: VotingClassifier([("a", crossed()), ("b", encoded(tree()))], voting="soft"),
    "stack": lambda: StackingClassifier([("a", crossed()), ("b", encoded(tree()))], cv=2),
    "one against the rest": lambda: OneVsRestClassifier(crossed()),
    "threshold": lambda: FixedThresholdClassifier(crossed()),
    "by position": lambda: crossed(picks=[0, 1, 2, 3]),
    "pipeline to LightGBM": lambda: encoded(BOOSTERS["LightGBM"]()),
}
ON_PANDAS = {
    "imputer": lambda: crossed(encoder=filled(strategy="most_frequent"), picks=["device", "zip"]).set_params(
        columntransformer__remainder="passthrough"
    ),
    "selector": lambda: make_pipeline(
        make_column_transformer(
            (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
        ),
        tree(),
    ),
    "imputer with indicators": lambda: crossed(
        encoder=filled(strategy="most_frequent", add_indicator=True), picks=["device"]
    ).set_params(columntransformer__remainder="passthrough"),
    "two stages": lambda: make_pipeline(passing(), crossed()),
    "dictionaries": lambda: make_pipeline(FunctionTransformer(as_records), DictVectorizer(), tree()),
    "own step": lambda: make_pipeline(FunctionTransformer(with_a_column_made), crossed(picks=[*LABELS, "late"])),
}
CASES = {
    **{(name, on): (make, NUMBERS) for name, make in (ON_NUMBERS | BOOSTERS).items() for on in ALL_THREE},
    **{(name, "categories"): (make, EVERY) for name, make in BOOSTERS.items()},
    **{(name, on): (make, EVERY) for name, make in ON_LABELS.items() for on in FRAMES},
    **{(name, "pandas"): (make, EVERY) for name, make in ON_PANDAS.items()},
    ("dropping the outcome", "pandas"): (crossed, [*EVERY, "propensity", "click"]),
    ("LightGBM behind code", "categories"): (
        lambda: make_pipeline(FunctionTransformer(pd.DataFrame), BOOSTERS["LightGBM"]()),
        EVERY,
    ),
    ("XGBoost behind a scaler", "categories"): (lambda: make_pipeline(passing(), BOOSTERS["XGBoost"]()), EVERY),
    ("one-hot", "array"): (lambda: make_pipeline(OneHotEncoder(), tree()), LABELS),
    ("LightGBM", "ordered categories"): (BOOSTERS["LightGBM"], EVERY),
}


def as_the_user_has_it(rows, on, columns):
    table = rows.select(columns) if on == "polars" else rows.select(columns).to_pandas()
    if "categories" in on:
        for name in LABELS:
            known = PAST[name].drop_nulls().unique().sort(descending=True).to_list()
            table[name] = pd.Categorical(table[name], known, ordered=on.startswith("ordered") and name == "zip")
    return table.to_numpy() if on == "array" else table


def answers(model, table):
    if isinstance(model, xgboost.Booster):
        return model.predict(xgboost.DMatrix(table, enable_categorical=True))
    if hasattr(model, "predict_proba"):
        return model.predict_proba(table)[:, 1]
    return model.decision_function(table) if hasattr(model, "decision_function") else model.predict(table)


def chances_by_hand(model, on, columns):
    tables = (as_the_user_has_it(NOW.with_columns(ad=pl.lit(ad, pl.Int64)), on, columns) for ad in range(ADS))
    return best(np.column_stack([answers(model, table) for table in tables]))


def best(scores):
    top = scores == scores.max(axis=1, keepdims=True)
    return top / top.sum(axis=1, keepdims=True)


def ips(chances):
    return (chances[np.arange(ROWS), NOW["ad"]] * NOW["click"].to_numpy()).mean() * ADS


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    NOW.write_csv(folder / "log.csv")
    NOW.write_csv(folder / "from R.csv", null_value="NA")
    NOW.write_parquet(folder / "log.parquet")

    @cache
    def scanned(on):
        files = ["log.csv", "log.parquet", *["from R.csv"] * (on != "polars")]
        kept = {name: folder / name for name in files} | {"Polars": NOW, "pandas": NOW.to_pandas()}
        found = {name: replay.scan(each) for name, each in kept.items()}
        return found | {"labels": replay.scan(folder / "log.csv", context=["hour", "age"], categorical="hour")}

    return scanned


@pytest.mark.parametrize(("name", "on"), CASES)
def test_the_estimate_is_the_one_from_the_models_own_answers(name, on, logs, tmp_path, monkeypatch):
    make, columns = CASES[name, on]
    with warnings.catch_warnings(action="ignore"):
        model = make().fit(as_the_user_has_it(PAST, on, columns), PAST["click"].to_numpy())
        chances = chances_by_hand(model, on, columns)
    assert np.ptp(chances, axis=0).max() > 0.4
    policy = replay.Scorer(model, columns=columns) if on == "array" else model
    for kept, log in logs(on).items():
        assert replay.evaluate(log, policy).policies[0].estimates["ips"] == pytest.approx(ips(chances)), kept

    monkeypatch.setattr(Builder, "_require_trust", lambda self, names: None)
    trained = replay.train(logs(on)["log.csv"], experts=[policy], holdout=0).policy
    np.testing.assert_allclose(replay.load(trained.save(tmp_path / "p.replay")).predict_proba(NOW), chances)


def test_a_frozen_model_and_a_classifier_of_the_action_are_fed_alike(logs):
    model = crossed().fit(as_the_user_has_it(PAST, "pandas", EVERY), PAST["click"].to_numpy())
    frozen = replay.evaluate(logs("pandas")["log.csv"], FrozenEstimator(model)).policies[0]
    assert frozen.estimates["ips"] == pytest.approx(ips(chances_by_hand(model, "pandas", EVERY)))

    won = PAST.filter(click=1)
    before, after = (as_the_user_has_it(rows, "categories", EVERY).drop(columns="ad") for rows in (won, NOW))
    chooser = BOOSTERS["LightGBM"]().fit(before, won["ad"].to_numpy())
    for log in logs("pandas").values():
        assert replay.evaluate(log, chooser).policies[0].estimates["ips"] == pytest.approx(
            ips(chooser.predict_proba(after))
        )


def test_lightgbm_with_marked_integers_and_an_ordered_category(logs):
    def table(rows):
        return rows.select(NUMBERS).to_pandas().astype({"hour": pd.CategoricalDtype([0, 8, 16], ordered=True)})

    model = BOOSTERS["LightGBM"]().fit(table(PAST), PAST["click"].to_numpy(), categorical_feature=["ad"])
    scores = np.column_stack([answers(model, table(NOW.with_columns(ad=ad))) for ad in range(ADS)])
    found = replay.evaluate(logs("pandas")["log.csv"], model).policies[0]
    assert found.estimates["ips"] == pytest.approx(ips(best(scores)))


def as_text(table):
    return np.asarray(table, object).astype(str)


@pytest.mark.parametrize(
    ("model", "changed", "message"),
    [
        (crossed(), pl.col("zip").cast(int), "such as '00501' in 'zip', but would get '501'"),
        (crossed(), pl.col("device").str.to_uppercase(), "such as 'phone' in 'device'"),
        (crossed(), pl.format("ad{}", "ad").alias("ad"), "whole numbers in 'ad'"),
        (crossed(), pl.col("ad") + 10, "such as 0 in 'ad'"),
        (ON_PANDAS["own step"](), pl.col("zip").cast(int), "in 'zip'"),
    ],
)
def test_a_column_that_is_not_as_it_was_fitted_is_refused(model, changed, message):
    model.fit(as_the_user_has_it(PAST, "pandas", EVERY), PAST["click"].to_numpy())
    with pytest.raises(ReplayError, match=message):
        replay.evaluate(replay.scan(NOW.with_columns(changed)), model)


@pytest.mark.parametrize("on", FRAMES)
def test_where_the_library_matters_and_is_not_recorded_the_user_is_asked(on):
    model = make_pipeline(FunctionTransformer(as_text), OneHotEncoder(handle_unknown="ignore"), tree())
    model.fit(as_the_user_has_it(PAST, on, LABELS), PAST["click"].to_numpy())
    with pytest.raises(ReplayError, match='frame="pandas"'):
        replay.evaluate(replay.scan(NOW), model)
    found = replay.evaluate(replay.scan(NOW), replay.Scorer(model, frame=on)).policies[0]
    assert found.estimates["ips"] == pytest.approx(ips(chances_by_hand(model, on, LABELS)))
