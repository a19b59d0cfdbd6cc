"""What narrows an interval: the context, and groups of actions."""

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import power
from replay import ReplayError


def made(maker, seed=0, **settings):
    return maker(np.random.default_rng(seed), **settings)


def width(found):
    return found.lift.high - found.lift.low


@pytest.mark.parametrize(
    "settings", [{}, {"baseline": True}, {"curved": True}, {"users": 1500, "baseline": True}], ids=str
)
def test_the_context_takes_off_what_it_foretells(settings):
    trial = made(power.dense, **settings)
    found = trial.judged().policies[0]
    assert found.estimator == "adjusted"
    noise = 3.92 * (0.2 / len(trial.frame)) ** 0.5 * (2 if settings.get("baseline") else 1)  # All that is left.
    assert 0.95 * noise < width(found) < 1.2 * noise
    assert found.lift.low < trial.lift < found.lift.high


def test_adjustment_serves_metrics_and_training_and_any_coding(tmp_path):
    trial = made(power.dense)
    found = trial.judged().policies[0]
    trial.frame.with_columns(pl.col("reward") * -100 + 1e6, click=pl.col("a") > 9).write_csv(tmp_path / "log.csv")
    log = replay.scan(tmp_path / "log.csv", loss="reward", **trial.scan)
    assert vars(replay.evaluate(log, "always:1").policies[0].lift) == pytest.approx(
        {
            name: -100 * each
            for name, each in zip(vars(found.lift), np.array([*vars(found.lift).values()])[[0, 2, 1]], strict=True)
        }
    )
    log = replay.scan(
        trial.frame.with_columns(click=pl.col("c") > 0), reward="click", context="a,b,site", categorical="site"
    )
    metric = replay.evaluate(log, "always:1", metrics="reward").policies[0].metrics["reward"]
    assert width(metric) == pytest.approx(width(found), rel=0.03)
    longer = made(power.dense, rows=10_000, effect=0.2)
    assert replay.train(replay.scan(longer.frame, **longer.scan), "exp3").holdout.policies[0].estimator == "adjusted"


def test_a_context_that_foretells_nothing_changes_nothing():
    frame = made(power.dense).frame.with_columns(
        noise=pl.int_range(pl.len()).cast(str), c=pl.col("c").round(1).replace(0, None)
    )
    plain, told = (
        replay.evaluate(replay.scan(frame, context=each), "always:1").policies[0] for each in (None, "c,noise")
    )
    assert (told.estimator, told.lift) == ("snips", plain.lift)


def test_a_wild_value_late_in_the_log_does_no_harm():
    trial = made(power.dense, rows=24_000)
    wild = trial.frame.with_columns(a=trial.frame["a"].scatter([23_000, 23_001], [1e12, float("inf")]))
    found, plain = (
        replay.evaluate(replay.scan(each, **trial.scan), "always:1").policies[0] for each in (wild, trial.frame)
    )
    assert width(found) == pytest.approx(width(plain), rel=0.02)


def test_estimated_propensities_cost_little_width():
    trial = made(power.estimated, rows=6000)
    x = trial.frame["a", "b"].to_numpy()
    chances = np.exp(np.column_stack([0 * x[:, 0], 0.7 * x]))
    logged = trial.frame.with_columns(
        propensity=(chances / chances.sum(axis=1, keepdims=True))[np.arange(6000), trial.frame["ad"]]
    )
    assert width(trial.judged().policies[0]) < 1.3 * width(replay.evaluate(replay.scan(logged), "always:1").policies[0])


@pytest.fixture(scope="module")
def catalogue():
    return made(power.catalogue, rows=8000, ads=200, groups=5, gain=0.05)


def test_groups_give_the_answer_of_a_log_of_groups(catalogue):
    frame, options = catalogue.frame, {"action_groups": "category", "estimators": "mips"}
    grouped = frame.with_columns(ad="category", propensity=0.2)
    expected = replay.evaluate(replay.scan(grouped), "choice:pick").policies[0]
    features = pl.DataFrame({"ad": range(200), "kind": [f"kind {ad % 5}" for ad in range(200)]})
    logs = [
        (replay.scan(frame, propensity="uniform"), options),
        (replay.scan(frame, logger="uniform"), options),
        (replay.scan(frame, propensity="uniform", action_features=features), {"action_groups": "kind"}),
        (replay.scan(frame.with_columns(pool=pl.lit(list(range(200)))), candidates="pool"), options),
    ]
    for log, asked in logs:
        found = replay.evaluate(log, "choice:pick", **asked).policies[0]
        assert (found.value, found.verdict, found.estimator) == (pytest.approx(expected.value), "better", "mips")
        assert width(found) == pytest.approx(width(expected), rel=0.1)
    alone = replay.evaluate(replay.scan(frame), "choice:pick").policies[0]
    assert (found.estimates["ips"], found.estimates["snips"]) == pytest.approx(tuple(alone.estimates.values()))
    assert width(alone) > 4 * width(found)
    assert "share a category" in catalogue.judged().policies[0].assumes


def test_a_logger_that_follows_the_context_needs_it_for_groups():
    rng, rows = np.random.default_rng(0), 6000
    keen = rng.random(rows) < 0.5
    chance = np.where(keen, 0.8, 0.2)
    group = 1 * (rng.random(rows) < chance)
    columns = {"keen": keen, "ad": 2 * rng.integers(50, size=rows) + group, "kind": group}
    frame = pl.DataFrame(
        columns | {"propensity": np.where(group, chance, 1 - chance) / 50, "click": rng.random(rows) < 0.1 + 0.3 * keen}
    )
    found = replay.evaluate(replay.scan(frame, context="keen"), "always:1", action_groups="kind").policies[0]
    assert found.lift.low < 0 < found.lift.high < 0.05  # The observed shares would give +0.09.
    with pytest.raises(ReplayError, match="--logger, or name all that it looked at in --context"):
        replay.evaluate(replay.scan(frame), "always:1", action_groups="kind")


def test_actions_that_differ_within_their_groups_cost_the_verdict():
    trial = made(power.catalogue, ads=200, groups=5, gain=0.03, own=0.04)
    found = trial.judged().policies[0]
    assert trial.lift < 0 < found.lift.value
    assert found.verdict == "not enough data"
    assert any("do not earn the same" in reason for reason in found.reasons)


def test_a_policy_whose_own_actions_stand_out_gets_no_verdict():
    frame = made(power.catalogue, ads=100, groups=2, gain=0.3).frame
    frame = frame.with_columns(click=pl.col("click") & (pl.col("ad") != pl.col("pick")))
    found = replay.evaluate(replay.scan(frame), "choice:pick", action_groups="category").policies[0]
    assert any("The actions that it picks differ" in reason for reason in found.reasons)


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("uniform", {"estimators": "mips"}, "Name that column with --action-groups"),
        ("uniform", {"action_groups": "categry"}, "Did you mean 'category'"),
        ("uniform", {"action_groups": "pick"}, "one group"),
        ("uniform", {"action_groups": "category", "estimators": "ips_clipped"}, "alone"),
        ("prob:propensity", {"action_groups": "category"}, "needs every action's"),
    ],
)
def test_groups_that_cannot_work_are_refused(catalogue, policy, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.evaluate(replay.scan(catalogue.frame), policy, **options)
