"""Where logs live, and what becomes of a log whose files change."""

import io
import json
import sqlite3
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import replay
from replay import ReplayError
from replay.logs.formats import streams

pytestmark = pytest.mark.usefixtures("few_trees")

ROWS = pl.DataFrame({"ad": ["a", "b"] * 2, "prob": 0.5, "click": [1, 0, 0, 0], "x": [9, 9, 9, 9]})


def seen(log):
    result = replay.evaluate(log, "uniform")
    return result.rows, result.logged.value


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_a_log_is_read_afresh_once_its_file_has_changed(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    getattr(ROWS, f"write_{suffix}")("log")
    log = replay.scan("log", context=iter(["x"]))
    assert seen(log) == (4, 0.25)
    assert log.current() is log
    monkeypatch.chdir(tmp_path.parent)
    later = pl.concat([ROWS, ROWS.with_columns(ad=pl.lit("c"), click=1)], how="vertical_relaxed")
    getattr(later.select("ad", "prob", "x", "click"), f"write_{suffix}")(tmp_path / "log")
    assert seen(log) == (8, 0.625)
    assert (log.census().total_reward, len(log.actions()), log.fold(len)[0]) == (5, 3, 8)
    assert replay.train(log, "exp3", holdout=0).policy.actions.to_list() == ["a", "b", "c"]
    assert replay.convert(log, tmp_path / "twin.parquet").rows == replay.audit(log).rows == 8


def test_a_new_file_in_a_folder_and_a_change_under_a_lazy_frame_are_noticed(tmp_path):
    ROWS.write_csv(tmp_path / "1.csv")
    folder, lazy = replay.scan(tmp_path), replay.scan(pl.scan_csv(tmp_path / "1.csv"))
    assert [seen(folder)[0], seen(lazy)[0]] == [4, 4]
    ROWS.with_columns(ad=pl.lit("c")).write_csv(tmp_path / "2.csv")
    assert seen(folder)[0] == 8
    pl.concat([ROWS, ROWS.with_columns(ad=pl.lit("d"))]).write_csv(tmp_path / "1.csv")
    assert seen(lazy)[0] == 8


@pytest.mark.parametrize("roles", [{}, {"cluster": "age"}], ids=["last rows", "users"])
def test_windows_nest(clicks, roles):
    context = "device,interest"
    log = replay.scan(list(clicks.iter_slices(3000)), context=context, **roles)
    assert seen(log.between(5000, 15_000).between(100, None)) == seen(replay.scan(clicks[5100:15_000], **roles))
    for window, rows in (log.between(5000, None), clicks[5000:]), (log.between(5000, 9000), clicks[5000:9000]):
        run, same = replay.train(window), replay.train(replay.scan(rows, context=context, **roles))
        np.testing.assert_allclose(run.policy.predict_proba(clicks[:200]), same.policy.predict_proba(clicks[:200]))
        np.testing.assert_allclose(run.policy.scores(clicks[:200]), same.policy.scores(clicks[:200]), rtol=1e-4)
        assert (run.rows, run.holdout.rows) == (len(rows), same.holdout.rows)
        assert run.holdout.logged.value == pytest.approx(same.holdout.logged.value)


def test_a_delta_table_is_read_as_it_stands_and_oldest_first(tmp_path):
    table = tmp_path / "table"
    ROWS.with_columns(click=1).write_delta(table, delta_write_options={"partition_by": "x"})
    ROWS.write_delta(table, mode="overwrite")
    log = replay.scan(table, context="x")
    assert seen(log) == (4, 0.25)
    for x in 3, 1, 2:
        ROWS.with_columns(x=pl.lit(x, pl.Int64)).write_delta(table, mode="append")
    replay.convert(log, tmp_path / "twin.parquet")
    assert pl.read_parquet(tmp_path / "twin.parquet")["x"].unique(maintain_order=True).to_list() == [9, 3, 1, 2]
    with pytest.raises(ReplayError, match="files of the Delta table"):
        replay.scan(table / "**/*.parquet")


@pytest.mark.parametrize(("mark", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/commit", "Hudi")])
def test_other_tables_are_refused_by_name(tmp_path, mark, name):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("{}")
    ROWS.write_parquet(tmp_path / "data.parquet")
    with pytest.raises(ReplayError, match=name):
        replay.scan(tmp_path)


def test_a_workbook_with_a_title_empty_rows_and_several_sheets(tmp_path):
    rows = [["Clicks in March"], [], ["Ad", "Prob", "Click", "Day"], ["a", 1 / 3, 1, date(2024, 3, 1)], []]
    rows += [[7, "0.5", False, date(2024, 3, 2)], ["a", 2, 0, date(2024, 3, 3)]]
    with xlsxwriter.Workbook(path := tmp_path / "log.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Empty")
        for name, content in ("March", rows), ("Notes", [["by"], ["ops"]]):
            sheet = book.add_worksheet(name)
            for number, row in enumerate(content):
                sheet.write_row(number + 1, 1, row)
    with pytest.raises(ReplayError, match=r"March, Notes.*log\.xlsx#March"):
        replay.scan(path)
    with pytest.raises(ReplayError, match="row 8, column 'Prob'"):
        seen(replay.scan(f"{path}#March"))
    judged = replay.evaluate(replay.scan(f"{path}#March", time="day", until="2024-03-03"), "always:a")
    assert judged.policies[0].estimates["ips"] == pytest.approx(1.5, rel=1e-12)
    with pytest.raises(ReplayError, match="overwrite"):
        judged.to_html(path)


@pytest.mark.parametrize(("library", "extra"), [("deltalake", "delta"), ("fastexcel", "excel")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, library, extra):
    ROWS.write_delta(tmp_path / "log.xlsx") if extra == "delta" else ROWS.write_excel(tmp_path / "log.xlsx")
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"replay.logs.formats.{extra}", raising=False)
    with pytest.raises(ReplayError, match=rf"bandit-replay\[{extra}\]"):
        replay.scan(tmp_path / "log.xlsx")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_standard_input_is_read_and_leaves_nothing_behind(tmp_path, monkeypatch, suffix):
    getattr(ROWS, f"write_{suffix}")(content := io.BytesIO())
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "replay_cli", "evaluate", "-", "--policy", "uniform", "--json"]
    result = json.loads(subprocess.run(command, input=content.getvalue(), capture_output=True, check=True).stdout)
    assert (result["rows"], result["source"]["log"]) == (4, f"standard input ({suffix})")
    assert list(tmp_path.iterdir()) == []


def test_a_database_file_is_named_as_such(tmp_path):
    duckdb = pytest.importorskip("duckdb", reason="DuckDB is not installed")
    for name, connect in ("SQLite", sqlite3.connect), ("DuckDB", duckdb.connect):
        database = connect(tmp_path / name)
        database.execute("create table clicks (ad text)")
        database.close()
        with pytest.raises(ReplayError, match=f"{name} database. Export"):
            replay.scan(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 0.5 1\nb 0.5 0\n", "parted by spaces.*header line, which it lacks"),
        ("ad prob click\na 0.5 1\n", r"parted by spaces. Part them by commas or tabs\.$"),
        ("a,0.5,1\nb,0.5,0\n", "Add a header line"),
        ("a,1,1\nb,1,0\na,1,0\n", "Add a header line"),
        ("creative_id,arm,prob,click\n1,test,0.5,1\n", "'arm' and 'creative_id' could each be the action"),
    ],
)
def test_a_file_that_cannot_be_understood_says_why(tmp_path, text, cause):
    (tmp_path / "log").write_text(text)
    with pytest.raises(ReplayError, match=cause):
        replay.scan(tmp_path / "log")


def test_a_header_may_hold_numbers(tmp_path):
    (tmp_path / "log").write_text("ad,prob,click,0.5,1,1.1\nad,0.5,1,3,1,1\n")
    assert seen(replay.scan(tmp_path / "log")) == (1, 1)


def test_a_key_of_json_lines_may_come_late_or_in_another_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    plain, late = json.dumps(ROWS.row(0, named=True)) + "\n", json.dumps(ROWS.row(1, named=True) | {"u_age": 30}) + "\n"
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/1").write_text(plain * 20 + late)
    (tmp_path / "logs/2").write_text(plain.replace('"x"', '"u_tags":[1.5],"x"'))
    assert replay.scan(tmp_path / "logs", context="u_*").roles.context == ("u_age", "u_tags")
    assert seen(replay.scan(tmp_path / "logs", where="u_age > 20")) == (1, 0)
    assert len(replay.evaluate(replay.scan(tmp_path / "logs"), "uniform", by="u_age").segments) == 2
    replay.convert(tmp_path / "logs", tmp_path / "twin.parquet")
    assert pl.read_parquet(tmp_path / "twin.parquet")[-2:, ["u_age", "u_tags"]].rows() == [(30, None), (None, [1.5])]


def test_a_long_cell_is_read_up_to_the_stated_limit(tmp_path):
    def log(count):
        offers = "|".join(f"ad{number}" for number in range(count))
        Path(tmp_path, "log.csv").write_text(f'ad,prob,click,pool\nad1,0.5,1,"{offers}"\n\nad2,0.5,0,ad2|ad3\n')
        return replay.scan(tmp_path / "log.csv", candidates="pool")

    assert seen(log(25_000)) == (2, 0.5)
    with pytest.raises(ReplayError, match="limit of 50,000"):
        seen(log(50_001))


def test_a_role_is_one_column(cli):
    ROWS.write_csv("log.csv")
    assert "twice" in cli("audit", "log.csv", "--reward", "click", "--reward", "x", status=2)
    for role in (
        {"action": ["ad", "x"]},
        {"weight": pl.col("x") * 2},
        {"context": [pl.col("x")]},
        {"context": pl.col("x")},
    ):
        with pytest.raises(ReplayError, match="as a column"):
            replay.scan("log.csv", **role)
