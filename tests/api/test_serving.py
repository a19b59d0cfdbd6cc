"""Scores, ranks, and single decisions that skip Polars."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import replay
from replay.api import prediction


@pytest.fixture(scope="module")
def varied(clicks):
    stamps = pl.datetime(2026, 1, 1) + pl.duration(minutes=pl.int_range(pl.len()) * 7)
    blank = pl.when(pl.int_range(pl.len()) % 9 > 0).then("interest")
    return clicks[:6000].with_columns(at=stamps, interest=blank, shop=pl.int_range(pl.len()) % 4)


@pytest.fixture(scope="module")
def log(varied, context):
    return replay.scan(varied, context=[*context, "at", "shop"], categorical="shop")


ODD_VALUES = {
    "device": [None, "", "watch", " mobile ", "Mobile", 3],
    "interest": [None, float("nan"), float("inf"), 1e300, "0.5", np.float32(0.5), Decimal("0.5"), 2, True],
    "shop": [None, "2", 2.0, "2.0", np.int8(2), 99],
    "returning": [None, 1, 0.0, "true", np.True_],
    "at": [
        None,
        "2026-01-03 14:00",
        datetime(2026, 1, 3, 23, 30, tzinfo=timezone(timedelta(hours=-5))),
        datetime(2026, 2, 1, tzinfo=UTC),
    ],
}
RECIPES = {
    **{
        name: {"experts": name}
        for name in ("effects", "kernel", "network", "logistic", "boosting", "forest", "classifier")
    },
    "default": {},
    "limited": {"experts": "effects", "exclude": "ad0", "max_share": 0.5, "max_change": 0.5},
}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_one_decision_is_that_of_a_batch_whatever_the_values(log, varied, recipe, few_trees):
    policy = replay.train(log, holdout=0, explore=0.2, **recipe).policy
    rows = varied[:25].rows(named=True)
    rows += [rows[n] | {name: value} for name, values in ODD_VALUES.items() for n, value in enumerate(values)]
    for seed, row in enumerate(rows):
        offered = [None, ["ad3", "ad1", "new"], ("ad4", "ad2")][seed % 3]
        action, chance = prediction.decision(policy, row, offered, np.random.default_rng(seed).random())
        assert policy.decide(row, offered, np.random.default_rng(seed)) == (action, pytest.approx(chance, rel=1e-3)), (
            row
        )


def test_a_usual_decision_does_not_take_the_way_of_a_batch_and_threads_agree(trained, clicks, monkeypatch):
    policy, rows = trained.policy, clicks[:400].rows(named=True)
    expected = policy.predict_proba(clicks[:400])
    monkeypatch.delattr(prediction, "decision")

    def agrees(number):
        action, chance = policy.decide(rows[number])
        policy.decide(rows[number], ["ad1", f"new{number % 7}"])
        return chance == pytest.approx(expected[number, int(action[2:])])

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(agrees, range(400)))


def test_loading_and_deciding_import_neither_scikit_learn_nor_matplotlib(trained, clicks, tmp_path):
    path = trained.policy.save(tmp_path / "policy.replay")
    program = f"import sys, replay; replay.load({str(path)!r}).decide({clicks.row(0, named=True)}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "replay.api.deciding" in modules
    assert not {"sklearn", "matplotlib"} & set(modules)


@pytest.mark.parametrize("role", ["reward", "loss"])
def test_scores_are_in_the_outcomes_own_unit_and_sign(role):
    rng, truth = np.random.default_rng(0), np.array([[12.0, 15.0], [20.0, 11.0]])
    site, ad = rng.integers(2, size=(2, 8000))
    frame = pl.DataFrame({"site": site, "ad": ad, "propensity": 0.5, "euros": truth[site, ad] + rng.normal(size=8000)})
    policy = replay.train(replay.scan(frame, context="site", **{role: "euros"}), holdout=0).policy
    sites = pl.DataFrame({"site": [0, 1]})
    np.testing.assert_allclose(policy.scores(sites), truth, atol=5 / 2000**0.5)
    assert policy.rank(sites, 2).tolist() == ([[1, 0], [0, 1]] if role == "reward" else [[0, 1], [1, 0]])


def test_scores_are_calibrated_on_fresh_traffic(trained, world):
    fresh = pl.concat(world.frames(60_000, seed=9))
    scores = trained.policy.scores(fresh)[np.arange(len(fresh)), fresh["ad"].str.slice(2).cast(int)]
    for third in np.array_split(np.argsort(scores), 3):
        rate = fresh["click"].to_numpy()[third].mean()
        assert scores[third].mean() == pytest.approx(rate, abs=4 * (rate * (1 / len(third) + 3 / 16_000)) ** 0.5)


@pytest.mark.parametrize(
    "recipe", [{"learner": "s-exp3"}, {"experts": "classify:logistic"}, {"experts": "logger"}, {"experts": "rules"}]
)
@pytest.mark.usefixtures("few_trees")
def test_a_model_that_does_not_predict_the_outcome_gives_no_scores(clicks, recipe):
    policy = replay.train(replay.scan(clicks[:3000], context="device"), holdout=0, **recipe).policy
    with pytest.raises(replay.ReplayError, match="no model of the outcome"):
        policy.scores(clicks)
    assert sorted(policy.rank(clicks[:1], 5)[0]) == policy.actions.to_list()


def test_predict_keeps_columns_and_adds_the_top_actions_and_scores(cli, trained, clicks):
    trained.policy.save("p.replay")
    visitors = clicks[:50].with_columns(visitor=pl.format("00{}", pl.int_range(50)), pool=pl.lit("ad4|ad1"))
    visitors.write_csv("visitors.csv")
    flags = "predict", "p.replay", "visitors.csv", "--keep", "visitor,propensity", "--top", 3, "--scores", "--seed", 0
    found = pl.read_csv(cli(*flags).encode(), schema_overrides={"visitor": pl.String})
    scores = found.select("^s:.*$").to_numpy()
    assert found.columns[:5] == ["visitor", "logged propensity", "action", "propensity", "action_1"]
    assert found["visitor"].equals(visitors["visitor"])
    np.testing.assert_allclose(scores, trained.policy.scores(visitors))
    best = np.char.add("ad", np.argsort(-scores)[:, :3].astype(str))
    assert trained.policy.rank(visitors, 3).tolist() == best.tolist()
    is_greedy = (found.select("^action_.*$").to_numpy() == best).cumprod(axis=1) > 0  # It explores a tenth of the time.
    chances = found.select("^conditional_propensity_.*$").to_numpy()
    assert chances[is_greedy] == pytest.approx(np.broadcast_to(0.9 + 0.1 / np.array([5, 4, 3]), best.shape)[is_greedy])
    assert is_greedy[:, 2].any()
    few = pl.read_csv(cli(*flags, "--candidates", "pool").encode())
    assert few["action_3"].is_null().all()
    assert few.select("^s:.*$").to_numpy() == pytest.approx(scores[:, [1, 4]], rel=1e-5)
    assert "from 1 to" in cli(*flags[:3], "--top", 0, status=2)
    assert "Did you mean 'visitor'" in cli(*flags[:3], "--keep", "visitr", status=2)
