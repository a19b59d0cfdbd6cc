"""On pages of several slots: do intervals hold the truth, and is the default fooled where slots affect each other?

    python -m benchmarks.pages [coverage] [interaction] [training] [--logs 100]

The exit status is 1 if a regime's coverage is under the floor by more than simulation error.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

import replay
from benchmarks import intervals
from benchmarks.page_worlds import KINDS, PageWorld, Ranker, spec_of
from benchmarks.regimes import Regime

SHAPES = {2: 8, 3: 6, 10: 12}  # Slots, and the ads to fill them from.
ROWS = 24_000


def regime(world, target, label, kind="marginal", model=None, outcome="click", pages=None, **scan):
    scale = world.slots if outcome == "page_clicks" else 1
    value, logged = (scale * world.value(each) for each in (target, world.logger))
    scan = {"slot": "slot", "reward": outcome, "propensity": kind, "slot_propensity": kind} | scan
    if kind == "logger":
        scan |= {"propensity": None, "slot_propensity": None, "logger": spec_of(world.logger, "old")}
    draw = partial(world.log, count=pages or ROWS // world.slots, target=target)
    options, policies = {"page_model": model}, {"target": spec_of(target)}
    return Regime(f"{world.slots} slots", label, draw, value, value - logged, scan, options, policies)


def regimes():
    for slots, ads in SHAPES.items():
        world = partial(PageWorld.of, slots, ads)
        best, soft = world().best(), world().best(temperature=0.7)
        # Weights of whole pages need a policy that is near production, the more so the longer the page.
        near = replace(world().logger, scores=world().logger.scores + best.scores / slots)
        near_product = replace(near, repeats=True)
        yield regime(world(), best, "independent")
        yield regime(world(rate=0.01), best, "independent, rare clicks")
        yield regime(world().without_differences(), best, "independent, no lift")
        yield regime(world("greedy"), soft, "independent, ε-greedy logger, no page id", id="none")
        yield regime(world(), soft, "independent, conditional propensities", "conditional")
        yield regime(world(), best, "independent, --logger", "logger")
        yield regime(world(stopping=0.3), near, "cascade", "conditional", "cascade")
        yield regime(world().without_differences(), best, "cascade, no lift", "conditional", "cascade")
        yield regime(world(crowding=0.5), near, "whole", "page", "whole")
        for label, each in ("", world("product")), (", rare clicks", world("product", rate=0.01)):
            target = replace(best, repeats=True)
            yield regime(each, target, f"additive{label}", outcome="page_clicks")
        yield regime(world("product").without_differences(), near_product, "additive, no lift", outcome="page_clicks")
        yield regime(world("uniform"), best, "additive, of rankings", outcome="page_clicks")


def coverage(logs):
    print('| Pages | Regime | Logs | Value | Lift | Relative | False "better" | "better" |\n' + "|---" * 8 + "|")
    cells = []
    for seed, each in enumerate(regimes()):
        rng = np.random.default_rng(seed)
        for count in logs, 4 * logs:  # One that comes near the floor is tried again, on fresh logs.
            found = pl.DataFrame([intervals.ours(each, each.draw(rng)) for _ in range(count)])
            cell = intervals.Cell(each, found, pl.DataFrame())
            if cell.coverage > 0.935 and cell.false_better < 0.03:
                break
        shares = [*(found[key].mean() for key in intervals.OURS), cell.false_better, found["better"].mean()]
        print(
            f"| {each.family} | {each.label} | {count} | {' | '.join(f'{100 * s:.1f}' for s in shares)} |", flush=True
        )
        cells.append(cell)
    return not any(cell.fails(0.05 / len(cells)) for cell in cells)


def interaction(logs):
    print(
        '| Slots | Logger | Clicks | Pages | True lift | Estimated | Said to interact | "better" |\n' + "|---" * 8 + "|"
    )
    for slots, logger in (2, "softmax"), (3, "softmax"), (3, "greedy"), (3, "uniform"), (10, "softmax"):
        for clicks, pages in ({}, 200_000), ({"crowding": 1.0}, 50_000), ({"crowding": 1.0}, 200_000):
            world, rng = PageWorld.of(slots, SHAPES[slots], logger, rate=0.2, **clicks), np.random.default_rng(slots)
            each = regime(world, world.best(), "", pages=pages * 3 // max(slots, 3))
            found = [
                replay.evaluate(replay.scan(each.draw(rng), **each.scan), each.policies)["target"] for _ in range(logs)
            ]
            lift = np.mean([policy.relative_lift.value for policy in found])
            caught = np.mean([any("affect each other" in reason for reason in policy.reasons) for policy in found])
            better = np.mean([policy.verdict == "better" for policy in found])
            cells = f"{each.draw.keywords['count']:,} | {each.relative_lift:+.1%} | {lift:+.1%} | {caught:.0%}"
            print(f"| {slots} | {logger} | {next(iter(clicks), 'independent')} | {cells} | {better:.0%} |", flush=True)


def earned(world, policy):
    """What the policy's pages truly earn, per slot."""
    kinds = np.arange(KINDS)
    return world.rates(kinds, policy.rank(pl.DataFrame({"kind": kinds}), world.slots)).mean()


def training(logs):
    print(
        "| Slots | Page id | Held-out value | True value | Intervals that hold it | Share of the best gain |\n"
        + "|---" * 6
        + "|"
    )
    for slots, id in (3, "request_id"), (3, "none"), (10, "request_id"):
        found = []
        for seed in range(logs):
            world = PageWorld.of(slots, SHAPES[slots], seed=seed)
            frame = world.log(np.random.default_rng(seed), 60_000 // slots)
            log = replay.scan(frame, slot="slot", id=id, propensity="marginal", context="kind", categorical="kind")
            run = replay.train(log)
            held, truth, logged = run.holdout.policies[0], earned(world, run.policy), world.value(world.logger)
            share = (truth - logged) / (world.value(Ranker(world.appeal)) - logged)
            found.append([held.value, truth, held.low <= truth <= held.high, share])
        value, truth, held, share = np.mean(found, axis=0)
        print(f"| {slots} | {id} | {value:.2%} | {truth:.2%} | {held * logs:.0f} of {logs} | {share:.0%} |", flush=True)


def main():
    studies = {"coverage": (coverage, 100), "interaction": (interaction, 20), "training": (training, 20)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    parser.add_argument("--logs", type=int, help="for each line")
    options = parser.parse_args()
    results = [studies[name][0](options.logs or studies[name][1]) for name in options.studies or studies]
    sys.exit(False in results)


if __name__ == "__main__":
    main()
