"""The default rate and baseline, the prior, and the checks on settings."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import replay
from replay.learners import as_learner
from replay.learners.epsilon_greedy import project
from replay.learners.protocol import Logged, Observations, Problem, Totals
from tests.learners import lectures


def rare_clicks(rows, seed):
    """Eight ads, shown evenly, and an expert for each. The first is clicked twice as often."""
    rng = np.random.default_rng(seed)
    column = rng.integers(8, size=rows)
    missed = 1.0 * (rng.random(rows) >= np.where(column == 0, 0.01, 0.005))
    return Observations(advice=np.eye(8)[column]), Logged(column, missed, np.full(rows, 1 / 8), np.ones(rows))


@pytest.mark.parametrize("usual_loss", [1.0, None])
def test_the_defaults_learn_from_rare_clicks_where_the_textbook_does_not(usual_loss):
    def weight_of_the_best(learner, seed):
        state = learner.start(Problem(actions=8, experts=8, horizon=100_000, usual_loss=usual_loss))
        state.replay(*rare_clicks(100_000, seed))
        return state.weights[0]

    assert np.mean([weight_of_the_best(replay.Exp4(), seed) for seed in range(4)]) > 0.9
    assert np.mean([weight_of_the_best(replay.Exp4(rate="theory", baseline=0), seed) for seed in range(4)]) < 0.5


def test_only_the_clicks_need_advice():
    seen, logged = rare_clicks(5000, 0)
    skipping, full = (replay.Exp4().start(Problem(actions=8, experts=8, usual_loss=1.0)) for _ in range(2))
    needed = skipping.needs(logged.loss)
    tally = skipping.replay(seen[needed], logged)
    assert np.array_equal(needed, logged.loss == 0)
    assert tally.mean_loss == full.replay(seen, logged).mean_loss
    assert tally.mean_expert_loss == pytest.approx(1 - 8 * seen.advice[needed].sum(axis=0) / 5000)
    assert skipping.rounds == tally.rows == 5000


def test_a_prior_keeps_its_pull_under_adahedge():
    state = replay.Exp4(prior=[8, 1, 1]).start(Problem(actions=2, experts=3, usual_loss=0.0))
    assert state.weights == pytest.approx([0.8, 0.1, 0.1])
    rng = np.random.default_rng(0)
    advice = rng.random((500, 2))[:, [0, 0, 1]]
    state.replay(Observations(advice=advice), Logged(np.zeros(500), -rng.random(500), np.full(500, 0.5), np.ones(500)))
    assert state.weights[0] / state.weights[1] == pytest.approx(8)


def test_live_defaults_starve_no_action():
    """Without its floor of exploration, about one run in five stays on a worse action for good."""
    rounds, means = 5000, np.array([0.3, 0.6, 0.6, 0.7, 0.7])
    seen = Observations(codes=np.tile(np.arange(5), (rounds, 1)))
    for seed in range(30):
        state = replay.Exp3().start(Problem(mode="live", actions=5, seed=seed))
        played = state.play(seen, 1.0 * (np.random.default_rng(seed).random((rounds, 5)) < means))
        assert played.probabilities[-1, 0] > 0.9


def test_too_few_kept_rows_are_called_so():
    assert "kept 12 of 1,000 rows" in Totals(rows=1000, kept=12, unusual=5).shortage
    assert "3 of them" in Totals(rows=100_000, kept=5000, unusual=3).shortage
    assert Totals(rows=100_000, kept=5000, unusual=100).shortage is None


def test_rejection_refuses_a_constant_that_would_bias_it():
    state = replay.Exp4().start(Problem(mode="rejection", actions=8, experts=8))
    with pytest.raises(replay.ReplayError, match=r"keep in \(0, 0.125\]"):
        state.replay(*rare_clicks(10, 0), keep=0.5)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(float, st.integers(1, 12), elements=st.floats(-50, 50)))
def test_projection_onto_the_simplex(x):
    expected = lectures.onto_simplex(x)
    project(x)
    assert x == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replay.Exp4(rate="theroy"), "Did you mean 'theory'"),
        (lambda: replay.Exp3(rate=-1), "rate must be a positive number"),
        (lambda: replay.Exp3(baseline=float("nan")), "baseline must be a finite number"),
        (lambda: replay.Exp3(rate="theory").start(Problem()), "needs the number of rounds"),
        (lambda: replay.Exp4(prior=[1, 2]).start(Problem(experts=3)), "each of 3 experts"),
        (lambda: replay.EpsilonGreedy(epsilon=2), "at most 1"),
        (lambda: replay.Fkm(domain=(0, 1)), "replay.Box"),
        (lambda: replay.Box(1, 0), "a low under each high"),
        (lambda: replay.Ball([0, 0], 0), "positive radius"),
        (lambda: as_learner("exp5"), "Did you mean"),
        (lambda: as_learner(replay.Exp4), "an instance such as"),
    ],
)
def test_bad_settings_name_the_fix(make, message):
    with pytest.raises(replay.ReplayError, match=message):
        make()


def test_numba_is_imported_late_and_its_cache_serves_a_second_process():
    code = """
import sys, numpy as np, replay
from replay.learners.protocol import Observations, Problem
state = replay.Exp4().start(Problem(experts=2))
state.weights
assert not {"numba", "polars", "sklearn", "click"} & set(sys.modules)
state.probabilities(Observations(advice=np.ones((1, 2, 2))))
"""
    replay.Exp4().start(Problem(experts=2)).probabilities(Observations(advice=np.ones((1, 2, 2))))
    options = {"env": os.environ | {"NUMBA_DEBUG_CACHE": "1"}, "capture_output": True, "text": True, "check": True}
    said = subprocess.run([sys.executable, "-c", code], **options).stdout
    assert (said.count("data loaded"), said.count("data saved")) == (1, 0)
