"""A quick slice of benchmarks/intervals.py, and the other promises that only simulation can check."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

import replay
from benchmarks import intervals, regimes

LAWS = regimes.weight_laws()
SLICE = [
    regimes.independent("B", "B", LAWS["B"], 0.05, 1000),
    regimes.independent("D", "D", LAWS["D"].balanced(0.05), 0.05, 5000),
    regimes.independent("H", "H", LAWS["A"], 0.05, 10_000, regimes.REVENUE),
    regimes.independent("signed", "G", LAWS["G"].balanced(0.05), 0.05, 5000, regimes.REFUNDS),
    regimes.independent("weighted", "A", LAWS["A"].balanced(0.05), 0.05, 30_000, keep=0.1),
    regimes.clustered("G", LAWS["G"].balanced(0.05), 0.05, 600, sticky=True),
    regimes.modelled("wrong", 5000, effect=0),
]


def judged(regime, rng, **options):
    return replay.evaluate(replay.scan(regime.draw(rng)), regime.policies, **options).policies[0]


@pytest.mark.parametrize("regime", SLICE, ids=lambda regime: regime.family)
def test_coverage_is_above_the_floor(regime):
    rng = np.random.default_rng(0)
    logs = pl.DataFrame([intervals.ours(regime, regime.draw(rng)) for _ in range(200)])
    assert not intervals.Cell(regime, logs, pl.DataFrame()).fails(chance=0.005)


def test_the_floor_catches_an_interval_that_ignores_clusters():
    regime, rng = SLICE[5], np.random.default_rng(0)
    policies = [judged(regime, rng, cluster="none") for _ in range(100)]
    covered = sum(policy.low <= regime.value <= policy.high for policy in policies)
    assert binom.cdf(covered, 100, intervals.COVERAGE_FLOOR) < 0.005


def test_twenty_useless_policies_seldom_give_a_winner():
    regime, rng = regimes.many_policies(0.2, 4000), np.random.default_rng(0)
    winners = sum(intervals.ours(regime, regime.draw(rng))["better"] for _ in range(60))
    assert winners <= binom.ppf(0.995, 60, 0.03)  # uncorrected, a third of the logs would have one


def test_the_anytime_interval_survives_repeated_looks():
    regime, rng, misled = regimes.independent("G", "G", LAWS["G"].balanced(0.2), 0.2, 4000), np.random.default_rng(0), 0
    for _ in range(30):
        log = replay.scan(regime.draw(rng).sample(fraction=1, shuffle=True, seed=0))
        options = {"interval": "anytime", "outcome_range": (0, 1), "confidence": 0.8}
        looks = [
            replay.evaluate(log.between(0, n), "prob:target", **options).policies[0] for n in range(400, 4001, 400)
        ]
        misled += any(not look.low <= regime.value <= look.high for look in looks)
    assert misled <= 30 * 0.2


@pytest.mark.parametrize(("name", "base", "rows"), [("A", 0.1, 8000), ("G", 0.05, 3000)])
def test_the_outlook_is_borne_out(name, base, rows):
    law, rng = LAWS[name].balanced(base), np.random.default_rng(0)
    outlooks = [judged(regimes.independent(name, name, law, base, rows), rng).outlook for _ in range(9)]
    outlook = sorted(filter(None, outlooks), key=lambda each: each.target_lift)[-2]
    for lift, size in ((outlook.detectable_lift, rows), (outlook.target_lift, outlook.rows_needed)):
        regime = regimes.independent(name, name, law.lifted(base, lift), base, size)
        power = np.mean([judged(regime, rng).verdict == "better" for _ in range(100)])
        assert 0.65 < power < 0.97  # 0.8 is aimed at, and the standard error is 0.04


def test_the_study_feeds_vw_estimators_as_its_own_loop_would():
    peer = pytest.importorskip("estimators.bandits.cressieread", reason="vw-estimators is not installed").Interval()
    frame = SLICE[1].draw(np.random.default_rng(0))
    for row in frame.select("propensity", "reward", "target").iter_rows():
        peer.add_example(*row)
    weights = (frame["target"] / frame["propensity"]).to_numpy()
    assert intervals.cressie_read(weights, frame["reward"].to_numpy(), len(frame)) == pytest.approx(peer.get())
