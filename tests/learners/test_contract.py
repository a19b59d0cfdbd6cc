"""What every discrete learner promises, in both replay modes."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import replay
from replay.learners import as_learner
from replay.learners.protocol import Problem, Totals
from replay.logs.batch import Batch
from replay.training.trainers import trainer_for
from tests.learners.own import Even, Hedger

EXPERTS = ["uniform", "always:a", "always:b"]
OURS = {
    "exp4": replay.Exp4(EXPERTS),
    "exp3-experts": replay.Exp3Experts(EXPERTS),
    "exp3": replay.Exp3(),
    "s-exp3": replay.SExp3(),
    "epsilon-greedy": replay.EpsilonGreedy(),
    "monster": replay.Monster(DecisionTreeClassifier(max_depth=1), searches=1),
}
TIMED = {
    f"{kind.name} {rate}": kind(rate=rate, **settings)
    for kind, settings in [(replay.Exp4, {"experts": EXPERTS}), (replay.SExp3, {}), (replay.EpsilonGreedy, {})]
    for rate in ("doubling", "anytime")
}
EVERY = OURS | {"own": as_learner(Hedger())}
modes = pytest.mark.parametrize("mode", ["ips", "rejection"])


def two_arms(rows, pays=(0.2, 0.8), shown=0.9, seed=0):
    rng = np.random.default_rng(seed)
    is_a = rng.random(rows) < shown
    return pl.DataFrame(
        {
            "segment": rng.choice(["x", "y"], rows),
            "action": np.where(is_a, "a", "b"),
            "propensity": np.where(is_a, shown, 1 - shown),
            "reward": 1.0 * (rng.random(rows) < np.where(is_a, *pays)),
        }
    )


def started(learner, frame, mode, usual_loss=0.0, **roles):
    log = replay.scan(frame, context="segment", **roles)
    trainer = trainer_for(learner, log, Problem(mode=mode, actions=2, usual_loss=usual_loss))
    return trainer, Batch.concat(list(log.map(lambda batch: batch, trainer.needs)))


def replayed(trainer, rows, size=10**9):
    keep = (rows.propensity / rows.events).min()
    return sum((trainer.replay(rows.take(slice(at, at + size)), keep) for at in range(0, len(rows), size)), Totals())


@modes
@pytest.mark.parametrize("name", EVERY)
def test_it_settles_on_the_better_arm_of_a_skewed_log(name, mode):
    trainer, rows = started(EVERY[name], two_arms(8000), mode)
    totals = replayed(trainer, rows)
    assert trainer.freeze().probabilities(rows.take(slice(20)))[:, 1].min() > 0.8
    assert 0.6 < -totals.mean_loss < 0.88
    assert totals.kept == 8000 if mode == "ips" else abs(totals.kept - 800) < 4 * np.sqrt(800)


@modes
def test_uniform_play_is_worth_a_half_on_a_skewed_log(mode):
    totals = replayed(*started(as_learner(Even()), two_arms(40_000), mode))
    assert -totals.mean_loss == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(4000))


@modes
def test_down_sampled_rows_count_for_their_events(mode):
    frame = two_arms(60_000, shown=0.6).with_row_index()
    frame = frame.filter((pl.col("reward") > 0) | (pl.col("index") % 4 == 0)).with_columns(n=4 - 3 * pl.col("reward"))
    totals = replayed(*started(replay.Exp4(["uniform"]), frame, mode, weight="n"))
    assert -totals.mean_loss == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(6000))
    assert -totals.mean_expert_loss == pytest.approx([0.5], abs=0.01)


@modes
@pytest.mark.parametrize("name", EVERY | TIMED)
def test_batch_size_and_resuming_change_nothing(name, mode):
    learner, frame = (EVERY | TIMED)[name], two_arms(300, shown=0.6)
    (whole, rows), (pieces, _) = started(learner, frame, mode), started(learner, frame, mode)
    straight, first = replayed(whole, rows), replayed(pieces, rows.take(slice(100)), size=13)
    pieces = pickle.loads(pickle.dumps(pieces))
    both = first + replayed(pieces, rows.take(slice(100, None)), size=77)
    assert pieces.freeze().probabilities(rows) == pytest.approx(whole.freeze().probabilities(rows), abs=1e-12)
    assert (both.rows, both.kept, both.loss) == pytest.approx((straight.rows, straight.kept, straight.loss))


@modes
@pytest.mark.parametrize("name", OURS)
def test_the_coding_of_the_outcome_does_not_matter(name, mode):
    frame = two_arms(500, pays=(0.3, 0.35), shown=0.6)
    plain, rows = started(OURS[name], frame, mode)
    coded, recoded = started(OURS[name], frame.with_columns(reward=100 * pl.col("reward") - 7), mode, usual_loss=7.0)
    value, coded_value = -replayed(plain, rows).mean_loss, -replayed(coded, recoded).mean_loss
    assert coded.freeze().probabilities(rows) == pytest.approx(plain.freeze().probabilities(rows), abs=1e-8)
    assert coded_value == pytest.approx(100 * value - 7)


@pytest.mark.parametrize("name", EVERY)
def test_a_row_is_scored_before_it_is_learned_from(name):
    frame = two_arms(1).with_columns(reward=1.0, action=pl.lit("b"), propensity=0.5)
    totals = replayed(*started(EVERY[name], frame, "ips", actions="a,b"))
    assert -totals.mean_loss == pytest.approx(1.0)  # 0.5 / 0.5


@pytest.mark.parametrize("name", EVERY)
def test_candidates_are_honoured_and_new_actions_get_a_chance(name):
    trainer, rows = started(EVERY[name], two_arms(1000), "ips")
    replayed(trainer, rows)
    offers = [["a", "new"], ["b", "a", "new"], ["newer", "new"], ["a"]]
    later = two_arms(4).with_columns(offer=pl.Series(offers), action=pl.Series(offers).list.first())
    log = replay.scan(later.with_columns(segment=pl.Series(["x", "y", "unseen", None])), candidates="offer")
    (batch,) = log.map(lambda batch: batch, trainer.needs)
    p = trainer.freeze().probabilities(batch)
    assert p.sum(axis=1) == pytest.approx(1)
    assert not p[~batch.choices.offered].any()
    assert p[1].argmax() == 0
    assert p[2] == pytest.approx([0.5, 0.5, 0])
    assert trainer.replay(batch).rows == 4


@pytest.mark.parametrize("learner", [replay.Exp4(EXPERTS, rate=50), replay.Exp3(rate=50), replay.EpsilonGreedy(50)])
def test_huge_exponents_leave_probabilities_finite(learner):
    trainer, rows = started(learner, two_arms(2000).with_columns(reward=1e20 * pl.col("reward")), "ips")
    replayed(trainer, rows)
    p = trainer.freeze().probabilities(rows.take(slice(1)))
    assert p.min() >= 0
    assert p.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["exp3", "s-exp3", "epsilon-greedy"])
def test_the_spelling_of_actions_does_not_matter(name):
    frame = two_arms(500, pays=(0.3, 0.35))
    first, rows = started(OURS[name], frame, "ips")
    second, respelled = started(OURS[name], frame.with_columns(pl.col("action").replace("a", "z")), "ips")
    replayed(first, rows), replayed(second, respelled)
    assert first.freeze().probabilities(rows) == pytest.approx(second.freeze().probabilities(respelled)[:, ::-1])
