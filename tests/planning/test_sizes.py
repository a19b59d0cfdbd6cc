"""Sizes, days and costs that can be worked out by hand."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

import replay
from benchmarks.plans import Regime

Z = ndtri(0.975) + ndtri(0.8)


def plan(frame, policy="choice:new", scan=None, **options):
    return replay.plan(replay.scan(frame, **scan or {}), policy, **{"explore": 0.1, "lift": 0.01} | options)


def rounded_up(rows, exact):
    """At a lift of 1%, padding, rounding and the rise in variance add under 3%."""
    return exact <= rows <= exact * 1.03


def test_rows_follow_the_variance_of_the_rows_that_differ(fixed):
    result = plan(fixed, explore=[0.02, 0.5], rows_per_day=1e6)
    for option in result.options:
        even = option.explore / 4
        variance = 0.05 * 0.95 * 0.5 * (1 / even + 1 / (1 - option.explore + even))
        assert rounded_up(option.rows, Z**2 * variance / 0.0005**2)
        assert option.days == option.rows / 1e6
    assert (result.moved, result.logged, result.absolute_lift) == pytest.approx((0.5, 0.05, 0.0005))


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_the_ab_test_has_the_textbook_size(fixed, confidence):
    test = plan(fixed, confidence=confidence, rows_per_day=1000).ab_test
    assert rounded_up(test.rows, 4 * (ndtri((1 + confidence) / 2) + ndtri(0.8)) ** 2 * 0.05 * 0.95 / 0.0005**2)
    assert (test.rows_per_arm * 2, test.days) == (test.rows, test.rows / 1000)


def test_a_split_by_users_counts_a_users_copies_once(fixed):
    single = plan(fixed).ab_test
    test = plan(pl.concat([fixed.with_row_index("user_id")] * 3)).ab_test
    assert (test.split_by, single.split_by) == ("user_id", None)
    assert test.design_effect == pytest.approx(3, rel=4 * (2 / 400) ** 0.5)  # It is measured on 400 clicks.
    assert test.rows == pytest.approx(test.design_effect * single.rows, rel=0.1)


def test_a_huge_lift_still_needs_thirty_rows_that_differ(fixed):
    dense = fixed.with_columns(click=10 + pl.Series(np.random.default_rng(0).standard_t(30, len(fixed))))
    assert 30 < plan(dense, lift=0.15).options[0].rows * 0.5 * 0.1 / 4 < 40


def test_the_context_takes_its_share_off_the_variance(fixed):
    x, noise = np.random.default_rng(0).normal(size=(2, len(fixed)))
    dense = fixed.with_columns(x=x, click=5 + 3 * x + noise)
    plain, adjusted = (plan(dense, scan=scan, lift=0.002) for scan in ({}, {"context": "x"}))
    assert adjusted.options[0].rows / plain.options[0].rows == pytest.approx(0.1, rel=4 * (4 / 4000) ** 0.5)
    assert adjusted.ab_test == plain.ab_test
    assert adjusted.command.endswith("--context x")


def test_moved_rows_count_with_their_own_click_rate(fixed):
    keen = fixed.with_columns(click=pl.col("click") * (pl.col("ad") != pl.col("new")))
    assert plan(keen).moved_from == pytest.approx(0.05, rel=0.05)
    assert plan(keen).logged == pytest.approx(0.025)


def figures(result):
    return [result.ab_test.rows, *result.to_frame().row(0)]


@pytest.mark.parametrize(
    ("change", "scan"),
    [
        (lambda frame: frame.with_columns(propensity=1.0), {}),
        (lambda frame: frame.with_columns(prob=0.05), {"propensity": "none"}),
        (lambda frame: frame.with_columns(old="ad"), {"logger": "choice:old"}),
        (lambda frame: frame.with_columns(offer=pl.lit([3, 2, 1, 0])), {"candidates": "offer"}),
        (lambda frame: frame.group_by(pl.all()).len("count"), {"count": "count"}),
        (lambda frame: frame.with_columns(pl.format("ad {}", pl.col(name)).alias(name) for name in ("ad", "new")), {}),
        (lambda frame: list(frame.sort("click", "new").iter_slices(700)), {}),
    ],
    ids=["propensity 1", "none", "logger", "candidates", "counts", "text", "parts"],
)
def test_the_form_of_a_deterministic_log_changes_nothing(fixed, change, scan):
    assert figures(plan(change(fixed), scan=scan)) == pytest.approx(figures(plan(fixed)))


def test_the_outcomes_scale_and_sign_change_no_size(fixed):
    expected = plan(fixed, lift=0.2)
    for outcome, role in (100 * pl.col("click"), "reward"), (-pl.col("click"), "loss"), ("2 * click", "reward"):
        result = plan(fixed, scan={role: outcome}, lift=0.2)
        assert (result.options[0].rows, result.ab_test) == (expected.options[0].rows, expected.ab_test)
        assert result.options[0].cost_share.high == pytest.approx(expected.options[0].cost_share.high)


def test_a_column_of_probabilities_is_taken_for_a_policy_that_picks(fixed):
    result = plan(fixed.with_columns(same=(pl.col("ad") == pl.col("new")).cast(float)), "prob:same")
    assert figures(result) == pytest.approx(figures(plan(fixed)))


@pytest.mark.parametrize("policy", ["choice:new", "always:b", "shares:b=1", "scores:s_*", pl.col("new")], ids=str)
def test_an_action_that_production_never_shows_is_on_offer(fixed, policy):
    frame = fixed.with_columns(ad=pl.lit("a"), new=pl.lit("b"), s_a=0.0, s_b=1.0)
    result = plan(frame, policy)
    assert figures(result) == pytest.approx(figures(plan(frame, scan={"actions": "a,b"})))
    assert any("never shows b" in note for note in result.notes)


def test_a_deterministic_log_gives_the_cost_as_a_range(fixed):
    (option,) = plan(fixed).options  # Three in four explored rows are not production's pick.
    assert vars(option.cost_share) == pytest.approx({"value": None, "low": 0, "high": 0.075})
    assert option.cost.high == pytest.approx(0.075 * 0.05)
    assert option.total_cost.high == pytest.approx(0.075 * 0.05 * option.rows)


def test_an_untried_action_may_have_five_times_the_loss(fixed):
    result = plan(fixed, scan={"loss": "click"}, lift="-1%")
    assert (result.worst, result.absolute_lift) == pytest.approx((0.25, -0.0005))
    assert vars(result.options[0].cost_share) == pytest.approx({"value": None, "low": 0, "high": 4 * 0.075})


@pytest.fixture(scope="module")
def exploring():
    """Production explores 20% among 4 actions. Its pick earns 10%, and the others 5%."""
    frame = Regime("", 4, 0.1, 1.0, 0.0, 0.0, today=0.2).draw(100_000, 0.0, rng := np.random.default_rng(0))
    rates = np.where(frame["action"] == frame["old"], 0.1, 0.05)
    return frame.select("old", "new", "action", "propensity", click=pl.Series(rng.random(len(frame)) < rates))


def test_a_log_that_explores_measures_the_cost(exploring):
    cost, truth = plan(exploring).options[0].cost, 0.1 * 0.8 * 0.75 * 0.05
    assert cost.value == pytest.approx(truth, abs=cost.high - cost.low)
    assert 0 < cost.low < cost.value < cost.high < 1.5 * truth


def test_a_log_that_explores_may_need_no_more(exploring):
    result = plan(exploring, explore=None, lift=0.2, rows_per_day=1e5)
    assert (result.suggested.explore, result.suggested.cost.high) == (0, 0)
    assert "explores enough already" in result.document().headline
    ruled = plan(exploring.drop("propensity"), scan={"logger": "epsilon:0.2:choice:old"}, explore=None, lift=0.2)
    assert [each.rows for each in ruled.options] == [each.rows for each in result.options]


def test_a_log_that_explores_in_part_bounds_the_cost_of_the_rest(exploring):
    half = exploring.filter(action=pl.col("old")).head(len(exploring) // 2).with_columns(propensity=1.0)
    result = plan(pl.concat([exploring.head(len(half)), half]), explore=[0, 0.1])
    cost, measured = result.options[1].cost, 0.1 * 0.5 * 0.8 * 0.75 * 0.05
    assert (result.options[0].rows, cost.value) == (None, None)
    assert cost.low < measured + 0.1 * 0.5 * 0.75 * 0.05 < cost.high < 2 * measured + 0.1 * 0.5 * 0.75 * 0.1


def test_actions_that_a_stochastic_production_never_takes_are_found(exploring):
    frame = exploring.filter(pl.col("action") < 2).with_columns(action=pl.int_range(pl.len()) % 2, propensity=0.5)
    result = plan(frame, "always:2", explore=[0, 0.3])
    variance = result.logged * (1 - result.logged) * (3 / 0.3 + 2 * 0.5**2 / (0.7 * 0.5 + 0.1))
    assert result.options[0].rows is None
    assert rounded_up(result.options[1].rows, Z**2 * variance / result.absolute_lift**2)


def test_a_uniform_production_pays_nothing(fixed):
    assert vars(plan(fixed, scan={"propensity": "uniform"}).options[0].cost) == {"value": 0, "low": 0, "high": 0}


@pytest.mark.parametrize(
    "time",
    [
        lambda row: date(2026, 1, 1) + timedelta(days=row // 2000),
        lambda row: datetime(2026, 1, 1, 7) + timedelta(hours=row * 96 // 8000),
        lambda row: 1_767_225_600 + row * 43.2,
    ],
    ids=["dates", "hours", "seconds"],
)
def test_days_come_from_the_time(fixed, time):
    parts = list(fixed.with_columns(at=pl.Series(map(time, range(len(fixed))))).iter_slices(1000))
    result = plan(parts, scan={"time": "at"})
    assert result.options[0].days == pytest.approx(result.options[0].rows / 2000, rel=1e-3)
    assert plan(parts, scan={"time": "at"}, rows_per_day=5).rows_per_day == 5


def test_the_least_exploration_that_takes_four_weeks_is_suggested(fixed):
    rows = {each.explore: each.rows for each in plan(fixed, explore=None).options}
    assert list(rows) == [0.01, 0.02, 0.05, 0.1, 0.2]
    for rate, share in (rows[0.02] / 27, 0.02), (rows[0.02] / 29, 0.05), (1, 0.2), (None, 0.05):
        assert plan(fixed, explore=None, rows_per_day=rate).suggested.explore == share


@pytest.mark.parametrize(
    ("policy", "options", "words"),
    [
        ("choice:ad", {}, "acts just as production does"),
        ("choice:new", {"lift": "1000%"}, "differs from production on 50% of the traffic, and would gain 950%"),
        ("choice:new", {"lift": 0.6, "scan": {"loss": "click"}}, "would gain 50%"),
    ],
)
def test_a_lift_that_cannot_be_gets_no_size(fixed, policy, options, words):
    result = plan(fixed, policy, **options)
    assert words in result.reason == result.document().headline
    assert (result.options[0].rows, result.ab_test.rows, result.suggested) == (None, None, None)
