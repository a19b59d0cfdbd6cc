"""How often rules recover a truth that is a random tree of five leaves: `python -m benchmarks.rules`."""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import polars as pl

import replay

CONTEXT = ["age", "spend", "score", "hour", "device", "country", "returning", "noise", "browser"]
LABELS = {"device": ["mobile", "desktop", "tablet"], "country": ["US", "DE", "FR", "IN", "BR", "JP"]}
ACTIONS = np.array(list("abcde"))
SMALLEST_LEAF = 0.07


def contexts(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "spend": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(3, 1, rows).round(2)),
            "score": rng.normal(size=rows),
            "hour": rng.integers(0, 24, rows),
            **{name: rng.choice(labels, rows) for name, labels in LABELS.items()},
            "returning": rng.random(rows) < 0.4,
            "noise": rng.random(rows),
            "browser": rng.choice([f"browser {n}" for n in range(12)], rows),
        },
        nan_to_null=True,
    )


def random_condition(rng: np.random.Generator) -> pl.Expr:
    name = rng.choice(list(LABELS))
    conditions = [
        pl.col("age") < int(rng.integers(28, 70)),
        pl.col("spend") < int(rng.integers(10, 50)),
        pl.col("spend").is_null(),
        pl.col("score") < round(rng.uniform(-1, 1), 1),
        pl.col("hour") < int(rng.integers(6, 19)),
        *[pl.col(name).is_in(list(rng.choice(LABELS[name], len(LABELS[name]) // 2, replace=False)))] * 2,
        pl.col("returning"),
    ]
    return conditions[rng.integers(len(conditions))].fill_null(False)


@dataclass(frozen=True)
class TreeWorld:
    """In each leaf one action of its own earns `best`, and the others `usual`."""

    leaves: list[pl.Expr]
    usual: float
    best: float

    @classmethod
    def random(cls, seed: int, usual: float, best: float) -> TreeWorld:
        rng = np.random.default_rng(seed)
        rows, leaves = contexts(5000, rng), [pl.col("age") > 0]
        while len(leaves) < len(ACTIONS):
            place, condition = rng.integers(len(leaves)), random_condition(rng)
            sides = [leaves[place] & condition, leaves[place] & ~condition]
            if min(rows.select(side.mean()).item() for side in sides) > SMALLEST_LEAF:
                leaves[place : place + 1] = sides
        return cls(leaves, usual, best)

    def best_actions(self, rows: pl.DataFrame) -> np.ndarray:
        return ACTIONS[np.argmax([rows.select(leaf).to_series().to_numpy() for leaf in self.leaves], axis=0)]

    def log(self, rows: int, seed: int) -> pl.DataFrame:
        rng = np.random.default_rng([seed, 1])
        frame, action = contexts(rows, rng), rng.choice(ACTIONS, rows)
        click = rng.random(rows) < np.where(action == self.best_actions(frame), self.best, self.usual)
        return frame.with_columns(action=action, propensity=1 / len(ACTIONS), click=click.astype(int))

    def agreement(self, policy: replay.LearnedPolicy) -> float:
        rows = contexts(20_000, np.random.default_rng(2))
        return float(np.mean(policy.predict(rows, seed=0)["action"].to_numpy() == self.best_actions(rows)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--rates", type=float, nargs=2, default=[0.1, 0.3], help="the usual and the best click rate")
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 110], help="the first, and one past the last")
    given = parser.parse_args()
    print("seed | the policy agrees | its rules, agree | the rules expert's, agree | CPU seconds: explain, outline")
    for seed in range(*given.seeds):
        world = TreeWorld.random(seed, *given.rates)
        log = replay.scan(world.log(given.rows, seed), context=CONTEXT)
        run, start = replay.train(log), time.process_time()
        found, explained = replay.explain(run.policy, log), time.process_time()
        run.document()
        seconds = f"{explained - start:.2f}, {time.process_time() - explained:.2f}"
        direct = replay.explain(replay.train(log, experts="rules").policy, log)
        figures = (f"{len(each.rules)}, {world.agreement(each.policy):.3f}" for each in (found, direct))
        print(seed, f"{world.agreement(run.policy):.3f}", *figures, seconds, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
