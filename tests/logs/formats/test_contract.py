"""What every reader promises."""

import bz2
import gzip
import lzma
import pickle
import re

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import replay
from replay.errors import ReplayError
from replay.logs.formats import open_sources, streams
from replay.logs.formats.source import ROW
from tests.logs.formats.writers import (
    FORMATS,
    LINE_FORMATS,
    PAGES,
    flags,
    make_events,
    read,
    saved,
    shown_in,
    slot_rows,
    uniform_ips,
    write_log,
)

EVENTS = make_events(120)
SINGLE = [format for format in FORMATS if format not in PAGES]
PACKERS = {
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def by_pencil(format):
    weights = [10 if format.startswith("criteo") and not event.click else 1 for event in EVENTS]
    chances = [1 / len(event.ads) if format == "yahoo" else event.propensity for event in EVENTS]
    total = sum(event.click / len(event.ads) / chance for event, chance in zip(EVENTS, chances, strict=True))
    return (-1 if format in ("cb", "cb_adf", "dsjson") else 1) * total / sum(weights)


@pytest.mark.parametrize("format", SINGLE)
def test_content_tells_the_format_and_the_estimate_is_right(tmp_path, format):
    path = write_log(tmp_path, format, EVENTS)
    assert open_sources(path)[0].format == format
    assert uniform_ips(path, **flags(format)) == (pytest.approx(by_pencil(format), rel=1e-12), len(EVENTS), 0)


@pytest.mark.parametrize("format", PAGES)
def test_content_tells_pages_and_each_slot_is_a_row_also_in_the_twin(tmp_path, format):
    log = replay.scan(write_log(tmp_path, format, EVENTS))
    assert log.sources[0].format == format.removesuffix("_pages")
    kind, outcome = {"ccb": ("conditional", None), "slates": ("marginal", "cost"), "criteo": ("page", "click")}[
        format.partition("_")[0]
    ]
    roles, sign = log.roles, 1 if log.roles.higher_is_better else -1
    assert (roles.slot, roles.paged, roles.slot_propensity, roles.page_outcome) == ("slot", True, kind, outcome)
    slots = [(event, slot, ad) for event in EVENTS for slot, ad in enumerate(shown_in(event), 1)]
    rows = slot_rows(log)
    assert [row[1:] for row in rows] == [(event.propensity, sign * event.click, str(slot)) for event, slot, _ in slots]
    assert [re.search(r'(?:11:|id=|"id":"|^)(\d)', row[0])[1] for row in rows] == [str(ad) for *_, ad in slots]
    replay.convert(log, tmp_path / "twin.parquet")
    twin = replay.scan(tmp_path / "twin.parquet")
    assert (twin.roles, slot_rows(twin)) == (roles, rows)


@pytest.mark.parametrize("format", SINGLE)
def test_the_parquet_twin_needs_no_flags(tmp_path, format):
    log = replay.scan(write_log(tmp_path, format, EVENTS), **flags(format))
    replay.convert(log, tmp_path / "twin.parquet")
    assert replay.scan(tmp_path / "twin.parquet").roles == log.roles
    assert uniform_ips(tmp_path / "twin.parquet") == (pytest.approx(by_pencil(format), rel=1e-12), len(EVENTS), 0)


@pytest.mark.parametrize("format", FORMATS)
def test_a_pickled_source_gives_each_column_alone_as_it_gives_them_all(tmp_path, format):
    path = write_log(tmp_path, format, EVENTS)
    whole = read(path)
    source = pickle.loads(pickle.dumps(open_sources(path)[0]))
    for name, dtype in source.schema.items():
        alone = pl.concat(frame[name] for part in source.split() for frame in part.frames([name]))
        assert alone.dtype == dtype
        assert alone.equals(whole[name])


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_blocks_line_ends_and_a_bom_change_nothing(tmp_path, monkeypatch, format):
    path = write_log(tmp_path, format, EVENTS[: 8 if format in PAGES else 25])
    expected, data = read(path), path.read_bytes()
    windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    for size in (1, 333, 1 << 20):
        monkeypatch.setattr(streams, "BLOCK_BYTES", size)
        for variant in (data.rstrip(), windows):
            assert_frame_equal(read(saved(tmp_path, variant)), expected)


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("format", ["csv", "jsonl", "cb_adf"])
def test_archives_are_read_whole_or_refused(tmp_path, format, packer):
    path = write_log(tmp_path, format, EVENTS)
    packed = PACKERS[packer](path.read_bytes())
    assert_frame_equal(read(saved(tmp_path, packed)), read(path))
    with pytest.raises(ReplayError, match="cut off or damaged"):
        read(saved(tmp_path, packed[:-9]))


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_other_encodings_are_refused(tmp_path, format):
    text = write_log(tmp_path, format, EVENTS).read_text("utf-8")
    for data in (text.encode("utf-16"), text.encode() + "é\n".encode("latin-1")):
        with pytest.raises(ReplayError, match="not UTF-8"):
            read(saved(tmp_path, data))


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_a_line_over_the_limit_is_refused_by_number(tmp_path, monkeypatch, format):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 1 << 20)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1 << 18)
    data = write_log(tmp_path, format, EVENTS).read_bytes()
    line = data.count(b"\n") + 1
    with pytest.raises(ReplayError, match=f"line {line}: the line is longer than the limit"):
        read(saved(tmp_path, data + b"x" * (3 << 20)))


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_a_stray_line_is_refused_by_number_or_skipped(tmp_path, format):
    data = write_log(tmp_path, format, EVENTS).read_bytes()
    path = saved(tmp_path, data + b"example stray\n")
    line = data.count(b"\n") + 1
    with pytest.raises(ReplayError, match=rf"line {line}\b.*--skip-invalid"):
        uniform_ips(path, **flags(format))
    if format in PAGES:
        tally = replay.scan(path, skip_invalid=True).tally()
        assert (tally.rows, tally.skipped.total()) == (sum(len(shown_in(event)) for event in EVENTS), 1)
        return
    assert uniform_ips(path, skip_invalid=True, **flags(format)) == (pytest.approx(by_pencil(format)), len(EVENTS), 1)


EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 12),
        st.sampled_from(
            [
                b"",
                b"\n",
                b"\n\n",
                b"\r",
                b" ",
                b"\t",
                b"|",
                b":",
                b'"',
                b",",
                b"{",
                b"]",
                b"\\",
                b"-",
                b"1e999",
                b"\xff",
            ]
        ),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("format", [*SINGLE, "ccb", "slates_dsjson"])
@settings(max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(edits=EDITS, forced=st.booleans())
def test_damage_gives_a_result_or_our_own_error(tmp_path, format, edits, forced):
    data = write_log(tmp_path, format, EVENTS[:6]).read_bytes()
    for share, cut, added in edits:
        at = int(share * len(data))
        data = data[:at] + added + data[at + cut :]
    path = saved(tmp_path, data)
    try:
        log = replay.scan(path, format=format if forced else None, skip_invalid=True, **flags(format))
        rows = replay.convert(log, tmp_path / "out.parquet").rows
    except ReplayError:
        return
    assert 0 < rows == pl.read_parquet(tmp_path / "out.parquet").height
    if format in LINE_FORMATS:
        assert read(path, format=format)[ROW].is_sorted()
