"""A plan in words, tables and pictures: the answer first, then what to do."""

from functools import partial
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from replay.planning.cost import Cost
from replay.planning.figures import Option, Planned
from replay.render.axes import BLUE, logarithmic
from replay.render.document import Document, Notes, Plot, Table
from replay.render.figures import Figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KEEP_BASELINE = (
    "Keep --baseline-policy. Without it, the candidate is compared with the new log's mean, which includes the"
    " explored traffic."
)
RED = "#c4420c"


def describe_plan(plan: Planned) -> Document:
    if plan.reason:
        blocks: list[Table | Notes] = [Notes("Keep in mind", plan.notes), plan.tally.left_out]
        return Document("Plan", plan.reason, blocks, source=plan.source)
    fields = Notes("Fields to log", [f"{name}: {meaning}" for name, meaning in plan.fields.items()])
    later = Notes("Then judge it", [plan.command, KEEP_BASELINE])
    blocks = [_options(plan), _ab_test(plan), fields, later, _caveats(plan), plan.tally.left_out]
    return Document("Plan", _headline(plan), blocks, _plots(plan), source=plan.source)


def _figure(number: float, digits: int = 2) -> str:
    return f"{float(f'{number:.{digits}g}'):z,.12g}"


def _percent(share: float, digits: int = 2) -> str:
    return f"{_figure(100 * share, digits)}%"


def _range(cost: Cost, is_share: bool = True) -> str:
    shown = _percent if is_share else _figure
    return shown(cost.low) if cost.low == cost.high else f"{shown(cost.low)} to {shown(cost.high)}"


def _days(days: float | None) -> str:
    return "" if days is None else f"{ceil(days):,}"


def _size(rows: int, days: float | None) -> str:
    return f"{rows:,} rows" + ("" if days is None else f" ({_days(days)} day{'s' * (days > 1)})")


def _measure(plan: Planned) -> str:
    return f"{plan.outcome} rate" if plan.is_rate else f"mean {plan.outcome}"


def _headline(plan: Planned) -> str:
    option, test = plan.suggested, plan.ab_test
    aim = f"To detect a lift of {_percent(plan.lift, 4)} from {plan.policy}"
    if not option or not option.rows:
        answer = (
            f"{aim}, no number of rows is enough at these shares of exploration. Give a larger --explore or --lift."
        )
    elif not option.explore:
        answer = f"{aim}, production explores enough already: log {_size(option.rows, option.days)}."
    else:
        cost = (
            f"costs {_range(option.cost_share)} of" if plan.higher_is_better else f"adds {_range(option.cost_share)} to"
        )
        answer = (
            f"{aim}, explore on {_percent(option.explore, 4)} of the traffic for {_size(option.rows, option.days)}."
            f" Meanwhile that {cost} the {_measure(plan)}."
        )
    return answer + (f" An A/B test would take {_size(test.rows, test.days)}." if test.rows else "")


def _options(plan: Planned) -> Table:
    def row(option: Option) -> list[str]:
        rows, total = f"{option.rows:,}" if option.rows else "never", option.total_cost
        cost = [_range(option.cost_share), _range(total, is_share=False) if total else ""]
        return [_percent(option.explore, 4), rows, _days(option.days), *cost]

    caption = (
        "If the lift is real, so many rows give a verdict of better four times in five (80% power), at"
        f" {_percent(plan.confidence, 10)} confidence. The cost is what exploring loses, as a share of production's"
        " mean. "
    )
    if plan.options[-1].cost.value is not None:
        caption += "It is given as a confidence interval, measured on this log."
        caption += " A negative cost is a gain." * any(each.cost.low < 0 for each in plan.options)
    else:
        figures = Figures.resolving(abs(plan.logged) / 10, plan.is_rate)
        worst = f"a {_measure(plan)} of {figures.value(plan.worst)}" if plan.worst else "earning nothing"
        caption += (
            f"The log cannot tell the cost: untried actions may be anywhere from as good as production to {worst}."
        )
    caption += " For days, give --rows-per-day or --time." * (plan.rows_per_day is None)
    header = ["explore", "rows", "days" * bool(plan.rows_per_day), "cost", f"total cost ({plan.outcome})"]
    return Table("", header, list(map(row, plan.options)), "rrrrr", caption)


def _ab_test(plan: Planned) -> Notes:
    test = plan.ab_test
    if not test.rows:
        return Notes("", [])
    items = [
        f"{_size(test.rows, test.days)}, with {test.rows_per_arm:,} in each arm. It judges this policy alone, while a"
        " log that explores can judge others, and train new ones."
    ]
    if test.split_by:
        items.append(
            f"It is split by {test.split_by}, which takes {test.design_effect:.1f} times the rows of a split by rows."
            " That factor grows if each has more rows in the test than in this log."
        )
    return Notes("The A/B test that would confirm it", items)


def _caveats(plan: Planned) -> Notes:
    value = Figures.resolving(abs(plan.absolute_lift), plan.is_rate).value
    meaning = (
        f"The lift takes the {_measure(plan)} from {value(plan.logged)} to {value(plan.logged + plan.absolute_lift)}."
    )
    if plan.moved < 0.995:
        meaning += (
            f" The policy moves {_percent(plan.moved)} of the traffic, which must go from {value(plan.moved_from)} to"
            f" {value(plan.moved_from + plan.absolute_lift / plan.moved)}."
        )
    days = [f"Days are for {_figure(plan.rows_per_day, 3)} rows a day."] if plan.rows_per_day else []
    return Notes("Keep in mind", [meaning, *days, *plan.notes])


def _plots(plan: Planned) -> list[Plot]:
    options = [option for option in plan.options if option.rows]
    title = f"Rows and cost to detect a lift of {_percent(plan.lift, 4)}"
    caption = "The line gives the rows needed, and the bars the range of the cost while exploring."
    return [Plot("options", title, partial(_draw, plan, options), caption, 3.6)] if options else []


def _draw(plan: Planned, options: list[Option], ax: Axes) -> None:
    places, rows = np.arange(len(options)), [option.rows or 0 for option in options]
    low, high = (np.array([getattr(option.cost_share, end) for option in options]) for end in ("low", "high"))
    costs = ax.twinx()
    costs.use_sticky_edges = False
    bars = costs.bar(places, high - low, 0.4, low, color=RED, alpha=0.3, label="cost")
    costs.set_ylabel(f"cost, as a share of the {_measure(plan)}", color=RED, parse_math=False)
    costs.yaxis.set_major_formatter(lambda share, _: _percent(round(share, 9), 4))
    costs.spines["right"].set_visible(True)
    lines = ax.plot(places, rows, "o-", color=BLUE, label="rows needed")
    if plan.ab_test.rows:
        lines.append(ax.axhline(plan.ab_test.rows, color=BLUE, linestyle="--", label="rows of an A/B test"))
    ends = [*rows, plan.ab_test.rows or rows[0]]
    ax.set_ylim(min(ends) / 1.5, max(ends) * 3)
    logarithmic(ax, axes="y")
    for place, option in enumerate(options):
        if option.days is not None:
            label, point = f"{_days(option.days)} day{'s' * (option.days > 1)}", (place, rows[place])
            ax.annotate(label, point, (3, 5), textcoords="offset points", color=BLUE)
    ax.set_xticks(places, [_percent(option.explore, 4) for option in options])
    ax.set_ylabel("rows", color=BLUE)
    ax.set(xlabel="share of the traffic explored", xlim=(-0.5, len(options) - 0.25), zorder=1)
    ax.patch.set_visible(False)
    ax.legend(handles=[*lines, bars], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
