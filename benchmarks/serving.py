"""Serving beside Vowpal Wabbit: `python -m benchmarks.serving [decide] [predict]`.

`decide` is set against `Workspace.predict` with the formatting of its line, on the same fresh contexts. Each policy is
the default one for its log, and is kept in benchmarks/data. The two are timed in turn, and the quickest round counts.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl
import vowpalwabbit

import replay
from benchmarks import vowpal
from benchmarks.logs import CONTEXT, FOLDER, Shape, kept, trained_policy
from benchmarks.public import ASIDE_TABLES, TUNING_TABLES, RealTable
from benchmarks.timing import print_table, python
from benchmarks.worlds import ASIDE, TUNING, World

ROUNDS, VISITORS = 40, 50
LOGS = {name: TUNING[name] for name in ("linear, 100 ads", "network", "useless columns, sites", "action features")}
LOGS |= {"curved, greedy, sites": ASIDE["curved, greedy, sites"]}
LOGS |= {f"{name}, dense": RealTable(name, False) for name in (*TUNING_TABLES, *ASIDE_TABLES)}


def _save_demo(path: Path) -> None:
    replay.train(replay.AdClicks(20).log(300_000)).policy.save(path)


def _save_default(world: World, path: Path) -> None:
    trial = world.trial()
    options = {
        "context": trial.fresh.columns,
        "actions": trial.truth.shape[1],
        "action_features": trial.action_features,
    }
    replay.train(replay.scan(trial.log, **options), holdout=0).policy.save(path)


def _microseconds(deciders: list[Callable[[dict], object]], rows: list[dict]) -> list[float]:
    def once(decide: Callable[[dict], object]) -> float:
        start = time.perf_counter()
        for row in rows:
            decide(row)
        return (time.perf_counter() - start) / len(rows) * 1e6

    return [min(times) for times in zip(*([once(each) for each in deciders] for _ in range(ROUNDS)), strict=True)]


def _line(name: str, path: Path, fresh: pl.DataFrame) -> list[str]:
    policy = replay.load(path)
    theirs = vowpalwabbit.Workspace(f"--cb {len(policy.actions)} --quiet")
    line = "| " + " ".join(f"{n}{':' if kind.is_numeric() else '='}{{{n}}}" for n, kind in fresh.schema.items())
    deciders = [policy.decide, lambda row: theirs.predict(line.format_map(row))]
    ours, vw = _microseconds(deciders, fresh.head(VISITORS).rows(named=True))
    return [name, f"{len(policy.actions)}", f"{fresh.width}", f"{ours:.1f} µs", f"{vw:.1f} µs", f"{ours / vw:.2f}x"]


def decide() -> Iterator[list[str]]:
    visitors = next(iter(replay.AdClicks().frames(VISITORS, seed=5))).select(CONTEXT.split(","))
    yield _line("the demo, with 20 ads", kept("demo-20.replay", _save_demo), visitors)
    yield _line("the same on 1M rows, exploring", trained_policy(), visitors)
    for name, world in LOGS.items():
        yield _line(name, kept(f"{name}.replay", partial(_save_default, world)), world.trial().fresh)


def predict() -> Iterator[list[str]]:
    rows, model = 10_000_000, FOLDER / "model.vw"
    vowpal.run("--cb", 20, "-d", Shape(10_000, suffix="vw").path, "-f", model)
    text = Shape(rows, suffix="vw").path
    theirs = python("-m", "vowpalwabbit", "--quiet", "-t", "-i", model, "-d", text, "-p", FOLDER / "out.txt").seconds
    for suffix in "parquet", "csv":
        paths = trained_policy(), Shape(rows, suffix=suffix).path, "-o", FOLDER / f"out.{suffix}"
        ours = python("-m", "replay_cli", "predict", *paths, repeats=2)
        yield [suffix, f"{ours.seconds:.1f} s", f"{theirs:.1f} s", f"{theirs / ours.seconds:.1f}x"]


PARTS = {
    decide: ["The default policy of", "Ads", "Columns", "`decide`", "VW", "Ratio"],
    predict: ["10M rows", "`predict`", "`vw -t`", "Faster by"],
}

if __name__ == "__main__":
    for part, header in PARTS.items():
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print_table(header, part())
