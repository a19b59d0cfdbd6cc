"""A newcomer's first mistakes get a message that leads to the next step."""

from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def tables(clicks, cli):
    shown = clicks.with_row_index("request_id").with_columns(
        shown_at=pl.from_epoch(1_740_960_000 + 10 * pl.col("request_id").cast(int))
    )
    shown.drop("click").write_csv("shown.csv")
    shown.filter(pl.col("click") == 1).select("request_id").write_csv("clicks.csv")
    shown.with_columns(bid=pl.col("ad").str.slice(2).cast(float) + 1).write_csv("joined.csv")


pytestmark = pytest.mark.usefixtures("tables")


def said(output):
    return " ".join(output.split())


def test_a_log_without_outcomes_points_to_the_second_table(cli):
    assert "--outcomes FILE" in cli("audit", "shown.csv", status=2)


def test_convert_says_what_the_file_remembers(cli):
    output = cli("convert", "shown.csv", "--outcomes", "clicks.csv", "--context", "device", "-o", "log.parquet")
    assert "Its outcome is the column 'outcome'" in output
    assert "It can also remember --time, which" in output


@pytest.mark.parametrize("command", [["backtest"], ["audit", "--since", "2025-03-04"]])
def test_the_likely_column_of_times_is_named(cli, command):
    assert "as in --time shown_at" in cli(*command, "joined.csv", status=2)


def test_a_pickled_model_is_not_called_a_damaged_policy(cli):
    Path("pctr.joblib").write_bytes(b"\x80\x04")
    assert "file.py:pctr" in cli("evaluate", "joined.csv", "--policy", "pctr.joblib", status=2)


def test_the_shown_ads_bid_points_to_the_table_of_actions(cli):
    assert "--action-features" in said(cli("audit", "joined.csv", "--context", "bid"))


def test_a_failing_exit_status_is_explained_and_the_guardrail_comes_before_the_plots(cli):
    flags = "--policy", "uniform", "--guardrail", "click>=+50%", "--report", "page.html"
    assert "no policy was shown to keep every guardrail" in cli("evaluate", "joined.csv", *flags, status=3)
    page = Path("page.html").read_text()
    assert page.index("Guardrails") < page.index("<figure>")


def test_a_backtest_says_when_it_takes_outcomes_as_known_at_once(cli):
    command = "backtest", "joined.csv", "--time", "shown_at", "--learner", "exp3"
    assert "known at once" in said(cli(*command))
    assert "known at once" not in said(cli(*command, "--delay", "1h"))
