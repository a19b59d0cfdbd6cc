import json
import os
from pathlib import Path

# The suite runs on several processes, which would fight over threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import polars as pl
import pytest
from click.testing import CliRunner

import replay
from replay_cli.main import main

ROOT = Path(__file__).parent.parent
# The longest files go first, so that the workers end together. While one compiles the loops of training for the
# manual, the other has files that need none, and then finds them in the cache.
FIRST = [
    "tests/test_docs.py",
    "tests/evaluation/test_coverage.py",
    "tests/checks/test_verdicts.py",
    "tests/models/users/test_contract.py",
    "tests/logs/test_same_answer.py",
    "tests/training/test_training.py",
    "tests/logs/test_cluster.py",
    "tests/training/test_limits.py",
]


def pytest_collection_modifyitems(items):
    places = {ROOT / file: place for place, file in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder. An exception that it does not turn into a message fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments and status != 2 else result.output

    return run


@pytest.fixture(scope="session")
def world():
    return replay.AdClicks(ads=5, click_rate=0.05)


@pytest.fixture(scope="session")
def clicks(world):
    return pl.concat(world.frames(20_000))


@pytest.fixture(scope="session")
def context(clicks):
    return clicks.drop("ad", "propensity", "click").columns


@pytest.fixture(scope="session")
def trained(clicks, context):
    return replay.train(replay.scan(clicks, context=context), explore=0.1)


@pytest.fixture
def few_trees(monkeypatch):
    """For a test that trains the default pool, but not to see how good it is. Its trees take the most time."""
    monkeypatch.setattr("replay.models.forest.TREES", 6)
    monkeypatch.setattr("replay.models.forest.TRIAL_TREES", 2)


@pytest.fixture
def open_bandit():
    folder = ROOT.parent / "shared" / "data" / "obd"
    if not folder.is_dir():
        pytest.skip("the Open Bandit samples are not beside the checkout")
    return folder
