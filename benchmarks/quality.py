"""True regret of `replay train --holdout 0` beside the recipes that a data scientist would write.

    python -m benchmarks.quality [big] [tuning] [aside] [films]

The recipes' results are kept in benchmarks/data, since they do not change.
"""

import multiprocessing
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import gmean, sem

import replay
from benchmarks import recipes
from benchmarks.logs import remembered
from benchmarks.public import ASIDE_TABLES, TUNING_TABLES, Films, RealTable
from benchmarks.regret import our_regret
from benchmarks.timing import print_table, python
from benchmarks.worlds import Synthetic

BIG_ROWS = 10_000_000
BIG = {"curved": 21, "network": 22, "rules": 23}  # Each with a seed that played no part in tuning.


def best_recipe(table: RealTable) -> tuple[str, float]:
    def regrets() -> dict[str, float]:
        trial = table.trial()
        return {name: trial.regret(recipes.greedy(recipe(trial))) for name, recipe in recipes.RECIPES.items()}

    return min(remembered((table, list(recipes.RECIPES)), regrets).items(), key=lambda item: item[1])


def tables(title: str, names: tuple[str, ...]) -> None:
    rows, ratios = [], []
    for table in (RealTable(name, is_rare) for name in names for is_rare in (False, True)):
        (recipe, theirs), trial = best_recipe(table), table.trial()
        ours = our_regret(trial)
        ratios.append(ours / theirs)
        shape = f"{table.name}, {'rare' if table.is_rare else 'dense'}", f"{trial.log.height:,}", trial.truth.shape[1]
        rows.append((*shape, f"{ours:.3%}", f"{theirs:.3%}", recipe, f"{ratios[-1]:.2f}"))
    rows.append(("**geometric mean**", *[""] * 5, f"**{gmean(ratios):.2f}**"))
    print_table([title, "Rows", "Ads", "Our regret", "The best recipe's", "That recipe", "Ratio"], rows)


def _written(world: Synthetic, path: Path) -> tuple:
    """The log goes to the file. Returns the trial without it, and LightGBM's regret."""
    trial = world.trial()
    trial.log.write_parquet(path)
    theirs = remembered(world, lambda: trial.regret(recipes.greedy(recipes.for_each_ad(recipes.lightgbm, trial))))
    return type(trial)(trial.log.clear(), trial.fresh, trial.truth), theirs


def _big_row(effects: str, seed: int) -> tuple:
    with TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        log, policy = Path(folder, "log.parquet"), Path(folder, "policy.replay")
        # In another process, since a child's peak memory starts from its parent's.
        trial, theirs = pool.apply(_written, (Synthetic(effects, 20, 0.1, BIG_ROWS, "softmax", seed), log))
        context = ",".join(trial.fresh.columns)
        run = python("-m", "replay_cli", "train", log, "--context", context, "--holdout", 0, "-o", policy)
        ours = trial.regret(np.asarray(replay.load(policy).predict_proba(trial.fresh)))
    return effects, f"{run.seconds:.0f}", f"{run.peak_mb:,.0f}", f"{ours:.3%}", f"{theirs:.3%}", f"{ours / theirs:.2f}"


def big() -> None:
    header = [f"{BIG_ROWS:,} rows", "Seconds", "Peak MB", "Our regret", "LightGBM's", "Ratio"]
    print_table(header, (_big_row(effects, seed) for effects, seed in BIG.items()))


def films() -> None:
    trial = Films(seed=1).trial()
    log = replay.scan(trial.log, context="user_id", candidates="candidates", action_features=trial.action_features)
    chosen = replay.train(log, holdout=0).policy.predict_proba(trial.fresh)
    ours, theirs = ((each * trial.truth).sum(axis=1) for each in (chosen, recipes.greedy(recipes.popularity(trial))))
    difference = f"{(ours - theirs).mean():+.2%} ± {1.96 * sem(ours - theirs):.2%}"
    row = "clicks", f"{ours.mean():.2%}", f"{theirs.mean():.2%}", difference
    print_table(["MovieLens-100k", "Ours", "Popularity", "Difference"], [row])


PARTS = {
    "big": big,  # First, while this process is small.
    "tuning": lambda: tables("Tables used for tuning", TUNING_TABLES),
    "aside": lambda: tables("Tables kept aside", ASIDE_TABLES),
    "films": films,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
