"""Wide contexts: what is held is bounded in bytes, and the shortcuts that they need lose nothing."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from threadpoolctl import threadpool_limits

import replay
from replay.logs import sample as sampling
from replay.logs.batch import Batch
from replay.logs.sample import Pile, draw_sample, rows_within
from replay.models import columns
from replay.models.catalogue import estimator_named
from replay.models.columns import Bag, Columns
from replay.models.effects.fitting import Fit
from replay.models.effects.kernels import places
from replay.models.effects.shapes import Bases, number_shapes
from replay.models.encoding import Encoder, Inputs
from replay.models.pairs import PairModel
from replay.training.samples import Samples


def logged(contexts, scores=None, ads=4):
    rng, rows = np.random.default_rng(1), len(contexts)
    shown = rng.integers(ads, size=rows)
    rates = expit(-2 + (np.zeros(rows) if scores is None else scores[np.arange(rows), shown]))
    return contexts.with_columns(action=shown, propensity=1 / ads, click=rng.random(rows) < rates)


def vectors(rows, length):
    table = np.random.default_rng(0).standard_normal((rows, length), np.float32)
    return pl.DataFrame({"x": pl.Series(table).arr.to_list()})


def fitted(name, log):
    inputs = Inputs.of(log)
    sample = draw_sample(log, inputs.needs)
    return PairModel.fit(estimator_named(name), Encoder.fit(sample, inputs), sample, sample.reward), sample


WIDE = {
    "vector": lambda rows: vectors(rows, 100),
    "columns": lambda rows: pl.DataFrame(np.random.default_rng(0).normal(size=(rows, 100))),
    "text": lambda rows: pl.DataFrame({"x": [f"page{row % 9}" * 160 for row in range(rows)]}),
    "records": lambda rows: pl.DataFrame({"x": [[{"name": f"f{n}", "value": 1.0} for n in range(50)]] * rows}),
}


@pytest.mark.parametrize("kind", WIDE)
def test_samples_are_bounded_in_bytes(kind, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 400_000)
    contexts = WIDE[kind](4000)
    log = replay.scan(logged(contexts), context=contexts.columns)
    samples = Samples.of(log, Inputs.of(log).needs, [1000, 2000, 4000], 0)
    assert [len(each) for each in samples.before.values()] == pytest.approx([150, 150, 500], rel=0.25)
    assert samples.whole.events.sum() == pytest.approx(4000, rel=0.2)
    assert samples.stretches.frame.width <= 11
    assert not any(dtype.is_nested() for dtype in samples.stretches.frame.dtypes)


def test_a_sample_has_one_size_in_any_format(tmp_path):
    frame = logged(vectors(300, 20).with_columns(site=pl.lit("a long name for a site")))
    frame.write_parquet(tmp_path / "log.parquet")
    frame.write_ndjson(tmp_path / "log.jsonl")
    logs = [replay.scan(each, context="x,site") for each in (frame, tmp_path / "log.parquet", tmp_path / "log.jsonl")]
    assert {rows_within(log, Inputs.of(log).needs) for log in logs} == {sampling.SAMPLE_BYTES // (8 + 20 * 8 + 22)}


def test_a_pile_does_not_grow_with_the_batches(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_CHUNKS", 10)
    parts = [Pile.of(Batch(pl.DataFrame({"position": [row], "x": [1.0]}))) for row in range(100)]
    rows = sum(parts[1:], parts[0]).rows()
    assert rows.position.tolist() == list(range(100))
    assert sum(rows.frame.n_chunks("all")) <= 10


def test_long_lists_are_read_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("replay.logs.formats.columnar._LIST_BYTES", 2_000_000)
    monkeypatch.setattr("replay.logs.formats.columnar.PART_ROWS", 1700)
    frame = logged(vectors(5000, 768))
    frame.write_parquet(tmp_path / "log.parquet", row_group_size=2000)
    log = replay.scan(tmp_path / "log.parquet", context="x")
    inputs = Inputs.of(log)
    batches = list(log.map(inputs.frame, inputs.needs))
    assert max(map(len, batches)) * 768 * 4 <= 4_000_000
    assert pl.concat(batches).equals(frame.select("x"))


def test_encoding_vectors_takes_a_few_times_their_size(monkeypatch):
    monkeypatch.setattr(columns, "PIECE_ENTRIES", 50_000)
    frame = vectors(4000, 300)
    Columns.fit(frame[:10]).features(frame[:10])  # Compiling takes memory too.
    tracemalloc.start()
    Columns.fit(frame).features(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 4000 * 300


@pytest.mark.parametrize("entries", [3, 1000])
def test_lists_are_encoded_alike_in_pieces_of_any_size(entries, monkeypatch):
    monkeypatch.setattr(columns, "PIECE_ENTRIES", entries)
    monkeypatch.setattr(columns, "DENSE_NAMES", 1)
    tags = pl.Series("x", [["a", "b", "b"], None, [], ["a", None, "once"], ["a", "a"]])
    numbers = pl.Series("x", [[1.0, 4.0], [], [np.nan, -2.0], None, [2.0, None], [2.0, 1.0]])
    for values, expected in (
        (tags, [[1, 2], [0, 0], [0, 0], [1, 0], [2, 0]]),
        (numbers, [[0.5, 1], [0, 0], [0, -0.5], [0, 0], [1, 0], [1, 0.25]]),
    ):
        table, rare = Bag.fit(values).encode(values)
        assert np.column_stack([*table, rare.toarray()]).tolist() == expected


@pytest.mark.parametrize("count", [0, 1, 16, 41, 511])
def test_places_are_those_of_numpy(count):
    rng = np.random.default_rng(0)
    knots, values = np.sort(rng.normal(size=count).round(2)), rng.normal(size=5000).round(2)
    assert np.array_equal(places(knots, values), knots.searchsorted(values))


def test_waves_are_cosines_of_the_rank():
    values = np.append(np.random.default_rng(0).lognormal(size=3000), np.nan).astype(np.float32)
    bases = Bases(Columns.fit(frame := pl.DataFrame({"x": values})).features(frame))
    for shape in (each for each in number_shapes(values, 0) if each.kind == "wave"):
        rank = np.interp(values, shape.knots, np.linspace(0, 1, len(shape.knots)))
        expected = np.nan_to_num(2**0.5 * np.cos(np.pi * shape.order * rank))
        assert bases.of((shape,)).values == pytest.approx(expected, abs=1e-4)


def test_screening_keeps_the_columns_that_tell_and_tries_few_terms(monkeypatch):
    rng, trials, trial = np.random.default_rng(0), [], Fit.trial
    monkeypatch.setattr(Fit, "trial", lambda *arguments: trials.append(1) or trial(*arguments))
    table, tastes = rng.normal(size=(12_000, 400)), np.array([1, -1, 0.5, -0.5])
    table[:, 393] = rng.integers(40, size=len(table))
    signals = (
        table[:, 390],
        2 * np.abs(table[:, 391]),
        2.5 * (table[:, 392] > 1),
        rng.normal(size=40)[table[:, 393].astype(int)],
    )
    contexts = pl.DataFrame(table)
    model, _ = fitted("effects", replay.scan(logged(contexts, np.outer(sum(signals) - 2, tastes)), context="column_*"))
    used = {s.column for term in model.layout.terms for s in term.context if np.abs(term.effects).max() > 0.3}
    assert {390, 391, 392, 393} <= used
    assert len(trials) < 1500  # Every shape of every column would take 5,000.


def test_a_fit_does_not_depend_on_the_number_of_threads():
    log, found = replay.scan(logged(vectors(6000, 40)), context="x"), []
    for threads in 1, 2:
        with threadpool_limits(threads):
            found.append(fitted("kernel", log)[0].layout.weights)
    assert np.array_equal(*found)


def test_vowpal_lines_that_list_no_actions_can_be_trained_on(tmp_path):
    rng = np.random.default_rng(0)
    lines = (f"{rng.integers(1, 4)}:{-rng.integers(2)}:0.333 | x:{rng.normal():.3f}\n" for _ in range(200))
    (tmp_path / "log.vw").write_text("".join(lines))
    assert replay.train(replay.scan(tmp_path / "log.vw"), experts="effects").policy.history.rows > 100
