import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks.rules import CONTEXT, TreeWorld
from replay.explaining.parting import Parting
from replay.training import outline

WORLD = TreeWorld.random(300, 0.1, 0.5)


@pytest.fixture(scope="module")
def frame():
    return WORLD.log(8000, 0)


@pytest.fixture(scope="module")
def run(frame):
    return replay.train(replay.scan(frame, context=CONTEXT), experts="effects", explore=0.2)


@pytest.fixture(scope="module")
def found(run, frame):
    return replay.explain(run.policy, replay.scan(frame))


def simple(rows=3000, actions=2, seed=0, **columns):
    """Action 0 is best where x is below a half, and action 1 elsewhere."""
    rng = np.random.default_rng(seed)
    x, action = rng.random(rows), rng.integers(actions, size=rows)
    click = rng.random(rows) < np.where(action == (x >= 0.5), 0.7, 0.1)
    return pl.DataFrame({"x": x, "action": action, "propensity": 1 / actions, "click": click.astype(int), **columns})


def explained(frame, **options):
    log = replay.scan(frame, **{"context": "x"} | options)
    return replay.explain(replay.train(log, experts="effects").policy, log)


def test_a_tree_of_five_leaves_is_recovered_with_its_shares_and_lifts(found, frame):
    assert len(found.rules) == 5
    assert WORLD.agreement(found.policy) > 0.97
    best = WORLD.best_actions(frame)
    for rule in found.rules:
        assert rule.share == pytest.approx(np.mean(best == rule.action), abs=0.02)
        assert rule.lift.low < 0.5 - 0.18 < rule.lift.high
    assert found.kept == pytest.approx(1, abs=0.05)  # Exploration is left out of both.
    used = {name for leaf in WORLD.leaves for name in leaf.meta.root_names()} - {"age"}
    assert used <= {name for name, share in found.importance.items() if share > 0.02} <= used | {"age"}
    assert sum(found.importance.values()) == pytest.approx(1)


def test_the_rules_expert_recovers_it_too(frame):
    run = replay.train(replay.scan(frame, context=CONTEXT), experts="rules")
    assert len(run.outline.table.rows) == 5
    assert WORLD.agreement(run.policy) > 0.97


def test_the_rules_expert_sees_what_takes_three_columns():
    rng = np.random.default_rng(0)
    (a, b, c), action = rng.integers(2, size=(3, 6000)), rng.integers(2, size=6000)
    click = rng.random(6000) < np.where(action == a ^ b ^ c, 0.7, 0.1)
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "action": action, "propensity": 0.5, "click": click})
    policy = replay.train(replay.scan(frame, context="a,b,c"), experts="rules").policy
    assert (policy.predict(frame)["action"].to_numpy() == a ^ b ^ c).all()


def test_saved_rules_are_a_policy_that_knows_the_training_rows(found, frame, tmp_path):
    rules = replay.load(found.policy.save(tmp_path / "rules.replay"))
    assert rules.decide(frame.row(0, named=True)) == (found.policy.predict(frame[:1])["action"][0], 1.0)
    later = replay.scan(WORLD.log(3000, 1))
    assert replay.evaluate(later, rules).policies[0].verdict == "better"
    assert "trained on rows of this log" in replay.evaluate(replay.scan(frame), rules).policies[0].reasons[0]
    assert replay.train(later, resume=rules).policy.predict(frame).equals(rules.predict(frame))
    withdrawn = rules.predict(frame, actions=["b", "c"])
    assert set(withdrawn["action"]) == {"b", "c"}
    assert (withdrawn["propensity"] == 1).all()


def test_on_the_training_log_the_held_out_rows_judge(found, run):
    assert not found.is_flattering
    assert (found.evaluation.rows, found.evaluation.logged.value) == (run.holdout.rows, run.holdout.logged.value)
    assert sum(rule.rows for rule in found.rules) == run.holdout.rows


def test_a_policy_that_saw_every_row_is_said_to_be_flattered():
    log = replay.scan(simple(), context="x")
    found = replay.explain(replay.train(log, experts="effects", holdout=0).policy, log)
    assert "flatter" in found.to_dict()["answer"]
    assert found.evaluation.policies[0].verdict == "not enough data"


@pytest.mark.parametrize("is_later", [False, True])
def test_no_user_is_both_fitted_on_and_judged(is_later):
    first, later = (replay.scan(simple(seed=n, user_id=np.arange(3000) % 600), context="x") for n in (0, 1))
    policy = replay.train(first, experts="effects", holdout=0.35, seed=3).policy
    parting, key = Parting.of(later if is_later else first, policy, 0), first.cluster_key
    fitted, judged = (
        set(np.concatenate(list(each.map(key.hashes, key.needs)))) for each in (parting.fitted, parting.judged)
    )
    assert not parting.is_flattering
    assert len(fitted) + len(judged) == len(fitted | judged) == 600


def test_a_loss_gives_the_same_rules_with_the_lift_mirrored():
    gain, loss = (
        explained(simple()),
        explained(simple().with_columns(cost=1 - pl.col("click")).drop("click"), loss="cost"),
    )
    assert loss.sql == gain.sql
    assert loss.kept == pytest.approx(gain.kept)
    assert loss.rules[0].lift.value == pytest.approx(-gain.rules[0].lift.value)


def test_nothing_is_kept_of_a_lift_that_is_not_clear():
    assert explained(simple().with_columns(pl.col("click").shuffle(0))).kept is None


def test_a_time_counts_in_importance_but_is_in_no_rule():
    frame = simple()
    moments = [datetime(2026, 1, 1) + timedelta(hours=24 * x) for x in frame["x"]]
    found = explained(frame.with_columns(seen=pl.Series(moments), x=pl.col("x").shuffle(0)), context="x,seen")
    assert found.importance["seen"] > 0.9
    assert found.left_out == ["seen"]
    assert "seen" not in found.sql
    assert "No rule tests seen" in repr(found)


def test_among_candidates_a_rule_falls_to_its_next_best():
    frame = simple(actions=3)
    pools = [[each, (each + 1 + row % 2) % 3] for row, each in enumerate(frame["action"])]
    frame = frame.with_columns(pool=pl.Series(pools), propensity=0.5)
    rules = explained(frame, candidates="pool").policy
    assert rules.decide({"x": 0.9}, [0, 1, 2]) == (1, 1.0)
    assert rules.decide({"x": 0.1}, ["new", 0]) == (0, 1.0)
    assert rules.decide({"x": 0.9}, ["new", 0]) == (0, 1.0)


def test_a_policy_without_scores_is_imitated_by_its_choices():
    log = replay.scan(simple(actions=4), context="x")
    choose = pl.when(pl.col("x") < 0.3).then(3).otherwise(1)
    found = replay.explain(replay.train(log, experts={"own": choose}).policy, log)
    assert [(rule.when, rule.action) for rule in found.rules] == [("x is at least 0.3", "1"), ("x is under 0.3", "3")]


def test_the_training_result_shows_rules_and_survives_their_failure(run, monkeypatch):
    assert sorted(action for _, action, _ in run.outline.table.rows) == list("abcde")
    assert "replay explain" in run._repr_html_()
    monkeypatch.setattr(outline, "fit_rules", lambda *_, **__: 1 / 0)
    assert "No rules could be fitted" in repr(replay.train(replay.scan(simple(), context="x"), experts="effects"))


def test_the_command(cli):
    simple().write_csv("log.csv")
    cli("train", "log.csv", "--context", "x", "--expert", "effects", "-o", "p.replay")
    found = cli("explain", "p.replay", "log.csv", "-o", "rules.replay", "--report", "page.html", "--json")
    assert sorted(rule["action"] for rule in found["rules"]) == ["0", "1"]
    assert found["importance"] == {"x": 1}
    assert cli("explain", "rules.replay", "log.csv", "--sql") == found["sql"] + "\n"
    for arguments, message in {
        ("p.replay", "log.csv", "--rules", 0): "from 1 to 64",
        ("uniform", "log.csv"): "not a trained policy",
        ("p.replay", "log.csv", "-o", "p.replay"): "would overwrite",
        ("p.replay", "log.csv", "--report", "p.replay"): "would overwrite",
        ("p.replay", "log.csv", "--where", "x < 0.001"): "too few rows|not enough",
    }.items():
        assert re.search(message, cli("explain", *arguments, status=2))
