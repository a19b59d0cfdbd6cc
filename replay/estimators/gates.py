"""When to say "not enough data": the cases in which an interval's verdict would mislead."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from replay.estimators.evidence import Evidence
from replay.estimators.outcomes import Outcomes

LEAST_ROWS = 100
LEAST_CLICKS = 10
LEAST_DIFFERING_ROWS = 30
LEAST_CLUSTERS = 30
WEIGHT_TOLERANCE = 0.1  # on the mean weight, and on the share of traffic that the log cannot speak for
ROUNDING = 1e-3  # weights this close to the rival's differ only by how the probabilities were written down


@dataclass(frozen=True)
class Doubt:
    """A reason to withhold the verdict."""

    reason: str
    growth: float = inf  # how many times larger a log would remove it


def doubts(outcomes: Outcomes, evidence: Evidence, rival: str) -> list[Doubt]:
    """Every rule that fires. `rival` is what the policy is compared with, in words."""
    sums = evidence.sums
    if max(sums.favoured.largest, sums.avoided.largest) < ROUNDING:
        return [Doubt(f"On every logged row it acts just as {rival} does, so the log shows no difference to judge.")]
    if not sums.weights.total:
        return [Doubt("It never takes the action that was logged, so no row says anything about it.")]
    return [*_scarcity(outcomes, evidence, rival), *weight_doubts(outcomes, evidence)]


def _scarcity(outcomes: Outcomes, evidence: Evidence, rival: str) -> Iterator[Doubt]:
    sums = evidence.sums
    rows, clicks = sums.weights.effective_rows, outcomes.telling_rows(sums.weights)
    differing = min(sums.favoured.effective_rows, sums.avoided.effective_rows)
    if rows < LEAST_ROWS:
        worth = f"For this policy the {outcomes.rows:,} rows are worth only"
        yield _too_few(worth + " {} (the effective sample size)", rows, LEAST_ROWS)
    elif differing < LEAST_DIFFERING_ROWS:
        where = f"rows show what happens where it differs from {rival}"
        yield _too_few("In effect only {} " + where, differing, LEAST_DIFFERING_ROWS)
    if not outcomes.variance:
        yield Doubt("Every row has the same outcome, so nothing tells one policy from another.")
    elif clicks < LEAST_CLICKS:
        yield _too_few("In effect only {} clicks or other telling outcomes bear on it", clicks, LEAST_CLICKS)
    if evidence.clusters and rows >= LEAST_ROWS and differing >= LEAST_DIFFERING_ROWS:
        clusters = min(evidence.clusters.clusters(name) for name in ("weights", "favoured", "avoided"))
        if clusters < LEAST_CLUSTERS:
            yield _too_few("In effect its evidence comes from only {} clusters", clusters, LEAST_CLUSTERS)


def _too_few(sentence: str, count: float, least: int) -> Doubt:
    shown = f"{count:.2g}" if count < 9.9 else str(int(count))
    return Doubt(f"{sentence.replace('{}', shown, 1)}; a verdict needs {least}.", least / count if count else inf)


def weight_doubts(outcomes: Outcomes, evidence: Evidence) -> Iterator[Doubt]:
    """Signs that the log cannot speak for the policy however long it grows."""
    missing, error = evidence.shortfall(outcomes)
    unsupported = evidence.unsupported / outcomes.events
    if unsupported > WEIGHT_TOLERANCE:
        yield Doubt(f"It sends {unsupported:.0%} of traffic to actions that the log never shows.")
    elif abs(missing) > max(WEIGHT_TOLERANCE * outcomes.events, 3 * error):
        cause = "it takes actions that production rarely or never took there, or " if missing > 0 else ""
        mean = 1 - missing / outcomes.events
        yield Doubt(f"Its weights average {mean:.3g} and should average 1: {cause}the probabilities are wrong.")
    elif missing - 3 * error > evidence.sums.avoided.total / 2 > 0:
        yield Doubt("Most of the traffic that it moves goes to actions which production rarely or never took there.")
