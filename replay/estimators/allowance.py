"""How far a log's flaws widen a comparison, and whether they are what leaves it undecided."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from math import inf

from replay.estimators.beta import Interval
from replay.estimators.gates import Doubt
from replay.estimators.unaccounted import BALANCE, Flaw, Margin, Straying

MOST_UNACCOUNTED = 0.25  # Beyond this share of its weight, the log is not about the policy at all.
ROUNDING = "Rounding of the probabilities could account for the lift. Log them with more decimals."


@dataclass(frozen=True)
class Side:
    """One of the two things compared."""

    value: float
    flaws: Sequence[Flaw]

    @classmethod
    def of_production(cls, value: float, flaws: Sequence[Flaw]) -> Side:
        return cls(value, [replace(flaw, policy=flaw.production) for flaw in flaws if flaw.production])


@dataclass(frozen=True)
class Allowance:
    straying: Straying
    ours: Side
    theirs: Side
    rounding: float  # The error that rounded probabilities add to the lift.

    def margin(self, side: Side) -> Margin:
        return self.straying.margin(side.flaws, side.value)

    def widened(self, lift: Interval) -> Interval:
        return (self.margin(self.ours) - self.margin(self.theirs)).around(lift.widened(self.rounding))

    @property
    def grave(self) -> list[str]:
        """The flaws that leave the log too little to say of either side."""
        return [flaw.reason for _, flaw in self._clearest() if flaw.certain and flaw.share >= MOST_UNACCOUNTED]

    def explain(self, sampled: Interval, is_gated: bool) -> tuple[list[Doubt], list[str]]:
        """The flaws that decide the matter, or failing those, the ones that were allowed for.

        `is_gated` says that something else withholds the verdict already.
        """
        reach, is_decided = (sampled.high - sampled.low) / 2, self.widened(sampled).excludes_zero
        sized, cost_the_verdict = self._clearest(), sampled.excludes_zero and not is_decided
        largest = max((size for size, _ in sized), default=0.0)
        least = min(reach / 20, largest / 2 if cost_the_verdict else inf)
        material = [(size, flaw) for size, flaw in sized if size > (0 if flaw.certain else least)]
        is_grave = any(
            flaw.certain and (flaw.share >= MOST_UNACCOUNTED or (not is_decided and size > reach / 2))
            for size, flaw in material
        )
        if not (cost_the_verdict or is_grave or is_gated):
            return [], [flaw.reason for _, flaw in material]
        deciding = [Doubt(flaw.reason, inf if flaw.certain and size > reach / 2 else 1.0) for size, flaw in material]
        is_rounding = cost_the_verdict and not is_gated and not sampled.widened(self.rounding).excludes_zero
        return deciding + [Doubt(ROUNDING)] * is_rounding, []

    def _clearest(self) -> list[tuple[float, Flaw]]:
        """The flaws to speak of, each with the most that it alone could do.

        Among views of the same weight, those are the first of the log's, and of the policy's, to show much of it.
        """
        sized = [
            (max(astuple(self.straying.margin([flaw], side.value))), flaw)
            for side in (self.ours, self.theirs)
            for flaw in side.flaws
        ]
        clearest: dict[tuple[str, bool], tuple[float, Flaw]] = {}
        for size, flaw in sized:
            if size >= 0.4 * max(each for each, other in sized if other.kind == flaw.kind):
                clearest.setdefault((flaw.kind, flaw.of_log), (size, flaw))
        # Repeats and skipped rows upset the balance too, so causes come before that.
        return sorted(clearest.values(), key=lambda pair: (pair[1].kind == BALANCE, not pair[1].of_log))
