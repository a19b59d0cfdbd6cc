"""A backtest: the verdict on all the periods together, whether retraining pays, and then each period."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from replay.backtesting.findings import Walked
from replay.evaluation.plots import MARKS
from replay.render.document import Document, Notes, Plot, Table
from replay.render.figures import Figures
from replay.render.text import printable
from replay.training.trained import Trained

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NO_DELAY = "Each outcome was taken to be known at once. If outcomes arrive late, say how late, as in --delay 24h."
AGAINST_NEVER = {
    "better": "Retraining beats never retraining, which gets {}.",
    "worse": "Retraining is worse than never retraining, which gets {}.",
    "inconclusive": "It is not clearly different from never retraining, which gets {}.",
    "not enough data": "This log cannot tell whether retraining beats never retraining.",
}


def describe_backtest[Made: Trained](result: Walked[Made], judged: Document) -> Document:
    """`judged` describes it as an evaluation."""
    never = result.never_retrained
    figures = Figures.resolving(result.logged.high - result.logged.low, result.is_rate)
    against = AGAINST_NEVER[never.verdict].format(figures.value(never.value))
    caption = (
        "The band is the retrained policy's interval in each period, and is far wider than that of all periods"
        " together."
    )
    plot = Plot("periods", "Value in each period", partial(_draw_periods, result, figures), caption)
    before: dict[str, Table | Notes] = {
        "How much more data": _against_never(result, figures),
        "Evidence": _periods(result, figures),
    }
    return replace(
        judged,
        title="Backtest",
        headline=f"{judged.headline[0].upper()}{judged.headline[1:]} {against}",
        blocks=[each for block in judged.blocks for each in (before.get(block.title), block) if each],
        plots=[plot, *judged.plots],
        source=[*judged.source, ("every", result.every), *[("delay", str(result.delay))] * bool(result.delay)],
    )


def _against_never[Made: Trained](result: Walked[Made], figures: Figures) -> Notes:
    never, first = result.never_retrained, result.periods[0]
    lift = figures.lift_within(never.lift.value, never.lift.low, never.lift.high)
    measured = (
        f"A policy that was trained once, on {first.training_rows:,} rows before {first.name}, gets"
        f" {figures.value(never.value)}. The lift of retraining every {result.every} over that is"
        f" {lift}, so the verdict on retraining is: {never.verdict}."
    )
    own = [reason for reason in never.reasons if reason not in result.policies[0].reasons]
    return Notes("Is retraining worth it?", [measured, *own, *[NO_DELAY] * (not result.delay)])


def _periods[Made: Trained](result: Walked[Made], figures: Figures) -> Table:
    figures = replace(figures, decimals=figures.decimals - (figures.decimals > 1 and len(result.periods) >= 10))
    level = f"lift, {result.settings.confidence * 100:.10g}%"
    rows = [
        [
            *(each.name, f"{each.rows:,}", figures.value(each.logged.value), figures.value(each.judged.value)),
            *(figures.lifts(each.judged.lift.low, each.judged.lift.high), each.judged.verdict),
        ]
        for each in result.periods
    ]
    caption = "Times are in UTC. The intervals of the lift over production hold for all periods together."
    return Table("By period", ["period", "rows", "production", "value", level, "verdict"], rows, "lrrrrl", caption)


def _draw_periods[Made: Trained](result: Walked[Made], figures: Figures, ax: Axes) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

    starts, colour = date2num([each.start for each in result.periods]), MARKS["inconclusive"][0]
    rows = [(p.judged.value, p.never_retrained, p.logged.value, p.judged.low, p.judged.high) for p in result.periods]
    value, never, logged, low, high = lines = figures.scale * np.array(rows).T
    ax.fill_between(starts, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.plot(starts, value, "o-", color=colour, markersize=3, label="retrained")
    ax.plot(starts, never, "s:", color=MARKS["worse"][0], markersize=3, label="never retrained")
    ax.plot(starts, logged, ".--", color="0.35", label="production")
    # One hopelessly wide interval would flatten the lines, so it may run off the edge.
    (bottom, top), least, most = ax.get_ylim(), lines[:3].min(), lines[:3].max()
    if most > least:
        ax.set_ylim(max(bottom, 2 * least - most), min(top, 2 * most - least))
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    ax.set(xlabel="start of the period, UTC", ylabel=printable(f"{result.outcome}{', %' * result.is_rate}"))
    ax.legend(ncols=3, fontsize="small")
