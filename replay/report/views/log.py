"""What was read, and how."""

from __future__ import annotations

from typing import TYPE_CHECKING

from replay.errors import listed
from replay.report.document import Document, Notes, Table

if TYPE_CHECKING:
    from replay.logs.log import Log
    from replay.logs.tally import Tally

DECLARED = {"uniform": "declared uniform", "estimate": "estimated from the context"}


def source_of(log: Log) -> list[tuple[str, str]]:
    """The files, and the column that was taken for each role."""
    roles, selection = log.roles, log.selection
    facts = {
        "log": f"{log.name} ({log.sources[0].format})",
        "action": roles.action,
        "propensity": DECLARED.get(roles.propensity or "", roles.propensity),
        "reward" if roles.higher_is_better else "loss": roles.outcome,
        "context": listed(roles.context, most=6),
        "weight": roles.weight,
        "id": roles.id,
        "cluster": roles.cluster,
        "missing outcome": log.missing_outcome,
        "dedupe": (log.dedupe and f"the first row of each {roles.id or 'set of identical rows'}") or None,
        "candidates": roles.candidates,
        "where": selection.where,
        "since": selection.since,
        "until": selection.until,
    }
    shown = ((name, "" if value is None else str(value)) for name, value in facts.items())
    return [(name, value) for name, value in shown if value]


def left_out(tally: Tally) -> Notes:
    skipped = [f"{count:,} skipped: {cause}" for cause, count in tally.skipped.most_common()]
    return Notes(
        "Rows left out", skipped + [f"{count:,} not events: {cause}" for cause, count in tally.ignored.items()]
    )


def describe_log(log: Log) -> Document:
    """It reads no rows, so that showing a log is quick at any size."""
    files = f"{len(log.sources):,} files" if len(log.sources) > 1 else log.name
    roles = Table("", ["role", "taken from"], source_of(log)[1:], align="ll")
    return Document("Log", f"A log in {files} ({log.sources[0].format}), with {len(log.columns):,} columns.", [roles])
