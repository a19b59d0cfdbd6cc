"""What docs/architecture.md says of the package."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import replay
from replay.logs import spellings
from replay.logs.formats.memory import Frame
from replay.models import adjustment

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in (ROOT / "replay").rglob("*.py")
}


def imports_of(tree):
    """Wherever they stand: in a function too, or for the type checker alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (
                name if (name := f"{node.module}.{alias.name}") in TREES else node.module for alias in node.names
            )


IMPORTS = {module: set(imports_of(tree)) & TREES.keys() for module, tree in TREES.items() if module != "replay"}


def folder_of(module):
    return module.split(".")[1]


def test_each_layer_imports_only_from_those_above_it():
    rows = re.findall(r"^\| (`[^|]*`) \|", PAGE.partition("## Layers")[2].partition("\n## ")[0], re.MULTILINE)
    layers = {name: depth for depth, row in enumerate(rows) for name in re.findall(r"`(\w+)(?:/|\.py)`", row)}
    assert layers.keys() == set(map(folder_of, IMPORTS))
    pairs = {(folder_of(module), folder_of(each)) for module, imported in IMPORTS.items() for each in imported}
    assert [(user, used) for user, used in pairs if user != used and layers[used] >= layers[user]] == []


def test_no_import_comes_round_again():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS) > 100


def test_one_class_name_is_one_class():
    names = Counter(node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_folders_of_the_tests_are_those_of_the_source():
    tested = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert [folder for folder in tested if not (ROOT / "replay" / folder).is_dir()] == [Path("cli")]
    assert {path.parent.name for path in ROOT.glob("replay/*/__init__.py")} <= {folder.name for folder in tested}


@pytest.mark.parametrize(
    ("job", "passes"),
    [
        (lambda log: replay.evaluate(log, "prob:propensity"), 1),
        (lambda log: replay.evaluate(log, "uniform"), 2),
        (replay.audit, 2),
        (lambda log: replay.plan(log, "choice:ad"), 2),
        (lambda log: replay.train(log, holdout=0), 3),
        (replay.train, 3),
    ],
    ids=["evaluate a column", "evaluate", "audit", "plan", "train on all", "train"],
)
@pytest.mark.usefixtures("few_trees")
def test_how_often_a_job_reads_the_log(clicks, context, monkeypatch, job, passes):
    read, frames = [], Frame.frames

    def counted(*arguments):
        for frame in frames(*arguments):
            read.append(frame.height)
            yield frame

    monkeypatch.setattr(Frame, "frames", counted)
    monkeypatch.setattr(spellings, "HEAD_ROWS", 250)
    monkeypatch.setattr(adjustment, "HEAD_ROWS", 250)
    parts = list(clicks.with_columns(request_id=pl.Series(np.arange(len(clicks)))).iter_slices(250))
    job(replay.scan(parts, context=context))
    assert sum(read) / len(clicks) == pytest.approx(passes, abs=0.3)


SCRIPT = """
# mypy: disallow-any-generics, disallow-untyped-calls, extra-checks, strict-equality, warn-unused-ignores
import polars as pl
from sklearn.linear_model import LogisticRegression

import replay

log = replay.scan(["a.csv", "b.csv"], context=["device"])
run = replay.train(log, replay.Exp4(rate=0.1), experts=["uniform", LogisticRegression(), replay.Always("a")])
lift: float = replay.evaluate(log, {"new": run.policy, "rule": pl.col("pick")})["new"].lift.low
chosen: pl.DataFrame = replay.load(run.policy.save("p.replay")).predict(pl.DataFrame(), seed=0, candidates="pool")
action, propensity = run.policy.decide({"device": "mobile"})
sound: bool = replay.audit(log).sound
regret: float = replay.simulate(["exp3", replay.SExp3()], replay.Drifting(), segments=2)["exp3"].regret
live = replay.Live("exp3", ["a", "b"])
live.learn(live.choose(), reward=1)

replay.evaluate("a.csv", "uniform")  # wrong
replay.train(log, holdout="a fifth")  # wrong
replay.evaluate(log, 3)  # wrong
run.policy.predict("a.csv", candidate="pool")  # wrong
run.policy.safe("p.replay")  # wrong
propensity.upper()  # wrong
replay.evaluated  # wrong
"""


def test_a_users_script_is_checked_against_real_signatures(tmp_path):
    """The script itself asks for what --strict adds, so the package's types can come from the cache of `make lint`."""
    (path := tmp_path / "script.py").write_text(SCRIPT)
    found = subprocess.run([sys.executable, "-m", "mypy", path], cwd=ROOT, capture_output=True, text=True).stdout
    wrong = [number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")]
    assert list(map(int, re.findall(r"\bscript\.py:(\d+): error", found))) == wrong, found
