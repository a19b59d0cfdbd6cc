"""Production's rule in place of a propensity."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import replay
from replay import ReplayError
from tests.logs.events.twins import ADS, assert_same, clean, click_rates, figures

EXPERIMENTS = Path(__file__).parents[3] / "shared/data/experiments"


def greedy(scores):
    return np.eye(3)[scores.argmax(axis=1)]


def fixed(*shares):
    return lambda scores: np.tile(shares, (len(scores), 1))


RULES = {
    "epsilon:0.3:choice:old": lambda scores: 0.7 * greedy(scores) + 0.1,
    "softmax:0.5:scores:pctr": None,
    "shares:a=0.5,b=0.3,c=0.2": fixed(0.5, 0.3, 0.2),
}


def scan(rows, **options):
    return replay.scan(rows, action="ad", actions=ADS.tolist(), context="x", **options)


@pytest.mark.parametrize("spec", RULES)
def test_a_rule_gives_what_its_propensities_do(spec):
    rows = clean(logger=RULES[spec])
    assert_same(scan(rows.drop("propensity"), logger=spec), scan(rows))


def test_a_saved_policy_is_a_logger_and_its_propensities_are_converted(cli):
    policy = replay.train(scan(clean()), experts="effects", explore=0.3).policy
    visitors = clean(2000, 1).select("x", "click")
    served = visitors.hstack(policy.predict(visitors, seed=0))
    served.drop("propensity").write_csv("served.csv")
    policy.save("p.replay")
    cli("convert", "served.csv", "--logger", "p.replay", "-o", "log.parquet")
    for log in replay.scan("served.csv", logger="p.replay"), replay.scan("log.parquet"):
        assert figures(log) == pytest.approx(figures(replay.scan(served)))
    assert "p.replay" in cli(
        "train", "served.csv", "--logger", "p.replay", "--context", "x", "-o", "p.replay", status=2
    )


def test_a_rule_that_production_did_not_follow_is_found_out():
    rows = clean(20_000, logger=RULES["epsilon:0.3:choice:old"]).drop("propensity")
    with pytest.raises(ReplayError, match=r"never takes there, such as '.' at the frame, row \d"):
        figures(scan(rows, logger="choice:old"))
    best = (pl.col("x") / 0.8).round().clip(-1, 1).cast(int).replace_strict([-1, 0, 1], ADS.tolist())
    assert replay.evaluate(scan(rows, logger="epsilon:0.3:choice:old"), best).any_better
    assert "did not act as --logger says" in " ".join(
        str(replay.audit(scan(rows, logger="epsilon:0.1:choice:old"))).split()
    )


def experiment(is_second, rows=20_000):
    """One arm shows the old pick, and the other the best ad."""
    frame, rng = clean(rows), np.random.default_rng(1)
    rates = click_rates(frame["x"].to_numpy())
    frame = frame.with_columns(new=ADS[rates.argmax(axis=1)]).with_columns(
        arm=is_second.replace_strict({True: "B", False: "A"})
    )
    frame = frame.with_columns(ad=pl.when(pl.col("arm") == "B").then("new").otherwise("old"))
    click = rng.random(rows) < rates[np.arange(rows), ADS.searchsorted(frame["ad"])]
    return frame.with_columns(click=click).drop("propensity")


ARMS = {"logger": ["A=choice:old", "B=choice:new"], "logged_by": "arm"}
AT_RANDOM = pl.col("request_id") % 4 == 0


@pytest.mark.parametrize("order", ["at", "arm"])
def test_deterministic_arms_become_one_log(order):
    rows = experiment(AT_RANDOM).sort(order, "at")
    log = scan(rows, **ARMS)
    found = replay.evaluate(log, {"new": "choice:new", "old": "choice:old", "c": "always:c"}, confidence=0.999)
    chance = 0.75 * (rows["ad"] == rows["old"]).cast(int) + 0.25 * (rows["ad"] == rows["new"]).cast(int)
    assert found["new"].estimates["ips"] == pytest.approx(
        (((rows["ad"] == rows["new"]) & rows["click"]).cast(int) / chance).mean()
    )
    assert found["new"].low < 0.3 < found["new"].high
    assert [(found[name].verdict, found[name].unsupported) for name in ("new", "old")] == [("better", 0), ("worse", 0)]
    assert found["c"].unsupported == pytest.approx(((rows["old"] != "c") & (rows["new"] != "c")).mean())
    assert replay.audit(log).sound
    assert replay.train(log, experts="effects").any_better


@pytest.mark.parametrize(
    ("rows", "options", "why"),
    [
        (lambda: experiment(pl.col("x") > 0), {}, "it goes with x"),
        (lambda: experiment(pl.col("at").dt.month() > 3), {"time": "at"}, "it goes with at"),
        (lambda: experiment(AT_RANDOM).with_columns(pl.col("click") & (pl.col("arm") == "B")), {}, "outcomes differ"),
    ],
)
def test_arms_that_were_not_assigned_at_random_are_not_mixed(rows, options, why):
    found = replay.evaluate(scan(rows := rows(), **ARMS, **options), "choice:new")
    assert why in " ".join(found.notes)
    assert found.policies[0].unsupported == pytest.approx((rows["ad"] != rows["new"]).mean())


def test_a_second_logger_narrows_the_interval():
    first, second = (clean(6000, seed, fixed(p, 1 - p, 0)).with_columns(by=seed) for seed, p in [(1, 0.8), (2, 0.02)])
    both = pl.concat([first, second]).drop("request_id")
    loggers = {"logger": {1: "shares:a=0.8,b=0.2", 2: "shares:a=0.02,b=0.98"}, "logged_by": "by"}
    logs = replay.scan(first), replay.scan(both), replay.scan(both, **loggers)
    alone, own, mixed = (replay.evaluate(log, "always:a").policies[0] for log in logs)
    assert mixed.high - mixed.low < min(1.02 * (alone.high - alone.low), 0.5 * (own.high - own.low))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"logger": ARMS["logger"]}, "--logged-by COLUMN"),
        ({"logged_by": "arm"}, "--logger NAME=SPEC"),
        (ARMS | {"logger": ["A=choice:old", "C=choice:new"]}, "Add --logger B=SPEC"),
        ({"logger": "uniform", "propensity": "uniform"}, "not both"),
        ({"logger": "choice:ad"}, "the action that was shown"),
        ({}, "--logger epsilon"),
    ],
)
def test_a_logger_that_is_not_fully_described_is_refused(options, message):
    with pytest.raises(ReplayError, match=message):
        figures(scan(experiment(AT_RANDOM, 200), **options))


@pytest.mark.parametrize(
    ("file", "action", "outcome", "arms"),
    [
        ("hillstrom.csv.gz", "segment", "visit", ["Mens E-Mail", "No E-Mail"]),
        ("hillstrom.csv.gz", "segment", "spend", ["Mens E-Mail", "No E-Mail"]),
        ("cookie_cats.csv.gz", "version", "retention_7", ["gate_30", "gate_40"]),
    ],
)
def test_a_real_experiment_gives_the_difference_of_its_arms_means(cli, file, action, outcome, arms):
    if not EXPERIMENTS.is_dir():
        pytest.skip("the experiments' exports are not beside the checkout")
    roles = ["--action", action, "--reward", outcome, "--propensity", "estimate"]
    policies = ["--policy", f"new=always:{arms[0]}", "--policy", f"old=always:{arms[1]}", "--baseline-policy", "old"]
    found = cli("evaluate", EXPERIMENTS / file, *roles, *policies, "--json")["policies"][0]
    table = pl.read_csv(EXPERIMENTS / file, infer_schema_length=None)
    new, old = (table.filter(pl.col(action) == arm)[outcome].cast(float) for arm in arms)
    width = 3.92 * np.sqrt(new.var() / len(new) + old.var() / len(old))
    assert (found["value"], found["lift"]["value"]) == pytest.approx((new.mean(), new.mean() - old.mean()))
    assert found["lift"]["high"] - found["lift"]["low"] == pytest.approx(width, rel=0.2)
    assert found["verdict"] == "better"
