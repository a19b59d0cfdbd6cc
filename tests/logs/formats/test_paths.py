import os
from pathlib import Path

import polars as pl
import pytest

import replay
from replay.errors import ReplayError
from replay.logs.formats import columnar, open_sources
from tests.logs.formats.writers import make_events, saved, table, uniform_ips

ROW = "action,propensity,click\na,0.5,1\n"


def names(data):
    return [Path(source.path).name for source in open_sources(data)]


def test_folders_and_patterns_give_logs_in_natural_order(tmp_path):
    for name in ("part10", "part2", "part1", "_SUCCESS", ".part1.crc", "README.md", "item_context.csv"):
        saved(tmp_path, ROW, name)
    saved(tmp_path, "", "part3")
    assert names(tmp_path) == names(tmp_path / "*") == ["part1", "part2", "part10"]
    assert names([tmp_path / "part2", str(tmp_path / "part1")]) == ["part2", "part1"]


def test_a_files_own_name_wins_over_a_pattern(tmp_path):
    saved(tmp_path, ROW, "x1.csv")
    assert names(saved(tmp_path, ROW, "x[1].csv")) == ["x[1].csv"]


def test_partition_folders_are_columns_and_files_may_differ(tmp_path):
    frame = pl.DataFrame({"action": ["a"], "propensity": [0.5], "click": [1]})
    for day, city in ((9, "New%20York"), (10, "Oslo"), (11, "Oslo")):
        folder = tmp_path / f"day={day}" / f"city={city}"
        folder.mkdir(parents=True)
        frame.select(reversed(frame.columns) if day == 10 else frame.columns).write_parquet(folder / "0")
    frame.write_csv(folder / "1")
    assert replay.scan(tmp_path, where="day >= 10").census().rows == 3
    assert replay.scan(tmp_path, where="city = 'New York'").census().rows == 1


def test_frames_of_every_kind():
    pytest.importorskip("pandas")
    frame = table(make_events(30))
    for other in (frame.lazy(), frame.to_pandas(), frame.to_arrow(), [frame[:10], frame[10:]]):
        assert uniform_ips(other) == pytest.approx(uniform_ips(frame))


def test_parts_keep_the_files_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "PART_ROWS", 4)
    frame = pl.DataFrame({"action": "a", "propensity": [0.5] * 9 + [0.0], "click": 1})
    frame.write_parquet(tmp_path / "log")
    assert len(open_sources(tmp_path / "log")[0].split()) == 4
    with pytest.raises(ReplayError, match="row 10,"):
        uniform_ips(tmp_path / "log")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("absent.csv", "no file"),
        ("*.absent", "No log files"),
        ("", "no file"),
        ([], "No log"),
        (3, "from int"),
        ("x" * 9999, "no file"),
    ],
    ids=range(6),
)
def test_what_is_no_log(data, message):
    with pytest.raises(ReplayError, match=message):
        open_sources(data)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_a_pipe_is_refused_without_waiting_on_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ReplayError, match="pipe"):
        open_sources(tmp_path / "pipe")


def test_an_unknown_format_gets_a_suggestion(tmp_path):
    with pytest.raises(ReplayError, match="Did you mean 'dsjson'"):
        open_sources(saved(tmp_path, ROW), "djson")
