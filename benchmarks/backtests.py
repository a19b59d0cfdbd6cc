"""Does a backtest hold the truth, does it earn what training from scratch would, and what does it cost?

    python -m benchmarks.backtests [coverage] [fidelity] [cost] [--logs 200]

The truth is the mean true value of the policies that were served. The exit status is 1 if coverage is under the
floor, or false verdicts over the ceiling, by more than simulation error.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.stats import binom

import replay
from benchmarks.intervals import COVERAGE_FLOOR, FALSE_BETTER_CEILING
from benchmarks.timing import print_table
from benchmarks.worlds import Synthetic
from replay.arrays import Floats, pick
from replay.simulation.ads import CONTEXT

START = datetime(2025, 3, 1)


def timed(frame: pl.DataFrame, days: int = 30) -> pl.DataFrame:
    """With a column `at`, which spreads the rows evenly over so many days."""
    microseconds = pl.int_range(pl.len()) * (days * 86_400_000_000 / pl.len()) + 0.5
    return frame.with_columns(at=START + pl.duration(microseconds=microseconds.cast(pl.Int64)))


def played(policy: replay.Policy, visitors: replay.Log) -> Floats:
    return np.concatenate(list(visitors.map(policy.probabilities, policy.needs)))


@dataclass(frozen=True)
class Days:
    """Visitors of a few kinds, each of which has a favourite ad."""

    days: int = 10
    rows: int = 1000  # A day.
    kinds: int = 3
    ads: int = 3
    rate: float = 0.1
    gain: float = 2.0  # The favourite's rate, as a multiple of the others'.
    flip: int | None = None  # The day from which each kind favours the next ad.
    skew: float = 0.0  # Production shows ad number k in proportion to (k + 1) ^ -skew.
    is_revenue: bool = False
    is_bucketed: bool = False  # Each kind is one user, who has a click rate of their own and keeps their ad.

    @property
    def logger(self) -> Floats:
        shares = np.arange(1, self.ads + 1) ** -self.skew
        return shares / shares.sum()

    def rates(self, day: int) -> Floats:
        """Kinds × ads."""
        favourite = (np.arange(self.kinds) + (self.flip is not None and day >= self.flip)) % self.ads
        own = np.random.default_rng(0).permutation(np.linspace(0.1, 1.9, self.kinds)) if self.is_bucketed else 1.0
        return self.rate * np.reshape(own, (-1, 1)) * np.where(favourite[:, None] == np.arange(self.ads), self.gain, 1)

    def frame(self, seed: int = 0) -> pl.DataFrame:
        rng, rows = np.random.default_rng([seed, 1]), self.days * self.rows
        kind = rng.integers(self.kinds, size=rows)
        draws = rng.random(self.kinds)[kind] if self.is_bucketed else rng.random(rows)
        ad = pick(np.tile(self.logger, (rows, 1)), draws)
        rates = np.array([self.rates(day) for day in range(self.days)])[np.arange(rows) // self.rows, kind, ad]
        reward = (rng.random(rows) < rates) * (rng.lognormal(-0.5, 1, rows) if self.is_revenue else 1)
        frame = pl.DataFrame({"kind": kind.astype(str), "ad": ad, "propensity": self.logger[ad], "reward": reward})
        return timed(frame.with_columns(user_id=kind) if self.is_bucketed else frame, self.days)

    def log(self, seed: int = 0) -> replay.Log:
        return replay.scan(self.frame(seed), context="kind", categorical="kind", time="at")

    def probabilities(self, policy: replay.Policy) -> Floats:
        """Kinds × ads."""
        each_once = pl.DataFrame({"kind": np.arange(self.kinds).astype(str), "ad": 0, "propensity": 1.0, "reward": 0})
        return played(policy, replay.scan(each_once, context="kind", categorical="kind", actions=self.ads))

    def value(self, probabilities: Floats, day: int) -> float:
        return float((probabilities * self.rates(day)).sum(axis=1).mean())

    def truth(self, result) -> tuple[float, float, float]:
        """Of the retrained policy, production, and the policy that is never retrained."""
        first, values = self.probabilities(result.periods[0].policy), []
        for period in result.periods:
            day = (period.start.date() - START.date()).days
            values.append([self.value(each, day) for each in (self.probabilities(period.policy), self.logger, first)])
        return tuple(np.average(values, axis=0, weights=[period.rows for period in result.periods]))


REGIMES = {
    "Steady": (Days(), {}),
    "No ad is better": (Days(gain=1.0), {}),
    "Tastes flip halfway": (Days(flip=5), {}),
    "The same, outcomes take 36 hours": (Days(flip=5), {"delay": "36h"}),
    "Thirty short periods": (Days(days=30, rows=200, flip=15), {}),
    "Rare clicks, skewed logger": (Days(rows=2000, ads=8, rate=0.005, skew=1.5), {}),
    "Revenue": (Days(is_revenue=True), {}),
    "Users keep their ad, none is better": (Days(kinds=1500, rate=0.3, gain=1.0, is_bucketed=True), {}),
    "Tastes flip, `--expert effects`": (Days(days=6, flip=3), {"learner": "exp4", "experts": "effects"}),
}


def held(world: Days, options: dict, seed: int) -> list[bool]:
    """Whether each of three intervals holds its truth, and whether a lift that is none was called better."""
    result = replay.backtest(world.log(seed), **{"learner": "s-exp3"} | options)
    (value, logged, never), found = world.truth(result), result.policies[0]
    pairs = [(found, value), (found.lift, value - logged), (result.never_retrained.lift, value - never)]
    is_misled = found.verdict == "better" and value - logged < 1e-9
    return [*(each.low - 1e-12 <= truth <= each.high + 1e-12 for each, truth in pairs), is_misled]


def coverage(logs: int) -> bool:
    counts = {}

    def rows() -> Iterator[list[str]]:
        for number, (name, regime) in enumerate(REGIMES.items()):
            counts[name] = np.sum([held(*regime, number * logs + seed) for seed in range(logs)], axis=0)
            yield [name, *(f"{100 * count / logs:.1f}" for count in counts[name])]

    print_table(["Log", "Value", "Lift", "Lift over never retraining", 'False "better"'], rows())
    table = np.array(list(counts.values()))
    covered, misled = table[:, :3].min(), table[:, 3].max()
    chance = min(binom.cdf(covered, logs, COVERAGE_FLOOR), binom.sf(misled - 1, logs, FALSE_BETTER_CEILING))
    return bool(chance > 0.05 / table.size)


def fidelity() -> Iterator[list[str]]:
    """On every third day, since training from scratch is slow."""

    def steady(world: Synthetic):
        trial = world.trial()
        fresh = trial.fresh.with_columns(action=1, propensity=1.0, click=0)
        visitors = replay.scan(fresh, context=trial.fresh.columns, actions=range(1, world.ads + 1))
        scan = partial(replay.scan, timed(trial.log), context=trial.fresh.columns, time="at")
        return scan, lambda policy, day: (played(policy, visitors) * trial.truth).sum(axis=1).mean()

    flipping = Days(days=30, kinds=6, ads=5, rate=0.04, flip=20)
    worlds = {
        "Linear, 30,000 rows": steady(Synthetic("linear", 5, 0.03, 30_000, "uniform", 21)),
        "Curved, 100,000 rows": steady(Synthetic("curved", 10, 0.03, 100_000, "softmax", 22)),
        "A network's, 100,000 rows": steady(Synthetic("network", 10, 0.05, 100_000, "uniform", 23)),
        "Tastes flip on day 21, 30,000 rows": (
            partial(replay.scan, flipping.frame(), context="kind", categorical="kind", time="at"),
            lambda policy, day: flipping.value(flipping.probabilities(policy), day),
        ),
    }
    for name, (scan, value) in worlds.items():
        periods, values = replay.backtest(scan()).periods, []
        for period in periods[::-3]:
            day, honest = (period.start.date() - START.date()).days, replay.train(scan(until=period.start), holdout=0)
            values.append([value(each, day) for each in (period.policy, honest.policy, periods[0].policy)])
        yield [name, *(f"{each:.2%}" for each in np.mean(values, axis=0))]


def cost(sizes: list[int]) -> Iterator[list[str]]:
    """In processor time, on a file of CSV, and once the loops are compiled."""
    world = replay.AdClicks()
    replay.backtest(replay.scan(timed(pl.concat(world.frames(10_000)), 3), context=CONTEXT, time="at"))
    for rows in sizes:
        with TemporaryDirectory() as folder:
            timed(pl.concat(world.frames(rows))).write_csv(path := Path(folder, "log.csv"))
            seconds = []
            for job in replay.train, replay.backtest:
                start = time.process_time()
                job(replay.scan(path, context=CONTEXT, time="at"))
                seconds.append(time.process_time() - start)
        yield [f"{rows:,}", *(f"{each:.1f}" for each in seconds), f"{seconds[1] / seconds[0]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", choices=["coverage", "fidelity", "cost"], help="by default, all")
    parser.add_argument("--logs", type=int, default=200, help="for each regime of the coverage study")
    parser.add_argument("--rows", type=int, nargs="+", default=[30_000, 300_000, 3_000_000], help="of the timed logs")
    options = parser.parse_args()
    studies = options.studies or ["coverage", "fidelity", "cost"]
    holds = "coverage" not in studies or coverage(options.logs)
    if "fidelity" in studies:
        print_table(["Log", "Backtest", "From scratch", "Never retrained"], fidelity())
    if "cost" in studies:
        print_table(["Rows", "`train`, seconds", "Thirty periods, seconds", "Ratio"], cost(options.rows))
    sys.exit(not holds)


if __name__ == "__main__":
    main()
