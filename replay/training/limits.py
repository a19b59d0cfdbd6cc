"""What a policy's limits came to, on rows that they were not fitted on."""

from dataclasses import asdict, dataclass

import numpy as np

from replay.arrays import Floats, Json
from replay.estimators.beta import Interval
from replay.evaluation.traffic import Traffic, sent
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.passes import Both
from replay.policies.constrained import Constrained, Constraints
from replay.render.document import Table
from replay.render.figures import Figures

SHOWN_ACTIONS = 8


@dataclass(frozen=True)
class Reached:
    constraints: Constraints
    shares: dict[str, float]  # Of the actions that are named in a limit, and of those that get most traffic.
    change: float  # The share of production's traffic that moves.
    cost: Interval | None  # The policy's lift over itself with no limits. None where no rows were held out.

    @classmethod
    def of(cls, policy: Constrained, log: Log, cost: Interval | None) -> Reached:
        def measured(batch: Batch) -> Both[Traffic, Floats]:
            chances = policy.probabilities(batch)
            left = (1 - batch.at_logged(chances) / batch.propensity).clip(0)
            return Both(Traffic.of(batch, {"": sent(batch, chances)}), batch.events @ np.column_stack([left, left**0]))

        both, _ = log.fold(measured, policy.needs)
        (moved, events), traffic = both.second.tolist(), both.first
        shares = dict(zip(traffic.ids, (traffic.policies.get("", np.zeros(0)) / events).tolist(), strict=True))
        heaviest = sorted(shares, key=lambda id: -shares[id])[:SHOWN_ACTIONS]
        shown = dict.fromkeys([*(id for id in heaviest if shares[id]), *policy.constraints.named] if shares else [])
        return cls(policy.constraints, {id: shares.get(id, 0.0) for id in shown}, moved / events, cost)

    def to_dict(self) -> Json:
        reached = {"shares": self.shares, "change": self.change, "cost": self.cost and asdict(self.cost)}
        return self.constraints.to_dict() | reached

    def table(self, figures: Figures) -> Table:
        limits, rows = self.constraints, []
        for (id, share), most in zip(self.shares.items(), limits.ceilings(self.shares), strict=True):
            rows.append([f"share of {id}", f"{share:.1%}", "banned" if not most else f"{most:.1%}" * bool(most < 1)])
        most_change = "" if limits.max_change is None else f"{limits.max_change:.1%}"
        rows.append(["production's traffic that moves", f"{self.change:.1%}", most_change])
        caption = "These are measured on the training rows."
        if cost := self.cost:
            caption = (
                "These are measured on the held-out rows, so a share may pass its limit by chance. Against the same"
                " policy with no limits,"
            )
            caption += f" its lift is {figures.lift_within(cost.value, cost.low, cost.high)}."
        return Table("Limits", ["", "reached", "limit"], rows, caption=caption)
