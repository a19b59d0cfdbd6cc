"""An evaluation in words and tables: the answer first, then the grounds for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from replay.errors import listed
from replay.evaluation.estimates import Estimates, PolicyResult
from replay.evaluation.plots import plots_of
from replay.render.document import Document, Notes, Table, Tone
from replay.render.figures import Figures


def describe_evaluation(result: Estimates) -> Document:
    view = _View(result)
    answer: list[Table | Notes] = [view.verdicts(), view.reasons(), view.outlooks(), view.caveats()]
    answer += [readings_of(result.settings.readings), view.segments()]
    settings = {"reward model": result.settings.reward_model}
    return Document(
        "Evaluation",
        view.headline() + " (Propensities were estimated.)" * (result.settings.propensities == "estimated"),
        [*answer, view.values(), view.estimates(), result.tally.left_out],
        plots_of(result, view.figures),
        view.tone,
        [*result.source, ("rows", f"{result.rows:,}"), *((name, text) for name, text in settings.items() if text)],
    )


def readings_of(readings: dict[str, str]) -> Notes:
    return Notes("How each model was read", [f"{name} is {reading}." for name, reading in readings.items()])


def _shared(sentences: Iterable[tuple[str, str]]) -> list[str]:
    """Each sentence once, after the policies that it is about."""
    names: dict[str, list[str]] = {}
    for name, sentence in sentences:
        names.setdefault(sentence, []).append(name)
    return [f"{listed(who, 4)}: {sentence}" for sentence, who in names.items()]


@dataclass(frozen=True)
class _View:
    result: Estimates

    @cached_property
    def figures(self) -> Figures:
        widths = [self.result.logged.high - self.result.logged.low]
        widths += [each.lift.high - each.lift.low for each in self.result.policies if each.verdict != "not enough data"]
        return Figures.resolving(min(filter(None, widths), default=0.0), self.result.is_rate)

    @property
    def rival(self) -> str:
        return self.result.settings.baseline_policy or "production"

    @property
    def contenders(self) -> list[PolicyResult]:
        return [each for each in self.result.policies if each.name != self.result.settings.baseline_policy]

    @property
    def level(self) -> str:
        return f"{self.result.settings.confidence * 100:.10g}%"

    @property
    def tone(self) -> Tone:
        verdicts = {each.verdict for each in self.contenders}
        return "good" if "better" in verdicts else "bad" if verdicts == {"worse"} else "neutral"

    def headline(self) -> str:
        winners, policies = self.result.better, self.contenders
        if winners:
            others = f" So {'does' if len(winners) == 2 else 'do'} {listed((w.name for w in winners[1:]), 3)}."
            return f"{winners[0].name} beats {self.rival}: {self._contrast(winners[0])}." + others * (len(winners) > 1)
        verdicts = {each.verdict for each in policies}
        subject = policies[0].name if len(policies) == 1 else "any policy"
        if verdicts == {"not enough data"}:
            return f"This log cannot tell whether {subject} beats {self.rival}: not enough data."
        if verdicts == {"worse"} and len(policies) == 1:
            return f"{subject} is worse than {self.rival}: {self._contrast(policies[0])}."
        if verdicts == {"worse"}:
            return f"Every policy is worse than {self.rival}."
        if len(policies) == 1:
            return f"No clear difference between {subject} and {self.rival}: {self._contrast(policies[0])}."
        return f"No policy is shown to beat {self.rival}."

    def _contrast(self, policy: PolicyResult) -> str:
        result, figures, before = self.result, self.figures, policy.value - policy.lift.value
        measure = f"{result.outcome} rate" if result.is_rate else f"mean {result.outcome}"
        # A relative change means something only for an outcome that is clearly above 0.
        is_positive = before > 0 and min(policy.low, result.logged.low) > 0
        change = (
            f" ({policy.lift.value / before:+.1%})" if is_positive and abs(policy.lift.value) > before / 1e3 else ""
        )
        return f"{measure} {figures.value(policy.value)} against {figures.value(before)}{change}"

    def _row(self, policy: PolicyResult) -> list[str]:
        figures, lift = self.figures, policy.lift
        if policy.name == self.result.settings.baseline_policy:
            return [policy.name, figures.value(policy.value), "", "", "baseline"]
        shown = figures.value(policy.value), figures.lift(lift.value), figures.lifts(lift.low, lift.high)
        return [policy.name, *shown, policy.verdict]

    def _header(self, first: str) -> list[str]:
        return [first, "value", "lift", f"{self.level} interval", "verdict"]

    def verdicts(self) -> Table:
        result, count = self.result, len(self.contenders)
        caption = f"Value: {result.outcome} per event; {'higher' if result.higher_is_better else 'lower'} is better."
        caption += f" Lift: the difference from {self.rival}{', in percentage points' * result.is_rate}."
        caption += f" The intervals hold for the {count} policies together." * (count > 1)
        caption += " They stay valid as the log grows." * (result.settings.interval == "anytime")
        rows = [["production", self.figures.value(result.logged.value), "", "", ""], *map(self._row, result.policies)]
        return Table("", self._header("policy"), rows, "lrrrl", caption)

    def reasons(self) -> Notes:
        reasons = ((policy.name, reason) for policy in self.contenders for reason in policy.reasons)
        return Notes("Why there is no verdict", _shared(reasons))

    def outlooks(self) -> Notes:
        size, items = self.figures.size, []
        for policy in self.contenders:
            if (outlook := policy.outlook) and outlook.rows_needed:
                now = f"a lift of {size(outlook.detectable_lift)}" if outlook.detectable_lift else "no lift"
                items.append(
                    f"{policy.name}: this log could detect {now}. One of"
                    f" {size(outlook.target_lift)} would take about {outlook.rows_needed:,} rows."
                )
        return Notes("How much more data", items)

    def values(self) -> Table:
        result, values = self.result, self.figures.values
        rows = [["production", values(result.logged.low, result.logged.high), "", ""]]
        rows += [
            [each.name, values(each.low, each.high), f"{each.ess:,.0f}", f"{each.mean_weight:.3g}"]
            for each in result.policies
        ]
        header = ["policy", f"{self.level} interval of value", "effective rows", "mean weight"]
        return Table("Evidence", header, rows, caption="Weights average 1 where the log can speak for a policy.")

    def estimates(self) -> Table:
        """IPS and SNIPS alone would only repeat the headline."""
        policies = self.result.policies
        names = list(policies[0].estimates) if len(policies[0].estimates) > 2 else []
        rows = [
            [
                each.name if name == names[0] else "",
                name + " (headline)" * (name == each.estimator),
                self.figures.value(each.estimates[name]),
                "" if name not in each.thresholds else f"{each.thresholds[name] or float('inf'):,.0f}",
            ]
            for each in policies
            for name in names
        ]
        tuned = "chosen threshold" if policies[0].thresholds else ""
        return Table("Estimates", ["policy", "estimator", "value", tuned], rows, "llrr")

    def segments(self) -> Table:
        result, rows = self.result, []
        for part in result.segments:
            label = "(empty)" if part.segment is None else part.segment
            rows.append([f"{label} ({part.rows:,} rows)", self.figures.value(part.logged.value), "", "", ""])
            rows += [[f"  {name}", *cells] for name, *cells in map(self._row, part.policies)]
        caption = "Each segment's own line gives production's value. The intervals hold for all segments together."
        return Table(f"By {result.settings.by}", self._header("segment"), rows, "lrrrl", caption)

    def caveats(self) -> Notes:
        result = self.result
        items = _shared((each.name, each.assumes) for each in result.policies if each.assumes)
        allowances = ((each.name, reason) for each in result.policies for reason in each.allowances)
        items += _shared((name, f"The intervals allow for this: {reason}") for name, reason in allowances)
        items += result.notes
        if cluster := result.settings.cluster:
            items.append(f"Rows that share a {cluster} are taken to depend on each other.")
        for policy in result.policies:
            if policy.rough and policy.verdict in ("better", "worse"):
                items.append(f"{policy.name}: the verdict rests on few outcomes, so the size of the lift is rough.")
        return Notes("Keep in mind", items)
