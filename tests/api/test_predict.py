from pathlib import Path

import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError


def test_draws_follow_the_propensities_that_are_reported(trained, clicks):
    policy = trained.policy
    drawn, table = policy.predict(clicks, seed=1, all=True), policy.predict_proba(clicks)
    columns = [policy.actions.index_of(action) for action in drawn["action"]]
    np.testing.assert_array_equal(drawn["propensity"], table[np.arange(len(table)), columns])
    np.testing.assert_array_equal(drawn.select("^p:.*$"), table)
    assert table.min() == pytest.approx(0.1 / 5)
    error = np.sqrt((table * (1 - table)).sum(axis=0))
    assert (np.abs(np.bincount(columns) - table.sum(axis=0)) < 4 * error).all()
    assert policy.predict([clicks[:7], clicks[7:]], seed=1).equals(drawn[:, :2])
    assert not policy.predict(clicks).equals(policy.predict(clicks))


def test_the_order_and_types_of_columns_and_categories_do_not_matter(trained, clicks, tmp_path):
    rows = clicks[:500]
    rows.select(rows.columns[::-1]).rename(str.upper).write_csv(tmp_path / "rows.csv")
    recoded = rows.cast(
        {"device": pl.Enum(["tablet", "mobile", "desktop"]), "country": pl.Categorical, "hour": pl.Float32}
    )
    for data in (tmp_path / "rows.csv", recoded, rows.to_pandas()):
        np.testing.assert_array_equal(trained.policy.predict_proba(data), trained.policy.predict_proba(rows))


def test_a_single_decision_is_the_same_policy(trained, clicks):
    policy, rng = trained.policy, np.random.default_rng(0)
    rows = pl.concat(
        [clicks[:30], clicks[:1].with_columns(country=pl.lit("Atlantis"), age=None)], how="vertical_relaxed"
    )
    for row, expected in zip(rows.iter_rows(named=True), policy.predict_proba(rows), strict=True):
        action, propensity = policy.decide(row, rng=rng)
        assert propensity == pytest.approx(expected[policy.actions.index_of(action)])
    assert policy.decide(row, candidates=["ad3"]) == ("ad3", pytest.approx(1))
    with pytest.raises(ReplayError, match="lacks 'age'"):
        policy.decide({name: value for name, value in row.items() if name != "age"})


def test_the_command_honours_candidates_and_spares_its_inputs(cli, trained, clicks, context):
    trained.policy.save("p.replay")
    clicks[:200].select(*context, pool=pl.lit("ad4|brand new")).write_csv("rows.csv")
    drawn = pl.read_csv(cli("predict", "p.replay", "rows.csv", "--candidates", "pool", "--seed", 1, "--all").encode())
    assert drawn.columns == ["action", "propensity", "p:ad4", "p:brand new"]
    np.testing.assert_allclose(drawn["p:ad4"] + drawn["p:brand new"], np.ones(200))
    before = Path("rows.csv").read_bytes()
    assert "overwrite" in cli("predict", "p.replay", "rows.csv", "-o", "rows.csv", status=2)
    assert Path("rows.csv").read_bytes() == before
    clicks[:5].drop("age").write_csv("less.csv")
    assert "no column 'age'" in cli("predict", "p.replay", "less.csv", "-o", "out.csv", status=2)
    assert not Path("out.csv").exists()


def test_whole_number_ids_come_back_as_numbers():
    frame = pl.DataFrame({"action": [3, 12] * 50, "propensity": 0.5, "click": [0, 1] * 50})
    assert replay.train(replay.scan(frame), "exp3", holdout=0).policy.decide({})[0] == 12
