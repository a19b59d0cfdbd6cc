"""True regret of `replay train --holdout 0` beside Vowpal Wabbit at its best: `python -m benchmarks.regret`.

VW is given every advantage: its learning rate and estimator are chosen for each log on the true regret itself.
Its results are kept in benchmarks/data, since they take several times as long as ours.
"""

import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import replay
from benchmarks import vowpal
from benchmarks.logs import remembered
from benchmarks.timing import print_table
from benchmarks.worlds import ASIDE, TUNING, Trial, World

RATES = (0.002, 0.01, 0.05, 0.5)
ESTIMATORS = ("mtr", "dr", "ips")


def our_regret(trial: Trial) -> float:
    log = replay.scan(
        trial.log, context=trial.fresh.columns, actions=trial.truth.shape[1], action_features=trial.action_features
    )
    policy = replay.train(log, holdout=0).policy
    return trial.regret(np.asarray(policy.predict_proba(trial.fresh)))


def vw_regrets(trial: Trial) -> dict[str, float]:
    actions, described = trial.truth.shape[1], trial.action_features is not None
    regrets = {}
    with TemporaryDirectory() as name:
        log, fresh, model, chosen, cache = (Path(name, each) for each in ("log", "fresh", "model", "chosen", "cache"))
        vowpal.write_text(trial.log, log, trial.action_features)
        vowpal.write_text(trial.fresh, fresh, trial.action_features)
        problem = ("--cb_adf", "-q", "ca") if described else ("--cb", actions)
        for estimator, rate in product(ESTIMATORS, RATES):
            settings = ("--cb_type", estimator, "-l", rate, "-b", 22)
            vowpal.run(*problem, *settings, "-d", log, "--cache_file", cache, "-f", model)
            vowpal.run("-t", "-i", model, "-d", fresh, "-p", chosen)
            # VW numbers its predictions from 0, although `cb` labels start at 1.
            firsts = [int(line.split(":")[0]) for line in chosen.read_text().split()]
            regrets[f"{estimator} {rate}"] = trial.regret(np.eye(actions)[firsts])
    return regrets


def best_vw(world: World, trial: Trial) -> tuple[str, float]:
    regrets = remembered((world, RATES, ESTIMATORS, trial.log.tail(50).rows()), lambda: vw_regrets(trial))
    return min(regrets.items(), key=lambda item: item[1])


def compare(title: str, worlds: dict[str, World]) -> None:
    rows, ratios = [], []
    for name, world in worlds.items():
        trial = world.trial()
        (settings, theirs), ours = best_vw(world, trial), our_regret(trial)
        ratios.append(ours / theirs)
        shape = f"{trial.log.height:,}", trial.truth.shape[1], f"{trial.log['click'].mean():.1%}"
        rows.append((name, *shape, f"{ours:.3%}", f"{theirs:.3%}", settings, f"{ratios[-1]:.2f}"))
    rows.append(("**geometric mean**", *[""] * 6, f"**{np.exp(np.log(ratios).mean()):.2f}**"))
    print_table([title, "Rows", "Ads", "Clicks", "Our regret", "VW's", "VW's best setting", "Ratio"], rows)


if __name__ == "__main__":
    if "--aside" not in sys.argv:
        compare("Logs used for tuning", TUNING)
    if "--tuning" not in sys.argv:
        compare("Logs kept aside", ASIDE)
