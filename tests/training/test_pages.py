"""Policies that are trained on pages, and the pages that they then show."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks.page_worlds import KINDS, PageWorld
from benchmarks.pages import earned

WORLD = replace(PageWorld.of(3, 6, rate=0.2), looks=np.array([0.4, 1.0, 0.6]))  # The middle slot is seen most.
VISITORS = pl.DataFrame({"kind": np.arange(20_000) % KINDS})


def scanned(count=12_000, **options):
    frame = WORLD.log(np.random.default_rng(0), count).with_columns(at=pl.col("request_id") * 20 + 1_800_000_000)
    return replay.scan(
        frame, **{"slot": "slot", "propensity": "marginal", "context": "kind", "categorical": "kind"} | options
    )


@pytest.fixture(scope="module")
def exploring():
    return replay.train(scanned(), experts=["effects", "uniform"], explore=0.2).policy


@pytest.mark.parametrize("scan", [{}, {"id": "none"}, {"propensity": "page", "slot_propensity": "page"}])
def test_the_held_out_value_is_what_its_pages_earn(scan):
    run = replay.train(scanned(**scan), experts=["effects", "uniform"], holdout=0.4)
    held, truth, logged = run.holdout.policies[0], earned(WORLD, run.policy), WORLD.value(WORLD.logger)
    best = (np.sort(WORLD.appeal)[:, -3:] @ np.sort(WORLD.looks)).mean() / 3
    assert held.low < truth < held.high and held.verdict == "better"
    assert truth > max(logged + 0.8 * (best - logged), WORLD.value(WORLD.best()))  # Filling from the top earns less.


@pytest.mark.parametrize("options", [{"learner": "s-exp3"}, {"experts": "effects", "exclude": [1], "explore": 0.5}])
def test_no_page_repeats_an_action_or_shows_a_banned_one(options):
    policy = replay.train(scanned(2000, id="none"), **options).policy
    for pages in policy.rank(VISITORS[:500], 3), policy.rank(VISITORS[:500], 3, propensities=True, seed=0)[0]:
        assert (np.diff(np.sort(pages)) > 0).all() and not np.isin(pages, options.get("exclude", [])).any()


def test_exp4_judges_each_expert_by_the_page_that_it_would_fill():
    log = scanned(6000)
    scorer = replay.Scorer(pl.col("ad").cast(pl.Float64))
    run = replay.train(log, experts={"highest": scorer, "uniform": "uniform"}, holdout=0)
    assert run.replay.offered == 18_000
    assert run.replay.experts["highest"] == pytest.approx(replay.evaluate(log, scorer).policies[0].estimates["ips"])


def test_a_drawn_page_comes_with_the_chances_that_it_truly_has(exploring, tmp_path):
    pages = replay.load(exploring.save(tmp_path / "pages.replay")).predict(VISITORS, seed=0, keep="kind")
    assert pages["action"].equals(pages["action_1"]) and pages["propensity"].equals(pages["propensity_1"])
    for given, chance in (["kind"], "propensity_3"), (["kind", "action_1", "action_2"], "conditional_propensity_3"):
        cells = pages.with_columns(due=pl.len().over(given) * pl.col(chance)).group_by(*given, "action_3")
        counts, due = cells.agg(pl.len(), pl.mean("due")).filter(pl.col("due") > 30).select("len", "due").to_numpy().T
        assert len(due) > 15 and (np.abs(counts - due) < 4.5 * np.sqrt(due)).all()


def test_rows_that_run_down_the_slots_get_one_page_which_can_be_logged(exploring):
    rows = (
        VISITORS[:3000]
        .with_row_index("request_id")
        .join(pl.DataFrame({"slot": [1, 2, 3]}), how="cross", maintain_order="left")
    )
    served = exploring.predict(rows, seed=1, keep=rows.columns).with_columns(
        click=pl.col("request_id") % 7 == pl.col("slot")
    )
    assert served.group_by("request_id").agg(pl.col("action").n_unique())["action"].min() == 3
    log = replay.scan(served, slot="slot")
    assert replay.audit(log).sound
    assert "acts just as production does" in replay.evaluate(log, exploring).policies[0].reasons[0]


@pytest.mark.parametrize("order", ["top first", "bottom first", "slot by slot", "no id"])
def test_no_order_of_the_rows_repeats_an_action(exploring, order):
    rows = pl.DataFrame(
        {"request_id": np.arange(900) // 3, "slot": np.arange(900) % 3 + 1, "page": np.arange(900) // 3}
    )
    if order in ("top first", "bottom first"):  # Whole pages may differ in context from slot to slot.
        rows = rows.with_columns(kind=pl.int_range(900) % KINDS)
        rows = rows.reverse() if order == "bottom first" else rows
    else:
        rows = rows.with_columns(kind=pl.col("page") % KINDS)
        rows = rows.sort("slot") if order == "slot by slot" else rows.drop("request_id")
    served = exploring.predict(rows, seed=0, keep=rows.columns, all=True)
    assert served.select(rows.columns).equals(rows)
    assert served.group_by("page").agg(pl.col("action").n_unique())["action"].min() == 3
    assert served["propensity"].to_numpy() == pytest.approx(
        exploring.predict_proba(rows)[np.arange(900), served["action"]]
    )


def test_one_decision_is_for_the_slot_that_it_names(exploring):
    action, chance = exploring.decide({"kind": 0, "slot": 2}, rng=np.random.default_rng(0))
    assert chance == pytest.approx(exploring.predict_proba(pl.DataFrame({"kind": [0], "slot": [2]}))[0, action])
    with pytest.raises(replay.ReplayError, match="have the slots 1, 2, 3"):
        exploring.decide({"kind": 0, "slot": 0})


def test_shares_of_traffic_cannot_be_limited_on_pages(exploring):
    with pytest.raises(replay.ReplayError, match="--exclude works on pages"):
        exploring.constrain(scanned(500), max_share=0.3)


def test_a_backtest_and_rules_fill_pages_too(exploring):
    result = replay.backtest(scanned(), time="at", every="1d", experts="effects")
    assert result.policies[0].low < earned(WORLD, result.policy) * 1.02 and result.policies[0].verdict == "better"
    rules = replay.explain(exploring, scanned(), rules=12)
    assert "slot" in rules.sql and earned(WORLD, rules.policy) > WORLD.value(WORLD.logger)
    assert (np.diff(np.sort(rules.policy.rank(VISITORS[:KINDS], 3))) > 0).all()
