from itertools import product

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import replay
from replay.learners import monster
from replay.learners.history import History
from replay.learners.protocol import Logged, Observations, Problem
from replay.training.trainers.oracle import as_oracle

N = 3
CLASS = [lambda x, codes, picks=picks: np.eye(N)[np.take(picks, x[:, 0])] for picks in product(range(N), repeat=4)]


class Exact:
    """The best of all 81 ways to pick one of three actions in each of four contexts."""

    def best(self, features, codes, rewards):
        return max(CLASS, key=lambda policy: (policy(features, codes) * rewards).sum())


def history(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, column = rng.integers(4, size=(rows, 1)), rng.integers(N, size=rows)
    loss = 1.0 * (rng.random(rows) < np.where(column == x[:, 0] % N, 0.4, 0.7))
    return History(x, np.tile(np.arange(N), (rows, 1)), column, loss, np.full(rows, 1 / N), np.ones(rows))


@pytest.mark.parametrize("m", [0.1, 0.03, 0.01])
def test_with_an_exact_oracle_both_constraints_hold_within_the_papers_steps(m):
    past, steps = history(400), int(4 * np.log(1 / (N * m)) / m)
    policies, q, leader = monster.optimise(past, m, Exact(), [], calls=steps, steps=steps)

    def earned(policy):
        return np.mean(policy(past.features, None)[np.arange(400), past.column] * past.gain * N)

    best = max(map(earned, CLASS))
    mixture = sum(weight * policy(past.features, None) for weight, policy in zip(q, policies, strict=True))
    played = (1 - N * m) * mixture + m
    allowed = {policy: 2 * N + (best - earned(policy)) / (monster.PSI * m) for policy in CLASS}
    assert earned(policies[leader]) == pytest.approx(best)
    assert 0 < q.sum() <= 1
    assert q @ [allowed[policy] for policy in policies] <= 2 * N + 1e-9
    for policy in CLASS:
        assert (policy(past.features, None) / played).sum(axis=1).mean() <= allowed[policy] + 1e-9


def test_thinning_keeps_sums_unbiased():
    past = history(600)
    samples = [past.thinned(100, np.random.default_rng(seed)) for seed in range(300)]
    sums = np.array([(sample.weight.sum(), sample.weight @ sample.loss) for sample in samples])
    assert {len(sample) for sample in samples} == {100}
    assert (np.abs(sums.mean(axis=0) - [600, past.loss.sum()]) < 4 * sums.std(axis=0) / np.sqrt(300)).all()


def learned(oracle, batch=3000, form=np.asarray):
    past = history(3000)
    state = replay.Monster(as_oracle(oracle, 0), searches=1).start(Problem(actions=N))
    seen = Observations(codes=past.codes, features=form(np.eye(4)[past.features[:, 0]]))
    for rows in (slice(start, start + batch) for start in range(0, 3000, batch)):
        state.replay(seen[rows], Logged(past.column[rows], past.loss[rows], past.probability[rows], past.weight[rows]))
    return state, state.probabilities(Observations(codes=past.codes[:4], features=form(np.eye(4))))


def test_its_history_is_bounded_whatever_the_batch_size(monkeypatch):
    monkeypatch.setattr(monster, "MOST_ROWS", 400)
    (whole, _), (pieces, _) = learned(RidgeClassifier()), learned(RidgeClassifier(), batch=170)
    assert len(whole.past) < 800
    assert np.array_equal(whole.past.weight, pieces.past.weight)


@pytest.mark.parametrize(
    ("oracle", "form"),
    [
        (None, sparse.csr_array),
        (RidgeClassifier(), np.asarray),
        (KNeighborsClassifier(100), np.asarray),
        (make_pipeline(StandardScaler(), LogisticRegression()), np.asarray),
    ],
)
def test_any_classifier_is_an_oracle(oracle, form):
    assert learned(oracle, form=form)[1].argmax(axis=1).tolist() == [0, 1, 2, 0]


def test_an_oracle_that_is_no_classifier_is_refused():
    with pytest.raises(replay.ReplayError, match="scikit-learn classifier"):
        as_oracle(StandardScaler(), 0)
