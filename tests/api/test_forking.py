import os
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, os, tempfile, threading, numpy as np, polars as pl, replay
from concurrent.futures import ThreadPoolExecutor

policy, rows = replay.load("p.replay"), pl.read_parquet("rows.parquet")
contexts = rows.to_dicts()


def decided(number):
    return policy.decide(contexts[number] | {"unread": threading.Lock()}, rng=np.random.default_rng(number))


def work(_):
    with ThreadPoolExecutor(3) as threads:
        decisions = list(threads.map(decided, range(len(rows))))
    try:
        policy.decide({})
    except replay.ReplayError as error:
        refusal = str(error)
    os.chdir(tempfile.mkdtemp(dir="."))
    again = replay.load(policy.save("again.replay"))
    drawn = again.predict("../rows.parquet", seed=1, actions=iter(["ad1", "ad2"])).rows()
    assert os.listdir() == ["again.replay"]
    os.chdir("..")
    return decisions, refusal, policy.predict_proba(rows).tolist(), drawn


here = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(work, range(1)) == [here]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot fork")
def test_a_forked_worker_answers_as_its_parent_does(trained, clicks, tmp_path):
    trained.policy.save(tmp_path / "p.replay")
    clicks[:20].write_parquet(tmp_path / "rows.parquet")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        # Standard error closes only once the worker's own interpreters have ended too.
        assert process.communicate(timeout=300) == (None, "")
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == 0
