"""Regret beside its bound."""

from functools import partial
from typing import TYPE_CHECKING

from replay.errors import listed
from replay.render.axes import logarithmic
from replay.render.document import Document, Notes, Plot, Table
from replay.simulation.regret import Regret, Regrets

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MARKERS = "osD^vP*X"


def describe_simulation(result: Regrets) -> Document:
    learners = result.learners
    worlds = listed(dict.fromkeys(learner.environment for learner in learners))
    runs = f"{result.rounds:,} rounds, " + (f"mean of {result.seeds} seeds" if result.seeds > 1 else "one seed")
    table = Table(
        f"{worlds}: {runs}",
        ["learner", "loss/round", "regret", "bound", "regret is against"],
        [[each.name, f"{each.mean_loss:.4g}", _regret(each), _bound(each), each.rival] for each in learners],
        align="lrrrl",
        caption="Lower is better. ± is one standard error." if result.seeds > 1 else "Lower is better.",
    )
    caption = "Solid lines are mean regret, shaded across the seeds. Dashed lines are the bounds."
    plots = [
        Plot("regret", "Regret against its bound", partial(_draw, learners, False), caption),
        Plot(
            "per-round",
            "Regret per round",
            partial(_draw, learners, True),
            f"{caption} A steeper fall means faster learning.",
        ),
    ]
    source = [("environment", worlds), ("runs", runs), ("first seed", str(result.seed))]
    blocks: list[Table | Notes] = [table, Notes("Notes", _notes(learners))]
    return Document("Simulation", _headline(result), blocks, plots, source=source)


def _headline(result: Regrets) -> str:
    bounded = [each for each in result.learners if each.bound is not None]
    over = [each.name for each in bounded if each.regret > (each.bound or 0)]
    best = min(result.learners, key=lambda each: each.mean_loss)
    if len(result.learners) == 1:
        beside = f", {'over' if over else 'within'} its bound of {best.bound:,.0f}" if bounded else ""
        return (
            f"After {result.rounds:,} rounds, {best.name} has regret {best.regret:,.0f} against {best.rival}{beside}."
        )
    sentences = [f"{best.name} lost least."] if len({each.environment for each in result.learners}) == 1 else []
    if bounded:
        sentences.append(f"Over the bound: {listed(over)}." if over else "No learner's regret passed its bound.")
    return " ".join(sentences) or "Each learner played an environment that suits it."


def _regret(learner: Regret) -> str:
    return f"{learner.regret:,.0f}" + ("" if learner.standard_error is None else f" ± {learner.standard_error:,.0f}")


def _bound(learner: Regret) -> str:
    return "none" if learner.bound is None else f"{learner.bound:,.0f}{'' if learner.is_proved else '*'}"


def _notes(learners: list[Regret]) -> list[str]:
    notes = []
    if any(each.bound is not None and not each.is_proved for each in learners):
        notes.append(
            "* This is the textbook's bound, shown for comparison. It is proved only for --rate theory --baseline 0."
        )
    if unbounded := [each.name for each in learners if each.bound is None]:
        notes.append(f"No bound with a known constant holds here for {listed(unbounded)}.")
    if any(each.is_proved and each.regret > (each.bound or 0) for each in learners):
        notes.append("A bound holds for expected regret, which a few unlucky runs can pass. Try more --seeds.")
    if any(each.regret < 0 for each in learners):
        notes.append("Regret is negative where a learner followed changes that its fixed rival could not.")
    if len({each.rival for each in learners}) > 1:
        notes.append("The learners compete with different rivals, so compare their losses and not their regrets.")
    return notes


def _draw(learners: list[Regret], per_round: bool, ax: Axes) -> None:
    lines = []
    for number, each in enumerate(learners):
        unit = each.rounds if per_round else 1
        (line,) = ax.plot(each.rounds, each.curve / unit, marker=MARKERS[number % len(MARKERS)], markevery=0.15)
        low, high = each.curves.min(axis=0) / unit, each.curves.max(axis=0) / unit
        ax.fill_between(each.rounds, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        if each.bounds is not None:
            ax.plot(each.rounds, each.bounds / unit, "--", color=line.get_color(), linewidth=1)
        lines.append(line)
    names = [each.name for each in learners]
    if any(each.bounds is not None for each in learners):
        lines, names = [*lines, *ax.plot([], [], "--", color="grey", linewidth=1)], [*names, "bound"]
    ax.legend(lines, names)
    ax.set(xlabel="rounds", ylabel="regret per round" if per_round else "regret")
    if per_round:
        logarithmic(ax)
    elif (top := 4 * max(float(each.curves.max()) for each in learners)) > 0:
        ax.set_ylim(top=min(top, ax.get_ylim()[1]))  # A loose bound must not flatten the curves.
