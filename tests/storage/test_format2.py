"""Policies in format 2 and converted logs, as users already have them, open with their answers."""

import json
from pathlib import Path
from runpy import run_path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest

import replay
from replay.logs.formats import stored_options
from replay.storage.schema import SCHEMA

FOLDER = Path(__file__).parent / "format2"
POLICIES, LOGS = (json.loads((FOLDER / name).read_text()) for name in ("index.json", "logs/index.json"))
LATER = pl.read_parquet(FOLDER / "later.parquet")
SCRIPT = run_path(str(FOLDER / "write.py"))
TRUST = SCRIPT["TRUST"]


@pytest.fixture(autouse=True)
def beside_own_code(monkeypatch):
    """A function is stored by the path that it was given as."""
    monkeypatch.chdir(FOLDER)


def parts_in(path):
    with ZipFile(path) as archive:
        manifest = json.loads(archive.read("policy.json"))
    assert manifest["format"] == 2
    return manifest["objects"]


def kinds_in(*paths):
    return {part["type"] for path in paths for part in parts_in(path)}


def test_the_files_hold_every_kind_of_part():
    """A new kind needs a new file: add a recipe to write.py, and run it with that recipe's name."""
    assert kinds_in(*(f"{name}.replay" for name in POLICIES)) == {*SCHEMA, "estimator"}


def test_only_boosted_needs_the_upgraded_file():
    trained = kinds_in(*(f"{name}.replay" for name in POLICIES if name != "upgraded"))
    assert kinds_in("upgraded.replay") - trained == {"boosted"}


def test_the_files_hold_every_kind_of_value():
    values = (value for name in POLICIES for part in parts_in(f"{name}.replay") for value in part["fields"].values())
    kinds = {kind for value in values if isinstance(value, dict) for kind in value}
    assert kinds == {"object", "dict", "array", "sparse", "series", "frame", "bytes"}


@pytest.mark.parametrize("name", POLICIES)
def test_it_opens_whole_and_gives_its_answers_also_when_saved_again(name, tmp_path):
    policy, expected = replay.load(f"{name}.replay", TRUST), POLICIES[name]
    again = policy.save(tmp_path / "again.replay")
    assert kinds_in(again) == kinds_in(f"{name}.replay")
    for each in policy, replay.load(again, TRUST):
        shown = each.to_dict()
        assert shown | {"holdout": shown["holdout"] and shown["holdout"]["rows"]} == expected["shown"]
        assert SCRIPT["pages_of"](each, LATER) == expected["pages"]
        for kind, ask in ("answers", SCRIPT["answers"]), ("scores", SCRIPT["scores_of"]):
            if expected[kind]:
                np.testing.assert_allclose(ask(each, LATER), expected[kind], atol=1e-5)


@pytest.mark.parametrize("name", [name for name, each in POLICIES.items() if each["answers"] and "fkm" not in name])
def test_it_decides_by_those_answers(name):
    policy = replay.load(f"{name}.replay", TRUST)
    action, propensity = policy.decide(LATER.row(0, named=True))
    assert propensity == pytest.approx(POLICIES[name]["answers"][0]["abc".index(action)], abs=1e-6)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.usefixtures("few_trees")
def test_it_resumes_as_it_did(name):
    log, expected = replay.scan(LATER, **POLICIES[name]["scan"]), POLICIES[name]
    resumed = replay.train(log, resume=f"{name}.replay", trust=TRUST, holdout=0).policy
    history = resumed.history
    assert history.rows == expected["resumed"]["rows"]
    assert all(resumed.to_dict()[key] == expected["shown"][key] for key in ("explore", "limits", "slots"))
    if history.default_experts:  # They are fitted again, by methods that may improve.
        assert history.weights.keys() >= {"blend", "effects"}
    else:
        assert history.weights == pytest.approx(expected["resumed"]["weights"], abs=1e-6)


def test_the_logs_hold_every_stored_option():
    stored = [pl.read_parquet_metadata(f"logs/{name}.parquet") for name in LOGS]
    assert {key for each in stored for key in each if key.startswith("replay.")} == {
        f"replay.{key}" for key in ("options", "action_features", "left_out")
    }
    assert {name for each in stored for name in json.loads(each["replay.options"])} == set(stored_options._TYPES)


@pytest.mark.parametrize("name", LOGS)
def test_a_converted_log_needs_no_options_also_when_converted_again(name, tmp_path):
    policy, expected = LOGS[name]["policy"], LOGS[name]["reading"]
    replay.convert(f"logs/{name}.parquet", tmp_path / "again.parquet")
    for path in f"logs/{name}.parquet", tmp_path / "again.parquet":
        assert SCRIPT["reading_of"](path, policy) == expected | {"values": pytest.approx(expected["values"])}
