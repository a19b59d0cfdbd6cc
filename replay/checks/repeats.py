"""Events that the log holds more than once: by their id, by the order of the rows, or by whole rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import pdtrc

from replay.arrays import Flags, Ints, mixed
from replay.checks.findings import Finding
from replay.checks.inspection import events_by
from replay.checks.sketch import Sketch
from replay.checks.views import Inspected
from replay.logs.batch import Batch
from replay.logs.formats.columns import cells_in_row
from replay.logs.keys import Key
from replay.logs.log import Log

CHECK = "repeats"
# Whole rows are compared in a pass of their own. Past so many cells, it goes on only on a sign of copies.
WHOLE_CELLS, HEAD_ROWS = 12_000_000, 1 << 16
MOST_COPIES = 8  # Rows that come more often than this are alike because the log has few kinds of row.
SLIGHT = 1e-3
BY_CHANCE = 0.01  # If more rows than this share are alike by chance, dropping identical ones would bias the log.
DEDUPE = "Keep the first of each with --dedupe."
UPSTREAM = "Export each event once: this log's rows are too much alike to tell the copies from the others."
STILL_THERE = "--dedupe cannot take these for copies, since they differ in some column. Export each event once."
ADD_UP = "Give each event one row, with its outcomes added up: keeping only the first would bias every figure."
_REPEATED = pl.col("rows") > 1
_OTHER_OUTCOME = (pl.col("action") == pl.col("last action")) & (pl.col("reward") != pl.col("last reward"))


@dataclass(frozen=True, eq=False)
class Repeats:
    finding: Finding
    share: float  # Of the rows.
    reward: float | None = None  # Their mean.
    actions: tuple[Ints, Ints] | None = None  # The key of each sampled repeat's action, and its copies; or any alike.
    key: Key | None = None  # What copies have in common, and other rows have not.
    dropped: bool = False  # These are rows that --dedupe took for copies.


def check_repeats(inspected: Inspected, is_suspect: bool) -> Repeats | None:
    """`is_suspect` if another check has found a stretch of the log that copies might explain."""
    log, ids, order = inspected.log, inspected.inspection.ids, inspected.inspection.order
    if log.dedupe:
        return wrongly_dropped(log) or (None if log.roles.id else _by_order(inspected, STILL_THERE))
    if ids:
        return _by_id(log, ids)
    head = None if is_suspect or order.stutters else compared_rows(inspected)
    rows = _DistinctRows.read(log.head(head)) if head else None
    rows = _DistinctRows.read(log) if rows is None or rows.may_be_copied else rows
    return rows.repeats() or _by_order(inspected, DEDUPE if rows.by_chance < BY_CHANCE else UPSTREAM)


def compared_rows(inspected: Inspected) -> int | None:
    """How many of a long log's first rows are compared whole, unless there are signs of copies. None is all."""
    log, order = inspected.log, inspected.inspection.order
    most = WHOLE_CELLS // cells_in_row(log.sources[0].schema.values())
    return min(most, HEAD_ROWS) if order.last - order.first > most and not log.roles.id and not log.dedupe else None


def wrongly_dropped(log: Log) -> Repeats | None:
    """What --dedupe takes out of a log that was no copy."""
    before = replace(log.with_repeats, propensity_model=None)
    if not (key := log.id_key):
        return _DistinctRows.read(before).dropped_by_chance()
    sketch = before.fold(lambda batch: events_by(key.hashes(batch), batch), key.needs)[0]
    if not sketch.keys.select(_OTHER_OUTCOME.any()).item():
        return None
    message = f"--dedupe drops outcomes: {{}} have an earlier row's {log.roles.id} and action, and another outcome."
    return replace(_found(sketch, message, ADD_UP, None, _OTHER_OUTCOME), dropped=True)


def _found(sketch: Sketch, message: str, advice: str, key: Key | None, which: pl.Expr = _REPEATED) -> Repeats:
    """`message` has a place for the number of repeats."""
    keys = sketch.keys
    repeated = keys.filter(which)
    copies = repeated["rows"].to_numpy() - 1
    share = float(copies.sum() / keys["rows"].sum())
    count = f"{'About ' * (sketch.rate < 1)}{round(copies.sum() / sketch.rate):,} of the rows ({100 * share:.2g}%)"
    finding = Finding(CHECK, "alarm" if share >= SLIGHT else "note", message.replace("{}", count, 1), advice)
    reward = float(np.average(repeated["last reward"].to_numpy(), weights=copies))
    return Repeats(finding, share, reward, (repeated["last action"].to_numpy(), copies), key)


def _example(log: Log, repeated: pl.DataFrame) -> str:
    first, last = repeated.sort("position").select("position", "last position").row(0)
    return f"{log.locate(first)} comes again at {log.locate(last)}"


def _by_id(log: Log, sketch: Sketch) -> Repeats | None:
    repeated = sketch.keys.filter(_REPEATED)
    if repeated.is_empty():
        return None
    name = log.roles.id
    advice = DEDUPE
    if (repeated["action"] != repeated["last action"]).sum() > 0.1 * len(repeated):
        advice = (
            f"They differ in their action. If they are the slots of one page, name the slot with --slot; if {name} is"
            f" no event's id, say --id none --cluster {name}. Only if they are copies, keep the first with --dedupe."
        )
    elif repeated.select(_OTHER_OUTCOME.mean()).item() > 0.1:
        advice = f"They differ in their outcome. {ADD_UP}"
    return _found(sketch, f"{{}} repeat an earlier row's {name}: {_example(log, repeated)}.", advice, log.id_key)


def _by_order(inspected: Inspected, advice: str) -> Repeats | None:
    """Even rows of few kinds do not come in the same long order twice, nor always in pairs."""
    order = inspected.inspection.order
    runs = order.runs.keys
    repeated = runs.filter(_REPEATED)
    if (runs["rows"] > 4 * MOST_COPIES).any():  # A pattern that goes round and round was made up, not logged twice.
        return None
    if 1 < order.rhythm <= 4 and order.beats >= 30:
        message = f"Every row comes {order.rhythm} times in a row."
        return Repeats(Finding(CHECK, "alarm", message, advice), 1 - 1 / order.rhythm)
    if len(repeated) < 3:
        return None
    share = 1 - len(runs) / float(runs["rows"].sum())
    message = (
        f"About {100 * share:.2g}% of the log appears twice, in the same order: {_example(inspected.log, repeated)}."
    )
    advice = f"Give each file and each period once. {advice}"
    return Repeats(Finding(CHECK, "alarm" if share >= SLIGHT else "note", message, advice), share)


def _sketched(key: Key, batch: Batch) -> Sketch:
    return events_by(_with_outcome(key.hashes(batch), batch.reward), batch, others=key.hashes(batch))


def _with_outcome(others: Ints, rewards: np.ndarray) -> Ints:
    return mixed(mixed(others) + (rewards + 0.0).astype(np.float32).view(np.uint32))


@dataclass(frozen=True, eq=False)
class _DistinctRows:
    """A log's distinct rows. Some are alike by chance, so copies are told by counts that chance does not give."""

    log: Log
    sketch: Sketch
    counts: Ints
    unusual: Flags  # In their outcome, such as a click.
    clashes: float  # Unusual rows that are like a usual one in all else, and so show what chance does.

    @classmethod
    def read(cls, log: Log) -> _DistinctRows:
        outcome = {log.roles.outcome, *log.formulas["reward"].after_action(log.roles.context)}
        key = replace(log.row_key, columns=tuple(name for name in log.row_key.columns if name not in outcome))
        sketch = replace(log, propensity_model=None).fold(partial(_sketched, key), key.needs)[0]
        keys = sketch.keys
        usual = keys.group_by("reward").agg(pl.col("rows").sum()).sort("rows", "reward")["reward"][-1]
        unusual = (keys["reward"] != usual).to_numpy()
        twins = _with_outcome(keys["others"].to_numpy()[unusual], np.full(unusual.sum(), usual))
        clashes = int(pl.Series(twins).is_in(keys["hash"].implode()).sum()) / sketch.rate
        return cls(log, sketch, keys["rows"].to_numpy(), unusual, clashes)

    @property
    def by_chance(self) -> float:
        """About what share of the rows are like another without being its copy."""
        crowded = self.counts[self.counts > MOST_COPIES].sum() / self.counts.sum()
        return max(float(crowded), min(self.clashes / max(int(self.unusual.sum()), 1), 1.0))

    def repeats(self) -> Repeats | None:
        if (copies := self._in_multiples) and self.by_chance >= BY_CHANCE:
            message = f"Every kind of row comes a multiple of {copies} times, as if each were written {copies} times."
            return Repeats(Finding(CHECK, "alarm", message, UPSTREAM), 1 - 1 / copies)
        if not copies and not self._are_copied:
            return None
        example = _example(self.log, self.sketch.keys.filter(_REPEATED))
        message = f"{{}} are identical to an earlier one, more than chance explains: {example}."
        if self.by_chance < BY_CHANCE:
            return _found(self.sketch, message, DEDUPE, self.log.row_key)
        return _found(self.sketch, message, f"{UPSTREAM} If it has an event's id, name that with --id.", None)

    def dropped_by_chance(self) -> Repeats | None:
        share = min(self.by_chance, 1 - len(self.counts) / float(self.counts.sum()))
        if share < BY_CHANCE / 2:
            return None
        message = f"--dedupe drops about {share:.0%} of the rows that are not copies, but alike by chance."
        advice = "Name the event's id with --id, or export each event once and leave out --dedupe."
        return Repeats(Finding(CHECK, "alarm", message, advice), share, dropped=True)

    @property
    def _in_multiples(self) -> int:
        """Under chance, fewer than half of the kinds of row come an even number of times."""
        common = int(np.gcd.reduce(self.counts))
        return common if 1 < common <= 4 and len(self.counts) >= 14 else 0

    @property
    def may_be_copied(self) -> bool:
        """A low bar, for the head of a log, in which few copies meet their first. Chance would leave clashes."""
        expected = 2 * np.count_nonzero(self.counts == 2) * self.unusual.mean()
        return self._are_copied or self._twins >= 3 or bool(not self.clashes and expected > 4)

    @property
    def _twins(self) -> int:
        """The unusual rows that come a few times over; none, if chance could have made them."""
        rare = self.counts[self.unusual]
        twins = int(((rare > 1) & (rare <= MOST_COPIES)).sum())
        return twins if twins >= 2 * self.clashes else 0

    @property
    def _are_copied(self) -> bool:
        counts, rare = self.counts, self.counts[self.unusual]
        if not (twins := self._twins):
            return False
        # However likely each kind of row is, k! times the number of kinds that come k times is log-convex in k.
        kinds = np.bincount(counts.clip(max=6), minlength=7).astype(float)
        most, k = kinds + 3 * np.sqrt(kinds) + 7, np.arange(2, 5)
        if (kinds[k] - 4 * np.sqrt(kinds[k]) > np.sqrt((k + 1) / k * most[k - 1] * most[k + 1])).any():
            return True
        # Rare outcomes meet their like by chance less often than usual ones do, since there are fewer of them.
        usual = counts[~self.unusual]
        pairs = float((usual * (usual - 1.0)).sum() / 2) + 3
        expected = 8 * pairs * (rare.sum() / usual.sum()) ** 2
        is_distinct = rare[rare > MOST_COPIES].sum() < 0.1 * rare.sum()
        return bool(twins >= 4 and is_distinct and pdtrc(twins - 1, expected) < 1e-4)
