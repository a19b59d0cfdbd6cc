"""An explanation in words: what the rules keep, who gets what, and which columns matter."""

from functools import partial
from typing import TYPE_CHECKING

from replay.errors import listed
from replay.evaluation.metric_view import lift_cells, shared
from replay.explaining.findings import POLICY, RULES, Explained, JudgedRule
from replay.explaining.importance import Importance
from replay.render.axes import BLUE
from replay.render.document import Document, Notes, Plot, Table
from replay.render.figures import Figures
from replay.render.text import printable
from replay.training.trained import OWN_ROWS, Trained

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_COLUMNS = 12
TELLING = 0.05  # The importance from which the headline names a column.
FLATTERED = (
    "The policy was trained on these rows, so the lifts flatter it and its rules. For fair lifts,"
    " explain it on a later log."
)


def describe_explanation[Made: Trained](result: Explained[Made]) -> Document:
    judged = result.evaluation
    figures = Figures.resolving(judged.logged.high - judged.logged.low, judged.is_rate)
    reasons = ((each.name, why) for each in judged.policies for why in each.reasons if not why.startswith(OWN_ROWS))
    blocks: list[Table | Notes] = [
        _rules(result, figures),
        _columns(result.columns),
        _compared(result, figures),
        Notes("Why there is no verdict", shared(reasons), qualifies=True),
        Notes("Keep in mind", [*result.notes, *judged.notes], qualifies=True),
        Table("As SQL", [""], [[result.sql]], caption="`--sql` prints it alone, with no line wrapped."),
    ]
    caption = "A longer bar means that the policy loses more when that column is shuffled among the rows."
    shown = result.columns[:SHOWN_COLUMNS]
    plot = Plot("importance", "Which columns matter", partial(_draw, shown), caption, 1.2 + 0.25 * len(shown))
    return Document("Explanation", _headline(result), blocks, [plot] * bool(shown), source=result.source)


def _headline[Made: Trained](result: Explained[Made]) -> str:
    count = len(result.rules)
    subject, ending = ("One rule", "s") if count == 1 else (f"{count} rules", "")
    if result.kept is None:
        answer = (
            f"{subject} imitate{ending} the policy. These rows do not show that it beats production, so they cannot"
        )
        answer += " say how much of its lift is kept."
    else:
        answer = f"{subject} keep{ending} {result.kept:z.0%} of the policy's lift over production"
        is_open = f"{result.kept:.0%}" != "100%" and not result.gap.excludes_zero
        answer += ", though the difference between them and the policy may be chance." if is_open else "."
    if telling := [each.column for each in result.columns if each.share >= TELLING]:
        answer += f" What matters most: {listed(telling[:4])}."
    return answer + f" {FLATTERED}" * result.is_flattering


def _rules[Made: Trained](result: Explained[Made], figures: Figures) -> Table:
    def cells(rule: JudgedRule) -> list[str]:
        lift = [figures.lift(rule.lift.value), figures.lifts(rule.lift.low, rule.lift.high)] if rule.lift else ["", ""]
        return [rule.when, rule.action, f"{rule.share:.{0 if rule.share >= 0.01 else 1}%}", *lift]

    judged = result.evaluation
    caption = f"Every row meets exactly one rule. Lift: the change in {judged.outcome} against production, on that"
    caption += f" rule's rows{', in percentage points' * judged.is_rate}."
    caption += " Lower is better." * (not judged.higher_is_better)
    caption += " The intervals hold for all rules together." * (len(result.rules) > 1)
    header = ["who", "action", "traffic", "lift", judged.interval_title]
    return Table("Who gets what", header, list(map(cells, result.rules)), "llrrr", caption)


def _columns(columns: list[Importance]) -> Table:
    rows = [[each.column, f"{each.share:.0%}", f"{each.changed:.0%}"] for each in columns[:SHOWN_COLUMNS]]
    caption = (
        "Each column was shuffled in turn. Its importance is the outcome that the policy then expects to lose, as a"
        " share of the loss over all columns."
    )
    caption += f" The first {SHOWN_COLUMNS} of {len(columns)} are shown." * (len(columns) > SHOWN_COLUMNS)
    return Table("Which columns matter", ["column", "importance", "decisions that change"], rows, caption=caption)


def _compared[Made: Trained](result: Explained[Made], figures: Figures) -> Table:
    judged, gap = result.evaluation, result.gap
    is_relative = all(each.relative_lift for each in judged.policies)
    rows = [["production", figures.value(judged.logged.value), *[""] * 4]]
    rows += [[name, *lift_cells(judged[name], figures, is_relative), judged[name].verdict] for name in (POLICY, RULES)]
    caption = (
        f"These are from {judged.rows:,} rows that the rules were not fitted on. The rules differ from the policy by"
    )
    caption += f" {figures.lift_within(gap.value, gap.low, gap.high)}."
    header = ["", judged.outcome, "lift", "relative" * is_relative, judged.interval_title, "verdict"]
    return Table("The rules against the policy", header, rows, "lrrrrl", caption)


def _draw(columns: list[Importance], ax: Axes) -> None:
    places = range(len(columns))
    ax.barh(places, [100 * each.share for each in columns], color=BLUE)
    ax.set_yticks(places, [printable(each.column)[:30] for each in columns])
    ax.invert_yaxis()
    ax.set_xlabel("importance, %")
