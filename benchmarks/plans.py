"""Do logs of the size that `plan` asks for detect the lift four times in five?

    python -m benchmarks.plans [--only revenue] [--logs 200]

Each regime makes five plans, each from a fresh log of today's production. Logs of those sizes are then drawn with the
lift planted, and judged by `evaluate`: against production's pick, as the plan says, and against the log's own mean.
The A/B test is drawn and judged likewise. Regimes of millions of rows are drawn as counts, and judged from their sums.
The exit status is 1 if a plan's power is outside 70% to 90%.
"""

import argparse
import sys
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add

import numpy as np
import polars as pl

import replay
from replay.estimators.evidence import Evidence, Request, Weighed
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import Account
from replay.estimators.verdict import Judge, Rival

PILOT_ROWS, PILOTS = 100_000, 5
BAND = 0.7, 0.9


@dataclass(frozen=True)
class Regime:
    name: str
    actions: int
    mean: float
    differs: float  # The share of rows on which the candidate's pick is not production's.
    explore: float
    lift: float
    outcome: str = "click"  # Or revenue, basket or dense; or complaint or delay, which are losses.
    soft: float = 0.0  # The share that the candidate spreads evenly.
    today: float = 0.0  # The share that production spreads evenly already.
    offered: int = 0  # If set, rows list from 2 to so many candidates.
    visits: int = 0  # If set, users return so many times, and differ in keenness.
    kept: float = 1.0  # The share of rows without a click that are logged.
    keener: float = 1.0  # How many times as much the rows earn on which the picks differ.
    others: float = 1.0  # How many times as much as production's pick all other actions earn.
    context: float = 0.0  # How far the context moves a dense outcome, in standard deviations of its noise.
    counted: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.outcome in ("complaint", "delay") else 1

    @property
    def gain(self) -> float:
        """What the candidate's pick earns over production's, where they differ."""
        even = np.mean(1 / np.arange(2, self.offered + 1)) if self.offered else 1 / self.actions
        extra = 1 - self.soft + self.soft * even - self.today * even * (1 + self.sign * self.lift)
        return self.sign * self.lift * self.mean / (self.differs * extra)

    @property
    def candidate(self) -> str:
        return f"epsilon:{self.soft}:choice:new" if self.soft else "choice:new"

    @property
    def production(self) -> str:
        return f"epsilon:{self.today}:choice:old" if self.today else "choice:old"

    def draw(self, rows: int, explore: float, rng: np.random.Generator, split: bool = False) -> pl.DataFrame:
        """With `split`, an A/B test of production against the candidate."""
        events = round(rows / (self.mean + (1 - self.mean) * self.kept)) if self.kept < 1 else rows
        offered = rng.integers(2, self.offered + 1, events) if self.offered else np.full(events, self.actions)
        old, differs = rng.integers(0, offered), rng.random(events) < self.differs
        new = (old + differs * rng.integers(1, offered)) % offered
        users = max(events // (self.visits or 1), 1)
        user = rng.integers(0, users, events) if self.visits else np.arange(events)
        arm = (rng.random(users) < 0.5)[user] & split
        spread = np.where(arm, self.soft, 1 - (1 - explore) * (1 - self.today))
        action = np.where(rng.random(events) < spread, rng.integers(0, offered), np.where(arm, new, old))
        base = self.mean * np.where(differs, self.keener, 1) / (1 + self.differs * (self.keener - 1))
        mean = np.where(action == old, base, np.where(action == new, base + self.gain, base * self.others))
        mean *= rng.choice([0.25, 0.25, 0.25, 3.25], users)[user] if self.visits else 1
        x = rng.normal(size=events)
        columns = {"old": old, "new": new, "action": action, "arm": arm.astype(int), "x": x}
        columns |= {"propensity": (1 - spread) * (action == old) + spread / offered, "y": self._outcomes(mean, x, rng)}
        frame = pl.DataFrame(columns | ({"user_id": user} if self.visits else {}))
        frame = frame.with_columns(offer=pl.int_ranges(pl.Series(offered))) if self.offered else frame
        if self.kept < 1:
            frame = frame.filter((pl.col("y") > 0) | pl.Series(rng.random(events) < self.kept))
            frame = frame.with_columns(k=pl.when(pl.col("y") > 0).then(1.0).otherwise(1 / self.kept))
        return frame

    def _outcomes(self, mean: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.outcome == "dense":
            return mean + self.context * x + rng.normal(size=len(mean))
        if self.outcome == "delay":
            return rng.gamma(3, mean / 3)
        if self.outcome == "basket":  # The lift makes purchases larger, and no more frequent.
            return (rng.random(len(mean)) < self.mean) * rng.lognormal(-0.5, 1, len(mean)) * mean / self.mean
        happened = rng.random(len(mean)) < mean
        return happened * (rng.lognormal(-0.5, 1, len(mean)) if self.outcome == "revenue" else 1.0)

    def scan(self, frame: pl.DataFrame, **roles: str) -> replay.Log:
        own = {"reward" if self.sign > 0 else "loss": "y", "action": "action"}
        own |= {"candidates": "offer"} if self.offered and not roles else {}
        own |= {"weight": "k"} if self.kept < 1 else {}
        own |= {"context": "x"} if self.context and not roles else {}
        return replay.scan(frame, progress=False, **own | roles)

    def plan(self, rng: np.random.Generator, rows: int = PILOT_ROWS) -> replay.Plan:
        frame = self.draw(rows, 0.0, rng)
        log = self.scan(frame if self.today else frame.drop("propensity"))
        return replay.plan(log, self.candidate, explore=self.explore, lift=f"{100 * self.lift}%")

    def detects(self, rows: int, rng: np.random.Generator, both: bool = True) -> list[bool]:
        """Against production's pick, and against the log's mean."""
        if self.counted:
            return self._from_counts(rows, rng)
        log = self.scan(self.draw(rows, self.explore, rng))
        policies = {"new": self.candidate, "old": self.production}
        found = [replay.evaluate(log, policies, baseline_policy="old").any_better]
        return [*found, replay.evaluate(log, self.candidate).any_better] if both else found

    def confirms(self, rows: int, rng: np.random.Generator) -> bool:
        if self.counted:
            rates = np.array([self.mean, self.mean * (1 + self.sign * self.lift)])
            counts = rng.multinomial(rows, np.column_stack([1 - rates, rates]).ravel() / 2)
            cells = [(2.0 * arm, 2.0 - 2 * arm, self.sign * y) for arm, y in product((0, 1), (0, 1))]
            return verdicts(cells, counts, Account(supported=True))[0]
        log = self.scan(self.draw(rows, 0.0, rng, split=True), action="arm", propensity="uniform")
        return replay.evaluate(log, {"new": "always:1", "old": "always:0"}, baseline_policy="old").any_better

    def _from_counts(self, rows: int, rng: np.random.Generator) -> list[bool]:
        even = self.explore / self.actions
        usual, same = 1 - self.explore + even, 1 - self.differs
        kinds = [  # The share of rows, the candidate's and production's weights, and the rate.
            (same * usual, 1 / usual, 1 / usual, self.mean),
            (self.differs * usual, 0.0, 1 / usual, self.mean),
            (self.differs * even, 1 / even, 0.0, self.mean + self.gain),
            (max(1 - usual - self.differs * even, 0.0), 0.0, 0.0, self.mean * self.others),
        ]
        chances = [share * (rate if y else 1 - rate) for share, _, _, rate in kinds for y in (0, 1)]
        cells = [(ours, theirs, self.sign * y) for _, ours, theirs, _ in kinds for y in (0, 1)]
        return verdicts(cells, rng.multinomial(rows, chances), Account())


def verdicts(cells: list[tuple[float, float, float]], counts: np.ndarray, account: Account) -> list[bool]:
    """For so many rows of each (weight, rival's weight, reward): is it better than the rival, and than the log?"""

    def sums(cell: tuple[float, float, float], count: int) -> np.ndarray:
        ours, theirs = (Weighed(np.array([each])) for each in cell[:2])
        rewards, pairs = Rewards.of(np.array([cell[2]], float)), ((ours, theirs), (theirs, None), (ours, None))
        one = np.array([Outcomes.of(rewards), *(Evidence.of(own, rewards, Request(), rival) for own, rival in pairs)])
        parts = []
        for bit in reversed(f"{count:b}"):  # Sums merge, so doubling multiplies them.
            parts += [one] * int(bit)
            one = one + one
        return reduce(add, parts)

    outcomes, paired, rival, alone = reduce(add, (sums(*each) for each in zip(cells, counts, strict=True) if each[1]))
    judges = Judge(outcomes, Request(), rival=Rival("old", rival, account)), Judge(outcomes, Request())
    return [judge(each, account).verdict == "better" for judge, each in zip(judges, (paired, alone), strict=True)]


TUNING = [
    Regime("2 actions, 20% clicks", 2, 0.2, 1.0, 0.1, 0.2),
    Regime("5 actions, 5% clicks", 5, 0.05, 0.3, 0.2, 0.25),
    Regime("a tenth differs, few clicks decide", 5, 0.05, 0.1, 0.1, 0.3),
    Regime("the gate of 30 rows decides", 10, 0.2, 0.2, 0.05, 0.45),
    Regime("revenue", 4, 0.1, 0.5, 0.2, 0.4, "revenue"),
    Regime("revenue, from larger purchases", 3, 0.2, 1.0, 0.3, 0.2, "basket"),
    Regime("dense", 10, 5.0, 0.5, 0.05, 0.03, "dense"),
    Regime("dense, with context", 5, 10.0, 0.5, 0.1, 0.01, "dense", context=2.0),
    Regime("dense, with just enough rows to use the context", 5, 10.0, 0.5, 0.1, 0.02, "dense", context=2.0),
    Regime("a rare loss", 3, 0.1, 0.6, 0.2, 0.2, "complaint"),
    Regime("candidates", 8, 0.1, 0.5, 0.2, 0.3, offered=8),
    Regime("returning users", 4, 0.1, 0.5, 0.2, 0.25, visits=20),
    Regime("a stochastic candidate", 5, 0.1, 0.6, 0.2, 0.2, soft=0.4),
    Regime("production explores 10%", 5, 0.1, 0.5, 0.05, 0.25, today=0.1),
    Regime("3% lift, 5 actions", 5, 0.05, 0.3, 0.05, 0.03, counted=True),
    Regime("3% lift, 50 actions, 0.5% clicks", 50, 0.005, 1.0, 0.02, 0.03, counted=True),
]
KEPT_ASIDE = [
    Regime("2 actions, half explored", 2, 0.05, 0.1, 0.5, 0.1),
    Regime("50 actions, half explored", 50, 0.2, 1.0, 0.5, 0.3),
    Regime("0.5% clicks, tripled", 3, 0.005, 1.0, 0.2, 2.0),
    Regime("2% explored", 3, 0.15, 0.4, 0.02, 0.4),
    Regime("the moved rows click thrice as often", 4, 0.08, 0.2, 0.2, 0.2, keener=3.0),
    Regime("other actions earn half", 5, 0.1, 0.5, 0.1, 0.3, others=0.5),
    Regime("non-clicks thinned to a fifth", 4, 0.02, 0.5, 0.2, 0.4, kept=0.2),
    Regime("revenue, few purchases decide", 5, 0.03, 0.2, 0.2, 0.8, "revenue"),
    Regime("a dense loss", 6, 2.0, 0.3, 0.1, 0.05, "delay"),
    Regime("a loss that nearly vanishes", 4, 0.05, 0.5, 0.2, 0.4, "complaint"),
    Regime("dense, with context and returning users", 4, 3.0, 0.6, 0.2, 0.08, "dense", context=1.5, visits=5),
    Regime("the uniform candidate", 4, 0.1, 1.0, 0.1, 0.15, soft=1.0),
    Regime("20 candidates, stochastic", 20, 0.2, 0.8, 0.3, 0.25, soft=0.2, offered=20),
    Regime("production explores 30%, and no more", 4, 0.1, 0.4, 0.0, 0.2, today=0.3),
    Regime("1% lift, 2 actions, 20% clicks", 2, 0.2, 0.1, 0.1, 0.01, counted=True),
    Regime("5% lift, 20 actions, 1% clicks", 20, 0.01, 0.1, 0.02, 0.05, counted=True),
    Regime("3% lift on a loss", 10, 0.02, 0.5, 0.05, 0.03, "complaint", counted=True),
    Regime("3% lift, other actions earn half", 10, 0.03, 0.5, 0.05, 0.03, others=0.5, counted=True),
]


def study(regime: Regime, logs: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The median sizes of the exploring log and of the A/B test, and the three powers."""
    rng, sizes, found = np.random.default_rng([seed, *regime.name.encode()]), [], []
    for _ in range(PILOTS):
        plan = regime.plan(rng)
        sizes.append((rows := plan.options[0].rows, split := plan.ab_test.rows))
        found += [[*regime.detects(rows, rng), regime.confirms(split, rng)] for _ in range(logs // PILOTS)]
    return np.median(sizes, axis=0), np.mean(found, axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="regimes with this in their name or set (tuning, aside)")
    parser.add_argument("--logs", type=int, default=200, help="for each regime")
    parser.add_argument("--seed", type=int, default=0)
    arguments, missed = parser.parse_args(), False
    print("| Regime | Set | Explore | Rows | Power | Against the log's mean | A/B rows | A/B power |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for regime in TUNING + KEPT_ASIDE:
        if arguments.only in f"{regime.name} {(group := 'tuning' if regime in TUNING else 'aside')}":
            (rows, split), (power, plain, confirmed) = study(regime, arguments.logs, arguments.seed)
            missed |= not all(BAND[0] <= each <= BAND[1] for each in (power, confirmed))
            cells = f"{regime.explore:.0%} | {rows:,.0f} | {power:.0%} | {plain:.0%} | {split:,.0f} | {confirmed:.0%}"
            print(f"| {regime.name} | {group} | {cells} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
