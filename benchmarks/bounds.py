"""The learners against their regret bounds, played live. It prints the tables of docs/algorithms.md.

    python -m benchmarks.bounds [--seeds 20] [--only bounds|experts|orders|defaults]

Every run is seeded, so the figures do not depend on the machine's speed.
"""

import argparse

import numpy as np

import replay
from benchmarks.timing import print_table

ROUNDS = 50_000
THEORY = {"rate": "theory", "baseline": 0}
SEQUENCES = ("stochastic", "drifting", "adversarial")


def played(learner, environment, seeds, rounds=ROUNDS, **settings):
    return replay.simulate(learner, environment, rounds=rounds, seeds=seeds, progress=False, **settings).learners[0]


def figure(result):
    return f"{result.regret:,.0f}" + (f" ± {result.standard_error:,.0f}" if result.standard_error else "")


def bounds(seeds):
    def row(learner, environment):
        world = {"segments": 1 if learner == "exp3" else 4}
        uniform = played(learner, environment, 1, rate=1e-12, baseline=0, **world)
        theory = played(learner, environment, seeds, **THEORY, **world)
        others = [
            played(learner, environment, seeds, rate=rate, baseline=0, **world) for rate in ("anytime", "doubling")
        ]
        default = played(learner, environment, seeds, **world)
        return learner, environment, figure(uniform), f"{theory.bound:,.0f}", *map(figure, [theory, *others, default])

    header = "Learner", "Losses", "Even play", "Bound", "`theory`", "`anytime`", "`doubling`", "Defaults"
    print_table(
        header, (row(name, world) for name in ("exp3", "s-exp3", "exp3-experts", "exp4") for world in SEQUENCES)
    )


def experts(seeds):
    def row(count):
        world = {"rounds": 20_000, "segments": 8, "experts": count}
        both = [played(name, "stochastic", max(seeds // 4, 2), **THEORY, **world) for name in ("exp4", "exp3-experts")]
        return f"{count:,}", *(cell for each in both for cell in (figure(each), f"{each.bound:,.0f}"))

    print_table(("Experts", "exp4", "Its bound", "exp3-experts", "Its bound"), map(row, (10, 100, 1000)))


def orders(seeds):
    def row(name, order, first, options):
        horizons = first * 4 ** np.arange(4)
        runs = [played(name, None, max(seeds // 4, 2), int(rounds), **THEORY, **options) for rounds in horizons]
        power = np.polyfit(np.log(horizons), np.log([run.regret for run in runs]), 1)[0]
        per_round = ", ".join(f"{run.regret / rounds:.3f}" for run, rounds in zip(runs, horizons, strict=True))
        return name, f"{horizons[0]:,} to {horizons[-1]:,}", per_round, f"{power:.2f}", order

    learners = [
        ("epsilon-greedy", "0.75", 16_000, {"segments": 1}),
        ("fkm", "0.75", 16_000, {}),
        ("monster", "0.5", 2000, {}),
    ]
    print_table(
        ("Learner", "T, in steps of 4x", "Regret per round", "Power of T", "Stated"), (row(*each) for each in learners)
    )


def defaults(seeds):
    def row(label, settings):
        runs = [
            played("exp4", "stochastic", seeds, **settings),
            played("exp4", "ads", seeds // 2 + 1, 200_000, **settings),
        ]
        return label, *(cell for run in runs for cell in (figure(run), f"{run.curves[:, -1].max():,.0f}"))

    settings = {
        "`--rate theory --baseline 0`": THEORY,
        "`--baseline 0`": {"baseline": 0},
        "`--baseline 1`": {"baseline": 1},
        "the defaults": {},
    }
    print_table(("exp4 with", "stochastic", "Worst run", "ads", "Worst run"), (row(*each) for each in settings.items()))


def main():
    studies = {study.__name__: study for study in (bounds, experts, orders, defaults)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=studies)
    options = parser.parse_args()
    for name in [options.only] if options.only else studies:
        studies[name](options.seeds)


if __name__ == "__main__":
    main()
