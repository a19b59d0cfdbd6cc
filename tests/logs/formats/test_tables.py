"""Delimited text and JSON Lines, as people save them."""

import csv
import io
import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import replay
from replay.errors import ReplayError
from replay.logs.formats import streams
from replay.logs.formats.source import FAULT
from replay.logs.needs import Needs
from tests.logs.formats.writers import make_events, read, saved, uniform_ips, write_log

CLEAN = "city,action,propensity,click\nZürich,007,0.25,1\n東京,7,0.5,0\nOslo,7,0.5,1\n"
ANSWER = (pytest.approx((0.5 / 0.25 + 0.5 / 0.5) / 3), 3, 0)
SAVED_AS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"').replace("0.5", '"0,5"'),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "header case and padding": CLEAN.replace("action,propensity", " Action ,PROPENSITY "),
    "padded cells": CLEAN.replace(",", " , "),
    "title": "Clicks, March\n\n" + CLEAN,
    "padded title": "Clicks,,,\nExported,today,,\n,,,\n" + CLEAN,
    "comment": "# made by, the export job, today\n" + CLEAN,
    "empty rows": CLEAN.replace("1\n", "1\n\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "true and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted separator and line end": CLEAN.replace("Oslo", '"Os,""lo""\nNorway"'),
    "inch marks": CLEAN.replace("Zürich", '5" disk').replace("Oslo", '7" disk'),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_saved_another_way_gives_the_same_answer(tmp_path, way):
    assert uniform_ips(saved(tmp_path, SAVED_AS[way])) == ANSWER


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "Rome,7,0.5\n", r"row 4 \(line 5\): the row has fewer"),
        (CLEAN + "\n\nRome,7,0.5,1,1\n", r"row 4 \(line 7\): the row has more"),
        (CLEAN + "Rome,7,0.5,1,1\nRome,7,0.5\n", r"row 4 \(line 5\): the row has more"),
        (CLEAN + '"Ro\nme",7,0.5,1\nRome,7,half,1\n', r"row 5 \(line 7\), column 'propensity': the value is 'half'"),
        (CLEAN + '"Rome,7,0.5,1\nRome,7,0.5,1\n', r"row 4 \(line 5\): .*quotation mark"),
        (CLEAN + 'Rome,7,0.5,"1,500"\n', "the value is '1,500'"),
        (CLEAN.replace("city", "click"), "more than one column named 'click'"),
        ("1,0.5,1\n2,0.5,0\n", "Add a header"),
        (" \n", "is empty"),
        (b"PK\x03\x04rest", "zip archive"),
        ('[\n {"action": 1}\n]', "JSON Lines"),
    ],
    ids=range(11),
)
def test_refusals_name_place_and_cause(tmp_path, content, message):
    with pytest.raises(ReplayError, match=message):
        uniform_ips(saved(tmp_path, content))


def context_of(path, name):
    log = replay.scan(path, context=name)
    return [value for part in log.map(lambda batch: batch.column(name).to_list(), Needs.of([name])) for value in part]


def test_a_file_with_decimal_commas_settles_its_thousands(tmp_path):
    rows = "".join(f"{spend};a;0,5;1\n" for spend in ("1,234", "1.234", "1.234,5", "-2,5"))
    assert context_of(saved(tmp_path, "spend;action;propensity;click\n" + rows), "spend") == [1.234, 1234, 1234.5, -2.5]


def test_a_spreadsheet_error_does_not_turn_numbers_into_labels(tmp_path):
    rows = "".join(f"{spend},a,0.5,1\n" for spend in [*range(50), "#DIV/0!"])
    with pytest.raises(ReplayError, match=r"row 51 .*'spend': the value is '#DIV/0!'"):
        context_of(saved(tmp_path, "spend,action,propensity,click\n" + rows), "spend")


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.lists(st.text('a,"\né', max_size=3), min_size=2, max_size=4), min_size=1, max_size=8),
    size=st.sampled_from([1, 20, 1 << 20]),
)
def test_rows_are_those_that_pythons_csv_module_wrote(tmp_path, monkeypatch, rows, size):
    monkeypatch.setattr(streams, "BLOCK_BYTES", size)
    text = io.StringIO()
    csv.writer(text).writerows([["x", "y", "z"], *[["1", "2", "3"]] * 9, *rows])
    frame = read(saved(tmp_path, text.getvalue()))[9:]
    filled = [row for row in rows if "".join(row).strip()]
    fits = [len(row) >= 3 and not "".join(row[3:]).strip() for row in filled]
    assert frame[FAULT].is_null().to_list() == fits
    expected = [tuple(row[:3]) for row, fit in zip(filled, fits, strict=True) if fit]
    assert frame.filter(frame[FAULT].is_null()).select("x", "y", "z").fill_null("").rows() == expected


def json_lines(*records):
    return "".join(json.dumps({"action": "a", "propensity": 0.5, "click": 0} | record) + "\n" for record in records)


def test_json_types_may_change_and_keys_come_late(tmp_path):
    path = saved(tmp_path, json_lines(*[{}] * 200, {"click": 0.5, "user": {"age": 3}}, {"click": "1"}, {"click": True}))
    assert uniform_ips(path)[0] == pytest.approx(2.5 / 0.5 / 203)
    assert context_of(path, "user.age")[199:202] == [None, 3, None]


def test_json_lists_hold_candidates_and_their_features(tmp_path):
    record = {"pool": ["a", "b"], "about": [{"price": 1}, {"price": 2.5}], "age": float("nan")}
    log = replay.scan(saved(tmp_path, json_lines(record)), candidates="pool", candidate_features="about")
    assert next(log.map(lambda batch: batch.column("about").to_list(), Needs.of(["about"]))) == [record["about"]]


@pytest.mark.parametrize("closing", ["", "]" * 100_000 + "}"], ids=["open", "closed"])
def test_deep_json_is_refused(tmp_path, closing):
    with pytest.raises(ReplayError, match="line 2: the JSON is nested deeper"):
        uniform_ips(saved(tmp_path, json_lines({}) + '{"x":' + "[" * 100_000 + closing + "\n"))


def test_csv_and_parquet_import_neither_numba_nor_pyarrow(tmp_path):
    paths = [str(write_log(tmp_path, format, make_events(9))) for format in ("csv", "parquet")]
    program = (
        "import sys, replay; print(replay.scan(sys.argv[1:]).census().rows, {'numba', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, *paths], text=True).strip() == "18 set()"
