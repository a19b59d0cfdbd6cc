"""Policies on a page, against a plain walk over every set of actions that could stand above a slot."""

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks.page_worlds import KINDS, PageWorld, Ranker, spec_of
from replay.logs.batch import Batch
from replay.logs.page_facts import PageFacts
from replay.policies.filled import filling, given_above
from replay.policies.production import with_propensities
from replay.policies.resolving import as_policy


def on_pages(frame, spec, **scan):
    log = replay.scan(frame, slot="slot", propensity="marginal", **scan)
    policy = filling(as_policy(spec, log), PageFacts.of(log))
    return policy, Batch.concat(list(log.map(lambda batch: batch, policy.needs)))


@pytest.mark.parametrize("seed", range(6))
def test_both_kinds_of_chance_are_exact_on_short_pages(seed):
    rng = np.random.default_rng(seed)
    slots, ads = rng.integers(2, 5), rng.integers(5, 8)
    scores = rng.integers(4, size=(KINDS, ads)).astype(float)  # With ties.
    target = Ranker(scores, [0, 0.7][seed % 2], [0, 0.2, 1][seed % 3])
    frame = PageWorld.of(slots, ads, seed=seed).log(rng, 200, target)
    expected = target.marginals(slots)[frame["kind"], frame["slot"] - 1]
    for id in "none", "request_id":
        policy, batch = on_pages(frame, spec_of(target), id=id)
        assert policy.probabilities(batch) == pytest.approx(expected)
    assert batch.at_logged(given_above(policy, batch)) == pytest.approx(frame["new conditional"].to_numpy())


def test_on_long_pages_a_sample_leaves_chances_and_their_inverses_unbiased():
    world = PageWorld.of(6, 10)
    frame = world.log(np.random.default_rng(0), 4000, world.logger)
    policy, batch = on_pages(frame, spec_of(world.logger))
    table = policy.probabilities(batch)
    assert table.sum(axis=1) == pytest.approx(1)
    log = with_propensities(replay.scan(frame, slot="slot", logger=spec_of(world.logger)), 0)
    worked_out = np.concatenate(list(log.map(lambda rows: rows.propensity)))
    exact = world.logger.marginals(6)[frame["kind"], frame["slot"] - 1]
    for errors in (table - exact)[5::6], (frame["marginal"].to_numpy() / worked_out - 1)[5::6, None]:
        assert 0 < errors.std() < 0.25  # A sample of 64 pages, each of which varies by about its own size.
        assert (np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / np.sqrt(len(errors))).all()


PAGE = pl.DataFrame(
    {"request_id": 1, "slot": [1, 2, 3], "ad": ["a", "b", "c"], "marginal": 0.3, "click": 0, "new": ["b", "b", "x"]}
)
TWO = pl.concat([PAGE, PAGE.with_columns(request_id=pl.lit(2), ad=pl.Series(["d", "a", "b"]))], how="vertical_relaxed")


def test_a_policy_that_names_an_action_twice_picks_evenly_among_the_rest():
    policy, batch = on_pages(TWO, "choice:new")
    assert policy.probabilities(batch)[:3] == pytest.approx(np.array([[0, 1, 0, 0], [1 / 3, 0, 1 / 3, 1 / 3], [0] * 4]))


def test_it_is_taken_as_stated_where_production_may_repeat_too():
    repeating = TWO.with_columns(ad=pl.Series(list("aabbcd")))
    for frame, scan in (TWO, {"id": "none"}), (repeating, {}):
        policy, batch = on_pages(frame, "always:b", **scan)
        assert policy.probabilities(batch)[:, 1].tolist() == [1] * 6
        notes = replay.evaluate(replay.scan(frame, slot="slot", propensity="marginal", **scan), "always:b").notes
        assert notes[-1].endswith("even if that repeats an action on a page: always:b.")


def test_each_slot_keeps_to_its_own_candidates_and_scores():
    frame = TWO.with_columns(
        offered=pl.Series([["a", "d"], ["a", "b", "d"], ["c", "b", "a"]] * 2),
        score=pl.Series([[2, 1], [9, 3, 1], [1, 5, 7]] * 2),
    )
    policy, batch = on_pages(frame, "scores:score", candidates="offered")
    assert policy.probabilities(batch)[:3].tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_candidates_that_lack_what_stands_above_are_judged_as_a_cascade():
    world = PageWorld.of(3, 5)
    frame = world.log(np.random.default_rng(0), 500, world.best())
    shown = frame["ad"].to_numpy().reshape(-1, 3)
    left = [[ad for ad in range(5) if ad not in page[:slot]] for page in shown for slot in range(3)]
    scan = {"slot": "slot", "propensity": "conditional", "slot_propensity": "conditional"}
    result = replay.evaluate(
        replay.scan(frame.with_columns(left=pl.Series(left)), candidates="left", **scan), "scores:new_*"
    )
    cascade = replay.evaluate(replay.scan(frame, **scan), "scores:new_*", page_model="cascade")
    assert result.settings.page_model == "cascade"
    assert result.policies[0].estimates == pytest.approx(cascade.policies[0].estimates)
