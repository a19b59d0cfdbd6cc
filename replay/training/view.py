"""A training run: the verdict on the frozen policy, then how the learner got there."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from replay.evaluation.view import metric_blocks, readings_of
from replay.render.document import Document, Notes, Plot, Table
from replay.render.figures import Figures
from replay.render.text import printable
from replay.training.description import REFITTED
from replay.training.summary import TrainingSummary
from replay.training.trained import LOGGER, Trained

if TYPE_CHECKING:
    from matplotlib.axes import Axes


QUESTIONS = {
    "ips": "Training replayed the rows with importance weights (ips mode), to show what this log can teach.",
    "rejection": (
        "Training kept only the rows on which the learner agreed with the log (rejection mode), to show how the"
        " learner would have done live."
    ),
}
WORTH_IT = {
    "better": "Yes.",
    "worse": "No.",
    "inconclusive": "This log does not show it.",
    "not enough data": "This log cannot tell.",
}
SHOWN_EXPERTS, DRAWN_EXPERTS = 20, 6
HELD_OUT_NOTES = ("Why there is no verdict", "How much more data", "Keep in mind")


def describe_training[Made: Trained](result: TrainingSummary[Made]) -> Document:
    figures = Figures.resolving(abs(result.replay.logged) / 10, result.is_rate)
    if result.holdout:
        judged = result.holdout.document()
    else:
        judged = Document("", "The policy was trained on every row, so it has no verdict. Evaluate it on a later log.")
    notes = [block for block in judged.blocks if isinstance(block, Notes) and block.title in HELD_OUT_NOTES]
    warnings = [f"{each.name}: {each.warning}" for each in result.learners if each.warning]
    warnings += [] if result.holdout else result.policy.history.leaks
    blocks: list[Table | Notes] = [
        _values(result, figures),
        *(metric_blocks(result.holdout) if result.holdout else ()),
        *([replace(result.limits.table(figures), qualifies=True)] if result.limits else ()),
        *notes,
        _personalising(result, figures),
        *([result.outline.table] if result.outline else ()),
        Notes("Refitted", [REFITTED] * result.policy.history.refitted),
        Notes("Warnings", warnings, qualifies=True),
        Notes("Columns that taught nothing", _by_reason(result.unused)),
        _experts(result, figures),
        readings_of(result.readings),
        Notes("Experts that were set aside", _by_reason(result.set_aside)),
    ]
    source = [*result.source, ("rows", f"{result.rows:,}"), ("learner", result.replay.name)]
    return replace(
        judged,
        title="Training",
        headline=judged.headline[0].upper() + judged.headline[1:],
        blocks=[*blocks, _learners(result, figures), result.read.left_out],
        plots=[*_plots(result, figures), *(plot for plot in judged.plots if plot.name != "weights")],
        source=source + [("explore", f"{result.policy.explore:g}")] * bool(result.policy.explore),
    )


def _by_reason(reasons: dict[str, str]) -> list[str]:
    named = {why: [name for name in reasons if reasons[name] == why] for why in dict.fromkeys(reasons.values())}
    return [f"{', '.join(names)}: {why}." for why, names in named.items()]


def _personalising[Made: Trained](result: TrainingSummary[Made], figures: Figures) -> Notes:
    if not (found := result.personalisation):
        return Notes("", [])
    single = f"Always choosing {found.action}"
    single += " where it is offered, and otherwise the next best," * bool(result.policy.candidates)
    single = f"One ranking for everybody, with {found.action} first," if result.policy.slots else single
    lift = figures.lift_within(found.lift.value, found.lift.low, found.lift.high)
    measured = f"{single} gets {figures.value(found.value)} on the held-out rows. The policy's lift over that is {lift}"
    return Notes("Is personalising worth it?", [f"{WORTH_IT[found.verdict]} {measured}."])


def _shown(value: float | None, figures: Figures) -> str:
    return "none" if value is None else figures.value(value)


def _values[Made: Trained](result: TrainingSummary[Made], figures: Figures) -> Table:
    replay, rows, caption = result.replay, [], QUESTIONS[result.replay.mode]
    if held := result.holdout:
        frozen, count = held.policies[0], f"{held.rows:,}"
        for label, each in (("trained policy, held-out rows", frozen), ("production, held-out rows", held.logged)):
            rows.append([label, count, figures.value(each.value), figures.values(each.low, each.high)])
        lift = figures.lift_within(frozen.lift.value, frozen.lift.low, frozen.lift.high)
        caption = (
            f"The verdict ({frozen.verdict}) rests on the held-out rows alone, where the lift is {lift}. {caption}"
        )
    rows.append(["learner while learning", f"{replay.rows:,}", _shown(replay.value, figures), ""])
    rows.append(["production, replayed rows", f"{replay.offered:,}", figures.value(replay.logged), ""])
    level = held.interval_title if held else ""
    return Table("", ["", "rows", result.policy.history.outcome, level], rows, caption=caption)


def _experts[Made: Trained](result: TrainingSummary[Made], figures: Figures) -> Table:
    ranked = sorted(result.weights.items(), key=lambda item: -item[1])
    values = result.replay.experts
    rows = [
        [name, f"{weight:.3f}", _shown(values[name], figures)]
        for name, weight in ranked
        if weight or values[name] is not None
    ]
    regret = result.replay.regret
    caption = "An expert is a candidate policy, and the learner gives more weight to those that do well."
    if regret is not None:
        gap = figures.lift(regret).removeprefix("+") + " points" * result.is_rate
        caption += f" Its regret, or shortfall against the best expert, was {gap} a row."
    caption += f" The expert named {LOGGER} imitates production." * result.policy.history.default_experts
    shares = [f"{share:.0%} {name}" for name, share in result.blend.items() if share]
    caption += f" The blend is {', '.join(shares)}." * bool(shares)
    caption += f" The {SHOWN_EXPERTS} heaviest of {len(rows):,} are shown." * (len(rows) > SHOWN_EXPERTS)
    return Table("Experts", ["expert", "final weight", "value in the replay"], rows[:SHOWN_EXPERTS], caption=caption)


def _learners[Made: Trained](result: TrainingSummary[Made], figures: Figures) -> Table:
    rows = [
        [each.name, f"{each.rows:,}", _shown(each.value, figures), "chosen" * (each is result.replay)]
        for each in result.learners
    ]
    caption = "The winner was chosen before the held-out rows were read."
    return Table("Learners", ["learner", "rows", "value", ""], rows if len(rows) > 1 else [], "lrrl", caption)


def _plots[Made: Trained](result: TrainingSummary[Made], figures: Figures) -> list[Plot]:
    learning = Plot(
        "learning",
        "The learner against production",
        partial(_draw_learning, result, figures),
        "The mean so far, with each row scored before it was learned from. The band reaches two standard errors each"
        " way, so a rise or fall within it may be chance.",
    )
    caption = "The trust that the learner put in each expert as the log went by."
    moved = (np.ptp(each.to_numpy()) > 0.01 for each in result.curve if each.name.startswith("weight:"))
    weights = Plot("experts", "Expert weights", partial(_draw_weights, result), caption, is_telling=any(moved))
    return [] if result.curve.is_empty() else [learning, weights] if result.weights else [learning]


def _draw_learning[Made: Trained](result: TrainingSummary[Made], figures: Figures, ax: Axes) -> None:
    curve = result.curve
    mean, error = (curve[name].cast(float).to_numpy() * figures.scale for name in ("learner", "standard_error"))
    band = np.array([mean - 2 * error, mean + 2 * error]).clip(
        *((0, figures.scale) if result.is_rate else (None, None))
    )
    ax.plot(curve["row"], mean, label=printable(result.replay.name))
    ax.fill_between(curve["row"], *band, alpha=0.2, linewidth=0)
    ax.plot(curve["row"], curve["production"] * figures.scale, "--", color="0.35", label="production")
    _finish(ax, f"{result.policy.history.outcome}{', %' * result.is_rate}")


def _draw_weights[Made: Trained](result: TrainingSummary[Made], ax: Axes) -> None:
    curve = result.curve
    totals = {name: total for name in result.weights if (total := curve[f"weight:{name}"].sum())}
    heaviest = sorted(totals, key=lambda name: -totals[name])[:DRAWN_EXPERTS]
    for name, style in zip(heaviest, ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (1, 3))], strict=False):
        ax.plot(curve["row"], curve[f"weight:{name}"], linestyle=style, label=printable(name)[:40])
    ax.set_ylim(-0.02, 1.02)
    _finish(ax, "weight")


def _finish(ax: Axes, quantity: str) -> None:
    ax.set(xlabel="row of the log", ylabel=printable(quantity))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.locator_params(axis="x", nbins=5)
    ax.legend(ax.lines, [str(line.get_label()) for line in ax.lines])
