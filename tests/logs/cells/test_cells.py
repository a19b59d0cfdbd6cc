"""Cells made into times, numbers and types."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from replay.logs.cells.ids import as_ids, index_in
from replay.logs.cells.lists import as_lists, spelling_of_lists
from replay.logs.cells.numbers import as_numbers
from replay.logs.cells.read import read
from replay.logs.cells.settle import settle
from replay.logs.cells.spelling import Spelling
from replay.logs.cells.times import order_of, to_time

MOMENT = datetime(2024, 3, 31, 14, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        *("2024-03-31 14:05:00", "2024-03-31T14:05", "2024-03-31T14:05:00.0000000Z", "2024-03-31 16:05:00 +0200"),
        *("2024/03/31 14:05", "31.03.2024 14:05", "31/03/2024 14:05", "3/31/24 2:05 PM", "20240331T140500Z"),
        *("Mar 31, 2024 2:05 PM", "31 March 2024 14:05", "Sun, 31 Mar 2024 14:05:00 GMT", " 1711893900 "),
        *(1711893900, 1711893900_000, 1711893900_000_000, 1711893900_000_000_000, 1711893900.0),
        *(MOMENT, MOMENT.replace(tzinfo=None)),
    ],
)
def test_spellings_of_one_time(value):
    cells = pl.Series([value, None])
    assert to_time(cells, order_of(cells)).to_list() == [MOMENT, None]


@pytest.mark.parametrize("value", [date(2024, 3, 31), "2024-03-31", "20240331", 20240331, "31-Mar-2024"])
def test_spellings_of_one_day(value):
    assert to_time(pl.Series([value]))[0] == MOMENT.replace(hour=0, minute=0)


@pytest.mark.parametrize("value", ["soon", "2024-02-30", "", float("nan"), 1e300, [1]])
def test_what_is_no_time(value):
    assert to_time(pl.Series([value])).to_list() == [None]


def test_day_and_month_are_told_apart_by_evidence_only():
    cells = pl.Series(["01/02/2024", "13/02/2024", "02/13/2024", "05/05/2024"])
    assert [order_of(cells), order_of(cells[2:]), order_of(cells[:1])] == ["day", "month", ""]
    months = {order: to_time(cells, order).dt.month().to_list() for order in ("day", "month", "")}
    assert months == {"day": [2, 2, None, 5], "month": [1, None, 2, 5], "": [None, None, None, 5]}


def test_a_short_year_is_the_nearer_one():
    assert to_time(pl.Series(["13/03/85", "13/03/24"]), "day").dt.year().to_list() == [1985, 2024]


def test_bytes_are_text_or_a_uuid():
    cells = [b"hat", "sixteen bytes é".encode(), bytes(range(16)), b"\xff", None]
    expected = ["hat", "sixteen bytes é", "00010203-0405-0607-0809-0a0b0c0d0e0f", "ff", None]
    assert as_ids(pl.Series(cells)).to_list() == expected


def test_ten_digits_are_an_hour_unless_some_cannot_be():
    hours, seconds = pl.Series([2024033114, 2024040100]), pl.Series([2024033114, 2024033199])
    assert to_time(hours, order_of(hours))[0] == MOMENT.replace(minute=0)
    assert to_time(seconds, order_of(seconds)).dt.epoch("s").to_list() == seconds.to_list()


@pytest.mark.parametrize(
    ("decimal", "expected"),
    [
        ("", [0.5, None, 1234.5, None, None, 1.234]),
        (".", [0.5, None, 1234.5, None, 1234, 1.234]),
        (",", [None, 0.25, None, 1234.5, 1.234, 1234]),
        (".,", [0.5, 0.25, 1234.5, 1234.5, None, None]),
    ],
)
def test_the_decimal_mark_decides_what_is_in_doubt(decimal, expected):
    cells = pl.Series([" 0.5 ", "0,25", "1,234.5", "1.234,5", "1,234", "1.234"])
    others = {"1 234": 1234, "−2": -2, "TRUE": 1, "f": 0} | dict.fromkeys(["25%", "1,2,3", "", "ten"])
    assert as_numbers(cells, Spelling(decimal=decimal)).to_list() == expected
    assert as_numbers(pl.Series(list(others)), Spelling(decimal=decimal)).to_list() == list(others.values())


@pytest.mark.parametrize(
    ("cells", "shown", "values"),
    [
        (["1", " 2", "NA", None], "whole numbers", [1, 2, None, None]),
        (["1", "2"], "whole numbers", [1, 2]),
        (["1", "0,5"], "numbers with a decimal comma", [1, 0.5]),
        (["007", "7"], "labels", ["007", "7"]),
        (["-8123456789012345677", "7"], "labels", ["-8123456789012345677", "7"]),
        (["1", "2", "3+"], "labels", ["1", "2", "3+"]),
        (["y", "n"], "labels", ["y", "n"]),
        (["True", "false"], "true or false", [1, 0]),
        (["", None], "no values", [None, None]),
        (["$1,234.50", "-$2", "($3.00)", "4"], "money in $", [1234.5, -2, -3, 4]),
        (["1.234,50 €", "1.000 €"], "money in € with a decimal comma", [1234.5, 1000]),
        (["USD 5", "7.5 USD"], "money in USD", [5, 7.5]),
        (["$5", "€5"], "labels", ["$5", "€5"]),
        (["12.5%", "3 %"], "percentages", [0.125, 0.03]),
        (["14:05:00", "2:05 PM", "12:30 am"], "durations or times of day", [50_700, 50_700, 1800]),
        (["1 days 00:00:05.5", "-1 day, 23:59:57", "-0:00:03"], "durations or times of day", [86_405.5, -3, -3]),
        (["P1DT2H", "-PT3S", "1d 5s 500ms", "-1m -3s"], "durations or times of day", [93_600, -3, 86_405.5, -63]),
        (["-1h 30m", "2h"], "durations or times of day", [-5400, 7200]),
        *(
            (names, "labels", names)
            for names in (["5m", "10m"], ["1M", "1d 2h"], ["16:10", "4:30"], ["(none)", "(direct)"])
        ),
        (["24-03-13", "24-03-14"], "labels", ["24-03-13", "24-03-14"]),
        (["1.5", "inf", "-inf"], "numbers", [1.5, float("inf"), -float("inf")]),
        (["1.2.3", "1.10.0"], "labels", ["1.2.3", "1.10.0"]),
        (["[0.1, 2]", "[1e-05 3. ]", "{1,2}", "[]"], "vectors of 2 numbers", [[0.1, 2], [1e-5, 3], [1, 2], []]),
        (["0.5|1", "2|3"], "vectors parted by '|' of 2 numbers", [[0.5, 1], [2, 3]]),
        (["[1, 2]", "[3]"], "lists", [["1", "2"], ["3"]]),
        (["['a b' 'c']", '["d,e", "\\u00e9"]'], "lists", [["a b", "c"], ["d,e", "é"]]),
        (["a b|c", "a b", "NA"], "lists parted by '|'", [["a b", "c"], ["a b"], None]),
        (["Paris, France", "Bonn, Germany"], "labels", ["Paris, France", "Bonn, Germany"]),
    ],
)
def test_what_text_holds(cells, shown, values):
    spelling = settle(pl.Series(cells))
    assert str(spelling) == shown
    assert read(pl.Series(cells), spelling).to_list() == values
    assert read(pl.Series(cells * 700), spelling).to_list() == values * 700
    assert [read(pl.Series([cell], dtype=pl.String), spelling).to_list()[0] for cell in cells] == values


def test_ids():
    cells, ids = ["007", " 7", "7.0", ""], ["007", "7", "7", None]
    assert as_ids(pl.Series(cells)).to_list() == ids
    assert as_ids(pl.Series(cells * 500)).to_list() == ids * 500
    for text in ("a|b", "a b", "a; b", "['a', 'b']", '["a","b"]', "[a b]"):
        assert as_lists(pl.Series([text]), spelling_of_lists(pl.Series([text]))).to_list() == [["a", "b"]]


@pytest.mark.parametrize("count", [10, 6000])
def test_ids_are_found_among_few_or_many(count):
    rng = np.random.default_rng(0)
    known = [f"ad{number}" for number in rng.permutation(count)]
    values = [None, "", *(f"ad{number}" for number in rng.integers(2 * count, size=500))]
    places = {name: place for place, name in enumerate(known)}
    assert index_in(pl.Series(values), pl.Series(known)).tolist() == [places.get(each, -1) for each in values]
