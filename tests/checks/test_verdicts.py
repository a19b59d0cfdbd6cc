"""A quick slice of benchmarks/verdicts.py, and what a withheld verdict says."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_ind

import replay
from benchmarks import flaws, verdicts

COOKIE_CATS = Path(__file__).parents[3] / "shared/data/experiments/cookie_cats.csv.gz"
# Each with the words that must be among the reasons, and whether the flaw is the log's own, for an audit to find.
CAUSES = {
    "override, share 0.05": ("after every filter, override", True),
    "split by device": ("where device is d", True),
    "ramp": ("in rows", True),
    "stale propensity": ("0 was shown 1.", True),
    "stale propensity, offset True": ("0 was shown 1.", True),
    "predicted rate": ("predicted one", False),
    "predicted rate, mean_weight 0.95": ("predicted one", False),
    "rounded production": ("no difference beyond rounding", False),
    "every row twice": ("--dedupe", True),
    "every row twice, named True": ("request_id", True),
    "every row twice, stamped False, how shuffled": ("Export each event once", True),
    "fanned-out join": ("--dedupe", True),
    "fanned-out join, named False": ("--dedupe", True),
    "buyers only": ("--missing-outcome 0", True),
    "banned ad": ("were skipped", True),
    "filter on the ad": ("If --where selects", True),
    "late clicks": ("with --until", True),
    "late clicks, timed False": ("--time and --until", True),
    "hidden unsupported traffic, ads 2": ("rarely or never", False),
    "own rows": ("trained on rows of this log", False),
    "own rows, how filtered": ("trained on rows of this log", False),
}


def seeded(make, seed=0, **settings):
    return make(np.random.default_rng(seed), **settings)


def width(interval):
    return interval.high - interval.low


@pytest.mark.parametrize("name", CAUSES)
def test_a_flaw_withholds_the_verdict_and_an_audit_agrees(name):
    case, (words, is_the_logs) = seeded(verdicts.DAMAGED[name]), CAUSES[name]
    judged, audit = case.judged(), replay.audit(case.log)
    assert judged.verdict == "not enough data"
    assert words in " ".join(judged.reasons)
    assert audit.sound != is_the_logs
    assert not is_the_logs or any(alarm.reason in judged.reasons for alarm in audit.alarms)


@pytest.mark.parametrize(
    "name",
    [
        "override",
        "override, policy always:0",
        "split by device, values 50, tilt 0.05",
        "rounded production, changed 0.2",
        "returning users",
        "returning users, tastes True",
        "late clicks, ads 20, policy prob:quick",
        "hidden unsupported traffic",
    ],
)
def test_wrong_verdicts_are_rare(name):
    misled, _ = verdicts.wrong(verdicts.DAMAGED[name], 30)
    assert not verdicts.is_past(misled, 30, verdicts.WRONG_CEILING)


def test_the_study_can_fail():
    def unclustered(rng):
        return flaws.returning_users(rng, users=200, tastes=True).scanned(cluster="none")

    def beyond_the_multiple(rng):
        return flaws.override(rng, share=0.05, rate=0.6)

    assert verdicts.is_past(verdicts.wrong(beyond_the_multiple, 10)[0], 10, verdicts.WRONG_CEILING)
    assert verdicts.is_past(verdicts.wrong(unclustered, 30)[0], 30, verdicts.WRONG_CEILING)


def test_the_study_counts_verdicts_that_are_lost():
    decided, lost = verdicts.lost(partial(flaws.override, share=0.05), 4)
    assert decided == lost > 0


def test_a_declared_range_gives_the_worst_case():
    case = replace(seeded(flaws.override, share=0.05, rate=0.6), options={"outcome_range": (0, 1)})
    assert case.judged().verdict == "not enough data"


def test_anytime_intervals_allow_for_rounding():
    for case in verdicts.cases(flaws.rounded_anytime, 4):
        lift = case.judged().lift
        assert lift.low < 0 < lift.high


@pytest.mark.parametrize("kind", ["softmax", "seasons", "users", "sorted"])
def test_sound_logs_keep_their_verdicts(kind):
    decided, lost = verdicts.lost(partial(flaws.sound, rows=8000, kind=kind), 40)
    assert decided > 10
    assert not verdicts.is_past(lost, decided, verdicts.LOST_CEILING)


def test_a_flaw_too_small_to_matter_costs_no_verdict_and_is_named():
    case = seeded(flaws.sound, rows=200_000, power=8)
    clean = case.judged()
    off = replace(case, frame=case.frame.with_columns(pl.col("propensity") / 1.001))
    judged, audit = off.judged(), replay.audit(off.log)
    assert judged.verdict == clean.verdict == "better"
    assert width(clean.lift) < width(judged.lift) < 1.1 * width(clean.lift)
    assert audit.sound
    assert judged.allowances == [audit.findings[0].reason]


def test_a_lift_that_a_flaw_cannot_account_for_stands():
    case = seeded(flaws.override)
    frame = case.frame.with_columns(click=pl.col("click") * (pl.col("ad") == 1))
    judged = replace(case, frame=frame).judged()
    assert (judged.verdict, judged.reasons) == ("better", [])
    assert "should average 1" in " ".join(judged.allowances)


def test_unsupported_traffic_widens_the_interval_by_pencil_and_paper():
    """A share s of the traffic may click anywhere from never to five times production's rate."""
    case = seeded(flaws.new_ad)
    judged, share, rate = case.judged(), (case.frame["pick"] == 9).mean(), case.frame["click"].mean()
    kept = case.frame.filter(pl.col("pick") == 0)
    alone = replace(case, frame=kept).judged()
    assert (judged.verdict, judged.unsupported) == ("worse", pytest.approx(share))
    assert judged.high - alone.high == pytest.approx(share * (5 * rate - judged.value), rel=0.05)
    assert alone.low - judged.low == pytest.approx(share * judged.value, rel=0.25)


@pytest.mark.parametrize(
    ("make", "logs", "least", "widest"),
    [
        (partial(flaws.sixths, rows=100_000), 10, 10, None),
        (flaws.new_ad, 20, 18, None),
        (flaws.small_trial, 60, 58, 1.3),
        (flaws.heavy_weights, 30, 12, None),
    ],
    ids=["1/6 as 0.17", "a new ad", "160 rows", "weights of 200"],
)
def test_verdicts_within_reach_are_given(make, logs, least, widest):
    share, relative_width = verdicts.decided(make, logs)
    assert share * logs >= least
    assert widest is None or relative_width < widest


def test_a_rounded_even_chance_costs_no_width():
    case = seeded(flaws.sixths, rows=100_000)
    exact = replace(case, frame=case.frame.with_columns(propensity=1 / 6))
    assert vars(case.judged().lift) == pytest.approx(vars(exact.judged().lift), rel=0.02)


def test_ids_that_go_unshown_by_chance_are_not_unsupported():
    judged = seeded(flaws.many_ids).judged()
    assert (judged.verdict, judged.unsupported, judged.allowances) == ("better", 0, [])


@pytest.mark.parametrize("outcome", ["clicks", "normal"])
def test_the_lift_moves_smoothly_and_agrees_with_the_values(outcome):
    """The policy's rows are taken away a few at a time, until its mean weight is five standard errors short."""
    rng, rows = np.random.default_rng(0), 20_000
    ad = rng.integers(10, size=rows)
    reward = rng.normal(0.1 * (ad == 0)) if outcome == "normal" else 1.0 * (rng.random(rows) < 0.03 + 0.01 * (ad == 0))
    frame, limits = pl.DataFrame({"ad": 0, "propensity": 0.1, "reward": reward}), []
    for cut in np.linspace(0, 0.11, 45):
        target = 1.0 * (ad == 0) * (np.random.default_rng(1).random(rows) > cut)
        result = replay.evaluate(replay.scan(frame.with_columns(new=target)), "prob:new")
        policy, logged = result.policies[0], result.logged
        assert (
            policy.low - logged.high - 1e-12 <= policy.lift.low < policy.lift.high <= policy.high - logged.low + 1e-12
        )
        limits.append([policy.lift.low, policy.lift.high])
    widths = np.diff(limits)[:, 0]
    assert widths[-1] > 1.5 * widths[0]
    assert (np.abs(np.diff(limits, axis=0)).max(axis=1) < 0.35 * widths[:-1]).all()


def test_better_says_what_it_assumes():
    case = seeded(flaws.sound, power=8)
    result = replay.evaluate(case.log, ["always:0", "always:1"])
    assert result["always:1"].assumes is None
    assert "not fitted" in result["always:0"].assumes
    assert "5 times the usual outcome" in result.to_dict()["policies"][0]["assumes"]
    assert result["always:0"].assumes in " ".join(repr(result).split())


def test_a_column_that_a_policy_reads_is_checked_unasked():
    case = seeded(flaws.split_by_device)
    policy = pl.when(pl.col("device") == "d1").then(1).otherwise(0)
    assert "where device is" in replay.evaluate(replay.scan(case.frame), policy).policies[0].reasons[0]


def test_segments_share_the_logs_flaws():
    result = replay.evaluate(seeded(flaws.doubled, named=True).log, "always:1", by="device")
    assert all("request_id" in part.policies[0].reasons[0] for part in result.segments)


@pytest.mark.parametrize("flaw", ["stale propensities", "a new ad"])
def test_a_flaw_in_one_segment_costs_the_other_no_verdict(flaw):
    frame = seeded(flaws.sound, power=8).frame.with_columns(broken=pl.col("x") > 0, pick=0)
    clean = replay.evaluate(replay.scan(frame), "choice:pick", by="broken").segments[0].policies[0]
    changes = {"propensity": pl.col("propensity") / (1 + pl.col("broken"))}
    frame = frame.with_columns(**changes if flaw == "stale propensities" else {"pick": 9 * pl.col("broken")})
    sound, broken = (
        each.policies[0] for each in replay.evaluate(replay.scan(frame), "choice:pick", by="broken").segments
    )
    assert (sound.verdict, broken.verdict) == ("better", "not enough data")
    assert sound.lift.low == pytest.approx(clean.lift.low, rel=0.05)


def test_a_policy_that_picks_one_of_twenty_is_no_click_rate_of_a_twentieth():
    case = seeded(flaws.unsupported, rows=200_000, ads=20, rate=0.1)
    assert "rarely or never" in (reasons := " ".join(case.judged().reasons))
    assert "predicted" not in reasons


def test_late_clicks_in_a_file_with_the_newest_first():
    case = seeded(flaws.late_clicks, timed=False)
    assert "may be its newest rows" in replace(case, frame=case.frame.reverse()).judged().reasons[0]


def test_a_filter_on_what_came_after_the_click():
    frame = flaws.even(np.random.default_rng(0), 40_000, ads=2)
    bounced = (pl.col("ad") == 0) & (pl.col("click") == 1) & (pl.int_range(pl.len()) % 3 == 0)
    log = replay.scan(frame.with_columns(bounced=bounced), where="NOT bounced")
    assert replay.evaluate(log, "always:1").policies[0].reasons == [replay.audit(log).alarms[0].reason]


@pytest.mark.skipif(not COOKIE_CATS.exists(), reason="the Cookie Cats experiment is not beside the checkout")
@pytest.mark.parametrize(("outcome", "confidence"), [("sum_gamerounds", 0.95), ("retention_7", 0.99)])
def test_a_real_experiment_with_uneven_arms_gets_welchs_interval(outcome, confidence):
    log = replay.scan(COOKIE_CATS, action="version", propensity="uniform", reward=outcome)
    policies = {"30": "always:gate_30", "40": "always:gate_40"}
    lift = replay.evaluate(log, policies, baseline_policy="30", confidence=confidence)["40"].lift
    frame = pl.read_csv(COOKIE_CATS)
    arms = (frame.filter(version=arm)[outcome].cast(float) for arm in ("gate_40", "gate_30"))
    welch = ttest_ind(*arms, equal_var=False).confidence_interval(confidence)
    assert (lift.low, lift.high) == pytest.approx(tuple(welch), abs=0.04 * (welch.high - welch.low))
