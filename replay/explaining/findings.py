"""What an explanation found. Every figure is in the outcome's own unit and sign."""

from dataclasses import dataclass

from replay.estimators.beta import Interval
from replay.estimators.verdict import Verdict
from replay.evaluation.result import Evaluation
from replay.explaining.importance import Importance
from replay.training.trained import Trained

RULES, POLICY = "the rules", "the policy"


@dataclass(frozen=True)
class JudgedRule:
    """Its figures are for its own rows, and are None if no judged row met it."""

    when: str
    action: str
    share: float  # Of the whole log's traffic.
    rows: int = 0  # That were judged.
    value: float | None = None
    logged: float | None = None  # Production's value.
    lift: Interval | None = None
    relative_lift: Interval | None = None
    verdict: Verdict = "not enough data"


@dataclass(frozen=True, repr=False)
class Explained[Made: Trained]:
    policy: Made  # The rules, as a policy in their own right.
    rules: list[JudgedRule]  # The largest share first.
    columns: list[Importance]
    kept: float | None  # The share of the policy's lift that the rules keep. None unless that lift is clear.
    sql: str
    evaluation: Evaluation  # Of the rules and the policy, against production.
    gap: Interval  # The rules' value less the policy's.
    left_out: list[str]  # The columns that no rule can test.
    is_flattering: bool  # The policy was trained on the judged rows.
    notes: list[str]
    source: list[tuple[str, str]]

    @property
    def importance(self) -> dict[str, float]:
        """By column, the most important first. The shares add up to 1, unless no column matters."""
        return {each.column: each.share for each in self.columns}
