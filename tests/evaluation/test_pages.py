"""The estimators for pages: against every page that there could be, against peers, and where their assumption fails."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import intervals, pages
from benchmarks.page_worlds import KINDS, PageWorld, spec_of

CONDITIONAL = {"propensity": "conditional", "slot_propensity": "conditional"}
OF_PAGE = {"propensity": "page", "slot_propensity": "page"}
LOGGER = {"propensity": None, "logger": "softmax:1.5:scores:old_*"}
SHARED = {"reward": "page_clicks"}


def judged(frame, policy, scan=(), **options):
    log = replay.scan(frame, **{"slot": "slot", "propensity": "marginal", "reward": "click"} | dict(scan))
    return replay.evaluate(log, {"new": policy}, **options)


def every_page(world, target):
    """Each page once, weighted by its chance and with its expected clicks; and the target's true clicks per page."""
    ads = range(world.appeal.shape[1])
    shown = np.array(list(product(ads, repeat=world.slots) if world.logger.repeats else permutations(ads, world.slots)))
    kinds, shown = np.arange(KINDS).repeat(len(shown)), np.tile(shown, (KINDS, 1))
    rates = world.rates(kinds, shown)
    truth = target.conditional(kinds, shown).prod(axis=1) @ rates.sum(axis=1) / KINDS
    return world.rows(kinds, shown, rates, target).with_columns(chance=1000 * pl.col("page")), truth


TARGETS = {"best": {}, "softmax": {"temperature": 0.5}, "explores": {"epsilon": 0.2}}
CASES = {
    "independent": ({}, {}, None),
    "independent, no page id": ({}, {"id": "none"}, None),
    "independent, conditional": ({}, CONDITIONAL, None),
    "independent, of the page": ({}, OF_PAGE, None),
    "independent, logger": ({}, LOGGER, None),
    "independent, logger, no page id": ({}, LOGGER | {"id": "none"}, None),
    "cascade": ({"stopping": 0.5}, CONDITIONAL, "cascade"),
    "cascade, of the page": ({"stopping": 0.5}, OF_PAGE, "cascade"),
    "cascade, logger": ({"stopping": 0.5}, LOGGER, "cascade"),
    "cascade, even": ({"stopping": 0.5, "logger": "uniform"}, {"propensity": "uniform"}, "cascade"),
    "whole": ({"crowding": 1.0}, CONDITIONAL, "whole"),
    "whole, of the page": ({"crowding": 1.0}, OF_PAGE | SHARED, None),
    "whole, slots drawn apart": ({"crowding": 1.0, "logger": "product"}, {}, "whole"),
    "additive": ({"logger": "product"}, {}, "additive"),
    "additive, of rankings": ({"logger": "uniform"}, SHARED, None),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_each_estimator_is_unbiased_under_its_own_click_model(case, target):
    settings, scan, model = CASES[case]
    world = PageWorld.of(3, 5, **settings)
    frame, truth = every_page(world, policy := world.best(**TARGETS[target]))
    result = judged(frame, spec_of(policy), scan | {"weight": "chance"}, page_model=model)
    assert result.settings.page_model == case.split(",")[0]
    assert result["new"].estimates["ips"] * (1 if "reward" in scan else 3) == pytest.approx(truth, rel=1e-9)
    assert result["new"].mean_weight == pytest.approx(1)


def test_the_pseudo_inverse_of_pages_that_show_every_action():
    world = PageWorld.of(4, 4, "uniform")
    frame, truth = every_page(world, policy := world.best(temperature=0.5))
    assert judged(frame, spec_of(policy), SHARED)["new"].value == pytest.approx(truth)


@pytest.mark.parametrize(
    ("clicks", "model"),
    [({"stopping": 0.5}, "independent"), ({"crowding": 1.0}, "cascade"), ({"crowding": 1}, "additive")],
)
def test_each_is_biased_where_its_assumption_fails(clicks, model):
    world = PageWorld.of(3, 5, "uniform", **clicks)
    frame, truth = every_page(world, world.best())
    assert abs(judged(frame, "scores:new_*", page_model=model)["new"].per_page / truth - 1) > 0.01


@pytest.mark.parametrize("model", ["cascade", "whole"])
def test_the_doubly_robust_form_is_unbiased_with_a_wrong_model(model):
    world = PageWorld.of(3, 5, stopping=0.5)
    frame, truth = every_page(world, policy := world.best(temperature=0.5))
    found = judged(
        frame, spec_of(policy), CONDITIONAL | {"weight": "chance"}, page_model=model, reward_model="scores:old_*"
    )
    assert found["new"].estimates["dr"] * 3 == pytest.approx(truth, rel=1e-9)
    assert abs(found["new"].estimates["dm"] * 3 / truth - 1) > 0.5


@pytest.fixture(scope="module")
def drawn():
    world = PageWorld.of(3, 6)
    return world.log(np.random.default_rng(0), 4000, world.best(temperature=1.0))


def by_page(frame, *columns):
    return (frame[name].to_numpy().reshape(-1, 3) for name in columns)


def test_a_column_of_probabilities_is_of_the_same_kind_as_the_propensities(drawn):
    """The sums are those of Open Bandit Pipeline's slate estimators, which are per page."""
    clicks, ours, theirs, given, logged = by_page(
        drawn, "click", "new marginal", "marginal", "new conditional", "conditional"
    )
    weights = {
        "independent": ({}, "marginal", ours / theirs),
        "cascade": (CONDITIONAL, "conditional", (given / logged).cumprod(axis=1)),
        "whole": (OF_PAGE, "page", (given / logged).prod(axis=1, keepdims=True)),
    }
    for model, (scan, kind, weight) in weights.items():
        result = judged(drawn, f"prob:new {kind}", scan)
        assert (result.settings.page_model, result.settings.slot_propensity) == (model, kind)
        assert 3 * result["new"].estimates["ips"] == pytest.approx((weight * clicks).sum(axis=1).mean())
        assert result["new"].value == pytest.approx(
            judged(drawn, "softmax:1:scores:new_*", scan, page_model=model)["new"].value
        )


def test_vw_estimators_agrees(drawn):
    slates = pytest.importorskip(
        "estimators.slates.pseudo_inverse", reason="vw-estimators is not installed"
    ).Estimator()
    ccb = pytest.importorskip("estimators.ccb.pdis_cressieread").Estimator()
    world = PageWorld.of(3, 6, "product")
    apart = world.log(np.random.default_rng(0), 2000, replace(world.best(temperature=1.0), repeats=True))
    for logged, clicks, new in zip(*by_page(apart, "marginal", "click", "new marginal"), strict=True):
        slates.add_example(list(logged), clicks.sum(), list(new))
    for logged, clicks, new in zip(*by_page(drawn, "conditional", "click", "new conditional"), strict=True):
        ccb.add_example(logged.tolist(), clicks.tolist(), new.tolist())
    assert judged(apart, "prob:new marginal", SHARED)["new"].estimates["ips"] == pytest.approx(slates.get())
    by_slot = judged(drawn, "prob:new conditional", CONDITIONAL, by="slot").segments
    sums = [float(slot.sumwr) / float(slot.n) for slot in ccb._impl]  # It goes on to smooth them.
    assert [each.policies[0].estimates["ips"] for each in by_slot] == pytest.approx(sums)


def test_the_result_says_what_was_assumed(drawn, cli):
    drawn.write_csv("pages.csv")
    flags = "evaluate", "pages.csv", "--slot", "slot", "--policy", "scores:new_*", "--propensity"
    text = " ".join(cli(*flags, "marginal").split())
    assert (
        "taken as marginal" in text
        and "not to depend on what the other slots show" in text
        and "3 slots to a page" in text
    )
    found = cli(*flags, "conditional", "--slot-propensity", "conditional", "--page-model", "cascade", "--json")
    assert (found["page_model"], found["slot_propensity"], found["pages"]) == ("cascade", "conditional", 4000)
    assert found["policies"][0]["per_page"] == pytest.approx(3 * found["policies"][0]["value"])
    assert "untested, since the log has no page id" in " ".join(cli(*flags, "marginal", "--id", "none").split())


@pytest.mark.parametrize(
    ("scan", "options", "message"),
    [
        ({}, {"page_model": "cascade"}, "--slot-propensity conditional"),
        ({}, {"page_model": "additive"}, "draws independently"),
        ({"id": "none"}, {"page_model": "whole"}, "no page id"),
        (CONDITIONAL | {"id": "none"}, {}, "needs whole pages"),
        (CONDITIONAL | SHARED, {"page_model": "independent"}, "one for the whole page"),
        ({"slot": None, "id": "none"}, {"page_model": "whole"}, "--slot"),
        ({}, {"page_model": "cascades"}, "cascade"),
        ({"slot_propensity": "joint"}, {}, "marginal, conditional"),
        ({"where": "old_0 > -9 AND request_id % 7 < 5 AND keep"}, {}, "only some slots"),
    ],
)
def test_what_a_log_cannot_give_is_refused(drawn, scan, options, message):
    with pytest.raises(replay.ReplayError, match=message):
        judged(drawn.with_columns(keep=pl.col("slot") != 2), "scores:new_*", scan, **options)


@pytest.mark.parametrize(("column", "taken"), list(product(["marginal", "conditional", "page"], repeat=2)))
def test_propensities_of_another_kind_are_named_and_cost_the_verdict(drawn, column, taken):
    log = replay.scan(drawn, slot="slot", propensity=column, slot_propensity=taken, context="kind")
    advice = [each.advice for each in replay.audit(log).alarms]
    result = replay.evaluate(log, {"new": "softmax:1:scores:new_*"})["new"]
    if column == taken:
        assert not advice and result.verdict == "better"
    else:
        assert advice[0].endswith(f"--slot-propensity {column}.") and result.reasons[0].endswith(advice[0])


@pytest.mark.parametrize(
    ("logger", "scan", "model"),
    [("softmax", {}, None), ("uniform", CONDITIONAL, None), ("uniform", {}, "cascade"), ("product", SHARED, None)],
)
def test_slots_that_affect_each_other_withhold_the_verdict(logger, scan, model):
    for crowding in 0.0, 1.0:
        world = PageWorld.of(2, 6, logger, rate=0.4, spread=0.7, crowding=crowding)
        frame = world.log(np.random.default_rng(0), 40_000, world.best()).drop("^old_.*$")
        found = judged(frame, "scores:new_*", scan, page_model=model)["new"]
        assert found.verdict == ("not enough data" if crowding else "better")
        assert any("Use --page-model" in reason for reason in found.reasons) == bool(crowding)


def test_the_pseudo_inverse_is_withheld_where_production_explores_whole_pages():
    rng, count = np.random.default_rng(0), 10_000
    ads = np.where(rng.random((count, 1)) < 0.3, rng.integers(4, size=(count, 2)), 0)
    table = {"request_id": np.arange(count).repeat(2), "slot": np.tile([1, 2], count), "ad": ads.ravel(), "new": 1}
    table |= {"marginal": np.where(ads == 0, 0.775, 0.075).ravel(), "click": (rng.random(count) < 0.2).repeat(2)}
    assert "does not draw its slots independently" in judged(pl.DataFrame(table), "choice:new")["new"].reasons[0]


def test_pages_of_different_lengths_count_once_each_where_they_share_an_outcome():
    rows = [
        (page, slot, page % 2, 0.5, 1 - page % 2) for page in range(40) for slot in range(1 + 3 * (page % 2), 0, -1)
    ]
    frame = pl.DataFrame(
        rows + [(40 + n, s, s, 0.5, 1) for n in range(10) for s in (1, 2)],
        orient="row",
        schema=["request_id", "slot", "ad", "marginal", "click"],
    )
    result = judged(frame, "prob:marginal")
    assert (result.pages, result.logged.value) == (50, pytest.approx(30 / 50))


@pytest.mark.parametrize("label", ["independent, no lift", "additive, rare clicks"])
def test_coverage_is_above_the_floor(label):
    regime, rng = next(each for each in pages.regimes() if each.label == label), np.random.default_rng(0)
    logs = pl.DataFrame([intervals.ours(regime, regime.draw(rng, count=3000)) for _ in range(40)])
    assert not intervals.Cell(regime, logs, pl.DataFrame()).fails(chance=0.005)


def test_a_metric_of_the_whole_page_is_weighed_by_the_whole_page():
    world = PageWorld.of(3, 5, "uniform")
    frame, truth = every_page(world, world.best())
    result = judged(frame, "scores:new_*", metrics="page_clicks")
    assert (result.settings.page_model, result["new"].metrics["page_clicks"].value) == (
        "additive",
        pytest.approx(truth),
    )


@pytest.mark.parametrize(
    "scan", [CONDITIONAL, OF_PAGE, {"propensity": None, "logger": "uniform"}, {"propensity": "short"}]
)
def test_even_rankings_are_known_by_any_kind_of_propensity(scan):
    world = PageWorld.of(3, 6, "uniform")
    frame, truth = every_page(world, world.best())
    result = judged(frame.with_columns(short=0.167), "scores:new_*", scan | SHARED)
    assert (result.settings.page_model, result["new"].value) == ("additive", pytest.approx(truth))


def test_a_log_that_is_even_only_at_first_is_refused(drawn, monkeypatch):
    world = PageWorld.of(3, 6, "uniform")
    first = world.log(np.random.default_rng(0), 200, world.best()).with_columns(pl.col("request_id") - 1000)
    monkeypatch.setattr("replay.logs.page_facts.HEAD_ROWS", 600)
    with pytest.raises(replay.ReplayError, match="but not in later ones"):
        judged(pl.concat([first, drawn]), "scores:new_*", page_model="cascade")


def test_one_slot_that_is_selected_still_comes_after_those_above(drawn):
    by_slot = judged(drawn, "scores:new_*", by="slot").segments[2].policies[0]
    assert judged(drawn, "scores:new_*", {"where": "slot = 3"})["new"].value == pytest.approx(by_slot.value)


def test_a_small_log_shows_an_interaction_by_all_its_rows():
    world = PageWorld.of(2, 30, "uniform", rate=0.3, crowding=1.0)
    rng, best = np.random.default_rng(0), np.argsort(-world.appeal)
    kinds = rng.integers(KINDS, size=30_000)
    shown = world.logger.draw(rng, kinds, 2)
    frame = world.rows(kinds, shown, rng.random(shown.shape) < world.rates(kinds, shown))
    assert (
        "affect each other" in judged(frame.with_columns(new=best[kinds, :2].ravel()), "choice:new")["new"].reasons[0]
    )
