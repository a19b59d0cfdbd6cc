"""An evaluation in pictures. Verdicts differ by marker and by words, not by colour alone."""

from collections.abc import Sequence, Sized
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
MOST_LINES = 60
SLIGHT = 1e-3  # Of the traffic.
Line = tuple[str, Interval, str]  # A label, an interval and a verdict.


def plots_of(result: Estimates, figures: Figures) -> list[Plot]:
    baseline = result.settings.baseline_policy
    rival, policies = (
        baseline or "production",
        [each for each in result.ranked if each.name != baseline] or result.policies,
    )
    best, lifts = (result.better or policies)[0], partial(_lifts, result, figures)
    reading = "Each bar is a confidence interval. One that stays clear of the dashed line shows a real difference."
    lines = [(each.name, each.lift, each.verdict) for each in policies]
    weighed = [*policies[:5], *([result[baseline]] if baseline else policies[5:6])]
    plots = [
        Plot("lift", f"Lift over {_label(rival)}", partial(lifts, lines), reading, _inches(lines)),
        Plot(
            "value",
            "Value of each policy",
            partial(_values, result, policies, figures),
            f"Each bar is a confidence interval, and the band is that of {_label(rival)}. The lift is more precise.",
            _inches(lines),
            is_telling=False,  # The lifts' bars lie the same way, and the table has the values.
        ),
        Plot(
            "weights",
            "How much each row counts",
            partial(_weights, weighed),
            "Rows by importance weight. A few rows far to the right make an estimate unsteady.",
            is_telling=not all(each.histogram and each.histogram.is_flat for each in weighed),
        ),
    ]
    if any(each and each.relative_lift for each in best.metrics.values()):
        caption = "Each bar is the confidence interval of a relative lift. A black stroke marks a guardrail's limit."
        title = f"{_label(best.name)} against {_label(rival)}, on every metric"
        plots.insert(1, Plot("metrics", title, partial(_metrics, result, best), caption, _inches(best.metrics)))
    if result.segments:
        lines = [
            (part.segment or "(empty)", each.lift, each.verdict)
            for part in result.segments
            for each in part.policies
            if each.name == best.name
        ]
        title = f"Lift of {_label(best.name)} over {_label(rival)}, by {_label(str(result.settings.by))}"
        plots.append(Plot("segments", title, partial(lifts, lines), reading, _inches(lines), len(lines) > 1))
    comparable = (
        each for each in (best, *policies) if each.traffic and (each.traffic[0].baseline is not None or not baseline)
    )
    if moved := next(comparable, None):
        caption = "The share of traffic on the actions that gain or lose the most."
        title, is_telling = (
            f"Where {_label(moved.name)} moves traffic",
            max(abs(each.gain) for each in moved.traffic) > SLIGHT,
        )
        plots.append(Plot("traffic", title, partial(_traffic, moved, rival), caption, is_telling=is_telling))
    return plots


def _inches(lines: Sized) -> float:
    return 1.4 + 0.22 * min(len(lines), MOST_LINES) if len(lines) > 1 else 1.7


def _label(text: str) -> str:
    """Names that start alike mostly differ at the end."""
    text = printable(text)
    return text if len(text) <= 28 else f"{text[:14]}…{text[-13:]}"


def _forest(lines: Sequence[Line], reference: float, scale: float, ax: Axes) -> None:
    """A bar for each line, from the top down."""
    for verdict, (colour, marker) in MARKS.items():
        places = [place for place, line in enumerate(lines) if line[2] == verdict]
        if places:
            value, low, high = scale * np.array([[*vars(lines[place][1]).values()] for place in places]).T
            ax.errorbar(value, places, xerr=[value - low, high - value], fmt=marker, color=colour, label=verdict)
    ax.axvline(reference * scale, color="#444444", linestyle="--", linewidth=1)
    ticks = range(0, len(lines), (len(lines) - 1) // MOST_LINES + 1)
    ax.set_yticks(ticks, [_label(lines[place][0]) for place in ticks])
    ax.set_ylim(len(lines) - 0.5, -0.5 - max(len(lines) / 12, 1.0))  # Headroom for the legend.
    ax.legend(loc="upper right", ncols=4 if len(lines) < 4 else 2, fontsize="small", framealpha=1, edgecolor="white")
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


def _values(result: Estimates, policies: Sequence[PolicyResult], figures: Figures, ax: Axes) -> None:
    baseline, scale = result.settings.baseline_policy, figures.scale
    rival = result[baseline] if baseline else result.logged
    ax.axvspan(rival.low * scale, rival.high * scale, color="#dddddd", label=_label(baseline or "production"))
    _forest([(p.name, Interval(p.value, p.low, p.high), p.verdict) for p in policies], rival.value, scale, ax)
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


def _traffic(policy: PolicyResult, rival: str, ax: Axes) -> None:
    places = np.arange(len(policy.traffic))
    before = ax.barh(
        places - 0.2, [100 * (move.policy - move.gain) for move in policy.traffic], 0.4, color="#bbbbbb", hatch="//"
    )
    after = ax.barh(places + 0.2, [100 * move.policy for move in policy.traffic], 0.4, color=MARKS["inconclusive"][0])
    ax.set_yticks(places, [_label(move.action) for move in policy.traffic])
    ax.set_ylim(1.15 * len(places), -0.6)  # The legend goes under the last bar.
    ax.set_xlabel("share of traffic, %")
    names = [_label(rival), _label(policy.name)]
    ax.legend([before, after], names, fontsize="small", frameon=False, ncols=2, loc="lower right")
