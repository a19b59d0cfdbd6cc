"""With baseline 0 and a stated rate, each learner is its textbook self."""

import numpy as np
import pytest

from replay.learners import EpsilonGreedy, Exp3, Exp3Experts, Exp4, SExp3
from replay.learners.protocol import Logged, Observations, Problem, Totals
from tests.learners import lectures

T, N, M = 600, 4, 6


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def offers(rows, cells=None):
    return Observations(codes=np.tile(np.arange(N), (rows, 1)), cells=cells)


def advice_for(rng, rows=T):
    return rng.dirichlet(np.full(N, 0.5), (rows, M)).transpose(0, 2, 1)


def skewed_log(rng, loss):
    shown = np.array([0.6, 0.25, 0.1, 0.05])
    column = rng.choice(N, len(loss), p=shown)
    return Logged(column, loss, shown[column], np.ones(len(loss)))


@pytest.mark.parametrize("batch", [1, 7, T])
@pytest.mark.parametrize("rate", [0.02, "theory"])
def test_exp4_on_a_log(rng, rate, batch):
    logged = skewed_log(rng, rng.random(T) * (rng.random(T) < 0.4))
    advice = advice_for(rng)[np.arange(T), logged.column]
    state, tally = Exp4(rate=rate, baseline=0).start(Problem(actions=N, experts=M, horizon=T)), Totals()
    for start in range(0, T, batch):
        part = Logged(*(array[start : start + batch] for array in logged))
        tally += state.replay(Observations(advice=advice[start : start + batch][state.needs(part.loss)]), part)

    eta = np.sqrt(2 * np.log(M) / (T * N)) if rate == "theory" else rate
    weights, value = lectures.exp4_on_a_log(advice, logged.loss, logged.propensity, eta)
    assert state.weights == pytest.approx(weights, rel=1e-10)
    assert tally.mean_loss == pytest.approx(value, rel=1e-10)
    assert tally.mean_expert_loss == pytest.approx((logged.loss / logged.propensity) @ advice / T)
    assert (tally.rows, tally.kept) == (T, T)


@pytest.mark.parametrize("rate", [0.02, "theory"])
def test_s_exp3_on_a_log(rng, rate):
    logged, cells = skewed_log(rng, rng.random(T)), rng.integers(0, 3, T)
    state = SExp3(rate=rate, baseline=0).start(Problem(actions=N, cells=3, horizon=T))
    state.replay(offers(T, cells), logged)
    eta = np.sqrt(2 * 3 * np.log(N) / (T * N)) if rate == "theory" else rate
    expected = lectures.s_exp3_on_a_log(cells, *logged[:3], eta, (3, N))
    assert state.probabilities(offers(3, np.arange(3))) == pytest.approx(expected, rel=1e-10)


def test_the_default_rate_is_adahedge(rng):
    logged = skewed_log(rng, -1.0 * (rng.random(T) < 0.2))
    advice = advice_for(rng)[np.arange(T), logged.column]
    state = Exp4().start(Problem(actions=N, experts=M, usual_loss=0.0))
    state.replay(Observations(advice=advice), logged)
    assert state.weights == pytest.approx(lectures.adahedge(advice * (logged.loss / logged.propensity)[:, None]))


RATES = {
    0.05: lambda t, choices: 0.05,
    "theory": lambda t, choices: np.sqrt(2 * np.log(choices) / (T * N)),
    "anytime": lambda t, choices: np.sqrt(np.log(choices) / (t * N)),
}


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("kind", [Exp3, Exp4])
def test_live(rng, kind, rate):
    advice = advice_for(rng) if kind is Exp4 else np.tile(np.eye(N), (T, 1, 1))
    losses = rng.random((T, N))
    state = kind(rate=rate, baseline=0).start(Problem(mode="live", actions=N, experts=M, horizon=T))
    played = state.play(Observations(advice=advice) if kind is Exp4 else offers(T), losses)
    expected = lectures.exp4_live(advice, losses, played.column, lambda t: RATES[rate](t, advice.shape[2]))
    assert played.probabilities == pytest.approx(expected, rel=1e-6)


def test_doubling_starts_afresh_with_the_rate_of_each_epoch(rng):
    advice, losses = advice_for(rng, 127), rng.random((127, N))
    state = Exp4(rate="doubling", baseline=0).start(Problem(mode="live", actions=N, experts=M))
    played = state.play(Observations(advice=advice), losses)
    for length in 2 ** np.arange(7):
        epoch, eta = slice(length - 1, 2 * length - 1), np.sqrt(2 * np.log(M) / (length * N))
        expected = lectures.exp4_live(advice[epoch], losses[epoch], played.column[epoch], lambda t, eta=eta: eta)
        assert played.probabilities[epoch] == pytest.approx(expected)


def test_epsilon_greedy_live(rng):
    losses = rng.random((T, N)) * [1, 1, 0.5, 1]
    state = EpsilonGreedy(rate=0.01, baseline=0, epsilon=0.2).start(Problem(mode="live", actions=N))
    played = state.play(offers(T), losses)
    assert played.probabilities == pytest.approx(lectures.epsilon_greedy_live(losses, played.column, 0.01, 0.2))


def estimated_losses(kind, advice, column, loss, probability, seed=0):
    """What one update charges each expert, less a constant, read back from the weights."""
    state = kind(rate=1.0, baseline=0).start(Problem(actions=N, experts=advice.shape[1], seed=seed))
    logged = Logged(*(np.array([value]) for value in (column, loss, probability, 1.0)))
    seen = offers(1) if kind is Exp3 else Observations(advice=advice[None])
    state.replay(seen, logged)
    charged = -np.log(state.probabilities(seen)[0] if kind is Exp3 else state.weights)
    return charged - charged.mean()


@pytest.mark.parametrize("kind", [Exp3, Exp4])
def test_estimates_are_unbiased_by_enumeration(rng, kind):
    advice = advice_for(rng, 1)[0] if kind is Exp4 else np.eye(N)
    loss, shown = rng.random(N), rng.dirichlet(np.full(N, 5))
    mean = sum(shown[a] * estimated_losses(kind, advice, a, loss[a], shown[a]) for a in range(N))
    assert mean == pytest.approx(loss @ advice - (loss @ advice).mean())


def test_exp3_over_experts_charges_one_expert_without_bias(rng):
    advice, loss = advice_for(rng, 1)[0], np.array([0.9, 0.1, 0.5, 0.2])
    p = advice.mean(axis=1)
    drawn = enumerate(rng.choice(N, 3000, p=p))
    samples = np.array([estimated_losses(Exp3Experts, advice, a, loss[a], p[a], seed) for seed, a in drawn])
    assert set(np.round(np.ptp(samples, axis=1), 6)) == set(np.round(loss * M, 6))  # l / q for one expert
    error = samples.mean(axis=0) - (loss @ advice - (loss @ advice).mean())
    assert (np.abs(error) < 4 * samples.std(axis=0) / np.sqrt(len(samples))).all()
