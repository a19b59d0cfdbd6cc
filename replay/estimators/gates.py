"""When to say "not enough data": the cases in which an interval's verdict would mislead, or its silence would."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from replay.estimators.evidence import Evidence
from replay.estimators.outcomes import Outcomes

LEAST_ROWS = 100
LEAST_CLICKS = 10
LEAST_DIFFERING_ROWS = 30
LEAST_CLUSTERS = 30
FEW_CLUSTERS = (
    "If one id stands for all unknown users, empty it. If the column does not identify users, say --cluster none."
)
PLAN = "`replay plan` says how much production would have to explore."
ROUNDING = 5e-3  # Weights this close to the rival's differ only by how the probabilities were written down.


@dataclass(frozen=True)
class Doubt:
    """A reason to give no verdict."""

    reason: str
    growth: float = inf  # how many times larger a log would remove it
    binding: bool = True  # Otherwise it yields to an interval that decides, and only explains one that does not.
    is_tie: bool = False  # The figures hold, and there is just nothing to tell apart.


def doubts(outcomes: Outcomes, evidence: Evidence, rival: str, is_same: bool) -> list[Doubt]:
    """Every rule that fires. `rival` names what the policy is compared with, and `is_same` says if it is that."""
    sums = evidence.sums
    if is_same or max(sums.favoured.largest, sums.avoided.largest) < ROUNDING:
        reason = f"On every logged row it acts just as {rival} does: there is no difference beyond rounding."
        return [Doubt(reason, is_tie=True)]
    if not sums.weights.total:
        return [Doubt(f"It never takes the action that was logged, so no row says anything about it. {PLAN}")]
    return list(_scarcity(outcomes, evidence, rival))


def _scarcity(outcomes: Outcomes, evidence: Evidence, rival: str) -> Iterator[Doubt]:
    sums = evidence.sums
    rows, clicks = sums.weights.effective_rows, outcomes.informative_rows(sums.weights)
    differing = min(sums.favoured.effective_rows, sums.avoided.effective_rows)
    is_thin = differing < LEAST_DIFFERING_ROWS
    if rows < LEAST_ROWS:
        worth = f"For this policy the {outcomes.rows:,} rows are worth only"
        yield _too_few(worth + " {} (the effective sample size)", rows, LEAST_ROWS, binding=is_thin)
    elif is_thin:
        where = f"rows show what happens where it differs from {rival}"
        few = _too_few("After weighting, only {} " + where, differing, LEAST_DIFFERING_ROWS)
        yield few if differing else Doubt(f"{few.reason} {PLAN}")
    if not outcomes.variance:
        yield Doubt("Every row has the same outcome, so nothing tells one policy from another.", is_tie=True)
    elif clicks < LEAST_CLICKS:
        yield _too_few(
            "After weighting, its estimate rests on only {} clicks or other rare outcomes", clicks, LEAST_CLICKS, False
        )
    if evidence.clusters and not is_thin:
        clusters = min(evidence.clusters.clusters(name) for name in ("weights", "favoured", "avoided"))
        if clusters < LEAST_CLUSTERS:
            few = _too_few("After weighting, its evidence comes from only {} clusters", clusters, LEAST_CLUSTERS)
            yield Doubt(f"{few.reason} {FEW_CLUSTERS}", few.growth)


def _too_few(sentence: str, count: float, least: int, binding: bool = True) -> Doubt:
    shown = f"{count:.2g}" if count < 9.9 else str(int(count))
    wanted = "needs" if binding else "seldom comes with fewer than"
    reason = f"{sentence.replace('{}', shown, 1)}; a verdict {wanted} {least}."
    return Doubt(reason, least / count if count else inf, binding)
