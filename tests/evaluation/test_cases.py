"""Small logs whose right answer is known, many of which other tools get wrong."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import replay

OBD = Path(__file__).parents[3] / "shared/data/obd"
needs_obd = pytest.mark.skipif(not OBD.exists(), reason="the Open Bandit samples are not beside the checkout")


def evaluated(columns, policy, scan=None, **options):
    result = replay.evaluate(replay.scan(pl.DataFrame(columns), **scan or {}), policy, **options)
    json.dumps(result.to_dict(), allow_nan=False)
    return result


def test_four_rows_by_pencil_and_paper():
    columns = {"ad": list("abab"), "propensity": [0.5, 0.5, 0.8, 0.2], "click": [1, 0, 0, 1], "p": [0.7, 0.3] * 2}
    policy = evaluated(columns, "prob:p").policies[0]
    assert policy.estimates == pytest.approx({"ips": (1.4 + 1.5) / 4, "snips": 2.9 / (1.4 + 0.6 + 0.875 + 1.5)})
    assert policy.lift.value == pytest.approx(policy.value - 0.5)


def test_a_skewed_logger_is_corrected_for(two_arms):
    result = replay.evaluate(replay.scan(two_arms), ["uniform", "always:b", "always:a"])
    for name, truth in {"uniform": 0.35, "always:b": 0.5, "always:a": 0.2}.items():
        assert result[name].low < truth < result[name].high < truth + 0.05
    assert [policy.verdict for policy in result.policies] == ["better", "better", "worse"]
    assert [policy.name for policy in result.better] == ["always:b", "uniform"]


@pytest.mark.parametrize("interval", ["beta", "anytime"])
def test_every_reward_one(interval):
    columns = {"ad": ["a"] * 97 + ["b"] * 3, "propensity": [0.95] * 97 + [0.05] * 3, "click": [1] * 100}
    result = evaluated(columns, "uniform", interval=interval)
    policy = result.policies[0]
    assert policy.value == policy.estimates["snips"] == policy.high == result.logged.high == 1
    assert 0 <= policy.low < 1
    assert policy.verdict == "not enough data"


@pytest.mark.parametrize("role", ["reward", "loss"])
def test_no_click_at_all(role):
    result = evaluated({"ad": ["a", "b"] * 500, "propensity": [0.5] * 1000, "y": [0] * 1000}, "always:a", {role: "y"})
    policy = result.policies[0]
    assert policy.value == policy.low == 0
    assert 3 / 500 < policy.high < 4 / 500  # about the rule of three
    assert "same outcome" in policy.reasons[0]


def test_one_lucky_click_is_named():
    ads = ["a"] * 1000
    ads[411] = "b"
    propensities = [0.0007 if ad == "b" else 0.9993 for ad in ads]
    columns = {"ad": ads, "propensity": propensities, "click": [int(ad == "b") for ad in ads]}
    policy = evaluated(columns, "uniform").policies[0]
    assert policy.verdict == "not enough data"
    assert "row 412" in policy.reasons[-1]
    assert "0.0007" in policy.reasons[-1]


def test_the_rarest_ad_is_never_worse_for_want_of_clicks():
    rng, chances = np.random.default_rng(1), np.array([0.9, 0.098, 0.002])
    for _ in range(60):
        ads = rng.choice(3, 10_000, p=chances)
        columns = {"ad": ads, "propensity": chances[ads], "click": rng.random(10_000) < 0.005}
        policy = evaluated(columns, "always:2").policies[0]
        assert policy.verdict == "not enough data"
        assert policy.high > 0.005


@pytest.mark.parametrize("options", [{}, {"interval": "anytime"}, {"estimators": "ips_baseline,ips_clipped"}])
def test_reward_and_loss_are_mirror_images(options):
    columns = {"ad": list("abab") * 100, "propensity": [0.5] * 400, "y": [0, 1, 5, 0] * 100}
    gain, loss = (evaluated(columns, "always:a", {role: "y"}, **options).policies[0] for role in ("reward", "loss"))
    assert (gain.value, gain.low, gain.high) == pytest.approx((loss.value, loss.low, loss.high))
    assert vars(gain.lift) == pytest.approx(vars(loss.lift))
    assert gain.estimates == pytest.approx(loss.estimates)
    assert (gain.value, loss.verdict == "worse") == (2.5, gain.verdict == "better")
    assert gain.verdict != "worse"


@pytest.mark.parametrize(
    ("role", "scale", "shift"), [("loss", -1, 0), ("loss", -1, 1), ("reward", 100, 0), ("reward", 1, 1e12)]
)
def test_the_outcomes_coding_does_not_matter(two_arms, role, scale, shift):
    plain = replay.evaluate(replay.scan(two_arms), "uniform").policies[0]
    frame = two_arms.with_columns(pl.col("click") * float(scale) + shift)
    coded = replay.evaluate(replay.scan(frame, **{role: "click"}), "uniform").policies[0]
    assert coded.verdict == plain.verdict == "better"
    limits = sorted([coded.lift.low / scale, coded.lift.high / scale])
    assert [coded.lift.value / scale, *limits] == pytest.approx([*vars(plain.lift).values()], rel=1e-9)


def test_traffic_to_an_unknown_action_is_reported(two_arms):
    frame = two_arms.with_columns(pick=pl.when(pl.col("device") == "phone").then(pl.lit("b")).otherwise(pl.lit("new")))
    for scan in ({}, {"actions": ["a", "b", "new"]}):
        policy = replay.evaluate(replay.scan(frame, **scan), "choice:pick").policies[0]
        assert policy.unsupported == pytest.approx((frame["pick"] == "new").mean())
        assert policy.verdict == "not enough data"
        assert policy.low < 0.4 < 0.9 < policy.high


def test_a_policys_own_doubts_withhold_the_verdict(two_arms):
    class Tainted(replay.Uniform):
        def doubts(self, log):
            return ["It was trained on these rows."]

    policy = replay.evaluate(replay.scan(two_arms), Tainted(), by="device").segments[1].policies[0]
    assert (policy.verdict, policy.reasons) == ("not enough data", ["It was trained on these rows."])
    assert policy.outlook.rows_needed is None


@needs_obd
@pytest.mark.parametrize("sample", ["bts/men", "random/men", "bts/women"])
def test_open_bandit_pipelines_estimates(sample):
    expected = json.loads((OBD / "expected.json").read_text())["files"][sample]
    log = replay.scan(OBD / sample / f"{Path(sample).name}.csv", context="position")
    items = log.actions().cast(int).to_numpy()

    def tilted(contexts):
        odds = 1 + (items + contexts["position"].cast(int).to_numpy()[:, None]) % 5
        return odds / odds.sum(axis=1, keepdims=True)

    def model(contexts):
        return 0.001 * (1 + (items * contexts["position"].cast(int).to_numpy()[:, None]) % 7)

    result = replay.evaluate(log, ["uniform", tilted], reward_model=model, estimators=list(expected["uniform"]))
    assert result.logged.value == pytest.approx(expected["logged"])
    for policy in result.policies:
        assert policy.estimates == pytest.approx(expected[policy.name], rel=1e-9)
        assert policy.verdict != "better"


@needs_obd
def test_a_real_log_that_one_row_dominates():
    path = OBD / "bts/women/women.csv"
    policy = replay.evaluate(replay.scan(path), "uniform").policies[0]
    assert (policy.verdict, round(policy.ess), round(policy.mean_weight, 2)) == ("not enough data", 2, 3.13)
    assert f"row {pl.read_csv(path)['propensity_score'].arg_min() + 1}" in policy.reasons[-1]


def test_a_new_candidate_is_reported_across_files(tmp_path):
    (tmp_path / "1.csv").write_text("ad,offered,propensity,click\n" + "a,a|b,0.5,1\nb,a|b,0.5,0\n" * 3)
    (tmp_path / "2.csv").write_text("ad,offered,propensity,click\n" + "c,c|new,1,0\n" * 2)
    policy = replay.evaluate(replay.scan(tmp_path, candidates="offered"), "uniform").policies[0]
    assert policy.unsupported == 1 / 8
    assert [(move.action, move.logged, move.policy) for move in policy.traffic][::3] == [
        ("new", 0, 1 / 8),
        ("c", 2 / 8, 1 / 8),
    ]


def test_rare_bad_events_are_judged_as_sharply_as_rare_good_ones():
    rng = np.random.default_rng(3)
    for _ in range(6):
        ads = rng.integers(10, size=40_000)
        events = rng.random(len(ads)) < np.where(ads == 0, 0.002, 0.01)
        columns = {"ad": ads, "propensity": np.full(len(ads), 0.1), "y": events}
        gain, loss = (evaluated(columns, "always:0", {role: "y"}).policies[0] for role in ("reward", "loss"))
        assert (gain.verdict, loss.verdict) == ("worse", "better")
        assert vars(gain.lift) == pytest.approx(vars(loss.lift))
