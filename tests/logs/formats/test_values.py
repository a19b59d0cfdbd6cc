"""Cells made into times, numbers and types."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from replay.errors import ReplayError
from replay.logs.timestamps import to_time
from replay.logs.values import as_id_lists, as_ids, as_numbers, type_of_text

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
    assert to_time(pl.Series([value, None])).to_list() == [MOMENT, None]


@pytest.mark.parametrize("value", [date(2024, 3, 31), "2024-03-31", "20240331", 20240331, "31-Mar-2024"])
def test_spellings_of_one_day(value):
    assert to_time(pl.Series([value]))[0] == MOMENT.replace(hour=0, minute=0)


@pytest.mark.parametrize("value", ["soon", "2024-02-30", "", float("nan"), 1e300, [1]])
def test_what_is_no_time(value):
    assert to_time(pl.Series([value])).to_list() == [None]


def test_day_and_month_are_told_apart_by_evidence_only():
    assert to_time(pl.Series(["01/02/2024", "13/02/2024"]))[0].month == 2
    assert to_time(pl.Series(["01/02/2024", "01/13/2024"]))[0].month == 1
    for values in (["01/02/2024"], ["13/02/2024", "02/13/2024"]):
        with pytest.raises(ReplayError, match="day or the month"):
            to_time(pl.Series(values))


def test_numbers():
    cells = {
        " 0.5 ": 0.5,
        "0,25": 0.25,
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1 234": 1234,
        "−2": -2,
        "TRUE": 1,
        "f": 0,
    }
    cells |= dict.fromkeys(["1,234", "25%", "1,2,3", "", "ten"])
    assert as_numbers(pl.Series(list(cells))).to_list() == list(cells.values())


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["1", " 2", "NA", None], pl.Int64),
        (["1", "0,5"], pl.Float64),
        (["007", "7"], pl.String),
        (["1", "2", "3+"], pl.String),
        (["y", "n"], pl.String),
        (["True", "false"], pl.Boolean),
        (["", None], pl.Null),
    ],
)
def test_types(cells, dtype):
    assert type_of_text(pl.Series(cells)) == dtype


def test_ids():
    assert as_ids(pl.Series(["007", " 7", "7.0", ""])).to_list() == ["007", "7", "7", None]
    for text in ("a|b", "a b", "['a', 'b']", '["a","b"]'):
        assert as_id_lists(pl.Series([text])).to_list() == [["a", "b"]]
