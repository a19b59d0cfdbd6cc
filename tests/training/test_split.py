"""Which rows are held out, and that no policy is flattered by rows or users that it has seen."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import flaws, verdicts
from replay.training.split import Split

pytestmark = pytest.mark.usefixtures("few_trees")


def sides(frame, **options):
    log = replay.scan(frame, **options)
    split = Split.of(log, 0.2, seed=0)
    rows = (np.concatenate(list(side.map(lambda batch: batch.position))) for side in (split.learned, split.held_out))
    learned, held = rows
    assert split.rows == np.count_nonzero(learned < split.stop)
    return frame[learned[learned < split.stop]], frame[held]


def buckets(**settings):
    return flaws.trained_on_buckets(np.random.default_rng(0), **settings).frame


def test_a_users_rows_stay_on_one_side():
    learned, held = sides(frame := buckets())
    assert not set(learned["user_id"]) & set(held["user_id"])
    assert len(learned) + len(held) == len(frame)
    assert held["user_id"].n_unique() == pytest.approx(400, abs=4 * (2000 * 0.2 * 0.8) ** 0.5)


def test_with_a_time_users_who_keep_their_ad_are_apart_and_later():
    learned, held = sides(buckets(), time="at")
    assert not set(learned["user_id"]) & set(held["user_id"])
    assert learned["at"].max() < held["at"].min()


@pytest.mark.parametrize("options", [{"time": "at"}, {"cluster": "none"}, {"cluster": "at"}])
def test_the_last_rows_are_held_out_where_that_fools_nobody(options):
    frame = buckets().with_columns(pl.col("ad").shuffle(seed=0))
    assert sides(frame, **options)[1].equals(frame.tail(4000))


@pytest.mark.parametrize("named", [True, False])
def test_copies_stay_on_one_side(named):
    learned, held = sides(flaws.doubled(np.random.default_rng(0), named=named).frame)
    assert not set(learned["seen"]) & set(held["seen"])
    assert len(held) == pytest.approx(4000, rel=0.1)


def test_too_few_users_to_split():
    with pytest.raises(replay.ReplayError, match="too few values of user_id"):
        replay.train(replay.scan(buckets(users=1)), "exp3")


@pytest.mark.parametrize("timed", [False, True])
def test_knowing_the_users_earns_no_verdict_and_a_real_effect_does(timed):
    misled, _ = verdicts.wrong(partial(flaws.trained_on_buckets, timed=timed), 6)
    assert not verdicts.is_past(misled, 6, verdicts.WRONG_CEILING)  # With users on both sides, all six would be.
    case = flaws.trained_on_buckets(np.random.default_rng(1), timed=timed)
    frame = case.frame.with_columns(click=pl.col("click") * ((pl.col("age") > 0) == (pl.col("ad") == 1)))
    run = replay.train(replay.scan(frame, **case.scan))
    assert run.holdout.policies[0].verdict == "better"
    assert run.policy.history.rows == run.training_rows < 17_000


def test_a_fault_of_the_whole_log_bears_on_the_held_out_rows():
    case = flaws.override(np.random.default_rng(0))
    assert replay.audit(case.log.between(24_000, None)).sound
    (policy,) = replay.train(case.log, experts=["always:1"]).holdout.policies
    assert replay.audit(case.log).alarms[0].reason in policy.reasons


def test_a_saved_policy_knows_its_own_sorted_rows_and_no_others(tmp_path):
    own = flaws.own_rows(np.random.default_rng(0))
    policy = replay.load(own.policy.save(tmp_path / "policy.replay"))
    assert policy.doubts(own.log) != []
    for seed in range(1, 20):
        fresh = flaws.even(rng := np.random.default_rng(seed), 5000, rate=0.2)
        assert policy.doubts(replay.scan(fresh.with_columns(device=rng.integers(8, size=5000).astype(str)))) == []
