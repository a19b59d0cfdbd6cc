"""Do limited policies keep their limits on fresh traffic, and how much of the best possible gain do they reach?

    python -m benchmarks.limits [--seeds 2]

A policy is priced on 100,000 rows of one log. On 3,000 fresh rows, its gain over production is set against the
optimum of the linear programme on the same scores. That programme gets the shares and the change that the policy
reached there, where they are higher than the limits, so that the policy gains nothing by passing one. The limits are
measured on 200,000 fresh rows, with production's true probabilities.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit, softmax

import replay
from benchmarks.power import drawn
from benchmarks.timing import print_table

ADS = [f"ad{number}" for number in range(8)]
LOGGERS = ("uniform", "softmax", "epsilon-greedy")
LIMITS: dict[str, dict] = {
    "each at most 15%": {"max_share": 0.15},
    "a ban and two budgets": {"exclude": "ad1", "max_share": {"ad0": 0.05, "ad2": 0.1}},
    "move at most 10%": {"max_change": 0.1},
    "move at most 40%, each at most 25%": {"max_change": 0.4, "max_share": 0.25},
}


@dataclass(frozen=True)
class Visits:
    frame: pl.DataFrame
    scores: np.ndarray
    production: np.ndarray

    @classmethod
    def of(cls, logger: str, rows: int, world: int, seed: int) -> Visits:
        rng, (tastes, habits) = (
            np.random.default_rng([world, seed]),
            np.random.default_rng(world).normal(size=(2, 3, 8)),
        )
        x = rng.normal(size=(rows, 3))
        scores, liking = expit(-2.5 + 0.4 * x @ tastes - 0.2 * np.arange(8)), 0.5 * x @ habits
        production = {
            "uniform": np.full((rows, 8), 1 / 8),
            "softmax": softmax(liking, axis=1),
            "epsilon-greedy": 0.3 / 8 + 0.7 * (liking == liking.max(axis=1, keepdims=True)),
        }[logger]
        shown = np.arange(rows), drawn(rng, production)
        logged = {
            "ad": np.array(ADS)[shown[1]],
            "propensity": production[shown],
            "click": rng.random(rows) < scores[shown],
        }
        columns = dict(zip("abc", x.T, strict=True)) | {f"score_{ad}": scores[:, n] for n, ad in enumerate(ADS)}
        return cls(pl.DataFrame(columns | logged), scores, production)

    def change(self, chances: np.ndarray) -> float:
        return float(np.abs(chances - self.production).sum(axis=1).mean() / 2)

    def gain(self, chances: np.ndarray) -> float:
        return float(((chances - self.production) * self.scores).sum(axis=1).mean())

    def optimum(self, ceilings: np.ndarray, change: float) -> float:
        """The unknowns are the traffic that each row's actions gain, and that which they lose."""
        rows, ads = self.scores.shape
        by_row, by_ad = sparse.kron(sparse.eye(rows), np.ones(ads)), sparse.kron(np.ones(rows), sparse.eye(ads))
        moved = np.repeat([[1.0, 0.0]], rows * ads, axis=1)
        found = linprog(
            np.concatenate([-self.scores.ravel(), self.scores.ravel()]),
            A_ub=sparse.vstack([sparse.hstack([by_ad, -by_ad]), moved]),
            b_ub=rows * np.append(ceilings - self.production.mean(axis=0), change),
            A_eq=sparse.hstack([by_row, -by_row]),
            b_eq=np.zeros(rows),
            bounds=np.column_stack([np.zeros(2 * rows * ads), np.append(np.ones(rows * ads), self.production)]),
        )
        return -found.fun / rows


def measured(logger: str, limits: dict, world: int, priced=100_000, fresh=200_000, solved=3000) -> tuple[float, float]:
    """The share of the optimum's gain, and the most by which a limit is passed."""
    log = replay.scan(Visits.of(logger, priced, world, 1).frame, context="a,b,c", progress=False)
    policy = replay.Scorer("scores:score_*").constrain(log, **limits)
    ceilings, most = policy.constraints.ceilings(ADS), limits.get("max_change", 1.0)
    many, few = Visits.of(logger, fresh, world, 2), Visits.of(logger, solved, world, 3)
    chances, own = policy.predict_proba(many.frame), policy.predict_proba(few.frame)
    excess = max((chances.mean(axis=0) - ceilings).max(), many.change(chances) - most)
    return few.gain(own) / few.optimum(np.maximum(ceilings, own.mean(axis=0)), max(most, few.change(own))), excess


def lines(seeds: int) -> Iterator[list[str]]:
    for logger in LOGGERS:
        for name, limits in LIMITS.items():
            gains, excesses = zip(*(measured(logger, limits, world) for world in range(20, 20 + seeds)), strict=True)
            yield [logger, name, f"{min(gains):.1%}", f"{100 * max(excesses):.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=2, help="worlds for each line")
    header = ["Production", "Limits", "Least share of the optimum's gain", "Largest excess, in points"]
    print_table(header, lines(parser.parse_args().seeds))
