"""What a backtest finds, against known truth and against `train` and `evaluate`."""

from datetime import UTC, datetime, timedelta

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

import replay
from benchmarks.backtests import Days, held, timed
from benchmarks.intervals import COVERAGE_FLOOR
from replay.logs.formats.memory import Frame
from tests.learners.own import Hedger

pytestmark = pytest.mark.usefixtures("few_trees")
FLAGS = "--context", "kind", "--categorical", "kind", "--time", "at", "--learner", "s-exp3"


def scanned(frame, **options):
    return replay.scan(frame, context="kind", categorical="kind", time="at", **options)


def test_retraining_follows_a_change_from_one_day_to_the_next():
    world = Days(days=12, rows=1500, gain=3, flip=9)
    result = replay.backtest(world.log())
    values = [world.value(world.probabilities(each.policy), day) for day, each in enumerate(result.periods, 1)]
    assert [each.retraining for each in result.periods[8:]] == ["corrected"] * 3  # Nothing else can have done it.
    assert values[8] < values[9]
    assert [values[7], values[8], values[10]] == pytest.approx([0.3, 0.1, 0.3])
    assert result.policies[0].verdict == result.never_retrained.verdict == "better"
    found = result.policies[0], result.logged, result.never_retrained
    assert [each.value for each in found] == pytest.approx(world.truth(result), abs=4 * (3 * 0.3 / result.rows) ** 0.5)


def test_intervals_hold_the_value_of_the_policies_that_were_served():
    logs, world = 15, Days(days=4, rows=500, flip=2)
    counts = np.sum([held(world, {}, seed) for seed in range(logs)], axis=0)
    assert counts[:3].min() >= binom.ppf(0.001, logs, COVERAGE_FLOOR)


def test_each_period_is_judged_as_evaluate_judges_its_policy():
    frame = Days(days=4, flip=2).frame().with_columns(hide=pl.col("ad") == 1)
    result = replay.backtest(scanned(frame), "s-exp3", explore=0.2, metrics="hide")
    assert result.rows == sum(each.rows for each in result.periods) == 3000
    for period in result.periods:
        day = replay.scan(frame, categorical="kind", time="at", since=period.start, until=period.start + timedelta(1))
        alone = replay.evaluate(day, {"own": period.policy, "first": result.periods[0].policy}, metrics="hide")
        expected = alone["own"].value, alone["own"].metrics["hide"].value, alone["first"].value, alone.logged.value
        found = period.judged.value, period.judged.metrics["hide"].value, period.never_retrained, period.logged.value
        assert found == pytest.approx(expected)


@pytest.mark.parametrize(("learner", "from_scratch"), [("exp4", True), ("exp3", False)])
def test_policies_are_those_that_train_gives_on_the_past(learner, from_scratch):
    """A learner with no experts to fit needs no fresh start for that."""
    world, options = Days(days=4, gain=1.2), {"experts": ["logistic", "uniform"]} if learner == "exp4" else {}
    result = replay.backtest(world.log(), learner, rate="theory", from_scratch=from_scratch, **options)
    for period in result.periods:
        honest = replay.train(scanned(world.frame(), until=period.start), learner, rate="theory", holdout=0, **options)
        assert period.training_rows == honest.training_rows
        assert world.probabilities(period.policy) == pytest.approx(world.probabilities(honest.policy))


def test_your_own_estimator_is_refitted_as_the_past_grows():
    world = Days(days=8, rows=600, gain=3, flip=2)
    result = replay.backtest(world.log(), experts="tree")
    assert [each.retraining for each in result.periods] == ["from scratch", *["refitted"] * 4, "replayed", "refitted"]
    assert world.value(world.probabilities(result.policy), 7) == pytest.approx(0.3)


@pytest.mark.parametrize("learner", ["epsilon-greedy", "monster", Hedger(), ["exp3", "s-exp3"]])
def test_every_kind_of_learner_moves_on_and_leaves_its_earlier_policies_alone(learner):
    world = Days(days=4, rows=400, kinds=1, gain=5, flip=1)
    first, *_, last = (world.probabilities(each.policy) for each in replay.backtest(world.log(), learner).periods)
    assert (first.argmax(), last.argmax()) == (0, 1)


def test_amounts():
    frame = pl.concat(replay.FloorPrice().log(6000).map(lambda batch: batch.frame.drop("position")))
    result = replay.backtest(replay.scan(timed(frame, 3), continuous=True), time="at")
    assert len({repr(each.policy) for each in result.periods}) == 2
    assert result.policies[0].mean_weight == pytest.approx(1, abs=4 / result.policies[0].ess ** 0.5)


def test_lists_of_candidates_may_grow():
    frame = Days(days=4, ads=2, gain=3).frame()
    later = pl.col("at") >= datetime(2025, 3, 4)
    third = later & (pl.int_range(pl.len()) % 3 == 0)
    frame = frame.with_columns(
        offered=pl.when(later).then([0, 1, 2]).otherwise([0, 1]),
        ad=pl.when(third).then(2).otherwise("ad"),
        reward=pl.col("reward") * ~third,
        propensity=pl.when(later).then(1 / 3).otherwise(0.5),
    )
    result = replay.backtest(scanned(frame, candidates="offered"), experts="effects")
    assert [each.judged.value for each in result.periods] == pytest.approx([0.3] * 3, abs=4 * (3 * 0.21 / 1000) ** 0.5)


def test_a_loss_and_the_cutting_of_files_change_nothing():
    frame = Days(days=5, rows=400, flip=3).frame()
    whole = replay.backtest(scanned(frame), experts=["effects", "uniform"]).to_frame()
    parts = list(frame.with_columns(cost=-pl.col("reward")).drop("reward").iter_slices(170))
    mirrored = replay.backtest(scanned(parts, loss="cost"), experts=["effects", "uniform"]).to_frame()
    assert mirrored["verdict"].equals(whole["verdict"])
    assert -mirrored["value"].to_numpy() == pytest.approx(whole["value"].to_numpy())


def test_more_periods_do_not_read_the_log_more_often(monkeypatch):
    read, frames = [], Frame.frames

    def counted(*arguments):
        for frame in frames(*arguments):
            read[-1] += frame.height
            yield frame

    monkeypatch.setattr(Frame, "frames", counted)
    for every in "12h", "4h":
        read.append(0)
        replay.backtest(Days(days=5, rows=600).log(), "s-exp3", every=every)
    assert read[1] <= read[0]


def test_a_column_that_gives_the_outcome_away_earns_no_verdict():
    frame = Days(days=4).frame().with_columns(landed=pl.when(pl.col("reward") > 0).then("ad").otherwise(-1).cast(str))
    result = replay.backtest(replay.scan(frame, context="landed"), "s-exp3", time="at")
    assert result.policies[0].verdict == "not enough data"
    assert any("landed" in reason and "--context" in reason for reason in result.policies[0].reasons)


def test_the_command(cli):
    world = Days(days=6, flip=3, gain=3)
    world.frame().with_columns(hide=(pl.col("reward") > 0).cast(int)).write_csv("log.csv")
    found = cli("backtest", "log.csv", *FLAGS, "--json", "--require-better", "-o", "last.replay")
    plain = cli("evaluate", "log.csv", "--policy", "uniform", "--json")
    assert found.keys() - plain.keys() == {"periods", "never_retrained", "every", "delay_seconds"}
    assert plain.keys() <= found.keys()
    assert [datetime.fromisoformat(each["start"]) for each in found["periods"]] == [
        datetime(2025, 3, day, tzinfo=UTC) for day in range(2, 7)
    ]
    never = found["never_retrained"]
    assert never["lift"]["value"] == pytest.approx(found["policies"][0]["value"] - never["value"])

    last = replay.load("last.replay")
    day = replay.evaluate(scanned("log.csv", since="2025-03-06"), last).policies[0]
    assert (last.history.rows, day.value) == (5000, pytest.approx(found["periods"][-1]["value"]))
    assert last.doubts(scanned("log.csv"))  # It knows its own rows.

    assert "hide" in cli("backtest", "log.csv", *FLAGS, "--guardrail", "hide<=+1%", status=3)
    cli("backtest", "log.csv", *FLAGS, "--explore", "1", "--require-better", status=3)


def test_the_answer_comes_first_wherever_it_is_shown():
    result = replay.backtest(Days(days=8, flip=2, gain=3).log(), "s-exp3")
    for text in repr(result), result._repr_html_(), result.to_html():
        said = ["The retrained policy beats production", "Retraining beats never", "worth it?", "By period", "03-08"]
        places = [" ".join(text.split()).index(each) for each in said]
        assert places == sorted(places)
    drawn = {line.get_label(): line.get_ydata() for line in result.plot().lines}
    plt.close("all")
    for label, column in {"retrained": "value", "never retrained": "never_retrained", "production": "logged"}.items():
        assert drawn[label] == pytest.approx(100 * result.to_frame()[column].to_numpy())
