import numpy as np
import polars as pl
import pytest

import replay
from replay.learners.protocol import Problem
from replay.models import cells
from replay.training.trainers import trainer_for


def log_of(rows, **context):
    frame = pl.DataFrame({"action": np.arange(rows) % 2, "propensity": 0.5, "reward": 0.0, **context})
    return replay.scan(frame, context=list(context))


def started(learner, log):
    return trainer_for(learner, log, Problem())


def cells_of(trainer, log):
    return np.concatenate(list(log.map(lambda batch: trainer.observe(batch).cells, trainer.needs)))


def test_many_numbers_are_binned_and_few_are_labels():
    age = pl.Series([*np.arange(400) ** 2.0, None, np.nan])
    log = log_of(402, age=age)
    assert np.bincount(cells_of(started(replay.SExp3(), log), log)).tolist() == [100, 100, 100, 100, 2]
    assert len(started(replay.SExp3(bins=10), log).cells.keys) == 11
    assert len(started(replay.SExp3(), log_of(400, day=np.arange(400) % 7, big=np.arange(400) > 99)).cells.keys) == 14


def test_a_cell_is_found_again_however_a_later_table_types_it():
    trainer = started(replay.SExp3(), log_of(3, day=[5, 6, 7]))
    assert cells_of(trainer, log_of(3, day=[7.0, 5.0, 9.0])).tolist() == [2, 0, 3]
    assert cells_of(trainer, log_of(2, day=["6", None])).tolist() == [1, 3]


def test_too_many_cells_are_refused(monkeypatch):
    monkeypatch.setattr(cells, "MOST_CELLS", 50)
    with pytest.raises(replay.ReplayError, match=r"user make more than 50 .* use exp4"):
        started(replay.SExp3(), log_of(100, user=[f"u{number}" for number in range(100)]))


def test_with_many_ids_the_arrays_follow_the_candidates():
    offers = np.random.default_rng(0).permutation(10_000).reshape(2000, 5)
    frame = pl.DataFrame({"offer": offers, "action": offers[:, 0], "propensity": 0.2, "reward": 1.0})
    log = replay.scan(frame, candidates="offer")
    trainer = trainer_for(replay.Exp3(), log, Problem(actions=5, usual_loss=0.0))
    (batch,) = log.map(lambda batch: batch, trainer.needs)
    trainer.replay(batch)
    assert trainer.freeze().probabilities(batch).shape == (2000, 5)
    assert not trainer.freeze().probabilities(batch).argmax(axis=1).any()


def test_experts_are_not_asked_about_rows_that_change_nothing():
    log = log_of(100, day=np.arange(100))
    trainer = trainer_for(replay.Exp4([lambda rows: 1 / 0]), log, Problem(usual_loss=0.0))
    (batch,) = log.map(lambda batch: batch, trainer.needs)
    assert trainer.replay(batch).mean_expert_loss.tolist() == [0]
