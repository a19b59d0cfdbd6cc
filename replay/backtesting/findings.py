"""What a backtest found. Every figure is in the outcome's own unit and sign."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from replay.arrays import Json
from replay.backtesting.walk import Retraining
from replay.estimators.beta import Interval
from replay.estimators.verdict import Verdict
from replay.evaluation.estimates import PolicyResult
from replay.evaluation.result import Evaluation
from replay.policies.base import TargetPolicy
from replay.training.trained import Trained


@dataclass(frozen=True)
class JudgedPeriod:
    name: str
    start: datetime
    rows: int
    training_rows: int
    retraining: Retraining  # How its policy was brought up to date.
    policy: TargetPolicy
    logged: Interval
    judged: PolicyResult
    never_retrained: float  # The first period's policy, on these rows.

    def to_dict(self) -> Json:
        own = {"start": self.start.isoformat(), "rows": self.rows, "training_rows": self.training_rows}
        own |= {"retraining": self.retraining, "logged": asdict(self.logged)}
        judged = {key: value for key, value in self.judged.to_dict().items() if key != "name"}
        return own | judged | {"never_retrained": self.never_retrained}


@dataclass(frozen=True)
class NeverRetrained:
    """The first period's policy, on the rows of all the periods."""

    value: float
    low: float
    high: float
    lift: Interval  # Of retraining over it, row by row.
    verdict: Verdict  # On retraining.
    reasons: list[str]


@dataclass(frozen=True, repr=False)
class Walked[Made: Trained](Evaluation):
    """The evaluation is of all the periods together."""

    periods: list[JudgedPeriod]
    never_retrained: NeverRetrained
    policy: Made  # The last period's.
    every: str
    delay: timedelta
