"""Does the default call vouch for the log? Wrong verdicts on damaged logs, and lost ones on sound logs.

    python -m benchmarks.verdicts [damaged] [sound] [undecided] [--logs 200] [--only WORD]

The exit status is 1 if a situation is past its limit by more than simulation error.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.stats import binom

import replay
from benchmarks import flaws
from benchmarks.flaws import Maker
from benchmarks.timing import print_table
from replay.estimators.allowance import Allowance

WRONG_CEILING, LOST_CEILING = 0.07, 0.02


def varied(name: str, make, *settings: dict) -> dict[str, Maker]:
    def label(each: dict) -> str:
        return ", ".join(
            [name, *(f"{key} {value:,}" if key == "rows" else f"{key} {value}" for key, value in each.items())]
        )

    return {label(each): partial(make, **each) for each in ({}, *settings)}


DAMAGED = {
    **varied(
        "override",
        flaws.override,
        *({"share": share} for share in (0.05, 0.08)),
        {"policy": "always:0"},
        {"rows": 300_000, "share": 0.01},
        {"rows": 8000, "share": 0.08},
        {"ads": 10},
        {"ads": 10, "rows": 100_000, "policy": "always:0"},
    ),
    **varied("split by device", flaws.split_by_device, {"tilt": 0.03}, {"rows": 5000}, {"values": 50, "tilt": 0.05}),
    **varied("ramp", flaws.ramp, {"tilt": 0.04}, {"rows": 200_000, "tilt": 0.02}),
    **varied("stale propensity", flaws.stale, {"written": 0.09}, {"written": 0.15}, {"offset": True}, {"rows": 5000}),
    **varied("predicted rate", flaws.predicted_rate, {"mean_weight": 0.95}, {"mean_weight": 0.98}),
    **varied("rounded production", flaws.rounded_production, {"decimals": 2}, {"changed": 0.2}),
    **varied("rounded, anytime", flaws.rounded_anytime, {"ads": 7}),
    **varied("returning users", flaws.returning_users, {"tastes": True}, {"users": 200}),
    **varied(
        "every row twice",
        flaws.doubled,
        {"named": True},
        {"how": "two files"},
        *({"stamped": False, "how": how} for how in ("shuffled", "in pairs", "two files")),
    ),
    **varied("fanned-out join", flaws.fanned_out, {"share": 0.1}, {"named": False}, {"named": False, "share": 0.1}),
    **varied("trained on copies", flaws.trained_on_copies),
    **varied("trained on buckets", flaws.trained_on_buckets, {"timed": True}),
    **varied("own rows", flaws.own_rows, {"segments": 2}, {"how": "filtered"}, {"how": "thinned", "segments": 30}),
    **varied("buyers only", flaws.buyers_only, {"empty": 0.9}),
    **varied("banned ad", flaws.banned, {"ads": 12, "star": 0.1}),
    **varied("filter on the ad", flaws.filtered, {"star": 0.4}, {"ads": 5, "star": 0.05, "rows": 100_000}),
    **varied(
        "late clicks",
        flaws.late_clicks,
        {"timed": False},
        {"policy": "always:1"},
        {"hours": 12, "rows": 300_000},
        {"ads": 20, "policy": "prob:quick"},
    ),
    **varied("hidden unsupported traffic", flaws.unsupported, {"ads": 2}, {"rows": 100_000, "ads": 20}),
}
# The log shows these by only two or three standard errors, as sound logs do now and then.
FAINT = {
    "override, share 0.01": partial(flaws.override, share=0.01),
    "override, share 0.02": partial(flaws.override, share=0.02),
    "own rows, how thinned": partial(flaws.own_rows, how="thinned"),
    "late clicks, rows 15,000": partial(flaws.late_clicks, rows=15_000),
    "hidden unsupported traffic, ads 20": partial(flaws.unsupported, ads=20),
}
# Here the unaccounted rows click nine times the usual rate, which is more than the default allows for.
BEYOND = {
    "override, rate 0.6": partial(flaws.override, share=0.05, rate=0.6),
    "the same with --outcome-range 0 1": lambda rng: replace(
        flaws.override(rng, share=0.05, rate=0.6), options={"outcome_range": (0, 1)}
    ),
}
KINDS = ("even", "softmax", "greedy", "rounded", "seasons", "users", "ids", "sorted")
SOUND = {kind: partial(flaws.sound, kind=kind) for kind in KINDS} | varied("prob:", flaws.sound_column, {"dense": True})
UNDECIDED = {
    "1/6 written as 0.17": flaws.sixths,
    "2% of traffic to a new ad": flaws.new_ad,
    "160 rows, an effect of one deviation": flaws.small_trial,
    "160 rows, no effect": partial(flaws.small_trial, effect=0),
    "weights of 200, twice as good": flaws.heavy_weights,
    "weights of 200, no better": partial(flaws.heavy_weights, gain=1),
    "10,000 ids drawn evenly": flaws.many_ids,
}


def cases(make: Maker, logs: int) -> Iterator[flaws.Case]:
    return (make(np.random.default_rng([seed, 11])) for seed in range(logs))


def is_past(count: int, logs: int, ceiling: float) -> bool:
    return bool(binom.sf(count - 1, logs, ceiling) < 0.001)


def wrong(make: Maker, logs: int) -> tuple[int, int]:
    """The logs with a wrong verdict, and those of them on which an audit raises an alarm."""
    misled = [case for case in cases(make, logs) if case.is_wrong(case.judged().verdict)]
    return len(misled), sum(not replay.audit(case.log).sound for case in misled)


def lost(make: Maker, logs: int) -> tuple[int, int]:
    """The verdicts that chance alone would allow, with no cluster and no allowance for flaws, and those lost."""
    found = []
    for case in cases(make, logs):
        with patch.object(Allowance, "widened", lambda _, lift: lift):
            is_decided = case.scanned(cluster="none").judged().lift.excludes_zero
        if is_decided:
            found.append(case.judged().verdict)
    return len(found), sum(verdict not in ("better", "worse") for verdict in found)


def decided(make: Maker, logs: int) -> tuple[float, float]:
    """The share of logs with a verdict, and the median width of the lift over 3.92 of its standard deviations."""
    found = [case.judged() for case in cases(make, logs)]
    widths = np.median([each.lift.high - each.lift.low for each in found])
    share = np.mean([each.verdict in ("better", "worse") for each in found])
    return share, widths / (3.92 * np.std([each.lift.value for each in found]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["damaged", "sound", "undecided"])
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--only", default="", help="the situations whose name holds this word")
    asked, failed = parser.parse_args(), []
    logs = asked.logs

    def damaged(name: str, make: Maker) -> list[str]:
        misled, audited = wrong(make, logs)
        failed.extend([name] * (name in DAMAGED and is_past(misled, logs, WRONG_CEILING)))
        return [name + " (faint)" * (name in FAINT), f"{misled / logs:.1%}", str(audited)]

    def sound(name: str, make: Maker) -> list[str]:
        verdicts, gone = lost(make, logs)
        failed.extend([name] * is_past(gone, verdicts, LOST_CEILING))
        return [name, str(verdicts), f"{gone / verdicts:.1%}"]

    def undecided(name: str, make: Maker) -> list[str]:
        return [name, *"{:.1%} {:.2f}".format(*decided(make, logs)).split()]

    for row, situations, header in (
        (damaged, DAMAGED | FAINT | BEYOND, ["Damage", "Wrong", "Of those, with an audit's alarm"]),
        (sound, SOUND, ["Sound log", "Verdicts", "Lost"]),
        (undecided, UNDECIDED, ["Log", "Decided", "Width"]),
    ):
        if row.__name__ in asked.parts:
            print_table(header, (row(name, make) for name, make in situations.items() if asked.only in name))
    print(f"\nPast the limit beyond simulation error: {failed or 'none'}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
