"""The same data give the same answer, in any format and however they are cut."""

import os

import numpy as np
import pytest

import replay
from replay.logs.formats import columns, streams
from tests.logs import tables

FORMATS = ["parquet", "arrow", "frames", "csv", "semicolons", "jsonl", "excel"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
def test_training_and_predicting_agree_in_every_pairing(seed, tmp_path, monkeypatch, few_trees):
    rng = np.random.default_rng(seed)
    learner = "s-exp3" if seed % 3 == 2 else "exp4"
    context, rows = tables.table(rng, 612, 3 if learner == "s-exp3" else 9)
    context = [name for name in context if learner == "exp4" or name not in ("vector", "tags")]
    rows, later = rows[:600], rows[600:]
    roles = {"context": context, "categorical": [name for name in tables.CATEGORICAL if name in context]}
    monkeypatch.setattr(streams, "BLOCK_BYTES", int(rng.integers(2000, 50_000)))
    monkeypatch.setattr(columns, "_FRAME_CELLS", int(rng.integers(5000, 50_000)))

    def trained(data, **roles):
        return replay.load(replay.train(replay.scan(data, **roles), learner, holdout=0).policy.save(tmp_path / "p"))

    logs = {format: tables.written(rng, rows, format, tmp_path / format, seed) for format in FORMATS}
    policies = {format: trained(data, candidates="offers", **roles) for format, data in logs.items()}
    twin = str(rng.choice(["csv", "semicolons", "jsonl"]))
    replay.convert(logs[twin], tmp_path / "twin.parquet", candidates="offers", **roles)
    policies[f"{twin}, converted"] = trained(tmp_path / "twin.parquet")
    expected, unseen = (policies["parquet"].predict_proba(tables.typed(each)) for each in (rows, later))
    assert len(np.unique(expected.round(1), axis=0)) > 2

    for format, policy in policies.items():
        for other, data in logs.items():
            np.testing.assert_allclose(policy.predict_proba(data), expected, atol=1e-6, err_msg=f"{format}, {other}")
        for row, chances in zip(later, unseen, strict=True):
            action, propensity = policy.decide(row, rng=rng)
            assert propensity == pytest.approx(chances[row["offers"].index(action)]), format
