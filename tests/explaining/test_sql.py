"""DuckDB and SQLite, running the printed SQL, pick the saved rules' action on every row."""

import sqlite3

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import replay

ROWS = 900
ACTIONS = ["it's; --", 'say "hi"\\', "007\x1b[31m"]
NAN, INF = float("nan"), float("inf")
AWKWARD = [
    "O'Brien",
    "a;b",
    "back\\slash",
    "two\nlines",
    "\x1b[31mred",
    "nul\0",
    "cr\rlf",
    "東京",
    "'); DROP TABLE t; --",
]
# The column's name, its type, and the cells for which each action is best.
CASES = {
    "awkward labels": ('the "name"', pl.String, [AWKWARD[:4], AWKWARD[4:], [f"plain {n}" for n in range(12)]]),
    "padded labels": (
        "select",
        pl.String,
        [["a", " a ", "\ta", "a\xa0\t\xa0"], ["", None, " ", "\t"], ["b", "c", "A"]],
    ),
    "codes": ("zip code", pl.String, [["007", "07"], ["7", "7.0"], ["70", "0070", "8", None]]),
    "truths": ("order", pl.Boolean, [[True], [False], [None]]),
    "truths as text": ("order", pl.String, [["True", "TRUE"], ["false"], [None]]),
    "numbers": ("x\x1b[0m", pl.Float64, [[-INF, -2.5, 0.1], [0.2, 0.3], [NAN, INF, None]]),
    "missing is low": ("x", pl.Float64, [[NAN, None, INF, 1e-9], [2e-9, 3.0], [1e16, 3e16]]),
    "single precision": ("x", pl.Float32, [[0.1, 0.2], [0.3, 0.6], [0.7, NAN, None]]),
    "whole labels": ("label", pl.Int64, [[1, 30], [2, None], [3, 10, -4]]),
    "fractional labels": ("label", pl.Float32, [[0.1, 7.0], [0.3, None, NAN], [0.2, 2.0, 9.5]]),
}


def in_databases(sql, frame):
    (name,) = frame.columns
    frame = frame.with_row_index("place")  # DuckDB may reorder the rows of a query with a long IN.
    lite, quoted = sqlite3.connect(":memory:"), name.replace('"', '""')
    lite.execute(f'CREATE TABLE t (place, "{quoted}")')
    lite.executemany("INSERT INTO t VALUES (?, ?)", frame.rows())
    duck = duckdb.connect().register("t", frame.to_arrow())
    found = [
        [action for (action,) in each.execute(f"SELECT {sql} FROM t ORDER BY place").fetchall()]
        for each in (duck, lite)
    ]
    lite.close()
    return found


def log_of(name, dtype, groups, actions):
    rng = np.random.default_rng(0)
    best, shown = rng.integers(len(groups), size=(2, ROWS))
    cells = pl.Series([groups[each][rng.integers(len(groups[each]))] for each in best], dtype=dtype)
    columns = {"action": pl.Series(actions).gather(shown), "propensity": 1 / len(groups), "click": best == shown}
    return pl.DataFrame({name: cells}).with_columns(**columns), pl.Series(actions).gather(best).to_list()


@pytest.mark.parametrize(("name", "dtype", "groups"), CASES.values(), ids=CASES)
def test_databases_agree_with_the_saved_rules(cli, name, dtype, groups):
    frame, best = log_of(name, dtype, groups, ACTIONS)
    frame.write_parquet("log.parquet")
    labels = [name] * (name == "label")
    replay.train(replay.scan(frame, context=[name], categorical=labels), experts="rules").policy.save("p.replay")
    sql = cli("explain", "p.replay", "log.parquet", "--sql")
    unseen = {pl.String: ["unseen", "  a"]}.get(dtype, [-99, 0, 99]) * (name != "order")
    contexts = pl.concat([frame[[name]], pl.DataFrame({name: unseen}, {name: dtype})])
    chosen = replay.load("p.replay").predict(contexts)["action"].to_list()
    assert np.mean(np.array(chosen[:ROWS]) == best) > 0.9
    assert in_databases(sql, contexts) == [chosen, chosen]
    assert "\x1b" not in sql.replace(name, "")


def test_databases_agree_on_truths_that_a_users_model_reads_as_numbers():
    frame, best = log_of("flag", pl.Boolean, [[True], [False]], ["a", "b"])
    log, model = replay.scan(frame), DecisionTreeClassifier().fit(frame[["flag"]], best)
    found = replay.explain(replay.train(log, experts=model).policy, log)
    assert in_databases(found.sql, frame[["flag"]]) == [best, best]


def test_one_rule_is_a_case_too_and_whole_ids_are_numbers():
    frame, _ = log_of("x", pl.Int64, [[1], [2]], [10, 20])
    log = replay.scan(frame, context="x")
    found = replay.explain(replay.train(log, experts="effects").policy, log, rules=1)
    chosen = found.policy.predict(frame)["action"].to_list()
    assert set(chosen) < {10, 20}
    assert in_databases(found.sql, frame[["x"]]) == [chosen, chosen]


def test_users_text_stays_text_in_the_terminal_and_on_the_page():
    frame, _ = log_of("<b>x</b>", pl.String, [["<script>alert(1)</script>"], ["\x1b[2Jb", "c"]], ["<i>", "\x07"])
    log = replay.scan(frame, context=["<b>x</b>"])
    run = replay.train(log, experts="rules")
    for result in run, replay.explain(run.policy, log):
        page = result.to_html()
        assert "&lt;script&gt;alert" in page
        assert [each for each in ("<script>alert", "<b>x", "<i>", "\x1b", "\x07") if each in page] == []
        assert not {"\x1b", "\x07"} & set(repr(result))
