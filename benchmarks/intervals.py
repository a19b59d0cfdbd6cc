"""How often do 95% intervals hold the truth? Ours, through the public API, beside the usual ones.

    python -m benchmarks.intervals [--obd bts/men/men.csv] [--only clustered] [--confidence 0.9] [--cells]

Every regime gets a first round of logs. Those that come near the floor get a larger round of fresh ones, and only
that is reported. The exit status is 1 if a regime is under the floor by more than simulation error.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binom

import replay
from benchmarks.regimes import Regime, regimes

COVERAGE_FLOOR, FALSE_BETTER_CEILING, WIDTH_CEILING = 0.94, 0.03, 0.6
OURS = ("ours", "lift", "relative")
PEERS = ("normal", "bootstrap", "Cressie-Read")


def ours(regime: Regime, frame: pl.DataFrame) -> dict:
    result = replay.evaluate(replay.scan(frame, **regime.scan), regime.policies, **regime.options)
    policy = result["target"]
    return {
        "ours": policy.low <= regime.value <= policy.high,
        "lift": policy.lift.low - 1e-12 <= regime.lift <= policy.lift.high + 1e-12,
        "relative": not (found := policy.relative_lift)
        or found.low - 1e-9 <= regime.relative_lift <= found.high + 1e-9,
        "better": result.any_better,
        "width": policy.high - policy.low,
    }


def peers(regime: Regime, frame: pl.DataFrame, rng: np.random.Generator) -> dict:
    """They are given the event weights. None of them knows of clusters or reward models."""
    events = frame["events"].to_numpy() if "events" in frame else np.ones(len(frame))
    weights, rewards = events * (frame["target"] / frame["propensity"]).to_numpy(), frame["reward"].to_numpy()
    count = events.sum()
    intervals = {"normal": normal(weights * rewards, count), "bootstrap": bootstrap(weights * rewards, count, rng)}
    if find_spec("estimators"):
        intervals["Cressie-Read"] = cressie_read(weights, rewards, count)
    found = {name: low <= regime.value <= high for name, (low, high) in intervals.items()}
    found["peer width"] = np.ptp(intervals.get("Cressie-Read", [0, np.nan]))
    return found | {"normal better": normal((weights - events) * rewards, count)[0] > 0}


def normal(terms, count):
    mean = terms.sum() / count
    reach = 1.96 * np.sqrt((terms @ terms / count - mean**2) / (count - 1))
    return mean - reach, mean + reach


def bootstrap(terms, count, rng, resamples=300):
    """The percentile bootstrap of IPS, as in Open Bandit Pipeline. Equal rows are resampled together."""
    distinct, counts = np.unique(terms, return_counts=True)
    return np.quantile(rng.multinomial(len(terms), counts / len(terms), resamples) @ distinct / count, [0.025, 0.975])


def cressie_read(weights, rewards, count):
    """vw-estimators on its defaults. Its sums are filled in whole, since row by row would take hours."""
    from estimators.bandits.cressieread import Interval

    interval = Interval(rmin=min(rewards.min(), 0), rmax=max(rewards.max(), 1))
    sums, terms = interval._impl, weights * rewards
    sums.n, sums.sumw, sums.sumwsq = count, weights.sum(), weights @ weights
    sums.sumwr, sums.sumwsqr, sums.sumwsqrsq = terms.sum(), terms @ weights, terms @ terms
    return interval.get()


@dataclass(frozen=True)
class Cell:
    regime: Regime
    ours: pl.DataFrame  # A row for each log.
    peers: pl.DataFrame

    @property
    def is_null(self) -> bool:
        return abs(self.regime.lift) < 1e-9

    @property
    def leeway(self) -> float:
        """The misses that its level allows, over those that 95% allows."""
        return (1 - self.regime.options.get("confidence", 0.95)) / 0.05

    @property
    def false_better(self) -> float:
        return self.ours["better"].mean() if self.is_null else 0.0

    @property
    def coverage(self) -> float:
        return min(self.ours[key].mean() for key in OURS)

    @property
    def relative_width(self) -> float:
        return self.ours["width"].median() / (self.peers["peer width"].median() or np.nan)

    def fails(self, chance: float) -> bool:
        """Whether results this poor have less than that chance in a regime that is exactly on the floor."""
        logs = len(self.ours)
        covered, misled = round(self.coverage * logs), round(self.false_better * logs)
        floor, ceiling = 1 - (1 - COVERAGE_FLOOR) * self.leeway, FALSE_BETTER_CEILING * self.leeway
        return min(binom.cdf(covered, logs, floor), binom.sf(misled - 1, logs, ceiling)) < chance


def measure(regime: Regime, logs: int, retest: int, seed: int) -> Cell:
    rng = np.random.default_rng(seed)
    own, others = [], []
    for _ in range(logs):
        frame = regime.draw(rng)
        own.append(ours(regime, frame))
        others.append(peers(regime, frame, rng))
    cell = Cell(regime, pl.DataFrame(own), pl.DataFrame(others))
    is_slow = regime.options.get("reward_model") == "logistic" or len(regime.policies) > 2
    if retest and (1 - cell.coverage > 0.045 * cell.leeway or cell.false_better > 0.02 * cell.leeway):
        fresh = [ours(regime, regime.draw(rng)) for _ in range(retest // 3 if is_slow else retest)]
        return Cell(regime, pl.DataFrame(fresh), cell.peers)
    return cell


def summary(name: str, cells: list[Cell]) -> str:
    """The worst of these cells, and their median width."""
    nulls = [cell for cell in cells if cell.is_null]
    shares = [
        *(min(cell.ours[key].mean() for cell in cells) for key in OURS),
        *(min(cell.peers[peer].mean() if peer in cell.peers else np.nan for cell in cells) for peer in PEERS),
        max((cell.false_better for cell in nulls), default=np.nan),
        max((cell.peers["normal better"].mean() for cell in nulls), default=np.nan),
    ]
    width = np.median([cell.relative_width for cell in cells])
    figures = [str(len(cells)), *(f"{100 * share:.1f}" for share in shares), f"{width:.2f}"]
    return f"| {name} | {' | '.join(figures).replace('nan', '-')} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--obd", type=Path, help="the Open Bandit Dataset's bts/men sample, for regimes D and E")
    parser.add_argument("--logs", type=int, default=120, help="logs in a regime's first round")
    parser.add_argument("--retest", type=int, default=900, help="logs in its second, if it needs one")
    parser.add_argument("--only", help="one family of regimes")
    parser.add_argument("--confidence", type=float, default=0.95, help="our level; the peers stay at 95%%")
    parser.add_argument("--every", type=int, default=1, help="take only one regime in so many")
    parser.add_argument("--cells", action="store_true", help="also print each regime")
    options = parser.parse_args()

    header = ["Family", "Regimes", "Value", "Lift", "Relative", *PEERS, 'False "better"', "The same, normal", "Width"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    families = defaultdict(list)
    for seed, regime in enumerate(regimes(options.obd)):
        if options.only in (None, regime.family) and seed % options.every == 0:
            regime = replace(regime, options=regime.options | {"confidence": options.confidence})
            cell = measure(regime, options.logs, options.retest, seed)
            families[regime.family].append(cell)
            if options.cells:
                print(summary(f"{regime.family}: {regime.label}, {len(cell.ours)} logs", [cell]), flush=True)
    cells = [cell for family in families.values() for cell in family]
    for name, family in (families | {"**all**": cells}).items():
        print(summary(name, family))

    failed = [cell.regime for cell in cells if cell.fails(0.05 / len(cells))]
    width = np.median([cell.relative_width for cell in cells])
    print(f"\nMedian coverage of the value: {np.median([cell.ours['ours'].mean() for cell in cells]):.1%}")
    print(f"Median width over Cressie-Read's: {width:.3f} (at most {WIDTH_CEILING} wanted)")
    print(f"Under the floor beyond simulation error: {[f'{r.family}: {r.label}' for r in failed] or 'none'}")
    sys.exit(bool(failed) or bool(width > WIDTH_CEILING and not options.only and options.confidence == 0.95))


if __name__ == "__main__":
    main()
