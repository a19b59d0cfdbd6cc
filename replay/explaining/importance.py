"""Which columns matter: what the policy loses when one of them is shuffled among the rows."""

from dataclasses import dataclass, replace

import numpy as np

from replay.arrays import Floats
from replay.logs.batch import Batch
from replay.logs.needs import key
from replay.models.rules.bins import Binned
from replay.models.rules.conditions import as_tested
from replay.models.rules.fitting import testable
from replay.models.rules.gains import Gains, affordable, as_traffic, usual_choices
from replay.policies.distilling import Teacher

ROWS = 4_000
MAX_COLUMNS = 30  # Each costs a scoring of those rows. Any others are shuffled together.


@dataclass(frozen=True)
class Importance:
    column: str
    share: float  # Of what all the columns lose, each in turn.
    changed: float  # The share of decisions that change.


def importances(teacher: Teacher, gains: Gains, names: list[str], seed: int) -> list[Importance]:
    """The most important first."""
    groups, columns = _groups(teacher, gains, names), teacher.policy.needs.columns
    rows = as_traffic(gains.rows, affordable(ROWS, len(groups) * usual_choices(gains.rows), 4 * len(names)), seed)
    order = np.random.default_rng(seed).permutation(len(rows))

    def harm(group: list[str]) -> Floats:
        keys = [key(name, kind) for name, kind in columns if name in group]
        shuffled = replace(rows, frame=rows.frame.with_columns(rows.frame[each].gather(order) for each in keys))
        return sum((_harm(teacher, *pair) for pair in zip(pieces, shuffled.pieces(), strict=True)), np.zeros(2))

    pieces = list(rows.pieces())  # Each remembers its scores.
    found = {label: harm(group).clip(0) / rows.events.sum() for label, group in groups.items()}
    total = sum(lost for lost, _ in found.values()) or 1.0
    listed = [Importance(label, float(lost / total), float(changed)) for label, (lost, changed) in found.items()]
    return sorted(listed, key=lambda each: -each.share)


def _harm(teacher: Teacher, rows: Batch, shuffled: Batch) -> Floats:
    """The worth that is lost, by the policy's own reckoning, and the events whose action changes."""
    moved = teacher.policy.probabilities(rows) - teacher.policy.probabilities(shuffled)
    lost = (moved * np.where(rows.choices.offered, teacher.worth(rows), 0.0)).sum(axis=1)
    return np.stack([lost, moved.clip(0).sum(axis=1)]) @ rows.events


def _groups(teacher: Teacher, gains: Gains, names: list[str]) -> dict[str, list[str]]:
    if len(names) > MAX_COLUMNS:
        rows, readings = gains.rows, testable(gains.rows, teacher.policy.needs.inputs)
        columns = [as_tested(rows.column(name, kind), kind).alias(name) for name, kind in readings.items()]
        places = list(Binned.of(columns).ranked(gains.table.astype(float), rows.events)) if columns else []
        unranked = [name for name in names if name not in readings]
        names = list(
            dict.fromkeys([*unranked[: MAX_COLUMNS // 3], *(columns[each].name for each in places), *unranked])
        )
    rest = names[MAX_COLUMNS:]
    label = f"({len(rest):,} other columns)" if len(rest) > 1 else "".join(rest)
    return {name: [name] for name in names[:MAX_COLUMNS]} | ({label: rest} if rest else {})
