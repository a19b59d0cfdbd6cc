"""Pages through the command line and the library, beside vw-estimators: `python -m benchmarks.page_speed`."""

import compileall
from functools import partial

import numpy as np
import polars as pl

from benchmarks.logs import kept
from benchmarks.page_worlds import PageWorld, Ranker
from benchmarks.timing import print_table, python

SLOTS, ADS, M = 3, 12, 1_000_000
PEER = """
import sys, polars as pl
from estimators.ccb import pdis_cressieread
from estimators.slates import gaussian, pseudo_inverse
path, model, kind = sys.argv[1:]
if model == "additive":
    parts = pseudo_inverse.Estimator(), gaussian.Interval()
else:
    parts = pdis_cressieread.Estimator(), pdis_cressieread.Interval()
for frame in pl.scan_parquet(path).select(kind, "click", "new " + kind).collect_batches(chunk_size=30_000):
    for logged, clicks, new in zip(*(each.to_numpy().reshape(-1, 3).tolist() for each in frame)):
        for part in parts:
            part.add_example(logged, sum(clicks) if model == "additive" else clicks, new)
print([part.get() for part in parts])
"""
LIBRARY = """
import sys, time, replay
path, model, kind, policy = sys.argv[1:]
for rows in 9000, None:
    start = time.perf_counter()
    log = replay.scan(path, slot="slot", propensity=kind, slot_propensity=kind)
    replay.evaluate(log.between(0, rows), policy, page_model=model)
print(time.perf_counter() - start)
"""
JOBS = [
    ("softmax", "independent", "marginal", "prob:new marginal"),
    ("softmax", "cascade", "conditional", "prob:new conditional"),
    ("product", "additive", "marginal", "prob:new marginal"),
    ("softmax", "independent", "marginal", "scores:new_*"),
    ("softmax", "independent", "marginal", "softmax:1:scores:new_*"),
]


def _write(logger, millions, path):
    world, rng = PageWorld.of(SLOTS, ADS, logger, seed=7), np.random.default_rng(7)
    target = Ranker(world.best().scores, temperature=1.0, repeats=world.logger.repeats)
    rows = world.log(rng, M, target).drop("^old_.*$", "^(new )?page.*$").lazy()
    pl.concat([rows.with_columns(pl.col("request_id") + M * copy) for copy in range(millions)]).sink_parquet(path)


def timed(logger, model, kind, policy):
    short, long = (kept(f"pages-{logger}-{size}.parquet", partial(_write, logger, size)) for size in (1, 4))
    flags = "--slot", "slot", "--propensity", kind, "--slot-propensity", kind, "--page-model", model, "--policy", policy
    ours, longer = (
        python("-m", "replay_cli", "evaluate", path, *flags, repeats=n) for path, n in ((short, 3), (long, 1))
    )
    library = float(python("-c", LIBRARY, short, model, kind, policy).output)
    theirs = python("-c", PEER, short, model, kind).seconds if policy.startswith("prob:") else np.nan
    times = [f"{each:.2f} s".replace("nan s", "") for each in (ours.seconds, library, theirs)]
    return [
        f"{model}, `{policy}`",
        *times,
        f"{theirs / ours.seconds:.1f}x".replace("nanx", ""),
        f"{ours.peak_mb:,.0f} MB, {longer.peak_mb:,.0f} MB",
    ]


if __name__ == "__main__":
    compileall.compile_dir("replay", quiet=1)
    header = ["A million pages", "Command", "Library", "vw-estimators", "Ratio", "Memory, and on four million"]
    print_table(header, (timed(*job) for job in JOBS))
