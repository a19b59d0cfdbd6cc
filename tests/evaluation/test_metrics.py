"""Several outcomes, their ratios and guardrails, relative lifts, and the choice of the best policy."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import decisions, flaws
from benchmarks.regimes import weight_laws
from replay import ReplayError

LAWS = weight_laws()


@pytest.fixture(scope="module")
def ads():
    """Ad `b` gets twice the clicks and the hides of `a`. Ad `c` gets more clicks, and no more hides."""
    rng, rows = np.random.default_rng(0), 30_000
    ad = rng.integers(3, size=rows)
    click, hide = rng.random((2, rows)) < np.array([[0.1, 0.2, 0.17], [0.1, 0.2, 0.1]])[:, ad]
    columns = {"ad": np.array(list("abc"))[ad], "propensity": 1 / 3, "click": click, "hide": hide}
    return pl.DataFrame(columns | {"paid": click * rng.uniform(1, 3, rows), "day": np.arange(rows) % 2})


def figures(found):
    return [found.value, found.low, found.high, *vars(found.lift).values(), *vars(found.relative_lift).values()]


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "user"}, {"baseline_policy": "a"}, {"interval": "anytime"}, {"by": "day"}], ids=str
)
def test_a_metric_is_judged_as_it_would_be_alone(ads, options):
    frame, policies = ads.with_columns(user=np.arange(len(ads)) // 7), {"b": "always:b"}
    policies |= {"a": "always:a"} if "baseline_policy" in options else {}
    options = {"cluster": "none"} | options
    together = replay.evaluate(replay.scan(frame), policies, metrics=["hide", "twice=2 * paid"], **options)
    for name, expression in ("hide", "hide"), ("twice", "2 * paid"):
        alone = replay.evaluate(replay.scan(frame, reward=expression), policies, **options)
        assert figures(together["b"].metrics[name]) == pytest.approx(figures(alone["b"]))
        assert vars(together.logged_metrics[name]) == pytest.approx(vars(alone.logged))
        for part, own in zip(together.segments, alone.segments, strict=True):
            assert vars(part.policies[0].metrics[name].lift) == pytest.approx(vars(own.policies[0].lift))


def test_relative_lifts_and_ratios_are_the_arms_own(ads):
    result = replay.evaluate(
        replay.scan(ads), ["b=always:b", "a=always:a"], baseline_policy="a", ratios="cpc=paid/click"
    )
    (a, a_paid), (b, b_paid) = (ads.filter(ad=ad)["click", "paid"].mean().row(0) for ad in "ab")
    found, rows = result["b"], [len(ads.filter(ad=ad)) for ad in "ab"]
    assert found.relative_lift.value == pytest.approx(b / a - 1)
    error = np.sqrt((1 - a) / a / rows[0] + (1 - b) / b / rows[1])  # Katz's, of a risk ratio's logarithm.
    limits = np.log([1 + found.relative_lift.low, 1 + found.relative_lift.high])
    assert limits == pytest.approx(np.log(b / a) + np.array([-1.96, 1.96]) * error, abs=0.15 * error)
    cpc = found.metrics["cpc"]
    assert (cpc.value, cpc.lift.value) == pytest.approx((b_paid / b, b_paid / b - a_paid / a))
    assert cpc.relative_lift.value == pytest.approx(b_paid / b / (a_paid / a) - 1)
    prices = ads.filter(ad="b", click=True)["paid"]  # Cost per click is their mean, and is known as well as that.
    assert cpc.high - cpc.low == pytest.approx(3.92 * prices.std() / len(prices) ** 0.5, rel=0.05)


def test_a_relative_lift_follows_the_outcomes_sign_and_needs_a_base_that_is_not_zero(ads):
    def relative(**outcome):
        return replay.evaluate(replay.scan(ads, **outcome), "always:b").policies[0].relative_lift

    assert vars(relative(loss="click")) == pytest.approx(vars(relative(reward="click")))
    assert vars(relative(reward="-3 * click")) == pytest.approx(vars(-relative(reward="click")))
    assert relative(reward=pl.col("click") - ads["click"].mean()) is None


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("hide<=+5%", False),
        ("hide <= +70%", True),
        ("hide<=+50%", None),
        ("HIDE<+0.01", False),
        ("hide<=0.25", True),
        ("hide>=0.25", False),
        ("click>=-2%", True),
        ("click>=0%", True),
        ("click≥+90%", False),
        ("cpc<=+5%", True),
        ("paid - hide/2>=+0", True),
    ],
)
def test_a_guardrail_holds_fails_or_cannot_be_told(ads, rule, holds):
    result = replay.evaluate(replay.scan(ads), "always:b", ratios={"cpc": ("paid", "click")}, guardrails=rule)
    (found,) = result.to_dict()["policies"][0]["guardrails"]
    assert (found["rule"], found["holds"], bool(found["reasons"])) == (rule, holds, holds is None)
    assert result.passes() == bool(found["holds"])


def test_a_guardrail_on_a_loss_reads_it_in_its_own_sign(ads):
    result = replay.evaluate(replay.scan(ads, loss="hide"), "always:a", guardrails=["hide<=-10%", "hide>=-10%"])
    assert [each.holds for each in result.policies[0].guardrails] == [True, False]


def test_no_change_keeps_a_limit_and_no_evidence_does_not(ads):
    log = replay.scan(ads.with_columns(ever=pl.lit("d"), nothing=0))
    result = replay.evaluate(
        log, ["uniform", "choice:ever"], ratios="r=paid/nothing", guardrails=["click>=-2%", "r<=9.0"]
    )
    assert [[each.holds for each in policy.guardrails] for policy in result.policies] == [[True, None], [None, None]]
    assert "unknown" in repr(result)


def test_a_flaw_of_the_log_reaches_the_guardrails():
    case = flaws.override(np.random.default_rng(0), share=0.3, rate=0.3)
    frame = case.frame.with_columns(sale=pl.col("click") * 5)
    found = replay.evaluate(replay.scan(frame), case.policy, guardrails="sale>=+1%").policies[0]
    assert found.metrics["sale"].lift.value > 0.05
    assert found.guardrails[0].holds is None


def test_a_metric_that_arrives_late_is_caught_by_itself():
    case = flaws.late_clicks(np.random.default_rng(0))
    frame = case.frame.rename({"click": "sale"})
    frame = frame.with_columns(click=np.random.default_rng(1).random(len(frame)) < 0.05)
    found = replay.evaluate(replay.scan(frame, **case.scan), case.policy, guardrails="sale>=+0").policies[0]
    assert (found.guardrails[0].holds, found.allowances) == (None, [])
    assert found.metrics["sale"].lift.low < 0 < found.metrics["sale"].lift.high


def test_the_headline_and_the_status_put_it_together(ads, cli):
    ads.write_csv("ads.csv")
    command = ["evaluate", "ads.csv", "--policy", "b=always:b", "--guardrail", "hide<=+5%"]
    said = " ".join(cli(*command, status=3).split())
    assert said.startswith("b beats production: click rate")
    assert "but it breaks the limit on hide." in said
    assert "Better and within every limit: c." in " ".join(
        cli(*command, "--policy", "c=always:c", "--require-better").split()
    )
    cli(*command, "--policy", "always:a")
    cli(*command, "--policy", "always:a", "--require-better", status=3)
    cli(*command, "--ratio", "cpc=paid/click", "--report", "page.html", status=3)
    assert all(
        word in Path("page.html").read_text() for word in ("Guardrails", "cpc", "b against production, on every metric")
    )


def test_training_is_judged_on_them_too(ads, cli):
    ads.write_csv("ads.csv")
    command = [
        "train",
        "ads.csv",
        "--learner",
        "exp3",
        "--metric",
        "paid",
        "--guardrail",
        "hide<=+5%",
        "-o",
        "p.replay",
    ]
    assert "breaks the limit on hide" in " ".join(cli(*command, status=3).split())
    (found,) = cli(*command, "--json", status=3)["holdout"]["policies"]
    assert (list(found["metrics"]), found["guardrails"][0]["holds"]) == (["paid", "hide"], False)
    assert "fails" in cli("show", "p.replay")
    assert "--holdout 0" in cli(*command, "--holdout", "0", status=2)


def test_batches_change_nothing(ads):
    def judged(data):
        result = replay.evaluate(replay.scan(data), ["always:b", "always:c"], metrics="hide", ratios="cpc=paid/click")
        return result.to_frame().select(pl.selectors.float()).to_numpy()

    assert judged([ads[:7000], ads[7000:].cast({"day": pl.Int8, "click": pl.Int8})]) == pytest.approx(judged(ads))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guardrails": "hide"}, "put it in quotes"),
        ({"guardrails": "hide<=5%"}, "a change or a level"),
        ({"guardrails": "hide<=0"}, "a change or a level"),
        ({"guardrails": "hyde<=+5%"}, "Did you mean 'hide'"),
        ({"metrics": ["m=hide", "m=paid"]}, "a name of its own"),
        ({"metrics": "click=hide"}, "main outcome's name"),
        ({"metrics": "m=hide", "ratios": "m=paid/click"}, "different names"),
        ({"ratios": "r=paid"}, "must be A/B"),
        ({"ratios": "r=paid - hide/click"}, "in brackets"),
        ({"ratios": ["r=paid/click", "s=r/hide"]}, "made of a ratio"),
    ],
)
def test_a_bad_question_is_refused(ads, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.evaluate(replay.scan(ads), "uniform", **options)


def test_the_best_comes_first_with_those_that_cannot_be_told_from_it(ads):
    rng = np.random.default_rng(0)
    frame = ads.with_columns(nearly=np.where(rng.random(len(ads)) < 0.01, "c", "b"), ever=pl.lit("d"))
    policies = {"a": "always:a", "nearly b": "choice:nearly", "c": "always:c", "b": "always:b", "new": "choice:ever"}
    result = replay.evaluate(replay.scan(frame), policies)
    assert {result.best, *result.tied_with_best} == {"b", "nearly b", "new"}
    assert [each.name for each in result.policies] == list(policies)
    assert [row[0] for row in result.document().blocks[0].rows[3:]] == ["c", "new", "a"]
    assert replay.evaluate(replay.scan(frame, loss="click"), policies).to_dict()["best"] == "a"


def test_the_winner_among_equals_is_expected_to_gain_nothing():
    seen, expected = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        frame = flaws.table(rng, rng.integers(8, size=4000), 1 / 8, 0.2)
        result = replay.evaluate(replay.scan(frame), [f"always:{ad}" for ad in range(8)])
        seen.append(result[result.best].lift.value)
        expected.append(result.picked.lift)
    error = np.std(expected) / 30**0.5
    assert abs(np.mean(expected)) < 3 * error < np.mean(seen) / 2


@pytest.mark.parametrize(
    ("situation", "settings"),
    [
        (decisions.ratio, {"law": LAWS["G"], "base": 0.05, "rows": 4000, "cost": "steady price"}),
        (decisions.ratio, {"law": LAWS["A"], "base": 0.1, "rows": 8000, "cost": "skewed price", "rival": True}),
        (decisions.chosen, {"rows": 2000, "base": 0.2, "spread": 0, "changed": 0.3, "count": 6}),
        (decisions.adjusted, {"law": LAWS["G"], "rows": 3000, "outcome": "normal"}),
    ],
    ids=["ratio", "ratio against a baseline", "chosen", "adjusted"],
)
def test_coverage_is_above_the_floor(situation, settings):
    assert not decisions.is_under_floor(decisions.measure(lambda rng: situation(rng, **settings), 80), chance=0.001)


def two_arms(**columns):
    rows = pl.int_range(8000)
    return pl.select(ad=rows % 2, propensity=0.5, click=rows % 7 == 0, **{n: make(rows) for n, make in columns.items()})


def test_eight_crashes_against_none_do_not_prove_that_nearly_all_are_gone():
    frame = two_arms(crash=lambda rows: rows % 1000 == 0)
    found = replay.evaluate(replay.scan(frame), "always:1", guardrails="crash<=-80%").policies[0]
    exact = 2 * (1 - 0.05 ** (1 / 8)) - 1  # The mid-p binomial limit on the second arm's share of the crashes.
    assert found.metrics["crash"].relative_lift.high == pytest.approx(exact, abs=0.05)
    assert found.guardrails[0].holds is None


def test_a_negative_limit_on_a_negative_metric_must_say_what_it_limits():
    frame = two_arms(net=lambda rows: rows % 5 / 10 - 5)
    rules = ["net>=-4.7", "value(net)>=-4.7", "lift(net)>=-4.7"]
    found = replay.evaluate(replay.scan(frame), "always:1", guardrails=rules).policies[0].guardrails
    assert [each.holds for each in found] == [None, False, True]
    assert "value(net)>=-4.7 or lift(net)>=-4.7" in found[0].reasons[0]


@pytest.mark.parametrize("ratio", ["ad/click-1", "ad-click/click", "ad/click+ad"])
def test_a_sum_in_a_ratio_needs_brackets(ratio):
    with pytest.raises(replay.ReplayError, match="in brackets"):
        replay.evaluate(replay.scan(two_arms()), "always:1", ratios={"r": ratio})


def test_a_product_of_two_joined_columns_is_not_taken_of_their_sums():
    shown = two_arms(request_id=lambda rows: rows, bid=lambda rows: rows * 0 + 1).drop("click")
    orders = pl.DataFrame({"request_id": [0, 0], "paid": [2.0, 3.0], "count": [1, 4]})
    log = replay.scan(shown, outcomes=orders, id="request_id")
    found = replay.evaluate(
        log, "uniform", metrics={"a": "paid * count", "b": "paid - count * bid + bid"}
    ).logged_metrics
    assert (found["a"].value, found["b"].value) == pytest.approx((14 / 8000, 1))
    with pytest.raises(replay.ReplayError, match="a column of its own"):
        replay.evaluate(log, "uniform", metrics={"profit": "paid * count - bid"})


def test_groups_do_not_hide_that_the_chosen_ad_breaks_a_guardrail():
    rng = np.random.default_rng(0)
    ad = rng.integers(400, size=30_000)
    click, hide = rng.random(30_000) < 0.1, rng.random(30_000) < np.where(ad == 9, 0.5, 0.05)
    frame = pl.DataFrame({"ad": ad, "kind": ad % 4, "propensity": 1 / 400, "click": click, "hide": hide})
    found = replay.evaluate(replay.scan(frame), "always:9", action_groups="kind", guardrails="hide<=0.2").policies[0]
    assert found.guardrails[0].holds is None
    assert any("in hide" in reason for reason in found.guardrails[0].reasons)
