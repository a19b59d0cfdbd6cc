"""How often `replay.audit` raises an alarm: on sound logs, where it should not, and on damaged ones.

python -m benchmarks.alarms [--logs 100] [--rows 300 3000 30000] [--only WORD]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import replay
from benchmarks.timing import print_table

SEGMENTS = 6
Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    """A log, and how it is read."""

    frame: pl.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    context: tuple[str, ...] = ("segment", "x")

    def scan(self) -> replay.Log:
        return replay.scan(self.frame, context=self.context, progress=False, **self.options)

    def audit(self) -> replay.Audit:
        return replay.audit(self.scan(), by="segment" if self.context else None)

    def changed(self, **columns: Any) -> Case:
        return replace(self, frame=self.frame.with_columns(**columns))

    def leaking(self, values: Any) -> Case:
        return replace(self.changed(late=values), context=(*self.context, "late"))


def ads(
    rng: Rng,
    rows: int,
    actions: int = 8,
    sharpness: float = 0.5,
    epsilon: float | None = None,
    versions: int = 1,
    rate: float = 0.05,
    signal: float = 0.3,
    smooth: bool = True,
) -> Case:
    """A softmax or epsilon-greedy logger that follows the context and is replaced `versions` times."""
    segment, x = rng.integers(SEGMENTS, size=rows), rng.normal(size=rows)
    version = np.arange(rows) * versions // rows
    scores = rng.normal(size=(versions, SEGMENTS, actions))[version, segment]
    scores += smooth * np.outer(x, rng.normal(size=actions))
    if epsilon is None:
        chances = softmax(sharpness * scores, axis=1)
    else:
        chances = epsilon / actions + (1 - epsilon) * np.eye(actions)[scores.argmax(axis=1)]
    action = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1).clip(max=actions - 1)
    ctr = expit(np.log(rate / (1 - rate)) + signal * x + 0.3 * rng.normal(size=actions)[action])
    columns = {"segment": segment, "x": x, "action": action, "propensity": chances[np.arange(rows), action]}
    return Case(pl.DataFrame(columns | {"click": (rng.random(rows) < ctr) * 1, "ctr": ctr}))


def blind(rng: Rng, rows: int, **settings: Any) -> Case:
    return replace(ads(rng, rows, **settings), context=())


def down_sampled(rng: Rng, rows: int) -> Case:
    """One in twenty of the rows without a click is kept."""
    frame = ads(rng, 8 * rows, signal=1.5).frame
    kept = frame.filter((pl.col("click") == 1) | pl.Series(rng.random(frame.height) < 0.05))
    return Case(kept.with_columns(events=20 - 19 * pl.col("click")), {"weight": "events"})


def candidates(rng: Rng, rows: int, ids: int = 10_000) -> Case:
    """Five candidates a row."""
    case = ads(rng, rows, actions=5)
    offers = (rng.integers(ids, size=(rows, 1)) + rng.integers(1, ids // 5, size=(rows, 5)).cumsum(axis=1)) % ids
    shown = offers[np.arange(rows), case.frame["action"].to_numpy()]
    case = case.changed(action=pl.Series(shown), offers=pl.Series(offers).arr.to_list())
    return replace(case, options={"candidates": "offers"})


def many_actions(rng: Rng, rows: int, ids: int = 5000) -> Case:
    return ads(rng, rows).changed(action=pl.Series(rng.integers(ids, size=rows)), propensity=1 / ids)


def new_actions(rng: Rng, rows: int) -> Case:
    """Four more actions arrive halfway, and no column lists the candidates."""
    open_now = np.where(np.arange(rows) < rows // 2, 4, 8)
    return ads(rng, rows).changed(action=pl.Series(rng.integers(open_now)), propensity=pl.Series(1 / open_now))


def classification(rng: Rng, rows: int) -> Case:
    """The segment settles the one action that pays, and a sharp logger knows it in most segments."""
    segment = rng.integers(SEGMENTS, size=rows)
    greedy = np.where(segment < 2, segment + 1, segment)
    action = np.where(rng.random(rows) < 0.1, rng.integers(40, size=rows), greedy)
    columns = {"action": action, "propensity": 0.0025 + 0.9 * (action == greedy), "click": (action == segment) * 1}
    return Case(pl.DataFrame(columns | {"segment": segment, "x": segment + 0.1 * rng.normal(size=rows)}))


def revenue(rng: Rng, rows: int) -> Case:
    return ads(rng, rows).changed(click=pl.col("click") * pl.Series(rng.lognormal(2, 1.5, rows)))


def amounts(rng: Rng, rows: int) -> Case:
    """A price, drawn from a normal density around one that follows the context."""
    noise = rng.normal(size=rows)
    density = np.exp(-(noise**2) / 2) / np.sqrt(2 * np.pi)
    case = ads(rng, rows).changed(action=0.5 * pl.col("x") + pl.Series(noise), propensity=pl.Series(density))
    return replace(case, options={"continuous": True})


def declared(kind: str, rng: Rng, rows: int, **settings: Any) -> Case:
    return replace(ads(rng, rows, **settings), options={"propensity": kind})


Maker = Callable[[Rng, int], Case]
SOUND: dict[str, Maker] = {
    "uniform logger": partial(ads, sharpness=0),
    "rare clicks (0.2%)": partial(ads, rate=0.002),
    "epsilon-greedy (0.01)": partial(ads, epsilon=0.01),
    "sharp softmax": partial(ads, sharpness=4),
    "sharp softmax, no context given": partial(blind, sharpness=4),
    "sharp in six segments, no context given": partial(blind, sharpness=6, smooth=False),
    "logger replaced five times": partial(ads, sharpness=1.5, versions=5),
    "new actions halfway": new_actions,
    "down-sampled, with event weights": down_sampled,
    "10,000 ids, five candidates": candidates,
    "5,000 actions": many_actions,
    "context predicts clicks strongly": partial(ads, rate=0.2, signal=5),
    "classification table": classification,
    "revenue": revenue,
    "continuous action": amounts,
    "estimated propensities": partial(declared, "estimate"),
}

P, ACTION, CLICK = pl.col("propensity"), pl.col("action"), pl.col("click")
LAST_QUARTER = pl.int_range(pl.len()) >= 0.75 * pl.len()
mild, even = partial(ads, sharpness=0.2, smooth=False), partial(ads, sharpness=0)


def spoiled(make: Maker, propensity: pl.Expr) -> Maker:
    return lambda rng, rows: make(rng, rows).changed(propensity=propensity)


def leaky(make: Maker, values: pl.Expr) -> Maker:
    return lambda rng, rows: make(rng, rows).leaking(values)


def overridden(rng: Rng, rows: int) -> Case:
    """After the draw, a rule shows action 0 on a tenth of the rows."""
    return mild(rng, rows).changed(action=ACTION * pl.Series(rng.random(rows) > 0.1))


# Each with the check that should catch it.
DAMAGED: dict[str, tuple[str, Maker]] = {
    "propensities × 0.5": ("propensities", spoiled(ads, P * 0.5)),
    "propensities × 0.8": ("propensities", spoiled(ads, P * 0.8)),
    "propensities × 1.25": ("propensities", spoiled(mild, P * 1.25)),
    "propensities × 2": ("propensities", spoiled(mild, P * 2)),
    "percentages, 200 actions": ("propensities", spoiled(partial(many_actions, ids=200), P * 100)),
    "predicted click rate (5%)": ("propensities", spoiled(ads, pl.col("ctr"))),
    "predicted click rate (30%)": ("propensities", spoiled(partial(ads, rate=0.3), pl.col("ctr"))),
    "propensity 1 throughout": ("coverage", spoiled(ads, pl.lit(1.0))),
    "one action's × 0.5": ("propensities", spoiled(mild, P / (1 + (ACTION == 0)))),
    "one action's × 2": ("propensities", spoiled(even, P * (1 + (ACTION == 0)))),
    "last quarter's × 0.5": ("propensities", spoiled(mild, P / (1 + LAST_QUARTER))),
    "last quarter's × 2": ("propensities", spoiled(mild, P * (1 + LAST_QUARTER))),
    "one segment's × 2": ("propensities", spoiled(mild, P * (1 + (pl.col("segment") == 0)))),
    "candidates, × 0.5": ("propensities", spoiled(candidates, P * 0.5)),
    "densities × 0.5": ("propensities", spoiled(amounts, P * 0.5)),
    "a tenth overridden": ("propensities", overridden),
    "wrongly declared uniform": ("propensities", partial(declared, "uniform")),
    "leak: the action": ("leaks", leaky(ads, ACTION)),
    "leak: the action, sharp logger": ("leaks", leaky(partial(ads, epsilon=0.05), ACTION)),
    "leak: the action's category": ("leaks", leaky(ads, ACTION % 2)),
    "leak: the category, with candidates": ("leaks", leaky(partial(candidates, ids=100), ACTION % 4)),
    "leak: time spent after a click": ("leaks", leaky(ads, CLICK * pl.col("x").exp())),
    "leak: purchase after some clicks": ("leaks", leaky(ads, CLICK * (pl.int_range(pl.len()) % 4 == 0))),
}


def alarm_rate(make: Maker, rows: int, logs: int, check: str | None = None) -> float:
    """The share of logs with an alarm from that check, or from any."""
    audits = (make(np.random.default_rng([seed, rows]), rows).audit() for seed in range(logs))
    return sum(any(check in (None, alarm.check) for alarm in audit.alarms) for audit in audits) / logs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 3000, 30_000])
    parser.add_argument("--only", default="", help="Run the cases whose name holds this word.")
    asked = parser.parse_args()
    sound: dict[str, tuple[str | None, Maker]] = {name: (None, make) for name, make in SOUND.items()}
    for title, cases in (("Sound log", sound), ("Damage", DAMAGED)):
        lines = (
            [name, *(f"{alarm_rate(make, rows, asked.logs, check):.0%}" for rows in asked.rows)]
            for name, (check, make) in cases.items()
            if asked.only in f"{title} {name}"
        )
        print_table([title, *(f"{rows:,} rows" for rows in asked.rows)], lines)


if __name__ == "__main__":
    main()
