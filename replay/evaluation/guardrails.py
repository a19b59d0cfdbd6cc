"""Limits that a policy must keep, such as hide<=+5%."""

import re
from dataclasses import dataclass
from typing import Literal

from replay.errors import ReplayError
from replay.estimators.beta import Interval
from replay.estimators.ratios import Metric

_RULE = r"\s*(?P<metric>.+?)\s*(?P<side><=?|>=?|≤|≥)\s*(?P<sign>[-+−]?)\s*"
_RULE += r"(?P<size>(\d+\.?\d*|\.\d+)(e-?\d+)?)\s*(?P<percent>%?)\s*"
FORMS = "hide<=+5% limits the relative lift, hide<=+0.001 the lift, and hide<=0.02 the value itself"


@dataclass(frozen=True)
class GuardrailResult:
    rule: str
    metric: str
    holds: bool | None  # None where the log cannot tell.
    reasons: list[str]  # Why it cannot.


@dataclass(frozen=True)
class Guardrail:
    rule: str
    metric: str
    is_ceiling: bool
    limit: float
    of: Literal["relative_lift", "lift", "interval"]
    may_be_level: bool = False  # A bare minus sign marks a lift, but could be a negative metric's level.

    @classmethod
    def parse(cls, rule: str) -> Guardrail:
        if not isinstance(rule, str) or not (found := re.fullmatch(_RULE, rule)):
            raise ReplayError(
                f"The guardrail {rule!r:.60} must be a metric, <= or >=, and a limit: {FORMS}."
                " In a shell, put it in quotes."
            )
        size = float(found["size"]) * (-1 if found["sign"] in ("-", "−") else 1)
        is_ceiling, name = found["side"][0] in "<≤", found["metric"]
        if (told := re.fullmatch(r"(value|lift)\((.+)\)", name)) and not found["percent"]:
            return cls(rule, told[2].strip(), is_ceiling, size, "lift" if told[1] == "lift" else "interval")
        if not found["sign"] and ((size and found["percent"]) or found["size"] + found["percent"] == "0"):
            raise ReplayError(
                f"The guardrail {rule!r} could limit a change or a level. Give a change its sign, and a level its"
                f" decimals: {FORMS}."
            )
        if found["percent"] and size:
            return cls(rule, name, is_ceiling, size / 100, "relative_lift")
        return cls(rule, name, is_ceiling, size, "lift" if found["sign"] or found["percent"] else "interval", size < 0)

    def limited(self, metric: Metric | None) -> Interval | None:
        """The figure that it limits."""
        return getattr(metric, self.of) if metric else None

    def judged(self, metric: Metric | None, objections: list[str]) -> GuardrailResult:
        """It holds or fails only if the whole interval lies on that side of the limit."""
        figure, holds = self.limited(metric), None
        if metric and self.may_be_level and metric.value < metric.lift.value:
            limit_text = f"{'<=' if self.is_ceiling else '>='}{self.limit:g}"
            forms = f"value({self.metric}){limit_text} or lift({self.metric}){limit_text}"
            objections = [
                *objections,
                f"{self.metric} is negative, so the limit could be a level or a change. Write {forms}.",
            ]
        elif metric and figure is None:
            advice = f"Limit its lift, as in lift({self.metric})<=0.001."
            objections = [*objections, f"Production's {self.metric} could be 0, so it has no relative lift. {advice}"]
        elif figure is None:
            objections = [*objections, f"The denominator of {self.metric} could be 0, as far as this log shows."]
        elif not objections:
            low, high = (figure.low, figure.high) if self.is_ceiling else (-figure.high, -figure.low)
            limit = self.limit if self.is_ceiling else -self.limit
            holds = True if high <= limit else False if low > limit else None
            objections = ["Its interval lies on both sides of the limit."] * (holds is None)
        return GuardrailResult(self.rule, self.metric, holds, objections)
