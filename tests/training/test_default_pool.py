"""What `train` does with no experts given: it chooses among models, follows change, and says what it gained."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import replay
from replay import ReplayError
from replay.learners.protocol import Problem
from replay.training.trainers.experts import ExpertTrainer

X = np.random.default_rng(9).normal(size=3000)


def rates(x, sign=1):
    return expit(sign * np.column_stack([x, -x, 0.5 + 0 * x]) - 1.5)


def rows(count, seed, rates=rates):
    rng = np.random.default_rng(seed)
    x, shown = rng.normal(size=count), rng.integers(3, size=count)
    click = rng.random(count) < rates(x)[np.arange(count), shown]
    return pl.DataFrame({"x": x, "action": shown, "propensity": 1 / 3, "click": click.astype(int)})


def train(frame, **options):
    return replay.train(replay.scan(frame, context="x"), **options)


def chances(policy):
    return policy.predict_proba(pl.DataFrame({"x": X}))


@pytest.fixture(scope="module")
def first():
    return train(rows(6000, 0))


def test_the_frozen_policy_is_the_leading_expert_alone():
    experts = {"good": lambda x: (x["x"] < 0).cast(int), "bad": "always:2"}
    run = train(rows(40, 0), experts=experts, holdout=0)
    assert 0.5 < run.weights["good"] < 0.999
    np.testing.assert_array_equal(chances(run.policy), np.eye(3)[(X < 0).astype(int)])


def test_an_expert_that_was_far_behind_recovers_when_the_world_changes():
    def favouring(ad):
        return lambda x: np.tile(0.1 + 0.5 * np.eye(3)[ad], (len(x), 1))

    frame = pl.concat([rows(20_000, 0, favouring(0)), rows(4000, 1, favouring(1))])
    run = train(frame, experts=["always:0", "always:1"], holdout=0)
    assert run.replay.experts["always:0"] > run.replay.experts["always:1"]
    assert run.weights["always:1"] > 0.99


def test_doubly_robust_losses_are_those_of_the_formula(first):
    model, frame = first.policy.trainer.experts["effects"].model, rows(50, 1)
    experts = {"ad 1": replay.Always(1)}
    trainer = ExpertTrainer(
        replay.Exp4().start(Problem(mode="ips", actions=3, experts=1, usual_loss=0.0)), experts, reward_model=model
    )
    batch = next(replay.scan(frame, context="x").map(lambda batch: batch, model.needs))
    guess = model.expected(batch)[:, 1]
    by_hand = guess + (frame["action"] == 1).to_numpy() * 3 * (frame["click"].to_numpy() - guess)
    assert trainer.learn(trainer.lesson(batch)).mean_expert_loss == pytest.approx([-by_hand.mean()])


def test_every_model_is_in_the_blend_or_set_aside_with_a_reason(first):
    assert sum(first.blend.values()) == pytest.approx(1)
    assert sorted([*first.blend, *first.set_aside, "blend", "logger"]) == sorted(first.weights)
    assert "fewer than 2,000 rows" in first.set_aside["network"]
    assert all(first.weights[name] == 0 for name in first.set_aside)


def test_resuming_follows_a_best_action_that_has_flipped(first):
    later = rows(3000, 1, lambda x: rates(x, -1))
    runs = first, train(later, resume=first.policy, holdout=0), train(later, holdout=0)
    stale, resumed, fresh = ((chances(run.policy) * rates(X, -1)).sum(axis=1).mean() for run in runs)
    assert resumed > 0.98 * fresh > 3 * stale


def test_a_few_rows_do_not_overturn_many_and_a_paused_action_is_not_forgotten(first):
    def value(policy):
        return (chances(policy) * rates(X)).sum(axis=1).mean()

    for seed in range(12):
        assert value(train(rows(12, seed), resume=first.policy, holdout=0).policy) > 0.98 * value(first.policy)
    policy = first.policy
    for seed in range(6):
        policy = train(rows(300, seed).filter(pl.col("action") != 1), resume=policy, holdout=0).policy
    assert value(policy) > 0.98 * value(first.policy)


@pytest.mark.usefixtures("few_trees")
def test_a_model_is_set_aside_once_the_catalogue_outgrows_it(monkeypatch):
    monkeypatch.setattr("replay.training.defaults.LEAST_SHARE", 0)
    late = rows(600, 1).with_columns(action=pl.int_range(600) % 260, propensity=1 / 260)
    assert train(pl.concat([rows(600, 0), late]), holdout=0).set_aside["kernel"] == "the log has more than 200 actions"


def test_resuming_on_another_outcome_is_refused(first):
    later = rows(500, 1)
    with pytest.raises(ReplayError, match="trained on the outcome 'click'"):
        replay.train(replay.scan(later.rename({"click": "sale"}), reward="sale"), resume=first.policy)
    with pytest.raises(ReplayError, match="the same unit"):
        train(later.with_columns(pl.col("click") * 100), resume=first.policy)


@pytest.mark.parametrize("click_rate", [0.05, 0.45])
@pytest.mark.parametrize("learner", ["s-exp3", "exp3", replay.Exp4(["always:ad0", "always:ad1"])], ids=str)
def test_on_its_defaults_a_learner_resumes_as_if_it_had_never_stopped(learner, click_rate, tmp_path):
    frame = pl.concat(replay.AdClicks(3, click_rate).frames(200, "uniform"))
    before, after, both = (replay.scan(each, context="device") for each in (frame[:100], frame[100:], frame))
    saved = replay.train(before, learner, holdout=0).policy.save(tmp_path / "p.replay")
    resumed, straight = replay.train(after, resume=saved, holdout=0), replay.train(both, learner, holdout=0)
    np.testing.assert_allclose(resumed.policy.predict_proba(frame), straight.policy.predict_proba(frame), atol=1e-12)
    assert resumed.weights == pytest.approx(straight.weights)


def test_a_policy_that_is_always_right_earns_no_more_than_there_is():
    frame = (
        rows(300, 2).with_columns(click=(pl.col("action") == 0).cast(int)).filter(pl.col("click") + pl.col("x") > -1)
    )
    assert 3 * frame["click"].mean() > 1
    run = train(frame, experts="always:0", holdout=0)
    assert run.replay.value == run.replay.experts["always:0"] == run.curve["learner"].max() == 1


def test_personalising_is_judged_against_the_best_single_action(first):
    held_out, found = rows(6000, 0)[4800:], first.personalisation
    shown = np.arange(1200), held_out["action"].to_numpy()
    difference = first.policy.predict_proba(held_out)[shown] - (shown[1] == 2)
    assert (found.action, found.verdict) == ("2", "better")
    assert found.lift.value == pytest.approx((3 * difference * held_out["click"].to_numpy()).mean(), abs=0.01)
    assert first.to_dict()["personalisation"]["action"] == "2"


def test_a_lift_that_one_action_would_give_is_not_put_down_to_personalising():
    run = train(rows(6000, 0, lambda x: np.tile([0.1, 0.3, 0.1], (len(x), 1))))
    assert run.holdout.policies[0].verdict == "better" != run.personalisation.verdict
    assert "Always choosing 1" in str(run)


def test_a_refit_learns_from_every_row_and_keeps_the_recipes_verdict(cli, first):
    rows(6000, 0).write_parquet("log.parquet")
    result = cli("train", "log.parquet", "--context", "x", "--refit", "-o", "p.replay", "--json")
    assert result["holdout"]["policies"] == first.to_dict()["holdout"]["policies"]
    np.testing.assert_array_equal(chances(replay.load("p.replay")), chances(train(rows(6000, 0), holdout=0).policy))
    assert "verdict is on its recipe" in " ".join(cli("show", "p.replay").split())
    assert "Leave out --refit" in cli("train", "log.parquet", "--refit", "--holdout", 0, status=2)
