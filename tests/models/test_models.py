from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import replay
from replay.logs.formats.source import SPARSE
from replay.logs.sample import draw_sample
from replay.models.catalogue import estimator_named
from replay.models.effects.kernels import places
from replay.models.encoding import Encoder, Inputs
from replay.models.forest import ForestForEachAction
from replay.models.pairs import PairModel

ROWS = 4000
RNG = np.random.default_rng(0)
BEST = RNG.integers(2, size=ROWS)
SHOWN = (RNG.random(ROWS) < 0.25).astype(int)
TWO_ARMS = pl.DataFrame(
    {
        "action": SHOWN,
        "propensity": np.where(SHOWN, 0.25, 0.75),
        "click": RNG.random(ROWS) < 0.1 + 0.5 * (SHOWN == BEST),
    }
)


def share_right(x, experts=None, frame=TWO_ARMS):
    """How often the policy plays the better of two arms, which the column `x` gives away."""
    frame = frame.with_columns(x=x)
    policy = replay.train(replay.scan(frame, context="x"), experts=experts, holdout=0).policy
    return policy.predict_proba(frame)[np.arange(ROWS), BEST].mean()


@pytest.mark.parametrize(
    "expert",
    [
        *("effects", "kernel", "network", "logistic", "boosting", "forest", "tree"),
        *("classify:logistic", "classify:forest", ForestForEachAction()),
        *(Ridge(), LinearSVC(), GaussianNB(), KNeighborsClassifier(50), HistGradientBoostingRegressor(max_iter=20)),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["x"])), LogisticRegression()),
        replay.ActionClassifier(KNeighborsClassifier(50)),
    ],
    ids=lambda expert: str(expert)[:30],
)
def test_every_kind_of_estimator_learns_the_better_arm(expert):
    assert share_right(pl.Series(np.where(BEST, "red", "blue")), [expert]) == 1


@pytest.mark.parametrize(
    "x",
    [
        pl.Series(BEST == 1),
        pl.Series(np.where(BEST, np.nan, RNG.random(ROWS))),
        pl.Series([None if best else "seen" for best in BEST]),
        pl.Series(np.where(BEST, 1.7e9, 1.7e9 + 86_400)),
        pl.Series(RNG.integers(25, size=ROWS) * 2 + BEST),
        pl.Series(np.where(BEST, RNG.uniform(-1, 1, ROWS), RNG.choice([-1, 1], ROWS) * RNG.uniform(1, 2, ROWS))),
        pl.Series([datetime(2024, 1, 1, 3 + 12 * best) + timedelta(row) for row, best in enumerate(BEST)]),
        pl.Series([["all", f"tag{best}"] for best in BEST]),
        pl.Series([[0.5, float(best)] for best in BEST]),
        pl.Series([[{"name": f"w{2 * RNG.integers(40) + best}", "value": 1.0}] for best in BEST], dtype=SPARSE),
    ],
    ids=["truth", "missing", "missing label", "large", "ids", "curve", "time", "tags", "vector", "sparse"],
)
@pytest.mark.usefixtures("few_trees")
def test_the_default_pool_reads_any_kind_of_column(x):
    assert share_right(x) > 0.9


@pytest.mark.parametrize("expert", [None, "logistic", "boosting", "classify:logistic"])
@pytest.mark.usefixtures("few_trees")
def test_an_outcome_that_is_not_a_click(expert):
    revenue = TWO_ARMS.with_columns(click=pl.col("click") * RNG.lognormal(size=ROWS) - 0.1)
    assert share_right(pl.Series(BEST), expert, revenue) > 0.95


@pytest.mark.parametrize("name", ["effects", "kernel", "network", "logistic", "boosting"])
def test_predictions_are_calibrated_although_the_sample_favours_clicks(world, name):
    log = world.log(60_000)
    inputs = Inputs.of(log)
    sample = draw_sample(log, inputs.needs, size=12_000)
    model = PairModel.fit(estimator_named(name), Encoder.fit(sample, inputs), sample, sample.reward)
    assert sample.reward.mean() > 3 * log.census().mean_reward
    fresh = world.log(60_000, seed=1)
    predicted = np.concatenate(list(fresh.map(lambda batch: batch.at_logged(model.expected(batch)), inputs.needs)))
    clicked = np.concatenate(list(fresh.map(lambda batch: batch.reward)))
    # On rows that it has not seen, and at both ends: any model with an intercept gets its own sample's mean right.
    for rows in np.split(predicted.argsort(), 2):
        assert predicted[rows].mean() == pytest.approx(clicked[rows].mean(), rel=5 * np.sqrt(2 / clicked[rows].sum()))


def test_the_users_estimator_is_left_unfitted(clicks, context):
    given = HistGradientBoostingClassifier(max_iter=3)
    replay.train(replay.scan(clicks, context=context), replay.Exp4([given]))
    assert vars(given) == vars(HistGradientBoostingClassifier(max_iter=3))


@pytest.mark.parametrize("expert", [None, "logistic", "boosting", "classify:logistic"])
def test_ads_that_were_never_clicked_and_a_log_with_no_click(expert):
    frame = pl.DataFrame({"x": RNG.normal(size=ROWS), "action": RNG.integers(5, size=ROWS), "propensity": 0.2})
    rare = frame.with_columns(click=(pl.col("action") > 1) & pl.Series(RNG.random(ROWS) < 0.008))
    policy = replay.train(replay.scan(rare, context="x"), experts=expert).policy
    assert policy.predict_proba(frame)[:, 2:].sum(axis=1).mean() > 0.9
    with pytest.raises(replay.ReplayError, match="no expert can be fitted"):
        replay.train(replay.scan(frame.with_columns(click=0), context="x"), experts=expert)


@pytest.fixture(scope="module")
def catalogue():
    """10,000 ads, five a row. A visitor likes those whose price has the sign of their own number."""
    rng, rows = np.random.default_rng(1), 20_000
    price, x = rng.normal(size=10_000), rng.normal(size=rows)
    pools = (rng.integers(10_000, size=(rows, 1)) + np.arange(5) * 1999) % 10_000
    shown = pools[np.arange(rows), rng.integers(5, size=rows)]
    click = rng.random(rows) < expit(x * price[shown] - 2)
    frame = pl.DataFrame({"x": x, "pool": pools, "ad": shown, "propensity": 0.2, "click": click})
    return frame, pl.DataFrame({"ad": np.arange(10_000), "price": price})


@pytest.mark.parametrize("expert", [None, "network", "logistic", "boosting"])
def test_a_new_ad_with_known_features_gets_a_score(catalogue, expert):
    frame, ads = catalogue
    run = replay.train(replay.scan(frame, context="x", candidates="pool", action_features=ads), experts=expert)
    assert run.holdout.policies[0].verdict == "better"
    visitors = pl.DataFrame({"x": [2.0, -2.0], "pool": [["dear", "cheap"]] * 2})
    new = pl.DataFrame({"ad": ["dear", "cheap"], "price": [1.5, -1.5]})
    assert run.policy.predict(visitors, seed=0, action_features=new)["action"].to_list() == ["dear", "cheap"]


@pytest.mark.usefixtures("few_trees")
def test_features_may_come_with_each_candidate(catalogue, tmp_path):
    frame, ads = catalogue
    prices = ads["price"].to_numpy()[frame["pool"].to_numpy()]
    frame = frame.with_columns(about=pl.Series([[{"price": price} for price in row] for row in prices]))
    run = replay.train(replay.scan(frame, context="x", candidates="pool", candidate_features="about"))
    chosen = replay.load(run.policy.save(tmp_path / "p.replay")).predict_proba(frame).argmax(axis=1)
    assert (chosen == (prices * frame["x"].to_numpy()[:, None]).argmax(axis=1)).mean() > 0.85


@pytest.mark.parametrize(
    ("expert", "ads"), [("effects", 5), ("kernel", 5), ("network", 5), ("logistic", 5), ("logistic", 250)]
)
def test_scoring_many_rows_at_once_equals_scoring_each_alone(expert, ads):
    log = replay.AdClicks(ads, 0.1).log(6000)
    model = replay.train(log, experts=expert, holdout=0).policy.frozen.experts[0].model
    batch = next(log.map(lambda batch: batch, model.needs))
    alone = np.vstack([model.scores(batch.take(slice(row, row + 1))) for row in range(20)])
    np.testing.assert_allclose(model.scores(batch)[:20], alone, atol=1e-3)
    assert np.ptp(alone, axis=0).max() > 0.1


def test_places_are_those_of_searchsorted():
    rng = np.random.default_rng(0)
    for size in range(40):
        knots, values = np.sort(rng.integers(30, size=size)).astype("f4"), rng.integers(-1, 32, 200).astype("f4")
        np.testing.assert_array_equal(places(knots, values), np.searchsorted(knots, values))
