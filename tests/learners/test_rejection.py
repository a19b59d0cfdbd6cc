"""Rejection replay of a skewed log tells how the learner would have done live."""

import numpy as np
import pytest

import replay
from replay.learners.protocol import Logged, Observations, Problem

MEANS, SHOWN = np.array([0.7, 0.6, 0.3]), np.array([0.75, 0.15, 0.1])


def seen(rows):
    return Observations(codes=np.tile(np.arange(3), (rows, 1)), advice=np.tile(np.eye(3), (rows, 1, 1)))


def skewed_log(rows, rng):
    column = rng.choice(3, rows, p=SHOWN)
    return Logged(column, 1.0 * (rng.random(rows) < MEANS[column]), SHOWN[column], np.ones(rows))


@pytest.mark.parametrize(
    "learner", [replay.Exp3(), replay.Exp4(rate="anytime", baseline=0), replay.Exp3Experts(), replay.EpsilonGreedy()]
)
def test_it_agrees_with_live_play(learner):
    rng, differences = np.random.default_rng(0), []
    for seed in range(150):
        state = learner.start(Problem(mode="rejection", actions=3, experts=3, seed=seed))
        tally = state.replay(seen(3000), skewed_log(3000, rng), keep=0.1)
        live = learner.start(Problem(mode="live", actions=3, experts=3, seed=seed))
        played = live.play(seen(tally.kept), 1.0 * (rng.random((tally.kept, 3)) < MEANS))
        differences.append(tally.mean_loss - (played.probabilities @ MEANS).mean())
    assert abs(np.mean(differences)) < 4 * np.std(differences) / np.sqrt(150) < 0.02


def test_it_agrees_with_coba_on_a_fixed_policy():
    coba = pytest.importorskip("coba", reason="the peer coba is not installed")
    policy, logged = [0.2, 0.3, 0.5], skewed_log(10_000, np.random.default_rng(0))

    class Log:
        def read(self):
            for action, loss, probability in zip(*(part.tolist() for part in logged[:3]), strict=True):
                yield {"context": 0, "actions": [0, 1, 2], "action": action, "reward": loss, "probability": probability}

    evaluator = coba.RejectionCB(record=["reward"], seed=1)
    theirs = [row["reward"] for row in evaluator.evaluate(Log(), coba.FixedLearner(policy))]
    state = replay.Exp4().start(Problem(mode="rejection", actions=3, experts=1))
    ours = state.replay(Observations(advice=np.array(policy)[logged.column, None]), logged, keep=0.1)
    error = 0.5 * np.sqrt(1 / ours.kept + 1 / len(theirs))
    assert ours.mean_loss == pytest.approx(np.mean(theirs), abs=3 * error)
    assert ours.mean_loss == pytest.approx(MEANS @ policy, abs=3 * error)
    assert abs(logged.loss.mean() - ours.mean_loss) > 6 * error
