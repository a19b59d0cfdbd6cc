"""What every way of gathering evidence must keep: sums merge, and the outcome's coding does not matter."""

import pickle
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.estimators.betting import Bounds
from replay.estimators.covariance import Buckets
from replay.estimators.evidence import Evidence, Request, Weighed
from replay.estimators.family import ESTIMATORS, Predictions
from replay.estimators.intervals import spanning
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import Account
from replay.estimators.verdict import Judge, Rival

METHODS = ["plain", "weighted", "clustered", "rival", "model", "clustered model", "anytime", "weighted anytime"]
METHODS += ["rival model", "clustered rival model"]
OUTCOMES = {
    "clicks": lambda rng, chance: 1.0 * (rng.random(len(chance)) < chance),
    "revenue": lambda rng, chance: (rng.random(len(chance)) < chance / 3) * rng.lognormal(size=len(chance)),
    "signed": lambda rng, chance: (rng.random(len(chance)) < chance / 3) * rng.choice([-2, 1, 1], len(chance)),
    "dense": lambda rng, chance: rng.normal(chance, 0.2),
}
quick = settings(max_examples=8, deadline=None, derandomize=True, database=None)


def judged(method, outcome, seed, cuts=(), scale=1.0, shift=0.0, rows=3000):
    rng = np.random.default_rng(seed)
    weights, theirs = rng.lognormal(-0.125, 0.5, (2, rows))
    chance = rng.uniform(0.05, 0.8, rows)
    rewards = OUTCOMES[outcome](rng, chance) * scale + shift
    predicted, events, buckets = chance * scale + shift, rng.choice([1.0, 3.0], rows), rng.integers(500, size=rows)
    bounds = Bounds(rewards.min(), rewards.max(), 3.0) if "anytime" in method else None
    request = Request(ESTIMATORS if "model" in method else {}, bounds)
    parts = []
    for part in np.split(np.arange(rows), sorted(cuts)):
        batch = Rewards.of(rewards[part], events[part] if "weighted" in method else None)
        model = Predictions(predicted[part], predicted[part]) if "model" in method else None
        own, other = (Weighed(each[part], model) for each in (weights, theirs))
        clusters = Buckets(buckets[part], 500) if "clustered" in method else None
        evidence = [
            Evidence.of(own, batch, request, other if "rival" in method else None, clusters),
            Evidence.of(other, batch, request, None, clusters),
        ]
        parts.append(pickle.loads(pickle.dumps((Outcomes.of(batch), *evidence))))
    outcomes, ours, rival = (reduce(add, column) for column in zip(*parts, strict=True))
    return Judge(outcomes, request, rival=Rival("the rival", rival, Account()) if "rival" in method else None)(
        ours, Account()
    )


def figures(found):
    return np.array([found.value, found.low, found.high, *vars(found.lift).values()])


@pytest.mark.parametrize("method", METHODS)
@quick
@given(st.sampled_from(list(OUTCOMES)), st.integers(0, 999), st.sets(st.integers(1, 2999), min_size=1, max_size=5))
def test_batches_change_nothing(method, outcome, seed, cuts):
    whole, pieces = judged(method, outcome, seed), judged(method, outcome, seed, cuts)
    assert figures(pieces) == pytest.approx(figures(whole), abs=1e-9)
    assert pieces.estimates == pytest.approx(whole.estimates)
    assert (pieces.verdict, pieces.estimator) == (whole.verdict, whole.estimator)


@pytest.mark.parametrize("method", METHODS)
@quick
@given(
    st.sampled_from(list(OUTCOMES)),
    st.integers(0, 999),
    st.sampled_from([1, 100, -1, -0.25]),
    st.sampled_from([0, -1, 1e7]),
)
def test_coding_changes_nothing(method, outcome, seed, scale, shift):
    plain, coded = judged(method, outcome, seed), judged(method, outcome, seed, [1000], scale, shift)
    decoded = (figures(coded) - [shift, shift, shift, 0, 0, 0]) / scale
    if scale < 0:
        decoded = decoded[[0, 2, 1, 3, 5, 4]]
    assert decoded == pytest.approx(figures(plain), abs=1e-7)
    assert coded.reasons == plain.reasons


@settings(quick, max_examples=300)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1e-30, 0.5, 1, 3, 1e9, 1e30]), st.sampled_from([-1e30, -1, 0, 1e-30, 1, 1e30])),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([0.5, 0.05, 1e-9]),
    st.booleans(),
)
def test_any_rows_give_finite_ordered_limits(rows, alpha, clustered):
    weights, rewards = np.array(rows, float).T
    batch = Rewards.of(rewards)
    outcomes = spanning(Outcomes.of(batch), min(rewards[0], -1), max(rewards[0], 1))
    evidence = Evidence.of(
        Weighed(weights), batch, Request(), buckets=Buckets(np.arange(len(rows)) // 2, 64) if clustered else None
    )
    found = Judge(outcomes, Request(), alpha, alpha)(evidence, Account())
    assert np.isfinite(figures(found)).all()
    assert outcomes.lowest <= found.low <= found.value <= found.high <= outcomes.highest
    assert found.lift.low <= found.lift.value <= found.lift.high
    assert found.verdict == "not enough data"
