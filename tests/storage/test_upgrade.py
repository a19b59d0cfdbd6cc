"""Files that release 0.1.0 wrote, with every type that it could store, open with their answers and resume."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest

import replay
from replay.training.defaults import PRIOR

FOLDER = Path(__file__).parent / "format1"
INDEX = {
    f"{index.parent.name}/{name}": expected
    for index in sorted(FOLDER.glob("*/index.json"))
    for name, expected in json.loads(index.read_text()).items()
}
LATER = pl.read_parquet(FOLDER / "all/later.parquet")


def test_the_files_hold_all_45_types():
    manifests = [json.loads(ZipFile(FOLDER / f"{name}.replay").read("policy.json")) for name in INDEX]
    assert {manifest["format"] for manifest in manifests} == {1}
    assert len({each["type"] for manifest in manifests for each in manifest["objects"] if "type" in each}) == 45


@pytest.mark.parametrize("name", INDEX)
def test_it_gives_its_answers_also_when_saved_again(name, tmp_path):
    policy, expected = replay.load(FOLDER / f"{name}.replay"), INDEX[name]
    for each in policy, replay.load(policy.save(tmp_path / "again.replay")):
        shown = each.to_dict()
        assert not shown.pop("refitted")
        assert not shown.pop("limits")
        assert not shown.pop("slots")
        assert shown | {"holdout": shown["holdout"] and shown["holdout"]["rows"]} == expected["shown"]
        if "fkm" in name:
            np.testing.assert_allclose(each.predict(LATER[:20], seed=0), expected["answers"], atol=1e-6)
        elif expected["answers"]:
            np.testing.assert_allclose(each.predict_proba(LATER[:20]), expected["answers"], atol=1e-6)


@pytest.mark.parametrize("name", INDEX)
def test_it_resumes_as_it_did(name):
    log, expected = replay.scan(LATER, **INDEX[name]["scan"]), INDEX[name]["resumed"]
    history = replay.train(log, resume=FOLDER / f"{name}.replay", holdout=0).policy.history
    assert history.rows == expected["rows"]
    if history.default_experts:
        assert list(history.weights) == list(PRIOR)
    else:
        assert history.weights == pytest.approx(expected["weights"], abs=1e-6)


def test_what_an_earlier_default_pool_knew_is_kept_when_it_resumes():
    log, earlier = replay.scan(LATER[:40], **INDEX["all/default"]["scan"]), replay.load(FOLDER / "all/default.replay")
    resumed, fresh = (replay.train(log, resume=each, holdout=0).policy for each in (earlier, None))
    agreement = [
        (each.predict_proba(LATER) * earlier.predict_proba(LATER)).sum(axis=1).mean() for each in (resumed, fresh)
    ]
    assert agreement[0] > max(0.8, agreement[1])
