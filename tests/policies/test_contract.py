"""What every kind of policy must do."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import replay
from replay.logs.batch import Batch
from replay.policies.resolving import as_policy

ADS = [f"ad{n}" for n in range(5)]


@pytest.fixture(scope="module", params=["every action", "candidates"])
def log(request, clicks, context):
    rng, frame = np.random.default_rng(0), clicks.head(3000)
    scores = {f"score_{ad}": rng.integers(3, size=3000) for ad in ADS}
    pools = [list(rng.permutation(sorted({ad, *rng.choice(ADS, 2)}))) for ad in frame["ad"]]
    frame = frame.with_columns(**scores, pick=pl.Series(rng.choice(ADS, 3000)), pool=pl.Series(pools))
    return replay.scan(frame, context=context, candidates="pool" if request.param == "candidates" else None)


def learned(learner, **options):
    return lambda log: replay.train(log, learner, holdout=0, **options).policy


def classifier(log):
    rng = np.random.default_rng(1)
    return LogisticRegression().fit(pl.DataFrame({"interest": rng.normal(size=50)}), rng.choice(ADS, 50))


MAKERS = {
    **{spec: lambda log, spec=spec: spec for spec in ("uniform", "always:ad1", "choice:pick", "scores:score_*")},
    "expression": lambda log: pl.when(pl.col("hour") > 12).then(pl.lit("ad1")).otherwise(pl.lit("ad2")),
    "function of actions": lambda log: lambda frame: np.where(frame["hour"] > 12, "ad1", "ad2"),
    "function of probabilities": lambda log: lambda frame: np.tile([0.1, 0.2, 0.3, 0.4, 0], (len(frame), 1)),
    "classifier": classifier,
    "scorer": lambda log: replay.Scorer(lambda pairs: pairs[log.roles.action].hash() % 5),
    "softmax": lambda log: replay.Softmax(lambda pairs: pairs[log.roles.action].hash() % 5, 2),
    "epsilon": lambda log: replay.Explore(replay.Always(log.actions()[0]), 0.3),
    "shares": lambda log: f"shares:{log.actions()[0]}=0.7,{log.actions()[1]}=0.3",
    "greedy classifier": lambda log: replay.Greedy(classifier(log)),
    "default pool": learned("exp4", explore=0.1),
    "constrained": learned("exp4", experts="effects", explore=0.1, max_share=0.4, max_change=0.3),
    **{name: learned("exp4", experts=name) for name in ("logistic", "boosting", "tree", "classify:logistic")},
    **{name: learned(name) for name in ("s-exp3", "exp3", "epsilon-greedy", "monster")},
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.usefixtures("few_trees")
def test_policy(make, log, tmp_path):
    policy = as_policy(make(log), log)
    batch = Batch.concat(list(log.map(lambda batch: batch, policy.needs)))
    probabilities = policy.probabilities(batch)

    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert not probabilities[~batch.choices.offered].any()
    np.testing.assert_allclose(policy.logged_probability(batch), batch.at_logged(probabilities))
    halves = [policy.logged_probability(batch.take(rows)) for rows in (slice(1), slice(1, None))]
    np.testing.assert_allclose(np.concatenate(halves), batch.at_logged(probabilities))
    blind = batch.with_columns(reward=1 - batch.reward, action=batch.action.reverse())
    np.testing.assert_array_equal(policy.probabilities(blind), probabilities)
    if isinstance(policy, replay.LearnedPolicy):
        reloaded = replay.load(policy.save(tmp_path / "policy.replay"))
        np.testing.assert_array_equal(reloaded.probabilities(batch), probabilities)
