"""Events that the log holds more than once: by their id, by the order of the rows, or by whole rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import pdtrc

from replay.arrays import Flags, Ints, mixed
from replay.checks.findings import Finding
from replay.checks.sketch import Sketch
from replay.checks.views import Inspected
from replay.logs.batch import Batch
from replay.logs.keys import Key
from replay.logs.log import Log

CHECK = "repeats"
# Whole rows are compared in a pass of their own. Past so many cells, it goes on only if the head has copies.
WHOLE_CELLS, HEAD_ROWS, CELLS_IN_A_LIST = 12_000_000, 1 << 16, 64
MOST_COPIES = 8  # Rows that come more often than this are alike because the log has few kinds of row.
SLIGHT = 1e-3
BY_CHANCE = 0.01  # If more rows than this share are alike by chance, dropping identical ones would bias the log.
DEDUPE = "Keep the first of each with --dedupe."
UPSTREAM = "Export each event once: this log's rows are too much alike to tell the copies from the others."


@dataclass(frozen=True, eq=False)
class Repeats:
    finding: Finding
    share: float  # Of the rows.
    reward: float | None = None  # Their mean.
    actions: tuple[Ints, Ints] | None = None  # The key of each sampled repeat's action, and its copies; or any alike.
    key: Key | None = None  # What copies have in common, and other rows have not.
    dropped: bool = False  # These are rows that --dedupe took for copies.


def check_repeats(inspected: Inspected) -> Repeats | None:
    log, ids = inspected.log, inspected.inspection.ids
    if log.roles.id:
        return _by_id(log, ids) if ids else None
    rows = _Rows.read(log.with_repeats if log.dedupe else log, inspected)
    if log.dedupe:
        return rows.dropped_by_chance()
    return rows.repeats() or _by_order(inspected, DEDUPE if rows.by_chance < BY_CHANCE else UPSTREAM)


def _found(sketch: Sketch, message: str, advice: str, key: Key | None) -> Repeats:
    """`message` has a place for the number of repeats."""
    keys = sketch.keys
    repeated = keys.filter(pl.col("rows") > 1)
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
    repeated = sketch.keys.filter(pl.col("rows") > 1)
    if repeated.is_empty():
        return None
    name = log.roles.id
    advice = DEDUPE
    if (repeated["action"] != repeated["last action"]).sum() > 0.1 * len(repeated):
        advice = (
            f"They differ in their action. If they are the slots of one page, name the slot with --slot; if {name} is"
            f" no event's id, say --id none --cluster {name}. Only if they are copies, keep the first with --dedupe."
        )
    return _found(sketch, f"{{}} repeat an earlier row's {name}: {_example(log, repeated)}.", advice, log.id_key)


def _by_order(inspected: Inspected, advice: str) -> Repeats | None:
    """Even rows of few kinds do not come in the same long order twice, nor always in pairs."""
    order = inspected.inspection.order
    runs = order.runs.keys
    repeated = runs.filter(pl.col("rows") > 1)
    if (runs["rows"] > 4 * MOST_COPIES).any():  # A pattern that goes round and round was made up, not logged twice.
        return None
    if 1 < order.rhythm <= 4 and order.beats >= 30:
        message = f"Every row comes {order.rhythm} times in a row."
        return Repeats(Finding(CHECK, "alarm", message, advice), 1 - 1 / order.rhythm)
    if len(repeated) < 3:
        return None
    share = 1 - len(runs) / float(runs["rows"].sum())
    message = (
        f"About {100 * share:.2g}% of the log stands twice, in the same order: {_example(inspected.log, repeated)}."
    )
    advice = f"Give each file and each period once. {advice}"
    return Repeats(Finding(CHECK, "alarm" if share >= SLIGHT else "note", message, advice), share)


def _sketched(key: Key, batch: Batch) -> Sketch:
    others = key.hashes(batch)
    return Sketch.of(
        _with_outcome(others, batch.reward),
        others=others,
        action=batch.shown.ids.keys[batch.shown.codes],
        reward=batch.reward,
        position=batch.position,
    )


def _with_outcome(others: Ints, rewards: np.ndarray) -> Ints:
    return mixed(mixed(others) + (rewards + 0.0).astype(np.float32).view(np.uint32))


@dataclass(frozen=True, eq=False)
class _Rows:
    """A log's distinct rows. Some are alike by chance, so copies are told by counts that chance does not give."""

    log: Log
    sketch: Sketch
    counts: Ints
    unusual: Flags  # In their outcome, such as a click.
    clashes: float  # Unusual rows that are like a usual one in all else, and so show what chance does.

    @classmethod
    def read(cls, log: Log, inspected: Inspected) -> _Rows:
        key = replace(log.row_key, columns=tuple(name for name in log.row_key.columns if name != log.roles.outcome))
        schema, order = log.sources[0].schema, inspected.inspection.order
        most = WHOLE_CELLS // sum(CELLS_IN_A_LIST if schema[name].is_nested() else 1 for name in key.columns)
        log = replace(log, propensity_model=None)
        if order.last - order.first > most:
            head = cls._of(log.head(min(most, HEAD_ROWS)), key)
            if not head._are_copied and not head._may_be_copied:
                return head
        return cls._of(log, key)

    @classmethod
    def _of(cls, log: Log, key: Key) -> _Rows:
        sketch = log.fold(partial(_sketched, key), key.needs)[0]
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
            message = f"Every kind of row comes a multiple of {copies} times, as if each stood {copies} times over."
            return Repeats(Finding(CHECK, "alarm", message, UPSTREAM), 1 - 1 / copies)
        if not copies and not self._are_copied:
            return None
        example = _example(self.log, self.sketch.keys.filter(pl.col("rows") > 1))
        message = f"{{}} are identical to an earlier one, more than chance explains: {example}."
        if self.by_chance < BY_CHANCE:
            return _found(self.sketch, message, DEDUPE, self.log.row_key)
        return _found(self.sketch, message, f"{UPSTREAM} If it has an event's id, name that with --id.", None)

    def dropped_by_chance(self) -> Repeats | None:
        share = min(self.by_chance, 1 - len(self.counts) / float(self.counts.sum()))
        if share < BY_CHANCE / 2:
            return None
        message = f"--dedupe drops about {share:.0%} of the rows that are no copies, but alike by chance."
        advice = "Name the event's id with --id, or export each event once and leave out --dedupe."
        return Repeats(Finding(CHECK, "alarm", message, advice), share, dropped=True)

    @property
    def _in_multiples(self) -> int:
        """Under chance, fewer than half of the kinds of row come an even number of times."""
        common = int(np.gcd.reduce(self.counts))
        return common if 1 < common <= 4 and len(self.counts) >= 14 else 0

    @property
    def _may_be_copied(self) -> bool:
        """A low bar, for the head of a log, in which few copies meet their first. Chance would leave clashes."""
        expected = 2 * np.count_nonzero(self.counts == 2) * self.unusual.mean()
        return self._twins >= 3 or bool(not self.clashes and expected > 4)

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
