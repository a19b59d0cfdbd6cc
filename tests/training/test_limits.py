"""Bans, budgets and a limit on change, in training, judging and serving."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import replay
from benchmarks.limits import LIMITS, LOGGERS, Visits, measured

PRICED, FRESH = 20_000, 40_000
# Four standard errors of a share that was set on one sample and measured on another.
CHANCE = 4 * (0.25 / PRICED + 0.25 / FRESH) ** 0.5


@pytest.fixture(scope="module")
def log(clicks, context):
    return replay.scan(clicks, context=context)


def shares(policy, frame):
    return dict(zip(policy.actions, policy.predict_proba(frame).mean(axis=0), strict=True))


@pytest.mark.parametrize("logger", LOGGERS[:2])
@pytest.mark.parametrize("name", LIMITS)
def test_limits_hold_on_fresh_traffic_at_nearly_the_optimum_of_the_linear_programme(logger, name):
    gain, excess = measured(logger, LIMITS[name], 0, PRICED, FRESH, solved=600)
    assert 0.95 < gain < 1 + 1e-6
    assert excess < CHANCE


def test_a_budget_goes_to_the_rows_that_gain_most_from_it():
    frame = pl.DataFrame({"score_a": np.linspace(0.01, 1, 1000), "score_b": 0.0, "ad": ["a", "b"] * 500})
    log = replay.scan(frame.with_columns(propensity=0.5, click=pl.int_range(1000) % 7 == 0))
    chances = replay.Scorer("scores:score_*").constrain(log, max_share={"a": "30%"}).predict_proba(frame)[:, 0]
    assert chances.mean() == pytest.approx(0.3, abs=0.003)
    assert chances[:670].max() < 0.01
    assert chances[730:].min() > 0.99


def test_the_verdict_is_the_limited_policys_and_production_keeps_its_banned_rows(clicks, log, trained):
    best = trained.personalisation.action
    run = replay.train(log, exclude=best, explore=0.1)
    held = clicks[16_000:]
    chances = run.policy.predict_proba(held)
    weight = chances[np.arange(4000), held["ad"].str.slice(2).cast(int)] / held["propensity"].to_numpy()
    assert shares(run.policy, held)[best] == 0
    assert np.unique(chances.round(9)).tolist() == [0, 0.025, 0.925]
    assert run.holdout.policies[0].estimates["ips"] == pytest.approx((weight * held["click"].to_numpy()).mean())
    assert run.holdout.logged.value == pytest.approx(held["click"].mean())
    assert run.personalisation.action != best
    assert run.limits.cost.value == pytest.approx(run.holdout.policies[0].value - trained.holdout.policies[0].value)


def test_limits_from_the_command_line_are_shown_saved_and_kept_on_resuming(cli, clicks):
    clicks.write_csv("log.csv")
    train = "train", "log.csv", "-o", "p.replay"
    flags = "--context", "device,interest", "--expert", "effects", "--exclude", "ad1", "--max-share", "40%"
    found = cli(*train, *flags, "--max-share", "ad0=0.1", "--json")["limits"]
    assert (found["exclude"], found["max_share"], found["max_shares"]) == (["ad1"], 0.4, {"ad0": 0.1})
    assert found["shares"] == pytest.approx(shares(replay.load("p.replay"), clicks[16_000:]) | {"ad1": 0}, abs=1e-9)
    assert "--exclude ad1 --max-share 0.4 --max-share ad0=0.1" in cli("show", "p.replay")
    assert "banned" in cli(*train, "--resume", "p.replay", "--refit")
    reached = shares(replay.load("p.replay"), clicks)
    assert reached["ad1"] == 0
    assert reached["ad0"] < 0.102
    assert max(reached.values()) < 0.405


def test_a_resumed_policy_keeps_the_share_of_an_action_that_the_new_log_never_shows():
    rng = np.random.default_rng(0)

    def day(ads, rows):
        ad = rng.choice(list(ads), rows)
        click = rng.random(rows) < np.where(ad == "a", 0.3, 0.05)
        return pl.DataFrame({"x": rng.normal(size=rows), "ad": ad, "propensity": 1 / len(ads), "click": click})

    monday, tuesday = day("abcde", 10_000), day("bcde", 2000)
    first = replay.train(replay.scan(monday, context="x"), max_share=0.3, holdout=0).policy
    resumed = replay.train(replay.scan(tuesday, context="x"), resume=first, holdout=0).policy
    assert shares(resumed, tuesday)["a"] == pytest.approx(0.3, abs=0.004)


def test_constraining_replaces_one_kind_of_limit_and_drops_the_old_verdict(log, clicks, trained):
    limited = trained.policy.constrain(log, exclude="ad2").constrain(log, max_share=0.3)
    assert limited.history.holdout is None
    assert limited.explore == 0.1
    assert shares(limited, clicks)["ad2"] == 0
    assert max(shares(limited, clicks).values()) == pytest.approx(0.3, abs=0.003)
    freed = limited.constrain(log, exclude=[], max_share=1)
    np.testing.assert_array_equal(freed.predict_proba(clicks), trained.policy.predict_proba(clicks))


def test_a_constrained_scorer_gets_a_verdict_on_the_log_that_priced_it_and_can_be_saved(tmp_path):
    visits = Visits.of("softmax", 20_000, 0, 0)
    log = replay.scan(visits.frame, context="a,b,c")
    policy = replay.load(replay.Scorer("scores:score_*").constrain(log, max_change=0.3).save(tmp_path / "p.replay"))
    judged = replay.evaluate(log, {"limited": policy}).policies[0]
    assert judged.verdict == "better"
    assert visits.change(policy.predict_proba(visits.frame)) == pytest.approx(0.3, abs=CHANCE)
    action, chance = policy.decide(visits.frame.row(0, named=True))
    assert chance == pytest.approx(shares(policy, visits.frame[0])[action])


def test_a_scorer_that_is_not_fitted_cannot_be_constrained(log):
    with pytest.raises(replay.ReplayError, match="fit"):
        replay.Scorer(LogisticRegression()).constrain(log, max_share=0.5)


@pytest.mark.parametrize("learner", ["s-exp3", "exp3", "epsilon-greedy"])
def test_a_policy_without_scores_is_limited_too(clicks, learner):
    run = replay.train(replay.scan(clicks, context="device"), learner, holdout=0, exclude="ad0", max_share=0.3)
    reached = shares(run.policy, clicks)
    assert reached["ad0"] == 0
    assert max(reached.values()) < 0.304


def test_a_backtest_serves_the_limited_policy_in_every_period(clicks):
    timed = clicks.with_columns(at=pl.datetime(2026, 1, 1) + pl.duration(seconds=pl.int_range(20_000) * 17))
    result = replay.backtest(replay.scan(timed, context="device", time="at"), "s-exp3", exclude="ad0", max_share=0.3)
    assert [each.policy.constraints.exclude for each in result.periods] == [("ad0",)] * 3
    assert shares(result.policy, clicks)["ad0"] == 0


def test_a_banned_action_is_not_served_even_as_the_only_candidate(log, clicks, trained):
    policy, visitor = trained.policy.constrain(log, exclude="ad2"), clicks.row(0, named=True)
    assert policy.decide(visitor, ["ad2", "ad3"]) == ("ad3", 1.0)
    assert policy.rank(clicks[:1], 5)[0, -1] is None
    assert "ad2" not in policy.rank(clicks[:500], 5)
    with pytest.raises(replay.ReplayError, match="only actions that the policy excludes"):
        policy.decide(visitor, ["ad2"])
    with pytest.raises(replay.ReplayError, match="Context 1 offers only"):
        policy.predict(clicks, actions=["ad2"])


def test_the_rules_that_explain_a_limited_policy_keep_its_bans(log, clicks, trained):
    found = replay.explain(trained.policy.constrain(log, exclude="ad2", max_share=0.4), log, rules=3)
    assert "ad2" not in found.policy.rank(clicks[:500], 5)
    assert "not its limits on shares" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"max_share": 0.1}, "only 50% of the traffic"),
        ({"exclude": "ad0,ad1,ad2,ad3,ad4"}, "only 0%"),
        ({"exclude": "ad0,ad1", "max_change": 0.01}, "of production's traffic must move"),
        ({"max_share": {"ad0": 0.001}}, "exploration force traffic on ad0"),
        ({"exclude": "ad44"}, "Did you mean 'ad4'"),
        ({"max_share": 20}, "such as 0.2 or 20%"),
        ({"max_change": "some"}, "--max-change is 'some'"),
        ({"max_share": "ad0=0.2,ad0=0.3"}, "two shares"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(log, trained, limits, message):
    with pytest.raises(replay.ReplayError, match=message):
        trained.policy.constrain(log, **limits)
