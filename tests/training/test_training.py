import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError

ADS = [f"ad{n}" for n in range(5)]
ALWAYS = [f"always:{ad}" for ad in ADS]


def in_pieces(frame, size):
    return list(frame.iter_slices(size))


@pytest.mark.parametrize("size", [7, 100, 500])
def test_exp4_is_the_textbook_update_at_any_batch_size(clicks, size):
    frame, total, value = clicks[:500].with_columns(loss=1 - pl.col("click")).drop("click"), np.zeros(5), 0.0
    for ad, propensity, loss in frame.select("ad", "propensity", "loss").iter_rows():
        q = np.exp(-0.01 * total) / np.exp(-0.01 * total).sum()
        value += q[ADS.index(ad)] * loss / propensity / 500
        total[ADS.index(ad)] += loss / propensity
    run = replay.train(replay.scan(in_pieces(frame, size)), replay.Exp4(ALWAYS, rate=0.01, baseline=0), holdout=0)
    np.testing.assert_allclose(list(run.weights.values()), np.exp(-0.01 * total) / np.exp(-0.01 * total).sum())
    np.testing.assert_allclose(list(run.replay.experts.values()), (total / 500).clip(max=1))
    assert run.replay.value == pytest.approx(value)
    assert run.replay.regret == pytest.approx(value - total.min() / 500)
    assert run.replay.logged == pytest.approx(frame["loss"].mean())


@pytest.mark.parametrize("mode", ["ips", "rejection"])
def test_two_arms_under_a_skewed_logger(mode):
    rng = np.random.default_rng(0)
    good = rng.random(40_000) < 0.1
    click = rng.random(40_000) < np.where(good, 0.8, 0.2)
    log = replay.scan(pl.DataFrame({"action": good * 1, "propensity": np.where(good, 0.1, 0.9), "click": click}))
    even = replay.train(log, experts="uniform", mode=mode, holdout=0).replay
    assert even.value == pytest.approx(0.5, abs=4 * np.sqrt(2 / 40_000))
    assert even.rows == (40_000 if mode == "ips" else pytest.approx(4000, abs=4 * 4000**0.5))
    assert replay.train(log, "exp3", mode=mode).policy.predict_proba(pl.DataFrame({"x": [0]}))[0, 1] > 0.95


def test_the_defaults_learn_from_rare_clicks_where_the_textbook_does_not():
    world = replay.AdClicks(ads=10, click_rate=0.005)
    frame = pl.concat(world.frames(300_000)).with_columns(loss=1 - pl.col("click")).drop("click")
    log, pool = replay.scan(frame, context="device,country,hour,age,interest,returning"), list(world.ids)
    experts = {ad: f"always:{ad}" for ad in pool} | {
        "oracle": lambda x: world.ids.gather(world.click_rates(x).argmax(1))
    }
    assert replay.train(log, replay.Exp4(experts), holdout=0).weights["oracle"] > 0.9
    assert replay.train(log, replay.Exp4(experts, rate="theory", baseline=0), holdout=0).weights["oracle"] < 0.5


@pytest.mark.parametrize("learner", ["exp4", "s-exp3"])
def test_coding_spelling_and_splits_change_nothing(clicks, context, learner):
    clicks = clicks[:7000]

    def outcome(data, **options):
        run = replay.train(replay.scan(data, context=context, **options), learner)
        return run.policy.predict_proba(clicks[:300]), run.holdout.policies[0].verdict

    expected, verdict = outcome(clicks)
    respelled = clicks.with_columns(pl.col("ad").replace(ADS, list("edcba")))
    for (table, its_verdict), order in [
        (outcome(clicks.with_columns(click=100 - 100 * pl.col("click").cast(int)), loss="click"), 1),
        (outcome(clicks.with_columns(click=-pl.col("click")), loss="click"), 1),
        (outcome(in_pieces(clicks, 3333)), 1),
        (outcome(respelled), -1),
    ]:
        np.testing.assert_allclose(table[:, ::order], expected, atol=1e-6)
        assert its_verdict == verdict


def test_held_out_rows_teach_nothing(clicks, context, trained):
    flipped = clicks.with_columns(
        click=pl.when(pl.int_range(pl.len()) < 16_000).then("click").otherwise(pl.col("click").reverse())
    )
    other = replay.train(replay.scan(flipped, context=context), explore=0.1)
    np.testing.assert_array_equal(other.policy.predict_proba(clicks), trained.policy.predict_proba(clicks))
    assert other.holdout.policies[0].value != trained.holdout.policies[0].value


def test_experts_are_scored_only_on_rows_that_they_have_not_seen():
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(0)
    noise = {"x": rng.normal(size=8000), "action": rng.integers(2, size=8000), "click": rng.integers(2, size=8000)}
    log = replay.scan(pl.DataFrame(noise | {"propensity": 0.5}), context="x")
    run = replay.train(log, experts={"memoriser": DecisionTreeClassifier()})
    assert run.replay.experts["memoriser"] == pytest.approx(0.5, abs=4 / np.sqrt(run.replay.rows))


def test_a_policy_gets_no_verdict_on_its_own_rows(trained, clicks, world, tmp_path):
    def verdict(data, **options):
        return replay.evaluate(replay.scan(data, **options), trained.policy).policies[0].verdict

    clicks.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "shuffled.csv")
    assert verdict(tmp_path / "shuffled.csv") == verdict(clicks, where="device = 'mobile'") == "not enough data"
    assert verdict(clicks[16_000:]) == verdict(pl.concat(world.frames(100_000, seed=1))) == "better"


def test_own_rows_are_known_by_their_order_where_contexts_repeat(clicks, world):
    first, second = (pl.concat(world.frames(20_000, "uniform", seed)) for seed in (1, 2))
    policy = replay.train(replay.scan(first, context="device"), "s-exp3", holdout=0).policy
    assert policy.doubts(replay.scan(first[5000:]))
    assert not policy.doubts(replay.scan(second))


@pytest.mark.parametrize("leak", [pl.format("page of {}", "ad"), pl.col("click") * pl.col("age").fill_null(9)])
@pytest.mark.usefixtures("few_trees")
def test_a_leak_cannot_produce_a_better(clicks, context, leak):
    run = replay.train(replay.scan(clicks.with_columns(later=leak), context=[*context, "later"]))
    assert run.holdout.policies[0].verdict == "not enough data"
    assert any("later" in reason for reason in run.holdout.policies[0].reasons)


def test_a_log_with_nothing_more_to_teach_does_no_harm(world):
    rng = np.random.default_rng(0)
    visitors = world.contexts(20_000, rng)
    rates = world.click_rates(visitors)
    logger = 0.9 * (rates == rates.max(axis=1, keepdims=True)) + 0.02
    shown = np.arange(20_000), (logger.cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    frame = visitors.with_columns(
        ad=world.ids.gather(shown[1]), propensity=logger[shown], click=rng.random(20_000) < rates[shown]
    )
    policy = replay.train(replay.scan(frame, context=visitors.columns), holdout=0).policy
    assert world.true_value(policy) > 0.97 * (logger * rates).sum(axis=1).mean()


def test_a_comparison_is_each_learner_alone(clicks):
    log = replay.scan(clicks, context="device")
    run = replay.train(log, ["exp4", "exp3-experts", "s-exp3"], experts=ALWAYS, rate=[0.001, "adaptive"])
    assert len(run.learners) == 6
    assert run.replay.value == max(each.value for each in run.learners)
    for each in run.learners:
        name, rate = each.name.split(" at ")
        alone = replay.train(log, name, experts=None if name == "s-exp3" else ALWAYS, rate=rate)
        assert each.value == pytest.approx(alone.replay.value)


@pytest.mark.parametrize("learner", [["--expert", "uniform", "--expert", "always:ad1"], ["--learner", "exp3"]])
def test_resuming_in_a_new_process_is_training_straight_through(cli, clicks, learner):
    for name, rows in {"a": clicks[:100], "b": clicks[100:200]}.items():
        rows.write_csv(f"{name}.csv")
    cli("train", "a.csv", *learner, "--rate", 0.1, "--holdout", 0, "-o", "p.replay")
    arguments = ["train", "b.csv", "--resume", "p.replay", "--holdout", "0", "-o", "p.replay"]
    subprocess.run([sys.executable, "-m", "replay_cli", *arguments], check=True, capture_output=True)
    cli("train", "a.csv", "b.csv", *learner, "--rate", 0.1, "--holdout", 0, "-o", "straight.replay")
    resumed, straight = (replay.load(name) for name in ("p.replay", "straight.replay"))
    np.testing.assert_allclose(resumed.predict_proba("a.csv"), straight.predict_proba("a.csv"))
    assert np.ptp(straight.predict_proba("a.csv")) > 0.01
    assert resumed.history.rows == 200
    assert "keeps its rate" in cli(*arguments, "--rate", 0.2, status=2)


def test_a_learner_is_no_expert_of_a_resumed_policy(clicks):
    log = replay.scan(clicks[:200])
    with pytest.raises(ReplayError, match="only in live play"):
        replay.train(log, resume=replay.train(log, experts={"a": "uniform"}).policy, experts={"a": replay.Exp3()})


def test_resuming_day_after_day_keeps_what_was_learned(world):
    policy = replay.train(world.log(30_000), holdout=0).policy
    first = world.true_value(policy, 20_000)
    for day in range(1, 8):
        policy = replay.train(world.log(3000, seed=day), resume=policy, holdout=0).policy
    assert world.true_value(policy, 20_000) > 0.98 * first


def test_the_loop_that_a_user_runs(cli, world, context):
    """Train, serve with exploration, log that traffic, evaluate on it, and resume."""
    rng = np.random.default_rng(5)
    pl.concat(world.frames(30_000)).write_csv("monday.csv")
    monday = cli("train", "monday.csv", "--context", ",".join(context), "--explore", 0.2, "-o", "p.replay", "--json")

    visitors = world.contexts(100_000, rng)
    visitors.write_parquet("visitors.parquet")
    cli("predict", "p.replay", "visitors.parquet", "-o", "served.csv", "--seed", 1)
    served = pl.read_csv("served.csv")
    rates = world.click_rates(visitors)[np.arange(100_000), served["action"].str.slice(2).cast(int)]
    visitors.hstack(served).with_columns(click=rng.random(100_000) < rates).write_parquet("tuesday.parquet")
    held_out = monday["holdout"]["policies"][0]
    assert held_out["verdict"] == "better"
    assert held_out["low"] < rates.mean() < held_out["high"]

    itself, uniform = cli("evaluate", "tuesday.parquet", "--policy", "p.replay", "--policy", "uniform", "--json")[
        "policies"
    ]
    assert itself["ess"] == pytest.approx(100_000)
    assert uniform["verdict"] == "worse"
    assert uniform["low"] < world.true_value("uniform") < uniform["high"]

    before = world.true_value("p.replay")
    cli("train", "tuesday.parquet", "--resume", "p.replay", "--holdout", 0, "-o", "p.replay")
    assert world.true_value("p.replay") > before
    assert cli("show", "p.replay", "--json")["rows"] == 124_000


@pytest.mark.parametrize("learner", ["exp4", "s-exp3"])
def test_the_open_bandit_sample_is_too_small_to_show_a_win(cli, open_bandit, learner):
    output = cli("train", open_bandit / "bts/men/men.csv", "--learner", learner, "--require-better", status=3)
    assert "not enough data" in output
    assert all(label in output for label in ("production", "learner while learning", "trained policy, held-out"))


def test_a_floor_price_is_trained_saved_and_resumed(cli):
    rng = np.random.default_rng(0)
    floor = rng.uniform(0, 2, 60_000)
    frame = pl.DataFrame({"action": floor, "propensity": 0.5, "reward": floor * (rng.uniform(0, 1.5, 60_000) > floor)})
    frame[:40_000].write_parquet("a.parquet")
    frame[40_000:].write_parquet("b.parquet")
    assert (
        cli("train", "a.parquet", "--learner", "fkm", "-o", "p.replay", "--json")["holdout"]["policies"][0]["verdict"]
        == "better"
    )
    cli("train", "b.parquet", "--continuous", "--resume", "p.replay", "-o", "p.replay")
    assert replay.load("p.replay").predict(frame, seed=0)["action"].mean() == pytest.approx(0.75, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 1}, "--holdout"),
        ({"explore": 2}, "--explore"),
        ({"learner": "exp5"}, "Did you mean"),
        ({"learner": "exp3", "experts": "uniform"}, "takes no experts"),
        ({"experts": "logstic"}, "no expert called"),
        ({"experts": [3]}, "is not a policy"),
        ({"experts": [replay.Exp3()]}, "only in live play"),
        ({"learner": "monster", "baseline": 0}, "takes no baseline"),
        ({"rate": "fast"}, "rate"),
        ({"resume": "uniform"}, "saved policy"),
    ],
)
def test_bad_settings_are_refused(clicks, context, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.train(replay.scan(clicks, context=context), **options)
