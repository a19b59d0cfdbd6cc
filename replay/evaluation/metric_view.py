"""Further metrics and guardrails in words and tables."""

from collections.abc import Iterable
from dataclasses import dataclass

from replay.errors import listed
from replay.estimators.beta import Interval
from replay.estimators.ratios import Metric
from replay.evaluation.estimates import Estimates, PolicyResult
from replay.evaluation.guardrails import Guardrail
from replay.render.document import Notes, Table
from replay.render.figures import Figures, percent, percents

STATES = {True: "holds", False: "fails", None: "cannot be told"}


def shared(sentences: Iterable[tuple[str, str]]) -> list[str]:
    """Each sentence once, after the policies that it is about."""
    names: dict[str, list[str]] = {}
    for name, sentence in sentences:
        names.setdefault(sentence, []).append(name)
    return [f"{listed(who, 4)}: {sentence}" for sentence, who in names.items()]


def lift_cells(found: Metric | PolicyResult, figures: Figures, is_relative: bool) -> list[str]:
    """The value, the lift, the relative lift, and the interval of the one or the other."""
    lift, relative = found.lift, found.relative_lift if is_relative else None
    interval = percents(relative.low, relative.high) if relative else figures.lifts(lift.low, lift.high)
    return [figures.value(found.value), figures.lift(lift.value), percent(relative.value) if relative else "", interval]


def guardrail_clause(policy: PolicyResult) -> str:
    """What follows "it", such as "breaks the limit on hide"."""
    broken, open_ = ([each.metric for each in policy.guardrails if each.holds is state] for state in (False, None))
    if broken:
        return f"breaks the limit on {listed(dict.fromkeys(broken), 3)}"
    if open_:
        return f"is not shown to keep the limit on {listed(dict.fromkeys(open_), 3)}"
    return (
        "keeps every guardrail" if len(policy.guardrails) > 1 else f"keeps the limit on {policy.guardrails[0].metric}"
    )


@dataclass(frozen=True)
class MetricView:
    result: Estimates
    main: Figures

    def blocks(self) -> list[Table | Notes]:
        reasons = (
            (policy.name, f"{each.rule}: {reason}")
            for policy in self.result.contenders
            for each in policy.guardrails
            for reason in each.reasons
            if reason not in policy.reasons
        )
        return [
            self._guardrails(),
            Notes("Why a guardrail cannot be told", shared(reasons), qualifies=True),
            self._metrics(),
        ]

    def _figures(self, name: str) -> Figures:
        result = self.result
        if name not in result.logged_metrics:
            return self.main
        lifts = [found.lift for policy in result.contenders if (found := policy.metrics[name])]
        widths = (each.high - each.low for each in (result.logged_metrics[name], *lifts) if each)
        return Figures.resolving(min(filter(None, widths), default=0.0), name in result.rates)

    def _guardrails(self) -> Table:
        rows = [
            [policy.name, rail.rule, self._limited(rail, policy), STATES[found.holds]]
            for policy in self.result.ranked
            for rail, found in zip(self.result.guardrails, policy.guardrails, strict=False)
        ]
        caption = (
            f"A guardrail holds if its whole {self.result.interval_title} is within the limit, and fails if all of it"
            " is beyond."
        )
        return Table("Guardrails", ["policy", "guardrail", "measured", "result"], rows, "llrl", caption, qualifies=True)

    def _limited(self, rail: Guardrail, policy: PolicyResult) -> str:
        found: Interval | None = rail.limited(policy.metric(rail.metric))
        if found is None:
            return ""
        figures = self._figures(rail.metric)
        shown = {"relative_lift": percent, "lift": figures.lift, "interval": figures.value}[rail.of]
        unit = " points" * (rail.of == "lift" and figures.is_rate)
        return f"{shown(found.value)} ({shown(found.low)} to {shown(found.high)}){unit}"

    def _metrics(self) -> Table:
        result, rows = self.result, []
        for name, logged in result.logged_metrics.items():
            figures = self._figures(name)
            rows.append([name, figures.value(logged.value) if logged else "unknown", "", "", ""])
            for policy in result.ranked:
                found, is_baseline = policy.metrics[name], policy.name == result.settings.baseline_policy
                cells = lift_cells(found, figures, is_relative=True) if found else ["unknown", "", "", ""]
                rows.append([f"  {policy.name}", *(cells[:1] + [""] * 3 if is_baseline else cells)])
        caption = "Each metric's own line gives production's value. A ratio is unknown if its denominator could be 0."
        caption = caption if any("unknown" in row for row in rows) else caption.partition(" A ratio")[0]
        return Table("Metrics", ["metric", "value", "lift", "relative", result.interval_title], rows, caption=caption)
