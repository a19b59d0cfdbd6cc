"""A text file in parts gives the rows, and the places in errors, that it gives whole."""

import gzip

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from replay.errors import ReplayError
from replay.logs.formats import open_sources, text
from tests.logs.formats.writers import LINE_FORMATS, make_events, saved, write_log


def in_parts(path, monkeypatch, size):
    monkeypatch.setattr(text, "PART_BYTES", size)
    monkeypatch.setattr(text, "HEAD_BYTES", size // 3)
    (file,) = open_sources(path)
    stretches = file.stretches()
    surveys = [file.within(stretch).survey() for stretch in stretches]
    return file, list(text.parts_of(file, stretches, surveys, text.TextSource.survey))


def rows(*sources):
    return pl.concat([frame for each in sources for frame in each.frames(list(each.schema))], how="diagonal")


@pytest.mark.parametrize("format", LINE_FORMATS)
@pytest.mark.parametrize("is_windows", [False, True])
def test_every_format_is_cut_between_its_records(tmp_path, monkeypatch, format, is_windows):
    data = write_log(tmp_path, format, make_events(60)).read_bytes()
    path = saved(tmp_path, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n").rstrip() if is_windows else data)
    file, parts = in_parts(path, monkeypatch, len(data) // 5)
    assert len(parts) >= 4
    assert_frame_equal(rows(*parts), rows(file))
    if format in ("csv", "jsonl", "cb", "cb_adf", "dsjson"):
        assert [part.records for part in parts[:-1]] == [len(rows(part)) for part in parts[:-1]]


@pytest.mark.parametrize("seed", range(6))
def test_quoted_lines_empty_rows_and_faults_keep_their_numbers(tmp_path, monkeypatch, seed):
    like_rows = '"' + "b,0.5,0,x\n" * 30 + '"'
    notes = ["x", "", '"x\ny"', '"x,\n\n""y"""', '"\n"', like_rows]
    lines = [*(f"a,0.5,1,{note}\n" for note in notes), "\n", ",,,\n", "a,0.5\n", "é,0.5,1,x\n"]
    body = "".join(np.random.default_rng(seed).choice(lines[: 5 + seed], 200))
    path = saved(tmp_path, "Export\nad,propensity,click,note\n" + "a,0.5,1,x\n" * 20 + body)
    file, parts = in_parts(path, monkeypatch, 250)
    assert len(parts) > 5
    assert_frame_equal(rows(*parts), rows(file), check_column_order=False)


def test_bytes_that_are_no_text_are_found_on_their_line(tmp_path, monkeypatch):
    row = b"a,0.5,1\n"
    path = saved(tmp_path, b"ad,propensity,click\n" + row * 20_000 + b"\xff,0.5,1\n" + row * 20_000)
    with pytest.raises(ReplayError, match="line 20002: this is not UTF-8"):
        rows(*in_parts(path, monkeypatch, 50_000)[1])


def test_an_archive_stays_whole(tmp_path, monkeypatch):
    path = saved(tmp_path, gzip.compress(write_log(tmp_path, "csv", make_events(200)).read_bytes()))
    assert [part.records for part in in_parts(path, monkeypatch, 100)[1]] == [200]
