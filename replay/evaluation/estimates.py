"""What an evaluation found. Every figure is in the outcome's own unit and sign."""

from dataclasses import asdict, dataclass, field

from replay.arrays import Json
from replay.errors import ReplayError, suggestion
from replay.estimators.beta import Interval
from replay.estimators.dominance import WeightHistogram
from replay.estimators.verdict import Judgement
from replay.evaluation.traffic import Move
from replay.logs.tally import Tally


@dataclass(frozen=True, kw_only=True)
class PolicyResult(Judgement):
    name: str
    assumes: str | None = None  # Beside a verdict of better: what no log can show.
    traffic: list[Move] = field(default_factory=list)  # The largest changes, where its probabilities are known.
    histogram: WeightHistogram | None = field(default=None, repr=False)

    def to_dict(self) -> Json:
        return {"name": self.name} | {key: value for key, value in asdict(self).items() if key != "histogram"}


@dataclass(frozen=True)
class SegmentResult:
    """The rows with one value of the `by` column; None where it is empty."""

    segment: str | None
    rows: int
    logged: Interval
    policies: list[PolicyResult]

    def to_dict(self) -> Json:
        policies = [policy.to_dict() for policy in self.policies]
        return {"segment": self.segment, "rows": self.rows, "logged": asdict(self.logged), "policies": policies}


@dataclass(frozen=True)
class Settings:
    """How the log was evaluated."""

    confidence: float
    interval: str
    baseline_policy: str | None
    by: str | None
    cluster: str | None
    reward_model: str | None
    propensities: str  # "logged", "uniform", "estimated" or "logger"
    readings: dict[str, str]  # How each of the user's models was read, by the policy's name.


@dataclass(frozen=True, repr=False)
class Estimates:
    tally: Tally
    events: float
    outcome: str
    higher_is_better: bool
    is_rate: bool  # Every outcome is 0 or 1.
    logged: Interval
    policies: list[PolicyResult]
    segments: list[SegmentResult]
    settings: Settings
    notes: list[str]
    source: list[tuple[str, str]]

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def better(self) -> list[PolicyResult]:
        """The policies that were shown to be better, the best first."""
        winners = (policy for policy in self.policies if policy.verdict == "better")
        return sorted(winners, key=lambda policy: policy.value, reverse=self.higher_is_better)

    @property
    def any_better(self) -> bool:
        return bool(self.better)

    def __getitem__(self, name: str) -> PolicyResult:
        policies = {policy.name: policy for policy in self.policies}
        if name not in policies:
            raise ReplayError(f"No policy named {name!r} was evaluated. {suggestion(str(name), policies)}")
        return policies[name]
