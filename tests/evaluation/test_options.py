"""Segments, clusters, baselines, reward models and estimated propensities."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import replay
from replay.policies.production import with_propensities


def width(interval):
    return interval.high - interval.low


def one(frame, policy="always:b", scan=None, **options):
    return replay.evaluate(replay.scan(frame, **scan or {}), policy, **options).policies[0]


def test_segments_equal_separate_logs_at_a_corrected_level(two_arms):
    result = replay.evaluate(replay.scan(two_arms), "always:b", by="device")
    assert [(part.segment, part.policies[0].verdict) for part in result.segments] == [
        ("desktop", "inconclusive"),
        ("phone", "better"),
    ]
    alone = one(two_arms.filter(device="phone"), confidence=0.975)
    assert vars(result.segments[1].policies[0].lift) == pytest.approx(vars(alone.lift))
    assert vars(result.policies[0].lift) == pytest.approx(vars(one(two_arms).lift))
    assert result.to_frame(segments=True)["rows"].sum() == len(two_arms)


def test_segments_are_in_numeric_order_with_the_empty_one_last(two_arms):
    frame = two_arms.with_columns(day=pl.Series([10, None, 9, 1] * 5000))
    segments = replay.evaluate(replay.scan(frame), "uniform", by="day").segments
    assert [part.segment for part in segments] == ["1", "9", "10", None]


def test_copies_of_a_policy_widen_next_to_nothing_and_only_the_best_ones_value(two_arms):
    best, other, *_ = replay.evaluate(replay.scan(two_arms), {str(n): "always:b" for n in range(5)}).policies
    alone = one(two_arms)
    assert vars(other.lift) == pytest.approx(vars(alone.lift), rel=0.005)
    assert width(other) == pytest.approx(width(alone))
    assert width(alone) < width(best) < 1.05 * width(alone)


def test_rows_logged_four_times_gain_nothing_once_clustered(two_arms):
    once = two_arms.with_row_index("user")
    repeated = pl.concat([once] * 4)
    assert one(repeated).verdict == "not enough data"
    repeated = repeated.with_row_index("visit").sample(fraction=1, shuffle=True, seed=0)
    assert width(one(repeated, cluster="none").lift) == pytest.approx(width(one(once).lift) / 2, rel=0.1)
    clustered = one(repeated, cluster="user")
    assert width(clustered) == pytest.approx(width(one(once)), rel=0.1)
    assert width(clustered.lift) == pytest.approx(width(one(once).lift), rel=0.1)


def test_too_few_clusters(two_arms):
    policy = one(two_arms.with_columns(site=pl.int_range(pl.len()) % 8), cluster="site")
    assert policy.verdict == "not enough data"
    assert "clusters" in policy.reasons[0]


def test_event_weights_undo_down_sampling(two_arms):
    thinned = two_arms.filter((pl.col("click") == 1) | (pl.int_range(pl.len()) % 5 == 0))
    policy = one(thinned.with_columns(n=5 - 4 * pl.col("click")), scan={"weight": "n"})
    assert policy.low < 0.5 < policy.high < 0.57
    assert width(policy) > width(one(two_arms))


@pytest.mark.parametrize("interval", ["beta", "anytime"])
def test_lift_over_a_baseline_policy(two_arms, interval):
    policies = {"b": "always:b", "a": "always:a", "even": "uniform"}
    result = replay.evaluate(replay.scan(two_arms), policies, baseline_policy="even", interval=interval)
    assert [policy.verdict for policy in result.policies] == ["better", "worse", "inconclusive"]
    assert result["b"].lift.value == pytest.approx(result["b"].value - result["even"].value)
    assert result["b"].lift.low < 0.15 < result["b"].lift.high


def test_files_and_formats_change_nothing(two_arms, tmp_path):
    frame = two_arms.with_columns(user=pl.int_range(pl.len()) // 3, offered=pl.lit("b|a"))
    for number, part in enumerate(frame.iter_slices(7000)):
        part.write_csv(tmp_path / f"part{number}.csv")
    options = {"by": "device", "cluster": "user", "estimators": "all"}
    whole = replay.evaluate(replay.scan(frame), "always:b", **options)
    parts = replay.evaluate(replay.scan(tmp_path, candidates="offered"), "always:b", **options)
    for segments in (False, True):
        ours, theirs = (each.to_frame(segments).select(pl.col(pl.Float64)).to_numpy() for each in (parts, whole))
        assert ours == pytest.approx(theirs)
    assert pickle.loads(pickle.dumps(parts)).policies[0].traffic == whole.policies[0].traffic


def test_tuned_thresholds_and_baselines_cut_the_error():
    """Heavy weights on rows whose reward is nearly constant: plain IPS is needlessly noisy."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(80):
        weights = rng.lognormal(-2, 2, 2000)
        columns = {"propensity": 1 / np.maximum(weights, 1), "p": np.minimum(weights, 1)}
        frame = pl.DataFrame(columns | {"ad": np.zeros(2000, int), "reward": rng.normal(1, 0.1, 2000)})
        errors.append({name: (x - 1) ** 2 for name, x in one(frame, "prob:p", estimators="all").estimates.items()})
    error = pl.DataFrame(errors).mean().row(0, named=True)
    assert error["ips_baseline"] < error["ips"] / 10
    assert error["ips_clipped"] < error["ips"]


@pytest.fixture(scope="module")
def confounded():
    """Production favours `b` where x is high, and x alone drives the clicks."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    chance = expit(x)
    is_b, rate = rng.random(len(x)) < chance, expit(3 * x)
    columns = {"x": x, "ad": np.where(is_b, "b", "a"), "propensity": np.where(is_b, chance, 1 - chance)}
    return pl.DataFrame(columns | {"click": (rng.random(len(x)) < rate).astype(int), "q_a": rate, "q_b": rate})


@pytest.mark.parametrize("model", ["scores:q_*", "logistic", LogisticRegression(), None])
def test_a_good_reward_model_narrows_the_headline(confounded, model):
    policy = one(confounded, scan={"context": "x"}, reward_model=model, estimators="dr")
    assert (policy.estimator, policy.value) == ("sndr", policy.estimates["sndr"])
    assert policy.low < 0.5 < policy.high
    assert width(policy) < 0.85 * width(one(confounded))
    assert policy.lift.value == pytest.approx(policy.value - confounded["click"].mean())


def test_predictions_are_in_the_outcomes_own_sign(confounded):
    gain, loss = (one(confounded, scan={role: "click"}, reward_model="scores:q_*") for role in ("reward", "loss"))
    assert gain.estimates == pytest.approx(loss.estimates)


def test_a_model_that_memorises_its_rows_cannot_narrow_anything(confounded):
    noise = confounded.with_columns(pl.col("click").shuffle(seed=0))
    policy = one(noise, scan={"context": "x"}, reward_model=DecisionTreeRegressor())
    assert policy.estimator == "snips"


def test_estimated_propensities_remove_confounding(confounded):
    log = replay.scan(confounded.drop("propensity"), propensity="estimate", context="x")
    result = replay.evaluate(log, "always:b")
    assert confounded.filter(ad="b")["click"].mean() > 0.6  # what comparing raw rates would say
    assert result.policies[0].low < 0.5 < result.policies[0].high < 0.54
    assert result.to_dict()["propensities"] == "estimated"
    assert "estimated" in result.document().headline
    estimated = np.concatenate(list(with_propensities(log, 0).map(lambda batch: batch.propensity)))
    assert np.abs(estimated - confounded["propensity"].to_numpy()).mean() < 0.02


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_no_verdict_where_the_segment_fixes_the_ad(share):
    rng = np.random.default_rng(0)
    rich = rng.random(6000) < share
    frame = pl.DataFrame({"rich": rich, "ad": np.where(rich, "b", "a"), "click": rng.random(6000) < 0.1 + 0.5 * rich})
    result = replay.evaluate(replay.scan(frame, propensity="estimate", context="rich"), ["always:a", "always:b"])
    assert {policy.verdict for policy in result.policies} == {"not enough data"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 95}, "such as 0.95"),
        ({"interval": "anytim"}, "Did you mean 'anytime'"),
        ({"interval": "anytime", "cluster": "device"}, "independent rows"),
        ({"interval": "anytime", "outcome_range": (0, 0.5)}, "outside --outcome-range"),
        ({"outcome_range": (1, 0)}, "lowest and then"),
        ({"by": "click"}, "biases"),
        ({"by": "row"}, "more than 500"),
        ({"baseline_policy": "old"}, "one of the policies"),
        ({"estimators": "swich_dr"}, "Did you mean 'switch_dr'"),
        ({"estimators": "dr_at_3"}, "no threshold"),
        ({"estimators": "ips_clipped_at_0"}, "positive number"),
        ({"estimators": "dr"}, "--context row,device"),
        ({"reward_model": 3}, "The reward model is 3"),
    ],
)
def test_bad_options_say_what_would_do(two_arms, options, message):
    with pytest.raises(replay.ReplayError, match=message):
        one(two_arms.with_row_index("row"), **options)


def test_ids_that_match_no_candidate_get_no_verdict_and_a_share_that_do_not_gets_a_note(clicks):
    frame = clicks.with_columns(offers=pl.lit("ad0|ad1|ad2|ad3|ad4"), wrong=pl.lit("3"))
    frame = frame.with_columns(half=pl.when(pl.int_range(pl.len()) % 2 == 0).then("wrong").otherwise(pl.lit("ad3")))
    result = replay.evaluate(replay.scan(frame, candidates="offers"), ["choice:wrong", "choice:half"])
    assert result["choice:wrong"].verdict == "not enough data"
    assert "Check that its ids" in result["choice:wrong"].reasons[0]
    assert "On 50% of the traffic, choice:half" in result.notes[0]


def test_noise_in_estimated_propensities_is_no_lift():
    """The policy is production itself. At a rate of 5%, four false verdicts in twelve have a chance of 0.2%."""
    verdicts = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        ad = rng.choice(5, 6000, p=(chances := np.array([0.4, 0.3, 0.1, 0.1, 0.1])))
        frame = pl.DataFrame({"ad": ad, "same": chances[ad], "x": rng.random(6000), "click": rng.random(6000) < ad / 5})
        log = replay.scan(frame, propensity="estimate", context="x")
        verdicts.append(replay.evaluate(log, "prob:same").policies[0].verdict)
    assert verdicts.count("inconclusive") > 8


@pytest.mark.parametrize("spec", ["uniform", "always:7", "choice:new"])
def test_a_plain_policy_needs_no_table_of_the_actions(spec, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {"ad": rng.integers(50, size=3000), "new": rng.integers(60, size=3000), "k": rng.integers(1, 4, 3000)}
    log = replay.scan(pl.DataFrame(columns | {"propensity": 0.02, "click": rng.random(3000) < 0.2}), weight="k")
    by_table = replay.evaluate(log, f"epsilon:0:{spec}").policies[0]
    monkeypatch.setattr("replay.logs.batch.Contexts.pieces", None)
    found = replay.evaluate(log, spec).policies[0]
    figures = [(each.value, each.low, each.unsupported, each.traffic[0].policy) for each in (found, by_table)]
    assert figures[0] == pytest.approx(figures[1])
