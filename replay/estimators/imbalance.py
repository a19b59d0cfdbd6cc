"""The one flaw that a policy's own sums show: weights that do not average 1."""

from dataclasses import dataclass

import numpy as np

from replay.estimators.balance import credit, evidence_against, nearest_due, needed
from replay.estimators.evidence import Evidence
from replay.estimators.outcomes import Outcomes
from replay.estimators.unaccounted import BALANCE, CHANCE, Account, Flaw, Unaccounted, farthest_stray

# A shortfall needs no fault in the log, only traffic that production never tried, so less evidence will do.
# It takes a little more where the rule strays by over a standard deviation, since a false start then costs more.
ENOUGH_FOR_SHORTFALL = 4.2


@dataclass(frozen=True)
class Imbalance:
    mean_weight: float
    share: float  # What is taken to be real, beyond rounding and the traffic that is known to be unsupported.
    certain: bool
    uneven: float  # How far to credit that the weights do not average 1, for whatever reason.

    def flaws(self, account: Account) -> list[Flaw]:
        unsupported = account.unsupported
        parts = Unaccounted(self.share, account.filtered if self.share > 0 else None), Unaccounted(-unsupported)
        if unsupported > abs(self.share):
            share = f"{unsupported:.0%}" if unsupported >= 0.1 else f"{100 * unsupported:.2g}%"
            reason = f"It sends {share} of traffic to actions that the log never shows there. Let production try them."
            return [Flaw(BALANCE, reason, parts, of_log=False)]
        cause = "it takes actions that production rarely or never took there, or " * (self.share < 0)
        mean = f"{self.mean_weight:.{3 if abs(self.mean_weight - 1) > 0.02 else 5}g}"
        reason = f"Its importance weights average {mean} and should average 1: {cause}the probabilities are wrong."
        advice = account.advice if self.certain else CHANCE
        flaw = Flaw(BALANCE, f"{reason} {advice}", parts, certain=self.certain, of_log=False)
        return [flaw] if self.share and self.mean_weight else []


def imbalance(outcomes: Outcomes, evidence: Evidence, account: Account, design_effect: float = 1.0) -> Imbalance:
    total, error = evidence.sums.weights.total, evidence.shortfall(outcomes)[1]
    supported = min(max(total, outcomes.events * (1 - account.unsupported)), outcomes.events)
    due = float(nearest_due(total, supported, account.rounded.weight))
    dispersion, unit = design_effect * error**2 / total if total else 0.0, outcomes.logged.square / outcomes.events
    deviations = farthest_stray(outcomes) / outcomes.variance**0.5 if outcomes.variance else 0.0
    enough = ENOUGH_FOR_SHORTFALL + max(deviations - 1, 0.0) if total < due and not account.supported else needed(1)
    real, uneven = credit(evidence_against(total, np.array([due, outcomes.events]), dispersion, unit), enough).tolist()
    return Imbalance(total / outcomes.events, real * (total - due) / outcomes.events, real == 1, uneven)
