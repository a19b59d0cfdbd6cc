"""What the checks gather is bounded, and the same however the log is cut up or coded."""

from functools import reduce
from itertools import pairwise
from operator import add, or_

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from benchmarks import flaws, verdicts
from replay.checks import sketch
from replay.checks.axis import Axis
from replay.checks.sketch import Sketch

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
COLUMNS = {
    "normal": lambda rng: pl.Series(rng.normal(size=9000)).scatter([5, 7000], None),
    "hours": lambda rng: pl.Series(rng.integers(24, size=9000)),
    "times": lambda rng: pl.Series(np.sort(rng.integers(10**15, 10**15 + 10**12, 9000))).cast(pl.Datetime("us")),
    "few labels": lambda rng: pl.Series(rng.integers(9, size=9000)).cast(str).scatter([8000], None),
    "many labels": lambda rng: pl.Series(rng.zipf(1.5, 9000)).cast(str),
}


@quick
@given(st.sampled_from(list(COLUMNS)), st.integers(0, 99), st.sets(st.integers(1, 8999), min_size=1, max_size=4))
def test_an_axis_is_the_same_from_any_pieces(kind, seed, cuts):
    values, edges = COLUMNS[kind](np.random.default_rng(seed)), [0, *sorted(cuts), 9000]
    whole, parts = Axis.of(values)
    pieces = [Axis.of(values[start:stop]) for start, stop in pairwise(edges)]
    merged = reduce(or_, (axis for axis, _ in pieces))
    assert len(whole) <= 128
    assert (merged.shift, merged.keys.tolist()) == (whole.shift, whole.keys.tolist())
    assert np.concatenate([merged.places(axis)[own] for axis, own in pieces]).tolist() == parts.tolist()
    if whole.scale != "label":
        assert (np.diff(parts[values.arg_sort().to_numpy()]) >= 0).all()


@quick
@given(st.integers(1, 3000), st.integers(1, 500))
def test_a_sketch_counts_the_same_keys_from_any_pieces(keys, step):
    hashes = pl.Series(np.random.default_rng(0).integers(keys, size=3000)).hash().to_numpy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sketch, "CAPACITY", 100)
        starts = range(0, 3000, step)
        merged = reduce(add, (Sketch.of(hashes[at : at + step], row=np.arange(3000)[at : at + step]) for at in starts))
        kept = merged.keys
    rows = pl.DataFrame({"hash": hashes}).with_row_index().filter(pl.col("hash") <= kept["hash"].max())
    expected = rows.group_by("hash").agg(pl.len(), first=pl.col("index").min(), last=pl.col("index").max())
    assert min(keys, 30) <= len(kept) <= 100
    assert sorted(kept.rows()) == sorted(expected.rows())


@pytest.mark.parametrize("name", ["split by device", "ramp", "late clicks", "rounded production, changed 0.2"])
def test_files_formats_and_coding_change_no_allowance(name, tmp_path):
    case = verdicts.DAMAGED[name](np.random.default_rng(0))
    recoded = case.frame.with_columns(missed=1e6 - 10 * pl.col("click").cast(float)).drop("click")
    recoded[:777].write_csv(tmp_path / "1.csv")
    recoded[777:20_001].write_parquet(tmp_path / "2.parquet")
    recoded[20_001:].write_ndjson(tmp_path / "3.jsonl")
    plain = case.judged()
    other = replay.evaluate(replay.scan(tmp_path, loss="missed", **case.scan), case.policy).policies[0]
    assert (other.lift.high / -10, other.lift.low / -10) == pytest.approx((plain.lift.low, plain.lift.high), rel=1e-6)
    assert [reason.replace("missed", "click") for reason in other.reasons] == plain.reasons


@pytest.mark.parametrize("column", ["ad", "click", "propensity", "device"])
def test_a_sorted_file_keeps_its_verdict(column):
    case = flaws.sound(np.random.default_rng(0), kind="softmax", power=5)
    log = replay.scan(case.frame.sort(column, maintain_order=True), **case.scan)
    assert vars(replay.evaluate(log, case.policy).policies[0].lift) == pytest.approx(vars(case.judged().lift))
    assert replay.audit(log).sound


def test_a_cell_that_cannot_be_read_stops_no_job_that_only_checks_its_column(tmp_path):
    frame = flaws.sound(np.random.default_rng(0), rows=2000).frame
    frame.with_columns(frame["x"].cast(str).scatter(3, "#DIV/0!")).write_csv(tmp_path / "log.csv")
    assert replay.evaluate(replay.scan(tmp_path, context="x"), "uniform").rows == 2000


def test_users_who_keep_their_ad_raise_no_alarm_once_clustered():
    def alarms(seed, **options):
        rng = np.random.default_rng(seed)
        user = np.arange(1500).repeat(np.minimum(rng.zipf(1.7, 1500), 300))
        ad, country = rng.integers(3, size=1500)[user], rng.integers(6, size=1500)[user].astype(str)
        frame = flaws.table(rng, ad, 1 / 3, 0.05, user_id=user, country=country, row=rng.random(len(user)))
        return not replay.audit(replay.scan(frame, context="country", **options)).sound

    assert sum(alarms(seed) for seed in range(10)) == 0
    assert sum(alarms(seed, cluster="none") for seed in range(3)) == 3
