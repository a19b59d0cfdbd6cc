"""Jobs on a real scheduler with two worker processes, all on the loopback address."""

import os
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import replay
from replay.errors import ReplayError
from tests.logs.formats.writers import make_events, write_log

dask = pytest.importorskip("dask", reason="Dask is not installed")
distributed = pytest.importorskip("distributed", reason="Dask is not installed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),  # It samples each process 100 times a second.
        distributed.LocalCluster(**options, silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def folder(clicks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("replay.logs.formats.bundle.SMALL_BYTES", 0)  # So that each file is a task.
    (tmp_path / "logs").mkdir()
    for number, part in enumerate(clicks.iter_slices(2500)):
        part.write_parquet(f"logs/part{number}.parquet")
    return "logs"


def assert_same(one, other):
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        one, other = list(one.values()), list(other.values())
    if isinstance(one, list):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    else:
        assert one == (pytest.approx(other) if isinstance(other, float) else other)


@pytest.mark.parametrize(
    "job",
    [
        ["evaluate", "--policy", "uniform", "--policy", "always:ad1", "--by", "device", "--estimator", "dr"],
        ["evaluate", "--policy", "uniform", "--cluster", "interest"],
        ["evaluate", "--policy", "always:ad1", "--id", "interest", "--dedupe"],
        ["evaluate", "--policy", "epsilon:0.1:shares:ad0=0.5,ad1=0.5"],
        ["audit"],
        ["audit", "--id", "interest"],
        ["train", "--learner", "exp3", "--cluster", "age"],
        ["train", "--learner", "exp4", "--learner", "s-exp3"],
    ],
    ids=lambda job: job[0],
)
@pytest.mark.usefixtures("few_trees")
def test_results_equal_a_local_run(cli, client, folder, job):
    arguments = [*job, folder, "--context", "device,hour", "--json"]
    assert_same(cli(*arguments, "--scheduler", client.scheduler.address), cli(*arguments))


@pytest.mark.parametrize("expert", ["effects", "network"])
def test_models_learn_from_the_whole_log_as_they_do_locally(cli, client, folder, monkeypatch, expert):
    arguments = ["train", folder, "--context", "device,age", "--expert", expert, "--json"]
    from_every_row = cli(*arguments)
    monkeypatch.setattr("replay.training.samples.SAMPLE_ROWS", 1000)
    assert_same(cli(*arguments, "--scheduler", client.scheduler.address), local := cli(*arguments))
    assert local["holdout"] != from_every_row["holdout"]


def test_files_equal_a_local_run(cli, client, folder, trained):
    trained.policy.save("p.replay")
    for job in (["convert", folder], ["predict", "p.replay", folder, "--seed", 3]):
        cli(*job, "-o", "here.parquet")
        cli(*job, "-o", "there.parquet", "--scheduler", client.scheduler.address)
        assert pl.read_parquet("there.parquet").equals(pl.read_parquet("here.parquet"))


def test_a_bad_row_gives_the_same_message(cli, client, folder, clicks):
    clicks[:9].with_columns(propensity=pl.Series([0.5] * 8 + [7])).write_parquet("logs/part5.parquet")
    arguments = ["evaluate", folder, "--policy", "prob:propensity"]
    message = cli(*arguments, "--scheduler", client.scheduler.address, status=2)
    assert message == cli(*arguments, status=2)
    assert "logs/part5.parquet, row 9" in message


def places(log):
    """Every position with its propensity, and what became of the records."""
    found, tally = log.fold(lambda batch: list(zip(batch.position, batch.propensity, strict=True)))
    return found, tally, log.locate(len(found) - 1)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("replay.logs.formats.text.PART_BYTES", 2000)
    monkeypatch.setattr("replay.logs.formats.text.HEAD_BYTES", 300)


@pytest.mark.parametrize("format", ["csv", "jsonl", "cb", "cb_adf", "dsjson", "ccb"])
@pytest.mark.usefixtures("small_parts")
def test_a_text_file_is_shared_out(client, tmp_path, format):
    path = write_log(tmp_path, format, make_events(300 if format in ("csv", "cb") else 60))
    there = replay.scan(path, scheduler=client)
    assert places(there) == places(replay.scan(path))
    assert len(there._parts) > 1


@pytest.mark.usefixtures("small_parts")
def test_a_bad_row_in_a_later_part_is_named_or_skipped_as_it_is_locally(client, tmp_path):
    rows = [f'a,0.{number + 1},1,"x\n{number}"\n' for number in range(600)]
    rows[250], rows[400] = "\n", "a,7,1,x\n"
    (path := tmp_path / "log.csv").write_text("ad,propensity,click,note\n" + "".join(rows))
    for scheduler in client, None:
        with pytest.raises(ReplayError, match=r"row 400 \(line 801\)"):
            replay.scan(path, scheduler=scheduler).census()
    for options in {"skip_invalid": True}, {"where": "note LIKE '%1%'"}:
        there, here = (replay.scan(path, scheduler=each, **options) for each in (client, None))
        assert places(there.between(150, 300))[0] == places(here.between(150, 300))[0]
        assert places(there) == places(here)


def test_rows_are_not_counted_first_where_the_files_say_how_many_they_hold(client, folder, monkeypatch):
    monkeypatch.setattr("replay.logs.cluster._size", None)
    assert places(replay.scan(folder, scheduler=client)) == places(replay.scan(folder))


def test_small_files_share_a_task(client, folder, monkeypatch):
    monkeypatch.setattr("replay.logs.formats.bundle.SMALL_BYTES", 1 << 20)
    monkeypatch.setattr("replay.logs.formats.bundle.BUNDLE_BYTES", 2 * Path("logs/part0.parquet").stat().st_size - 1000)
    there = replay.scan(folder, scheduler=client)
    assert places(there) == places(replay.scan(folder))
    assert 1 < len(there._parts) < len(there.sources)


def test_a_module_that_the_workers_lack_is_named(cli, client, folder, tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/house_rules.py").write_text("def pick(frame): return ['ad1'] * len(frame)")
    (tmp_path / "rules/mine.py").write_text("from house_rules import pick")
    arguments = ["evaluate", folder, "--context", "device", "--policy", "rules/mine.py:pick"]
    assert "cannot import 'house_rules'" in cli(*arguments, "--scheduler", client.scheduler.address, status=2)


def test_a_killed_worker_loses_no_row_and_repeats_none(client, folder, clicks, tmp_path):
    def positions(batch, marker=str(tmp_path / "killed")):
        if batch.position[0] == 10_000 and not os.access(marker, os.F_OK):
            os.mknod(marker)
            os.kill(os.getpid(), signal.SIGKILL)
        return [batch.position]

    seen, tally = replay.scan(folder, scheduler=client).fold(positions)
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(np.concatenate(seen), np.arange(len(clicks)))
    assert tally.rows == len(clicks)


def test_no_task_holds_the_client(client, folder):
    """Users are kept apart, and the rows are much alike, so every pass of training runs."""
    runs = [replay.train(replay.scan(folder, cluster="age", scheduler=each), "exp3") for each in (client, None)]
    assert_same(*(run.to_dict() for run in runs))
