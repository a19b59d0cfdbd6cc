"""Small files are read together, and nothing shows it but the time."""

import numpy as np
import polars as pl
import pytest

import replay
from replay.errors import ReplayError
from replay.logs.formats import open_sources
from replay.logs.formats.bundle import bundled
from replay.logs.needs import Needs

WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson", "arrow": "write_ipc"}
HEADER = "ad,propensity,click,note\n"


def tables(count=6, rows=5):
    rng = np.random.default_rng(0)
    columns = {"ad": rng.choice(["a", "b"], count * rows), "propensity": rng.integers(11, 99, count * rows) / 100}
    return list(pl.DataFrame(columns | {"click": rng.integers(2, size=count * rows)}).iter_slices(rows))


def write(folder, suffix, frames):
    for day, frame in enumerate(frames):
        (folder / f"day={day}").mkdir()
        getattr(frame, WRITERS[suffix])(folder / f"day={day}" / f"log.{suffix}")
    return folder


def write_text(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_text(text)
    return folder


def read(log, *names):
    def table(batch):
        return batch.frame.select("position", "propensity", "reward").hstack(batch.table(names))

    return pl.concat(log.map(table, Needs.of(names)))


@pytest.mark.parametrize("suffix", WRITERS)
def test_rows_keep_their_folders_and_places(tmp_path, suffix):
    frames = tables()
    if suffix != "jsonl":
        frames[2] = frames[2].clear()
    log = replay.scan(write(tmp_path, suffix, frames))
    assert len(bundled(log.sources)) <= 3
    found = read(log, "day")
    assert found["propensity"].equals(pl.concat(frames)["propensity"])
    assert found["day"].to_list() == [day for day, frame in enumerate(frames) for _ in range(len(frame))]
    assert f"day=5/log.{suffix}, {'line' if suffix == 'jsonl' else 'row'} 4" in log.locate(len(found) - 2)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_bad_row_is_named_in_its_own_file(tmp_path, suffix):
    frames = tables()
    frames[4] = frames[4].with_columns(propensity=pl.Series([0.5, 0.5, 7.5, 0.5, 0.5]))
    with pytest.raises(ReplayError, match=rf"day=4/log.{suffix}, (row|line) 3\b"):
        replay.scan(write(tmp_path, suffix, frames)).census()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_may_differ(tmp_path, suffix):
    frames = tables(12)
    expected = pl.concat(frames)
    frames[2:4] = [frame.select(frame.columns[::-1]) for frame in frames[2:4]]
    frames[5:7] = [frame.rename(str.upper) for frame in frames[5:7]]
    frames[8:10] = [frame.cast({"click": pl.Boolean}) for frame in frames[8:10]]
    found = read(replay.scan(write(tmp_path, suffix, frames)), "ad")
    assert found.select("ad", "propensity", "reward").rows() == expected.rows()


def test_each_file_keeps_its_decimal_mark(tmp_path):
    comma, point = (f"ad;propensity;click\na;0{mark}25;1{mark}500\n" for mark in ",.")
    found = read(replay.scan(write_text(tmp_path, comma, comma, point, point)), "ad")
    assert found.select("propensity", "reward").rows() == [(0.25, 1.5)] * 4


def test_titles_empty_rows_and_long_cells_count_as_lines(tmp_path):
    row = "a,0.5,1,x\n"
    texts = HEADER + row, f'Export\n{HEADER}a,0.5,1,"x\ny"\n\na,0.5,1,x', HEADER + row
    log = replay.scan(write_text(tmp_path, *texts))
    assert [log.locate(position).rpartition("/")[2] for position in range(4)] == [
        "0.csv, row 1 (line 2)",
        "1.csv, row 1 (line 3)",
        "1.csv, row 2 (line 6)",
        "2.csv, row 1 (line 2)",
    ]


def test_an_open_quote_does_not_run_on_into_the_next_file(tmp_path):
    row = "a,0.5,1,x\n"
    write_text(tmp_path, f'{HEADER}{row}a,0.5,1,"x\n', f'{HEADER}a,0.5,1,x"\n{row}')
    assert len(bundled(open_sources(tmp_path))) == 1
    with pytest.raises(ReplayError, match=r"0\.csv, row 2 \(line 3\): the row has a quotation mark"):
        replay.scan(tmp_path).census()


def test_a_damaged_file_is_named(tmp_path):
    path = write(tmp_path, "parquet", tables()) / "day=3/log.parquet"
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 100 + data[104:])
    with pytest.raises(ReplayError, match=r"day=3/log\.parquet cannot be read"):
        replay.scan(tmp_path).census()


def test_a_row_is_found_before_any_pass_has_counted_the_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("replay.logs.formats.bundle.SMALL_BYTES", 0)
    assert replay.scan(write(tmp_path, "parquet", tables())).locate(12).endswith("day=2/log.parquet, row 3")
