"""An evaluation in pictures. Verdicts differ by marker and by words, not by colour alone."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from replay.estimators.beta import Interval
from replay.estimators.dominance import OCTAVES
from replay.evaluation.estimates import Estimates, PolicyResult
from replay.evaluation.metric_view import STATES
from replay.render.axes import logarithmic
from replay.render.document import Plot
from replay.render.figures import Figures
from replay.render.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MARKS = {
    "better": ("#007a5a", "^"),
    "worse": ("#c4420c", "v"),
    "inconclusive": ("#0068a8", "o"),
    "not enough data": ("#777777", "x"),
}
MARKS |= {
    STATES[True]: MARKS["better"],
    STATES[False]: MARKS["worse"],
    STATES[None]: MARKS["not enough data"],
    "no guardrail": MARKS["inconclusive"],
}
MOST_LINES = 30
Line = tuple[str, Interval, str]  # A label, an interval and a verdict.


def plots_of(result: Estimates, figures: Figures) -> list[Plot]:
    rival = _label(result.settings.baseline_policy or "production")
    policies = [each for each in result.ranked if each.name != result.settings.baseline_policy] or result.policies
    best = (result.better or policies)[0]
    lifts = partial(_lifts, result, figures)
    reading = "Each bar is a confidence interval. One that stays clear of the dashed line shows a real difference."
    plots = [
        Plot("lift", f"Lift over {rival}", partial(lifts, [(p.name, p.lift, p.verdict) for p in policies]), reading),
        Plot(
            "value",
            "Value of each policy",
            partial(_values, result, figures),
            "Each bar is a confidence interval; the band is production's. Judge by the lift, which is more precise.",
        ),
        Plot(
            "weights",
            "How much each row counts",
            partial(_weights, policies[:6]),
            "Rows by importance weight. A few rows far to the right make an estimate unsteady.",
        ),
    ]
    if any(each and each.relative_lift for each in best.metrics.values()):
        caption = "Each bar is the confidence interval of a relative lift. A black stroke marks a guardrail's limit."
        plots.insert(
            1, Plot("metrics", f"{_label(best.name)} on every metric", partial(_metrics, result, best), caption)
        )
    if result.segments:
        lines = [
            (part.segment or "(empty)", each.lift, each.verdict)
            for part in result.segments
            for each in part.policies
            if each.name == best.name
        ]
        title = f"Lift of {_label(best.name)} by {_label(str(result.settings.by))}"
        plots.append(Plot("segments", title, partial(lifts, lines), reading))
    if moved := next((each for each in (best, *policies) if each.traffic), None):
        caption = "The share of traffic on the actions that gain or lose the most."
        plots.append(Plot("traffic", f"Where {_label(moved.name)} moves traffic", partial(_traffic, moved), caption))
    return plots


def _label(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 28 else text[:27] + "…"


def _forest(lines: Sequence[Line], reference: float, scale: float, ax: Axes) -> None:
    """A bar for each line, from the top down."""
    for verdict, (colour, marker) in MARKS.items():
        places = [place for place, line in enumerate(lines) if line[2] == verdict]
        if places:
            value, low, high = scale * np.array([[*vars(lines[place][1]).values()] for place in places]).T
            ax.errorbar(value, places, xerr=[value - low, high - value], fmt=marker, color=colour, label=verdict)
    ax.axvline(reference * scale, color="#444444", linestyle="--", linewidth=1)
    ticks = range(0, len(lines), len(lines) // MOST_LINES + 1)
    ax.set_yticks(ticks, [_label(lines[place][0]) for place in ticks])
    ax.set_ylim(len(lines) - 0.5, -0.5 - max(len(lines) / 6, 0.3))  # Headroom for the legend.
    ax.legend(loc="upper right", ncols=2, fontsize="small", framealpha=1, edgecolor="white")
    # One hopelessly wide bar would flatten those that have a verdict, so it may run off the edge.
    judged = [line[1] for line in lines if line[2] != "not enough data"]
    if judged:
        low, high = min(reference, *(i.low for i in judged)), max(reference, *(i.high for i in judged))
        left, right = ax.get_xlim()
        if high > low:
            ax.set_xlim(max(left, (2 * low - high) * scale), min(right, (2 * high - low) * scale))


def _direction(result: Estimates) -> str:
    return f"{'higher' if result.higher_is_better else 'lower'} is better"


def _lifts(result: Estimates, figures: Figures, lines: Sequence[Line], ax: Axes) -> None:
    _forest(lines, 0.0, figures.scale, ax)
    ax.set_xlabel(f"change in {_label(result.outcome)}{', points' * result.is_rate} ({_direction(result)})")


def _metrics(result: Estimates, policy: PolicyResult, ax: Axes) -> None:
    lines: list[Line] = []
    for name in dict.fromkeys([result.outcome, *policy.metrics]):
        if not (found := policy.metric(name)) or not found.relative_lift:
            continue
        states = {each.holds for each in policy.guardrails if each.metric == name}
        state = next((STATES[each] for each in (False, None, True) if each in states), "no guardrail")
        limits = [each.limit for each in result.guardrails if (each.metric, each.of) == (name, "relative_lift")]
        ax.vlines(100 * np.array(limits), len(lines) - 0.3, len(lines) + 0.3, color="black", linewidth=2)
        lines.append((name, found.relative_lift, state))
    _forest(lines, 0.0, 100.0, ax)
    ax.autoscale(axis="x")
    ax.set_xlabel("relative lift, %")


def _values(result: Estimates, figures: Figures, ax: Axes) -> None:
    logged, scale = result.logged, figures.scale
    ax.axvspan(logged.low * scale, logged.high * scale, color="#dddddd", label="production")
    _forest([(p.name, Interval(p.value, p.low, p.high), p.verdict) for p in result.ranked], logged.value, scale, ax)
    ax.set_xlabel(f"{_label(result.outcome)}{', %' * result.is_rate} ({_direction(result)})")


def _weights(policies: Sequence[PolicyResult], ax: Axes) -> None:
    lines = []
    for policy, marker in zip(policies, "os^vDx", strict=False):
        assert policy.histogram
        octaves = np.flatnonzero(policy.histogram.rows[1:]) + 1
        weights = 2.0 ** (OCTAVES[0] + octaves + 0.5)
        lines += ax.plot(weights, policy.histogram.rows[octaves], marker=marker, linewidth=1)
    if any(np.size(line.get_xdata()) for line in lines):
        logarithmic(ax)
    ax.set(xlabel="weight (those near 0 are not shown)", ylabel="rows")
    ax.legend(lines, [_label(policy.name) for policy in policies], fontsize="small", frameon=False)


def _traffic(policy: PolicyResult, ax: Axes) -> None:
    places = np.arange(len(policy.traffic))
    before = ax.barh(places - 0.2, [100 * move.logged for move in policy.traffic], 0.4, color="#bbbbbb", hatch="//")
    after = ax.barh(places + 0.2, [100 * move.policy for move in policy.traffic], 0.4, color=MARKS["inconclusive"][0])
    ax.set_yticks(places, [_label(move.action) for move in policy.traffic])
    ax.invert_yaxis()
    ax.set_xlabel("share of traffic, %")
    ax.legend([before, after], ["production", _label(policy.name)], fontsize="small", frameon=False)
