"""Do the intervals hold for ratios, guardrails and the chosen best, and with adjustment and awkward loggers?

    python -m benchmarks.decisions [--logs 300] [--only WORD] [--cells]

Each situation gives some claims about a log with a known truth, and each claim should be right 95% of the time. One
that comes near the floor gets three times as many fresh logs. The exit status is 1 if one is under the floor by more
than simulation error.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import binom

import replay
from benchmarks import power
from benchmarks.intervals import COVERAGE_FLOOR
from benchmarks.regimes import Weights, as_log, weight_laws
from benchmarks.timing import print_table

Rng = np.random.Generator
Claims = dict[str, bool]


def holds(interval, truth: float) -> bool:
    """Where no interval is given, nothing wrong is claimed."""
    return interval is None or interval.low - 1e-12 <= truth <= interval.high + 1e-12


def claims(found, value: float, base: float) -> Claims:
    figures = (found, found.lift, found.relative_lift) if found else (None, None, None)
    truths = value, value - base, (value - base) / abs(base)
    return dict(zip(("value", "lift", "relative lift"), map(holds, figures, truths, strict=True), strict=True))


COSTS = {  # Each is a row's cost from its click and its price, with its mean from the click rate and the mean price.
    "steady price": (lambda rng, click, price: click * price * rng.uniform(0.9, 1.1, len(click)), np.multiply),
    "skewed price": (lambda rng, click, price: click * price * rng.lognormal(-0.5, 1, len(click)), np.multiply),
    "price per showing": (lambda rng, click, price: price * rng.uniform(0.5, 1.5, len(click)), lambda _, price: price),
}


def ratio(rng: Rng, law: Weights, base: float, rows: int, cost: str, rival=False, users=0) -> Claims:
    """Cost per click, with two guardrails whose limit is exactly the truth. The favoured rows cost a fifth more."""
    draw, mean = COSTS[cost]
    rates, prices = law.click_rates(base), np.where(law.values > 1, 1.2, 1.0)
    user = rng.integers(users, size=rows) if users else np.arange(rows)
    kind = rng.choice(len(rates), user.max() + 1, p=law.chances)[user]
    keenness = rng.choice([0.25, 4.0], user.max() + 1, p=[0.8, 0.2])[user] if users else 1.0
    click = 1.0 * (rng.random(rows) < rates[kind] * keenness)
    frame = as_log(law.values[kind], click, cost=draw(rng, click, prices[kind]), user=user)
    policies, options = {"target": "prob:target"}, {"cluster": "user"} if users else {}
    if rival:  # It is as good as production, and its weights are 0 or 2.
        halved = frame["propensity"] / 2
        frame = frame.with_columns(
            propensity=halved, target=frame["target"] / 2, rival=halved * rng.choice([0, 2], rows)
        )
        policies, options = policies | {"rival": "prob:rival"}, options | {"baseline_policy": "rival"}
    ours, theirs = ((each @ mean(rates, prices)) / (each @ rates) for each in (law.chances * law.values, law.chances))
    more_clicks = law.lift(base) / (law.chances @ rates)
    rules = [f"cpc<={100 * (ours / theirs - 1):+.9f}%", f"reward>={100 * more_clicks:+.9f}%"]
    log = replay.scan(frame, reward="reward")
    found = replay.evaluate(log, policies, ratios={"cpc": "cost/reward"}, guardrails=rules, **options)["target"]
    undecided = {f"guardrail on {each.metric}": each.holds is None for each in found.guardrails}
    return claims(found.metrics["cpc"], ours, theirs) | undecided


def rare(rng: Rng, rates: tuple[float, float], rows=8000) -> Claims:
    """A large change in an outcome that is seen a handful of times, as a metric and as the top of a ratio."""
    ad = rng.integers(2, size=rows)
    crash, click = rng.random(rows) < np.array(rates)[ad], rng.random(rows) < 0.3
    log = replay.scan(pl.DataFrame({"ad": ad, "propensity": 0.5, "click": click, "crash": crash}))
    found = replay.evaluate(log, "always:1", metrics="crash", ratios={"each": "crash/click"}).policies[0].metrics
    ratio = claims(found["each"], rates[1] / 0.3, sum(rates) / 0.6)
    return claims(found["crash"], rates[1], sum(rates) / 2) | {
        f"a ratio's {name}": each for name, each in ratio.items()
    }


def chosen(rng: Rng, rows: int, base: float, spread: float, changed: float, count=20) -> Claims:
    """Each policy changes a share of one policy's picks, and their true values differ by about `spread`."""
    ad, first = rng.integers(4, size=(2, rows))
    owner = rng.integers(count, size=rows)
    gains = np.linspace(0, spread * count * base, count)
    differs = rng.random((count, rows)) < changed
    picks = np.where(differs, (first + rng.integers(1, 3, size=(count, rows))) % 4, first)
    picks[owner, np.arange(rows)] = (first + 3) % 4  # On its own rows each alone shows the ad that earns its gain.
    click = rng.random(rows) < base + gains[owner] * (ad == (first + 3) % 4)
    frame = pl.DataFrame(
        {"ad": ad, "propensity": 0.25, "click": click} | {f"p{n}": each for n, each in enumerate(picks)}
    )
    result = replay.evaluate(replay.scan(frame), {str(n): f"choice:p{n}" for n in range(count)})
    values, logged = base + gains / count, base + gains.mean() / 4
    together = all(holds(each.lift, value - logged) for each, value in zip(result.policies, values, strict=True))
    is_kept = str(count - 1) in (result.best, *result.tied_with_best)
    found = claims(result[result.best], values[int(result.best)], logged)
    return found | {"all lifts together": together, "the truly best is best or tied": is_kept}


def adjusted(rng: Rng, law: Weights, rows: int, outcome: str, users=0) -> Claims:
    """A context that foretells most of the outcome, and a policy that raises it where it differs from production."""
    user = rng.integers(users, size=rows) if users else np.arange(rows)
    kind = rng.choice(len(law.values), user.max() + 1, p=law.chances)[user]
    x, gain = rng.normal(size=user.max() + 1)[user], np.where(law.values > 1, 1.1, 1.0)
    noisy = {
        "normal": lambda mean: mean + 2 * x + rng.normal(size=rows),
        "spend": lambda mean: mean * np.exp(x - 0.5) * rng.lognormal(-0.125, 0.5, rows),
        "clicks": lambda mean: 1.0 * (rng.random(rows) < 0.4 * mean * 2 * expit(3 * x)),
    }
    frame = as_log(law.values[kind], noisy[outcome](gain[kind]), x=x, user=user)
    log = replay.scan(frame, context="x", cluster="user" if users else "none")
    scale = 0.4 if outcome == "clicks" else 1.0
    found = replay.evaluate(log, "prob:target").policies[0]
    return claims(found, scale * law.chances @ (law.values * gain), scale * law.chances @ gain)


def adaptive(rng: Rng, rates: tuple[float, ...], floor: float, rows=20_000, rounds=40) -> Claims:
    """Thompson sampling that learns as it logs, with a floor under its chances. The policy plays the first ad."""
    truth, shown, clicked, frames = np.array(rates), np.zeros(len(rates)), np.zeros(len(rates)), []
    for _ in range(rounds):
        wins = np.bincount(
            rng.beta(1 + clicked, 1 + shown - clicked, (200, len(rates))).argmax(axis=1), None, len(rates)
        )
        chances = floor + (1 - floor * len(rates)) * wins / 200
        ad = rng.choice(len(rates), rows // rounds, p=chances)
        click = rng.random(len(ad)) < truth[ad]
        shown, clicked = shown + np.bincount(ad, None, len(rates)), clicked + np.bincount(ad, click, len(rates))
        frames.append(pl.DataFrame({"ad": ad, "propensity": chances[ad], "click": click, "due": chances @ truth}))
    frame = pl.concat(frames)
    return claims(replay.evaluate(replay.scan(frame), "always:0").policies[0], rates[0], frame["due"].mean())


def trial(rng: Rng, make: Callable[..., power.Trial], **settings) -> Claims:
    found = make(rng, **settings)
    return {"lift": holds(found.judged().policies[0].lift, found.lift)}


def situations() -> Iterator[tuple[str, Callable[[Rng], Claims]]]:
    laws = weight_laws()

    def each(family: str, function: Callable[..., Claims], law: str | None = None, **settings):
        label = ", ".join([*[law] * bool(law), *(f"{key} {getattr(v, '__name__', v)}" for key, v in settings.items())])
        return f"{family}: {label}", partial(function, **settings | ({"law": laws[law]} if law else {}))

    for law, (base, rows), cost in product("ADG", [(0.01, 10_000), (0.05, 20_000)], COSTS):
        yield each("ratios and guardrails", ratio, law, base=base, rows=rows, cost=cost)
    for law, cost in product("DG", COSTS):
        yield each("the same, against a baseline", ratio, law, base=0.05, rows=20_000, cost=cost, rival=True)
        yield each("the same, clustered", ratio, law, base=0.05, rows=20_000, cost=cost, users=2000)
    for (rows, base), spread, changed in product([(4000, 0.01), (4000, 0.2)], (0, 0.1), (0.02, 0.5)):
        yield each("the chosen best of 20", chosen, rows=rows, base=base, spread=spread, changed=changed)
    for law, outcome in product("ADG", ("normal", "spend", "clicks")):
        yield each("regression adjustment", adjusted, law, rows=12_000, outcome=outcome)
    for outcome in "normal", "spend":
        yield each("regression adjustment", adjusted, "G", rows=12_000, outcome=outcome, users=1500)
    for rates, floor in product([(0.05, 0.05, 0.05), (0.04, 0.06, 0.05), (0.06, 0.04, 0.05)], (0.002, 0.03)):
        yield each("adaptive loggers", adaptive, rates=rates, floor=floor)
    for settings in {}, {"skewed": True}, {"own": 0.03}:
        yield each("action groups", trial, make=power.catalogue, **settings)
    for settings in {"rows": 3000}, {"rows": 3000, "column": True, "strength": 3, "base": -1}, {"strength": 3}:
        yield each("estimated propensities", trial, make=power.estimated, **settings)
    for rates in (0.0002, 0.003), (0.003, 0.0003), (0.005, 0.0005), (0.002, 0.0005), (0.02, 0.002), (0.01, 0.0001):
        yield each("large changes in rare outcomes", rare, rates=rates)


def measure(situation: Callable[[Rng], Claims], logs: int, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng([seed, 5])
    return pl.DataFrame([situation(rng) for _ in range(logs)])


def is_under_floor(found: pl.DataFrame, chance: float) -> bool:
    return bool(binom.cdf(min(found.sum().row(0)), len(found), COVERAGE_FLOOR) < chance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--logs", type=int, default=300)
    parser.add_argument("--only", default="", help="the situations whose name holds this word")
    parser.add_argument("--cells", action="store_true", help="also print each situation")
    asked, families, failed = parser.parse_args(), defaultdict(list), []
    wanted = [(seed, *each) for seed, each in enumerate(situations()) if asked.only in each[0]]
    for seed, name, situation in wanted:
        found = measure(situation, asked.logs, seed)
        found = measure(situation, 3 * asked.logs, seed + 1000) if min(found.mean().row(0)) < COVERAGE_FLOOR else found
        failed += [name] * is_under_floor(found, 0.05 / len(wanted) / found.width)
        families[name.partition(":")[0]].append(found.mean())
        if asked.cells:
            print(
                name,
                len(found),
                {claim: f"{share:.1%}" for claim, share in found.mean().row(0, named=True).items()},
                flush=True,
            )
    print_table(
        ["Family", "Situations", "Claim", "Worst", "Median"],
        (
            [family, len(cells), each.name, f"{each.min():.1%}", f"{each.median():.1%}"]
            for family, cells in families.items()
            for each in pl.concat(cells)
        ),
    )
    print(f"\nUnder the floor beyond simulation error: {failed or 'none'}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
