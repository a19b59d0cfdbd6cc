"""Jobs on a real scheduler with two worker processes, all on the loopback address."""

import os
import signal

import numpy as np
import polars as pl
import pytest

import replay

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
