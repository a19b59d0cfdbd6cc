"""The command, what it shows, and what it refuses."""

import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest

import replay


@pytest.fixture
def path(fixed, tmp_path):
    fixed.write_csv(path := tmp_path / "fixed.csv")
    return path


def test_every_view_gives_the_same_answer_first(cli, path):
    flags = "plan", path, "--policy", "choice:new", "--explore", "2%,0.05", "--lift", "3%", "--rows-per-day", 400_000
    found, text = cli(*flags, "--json"), " ".join(cli(*flags, "--report", "plan.html").split())
    result = replay.plan(replay.scan(path), "choice:new", explore=[0.02, 0.05], lift=0.03, rows_per_day=400_000)
    assert found == result.to_dict()
    assert [list(option) for option in found["options"]] == [["explore", "rows", "days", "cost"]] * 2
    assert text.startswith(found["answer"])
    sizes = [f"{each['rows']:,}" for each in (*found["options"], found["ab_test"])]
    for view in text, Path("plan.html").read_text(), result._repr_html_():
        assert [each for each in (*sizes, "0% to 1.5%", *found["fields"]) if each not in view] == []
        assert view.index("To detect a lift of 3%") < view.index("0% to 1.5%") < view.index("Fields to log")
    rows, costs = result.plot().figure.axes
    assert list(rows.lines[0].get_ydata()) == result.to_frame()["rows"].to_list()
    assert [bar.get_height() for bar in costs.patches] == pytest.approx([0.015, 0.0375])
    plt.close("all")


@pytest.mark.parametrize("today", [0.0, 0.2])
def test_the_printed_command_judges_a_log_with_the_printed_fields(cli, today):
    rng = np.random.default_rng(0)

    def draw(rows, explore):
        old, spread = rng.integers(0, 3, rows), 1 - (1 - explore) * (1 - today)
        shown = np.where(rng.random(rows) < spread, rng.integers(0, 3, rows), old)
        columns = {"shown ad": shown, "propensity": (1 - spread) * (shown == old) + spread / 3}
        columns |= {"production_pick": old, "production_prob": (1 - today) * (shown == old) + today / 3}
        return pl.DataFrame(columns | {"hid": rng.random(rows) < np.where(shown == 0, 0.1, 0.4)})

    log = replay.scan(draw(3000, 0), action="shown ad", loss="hid")
    plan = replay.plan(log, "always:0", explore=0.2, lift=0.3)
    new = draw(4 * plan.options[0].rows, 0.2)
    new.select(name for name in plan.fields if name in new).write_csv("NEW_LOG")
    found = cli(*shlex.split(plan.command)[1:], "--json")
    assert (found["baseline_policy"], found["policies"][0]["verdict"]) == ("production", "better")


def test_other_jobs_refuse_a_log_without_propensities_and_point_here(cli, path):
    for job in ["evaluate", "--policy", "uniform"], ["audit"], ["train"], ["convert", "-o", "a.parquet"]:
        message = cli(*job, path, status=2)
        assert "No propensity column" in message
        assert "`replay plan`" in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--explore 5", "from 0 to 1"),
        ("--explore some", "from 0 to 1"),
        ("--explore 0.1,", "from 0 to 1"),
        ("--lift 3", "could mean 3% or 300%"),
        ("--lift 0", "must be a gain"),
        ("--lift -3%", "must be a gain"),
        ("--lift inf", "must be a gain"),
        ("--rows-per-day 0", "above 0"),
        ("--rows-per-day nan", "above 0"),
        ("--confidence 95", "between 0 and 1"),
        ("--policy uniform", "for one policy"),
        ("--continuous", "no --continuous"),
        ("--time nothing", "no column 'nothing'"),
    ],
)
def test_bad_flags_are_refused(cli, path, flags, words):
    assert words in cli("plan", path, "--policy", "choice:new", *flags.split(), status=2)


@pytest.mark.parametrize(
    ("columns", "policy", "words"),
    [
        ({"click": 0}, "choice:new", "click is the same on every row"),
        ({"prob": 0.05}, "choice:new", "say --propensity none"),
        ({"click": pl.col("ad") - 1.5}, "choice:new", "click averages 0"),
        ({}, "choice:click", "the outcome"),
        ({}, lambda frame: frame["new"] + 1, "as in --actions"),
        ({}, pl.col("new") / 7 + 0.01, "not actions"),
    ],
)
def test_a_log_or_policy_that_cannot_be_planned_for_is_refused(fixed, columns, policy, words):
    with pytest.raises(replay.ReplayError, match=words):
        replay.plan(replay.scan(fixed.with_columns(**columns), context="new"), policy)


def test_a_small_log_says_that_its_sizes_are_rough(fixed):
    is_rough = ["rough" in str(replay.plan(replay.scan(rows), "choice:new")) for rows in (fixed.head(400), fixed)]
    assert is_rough == [True, False]


def test_it_loads_no_heavy_library(path):
    code = f"import sys, replay; print(replay.plan(replay.scan({str(path)!r}), 'choice:new'), list(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert [name for name in ("polars", "sklearn", "numba", "matplotlib") if repr(name) in printed] == ["polars"]
