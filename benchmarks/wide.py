"""Wide contexts, in memory and in time: `python -m benchmarks.wide [PART ...]`.

The parts are the functions in PARTS. Each figure is that of a whole command, on two threads.
To save time, `evaluate` and `audit` run only on the longest log of each kind.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import vowpal
from benchmarks.logs import CONTEXT, Shape, kept
from benchmarks.timing import Timing, print_table, python
from replay.arrays import Floats

ADS, CHUNK_ROWS = 10, 10_000


def _played(traits: Floats, rng: np.random.Generator) -> pl.DataFrame:
    """Ads shown evenly. Each is clicked more as its own trait of the row grows."""
    action = rng.integers(ADS, size=len(traits))
    chance = 1 / (1 + np.exp(3 - traits[np.arange(len(traits)), action]))
    return pl.DataFrame({"action": action + 1, "click": 1 * (rng.random(len(traits)) < chance)}).with_columns(
        propensity=1 / ADS
    )


def _write_embeddings(rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(32, 768)).astype(np.float32)

    def chunk() -> pl.DataFrame:
        traits = rng.normal(size=(CHUNK_ROWS, 32)).astype(np.float32)
        vectors = traits @ directions + 4 * rng.standard_normal((CHUNK_ROWS, 768), np.float32)
        return _played(traits, rng).with_columns(x=pl.Series(vectors).arr.to_list())

    pl.concat(chunk() for _ in range(rows // CHUNK_ROWS)).write_parquet(path)


def _write_columns(rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    table = rng.normal(size=(rows, 10_000)).round(3)
    _played(table, rng).hstack(pl.DataFrame(table, [f"x{n}" for n in range(10_000)])).write_parquet(path)


def _write_lines(rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    table = rng.normal(size=(rows, 1_000)).round(3)
    vowpal.write_text(_played(table, rng).hstack(pl.DataFrame(table, [f"x{n}" for n in range(1_000)])), path)


def _write_text(log: Path, path: Path) -> None:
    frame = pl.read_parquet(log).with_columns(action=pl.col("ad").str.slice(2).cast(int) + 1)
    vowpal.write_text(frame.select(*CONTEXT.split(","), r"^x\d+$", *vowpal.LABELS), path)


def _log(write: Callable[[int, Path], None], rows: int, suffix: str = "parquet") -> Path:
    return kept(f"wide{write.__name__.removeprefix('_write')}-{rows}.{suffix}", partial(write, rows))


def _shown(timing: Timing) -> str:
    return f"{timing.seconds:.1f} s, {timing.peak_mb:,.0f} MB"


def _ours(*words: object) -> str:
    return _shown(python("-m", "replay_cli", *words))


def _vowpal(actions: int, text: Path) -> str:
    return _shown(python("-m", "vowpalwabbit", "--quiet", "--cb", actions, "-d", text))


def memory() -> Iterator[list[str]]:
    for name, write, suffix, sizes in (
        ("An embedding of 768 numbers", _write_embeddings, "parquet", (30_000, 90_000, 180_000)),
        ("Vowpal Wabbit lines of 1,000 features", _write_lines, "vw", (20_000,)),
        ("10,000 columns", _write_columns, "parquet", (50, 2_000)),
    ):
        for rows in sizes:
            log, is_text, is_last = _log(write, rows, suffix), suffix == "vw", rows == sizes[-1]
            context = () if is_text else ("--context", "x*")
            with TemporaryDirectory() as folder:
                policy, out = Path(folder, "policy.replay"), Path(folder, "out.parquet")
                yield [
                    name,
                    f"{rows:,}",
                    _ours("train", log, *context, "-o", policy),
                    _ours("predict", policy, log, "-o", out),
                    _ours("evaluate", log, *context, "--policy", "uniform", "--estimator", "dr") if is_last else "",
                    _ours("audit", log, *context) if is_last else "",
                    _vowpal(ADS, log) if is_text else "",
                ]


def columns() -> Iterator[list[str]]:
    log = Shape(1_000_000, noise=100).path
    context = "--context", f"{CONTEXT},x*"
    robust = "evaluate", log, *context, "--policy", "uniform", "--estimator", "dr"
    yield ["`train`", _ours("train", log, *context, "--holdout", 0)]
    yield ["`vw --cb 20`", _vowpal(20, kept(f"{log.stem}-in-full.vw", partial(_write_text, log)))]
    yield ["Doubly robust, with `effects`", _ours(*robust)]
    yield ["Doubly robust, with `logistic`", _ours(*robust, "--reward-model", "logistic")]


PARTS = {
    memory: ["Context", "Rows", "`train`", "`predict`", "Doubly robust", "`audit`", "`vw --cb`"],
    columns: ["1M rows with 100 more columns", "Time and peak memory"],
}

if __name__ == "__main__":
    python("-m", "replay_cli", "demo")  # It fills the cache of compiled loops.
    for part, header in PARTS.items():
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print_table(header, part())
