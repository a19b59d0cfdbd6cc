"""Each learner is held to its bound. benchmarks/bounds.py runs the same at full size."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import replay


@pytest.mark.parametrize("environment", ["stochastic", "adversarial"])
@pytest.mark.parametrize(
    ("learner", "segments", "formula"),
    [
        ("exp3", 1, 2 * 3 * np.log(3)),
        ("s-exp3", 2, 2 * 3 * 2 * np.log(3)),
        ("exp3-experts", 3, 2 * 6 * np.log(6)),
        ("exp4", 3, 2 * 3 * np.log(6)),
    ],
)
def test_regret_is_under_a_bound_that_uniform_play_breaks(learner, segments, formula, environment):
    world = {"rounds": 20_000, "actions": 3, "segments": segments, "experts": 6, "baseline": 0}
    theory = replay.simulate(learner, environment, rate="theory", seeds=3, **world)[learner]
    uniform = replay.simulate(learner, environment, rate=1e-12, seeds=1, **world)[learner]
    assert theory.bound == pytest.approx(np.sqrt(20_000 * formula))
    assert theory.is_proved
    assert theory.regret < theory.bound < uniform.regret


@pytest.mark.parametrize("rate", ["doubling", "anytime", 0.01])
def test_the_other_rates_keep_their_bounds(rate):
    for each in replay.simulate(["exp4", "s-exp3"], rate=rate, baseline=0, rounds=100_000, seeds=1).learners:
        assert (each.curve < each.bounds).all()
        assert each.regret < 0.1 * 100_000  # Uniform play loses 0.28 a round.


def test_exp4_beats_exp3_over_experts_when_experts_are_many():
    world = {"actions": 5, "experts": 1000, "segments": 8, "rounds": 3000, "seeds": 2}
    result = replay.simulate(["exp4", "exp3-experts"], rate="theory", baseline=0, **world)
    assert result["exp4"].regret < result["exp4"].bound < result["exp3-experts"].regret


@pytest.mark.parametrize(
    ("learner", "horizons", "options", "order"),
    [
        (replay.EpsilonGreedy("theory", 0), (4000, 256_000), {"segments": 1}, 0.75),
        (replay.Fkm(rate="theory", baseline=0), (4000, 256_000), {}, 0.75),
        (replay.Monster(DecisionTreeClassifier(), searches=2), (1000, 16_000), {"actions": 3}, 0.5),
    ],
    ids=["epsilon-greedy", "fkm", "monster"],
)
def test_regret_grows_at_about_the_stated_order(learner, horizons, options, order):
    short, long = (replay.simulate(learner, rounds=rounds, seeds=2, **options).learners[0] for rounds in horizons)
    assert np.log(long.regret / short.regret) / np.log(horizons[1] / horizons[0]) == pytest.approx(order, abs=0.15)
    assert long.bound is None or long.regret < long.bound
