"""An audit in words, tables and pictures."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from replay.auditing.summary import AuditSummary
from replay.estimators.dominance import OCTAVES
from replay.render.axes import BLUE, logarithmic
from replay.render.document import Document, Notes, Plot, Table
from replay.render.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_LINES, MOST_MARKS = 12, 40
FEW_ROWS = 1000
GREY = "#777777"
RATIO = "shown / claimed"
READING = (
    f"{RATIO} is how often an action was shown, over how often its propensities say it should have been. It is near 1"
    " if they are right, and noisy where the effective rows (the effective sample size) are few."
)


def describe_audit(audit: AuditSummary) -> Document:
    findings = [
        Notes(title, [each.reason for each in audit.findings if each.level == level], qualifies=True)
        for title, level in (("Alarms", "alarm"), ("What the log cannot answer", "note"))
    ]
    statuses = [[each.name, each.status + (f": {each.skipped}" if each.skipped else "")] for each in audit.checks]
    blocks: list[Table | Notes] = [
        *findings,
        Table("Checks", ["", ""], statuses, align="ll"),
        _contents(audit),
        audit.columns,
        audit.tally.left_out,
        _lines("Actions", "action", audit.actions, READING),
        *(
            _lines(f"By {column}", "segment", segments)
            for (column,), segments in audit.segments.group_by("column", maintain_order=True)
        ),
    ]
    return Document("Audit", _headline(audit), blocks, _plots(audit), "good" if audit.sound else "bad", audit.source)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _headline(audit: AuditSummary) -> str:
    if audit.alarms:
        checks = " and ".join(dict.fromkeys(alarm.check for alarm in audit.alarms))
        return f"Do not trust estimates from this log yet: {_counted(len(audit.alarms), 'alarm')}, on {checks}."
    notes = f", with {_counted(len(audit.findings), 'note')} on what it can answer" if audit.findings else ""
    sentences = [f"No alarm in {_counted(audit.rows, 'row')}{notes}."]
    if audit.rows < FEW_ROWS:
        sentences.append("With so few rows, only gross faults can be found.")
    if audit.estimated:
        sentences.append(
            "The propensities are estimated, so anything that production used outside the context goes unseen."
        )
    if any(check.name == "leaks" and check.skipped for check in audit.checks):
        sentences.append("Give --context to check those columns for leaks of the action or the outcome.")
    return " ".join(sentences)


def _contents(audit: AuditSummary) -> Table:
    better = "higher" if audit.higher_is_better else "lower"
    facts = {
        "rows": f"{audit.rows:,}"
        + (f", standing for {audit.events:,.0f} events" if audit.events != audit.rows else ""),
        "actions": f"{audit.actions.height:,}",
        f"mean {audit.outcome}": f"{audit.mean_outcome:.4g} ({better} is better)",
        "smallest propensity": audit.smallest_propensity and f"{audit.smallest_propensity:.3g}",
        "uniform policy": f"mean importance weight {audit.mean_weight:,.3f}, {audit.ess:,.0f} effective rows",
    }
    return Table("What was read", ["", ""], [[name, fact] for name, fact in facts.items() if fact], align="ll")


def _lines(title: str, label: str, frame: pl.DataFrame, caption: str = "") -> Table:
    shown = frame.sort("rows", descending=True, maintain_order=True) if frame.height > MOST_LINES else frame
    rows = [
        [name or "(empty)", f"{count:,}", "" if ratio is None else f"{ratio:,.2f}", f"{ess:,.0f}"]
        for name, count, ratio, ess in shown.select(label, "rows", "mean_weight", "ess").head(MOST_LINES).iter_rows()
    ]
    cut = f"The {MOST_LINES} commonest of {frame.height:,}. " if frame.height > MOST_LINES else ""
    return Table(title, [label, "rows", RATIO, "effective rows"], rows, caption=(cut + caption).strip())


def _plots(audit: AuditSummary) -> list[Plot]:
    bars = "Bars reach about two standard errors each way; with heavy weights they are only a guide."
    line = f"Right propensities put each mark near the dashed line. {bars}"
    return [
        Plot("actions", "Impressions against their propensities, by action", partial(_actions, audit), line),
        Plot("along", "Impressions against their propensities, along the log", partial(_along, audit), line),
        Plot("drift", "The outcome along the log", partial(_drift, audit), f"The dashed line is the mean. {bars}"),
        Plot(
            "weights",
            "How much each row counts",
            partial(_weights, audit),
            "Rows by a uniform policy's importance weight. A few rows far to the right make estimates unsteady.",
            is_telling=not audit.histogram.is_flat,
        ),
    ]


def _marks(ax: Axes, places: np.ndarray, values: np.ndarray, errors: np.ndarray, centre: float, label: str) -> None:
    ax.errorbar(places, values, 2 * errors, fmt="o", color=BLUE, markersize=4)
    ax.axhline(centre, color=GREY, linestyle="--")
    ax.set_ylabel(label)


def _ratios(ax: Axes, places: np.ndarray, frame: pl.DataFrame) -> None:
    ratios = frame["mean_weight"].to_numpy()
    _marks(ax, places, ratios, ratios / np.sqrt(frame["ess"].to_numpy().clip(1)), 1.0, RATIO)
    ax.set_ylim(bottom=0)


def _actions(audit: AuditSummary, ax: Axes) -> None:
    shown = audit.actions.head(MOST_MARKS)
    _ratios(ax, np.arange(shown.height), shown)
    ax.set_xticks(range(shown.height), [printable(name)[:20] for name in shown["action"]], rotation=90, fontsize=8)
    ax.set_xlabel("action, the most shown first")


def _middles(audit: AuditSummary, ax: Axes) -> np.ndarray:
    ax.set_xlabel("row")
    return ((audit.stretches["first_row"] + audit.stretches["last_row"]) / 2).to_numpy()


def _along(audit: AuditSummary, ax: Axes) -> None:
    _ratios(ax, _middles(audit, ax), audit.stretches)


def _drift(audit: AuditSummary, ax: Axes) -> None:
    means, errors = audit.stretches.select("mean_outcome", "standard_error").to_numpy().T
    _marks(ax, _middles(audit, ax), means, errors, audit.mean_outcome, f"mean {printable(audit.outcome)}")


def _weights(audit: AuditSummary, ax: Axes) -> None:
    used = np.flatnonzero(audit.histogram.rows)
    lefts = 2.0 ** np.array(OCTAVES)[used]
    ax.bar(lefts, audit.histogram.rows[used], lefts, align="edge", color=BLUE, edgecolor="white")
    logarithmic(ax)
    ax.set(xlabel="importance weight", ylabel="rows", ylim=(0.5, None))
