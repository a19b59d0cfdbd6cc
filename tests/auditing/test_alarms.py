"""A quick slice of benchmarks/alarms.py, and what each alarm says."""

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks import alarms
from benchmarks.alarms import DAMAGED, SOUND


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("rows", [12, 300, 5000])
def test_a_sound_log_raises_no_alarm(name, rows):
    if rows < 100 and name.startswith("estimated"):
        rows = 100
    assert alarms.alarm_rate(SOUND[name], rows, logs=2) == 0


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_caught_by_the_right_check(name):
    check, make = DAMAGED[name]
    assert alarms.alarm_rate(make, 12_000, logs=1, check=check) == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("percentages, 200 actions", "divide them by 100"),
        ("predicted click rate (5%)", "click rate"),
        ("predicted click rate (30%)", "click rate"),
        ("one action's × 0.5", ", 0 was shown"),
        ("last quarter's × 0.5", "rows 9,001 to 12,000"),
        ("last quarter's × 2", "rows 9,001 to 12,000"),
        ("one segment's × 2", "where segment is 0"),
        ("wrongly declared uniform", "did not choose evenly"),
        ("leak: the action's category", "'late' gives away the logged action"),
        ("leak: time spent after a click", "'late' gives away the outcome"),
    ],
)
def test_the_alarm_names_the_place_or_the_cause(name, words):
    audit = DAMAGED[name][1](np.random.default_rng(1), 12_000).audit()
    assert any(words in f"{alarm.message} {alarm.advice}" for alarm in audit.alarms)
    assert not audit.sound


def test_one_fault_is_one_alarm_and_no_column_is_blamed_for_it():
    audit = DAMAGED["propensities × 0.5"][1](np.random.default_rng(2), 20_000).audit()
    assert [alarm.check for alarm in audit.alarms] == ["propensities"]
    assert audit.mean_weight == pytest.approx(2, abs=4 * 2 / audit.ess**0.5)


def test_a_fault_that_cancels_overall_is_found_in_the_slot_unasked():
    rng = np.random.default_rng(3)
    slot = rng.integers(2, size=4000)
    frame = pl.DataFrame({"place": slot, "ad": slot ^ (rng.random(4000) < 0.2), "prob": 0.5, "click": 0})
    assert replay.audit(replay.scan(frame)).sound
    assert "where place is" in replay.audit(replay.scan(frame, slot="place")).alarms[0].message


def test_an_eligibility_rule_that_the_context_explains_is_a_note():
    rng = np.random.default_rng(4)
    shelf = rng.integers(2, size=6000)
    frame = pl.DataFrame({"shelf": shelf, "ad": 3 * shelf + rng.integers(3, size=6000), "prob": 1 / 3, "click": 0})
    audit = replay.audit(replay.scan(frame, context="shelf"))
    assert audit.sound
    assert any(each.check == "propensities" and "--candidates" in each.advice for each in audit.findings)


def test_a_draw_that_could_not_have_happened_is_an_alarm():
    case = alarms.ads(np.random.default_rng(5), 2000)
    case = case.changed(propensity=pl.when(pl.int_range(pl.len()) == 7).then(1e-12).otherwise("propensity"))
    assert [alarm.check for alarm in case.audit().alarms] == ["dominant rows"]
