"""An evaluation in words and tables: the answer first, then the grounds for it."""

from dataclasses import dataclass
from functools import cached_property

from replay.errors import listed
from replay.evaluation.estimates import Estimates, PolicyResult
from replay.evaluation.metric_view import MetricView, guardrail_clause, lift_cells, shared
from replay.evaluation.plots import plots_of
from replay.render.document import Document, Notes, Table, Tone
from replay.render.figures import Figures, percent, percents

NO_VERDICT = " Not enough data: the log has too few useful rows, or a fault that could account for the lift."


def describe_evaluation(result: Estimates) -> Document:
    view = _View(result)
    answer: list[Table | Notes] = [view.verdicts(), view.reasons(), view.choice(), *metric_blocks(result)]
    answer += [view.outlooks(), view.caveats(), readings_of(result.settings.readings), view.segments()]
    settings = {"reward model": result.settings.reward_model, "action groups": result.settings.action_groups}
    return Document(
        "Evaluation",
        view.headline() + " (Propensities were estimated.)" * (result.settings.propensities == "estimated"),
        [*answer, view.values(), view.estimates(), result.tally.left_out],
        plots_of(result, view.figures),
        view.tone,
        [*result.source, ("rows", f"{result.rows:,}"), *((name, text) for name, text in settings.items() if text)],
    )


def metric_blocks(result: Estimates) -> list[Table | Notes]:
    return MetricView(result, _View(result).figures).blocks()


def readings_of(readings: dict[str, str]) -> Notes:
    return Notes("How each model was read", [f"{name} is {reading}." for name, reading in readings.items()])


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
        return self.result.contenders

    @property
    def tone(self) -> Tone:
        if self.result.passes():
            return "good"
        are_bad = (each.verdict == "worse" or False in (g.holds for g in each.guardrails) for each in self.contenders)
        return "bad" if all(are_bad) and self.contenders else "neutral"

    def headline(self) -> str:
        winners, policies = self.result.better, self.contenders
        if not winners:
            return self._no_winner() + self._on_guardrails()
        first, *others = winners
        sentence = f"{first.name} beats {self.rival}: {self._contrast(first)}"
        if first.guardrails:
            sentence += f", {'and' if first.keeps_guardrails else 'but'} it {guardrail_clause(first)}"
        if not (names := [each.name for each in others if each.keeps_guardrails]):
            return f"{sentence}." + self._on_guardrails() * (len(policies) > 1 and not first.keeps_guardrails)
        if first.keeps_guardrails:
            return f"{sentence}. So {'does' if len(names) == 1 else 'do'} {listed(names, 3)}."
        return f"{sentence}. Better and within every limit: {listed(names, 3)}."

    def _no_winner(self) -> str:
        policies = self.contenders
        verdicts = {each.verdict for each in policies}
        subject = policies[0].name if len(policies) == 1 else "any policy"
        if verdicts == {"not enough data"}:
            return f"This log cannot tell whether {subject} beats {self.rival}."
        if verdicts == {"worse"} and len(policies) == 1:
            return f"{subject} is worse than {self.rival}: {self._contrast(policies[0])}."
        if verdicts == {"worse"}:
            return f"Every policy is worse than {self.rival}."
        if len(policies) == 1:
            return f"No clear difference between {subject} and {self.rival}: {self._contrast(policies[0])}."
        return f"No policy is shown to beat {self.rival}."

    def _on_guardrails(self) -> str:
        if not self.result.guardrails:
            return ""
        if len(self.contenders) == 1:
            return f" It {guardrail_clause(self.contenders[0])}."
        keepers = [each.name for each in self.contenders if each.keeps_guardrails]
        return f" Within every limit: {listed(keepers, 3)}." if keepers else " No policy is shown to keep every limit."

    def _contrast(self, policy: PolicyResult) -> str:
        result, figures, relative = self.result, self.figures, policy.relative_lift
        measure = f"{result.outcome} rate" if result.is_rate else f"mean {result.outcome}"
        change = f" ({percent(relative.value)}; {percents(relative.low, relative.high)})" if relative else ""
        return (
            f"{measure} {figures.value(policy.value)} against {figures.value(policy.value - policy.lift.value)}{change}"
        )

    @cached_property
    def _is_relative(self) -> bool:
        return all(each.relative_lift for each in self.contenders)

    def _row(self, policy: PolicyResult) -> list[str]:
        if policy.name == self.result.settings.baseline_policy:
            return [policy.name, self.figures.value(policy.value), "", "", "", "baseline"]
        return [policy.name, *lift_cells(policy, self.figures, self._is_relative), policy.verdict]

    def _header(self, first: str) -> list[str]:
        return [first, "value", "lift", "relative" * self._is_relative, self.result.interval_title, "verdict"]

    def verdicts(self) -> Table:
        result, count = self.result, len(self.contenders)
        unit = "slot" if result.settings.page_model else "event"
        if result.pages:
            slots = result.events / result.pages
            unit = "page" if abs(slots - 1) < 1e-9 else f"slot, with {slots:.3g} slots to a page"
        caption = f"Value: {result.outcome} per {unit}; {'higher' if result.higher_is_better else 'lower'} is better."
        caption += f" Lift: the difference from {self.rival}{', in percentage points' * result.is_rate}."
        caption += f" The intervals hold for the {count} policies together." * (count > 1)
        caption += " They stay valid as the log grows." * (result.settings.interval == "anytime")
        caption += NO_VERDICT * any(each.verdict == "not enough data" for each in self.contenders)
        rows = [["production", self.figures.value(result.logged.value), *[""] * 4], *map(self._row, result.ranked)]
        return Table("", self._header("policy"), rows, "lrrrrl", caption)

    def choice(self) -> Notes:
        result, picked = self.result, self.result.picked
        if len(self.contenders) < 2:
            return Notes("", [])
        if not picked.tied:
            return Notes("Which is best", [f"{picked.name} is best. Every other policy is shown to be worse."])
        found, sign = result[picked.name], 1 if result.higher_is_better else -1
        is_passed = any(sign * result[name].lift.value > sign * found.lift.value for name in picked.tied)
        best = "the best estimate" + " among those that the log can judge" * is_passed
        items = [f"{picked.name} has {best}, but the log cannot tell it from {listed(picked.tied, 8)}."]
        if self.figures.lift(picked.lift) != self.figures.lift(found.lift.value):
            expected, seen = self.figures.lift(picked.lift), self.figures.lift(found.lift.value)
            if picked.relative_lift is not None and found.relative_lift:
                expected, seen = percent(picked.relative_lift), percent(found.relative_lift.value)
            items.append(f"The best of several estimates is partly luck. Expect a lift of {expected}, and not {seen}.")
        return Notes("Which is best", items)

    def reasons(self) -> Notes:
        reasons = ((policy.name, reason) for policy in self.contenders for reason in policy.reasons)
        return Notes("Why there is no verdict", shared(reasons), qualifies=True)

    def outlooks(self) -> Notes:
        size, items = self.figures.size, []
        for policy in self.contenders:
            if (outlook := policy.outlook) and outlook.rows_needed:
                now = f"a lift of {size(outlook.detectable_lift)}" if outlook.detectable_lift else "no lift"
                items.append(
                    f"{policy.name}: this log could detect {now}. A lift of"
                    f" {size(outlook.target_lift)} would take about {outlook.rows_needed:,} rows."
                )
        return Notes("How much more data", items)

    def values(self) -> Table:
        result, values, lifts = self.result, self.figures.values, self.figures.lifts
        rows = [["production", values(result.logged.low, result.logged.high), "", "", ""]]
        for each in result.ranked:
            lift = lifts(each.lift.low, each.lift.high) * (each.name != result.settings.baseline_policy)
            rows.append([each.name, values(each.low, each.high), lift, f"{each.ess:,.0f}", f"{each.mean_weight:.3g}"])
        caption = (
            f"Value and lift have {result.interval_title}s. A row's importance weight is the policy's probability of"
            " the logged action over production's. Weights should average about 1. Effective rows is the effective"
            " sample size: the number of unweighted rows that would give as much evidence."
        )
        return Table("Evidence", ["policy", "value", "lift", "effective rows", "mean weight"], rows, caption=caption)

    def estimates(self) -> Table:
        """IPS and SNIPS alone would only repeat the headline."""
        policies = self.result.ranked
        rows = [
            [
                each.name * (not number),
                name + " (headline)" * (name == each.estimator),
                self.figures.value(estimate),
                "" if name not in each.thresholds else f"{each.thresholds[name] or float('inf'):,.0f}",
            ]
            for each in policies
            for number, (name, estimate) in enumerate(each.estimates.items())
            if len(each.estimates) > 2
        ]
        tuned = "chosen threshold" if policies[0].thresholds else ""
        return Table("Estimates", ["policy", "estimator", "value", tuned], rows, "llrr")

    def segments(self) -> Table:
        result, rows = self.result, []
        for part in result.segments:
            label = "(empty)" if part.segment is None else part.segment
            rows.append([f"{label} ({part.rows:,} rows)", self.figures.value(part.logged.value), *[""] * 4])
            rows += [[f"  {name}", *cells] for name, *cells in map(self._row, part.policies)]
        caption = "Each segment's own line gives production's value. The intervals hold for all segments together."
        return Table(f"By {result.settings.by}", self._header("segment"), rows, "lrrrrl", caption)

    def caveats(self) -> Notes:
        result = self.result
        items = shared((each.name, each.assumes) for each in result.policies if each.assumes)
        allowances = ((each.name, reason) for each in result.policies for reason in each.allowances)
        items += shared(
            (name, f"The intervals were widened to allow for this. {reason}") for name, reason in allowances
        )
        items += result.notes
        if any(each.estimator == "adjusted" for each in result.policies):
            items.append(f"The context predicts part of {result.outcome}. Adjusting for it narrowed the intervals.")
        if cluster := result.settings.cluster:
            items.append(f"Rows that share a {cluster} may be correlated, and the intervals allow for that.")
        for policy in result.policies:
            if policy.rough and policy.verdict in ("better", "worse"):
                items.append(f"{policy.name}: the verdict rests on few outcomes, so the size of the lift is rough.")
        return Notes("Keep in mind", items, qualifies=True)
