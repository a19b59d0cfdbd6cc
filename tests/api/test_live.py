import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import replay
from replay.learners.protocol import Observations, Problem
from replay.training.pool import Pool
from replay.training.trainers import experts
from tests.learners.own import Hedger

ADS = ["hat", "bag"]
SEGMENTS = pl.DataFrame({"segment": ["x", "y"]})


@pytest.mark.parametrize(
    "learner", [replay.Exp3(), replay.EpsilonGreedy(), replay.Exp3Experts(["always:0", "always:1"])]
)
def test_single_steps_are_the_simulators_rounds(learner):
    losses = np.random.default_rng(0).random((60, 2))
    seen = Observations(codes=np.tile([0, 1], (60, 1)), advice=np.tile(np.eye(2), (60, 1, 1)))
    played = learner.start(Problem(mode="live", actions=2, experts=2, seed=3)).play(seen, losses)
    live = replay.Live(learner, 2, seed=3)
    for loss, column, p in zip(losses, *played, strict=True):
        decision = live.choose()
        assert (decision.action, decision.probability) == (column, pytest.approx(p[column]))
        live.learn(decision, loss[decision.action])


@pytest.mark.parametrize(
    "learner",
    [
        "s-exp3",
        Hedger(rate=0.1),
        replay.Monster(DecisionTreeClassifier()),
        replay.Exp4(["uniform", lambda rows: rows["segment"].replace({"x": "hat", "y": "bag"})]),
        replay.Exp4(["uniform", Hedger(rate=0.1)]),
        replay.Exp4(["always:hat", DecisionTreeClassifier()]),
    ],
    ids=["s-exp3", "own", "monster", "fixed expert", "expert that learns", "expert that is refitted"],
)
def test_it_learns_what_each_context_wants(learner):
    live = replay.Live(learner, ADS, examples=SEGMENTS)
    for t in range(140):
        decision = live.choose({"segment": "xy"[t % 2]})
        live.learn(decision, reward=decision.action == ADS[t % 2])
    assert live.probabilities({"segment": "x"})["hat"] > 0.8
    assert live.probabilities({"segment": "y"})["bag"] > 0.8


def test_an_unfitted_estimator_is_a_click_model_as_in_train():
    """A regressor could not classify the action."""
    live = replay.Live(replay.Exp4([DecisionTreeRegressor()]), ADS, examples=SEGMENTS)
    for t in range(200):
        decision = live.choose({"segment": "xy"[t % 2]}, ADS[::-1] if t % 3 else None)
        live.learn(decision, reward=5.0 * (decision.action == ADS[t % 2]))
    assert live.probabilities({"segment": "x"})["hat"] > 0.8 < live.probabilities({"segment": "y"})["bag"]


@pytest.mark.parametrize("experts", [["logistic", "classify:tree"], RandomForestClassifier(3)], ids=["named", "alone"])
def test_experts_are_refitted_on_several_columns(experts):
    assert replay.simulate(replay.Exp4(experts), "ads", rounds=1000, seeds=1).learners[0].mean_loss > 0.9


def test_the_rounds_that_experts_are_refitted_on_are_bounded(monkeypatch):
    sizes, fit = [], Pool.fit
    monkeypatch.setattr(experts, "LIVE_SAMPLE_ROWS", 300)
    monkeypatch.setattr(Pool, "fit", lambda pool, sample, seed: sizes.append(len(sample)) or fit(pool, sample, seed))
    played = replay.simulate(replay.Exp4(["logistic"]), rounds=10_000, seeds=1).learners[0]
    assert 8 <= len(sizes) <= 10
    assert max(sizes) < 500
    assert played.mean_loss < 0.5  # Even play loses 0.58.


def test_outcomes_may_come_late_and_candidates_may_be_new():
    live = replay.Live("exp3", ADS)
    for _ in range(10):
        for decision in reversed([live.choose(candidates=["hat", 7]) for _ in range(10)]):
            live.learn(decision, reward=decision.action == 7)
    assert live.probabilities(candidates=[7, "hat"])[7] > 0.8
    assert list(live.probabilities()) == ADS


def test_fkm_finds_an_amount():
    live = replay.Live(replay.Fkm(replay.Box(0, 10)))
    for _ in range(300):
        decision = live.choose()
        assert 0 <= decision.action <= 10
        live.learn(decision, (decision.action - 7) ** 2)
    assert live.state.action == pytest.approx([7], abs=0.3)


class Careless(Hedger):
    def probabilities(self, context, actions):
        return [0.9, 0.9]


def twice(live):
    decision = live.choose()
    live.learn(decision, 1)
    live.learn(decision, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: twice(replay.Live("exp3", 2)), "each one once"),
        (lambda: (live := replay.Live("exp3", 2)).learn(live.choose(), float("nan")), "one finite number"),
        (lambda: replay.Live("exp3"), "actions must be"),
        (lambda: replay.Live("exp3", ["a", "a"]), "each once"),
        (lambda: replay.Live("exp3", 2).choose(candidates=[]), "one or more"),
        (lambda: replay.Live("exp4", 2).choose(), "needs experts"),
        (lambda: replay.Live("monster", 2).choose({"age": 3}), "examples="),
        (lambda: replay.Live(replay.Exp4(["tree"]), 2).choose({"age": 3}), "examples="),
        (lambda: replay.Live("s-exp3", 2).choose({"age": 3.5}), "examples="),
        (lambda: replay.Live("s-exp3", 2).choose(), "context"),
        (lambda: replay.Live("s-exp3", 2, examples=SEGMENTS).choose({"age": 3}), "no 'segment'"),
        (lambda: replay.Live("fkm"), "give it a domain"),
        (lambda: replay.Live(Careless(), 2).choose(), "Careless.probabilities must return 2"),
    ],
)
def test_misuse_names_the_fix(call, message):
    with pytest.raises(replay.ReplayError, match=message):
        call()
