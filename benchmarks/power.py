"""How often is a real lift found, and how wide is its interval beside the narrowest that would hold?

    python -m benchmarks.power [--logs 200] [--only WORD] [--scale 0.5] [--released]

`--scale` multiplies the rows. `--released` uses only what release 0.1.0 has: put a checkout of it first on PYTHONPATH.
Width is the median over 3.92 standard deviations of the estimate, so 1 is the least that an honest interval can have.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import replay
from benchmarks.timing import print_table

Rng = np.random.Generator


@dataclass(frozen=True)
class Trial:
    """The first policy's true lift is known. `released` has the best options of release 0.1.0, if they differ."""

    frame: pl.DataFrame
    policies: dict
    lift: float
    scan: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    released: tuple[dict, dict] | None = None

    def judged(self, released=False, **more):
        scan, options = self.released if released and self.released else (self.scan, self.options)
        return replay.evaluate(replay.scan(self.frame, progress=False, **scan), self.policies, **options | more)


def drawn(rng: Rng, chances: np.ndarray) -> np.ndarray:
    return (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1).clip(max=chances.shape[1] - 1)


def dense(rng: Rng, rows=4000, effect=0.045, baseline=False, users=0, curved=False) -> Trial:
    """Two even arms. The context explains 80% of an outcome whose variance is 1."""
    unit = rng.integers(users, size=rows) if users else np.arange(rows)
    x, site = rng.normal(size=(3, unit.max() + 1))[:, unit], rng.integers(8, size=rows)
    arm = rng.integers(2, size=unit.max() + 1)[unit]
    known = (np.abs(x[0]) - 0.8) / 0.6 * 0.6 + 0.55 * x[1] * x[2] if curved else 0.6 * x[0] + 0.55 * x[1]
    outcome = 10 + known + 0.37 * (site % 2 * 2 - 1) + effect * arm + rng.normal(0, 0.2**0.5, rows)
    columns = {
        "a": x[0],
        "b": x[1],
        "c": x[2],
        "site": site.astype(str),
        "ad": arm,
        "propensity": 0.5,
        "reward": outcome,
    }
    frame, scan = (
        pl.DataFrame(columns | ({"user": unit} if users else {})),
        {"context": "a,b,c,site", "categorical": "site"},
    )
    options = ({"baseline_policy": "old"} if baseline else {}) | ({"cluster": "user"} if users else {})
    policies = {"new": "always:1"} | ({"old": "always:0"} if baseline else {})
    return Trial(frame, policies, effect if baseline else effect / 2, scan, options)


def related(rng: Rng, rows=20_000, gain=0.0085, count=20, changed=0.03) -> Trial:
    """Twenty policies that each differ from one good policy on a few of the rows, as one model's settings do."""
    good, ad = rng.integers(2, size=(2, rows))
    picks = {f"p{number}": good ^ (rng.random(rows) < changed) for number in range(count)}
    click = (rng.random(rows) < 0.05 + gain * (ad == good)).astype(np.int8)
    frame = pl.DataFrame({"ad": ad, "propensity": 0.5, "click": click} | picks)
    return Trial(frame, {name: f"choice:{name}" for name in picks}, gain * (0.5 - changed))


def two_loggers(rng: Rng, rows=20_000, gain=0.01) -> Trial:
    logger = rng.integers(2, size=rows)
    chance = np.array([0.8, 0.02])[logger]
    ad = (rng.random(rows) < chance).astype(np.int8)
    click = (rng.random(rows) < 0.05 + gain * ad).astype(np.int8)
    frame = pl.DataFrame(
        {"ad": ad, "own": np.where(ad, chance, 1 - chance), "by": np.array(["A", "B"])[logger], "click": click}
    )
    scan = {"logger": {"A": "shares:1=0.8,0=0.2", "B": "shares:1=0.02,0=0.98"}, "logged_by": "by"}
    return Trial(frame, {"new": "always:1"}, gain * 0.59, scan, released=({"propensity": "own"}, {}))


def catalogue(rng: Rng, rows=20_000, gain=0.035, ads=2000, groups=20, own=0.0, skewed=False) -> Trial:
    """Only an ad's category matters, unless each ad has its `own` effect too. The policy picks the visitor's taste."""
    chances = softmax(np.cos(np.arange(ads)) * skewed)
    ad, taste = rng.choice(ads, rows, p=chances), rng.integers(groups, size=rows)
    effects = own * np.where(np.arange(ads) < groups, -1, np.random.default_rng(0).choice([-1, 1], ads))
    click = rng.random(rows) < 0.05 + gain * (ad % groups == taste) + effects[ad]
    frame = pl.DataFrame({"ad": ad, "category": ad % groups, "pick": taste, "propensity": chances[ad], "click": click})
    lift = gain * (1 - 1 / groups) - own - chances @ effects
    return Trial(frame, {"new": "choice:pick"}, lift, options={"action_groups": "category"}, released=({}, {}))


def estimated(rng: Rng, rows=20_000, effect=0.3, column=False, strength=1.0, base=-2.6) -> Trial:
    """A softmax logger that follows the context, as clicks do, and whose propensities were not kept."""
    x = rng.normal(size=(2, rows))
    chances = softmax(np.column_stack([0 * x[0], 0.7 * x[0], 0.7 * x[1]]), axis=1)
    rates = expit(base + strength * (0.5 * x[0] - 0.3 * x[1])[:, None] + effect * np.array([0, 1, 0]))
    ad = drawn(rng, chances)
    click = (rng.random(rows) < rates[np.arange(rows), ad]).astype(np.int8)
    frame = pl.DataFrame({"a": x[0], "b": x[1], "ad": ad, "click": click, "target": 1.0 * (ad == 1)})
    lift = float((rates[:, 1] - (chances * rates).sum(axis=1)).mean())
    return Trial(
        frame, {"new": "prob:target" if column else "always:1"}, lift, {"context": "a,b", "propensity": "estimate"}
    )


def cluster_trial(rng: Rng, rows=17_000, effect=0.03, spread=1.0, clusters=851) -> Trial:
    """Whole clusters of uneven size get one arm, and differ in how often they buy."""
    sizes = rng.lognormal(0, spread, clusters)
    unit, arm = rng.choice(clusters, rows, p=sizes / sizes.sum()), rng.integers(2, size=clusters)
    bought = rng.random(rows) < (rng.beta(3, 12, clusters) + effect * arm)[unit]
    frame = pl.DataFrame({"site": unit, "ad": arm[unit], "propensity": 0.5, "reward": bought.astype(np.int8)})
    return Trial(
        frame, {"new": "always:1", "old": "always:0"}, effect, options={"cluster": "site", "baseline_policy": "old"}
    )


TRIALS: dict[str, Callable[..., Trial]] = {
    "dense outcome": dense,
    "dense outcome, against a baseline": partial(dense, baseline=True),
    "dense outcome, curved": partial(dense, curved=True),
    "dense outcome, by users": partial(dense, users=1000, baseline=True),
    "20 related policies": related,
    "two loggers": two_loggers,
    "2,000 ads in 20 categories": catalogue,
    "2,000 ads, unevenly logged": partial(catalogue, skewed=True),
    "estimated propensities": estimated,
    "estimated propensities, prob:": partial(estimated, column=True),
    "851 clusters": cluster_trial,
    "851 clusters of like size": partial(cluster_trial, spread=0.3),
}


def measured(
    make: Callable[..., Trial], logs: int, scale: float = 1.0, released: bool = False
) -> tuple[int, float, float, float]:
    """The rows, the power, the width and the coverage, for the first policy."""
    rows = round(scale * len(make(np.random.default_rng(0)).frame))
    found = []
    for seed in range(logs):
        trial = make(np.random.default_rng([seed, 17]), rows=rows)
        policy = trial.judged(released).policies[0]
        lift = policy.lift
        found.append(
            [
                policy.verdict == "better",
                lift.high - lift.low,
                lift.value - trial.lift,
                lift.low <= trial.lift <= lift.high,
            ]
        )
    better, widths, errors, covered = np.array(found, float).T
    return rows, better.mean(), np.median(widths) / (3.92 * errors.std()), covered.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--only", default="", help="the trials whose name holds this word")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--released", action="store_true")
    asked = parser.parse_args()

    def row(name: str) -> list[str]:
        figures = measured(TRIALS[name], asked.logs, asked.scale, asked.released)
        return [name, *"{:,} {:.0%} {:.2f} {:.1%}".format(*figures).split()]

    print_table(["Trial", "Rows", "Power", "Width", "Coverage"], (row(name) for name in TRIALS if asked.only in name))


if __name__ == "__main__":
    main()
