import json
import pickle
import re
from copy import copy
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import replay
from replay import ReplayError
from replay.storage import file as storage
from replay.storage import schema
from replay.storage.codec import fields_of
from tests.learners.own import Hedger

FIXTURES = Path(__file__).parent / "format1"


@pytest.fixture
def saved(trained, tmp_path):
    return trained.policy.save(tmp_path / "policy.replay")


class Anything:
    def best(self, features, codes, rewards):
        return lambda features, codes: np.full(codes.shape, 1 / codes.shape[1])


def manifest_of(path):
    with ZipFile(path) as archive:
        return json.loads(archive.read("policy.json"))


def rewritten(path, change):
    with ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files["policy.json"])
    change(manifest)
    with ZipFile(path, "w") as archive:
        for name, content in (files | {"policy.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("name", ["exp4", "s-exp3"])
def test_format_1_still_opens_and_gives_its_answers(name):
    expected = pl.read_csv(FIXTURES / "answers.csv").filter(policy=name)
    policy = replay.load(FIXTURES / f"{name}.replay")
    np.testing.assert_allclose(policy.predict_proba(expected), expected.select("^p:.*$"), atol=1e-6)
    assert policy.history.holdout["rows"] == 2000
    later = replay.scan(pl.concat(replay.AdClicks(5, 0.05).frames(500, seed=9)))
    assert replay.train(later, resume=policy, holdout=0).policy.history.rows == 8500


def test_changed_answers_are_caught_on_load(saved):
    def change(manifest):
        manifest["libraries"]["scikit-learn"] = "0.1"
        manifest["objects"][manifest["policy"]["object"]]["fields"]["epsilon"] = 0.2

    with pytest.raises(ReplayError, match=r"no longer gives the answers.*scikit-learn==0.1"):
        replay.load(rewritten(saved, change))


@pytest.mark.parametrize("section", ["policy", "state", "provenance", "probe"])
def test_a_section_that_is_null_is_called_damaged(saved, section):
    with pytest.raises(ReplayError, match="damaged"):
        replay.load(rewritten(saved, lambda manifest: manifest.update({section: None})))


def test_a_field_of_another_type_is_called_damaged(trained, saved):
    """Even in the state, which nothing would read until the policy was resumed."""
    kinds = {each["type"]: number for number, each in enumerate(manifest_of(saved)["objects"])}
    for kind, field, wrong in ("hedge", "gap", "wide"), ("problem", "seed", 0.5), ("exp4", "memory", {"object": 0}):
        trained.policy.save(saved)
        with pytest.raises(ReplayError, match="damaged"):
            replay.load(
                rewritten(saved, lambda m, k=kind, f=field, w=wrong: m["objects"][kinds[k]]["fields"].update({f: w}))
            )


def test_the_policy_refers_to_nothing_of_training(saved):
    manifest = manifest_of(saved)
    kinds = {each["type"] for each in manifest["objects"][: manifest["policy"]["object"] + 1]}
    assert {"explore", "mixture", "argmax", "effects"} <= kinds <= {*schema.POLICIES, *schema.MODELS}


def test_the_manual_gives_the_schema():
    page = (Path(__file__).parents[2] / "docs/policy-file.md").read_text()
    rows = re.findall(r"^\| `([a-z0-9 -]+)` \|([^|]*)\|", page.partition("## Parts")[2], re.MULTILINE)
    documented = {kind: set(re.findall(r"`(\w+)`", fields)) for kind, fields in rows}
    common = {
        kind: set(schema.PROGRESS) if "tracks" in fields else set() for kind, (_, fields) in schema.SCHEMA.items()
    }
    stored = {kind: {name for name, _, _ in fields_of(kind)} - common[kind] for kind in schema.SCHEMA}
    assert documented == stored | {"estimator": {"skops"}}


def test_a_trained_policy_is_an_expert_of_another(trained, clicks, world, tmp_path):
    later = world.log(3000, seed=4)
    outer = replay.train(later, experts={"old": trained.policy.save(tmp_path / "old.replay"), "even": "uniform"}).policy
    loaded = replay.load(outer.save(tmp_path / "new.replay"))
    np.testing.assert_allclose(loaded.predict_proba(clicks[:50]), outer.predict_proba(clicks[:50]))
    assert loaded.doubts(replay.scan(clicks))


@pytest.mark.parametrize("learner", [Hedger(), replay.Monster(Anything())], ids=["learner", "oracle"])
def test_own_code_is_not_stored(clicks, tmp_path, learner):
    policy = replay.train(replay.scan(clicks[:200], context="hour"), learner, holdout=0).policy
    assert policy.predict_proba(clicks[:3]).sum() == pytest.approx(3)
    with pytest.raises(ReplayError, match=r"holds a (Hedger|Anything), which is your own code"):
        policy.save(tmp_path / "p.replay")


def test_a_later_format_is_named(saved):
    with pytest.raises(ReplayError, match="format 3"):
        replay.load(rewritten(saved, lambda manifest: manifest.update(format=3)))


def test_only_known_types_are_built(saved, tmp_path):
    with pytest.raises(ReplayError, match="damaged"):
        replay.load(rewritten(saved, lambda manifest: manifest["objects"][0].update(type="Popen")))
    (tmp_path / "pickled.replay").write_bytes(pickle.dumps({}))
    with pytest.raises(ReplayError, match="not a policy file"):
        replay.load(tmp_path / "pickled.replay")


@settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(saved, trained, clicks, place, cut):
    content = bytearray(saved.read_bytes())
    content[int(place * len(content))] ^= 0xFF
    damaged = saved.with_name("damaged.replay")
    damaged.write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        policy = replay.load(damaged)
    except ReplayError as error:
        assert "damaged" in str(error)
    else:
        assert not cut
        np.testing.assert_array_equal(policy.predict_proba(clicks[:50]), trained.policy.predict_proba(clicks[:50]))


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "Full"), ReplayError)]
)
def test_an_interrupted_save_leaves_the_earlier_file_whole(saved, trained, monkeypatch, failure, raised):
    def fail(policy):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(storage, "_answers", fail)
    with pytest.raises(raised):
        trained.policy.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_function_is_stored_by_name_and_runs_only_with_trust(cli, clicks, context):
    Path("rule.py").write_text("open('ran', 'w').close()\ndef pick(frame):\n    return ['ad1'] * len(frame)\n")
    clicks.write_parquet("log.parquet")
    cli("train", "log.parquet", "--context", "hour", "--expert", "rule.py:pick", "-o", "p.replay")
    Path("ran").unlink()
    assert "--trust rule.py:pick" in cli("show", "p.replay", status=2)
    assert not Path("ran").exists()
    assert cli("show", "p.replay", "--trust", "rule.py:pick", "--json")["weights"] == {"rule.py:pick": 1}
    assert cli("evaluate", "log.parquet", "--policy", "p.replay", "--trust", "rule.py:pick", "--json")["rows"] == 20_000


def test_code_without_a_name_is_not_stored(clicks, tmp_path):
    run = replay.train(replay.scan(clicks, context="hour"), experts=[lambda frame: ["ad1"] * len(frame)])
    with pytest.raises(ReplayError, match=r"file\.py:function"):
        run.policy.save(tmp_path / "p.replay")


def test_another_library_needs_trust(clicks, context, tmp_path):
    lightgbm = pytest.importorskip("lightgbm", reason="LightGBM is not installed")
    expert = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1)
    policy = replay.train(replay.scan(clicks, context=context), replay.Exp4([expert])).policy
    path = policy.save(tmp_path / "p.replay")
    with pytest.raises(ReplayError, match="--trust") as refusal:
        replay.load(path)
    trusted = replay.load(path, trust=str(refusal.value).split("--trust ")[1].split()[0])
    np.testing.assert_array_equal(trusted.predict_proba(clicks[:100]), policy.predict_proba(clicks[:100]))


def test_a_function_inside_a_partial_needs_trust_of_its_own(clicks, tmp_path):
    expert = make_pipeline(FunctionTransformer(partial(copy)), LogisticRegression())
    policy = replay.train(replay.scan(clicks, context="hour"), experts=[expert]).policy
    with pytest.raises(ReplayError, match=r"--trust copy\.copy"):
        replay.load(policy.save(tmp_path / "p.replay"))


@pytest.mark.usefixtures("few_trees")
def test_a_label_seen_once_is_not_kept(clicks, tmp_path):
    frame = clicks.with_columns(email=pl.format("user{}@example.com", pl.int_range(pl.len())))
    policy = replay.train(replay.scan(frame, context="hour,email")).policy
    with ZipFile(policy.save(tmp_path / "p.replay")) as archive:
        tables = [pl.read_parquet(archive.read(name)) for name in archive.namelist() if name.endswith(".parquet")]
    assert tables
    assert not any("@" in table.write_csv() for table in tables)


@pytest.mark.usefixtures("few_trees")
def test_the_probe_rows_copy_no_logged_number_or_list(clicks):
    rng = np.random.default_rng(0)
    frame = clicks[:3000].with_columns(
        income=rng.lognormal(10, size=3000),
        at=pl.from_epoch(pl.Series(rng.integers(10**9, 2 * 10**9, 3000))),
        vector=pl.Series(rng.normal(size=(3000, 3)).tolist()),
        tags=pl.Series([[f"own{row}", "news"] for row in range(3000)]),
    )
    probe = replay.train(replay.scan(frame, context="income,at,vector,tags,device")).policy.probe
    probe = probe.rename(lambda key: key.rpartition(":")[2])
    assert probe["income"].n_unique() == probe["vector"].n_unique() == 32
    assert not set(probe["income"]) & set(frame["income"])
    assert not set(probe["at"].dt.epoch()) & set(frame["at"].dt.epoch())
    assert not set(probe["vector"].explode()) & set(frame["vector"].explode())
    assert set(probe["tags"].explode()) == {"news"}


def test_a_pipeline_that_takes_no_missing_label_can_be_saved(clicks, tmp_path):
    expert = make_pipeline(make_column_transformer((OneHotEncoder(), ["device"])), LogisticRegression())
    policy = replay.train(replay.scan(clicks, context="device"), experts=[expert]).policy
    assert replay.load(policy.save(tmp_path / "p.replay")).predict_proba(clicks[:9]).sum() == 9
