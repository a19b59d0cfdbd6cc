"""What an evaluation found. Every figure is in the outcome's own unit and sign."""

from dataclasses import asdict, dataclass, field, replace

from replay.arrays import Json
from replay.errors import ReplayError, suggestion
from replay.estimators.beta import Interval
from replay.estimators.dominance import WeightHistogram
from replay.estimators.ratios import Metric
from replay.estimators.verdict import Judgement
from replay.evaluation.guardrails import Guardrail, GuardrailResult
from replay.evaluation.traffic import Move
from replay.logs.tally import Tally


@dataclass(frozen=True, kw_only=True)
class PolicyResult(Judgement):
    name: str
    metrics: dict[str, Metric | None] = field(default_factory=dict)  # None for a ratio whose bottom could be 0.
    guardrails: list[GuardrailResult] = field(default_factory=list)
    per_page: float | None = None  # Its value, over all the slots of a page.
    assumes: str | None = None  # Beside a verdict of better: what no log can show.
    traffic: list[Move] = field(default_factory=list)  # The largest changes, where its probabilities are known.
    histogram: WeightHistogram | None = field(default=None, repr=False)

    def metric(self, name: str) -> Metric | None:
        """By the name of a metric, of a ratio, or of the main outcome."""
        return self.metrics.get(name, Metric.of(self))

    @property
    def keeps_guardrails(self) -> bool:
        return all(each.holds for each in self.guardrails)

    def to_dict(self) -> Json:
        return {"name": self.name} | {key: value for key, value in asdict(self).items() if key != "histogram"}


@dataclass(frozen=True)
class SegmentResult:
    """The rows with one value of the `by` column; None where it is empty."""

    segment: str | None
    rows: int
    logged: Interval
    logged_metrics: dict[str, Interval | None]
    policies: list[PolicyResult]

    def to_dict(self) -> Json:
        return asdict(replace(self, policies=[])) | {"policies": [policy.to_dict() for policy in self.policies]}


@dataclass(frozen=True)
class Best:
    """The policy with the best estimate. Its lift is what to expect, less the luck that got it picked."""

    name: str
    tied: list[str]
    lift: float
    relative_lift: float | None


@dataclass(frozen=True)
class Settings:
    """How the log was evaluated."""

    confidence: float
    interval: str
    baseline_policy: str | None
    by: str | None
    cluster: str | None
    action_groups: str | None
    page_model: str | None
    slot_propensity: str | None
    reward_model: str | None
    propensities: str  # "logged", "uniform", "estimated" or "logger"
    readings: dict[str, str]  # How each of the user's models was read, by the policy's name.


@dataclass(frozen=True, repr=False)
class Estimates:
    tally: Tally
    events: float
    pages: float | None
    outcome: str
    higher_is_better: bool
    is_rate: bool  # Every outcome is 0 or 1.
    logged: Interval
    logged_metrics: dict[str, Interval | None]
    rates: list[str]  # The metrics that are 0 or 1.
    policies: list[PolicyResult]
    picked: Best
    guardrails: tuple[Guardrail, ...]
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
        return sorted(winners, key=lambda policy: policy.lift.value, reverse=self.higher_is_better)

    @property
    def any_better(self) -> bool:
        return bool(self.better)

    @property
    def best(self) -> str:
        return self.picked.name

    @property
    def tied_with_best(self) -> list[str]:
        """The policies that the log cannot show to be worse than the best."""
        return self.picked.tied

    @property
    def contenders(self) -> list[PolicyResult]:
        return [each for each in self.policies if each.name != self.settings.baseline_policy]

    @property
    def ranked(self) -> list[PolicyResult]:
        """The best first, and then the others by their estimates."""
        sign = -1 if self.higher_is_better else 1
        return sorted(self.policies, key=lambda each: (each.name != self.best, sign * each.lift.value))

    @property
    def interval_title(self) -> str:
        return f"{self.settings.confidence * 100:.10g}% interval"

    def passes(self, require_better: bool = True) -> bool:
        """Whether some policy was shown to keep every guardrail and, if that is required, to be better."""
        policies = self.better if require_better else self.contenders
        return not (require_better or self.guardrails) or any(each.keeps_guardrails for each in policies)

    def __getitem__(self, name: str) -> PolicyResult:
        policies = {policy.name: policy for policy in self.policies}
        if name not in policies:
            raise ReplayError(f"No policy named {name!r} was evaluated. {suggestion(str(name), policies)}")
        return policies[name]
